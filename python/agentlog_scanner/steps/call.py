"""One call of a user function, from its arguments to its event."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType, FunctionType
from typing import Any

from .. import channel, context, past
from ..code import sites
from ..code.references import Resolved
from ..code.sites import Site
from ..code.statements import Mark, call_sites
from ..values import frameworks
from ..values.snapshot import Snapshot, is_atom
from ..world import configuring, disk, draws, files, native, output, randomness, settings
from . import flow, plan, report, sharing, tools
from .statement import SHOW_LOCALS, Scope, Statement, digest_of, is_spent, variables
from .step import Step, add_used, keepers, origin, take_turn, touch

_VARARGS, _VARKEYWORDS, _COROUTINE = 4, 8, 0x80


@cache
def _orchestrates(site: Site, known_functions: int) -> bool:
    """Whether its statements are worth following: they lie between calls of user functions."""
    found = [looped for name, looped in call_sites(site.node) if name in sites.function_names]
    return len(found) > 1 or any(found) or site.name == "main"


def arguments(frame: FrameType) -> dict[str, Any]:
    """With the variables of its closure."""
    code, values = frame.f_code, variables(frame)
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & _VARARGS)
    found = {name: values[name] for name in code.co_varnames[:count]}
    if code.co_flags & _VARKEYWORDS:
        # This dict is the function's own, so a change to it is not seen outside.
        found[code.co_varnames[count]] = dict(values[code.co_varnames[count]])
    found = {name: frameworks.without_machinery(value) for name, value in found.items()}
    return found | {name: values[name] for name in code.co_freevars if name in values}


def _wrapped_name(site: Site, frame: FrameType, values: dict[str, Any]) -> str | None:
    """A decorator's wrapper is best known by what it wraps."""
    for name in frame.f_code.co_freevars if frame.f_code.co_flags & _VARARGS else ():
        if type(values.get(name)) is FunctionType:
            return str(values[name].__name__)
    return None


class Call(Step):
    is_call = True

    def __init__(self, site: Site, frame: FrameType, asked: tools.ToolCall | None) -> None:
        super().__init__(site.name, origin())
        self.site, self.frame = site, frame
        self.values = arguments(frame)
        self.called_as = (
            site.name.partition(".")[0] if site.short_name == "__init__" else site.short_name
        )
        if wrapped := _wrapped_name(site, frame, self.values):
            self.called_as, self.name = wrapped, f"{wrapped}@{site.key.partition('.')[0]}"
        self.stack = [*self.stack, self.name]
        self.is_async = bool(frame.f_code.co_flags & _COROUTINE)
        self.scope: Scope | None = None
        self.reused = False
        self.shared: sharing.Shared = {}
        self.value: Any = None
        self.result: Snapshot | None = None
        self.error: BaseException | None = None
        self.before = {name: Snapshot(value) for name, value in self.values.items()}
        self.cost = sum(snapshot.cost for snapshot in self.before.values())
        self.key = digest_of(site.id, self._arguments())
        # Two calls of what asks a model or reads the clock are two recordings, and not one.
        self.turn_key = digest_of(self.key, take_turn(self.key))
        self.settings = settings.current() | {
            "the interpreter and its packages": settings.runtime()
        }
        self.event = report.Event(self.id, self.name, None, self.edges)
        self.event.data |= {
            "stack": self.stack,
            "file": site.source.place,
            "line": site.position[0],
        }
        for name in self.values:
            if name not in frame.f_code.co_freevars:
                self.event.describe("input", name, self.values[name])
        self.event.add_text("code", site.text, conceal=False)
        if output.is_redirected():
            self.unseen = "its output was redirected"
        self.known_by = past.identity("call", self.id, self.parent, self.key)
        # Why a continue will have to run it, with its effects served.
        self.not_served: str | None = None
        # For a kept tool that runs again: gives its recorded result in place of a new one.
        self.past_result: Callable[[Any], Any] | None = None
        self.is_tool_call = asked is not None
        if asked is not None:
            # A framework may have registered the function under another name.
            self.name = self.tool = self.event.data["name"] = asked.name
            self.tool_call = asked.scope
            self.known_by |= asked.identity()
            self.event.make_tool_call(asked)
            # What only dispatches a tool runs in a continue, so that the tool is a step there too.
            for around in self.parent.chain() if self.parent else ():
                around.leaves_state |= around not in asked.asker.steps

    def _arguments(self) -> list[report.Entry]:
        return [("argument", name, it.digest) for name, it in self.before.items()]

    def known_at_entry(self) -> list[report.Entry]:
        return self._arguments() + [("setting", *setting) for setting in self.settings.items()]

    def start(self) -> None:
        if self.parent is not None:
            digests = {snapshot.exact for snapshot in self.before.values()}
            self.edges |= self.parent.edges_for(self.called_as, digests)
        for name, snapshot in self.before.items():
            add_used(self, snapshot)
            if name in self.frame.f_code.co_freevars:
                self.edges |= flow.compared(self._table_with(name), name, snapshot).edges
        draws.prepare(self, self.turn_key, self.key)
        self.begin()
        touch(self.site, keepers(self.chain()))
        self.cost += sum(watched.before.cost for watched in self.watched.values())
        self.generators = plan.Generators(self.snapshots())

    def _table_with(self, name: str) -> flow.Table:
        outlived = flow.closure_table(self.site.id.rpartition(".")[0])
        scopes = (step.scope for step in self.chain() if isinstance(step, Statement))
        return next((it.table for it in scopes if name in it.locals and name in it.table), outlived)

    def run(self) -> None:
        """It is not reused. If the process dies now, the host will still know of this step."""
        inside = self.parent.enclosing_call() if self.parent else None
        deps = list(self.edges.items())
        begun = {"op": "begin", "id": self.id, "inside": inside, "deps": deps}
        event = {"event": self.event.type, "data": self.event.data, "answers": self.event.answers}
        channel.send(begun | event | {"identity": self.known_by})
        uses_locals = SHOW_LOCALS & self.site.references.names
        if not uses_locals and _orchestrates(self.site, len(sites.function_names)):
            self.scope = Scope(self.site.source, self.frame, self)
            for name, snapshot in self.before.items():
                self.scope.table[name] = flow.Version(dict(self.edges), snapshot)

    # The methods that rewritten code calls.

    def at(self, mark: Mark) -> None:
        if self.scope is not None:
            if context.waits:
                context.wait_for(self.scope.statement)
            _at(self.scope, mark)
        elif mark.role == "again" and (loop := mark.loop):
            loop.rounds += 1
            if is_spent(loop.rounds, 0):
                loop.switch_off()

    def keep(self, value: Any) -> Any:
        # A function that ends without `return` gives None, whatever is returned from here.
        if self.past_result is not None and value is not None:
            recorded = self.past_result(value)
            value = value if recorded is None else recorded
        self.value, self.error = value, None
        return value

    def take(self) -> Any:
        value, error, self.value, self.error = self.value, self.error, None, None
        if error is not None:
            raise error
        return value

    def fail(self) -> None:
        self.value, self.error = None, sys.exc_info()[1]

    def leave(self) -> None:
        try:
            if context.waits:
                context.wait_for(self, self.scope and self.scope.statement)
            _finish(self)
        finally:
            self.value = self.error = None

    def finish(self) -> None:
        try:
            if self.scope is not None:
                self.scope.end(self.error)
            self._report()
        finally:
            self.close()
            self.values, self.watched, self.scope, self.result = {}, {}, None, None
            self.past_result = None
            del self.frame, self.event, self.generators

    def _report(self) -> None:
        event, parent = self.event, self.parent
        past.interrupt()
        undone = [attempt for attempt in self.pending if not attempt()]
        native.drain()
        is_outlived = any(self in step.chain()[1:] for step in context.running)
        if undone or is_outlived or any(thread.is_alive() for thread in self.threads):
            self.unseen = self.unseen or "it left work unfinished"
            self.not_served = "it left work unfinished"
        written, unfinished = files.settle(self)
        if holder := next(iter(self.chain()[1:]), None):
            holder.pending += undone
            for path in unfinished.keys() & holder.written.keys():
                holder.written[path].is_own = True
        after, unseeded = randomness.end(self)
        outputs = [] if self.reused else self._changes()
        outputs += self._outcome()
        left_files = self.served_files | {
            self.written[path].given: it.digest for path, it in written.items()
        }
        outputs += [("file", *file) for file in left_files.items()]
        outputs += [("random", name, digest_of(state)) for name, state in after.items() if state]
        outputs.append(("output", "stdout", digest_of(output.joined(self, 1))))
        self.link_state()
        plan.check_size(self, written)
        left = tools.left_by(self)
        if any(call.name in sites.function_names for call in left):
            self.blocked = self.blocked or "a model asked in it for a tool that is called later"
        is_moved = any(after.values()) or self.generators.moved(self.snapshots())
        # What a subagent leaves over is its structured answer, for which no function runs.
        if (left and not self.is_tool_call) or unfinished or is_moved:
            self.leaves_state = True
        event.known_by = self._identity(written)
        if not self.unseen and not self.blocked:
            random = after | self.generators.moved(self.snapshots())
            plan.add(self, event, written, random, self.shared, self.result)
        event.add_text("draws", draws.tape(self, unseeded) or b"", conceal=False)
        event.add_activity(self)
        if self.is_tool_call:
            self._describe_tool_call()
        if self.capped:
            event.data["capped"] = sorted(self.capped)
        if reason := (self.degraded and "its capture is degraded") or self.unseen or self.blocked:
            event.data["not_reusable"] = reason
        event.add_record(self.turn_key if self.recordings else self.key, self._inputs(), outputs)
        event.is_comparable = not self.unseen and not self.degraded
        for around in self.chain()[1:] if self.recordings else ():
            around.turns.append(self.key)
        event.inside = parent.enclosing_call() if parent else None
        event.edges = self.edges
        event.send()
        if parent is not None:
            digest = self.result.exact if self.result and self.value is not None else None
            parent.finished_inside(self.id, self.called_as, self.edges, digest)
            if isinstance(parent, Statement) and parent.open and self.result:
                parent.result, self.result.stored = self.result, []

    def _describe_tool_call(self) -> None:
        if self.reused:
            # The tool was not called this time.
            self.event.type = "step_captured"
        else:
            self.event.data["effects"] = sorted(self.effects | self.all_effects)

    def _identity(self, written: dict[str, disk.FileState]) -> dict[str, Any]:
        """With what a continue needs besides its result, in order to serve it."""
        if self.known_by["kind"] == "repeat":
            return self.known_by
        reason = None if self.reused else self._reason_to_run()
        known_by = self.known_by | {"can_be_served": reason is None}
        if reason is not None:
            return known_by | {"why_not": reason}
        optional = {
            # A call that ran has identities of its own for the effects inside it.
            "is_effect": self.reused and bool(self.all_effects),
            "reached_outside": self.reached_outside,
            "raised": self.error and past.describe_error(self.error),
            "files": [self.written[path].given for path in written],
            "output": output.order(self),
            "flushed": self.flushed,
            "tokens": self.tokens,
        }
        return known_by | {name: value for name, value in optional.items() if value}

    def _reason_to_run(self) -> str | None:
        """Why its result would not be enough for the rest of a program, if it would not."""
        inputs, result = self.snapshots().values(), self.result
        harmless = {"connection", "framework"} if self.is_tool_call else {"connection"}
        if self.not_served or self.degraded:
            return self.not_served or "its capture is degraded"
        if self.leaves_state or any(it.hidden_state - harmless for it in inputs):
            return "what follows it may need more than its result"
        if result is None:
            is_handled = self.is_tool_call and isinstance(self.error, Exception)
            return None if is_handled else f"it raised {type(self.error).__name__}"
        if result.unrestorable or result.needs_pickle or not result.stored:
            return "its result cannot be rebuilt"
        if not self.is_tool_call and any(map(result.shares_with, inputs)):
            return "its result shares data with its inputs"
        return None

    def _inputs(self) -> list[report.Entry]:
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
        """The mutable objects that are now in the input which `snapshots` gives that label."""
        kind, _, name = label.partition(" ")
        if kind == "argument":
            return Snapshot(self.values[name], hold=True).objects
        watched = self.watched[name]
        return Snapshot(Resolved(watched.namespace, watched.chain), hold=True).objects

    def _changes(self) -> list[report.Entry]:
        """What it has changed in place, any of which means that it has to run again."""
        changes = []
        cells = self.frame.f_code.co_freevars
        values = self.values | {k: v for k, v in arguments_now(self.frame).items() if k in cells}
        for name, before in self.before.items():
            is_fixed = is_atom(values[name]) and values[name] is self.values[name]
            now = before if is_fixed else Snapshot(values[name])
            if now.differs_from(before) or now.is_stateful:
                flow.mutated(self.id, before.ids)
                if name in cells:
                    self.claim(self._table_with(name), name, before, now)
            if now.differs_from(before):
                changes.append(("argument", name, now.digest))
                self.event.describe("output", name, values[name])
                self.not_served = f"it changed its argument `{name}`"
                self.blocked = self.blocked or self.not_served
        for name, now in self.changed_globals():
            changes.append(("global", name, now.digest))
            reason = f"it changed the global `{plan.spoken(name)}`"
            self.blocked = self.blocked or reason
            if now.differs_from(self.watched[name].before):
                self.not_served = reason
        now_set = settings.current()
        for name in self.settings.keys() - {"the interpreter and its packages"} | now_set.keys():
            if now_set.get(name) != self.settings.get(name):
                self.not_served = f"it changed the settings of {name}"
                self.unseen = self.unseen or self.not_served
        if output.is_redirected():
            self.unseen = self.unseen or "it redirected its output"
        self._check_inputs()
        return changes

    def _check_inputs(self) -> None:
        for name, snapshot in self.snapshots().items():
            if snapshot.unseen:
                holder = "" if snapshot.is_library else f" (in the {plan.spoken(name)})"
                self.unseen = self.unseen or f"it uses {snapshot.unseen}{holder}"
            if snapshot.reads_clock:
                self.recordings.add("clock")
        for site in self.sites:
            references = site.references
            if references.introspection:
                self.unseen = self.unseen or f"it uses {references.introspection}"
            if references.says_now:
                self.recordings.add("clock")
        if native.log < 0:
            names = (name for site in self.sites for name in site.references.names)
            is_native = any(map(native.NATIVE_IO.fullmatch, names))
            if is_native or any(watched.is_native for watched in self.watched.values()):
                self.unseen = self.unseen or "native code cannot be watched on this system"
        for site in self.sites:
            if call := configuring.find(site.source.namespace, site.references.chains):
                self.unseen = self.unseen or f"it sets a library up, with {call}"
                self.leaves_state = True
                digests = sorted((name, it.digest) for name, it in self.snapshots().items())
                configuring.note(call, site.digest, digests)
            if configuring.seeded and not site.references.names.isdisjoint(("sample", "shuffle")):
                self.unseen = self.unseen or "it may draw from polars' seeded generator"
            self.shows_lines |= any("traceback" in chain[0] for chain in site.references.chains)
        for site in self.sites if self.shows_lines else ():
            self.facts["text", site.source.name] = site.source.digest
        if self.is_async:
            self.blocked = self.blocked or "it is a coroutine"

    def _outcome(self) -> list[report.Entry]:
        event = self.event
        if self.error is not None:
            self.blocked = f"it raised {type(self.error).__name__}"
            return [("error", "", digest_of(event.add_error(self.error)))]
        result = self.result = self.result or Snapshot(self.value, store=True)
        event.data["success"] = True
        event.describe("output", "result", self.value)
        event.add_value("result", result)
        self.unseen = self.unseen or (result.unseen and f"it returned {result.unseen}")
        if not self.blocked and not self.unseen:
            shared = sharing.find(self.value, result, self.snapshots(), self.objects_of)
            if isinstance(shared, str):
                self.blocked = f"its result shares data with the {plan.spoken(shared)}"
            else:
                self.shared = shared
        if result.unrestorable:
            self.blocked = self.blocked or f"its result cannot be restored: {result.unrestorable}"
        elif result.size > context.options.max_value:
            self.blocked = self.blocked or "its result is too large to store"
        return [("result", "", result.exact)]


def arguments_now(frame: FrameType) -> dict[str, Any]:
    return variables(frame) if frame.f_code.co_freevars else {}


_at = context.guarded(Scope.at)
_finish = context.guarded(Call.finish)
