"""The statements between calls, as steps that read and write versioned names."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import partial
from time import perf_counter
from types import FunctionType, ModuleType

from .. import past
from ..activity import Edges
from ..code.references import Missing
from ..code.sites import sources
from ..code.statements import Mark, Text
from ..values.definitions import is_user_made
from ..values.snapshot import Snapshot, is_atom
from ..world import configuring, disk, draws, files, native, output, randomness, settings
from . import flow, memoised, report, setting_edges, snapshots, statement_reuse, tools
from .scope import Scope, is_definition
from .step import Step, add_used, digest_of


class Statement(Step):
    def __init__(self, scope: Scope, mark: Mark, parent: Step | None) -> None:
        super().__init__(mark.name, parent)
        self.scope, self.mark, self.text = scope, mark, mark.text
        self.is_async = bool(scope.parent and scope.parent.is_async) and scope.frame is not None
        self.cost = 0
        self.children: list[tuple[int, str, str | None]] = []
        self.result: Snapshot | None = None
        self.versions: dict[str, flow.Version] = {}
        self.reuse: statement_reuse.StatementReuse | None = None
        self.edges |= scope.control_edges(mark)
        if mark.role == "next":
            self.edges |= scope.headers.get(mark.whole, {})
        if mark.role.startswith(("except", "exit")):
            self.edges |= dict.fromkeys(scope.last, "control")
        self._read(self.text)
        inputs = [("value", name, it.digest) for name, it in self.versions.items() if it.digest]
        self.inputs = [("code", "statement", self.text.digest), *inputs]
        self.key = digest_of(self.inputs)
        if mark.is_stage:
            self.inputs.append(("stage", "", ""))
        # A statement that only calls the user's functions leaves it to them to be steps.
        self.is_plain_call = bool(self.text.only_calls) and scope.frame is None
        self.is_plain_call &= all(
            root is not None and is_user_made(scope.source.namespace.get(root))
            for root in self.text.call_roots
        )
        self.has_parts = scope.source.has_stages and mark.can_be_skipped and not self.is_plain_call

    def begin(self) -> None:
        """If it is reused, this gives it its effects, and marks it to be skipped."""
        self.mark.is_done = False
        if not self.is_plain_call and statement_reuse.is_worth_trying(self.mark):
            unseen = next((it.unseen for it in self.versions.values() if it.unseen), None)
            self.reuse = statement_reuse.StatementReuse(self.mark, self.parent, self.inputs)
            self.reuse.start(self.key, unseen)
            self.parent = self.reuse
        draws.prepare(self, self.key, f"code {self.text.digest}")
        super().begin()
        if self.reuse is not None:
            self.reuse.attempt()

    def end(self, error: BaseException | None) -> None:
        if self.reuse is not None:
            self.reuse.stop_work()
        elif self.mark.can_be_skipped:
            statement_reuse.note_time(self.mark, perf_counter() - self.started, 0)
        try:
            self.finish(error)
        finally:
            self.close()
            self.watched, self.result = {}, None
            if self.reuse is not None:
                self.reuse.close()
                self.reuse.release()

    def _look(self, value: object, store: bool = False) -> Snapshot:
        snapshot = snapshots.take(value, store)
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
            if value is not Missing and (is_followed or not is_definition(value)):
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
        edges = memoised.edges_to((feeding or set()) - {name}) | dict.fromkeys(siblings, "call")
        return {**edges, **self._sources(names), **self.edges}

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
        if self.parent is not None:
            self.parent.pending += undone
        native.drain()
        self._note_configuring()
        unfinished = files.settle(self)[1]
        unseeded = randomness.end(self)[1]
        self.link_state()
        set_here = self._changed_settings()
        edges = self._all_edges()
        own = (self.reads, self.writes, self.effects, self.notes, self.draws, self.output)
        is_busy = any((*own, self.sites, self.provides, unfinished, set_here)) or error is not None
        called = [name for _, name, _ in self.children]
        is_only_calls = called and called == text.only_calls and not self.has_parts
        if not is_busy and is_only_calls and self.result:
            scope.last = {self.children[-1][0]: "call"}
            self._bind(scope.last, self.result)
            scope.guards.pop(self.mark, None)
        elif not is_busy and self._is_silent():
            self._bind(edges, None)
            scope.guards[self.mark] = edges
        else:
            self._report(edges | setting_edges.edges(), error, unseeded)
            setting_edges.set_source(self.id, set_here)
        if self.mark.begins is not None or self.mark.role == "next":
            scope.headers[self.mark.whole] = scope.guards.get(self.mark, {})
        if text.has_choice:
            scope.note_choice(self.mark.whole, scope.guards[self.mark])
        # By not raising, it has chosen that no handler runs.
        if self.mark.tried_by is not None and (text.calls or text.has_choice):
            scope.note_choice(self.mark.tried_by, scope.guards.get(self.mark) or scope.last)
        self._follow_open_files(unfinished, edges)
        if self.mark.loop is not None:
            self.mark.loop.cost += self.cost
            self.mark.loop.runs_tools |= bool(tools.left_by(self))

    def _is_silent(self) -> bool:
        """Whether its text gives it nothing to show, so that its edges can pass through it."""
        is_derived = self.text.is_definition and self._sources(self.text.reads)
        return self.text.is_silent and not self.frontier and not is_derived

    def _all_edges(self) -> Edges:
        text = self.text
        if text.imports_from is not None:
            for source in sources.values():
                if not text.imports_from or source.name.rstrip("'").endswith(text.imports_from):
                    self.edges |= flow.from_module(sys.modules.get(source.name), text.members, 1)
        edges = memoised.edges_to(text.calls.keys() | text.reads) | self._sources(text.reads)
        return {**edges, **dict.fromkeys(self.frontier, "call"), **self.edges}

    def _changed_settings(self) -> list[str]:
        """An import may load a library's settings, and a loop would pay too much to look."""
        is_looked_at = self.text.may_mutate and self.mark.loop is None
        if not is_looked_at and not self.text.is_import:
            return []
        changed = setting_edges.changed(settings.current())
        return changed if is_looked_at else []

    def _follow_open_files(self, opened: Iterable[str], edges: Edges) -> None:
        """Any statement may write to a file that is open."""
        for path in opened:
            self.scope.unfinished.setdefault(path, ({}, []))
        for writers, keys in self.scope.unfinished.values():
            keys[:] = [digest_of(keys, self.key)]
            for step in edges:
                writers.pop(step, None)
            writers |= dict.fromkeys(self.scope.last, "order")

    def _note_configuring(self) -> None:
        found = [configuring.find(self.scope.source.namespace, self.text.chains)]
        found += [configuring.find(it.source.namespace, it.references.chains) for it in self.sites]
        if call := next(filter(None, found), None):
            values = self.scope.values(self.text.reads - self.text.writes).values()
            digests = [
                Snapshot(it).digest
                for it in values
                if it is not Missing and not isinstance(it, ModuleType)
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
        event = report.Event(self.id, self.name, None, edges)
        kind = "cell" if self.mark.role == "cell" else "statement"
        event.data |= {"stage": kind} if self.mark.is_stage else {"glue": True}
        event.data |= {"stack": self.stack, "success": True}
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
        if self.reuse is not None:
            self.reuse.finish(self, event, outputs)
        self.send(event)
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
        suspects = {name for name, it in self.versions.items() if it.ids and text.may_mutate}
        writes, unchanged = self._assigned(), dict[str, bool]()
        for name, value in scope.values(writes | suspects).items():
            table, old = scope.table_of(name), self.versions.get(name)
            if value is Missing:
                table.pop(name, None)
                continue
            now = self._look(value, store=self._is_stored(value))
            if old and old.digest == now.digest and name not in writes and not now.is_stateful:
                unchanged |= {name: text.may_change[name]} if name in text.may_change else {}
                continue
            if old and old.ids and (name not in writes or id(value) in old.ids):
                flow.mutated(self.id, old.ids)
            edges = {self.id: f"{'name' if name in writes else 'mutation'}:{name}"}
            # A statement that failed has left the name as it was.
            if self.mark.may_fail and name in table and table[name].digest == now.digest:
                edges |= table[name].edges
            table[name] = flow.Version(edges, now)
            outputs.append(self._show(event, name, value, now))
        if text.writes_all:
            flow.add_source_of_all(scope.source.namespace, self.id)
        scope.could_have_changed(unchanged, {self.id: ""})
        for name, value in scope.values(text.stores_into).items():
            if isinstance(value, ModuleType):
                flow.mutated(self.id, frozenset())
                scope.table_of(name)[name] = flow.Version({self.id: f"mutation:{name}"}, None)
        return outputs

    def _assigned(self) -> set[str]:
        return self.text.writes

    def _is_stored(self, value: object) -> bool:
        return not is_atom(value) and not is_definition(value) and self.mark.loop is None

    def _show(self, event: report.Event, name: str, value: object, now: Snapshot) -> report.Entry:
        """Adds a variable's new value to the event, and returns its entry for the record."""
        if self._is_stored(value) and len(event.data.get("outputs", ())) < report.MAX_VALUES:
            event.add_value(f"value:{name}", now, report.SHOWN_VALUE_SHARE)
        event.describe("output", name, value)
        return "value", name, now.exact
