"""The statements between calls, as steps that read and write versioned names."""

from __future__ import annotations

import sys
from functools import partial
from hashlib import sha256
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

from .. import context, past
from ..activity import Edges, new_id
from ..code.rewrite import CALL
from ..code.sites import Source, sources
from ..code.statements import Mark, Text
from ..values.snapshot import Snapshot, is_atom
from ..world import configuring, disk, draws, files, native, output, randomness, settings
from . import flow, report, tools
from .step import Step, add_used

# Past this many bytes hashed, and ten rounds, a loop or a function is no longer followed.
MAX_COST = 1 << 30
MIN_ROUNDS = 10
# A statement is never reused, so its values get this fraction of the limit on a result.
_STATEMENT_SHARE = 8
SHOW_LOCALS = frozenset({"locals", "vars", "exec", "eval"})
_UNBOUND = object()


def is_spent(rounds: int, cost: int) -> bool:
    return rounds >= context.options.max_calls or (rounds >= MIN_ROUNDS and cost > MAX_COST)


def digest_of(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()


def variables(frame: FrameType) -> dict[str, Any]:
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # The frame keeps this dict, which would keep deleted variables alive.
    found = dict(shared := frame.f_locals)
    if SHOW_LOCALS.isdisjoint(frame.f_code.co_names):
        shared.clear()
    shared.pop(CALL, None)
    return found


def _is_definition(value: object) -> bool:
    kinds = (type, ModuleType, FunctionType, BuiltinFunctionType)
    return value is _UNBOUND or issubclass(type(value), kinds)


class Scope:
    """The statements of one module, or of one call."""

    def __init__(self, source: Source, frame: FrameType | None, parent: Step | None) -> None:
        self.source, self.frame, self.parent = source, frame, parent
        code = frame.f_code if frame else None
        self.locals = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} if code else set()
        self.table: flow.Table = {}
        self.statement: Statement | None = None
        self.last: Edges = {}
        # For the header of each block: what its body depends on. For a loop: what each round does.
        self.guards: dict[Mark, Edges] = {}
        self.headers: dict[Mark, Edges] = {}
        # Steps that ended after the statement that began them, in a thread or a task.
        self.late: Edges = {}
        # Files that are still open, with the steps since each was opened, and their keys.
        self.unfinished: dict[str, tuple[Edges, list[str]]] = {}

    def table_of(self, name: str) -> flow.Table:
        return self.table if name in self.locals else flow.module_table(self.source.namespace)

    def values(self, names: set[str]) -> dict[str, Any]:
        own = variables(self.frame) if self.frame and names & self.locals else {}
        homes = {
            name: own if name in self.locals else self.source.namespace for name in sorted(names)
        }
        return {name: home.get(name, _UNBOUND) for name, home in homes.items()}

    def at(self, mark: Mark) -> None:
        self.end_statement(None)
        if mark.role == "again" and (loop := mark.loop):
            if is_spent(loop.rounds, loop.cost) or (loop.runs_tools and loop.rounds >= MIN_ROUNDS):
                loop.switch_off()
                mark = loop.as_one
            loop.rounds += 1
        elif mark.begins and not mark.begins.on:
            mark = mark.begins.as_one
        if mark.role == "again":
            self._begin_round(mark)
        else:
            self.statement = Statement(self, mark)

    def _begin_round(self, mark: Mark) -> None:
        """No step: the loop's variable and its body only depend on what the header did."""
        edges = self.guards[mark.whole] = self.headers.get(mark.whole, {})
        for name in mark.text.writes:
            self.table_of(name)[name] = flow.Version(dict.fromkeys(edges, f"name:{name}"), None)

    def end_statement(self, error: BaseException | None) -> None:
        statement, self.statement = self.statement, None
        if statement is not None:
            try:
                statement.finish(error)
            finally:
                statement.close()
        if self.unfinished:
            self._report_closed(disk.open_files())

    def _report_closed(self, opened: set[tuple[int, int]], is_known: bool = True) -> None:
        for path in [path for path in self.unfinished if not disk.is_open(path, opened)]:
            edges, keys = self.unfinished.pop(path)
            inside = self.parent.enclosing_call() if self.parent else None
            event = report.Event(new_id(), "write", inside, edges)
            event.data |= {"glue": True, "stack": self.parent.stack if self.parent else []}
            access = disk.state(path).access() if is_known else {"path": disk.place(path)}
            event.add_accesses({}, {path: access})
            digest = disk.fact("file", path) if is_known else ""
            inputs = [("statements", "", digest_of(keys))]
            event.add_record(access["path"], inputs, [("file", access["path"], digest)])
            event.send()

    def end(self, error: BaseException | None) -> None:
        self.end_statement(error)
        self.frame = None
        if self.parent is not None:
            for path in self.unfinished.keys() & self.parent.written.keys():
                self.parent.written[path].is_own = True
                del self.unfinished[path]

    def at_exit(self) -> None:
        self._report_closed(disk.open_files())
        self._report_closed(set(), is_known=False)


class Statement(Step):
    def __init__(self, scope: Scope, mark: Mark) -> None:
        super().__init__(f"{scope.source.label}:{mark.text.line}", scope.parent)
        self.scope, self.mark, self.text = scope, mark, mark.text
        self.is_async = bool(scope.parent and scope.parent.is_async) and scope.frame is not None
        self.cost, self.raised = 0, False
        self.children: list[tuple[int, str, str | None]] = []
        self.result: Snapshot | None = None
        self.versions: dict[str, flow.Version] = {}
        self.edges |= scope.guards.get(mark.guard, {}) if mark.guard else {}
        if mark.role == "next":
            self.edges |= scope.headers.get(mark.whole, {})
        if mark.role.startswith("except"):
            self.edges |= dict.fromkeys(scope.last, "control")
        self._read(self.text)
        inputs = [("value", name, it.digest) for name, it in self.versions.items() if it.digest]
        self.inputs = [("code", "statement", self.text.digest), *inputs]
        self.key = digest_of(self.inputs)
        draws.prepare(self, self.key)
        self.begin()

    def _look(self, value: object, store: bool = False) -> Snapshot:
        snapshot = Snapshot(value, store)
        self.cost += snapshot.cost
        add_used(self, snapshot)
        return snapshot

    def _read(self, text: Text) -> None:
        scope = self.scope
        if text.reads_all:
            for version in [*scope.table.values(), *scope.table_of("").values()]:
                self.edges |= version.edges
        for name, value in scope.values(text.reads - self.versions.keys()).items():
            table = scope.table_of(name)
            if type(value) is FunctionType and value.__name__ == "<lambda>":
                self._look(value)
            is_followed = name in text.stores_into and not isinstance(value, ModuleType)
            if value is not _UNBOUND and (is_followed or not _is_definition(value)):
                self.versions[name] = flow.refreshed(table, name, partial(self._look, value))
            else:
                edges = table[name].edges if name in table else {}
                self.versions[name] = flow.Version(
                    edges | flow.from_module(value, text.members), None
                )
        settings.watch_patches(scope.source.namespace, text.assigned)

    def _widen(self) -> None:
        """Another call of this function may have switched the marks of its loop off meanwhile."""
        loop = self.mark.loop
        if loop is not None and not loop.on and self.open:
            while loop.outer is not None and not loop.outer.on:
                loop = loop.outer
            self.mark, self.text = loop.as_one, loop.as_one.text
            self._read(self.text)

    def _sources(self, names: set[str]) -> Edges:
        edges: Edges = {}
        for name in sorted(names & self.versions.keys()):
            edges |= self.versions[name].edges
            if self.versions[name].is_stateful:
                edges |= self.scope.late
        return edges

    def edges_for(self, name: str, digests: set[str]) -> Edges:
        self._widen()
        self.pass_on_reads()
        text = self.text
        if self.mark.role == "whole" or not name:
            return {**self.frontier, **self._sources(text.reads), **self.edges}
        steps = {sibling for _, sibling, _ in self.children} - {name}
        steps -= {capped.rpartition(".")[2] for capped in self.capped}
        names, feeding = text.feeding(name, steps) if name in text.calls else (text.reads, None)
        by_name: dict[str, list[int]] = {}
        matched: dict[str, list[int]] = {}
        for step, sibling, digest in self.children:
            is_named = sibling in text.calls and feeding is not None
            if digest in digests and (
                sibling == name or not is_named or sibling in (feeding or ())
            ):
                matched[sibling] = [step]
            elif sibling in (feeding or ()) or (not is_named and sibling != name):
                by_name.setdefault(sibling, []).append(step)
        if name in text.calls and name not in (feeding or ()):
            matched.pop(name, None)
        siblings = [step for steps in (by_name | matched).values() for step in steps]
        return {**dict.fromkeys(siblings, "call"), **self._sources(names), **self.edges}

    def finished_inside(self, step: int, name: str, edges: Edges, digest: str | None) -> None:
        if not self.open:
            self.scope.late[step] = "thread"
            return
        super().finished_inside(step, name, edges, digest)
        if not name:
            self.children = [it for it in self.children if it[1] or it[0] not in edges]
        self.children.append((step, name, digest))

    def finish(self, error: BaseException | None) -> None:
        self._widen()
        past.interrupt()
        scope, text = self.scope, self.text
        undone = [attempt for attempt in self.pending if not attempt()]
        if scope.parent is not None:
            scope.parent.pending += undone
        native.drain()
        self._note_configuring()
        unfinished = files.settle(self)[1]
        unseeded = randomness.end(self)[1]
        self.link_state()
        if text.imports_from is not None:
            for source in sources.values():
                if not text.imports_from or source.name.rstrip("'").endswith(text.imports_from):
                    self.edges |= flow.from_module(sys.modules.get(source.name), text.members, 1)
        own = (
            self.reads,
            self.writes,
            self.effects,
            self.notes,
            self.draws,
            self.output,
            self.sites,
        )
        is_busy = any(own) or self.provides or error is not None or bool(unfinished)
        edges = {**self._sources(text.reads), **dict.fromkeys(self.frontier, "call"), **self.edges}
        called = [name for _, name, _ in self.children]
        if not is_busy and called and called == text.only_calls and self.result:
            scope.last = {self.children[-1][0]: "call"}
            self._bind(scope.last, self.result)
        elif not is_busy and text.is_silent and not self.frontier:
            if text.is_definition and self._sources(text.reads):
                self._report(edges, error, unseeded)
            else:
                self._bind(edges, None)
                scope.guards[self.mark] = edges
        else:
            self._report(edges, error, unseeded)
        if self.mark.begins is not None or self.mark.role == "next":
            scope.headers[self.mark.whole] = scope.guards.get(self.mark, {})
        for path in unfinished:
            scope.unfinished.setdefault(path, ({}, []))
        for writers, keys in scope.unfinished.values():
            keys[:] = [digest_of(keys, self.key)]
            for step in edges:
                writers.pop(step, None)
            writers |= dict.fromkeys(scope.last, "order")
        if self.mark.loop is not None:
            self.mark.loop.cost += self.cost
            self.mark.loop.runs_tools |= bool(tools.left_by(self))
        self.result = None

    def _note_configuring(self) -> None:
        found = [configuring.find(self.scope.source.namespace, self.text.chains)]
        found += [configuring.find(it.source.namespace, it.references.chains) for it in self.sites]
        if call := next(filter(None, found), None):
            values = self.scope.values(self.text.reads - self.text.writes).values()
            digests = [
                Snapshot(it).digest
                for it in values
                if it is not _UNBOUND and not isinstance(it, ModuleType)
            ]
            configuring.note(call, self.text.digest, digests, [it.digest for it in self.sites])

    def _bind(self, edges: Edges, snapshot: Snapshot | None) -> None:
        names = self.text.writes
        if "*" in names:
            table = flow.module_table(self.scope.source.namespace)
            names = self.scope.source.namespace.keys() - table.keys()
        for name, value in self.scope.values(names).items():
            is_same = snapshot is not None and snapshot.of == id(value)
            version = flow.Version(
                dict.fromkeys(edges, f"name:{name}"), snapshot if is_same else None
            )
            self.scope.table_of(name)[name] = version

    def _report(self, edges: Edges, error: BaseException | None, unseeded: dict[str, str]) -> None:
        scope, text = self.scope, self.text
        event = report.Event(self.id, self.name, self.enclosing_call(), edges)
        event.data |= {"glue": True, "stack": self.stack, "success": True}
        event.data |= {"file": scope.source.place, "line": text.line}
        outputs = self._outputs(event)
        outputs += [("global", name, now.digest) for name, now in self.changed_globals()]
        outputs += [("file", disk.place(path), disk.fact("file", path)) for path in self._files()]
        outputs.append(("output", "stdout", digest_of(output.joined(self, 1))))
        if error is not None:
            outputs.append(("error", "", digest_of(event.add_error(error))))
        if self.capped:
            event.data["capped"] = sorted(self.capped)
        event.add_text("code", text.code, conceal=False)
        event.add_text("draws", draws.tape(self, unseeded) or b"", conceal=False)
        event.add_activity(self)
        inputs = self.inputs + [(*fact, digest) for fact, digest in self.facts.items()]
        inputs += [("code", site.id, site.digest) for site in self.sites]
        event.add_record(self.key, inputs, outputs)
        is_hidden = self.unseen or any(version.unseen for version in self.versions.values())
        event.is_comparable = not is_hidden and not self.degraded
        event.send()
        scope.last = {self.id: "call"}
        scope.guards[self.mark] = {self.id: "control"}
        if scope.frame is None and scope.parent is not None:
            scope.parent.finished_inside(self.id, "", edges, None)

    def _files(self) -> list[str]:
        return [path for path, write in self.writes.items() if write.get("blob") is not None]

    def _outputs(self, event: report.Event) -> list[report.Entry]:
        """Gives a new version to each name that it assigned, or whose value it changed."""
        scope, text, outputs = self.scope, self.text, list[report.Entry]()
        if text.is_import or text.is_definition:
            self._bind({self.id: ""}, None)
            return outputs
        suspects = {name for name, version in self.versions.items() if version.ids}
        for name, value in scope.values(
            text.writes | (suspects if text.may_mutate else set())
        ).items():
            table, old = scope.table_of(name), self.versions.get(name)
            if value is _UNBOUND:
                table.pop(name, None)
                continue
            is_assigned = name in text.writes
            is_stored = not is_atom(value) and not _is_definition(value) and self.mark.loop is None
            now = self._look(value, store=is_stored)
            if old and old.digest == now.digest and not is_assigned and not now.is_stateful:
                continue
            if old and old.ids and (not is_assigned or id(value) in old.ids):
                flow.mutated(self.id, old.ids)
            edges = {self.id: f"{'name' if is_assigned else 'mutation'}:{name}"}
            # A statement that failed has left the name as it was.
            if self.mark.may_fail and name in table and table[name].digest == now.digest:
                edges |= table[name].edges
            table[name] = flow.Version(edges, now)
            outputs.append(("value", name, now.exact))
            event.describe("output", name, value)
            if is_stored and len(outputs) <= report.MAX_VALUES:
                event.add_value(f"value:{name}", now, _STATEMENT_SHARE)
        for name, value in scope.values(text.stores_into).items():
            if isinstance(value, ModuleType):
                flow.mutated(self.id, frozenset())
                scope.table_of(name)[name] = flow.Version({self.id: f"mutation:{name}"}, None)
        return outputs
