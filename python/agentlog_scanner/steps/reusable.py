"""A step that notes all that it depends on and does, so that a later run can skip it."""

from __future__ import annotations

import os
from time import perf_counter
from typing import Any

from .. import channel, context, past
from ..code.references import References, Resolved
from ..code.sites import Source
from ..values.snapshot import Snapshot
from ..world import (
    configuring,
    disk,
    environment,
    files,
    native,
    native_variables,
    output,
    settings,
)
from . import report, sharing, snapshots, tools
from .changes import CannotRestore, Changes, Stored, spoken
from .generator_states import GeneratorStates
from .step import Step, Watched, digest_of, take_turn

_RUNTIME = "the interpreter and its packages"
# The new state of each random generator that a step drew from, or None if it is not seeded.
GeneratorsLeft = dict[str, "str | None"]


class Reusable(Step):
    """A call, or a statement of the script. `key` is equal for steps that may be the same."""

    keeps_all = True

    def __init__(self, name: str, parent: Step | None) -> None:
        super().__init__(name, parent)
        # Its arguments, and how they were when it began.
        self.values: dict[str, Any] = {}
        self.before: dict[str, Snapshot] = {}
        self.key = self.turn_key = ""
        self.turn = 0
        self.settings = self.settings_left = settings.current()
        self.generators = GeneratorStates()
        # The `data` of its event.
        self.data: dict[str, Any] = {}
        self.reused = False
        self.value: Any = None
        self.result: Snapshot | None = None
        self.shared: sharing.Shared = {}
        self.changes = Changes()
        # Its changes as an earlier step stored them, if it is reused.
        self.stored_changes: Stored | None = None
        # Why a continue will have to run it, with its effects served.
        self.not_served: str | None = None
        self.work_started = self.started
        # Whether its code takes the dict in which an object keeps its fields.
        self.takes_fields = False
        if output.is_redirected():
            self.unseen = "its output was redirected"

    def set_key(self, key: str) -> None:
        self.key, self.turn = key, take_turn(key)
        # Two calls of what asks a model or reads the clock are two recordings, and not one.
        self.turn_key = digest_of(key, self.turn)

    def lookup_keys(self) -> list[str]:
        """By which the host finds the earlier steps that it may be the same as."""
        return [self.key, self.turn_key]

    def accept(self, candidate: dict[str, Any], plan: dict[str, Any]) -> None:
        """It is about to be reused. Raises `CannotRestore` if it knows a reason not to be."""

    def start_work(self) -> None:
        self.work_started = perf_counter()

    def work_seconds(self) -> float:
        """How long its work has taken so far; or if it is reused, how long that once took."""
        seconds: float = self.data.get("saved_ms", 0) / 1000
        return seconds if self.reused else perf_counter() - self.work_started

    def release(self) -> None:
        """Lets go of the script's values."""
        self.values, self.before, self.watched, self.result = {}, {}, {}, None
        self.generators, self.changes, self.stored_changes = GeneratorStates(), Changes(), None

    # Its inputs.

    def known_at_entry(self) -> list[report.Entry]:
        arguments = [("argument", name, it.digest) for name, it in self.before.items()]
        named = self.settings | {_RUNTIME: settings.runtime()}
        return arguments + [("setting", *setting) for setting in named.items()]

    def inputs(self) -> list[report.Entry]:
        inputs = self.known_at_entry() + self.generators.entries(self.snapshots())
        inputs += [("code", site.id, site.digest) for site in self.sites]
        inputs += [("global", name, it.before.digest) for name, it in self.watched.items()]
        inputs.append(("overlap", "", sharing.overlap(self.snapshots())))
        return inputs + [(*fact, digest) for fact, digest in self.facts.items()]

    def snapshots(self) -> dict[str, Snapshot]:
        """Every value that it was given or could reach, as it first saw them."""
        named = {f"argument {name}": snapshot for name, snapshot in self.before.items()}
        return named | {f"global {name}": it.before for name, it in self.watched.items()}

    def objects_of(self, label: str) -> list[Any]:
        """The mutable objects of the input which `snapshots` gives that label."""
        kind, _, name = label.partition(" ")
        if kind == "argument":
            return self.before[name].objects or Snapshot(self.values[name], hold=True).objects
        watched = self.watched[name]
        found = Resolved(watched.namespace, watched.chain)
        return watched.before.objects or Snapshot(found, hold=True).objects

    def code_that_ran(self) -> list[tuple[Source, References]]:
        return [(site.source, site.references) for site in self.sites]

    def check_inputs(self) -> None:
        """Notes anything in its values or its code that no record could cover."""
        for name, snapshot in self.snapshots().items():
            if snapshot.unseen:
                holder = "" if snapshot.is_library else f" (in the {spoken(name)})"
                self.unseen = self.unseen or f"it uses {snapshot.unseen}{holder}"
            if snapshot.reads_clock:
                self.recordings.add("clock")
        code = self.code_that_ran()
        for source, references in code:
            self._check_code(source, references)
        if native.log < 0:
            names = (name for _, references in code for name in references.names)
            is_native = any(map(native.NATIVE_IO.fullmatch, names))
            if is_native or any(watched.is_native for watched in self.watched.values()):
                self.unseen = self.unseen or "native code cannot be watched on this system"
        for source, _ in code if self.shows_lines else ():
            self.facts["text", source.name] = source.digest

    def _check_code(self, source: Source, references: References) -> None:
        if references.introspection:
            self.unseen = self.unseen or f"it uses {references.introspection}"
        if references.says_now:
            self.recordings.add("clock")
        if call := configuring.find(source.namespace, references.chains):
            self.unseen = self.unseen or f"it sets a library up, with {call}"
            self.leaves_state = True
        if configuring.seeded and not references.names.isdisjoint(("sample", "shuffle")):
            self.unseen = self.unseen or "it may draw from polars' seeded generator"
        self.takes_fields |= not references.names.isdisjoint(("vars", "__dict__"))
        self.shows_lines |= any("traceback" in chain[0] for chain in references.chains)

    # What it did.

    def settle(self) -> tuple[dict[str, disk.FileState], bool]:
        """At its end: the files that it has written, and whether it has left any open."""
        past.interrupt()
        self.pending = [attempt for attempt in self.pending if not attempt()]
        native.drain()
        is_outlived = any(self in step.chain()[1:] for step in context.running)
        if self.pending or is_outlived or any(thread.is_alive() for thread in self.threads):
            self.unseen = self.unseen or "it left work unfinished"
            self.not_served = "it left work unfinished"
        written, unfinished = files.settle(self)
        if holder := next(iter(self.chain()[1:]), None):
            holder.pending += self.pending
            for path in unfinished.keys() & holder.written.keys():
                holder.written[path].is_own = True
        self._check_size(written)
        if tools.asked_for_later(self):
            self.blocked = self.blocked or "a model asked in it for a tool that is called later"
        return written, bool(unfinished)

    def _check_size(self, written: dict[str, disk.FileState]) -> None:
        if self.output_size > context.options.max_value:
            self.unseen = self.unseen or "it printed too much to store"
        if len(written) > report.MAX_ACCESSES:
            self.blocked = self.blocked or f"it wrote more than {report.MAX_ACCESSES} files"
        for path, state in written.items():
            if not state.blob:
                self.blocked = self.blocked or f"{self.written[path].given} is not stored"

    def check_settings(self) -> None:
        """Notes the settings that it leaves, and whether it has changed any."""
        now = self.settings_left = settings.current()
        for name in sorted(self.settings.keys() | now.keys()):
            if now.get(name) != self.settings.get(name):
                self.not_served = f"it changed the settings of {name}"
                self.unseen = self.unseen or self.not_served
        if output.is_redirected():
            self.unseen = self.unseen or "it redirected its output"

    def note_changed_global(self, name: str, watched: Watched, now: Snapshot) -> None:
        """It has assigned a global, changed its value in place, or both."""
        can_restore = bool(watched.held)
        for old in watched.held:
            if Resolved(watched.namespace, watched.chain).value is not old:
                can_restore &= self.changes.add_variable(watched.home, watched.name, now)
                # Python 3.14 sets this at its first read, from code that is no input of the step.
                can_restore &= watched.name != "__annotations__"
                now = snapshots.take(old) if watched.before.order else watched.before
            if now.differs_from(watched.before):
                can_restore &= self.changes.add_input(f"global {name}", old, watched.before, now)
        self.note_change(f"global {name}", now, can_restore)

    def note_change(self, label: str, now: Snapshot, can_restore: bool) -> None:
        if now.is_unhashed:
            self.not_served = f"it uses {now.unseen} (in the {spoken(label)})"
            self.unseen = self.unseen or self.not_served
            return
        article = "its" if label.startswith("argument") else "the"
        self.not_served = f"it changed {article} {spoken(label)}"
        # Its requests are served one by one, which costs less than to store a growing conversation.
        if not can_restore or self.reached_outside:
            self.blocked = self.blocked or self.not_served

    def add_plan(
        self,
        event: report.Event,
        written: dict[str, disk.FileState],
        random: GeneratorsLeft,
        seconds: float,
        **more: object,
    ) -> None:
        """If it can be reused, adds what has to be done in its place, besides giving its result."""
        # A stored value has no number for such a dict, which would come back as a copy.
        if self.takes_fields and (self.changes or _holds_dict(self.value)):
            self.blocked = self.blocked or "it may give the very dict of an object's fields"
        if self.unseen or self.blocked or (self.changes and not context.options.content):
            return
        plan = {"shared": self.shared, "pickle": self.result and self.result.needs_pickle, **more}
        stored = self.stored_changes
        if self.changes and not stored:
            try:
                stored = self.changes.store(self.value, self.snapshots(), self.objects_of, seconds)
            except CannotRestore as reason:
                self.blocked = str(reason)
                return
        if stored:
            event.items["changes"] = environment.conceal(stored.item)
            plan |= stored.plan
        folders = [given for path, given in self.folders.items() if os.path.isdir(path)]
        plan |= {
            "files": [
                [self.written[path].given, event.file(state.access())["content"], _mode(path)]
                for path, state in written.items()
            ],
            "variables": native_variables.digests(self),
            "modes": [it.given for it in self.written.values() if it.has_mode],
            "folders": folders + [name for kind, name in self.facts if kind == "ensured"],
            "output": output.order(self),
            "flushed": self.flushed,
            "random": list((random | self.generators.moved(self.snapshots())).items()),
            "tables": list(self.tables),
            "turns": self.turns,
            "recordings": sorted(self.recordings),
            "tokens": self.tokens,
            "effects": sorted(self.all_effects),
        }
        event.items["restore"] = [channel.to_json(plan)]

    def reason_not_reusable(self) -> str | None:
        return (self.degraded and "its recording is degraded") or self.unseen or self.blocked

    def pass_on_turn(self) -> None:
        for around in self.chain()[1:] if self.recordings else ():
            around.turns.append(self.key)


def _mode(path: str) -> int:
    return os.stat(path).st_mode & 0o777


def _holds_dict(value: Any) -> bool:
    return any(type(it) is dict for it in Snapshot(value, hold=True).objects)
