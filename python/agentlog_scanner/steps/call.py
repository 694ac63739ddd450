"""One call of a user function, from its arguments to its event."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from types import FrameType, FunctionType
from typing import Any

from .. import channel, context, past
from ..code import possible, sites
from ..code.sites import Site
from ..code.statements import Mark, call_sites
from ..values import frameworks
from ..values.definitions import chain_name
from ..values.snapshot import Snapshot, is_atom
from ..world import configuring, disk, draws, output, randomness
from . import flow, memoised, report, setting_edges, sharing, snapshots, tools, unwritten
from .body import Body, is_spent
from .changes import spoken
from .reusable import Reusable
from .scope import SHOW_LOCALS, Scope, variables
from .statement import Statement
from .step import add_used, digest_of, keepers, origin, touch

_VARARGS, _VARKEYWORDS, _COROUTINE = 4, 8, 0x80


@cache
def _orchestrates(site: Site, known_functions: int) -> bool:
    """Whether its statements are worth following: they lie between calls of user functions."""
    found = [looped for name, looped in call_sites(site.node) if name in sites.function_names]
    # A call that follows the set-up of a library has to know of it before this one has ended.
    sets_up = bool(found and configuring.find(site.source.namespace, site.references.chains))
    return len(found) > 1 or any(found) or site.name == "main" or sets_up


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


class Call(Reusable):
    is_call = has_parts = True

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
        self.body: Body | None = None
        self.error: BaseException | None = None
        self.before = {name: snapshots.take(value) for name, value in self.values.items()}
        self.cost = sum(snapshot.cost for snapshot in self.before.values())
        given = [("argument", name, it.digest) for name, it in self.before.items()]
        self.set_key(digest_of(site.id, given))
        self.event = report.Event(self.id, self.name, None, self.edges)
        self.data = self.event.data
        self.event.data |= {
            "stack": self.stack,
            "file": site.source.place,
            "line": site.position[0],
        }
        for name in self.values:
            if name not in frame.f_code.co_freevars:
                self.event.describe("input", name, self.values[name])
        self.event.add_text("code", site.text, conceal=False)
        self.known_by = past.identity("call", self.id, self.parent, self.key)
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

    def start(self) -> None:
        if self.parent is not None:
            digests = {snapshot.exact for snapshot in self.before.values()}
            self.edges |= self.parent.edges_for(self.called_as, digests)
        for name, snapshot in self.before.items():
            add_used(self, snapshot)
            if name in self.frame.f_code.co_freevars:
                self.edges |= flow.compared(self._table_with(name), name, snapshot).edges
        self.edges |= setting_edges.edges()
        draws.prepare(self, self.turn_key, self.key, "code ")
        self.begin()
        touch(self.site, keepers(self.chain()))
        self.cost += sum(watched.before.cost for watched in self.watched.values())
        self.generators.update(self.snapshots())

    def _table_with(self, name: str) -> flow.Table:
        outlived = flow.closure_table(self.site.id.rpartition(".")[0])
        scopes = (step.scope for step in self.chain() if isinstance(step, Statement))
        return next((it.table for it in scopes if name in it.locals and name in it.table), outlived)

    def run(self) -> None:
        """It is not reused. If the process dies now, the host will still know of this step."""
        inside = self.parent.owner_id() if self.parent else None
        deps = list(self.edges.items())
        begun = {"op": "begin", "id": self.id, "inside": inside, "deps": deps}
        event = {"event": self.event.type, "data": self.event.data, "answers": self.event.answers}
        channel.send(begun | event | {"identity": self.known_by})
        uses_locals = SHOW_LOCALS & self.site.references.names
        if not uses_locals and _orchestrates(self.site, len(sites.function_names)):
            self.body = Body(Scope(self.site.source, self.frame, self))
            for name, snapshot in self.before.items():
                self.body.scope.table[name] = flow.Version(dict(self.edges), snapshot)
        self.start_work()

    # The methods that rewritten code calls.

    def at(self, mark: Mark) -> None:
        if self.body is not None:
            if context.waits:
                context.wait_for(self.body.statement)
            _at(self.body, mark)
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
                context.wait_for(self, self.body and self.body.statement)
            _finish(self)
        finally:
            self.value = self.error = None

    def finish(self) -> None:
        try:
            seconds = self.work_seconds()
            if self.body is not None:
                self.body.end(self.error)
            self._report(seconds)
        finally:
            self.close()
            self.release()
            self.body = self.past_result = None
            del self.frame, self.event

    def _report(self, seconds: float) -> None:
        event, parent = self.event, self.parent
        written, has_open_files = self.settle()
        after, unseeded = randomness.end(self)
        outputs = self._changes() if not self.reused or self.stored_changes else []
        if not self.reused:
            self._check_process_and_inputs()
        outputs += self._outcome()
        left_files = self.served_files | {
            self.written[path].given: it.digest for path, it in written.items()
        }
        outputs += [("file", *file) for file in left_files.items()]
        outputs += [("random", name, digest_of(state)) for name, state in after.items() if state]
        outputs.append(("output", "stdout", digest_of(output.joined(self, 1))))
        self._link()
        is_moved = any(after.values()) or self.generators.moved(self.snapshots())
        # What a subagent leaves over is its structured answer, for which no function runs.
        if (tools.left_by(self) and not self.is_tool_call) or has_open_files or is_moved:
            self.leaves_state = True
        event.known_by = self._identity(written)
        self.add_plan(event, written, after, seconds)
        event.add_text("draws", draws.tape(self, unseeded) or b"", conceal=False)
        event.add_activity(self)
        if self.is_tool_call:
            self._describe_tool_call()
        if self.capped:
            event.data["capped"] = sorted(self.capped)
        if reason := self.reason_not_reusable():
            event.data["not_reusable"] = reason
        event.add_record(self.turn_key if self.recordings else self.key, self.inputs(), outputs)
        event.is_comparable = not self.unseen and not self.degraded
        self.pass_on_turn()
        event.edges = self.edges
        self.send(event)
        if parent is not None:
            digest = self.result.exact if self.result and self.value is not None else None
            parent.finished_inside(self.id, self.called_as, self.edges, digest)
            if isinstance(parent, Statement) and parent.open and self.result:
                parent.result = self.result
                self.result.drop_stored()

    def _link(self) -> None:
        """Adds the edges that no value shows, to it and for the steps after it."""
        self.link_state()
        called = {name for site in self.sites for name in site.references.names}
        cached = memoised.edges_to(called - {self.site.short_name})
        self.edges |= {step: via for step, via in cached.items() if step < self.id}
        memoised.note_call(self.site, self.id)
        self._note_possible_changes()

    def _note_possible_changes(self) -> None:
        """It is upstream of whatever its code could have changed, even if that is as it was."""
        edges, given, namespace = {self.id: ""}, self.snapshots(), self.site.source.namespace
        function, table = possible.of_function(self.site), flow.module_table(namespace)
        for name, is_inside in function.changes.items():
            before = given.get(f"argument {name}") or given.get(f"global {self._global(name)}")
            if before and before.order:
                value = self.values[name] if name in self.values else namespace.get(name)
                flow.could_have_mutated(edges, value, frozenset(before.order if is_inside else ()))
        for name in function.globals_assigned:
            flow.add_source(table, name, {self.id: f"name:{name}"})
        for name in function.nonlocals_assigned:
            flow.add_source(self._table_with(name), name, {self.id: f"name:{name}"})
        if function.assigns_by_name:
            flow.add_source_of_all(namespace, self.id)
        ids = frozenset[int]().union(*(it.ids for it in given.values()))
        flow.share_possible_mutations(self.id, self.first_mutation, ids)
        # A setting that it did change has an edge of its own.
        has_set = self.leaves_state or self.settings != self.settings_left
        kinds = possible.writes_of(self.site) - ({"process"} if has_set else set())
        unwritten.add_sources(edges, kinds, self.writes_before)

    def _global(self, name: str) -> str:
        return chain_name(self.site.source.name, (name,))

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
        reason = self.not_served if self.reused else self._reason_to_run()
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
            return self.not_served or "its recording is degraded"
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

    def _changes(self) -> list[report.Entry]:
        """What it has changed in place, and the globals that it has assigned."""
        changes = []
        cells = self.frame.f_code.co_freevars
        values = self.values | {k: v for k, v in arguments_now(self.frame).items() if k in cells}
        for name, before in self.before.items():
            value, is_same = values[name], values[name] is self.values[name]
            now = before if is_atom(value) and is_same else Snapshot(value, store=True)
            if now.differs_from(before) or now.is_stateful:
                flow.mutated(self.id, before.ids)
                if name in cells:
                    self.claim(self._table_with(name), name, before, now)
            if now.differs_from(before):
                changes.append(("argument", name, now.digest))
                self.event.describe("output", name, value)
                self.event.add_value(f"value:{name}", now, report.SHOWN_VALUE_SHARE)
                label = f"argument {name}"
                self.note_change(
                    label, now, is_same and self.changes.add_input(label, value, before, now)
                )
        for name, now in self.changed_globals():
            changes.append(("global", name, now.digest))
            if now.differs_from(self.watched[name].before):
                self.note_changed_global(name, self.watched[name], now)
            else:
                self.blocked = self.blocked or f"it changed the global `{spoken(name)}`"
        return changes

    def _check_process_and_inputs(self) -> None:
        self.check_settings()
        setting_edges.set_source(self.id, setting_edges.changed(self.settings_left, self.settings))
        self.check_inputs()
        for site in self.sites:
            if call := configuring.find(site.source.namespace, site.references.chains):
                digests = sorted((name, it.digest) for name, it in self.snapshots().items())
                configuring.note(call, site.digest, digests)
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
        if result.unseen:
            event.data["result_unseen"] = True
        self.unseen = self.unseen or (result.unseen and f"it returned {result.unseen}")
        if not self.blocked and not self.unseen and not self.changes:
            shared = sharing.find(self.value, result, self.snapshots(), self.objects_of)
            if isinstance(shared, str):
                self.blocked = f"its result shares data with the {spoken(shared)}"
            else:
                self.shared = shared
        if result.unrestorable:
            self.blocked = self.blocked or f"its result cannot be restored: {result.unrestorable}"
        elif result.size > context.options.max_value:
            self.blocked = self.blocked or "its result is too large to store"
        return [("result", "", result.exact)]


def arguments_now(frame: FrameType) -> dict[str, Any]:
    return variables(frame) if frame.f_code.co_freevars else {}


_at = context.guarded(Body.at)
_finish = context.guarded(Call.finish)
