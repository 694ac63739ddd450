"""Follows the statements of one module or call, and makes a step of each as it is reached."""

from __future__ import annotations

from .. import context
from ..activity import new_id
from ..code.statements import Mark
from ..world import disk
from . import flow, report, snapshots
from .block import Block
from .scope import Scope
from .statement import Statement
from .step import Step, digest_of

# Past this many bytes hashed, and ten rounds, a loop or a function is no longer followed.
MAX_COST = 1 << 30
MIN_ROUNDS = 10


def is_spent(rounds: int, cost: int) -> bool:
    return rounds >= context.options.max_calls or (rounds >= MIN_ROUNDS and cost > MAX_COST)


class Body:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.statement: Statement | None = None
        # The cell and the blocks that are running, outermost first.
        self.blocks: list[Block] = []

    def at(self, mark: Mark) -> None:
        with snapshots.sharing():
            self._end_steps(mark, None)
            if mark.role == "again" and (loop := mark.loop):
                is_agent_loop = loop.runs_tools and loop.rounds >= MIN_ROUNDS
                if is_spent(loop.rounds, loop.cost) or is_agent_loop:
                    loop.switch_off()
                    mark = loop.as_one
                loop.rounds += 1
                self.scope.begin_round(loop)
            elif mark.begins and not mark.begins.on:
                mark = mark.begins.as_one
            if mark.role == "again":
                self._begin_round(mark)
            else:
                self._begin_step(mark)

    def _parent(self) -> Step | None:
        return self.blocks[-1] if self.blocks else self.scope.parent

    def _begin_step(self, mark: Mark) -> None:
        if mark.within and mark.within[0].role == "cell" and not self.blocks:
            self.blocks.append(Block(self.scope, mark.within[0], self.scope.parent))
            self.blocks[0].begin()
        if mark.role == "block":
            self.blocks.append(Block(self.scope, mark, self._parent()))
            self.blocks[-1].begin()
        else:
            self.statement = Statement(self.scope, mark, self._parent())
            self.statement.begin()

    def _begin_round(self, mark: Mark) -> None:
        """No step: the loop's variable and its body only depend on what the header did."""
        scope = self.scope
        edges = scope.guards[mark.whole] = scope.headers.get(mark.whole, {})
        for name in mark.text.writes:
            scope.table_of(name)[name] = flow.Version(dict.fromkeys(edges, f"name:{name}"), None)

    def _end_steps(self, reached: Mark | None, error: BaseException | None) -> None:
        """Ends the running statement, and then each block that `reached` does not lie in."""
        statement, self.statement = self.statement, None
        if statement is not None:
            statement.end(error)
        self.scope.leave_choices(reached)
        while True:
            if self.scope.unfinished:
                self._report_closed(disk.open_files())
            if not self.blocks or (reached and self.blocks[-1].mark in reached.within):
                return
            self.blocks.pop().end(error)
            if not self.blocks:
                self.scope.source.after_stage()

    def _report_closed(self, opened: set[tuple[int, int]], is_known: bool = True) -> None:
        parent, unfinished = self._parent(), self.scope.unfinished
        for path in [path for path in unfinished if not disk.is_open(path, opened)]:
            edges, keys = unfinished.pop(path)
            event = report.Event(new_id(), "write", parent.owner_id() if parent else None, edges)
            event.data |= {"glue": True, "stack": parent.stack if parent else []}
            access = disk.state(path).access() if is_known else {"path": disk.place(path)}
            event.add_accesses({}, {path: access})
            digest = disk.fact("file", path) if is_known else ""
            inputs = [("statements", "", digest_of(keys))]
            event.add_record(access["path"], inputs, [("file", access["path"], digest)])
            event.send()

    def end(self, error: BaseException | None) -> None:
        scope = self.scope
        with snapshots.sharing():
            self._end_steps(None, error)
        scope.frame = None
        if scope.parent is not None:
            for path in scope.unfinished.keys() & scope.parent.written.keys():
                scope.parent.written[path].is_own = True
                del scope.unfinished[path]

    def at_exit(self) -> None:
        self._report_closed(disk.open_files())
        self._report_closed(set(), is_known=False)
