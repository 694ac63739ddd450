"""In a continue, gives a call the result that it had, whatever has changed since.

A call that cannot be served runs, and the effects inside it are served one by one.
"""

from __future__ import annotations

import json
import os
from functools import partial
from typing import Any

from .. import context, past
from ..values.decode import Reader, Refused
from ..values.snapshot import Snapshot
from ..world import environment, output
from . import reuse
from .call import Call

_ITEMS = ["record", "result", "stdout", "stderr"]
# Later steps may well have changed a file or a table, so that is no change to report.
_REPORTED = ("code", "argument", "global", "env")


def attempt(call: Call) -> None:
    """Sets `call.reused` if the call is served."""
    recalled = past.recall(call.name, call.known_by, _ITEMS)
    if recalled is None:
        return
    found, items = recalled
    if found["given"] is not None:
        call.value, call.reused = json.loads(found["given"]), True
    else:
        call.known_by["kind"] = "repeat"
        try:
            _serve(call, found, items)
        except (reuse.RunAgain, Refused) as reason:
            # That the agent's own loop runs is no news.
            if call.is_tool_call or found["identity"]["can_be_served"]:
                call.event.data["ran_again"] = str(reason)
            if call.is_tool_call and not {"record", "result"} & found["inexact"].keys():
                call.past_result = partial(_past_result, call, items)
            return
    past.note_served(call.chain())
    past.confirm_served(found, call.event.data)


def _serve(call: Call, found: dict[str, Any], items: dict[str, bytes]) -> None:
    known = found["identity"]
    if not known["can_be_served"]:
        raise reuse.RunAgain(known.get("why_not", "its result cannot be rebuilt"))
    for name, problem in found["inexact"].items():
        if name in ("record", "result"):
            raise reuse.RunAgain(f"its {name} {problem}")
    if not all(map(os.path.exists, known.get("files", ()))):
        raise reuse.RunAgain("a file that it wrote is gone")
    record = json.loads(items["record"])
    change = None if found["set_by"] else _first_change(call, record)
    # What only prepares a model's request, such as its system prompt, is to be as it is now.
    if (
        change
        and not known["scope"]
        and not known.get("reached_outside")
        and found["has_model_calls"]
    ):
        raise reuse.RunAgain(change)
    if "raised" in known:
        if (error := past.rebuilt_error(known["raised"])) is None:
            raise reuse.RunAgain("the error that it raised cannot be rebuilt")
        call.error = error
    else:
        call.value, call.result = _rebuilt_result(items, record)
    call.reused = True
    for step in call.chain():
        step.served_files |= {name: it for kind, name, it in record["outputs"] if kind == "file"}
    reuse.mark_reused(call.event.data, found, known.get("tokens", 0))
    call.event.data |= {"changed": change} if change else {}
    streams = {1: environment.reveal(items["stdout"]), 2: environment.reveal(items["stderr"])}
    turns = known.get("output", [])
    is_whole = sum(size for _, size in turns) == sum(map(len, streams.values()))
    # A mask has another length than the secret, so the two streams can no longer take their turns.
    turns = turns if is_whole else [[number, len(data)] for number, data in streams.items()]
    output.repeat(streams, turns, known.get("flushed", False))


def _rebuilt_result(items: dict[str, bytes], record: dict[str, Any]) -> tuple[Any, Snapshot]:
    value = Reader(environment.reveal(items["result"]), pickle=False).value_of_tree()
    result = Snapshot(value, store=True)
    if ["result", "", result.exact] not in record["outputs"]:
        raise reuse.RunAgain("its result cannot be restored exactly")
    return value, result


@context.guarded
def _past_result(call: Call, items: dict[str, bytes], value: Any) -> Any:
    """What a kept tool returned then, if that is not `value`, which it returns now; or else None.

    It ran only for what it leaves in memory. The model has been told its result already.
    """
    if not items["result"]:
        return None
    record = json.loads(items["record"])
    if ["result", "", Snapshot(value, store=True).exact] in record["outputs"]:
        return None
    try:
        recorded = _rebuilt_result(items, record)[0]
    except (reuse.RunAgain, Refused):
        return None
    if recorded is not None:
        call.event.data["changed"] = "it ran again, and its new result was set aside"
        past.note_served(call.chain())
    return recorded


def _first_change(call: Call, record: dict[str, Any]) -> str | None:
    inputs = [entry for entry in record["inputs"] if entry[0] in _REPORTED]
    settings = [list(entry) for entry in call.known_at_entry() if entry[0] not in _REPORTED]
    return reuse.Present(call).first_change(inputs + settings)
