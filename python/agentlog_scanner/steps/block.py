"""A cell, or a statement with a body, as a step whose parts are the statements in it."""

from __future__ import annotations

from ..code.references import Missing
from ..code.statements import Mark
from ..world import files, providers
from . import flow, report, setting_edges, unwritten
from .scope import Scope, is_definition
from .statement import Statement
from .step import Step, digest_of


class Block(Statement):
    """What its parts set, it has set for the steps after it, so a verdict on it reaches those."""

    def __init__(self, scope: Scope, mark: Mark, parent: Step | None) -> None:
        super().__init__(scope, mark, parent)
        self.has_parts = True
        # A digest of the records of its parts, and whether each of those was fully observed.
        self.parts_digest, self.are_parts_comparable = "", True

    def add_part(self, event: report.Event) -> None:
        self.parts_digest = digest_of(self.parts_digest, event.items.get("record"))
        self.are_parts_comparable &= event.is_comparable
        tables = (it["table"] for it in event.data.get("writes", ()) if "table" in it)
        self.writes |= {table: {"table": table} for table in tables}

    def finish(self, error: BaseException | None) -> None:
        if self.mark.role == "block":
            self.scope.note_left_out(self.mark, {self.id: "control"})
        if self._is_skipped():
            super().finish(error)
            unwritten.add_sources({self.id: ""}, self.text.possible.writes, self.writes_before)
        else:
            self._finish_with_parts(error)

    def _is_skipped(self) -> bool:
        return self.reuse is not None and self.reuse.reused

    def _finish_with_parts(self, error: BaseException | None) -> None:
        if self.parent is not None:
            self.parent.pending += self.pending
        for path, written in self.written.items():
            written.is_own = path not in self.scope.unfinished
        files.settle(self)
        self.inputs = [*self.inputs, ("parts", "", self.parts_digest)]
        self.unseen = self.unseen or (None if self.are_parts_comparable else "a part is unseen")
        self._report(self._sources(self.text.reads) | self.edges, error, {})
        setting_edges.hand_over(self.id)
        unwritten.hand_over(self.id)
        if self.mark.role == "block":
            unwritten.add_sources({self.id: ""}, self.text.possible.writes, self.writes_before)
        providers.hand_over(self)

    def _assigned(self) -> set[str]:
        return self.reuse.assigned_names if self.reuse else set()

    def _outputs(self, event: report.Event) -> list[report.Entry]:
        if self._is_skipped():
            return super()._outputs(event)
        table = self.scope.table_of("")
        # An import or a definition is no step of its own.
        for name, value in self.scope.values(self.text.writes).items():
            if is_definition(value) and value is not Missing:
                flow.add_source(table, name, {self.id: f"name:{name}"})
        names = flow.hand_over(self.id, event.edges, table, self.first_mutation)
        values = self.scope.values(names & (self.text.reads | self.text.writes))
        outputs = [
            self._show(event, name, value, self._look(value, store=self._is_stored(value)))
            for name, value in values.items()
            if not is_definition(value)
        ]
        # A part that is reused may leave a variable out. The parts' own records have the values.
        return [] if self.mark.role == "cell" else outputs
