"""Finds the latest step with the same code and inputs, and stands its result in for a call.

A stale result is the worst thing that this can give, so every doubt ends in running the call.
"""

from __future__ import annotations

import json
import os
from hashlib import sha256
from typing import Any

from .. import channel, context
from ..code.references import Resolved
from ..code.sites import site_named, sources
from ..values import generators
from ..values.decode import Reader, Refused
from ..values.snapshot import Snapshot
from ..world import disk, environment, files, output, randomness, system
from . import plan, sharing
from .call import Call
from .statement import digest_of
from .step import Step, keepers, take_turn, touch, watch

Candidate = dict[str, Any]


class RunAgain(Exception):
    """Its argument says why."""


def find(name: str, *keys: str) -> list[Candidate]:
    """The steps with these keys that no fork dropped, latest first; then others to explain by."""
    if name not in context.options.known:
        return []
    found: list[Candidate] = channel.ask({"op": "find", "name": name, "keys": keys})[0]["found"]
    return found


def require_trusted(candidate: Candidate) -> None:
    if candidate["dropped"]:
        raise RunAgain("a fork dropped it")
    if candidate["state"] != "trusted":
        is_verdict = candidate["state"] not in ("unreviewed", "provisional", "tainted")
        raise RunAgain(f"it {'was judged' if is_verdict else 'is'} {candidate['state']}")
    if candidate["not_reusable"]:
        raise RunAgain(candidate["not_reusable"])


def fetch(candidate: Candidate, names: list[str]) -> dict[str, bytes]:
    """An item that the step lacks is empty."""
    reply, items = channel.ask({"op": "fetch", "step": candidate["step"], "names": names})
    if reply.get("problem"):
        raise RunAgain(reply["problem"])
    return dict(zip(names, items, strict=True))


def attempt(call: Call) -> None:
    """Sets `call.reused`, or else says in its event why it ran again."""
    try:
        if candidate := _latest_match(call):
            require_trusted(candidate)
            _restore(call, candidate)
    except RunAgain as reason:
        call.event.data["ran_again"] = str(reason)
    except Exception as error:
        if context.is_interruption(error):
            raise
        call.event.data["ran_again"] = (
            f"its stored result could not be used ({type(error).__name__})"
        )


def _latest_match(call: Call) -> Candidate | None:
    present, reason = Present(call), None
    for candidate in find(call.name, call.key, call.turn_key):
        if not candidate["record"]:
            raise RunAgain(candidate["not_reusable"] or "its record is not stored")
        changed = present.first_change(candidate["record"]["inputs"])
        if changed is None and candidate["same_key"]:
            return candidate
        reason = reason or changed
    if reason:
        raise RunAgain(reason)
    return None


class Present:
    """The present value of anything that a record can list as an input."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.at_entry = {(kind, name): digest for kind, name, digest in call.known_at_entry()}
        self.known = dict(self.at_entry)
        self.snapshots = call.snapshots()
        self.known |= {("global", name): it.before.digest for name, it in call.watched.items()}
        self.known |= {
            (kind, name): digest for kind, name, digest in call.generators.entries(call.snapshots())
        }

    def first_change(self, inputs: list[list[str]]) -> str | None:
        listed = {(kind, name) for kind, name, _ in inputs}
        # Code first: an edit is the reason that a user expects to be told.
        entries = sorted(inputs, key=lambda entry: entry[0] != "code")
        entries += [[*fact, ""] for fact in self.at_entry.keys() - listed]
        for kind, name, digest in entries:
            if kind == "overlap":
                labels = (f"{it[0]} {it[1]}" for it in inputs)
                present = {it: self.snapshots[it] for it in labels if it in self.snapshots}
                self.known[kind, name] = sharing.overlap(present)
            elif (kind, name) not in self.known:
                self.known[kind, name] = self._look(kind, name)
            if self.known[kind, name] != digest:
                return _changed(kind, name)
        return None

    def _look(self, kind: str, name: str) -> str:
        if kind == "code":
            site = site_named(name)
            return site.digest if site else "gone"
        if kind == "global":
            module, _, chain = name.partition(":")
            if module not in sources:
                return "gone"
            snapshot = Snapshot(Resolved(sources[module].namespace, tuple(chain.split(" "))))
            self.snapshots[f"global {name}"] = snapshot
            for index, (_, state) in enumerate(snapshot.generators):
                self.known["random", f"global {name} #{index}"] = randomness.state_digest(state)
            return snapshot.digest
        if kind == "text":
            return sources[name].digest if name in sources else "gone"
        if kind == "random":
            return randomness.current(name) if name in generators.GLOBAL else "gone"
        if kind == "env":
            return environment.digest(name)
        return "gone" if kind in ("argument", "setting") else system.current(kind, name)


def _changed(kind: str, name: str) -> str:
    what = {
        "code": f"the code of `{plan.spoken(name)}`",
        "argument": f"the argument `{name}`",
        "global": f"the global `{plan.spoken(name)}`",
        "setting": f"a setting of {name}",
        "overlap": "which of its inputs are one object",
        "text": f"the text of {name}, whose line numbers it shows,",
        "random": "the state of a random generator",
        "env": "the environment" if name == environment.EVERYTHING else f"the variable {name}",
        "folder": "the working folder",
        "listing": f"the listing of {name}",
        "entries": f"the listing of {name}",
    }
    return f"{what.get(kind, name)} changed"


def _restore(call: Call, candidate: Candidate) -> None:
    if call.unseen or call.is_async:
        raise RunAgain(call.unseen or "it is a coroutine")
    todo = json.loads(fetch(candidate, ["restore"])["restore"])
    if not context.options.reuse_clock_and_entropy:
        for recording, source in (("clock", "the clock"), ("random", "entropy")):
            if recording in todo["recordings"]:
                raise RunAgain(f"it read {source}, and `reuse_clock_and_entropy` is off")
    expected = {(kind, name): digest for kind, name, digest in candidate["record"]["outputs"]}
    if todo["pickle"] and not context.options.pickle:
        raise RunAgain(f"restoring its {todo['pickle']} needs --pickle")
    if todo["pickle"] and not candidate["local"]:
        raise RunAgain("it came from another store, so its result is not unpickled")
    items = fetch(candidate, ["result", "stdout", "stderr", *(it[1] for it in todo["files"])])
    streams = {1: environment.reveal(items["stdout"]), 2: environment.reveal(items["stderr"])}
    _watch_globals(candidate["record"]["inputs"], [call])
    stand_ins = sharing.stand_ins(todo["shared"], call.objects_of)
    value, result = _rebuilt(
        Reader(environment.reveal(items["result"]), bool(todo["pickle"]), stand_ins)
    )
    is_exact = result.exact == expected["result", ""]
    is_exact &= digest_of(streams[1]) == expected["output", "stdout"]
    for given, item, _ in todo["files"]:
        is_exact &= sha256(items[item]).hexdigest() == expected["file", given]
    if not is_exact:
        raise RunAgain("its result cannot be restored exactly")
    here = os.path.join(os.path.realpath("."), "")
    targets = [*todo["folders"], *(it[0] for it in todo["files"])]
    if not candidate["local"] and not all(os.path.realpath(it).startswith(here) for it in targets):
        raise RunAgain("it came from another store, and wrote outside this folder")

    _adopt_inputs(call, candidate["record"]["inputs"])
    _redo_files(call, todo, items)
    for name, state in todo["random"]:
        if name in generators.GLOBAL:
            randomness.restore(name, state)
        else:
            generators.set_state(call.generators.found[name][0], state)
    _adopt_effects(call, todo)
    call.value, call.result, call.reused = value, result, True
    mark_reused(call.event.data, candidate, todo["tokens"])
    output.repeat(streams, todo["output"], todo["flushed"])


def mark_reused(data: dict[str, Any], candidate: Candidate, tokens: int) -> None:
    data |= {"reused": True, "same_as": candidate["step"], "saved_ms": candidate["cost_ms"]}
    if tokens:
        data["saved_tokens"] = tokens


def _rebuilt(reader: Reader) -> tuple[Any, Snapshot]:
    try:
        value = reader.value_of_tree()
    except Refused as refusal:
        raise RunAgain(f"its result cannot be restored: {refusal}") from None
    return value, Snapshot(value, store=True)


def _watch_globals(inputs: list[list[str]], steps: list[Step]) -> None:
    for kind, name, _ in inputs:
        if kind == "global":
            module, _, chain = name.partition(":")
            watch(steps, module, sources[module].namespace, tuple(chain.split(" ")))


def _adopt_inputs(call: Call, inputs: list[list[str]]) -> None:
    """The steps around a reused one depend on all that it did, though none of it happens now."""
    steps = call.chain()
    _watch_globals(inputs, keepers(steps))
    for kind, name, digest in inputs:
        if kind == "code" and (site := site_named(name)):
            touch(site, keepers(steps))
        elif kind == "file":
            files.read(steps, name)
        elif kind in ("env", "folder", "text"):
            for step in steps:
                step.facts.setdefault((kind, name), digest)
        elif kind not in ("argument", "code", "global", "setting", "random", "ensured", "overlap"):
            files.ask(steps, kind, name, answer=digest)
            if kind == "database" and not disk.is_open(name, disk.open_files()):
                call.databases.append(disk.state(disk.real(name)).access())
    call.generators.update(call.snapshots())


def _redo_files(call: Call, todo: dict[str, Any], items: dict[str, bytes]) -> None:
    steps = call.chain()
    for given in todo["folders"]:
        os.makedirs(given, exist_ok=True)
        files.make_folder(steps, given, is_new=False)
    for given, item, mode in todo["files"]:
        files.write(steps, given, os.path.exists(given))
        with open(
            os.open(given, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode & 0o777), "wb"
        ) as file:
            file.write(items[item])
        if given in todo["modes"]:
            os.chmod(given, mode & 0o777)
            for step in steps:
                step.written[disk.real(given)].has_mode = True


def _adopt_effects(call: Call, todo: dict[str, Any]) -> None:
    call.reads |= {table: {"table": table} for table in todo["tables"]}
    for key in todo["turns"]:
        take_turn(key)
    for step in call.chain():
        step.tables |= dict.fromkeys(todo["tables"])
        step.recordings.update(todo["recordings"])
        step.turns += todo["turns"]
        step.tokens += todo["tokens"]
        step.reached_outside |= not {"model", "network"}.isdisjoint(todo["recordings"])
        step.all_effects.update(todo.get("effects", ()))
