"""What a statement reads and writes, told from its text."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from .names import (
    DEFINITIONS,
    FUNCTIONS,
    LOOPS,
    REACH_ALL_VARIABLES,
    TAKE_QUERIES,
    assigns_by_name,
    bound_name,
    callee,
    jump_in,
    may_change,
    needed,
    root_name,
    walk,
)
from .possible import Possible
from .references import References
from .sites import Hook, Source, code_digest, function_names

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Mark(Hook):
    """A statement, or the header of one that has a body. A `role` makes it something else:

    - `again`, `next`: the start of a round of a loop, and the way to the next round;
    - `whole`: the rest of a loop, once its rounds are no longer followed;
    - `except N`: the entry to a handler;
    - `exit`: the way out of a `with`, or out of a loop by `break`, on which other code may run;
    - `block`, `cell`: a statement with its body, or a cell, as a step around other statements.
    """

    def __init__(
        self, source: Source, node: ast.stmt, loop: Loop | None, guard: Mark | None, may_fail: bool
    ) -> None:
        self.source, self.position = source, (node.lineno, node.col_offset)
        self.loop, self.guard, self.may_fail = loop, guard, may_fail
        self.begins: Loop | None = None
        self.role, self.whole, self.site = "", self, None
        # The `try` in whose body it lies.
        self.tried_by: Mark | None = None
        # The cell and the blocks around it, outermost first.
        self.within: tuple[Mark, ...] = ()
        # Whether it is a cell, or lies at the top level of a script that has stages.
        self.is_top = False
        # Rewritten code leaves the statement out once if it `is_skipped`, and otherwise sets
        # `is_done` when the statement has run to its end.
        self.can_be_skipped = self.is_skipped = self.is_done = False
        # What it has cost to prepare for its reuse, in the runs since its last slow one.
        self.wasted_seconds = 0.0

    def part(self, role: str, loop: Loop | None) -> Mark:
        part = Mark.__new__(Mark)
        vars(part).update(vars(self), role=role, loop=loop, begins=None)
        vars(part).pop("text", None)
        part.site = None
        return part

    @property
    def is_stage(self) -> bool:
        return self.is_top and not self.within

    @property
    def name(self) -> str:
        return self.source.name_of_line(self.text.line)

    @cached_property
    def text(self) -> Text:
        return Text(self.source, [self.source.node_at(self.position)], self.role)


class Cell(Mark):
    """The top-level `statements` between two `# %%`. Cells are numbered from 1."""

    def __init__(self, source: Source, statements: list[ast.stmt], number: int) -> None:
        super().__init__(source, statements[0], None, None, False)
        self.role, self.is_top, self.number = "cell", True, number
        self.positions = [(it.lineno, it.col_offset) for it in statements]

    @property
    def name(self) -> str:
        return f"{self.source.label}:cell-{self.number}"

    @cached_property
    def text(self) -> Text:
        return Text(self.source, list(map(self.source.node_at, self.positions)), self.role)


class Loop(Hook):
    """Past a limit, a loop's marks are switched off and the rest of it is one statement."""

    def __init__(self, header: Mark) -> None:
        super().__init__(None)
        self.outer, self.inner = header.loop, list[Loop]()
        self.as_one = header.part("whole", header.loop)
        # Between two rounds, a generator may run, or a condition be tested.
        self.advance = header.part("next", self)
        self.rounds = self.cost = 0
        # Whether it is an agent's loop. Each of its rounds would hash the whole conversation again,
        # and its model calls and tools are linked without that.
        self.runs_tools = False
        if self.outer is not None:
            self.outer.inner.append(self)

    def switch_off(self) -> None:
        self.on = False
        for loop in self.inner:
            loop.switch_off()


def _header(node: Any, role: str) -> tuple[list[Any], int, int]:
    """The nodes that run at a mark, and the lines that they take."""
    nodes, lines = [node], (node.lineno, node.end_lineno)
    if role.startswith("except"):
        node = node.handlers[int(role.split()[1])]
        bound = [ast.Name(node.name, ast.Store())] if node.name else []
        return [*filter(None, [node.type]), *bound], node.lineno, node.lineno
    if role == "whole" or isinstance(node, DEFINITIONS):
        return nodes, *lines
    if hasattr(node, "handlers") or role == "exit":
        return [], node.lineno, node.lineno
    if hasattr(node, "iter"):
        nodes = [node.iter, node.target] if role == "again" else [node.iter]
    elif isinstance(node, ast.If | ast.While):
        nodes = [node.test]
    elif isinstance(node, ast.With | ast.AsyncWith):
        nodes = [it for item in node.items for it in (item.context_expr, item.optional_vars) if it]
    elif isinstance(node, ast.Match):
        tests = [it for case in node.cases for it in (case.pattern, case.guard) if it]
        return [node.subject, *tests], node.lineno, node.subject.end_lineno or node.lineno
    return nodes, node.lineno, max(it.end_lineno for it in nodes)


class Text:
    """What the code at a mark says. Only a cell has more than one of `statements`."""

    def __init__(self, source: Source, statements: list[Any], role: str) -> None:
        self.source, self.node, self.role = source, statements[0], role
        is_block = role in ("block", "cell")
        # What follows asks for the kind of a single statement, which a block is not.
        node = None if is_block else self.node
        if is_block:
            nodes, self.line, last = statements, self.node.lineno, statements[-1].end_lineno
        else:
            nodes, self.line, last = _header(node, role)
        self.nodes, self.digest = nodes, code_digest(*nodes)
        self.is_definition = isinstance(node, DEFINITIONS)
        self.code = source.lines(self.line, self.line if self.is_definition else last)
        self.reads: set[str] = set()
        self.writes: set[str] = set()
        # The names under which something is stored: `a` for `a.b[0] = 1`.
        self.stores_into: set[str] = set()
        self.members: set[str] = set()
        self.chains: set[tuple[str, ...]] = set()
        self.assigned: set[tuple[str, ...]] = set()
        # For each function that it calls: the names and the calls directly in the arguments.
        self.calls: dict[str, tuple[set[str], set[str]]] = {}
        # For each call, the variable at which the function is found, if there is one.
        self.call_roots: set[str | None] = set()
        self.may_mutate = False
        self._read(nodes)
        if isinstance(node, ast.ClassDef):
            self.writes = {node.name}
        if role == "whole":
            self.reads |= self.writes
        if is_block:
            self.reads &= needed(nodes)
        if role == "again":
            # It marks only that a round has begun, and the loop's variable has been set.
            self.writes = self.writes if hasattr(node, "iter") else set()
        self.reads_all = not self.reads.isdisjoint(REACH_ALL_VARIABLES)
        self.writes_all = any(map(assigns_by_name, walk(nodes)))
        self.imports_from = node.module or "" if isinstance(node, ast.ImportFrom) else None
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.is_silent = (
            self.is_import
            or self.is_definition
            or not nodes
            or (self.reads == {"__name__"} and isinstance(node, ast.If))
            or (role in ("", "next") and isinstance(node, ast.For | ast.AsyncFor))
        )
        self.only_calls = [] if role else _only_calls(node)
        has_choice = isinstance(node, (ast.If, ast.Match, *LOOPS)) and role in ("", "next")
        # The jump that it decides on, if it is the header of an `if`, `match`, `try` or loop.
        self.jump = jump_in([self.node] if has_choice else getattr(node, "handlers", ()))
        self.has_choice = has_choice and self.reads != {"__name__"}

    @cached_property
    def may_change(self) -> dict[str, bool]:
        """As `names.may_change` gives it."""
        return may_change(self.nodes, function_names)

    @cached_property
    def possible(self) -> Possible:
        """What the whole statement may do, though this is only its header. Of a `try`, only
        the handlers count."""
        handlers = getattr(self.node, "handlers", None) if not self.role else None
        return Possible(self.source, handlers or [self.node])

    @cached_property
    def references(self) -> References:
        """For code at the top level of a module, which can be compiled by itself."""
        return References(self.source.compile(self.nodes))

    def _read(self, nodes: list[Any]) -> None:
        every, private = list(walk(nodes)), set[int]()
        for node in every:
            if isinstance(node, ast.comprehension):
                private.update(map(id, ast.walk(node.target)))
        for node in every:
            if isinstance(node, ast.Name) and id(node) not in private:
                (self.reads if isinstance(node.ctx, ast.Load) else self.writes).add(node.id)
            elif isinstance(node, ast.alias):
                self.writes.add((node.asname or node.name).partition(".")[0])
                self.members.add(node.name)
            elif name := bound_name(node):
                self.writes.add(name)
            elif isinstance(node, ast.AugAssign):
                self.reads.update(_names([node.target]))
                self.may_mutate = True
            elif isinstance(node, ast.Attribute | ast.Subscript):
                self.members.add(getattr(node, "attr", ""))
                if not isinstance(node.ctx, ast.Load):
                    self.stores_into.update(_names([node.value]))
                    self.assigned.update(filter(None, [_dotted(node)]))
                    self.may_mutate = True
            elif isinstance(node, ast.Call):
                self._add_call(node, [node])
                self.call_roots.add(root_name(node.func))
                self.chains.update(filter(None, map(_dotted, [node.func, *node.args])))
            elif isinstance(node, _COMPREHENSIONS):
                for inner in walk([node]):
                    if isinstance(inner, ast.Call):
                        self._add_call(inner, list(node.generators))
            elif isinstance(node, ast.IfExp | ast.BoolOp):
                for inner in walk([node]):
                    if isinstance(inner, ast.Call):
                        self._add_call(inner, [node.test] if hasattr(node, "test") else [node])
        self.may_mutate |= bool(self.calls)
        for names, _ in self.calls.values():
            self.reads |= names

    def _add_call(self, call: ast.Call, inputs: list[Any]) -> None:
        names, calls = self.calls.setdefault(callee(call), (set(), set()))
        pending = list(inputs)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Call) and node is not call:
                calls.add(callee(node))
                continue
            pending += ast.iter_child_nodes(node)
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(getattr(node, "value", None), str) and callee(call) in TAKE_QUERIES:
                names.update(re.findall(r"[^\W\d]\w*", node.value))

    def feeding(self, name: str, steps: set[str]) -> tuple[set[str], set[str]]:
        """The names and the calls that reach the arguments of `name`. What feeds one of `steps`
        reaches them through that step."""
        names, calls, pending = set[str](), set[str](), [name]
        while pending:
            direct, inner = self.calls[pending.pop()]
            names |= direct
            pending += inner - calls - steps
            calls |= inner
        return names, calls


def _dotted(node: Any) -> tuple[str, ...] | None:
    if isinstance(node, ast.Attribute) and (start := _dotted(node.value)):
        return (*start, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else None


def _names(nodes: list[Any]) -> Iterator[str]:
    return (node.id for node in walk(nodes) if isinstance(node, ast.Name))


def _only_calls(node: Any) -> list[str]:
    """The functions, in the order they end, of a statement that only calls and names the result."""
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.Expr | ast.Return):
        return []
    targets = getattr(node, "targets", None) or filter(None, [getattr(node, "target", None)])
    names = [it for target in targets for it in getattr(target, "elts", [target])]
    calls: list[str] = []
    is_plain = all(isinstance(it, ast.Name) for it in names) and _is_plain(node.value, calls)
    return calls if is_plain else []


def _is_plain(node: Any, calls: list[str]) -> bool:
    node = node.value if isinstance(node, ast.Await) else node
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Name | ast.Constant)
    inputs = [*node.args, *(keyword.value for keyword in node.keywords)]
    has_receiver = isinstance(getattr(node.func, "value", node.func), ast.Name)
    is_plain = has_receiver and all(_is_plain(it, calls) for it in inputs)
    calls.append(callee(node))
    return is_plain


def call_sites(function: ast.FunctionDef) -> Iterator[tuple[str, bool]]:
    """Each name that a function calls or passes on, and whether it may run many times."""
    pending = [(node, False) for node in list[ast.AST](function.body)]
    while pending:
        node, looped = pending.pop()
        if isinstance(node, ast.Call):
            yield callee(node), looped
            yield from ((it.id, True) for it in node.args if isinstance(it, ast.Name))
        if not isinstance(node, FUNCTIONS):
            looped |= isinstance(node, (*LOOPS, *_COMPREHENSIONS))
            pending += ((inner, looped) for inner in ast.iter_child_nodes(node))
