"""Finds the latest step with the same code and inputs, and gives its outcome to a new one.

A stale result is the worst thing that this can give, so every doubt ends in running the step.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from .. import channel, context
from ..code.references import Resolved
from ..code.sites import site_named, sources
from ..values import allowance, generators
from ..values.decode import Reader, Refused
from ..values.snapshot import UNHASHED, Snapshot
from ..world import disk, environment, files, native_variables, output, randomness, system
from . import changes, sharing, snapshots
from .changes import CannotRestore, spoken
from .reusable import Reusable
from .step import Step, digest_of, keepers, take_turn, touch, watch

Candidate = dict[str, Any]
_KNOWN_AT_ENTRY = ("argument", "setting", "value", "stage", "parts")
# The inputs that are not answers about files.
_NOT_OF_FILES = (*_KNOWN_AT_ENTRY, "code", "global", "random", "ensured", "overlap", "turn")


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


def attempt(step: Reusable) -> None:
    """Sets `step.reused`, or else says in its event why it ran again."""
    try:
        if candidate := _latest_match(step):
            require_trusted(candidate)
            _restore(step, candidate)
    except (RunAgain, CannotRestore) as reason:
        step.data["ran_again"] = str(reason)
    except Exception as error:
        if context.is_interruption(error):
            raise
        step.data["ran_again"] = f"its stored result could not be used ({type(error).__name__})"


def _latest_match(step: Reusable) -> Candidate | None:
    present, reason = Present(step), None
    for candidate in find(step.name, *step.lookup_keys()):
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

    def __init__(self, step: Reusable) -> None:
        self.turn = step.turn
        self.at_entry = {(kind, name): digest for kind, name, digest in step.known_at_entry()}
        self.known = dict(self.at_entry)
        self.snapshots = step.snapshots()
        self.known |= {("global", name): it.before.digest for name, it in step.watched.items()}
        self.known |= {
            (kind, name): digest for kind, name, digest in step.generators.entries(step.snapshots())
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
                if any(it.startswith(UNHASHED) for it in (digest, self.known[kind, name])):
                    return f"{_described(kind, name)} was too large to hash in time"
                return f"{_described(kind, name)} changed"
        return None

    def _look(self, kind: str, name: str) -> str:
        if kind == "code":
            site = site_named(name)
            return site.digest if site else "gone"
        if kind == "global":
            module, _, chain = name.partition(":")
            if module not in sources:
                return "gone"
            snapshot = snapshots.take(Resolved(sources[module].namespace, tuple(chain.split(" "))))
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
        if kind == "turn":
            return str(self.turn)
        return "gone" if kind in _KNOWN_AT_ENTRY else system.current(kind, name)


def _described(kind: str, name: str) -> str:
    what = {
        "code": f"the code of `{spoken(name)}`",
        "argument": f"the argument `{name}`",
        "global": f"the global `{spoken(name)}`",
        "value": f"the value of `{name}`",
        "stage": "the script's division into stages",
        "turn": "the order of its random draws",
        "setting": f"a setting of {name}",
        "overlap": "which of its inputs are one object",
        "text": f"the text of {name}, whose line numbers it shows,",
        "random": "the state of a random generator",
        "env": "the environment" if name == environment.EVERYTHING else f"the variable {name}",
        "folder": "the working folder",
        "listing": f"the listing of {name}",
        "entries": f"the listing of {name}",
    }
    return what.get(kind, name)


def _restore(step: Reusable, candidate: Candidate) -> None:
    if step.unseen or step.is_async:
        raise RunAgain(step.unseen or "it is a coroutine")
    plan = json.loads(fetch(candidate, ["restore"])["restore"])
    _require_allowed(candidate, plan)
    if variable := native_variables.first_changed(plan.get("variables", {}), step):
        raise RunAgain(f"{_described('env', variable)} changed")
    step.accept(candidate, plan)
    outputs = candidate["record"]["outputs"] + plan.get("expected", [])
    expected = {(kind, name): digest for kind, name, digest in outputs}
    value_item = "changes" if "changes" in plan else "result"
    stream_items = plan.get("streams", ["stdout", "stderr"])
    items = fetch(candidate, [value_item, *stream_items, *(it[1] for it in plan["files"])])
    streams = {number: environment.reveal(items[it]) for number, it in enumerate(stream_items, 1)}
    is_exact = digest_of(streams[1]) == expected["output", "stdout"]
    for given, item, _ in plan["files"]:
        is_exact &= sha256(items[item]).hexdigest() == expected["file", given]
    if not is_exact:
        raise RunAgain("its result cannot be restored exactly")

    allowance.add_saved(candidate["cost_ms"] / 1000)
    # The steps around it have to see its inputs before any of those is changed.
    _adopt_inputs(step, candidate["record"]["inputs"])
    native_variables.adopt(plan.get("variables", {}))
    stored = environment.reveal(items[value_item]) or b"null"
    with _rebuilt(step, plan, stored, candidate["local"]) as value:
        result = Snapshot(value, store=True)
        if result.exact != expected.get(("result", ""), result.exact):
            raise RunAgain("its result cannot be restored exactly")
        _redo_files(plan, items)
    for name, state in plan["random"]:
        if name in generators.GLOBAL:
            randomness.restore(name, state)
        else:
            generators.set_state(step.generators.found[name][0], state)
    snapshots.forget()
    _adopt_effects(plan)
    step.value, step.result, step.reused = value, result, True
    if "changes" in plan:
        kept = {name: plan[name] for name in ("changes", "shared", "pickle")}
        step.stored_changes = changes.Stored([stored], kept)
    mark_reused(step.data, candidate, plan["tokens"])
    output.repeat(streams, plan["output"], plan["flushed"])


def _require_allowed(candidate: Candidate, plan: dict[str, Any]) -> None:
    if not context.options.reuse_clock_and_entropy:
        for recording, source in (("clock", "the clock"), ("random", "entropy")):
            if recording in plan["recordings"]:
                raise RunAgain(f"it read {source}, and `reuse_clock_and_entropy` is off")
    if plan["pickle"] and not context.options.pickle:
        raise RunAgain(f"restoring its {plan['pickle']} needs --pickle")
    if plan["pickle"] and not candidate["local"]:
        raise RunAgain("it came from another store, so its result is not unpickled")
    here = os.path.join(os.path.realpath("."), "")
    targets = [*plan["folders"], *(it[0] for it in plan["files"])]
    if not candidate["local"] and not all(os.path.realpath(it).startswith(here) for it in targets):
        raise RunAgain("it came from another store, and wrote outside this folder")


@contextmanager
def _rebuilt(step: Reusable, plan: dict[str, Any], stored: bytes, is_local: bool) -> Iterator[Any]:
    """Gives its result, and makes its changes. An error undoes those."""
    stand_ins = sharing.stand_ins(plan["shared"], step.objects_of)
    reader = Reader(stored, bool(plan["pickle"]), stand_ins, is_local)
    try:
        if "changes" in plan:
            with changes.made_again(plan["changes"], reader, step.objects_of) as value:
                yield value
        else:
            yield reader.value_of_tree()
    except Refused as refusal:
        raise RunAgain(f"its result cannot be restored: {refusal}") from None


def mark_reused(data: dict[str, Any], candidate: Candidate, tokens: int) -> None:
    data |= {"reused": True, "same_as": candidate["step"], "saved_ms": candidate["cost_ms"]}
    if tokens:
        data["saved_tokens"] = tokens


def _watch_globals(inputs: list[list[str]], steps: list[Step]) -> None:
    for kind, name, _ in inputs:
        if kind == "global":
            module, _, chain = name.partition(":")
            watch(steps, module, sources[module].namespace, tuple(chain.split(" ")))


def _adopt_inputs(reused: Reusable, inputs: list[list[str]]) -> None:
    """The steps around a reused one depend on all that it did, though none of it happens now."""
    steps = context.enclosing()
    _watch_globals(inputs, [it for it in keepers(steps) if it.keeps_all])
    for kind, name, digest in inputs:
        if kind == "code" and (site := site_named(name)):
            touch(site, keepers(steps))
        elif kind == "file":
            files.read(steps, name)
        elif kind in ("env", "folder", "text"):
            for step in steps:
                step.facts.setdefault((kind, name), digest)
        elif kind not in _NOT_OF_FILES:
            files.ask(steps, kind, name, answer=digest)
            if kind == "database" and not disk.is_open(name, disk.open_files()):
                steps[0].databases.append(disk.state(disk.real(name)).access())
    reused.generators.update(reused.snapshots())


def _redo_files(plan: dict[str, Any], items: dict[str, bytes]) -> None:
    steps = context.enclosing()
    for given in plan["folders"]:
        os.makedirs(given, exist_ok=True)
        files.make_folder(steps, given, is_new=False)
    for given, item, mode in plan["files"]:
        files.write(steps, given, os.path.exists(given))
        with open(
            os.open(given, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode & 0o777), "wb"
        ) as file:
            file.write(items[item])
        if given in plan["modes"]:
            os.chmod(given, mode & 0o777)
            for step in steps:
                step.written[disk.real(given)].has_mode = True


def _adopt_effects(plan: dict[str, Any]) -> None:
    steps = context.enclosing()
    steps[0].reads |= {table: {"table": table} for table in plan["tables"]}
    for key in plan["turns"]:
        take_turn(key)
    for step in steps:
        step.tables |= dict.fromkeys(plan["tables"])
        step.recordings.update(plan["recordings"])
        step.turns += plan["turns"]
        step.tokens += plan["tokens"]
        step.reached_outside |= not {"model", "network"}.isdisjoint(plan["recordings"])
        step.all_effects.update(plan.get("effects", ()))
