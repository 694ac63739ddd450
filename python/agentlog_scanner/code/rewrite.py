"""Adds the scanner's hooks to a module, inside its own bodies, so that no frame is added.

A function becomes the following, where `HOOK` is a constant and `call` has a name that no
program can spell:

    if not HOOK.on: ...                         # a small function's own body
    call = HOOK.on and HOOK.enter()
    if call and call.reused: return call.take()
    try:
        if call: call.at(MARK)                  # before each statement
        return call.keep(x) if call else x
    except:
        if call: call.fail()
        raise
    finally:
        if call: call.leave()

In the script itself, a statement that may be reused becomes:

    HOOK.at(MARK)
    if MARK.is_skipped: MARK.is_skipped = False
    else: ...; MARK.is_done = True
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Callable
from itertools import groupby
from types import CodeType
from typing import Any

from . import stages
from .names import DEFINITIONS, FUNCTIONS, LOOPS, walk
from .references import CLOCK_NAMES
from .sites import Hook, Site, Source
from .statements import Cell, Loop, Mark

CALL = ".agentlog"

_LISTS_LOCALS = ("locals", "vars", "dir")
_APPENDS = re.compile(r"[bt+]*a[bt+]*")
_WRAPPED_CALL = rf"\b(?:{'|'.join([*CLOCK_NAMES, *_LISTS_LOCALS])})\s*\("
_OF_INTEREST = re.compile(rf"{_WRAPPED_CALL}|\btime import|[\"']{_APPENDS.pattern}[\"']")
# These read a function's bytecode, and could not compile the hooks.
_COMPILERS = re.compile(r"(?:n|p|auto|register_)?jit(?:able|class)?|(?:gu)?vectorize|cfunc|stencil")
_MAX_SMALL_LINES = 15
_STEP_METHODS = ("__init__", "__call__")
_SKIPPABLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr)
_SILENT = (ast.Pass, ast.Break, ast.Continue, ast.Global, ast.Nonlocal)


def last_name(node: ast.AST) -> str:
    """`c` for `a.b.c` and for `c(...)`."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def is_generator(function: ast.AST) -> bool:
    pending = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        if not isinstance(node, (*FUNCTIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)
    return False


def _place(like: ast.AST) -> dict[str, Any]:
    fields = ("lineno", "col_offset", "end_lineno", "end_col_offset")
    return {field: getattr(like, field) for field in fields}


def _end_of(node: ast.AST) -> dict[str, Any]:
    place = _place(node)
    return place | {"lineno": place["end_lineno"], "col_offset": 0}


def _is_small(function: Any) -> bool:
    """Such a function also gets its body as it was, to run once its hook is off."""
    if function.end_lineno - function.lineno > _MAX_SMALL_LINES:
        return False
    pending = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, (*DEFINITIONS, ast.Global, ast.Nonlocal)):
            return False
        pending += (inner for block in _blocks(node) for inner in block)
    return True


def _copied(node: Any) -> Any:
    """The rewrite changes statements, and a small function needs the originals too."""
    fields = {name: list(it) if type(it) is list else it for name, it in vars(node).items()}
    for clauses in fields.keys() & {"handlers", "cases"}:
        fields[clauses] = list(map(_copied, fields[clauses]))
    return type(node)(**fields)


class Rewriter:
    def __init__(self, source: Source, new_hook: Callable[[Site | None], Hook]) -> None:
        self.source, self.new_hook = source, new_hook
        self.constants: dict[str, object] = {}
        self.compiled_elsewhere: set[str] = set()
        self.module_hook = new_hook(None)
        self.at: dict[str, Any] = {}

    def compile(self, tree: ast.Module, module_scope: object, is_script: bool) -> CodeType:
        """Only the statements of the script itself can be stages, or be skipped."""
        text = self.source.text
        cell_starts = self.source.cell_starts() if is_script else []
        if is_script:
            self.source.has_stages = bool(cell_starts) or stages.is_flat(self.source, tree.body)
        if _COMPILERS.search(text) or "compile" in text:
            for node in ast.walk(tree):
                if isinstance(node, ast.Call) and _is_compiler(node):
                    self.compiled_elsewhere.update(map(last_name, node.args[:1]))
        if _OF_INTEREST.search(text):
            self._wrap_calls(tree)
        start = _first_statement(tree.body)
        if tree.body[start:]:
            body = _Body(self, lambda: self.constant(module_scope), [], True)
            if is_script:
                body = _Script(self, body.call, cell_starts)
            self.at = _place(tree.body[start])
            begin = ast.Expr(body.method("begin"), **self.at)
            tree.body[start:] = [begin, body.protected(tree.body[start:])]
        return self._bind(compile(tree, self.source.path, "exec", dont_inherit=True))

    def constant(self, value: object) -> ast.expr:
        token = f"\0agentlog {id(value)}"
        self.constants[token] = value
        return ast.Constant(token, **self.at)

    def member(self, owner: ast.expr, name: str) -> ast.expr:
        return ast.Attribute(owner, name, ast.Load(), **self.at)

    def _bind(self, code: CodeType) -> CodeType:
        def bound(constant: object) -> object:
            if isinstance(constant, CodeType):
                return self._bind(constant)
            return self.constants.get(constant, constant) if type(constant) is str else constant

        code = code.replace(co_consts=tuple(map(bound, code.co_consts)))
        for constant in code.co_consts:
            if isinstance(constant, Hook) and constant.site:
                constant.site.code = code
        return code

    def _wrap_calls(self, tree: ast.Module) -> None:
        """The clock is read, and files are opened, by functions that cannot be patched.

        So their callers are.
        """
        clocks, pending = set(CLOCK_NAMES), list[Any]([tree])
        while pending:
            node = pending.pop()
            if isinstance(node, FUNCTIONS) and self._is_compiled_elsewhere(node):
                continue
            # Annotations may be kept as text, which must not change.
            skipped = (getattr(node, "annotation", None), getattr(node, "returns", None))
            pending += reversed([it for it in ast.iter_child_nodes(node) if it not in skipped])
            if isinstance(node, ast.alias) and node.name in CLOCK_NAMES:
                clocks.add(node.asname or node.name)
            if not isinstance(node, ast.Call):
                continue
            self.at = _place(node)
            if last_name(node) in clocks or _opens_to_append(node):
                wrapper = "opener" if last_name(node) == "open" else "source"
                source = self.member(self.constant(self.module_hook), wrapper)
                node.func = ast.Call(source, [node.func], [], **_place(node.func))
            elif getattr(node.func, "id", "") in _LISTS_LOCALS and not (node.args or node.keywords):
                node.args = [ast.Call(node.func, [], [], **self.at)]
                node.func = self.member(self.constant(self.module_hook), "hide")

    def _is_compiled_elsewhere(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        return node.name in self.compiled_elsewhere or any(map(_is_compiler, node.decorator_list))

    def definition(self, node: ast.stmt, scope: list[str], owner: str = "") -> None:
        """Rewrites the functions in `node`, a statement that itself gets no marks."""
        if isinstance(node, FUNCTIONS):
            if not self._is_compiled_elsewhere(node):
                self._function(node, scope, owner)
            return
        if isinstance(node, ast.ClassDef):
            scope, owner = [*scope, node.name], node.name
        for block in _blocks(node):
            for inner in block:
                self.definition(inner, scope, owner)

    def _function(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef, scope: list[str], owner: str
    ) -> None:
        site = Site(self.source, scope, node.name, (node.lineno, node.col_offset))
        site.name = f"{owner}.{node.name}" if owner else node.name
        hook, scope = self.new_hook(site), [*scope, node.name]
        start = _first_statement(node.body)
        rest, place = node.body[start:], _place(node.body[min(start, len(node.body) - 1)])
        is_special = node.name.startswith("__") and node.name.endswith("__")
        is_accessor = any(
            last_name(it).endswith(("property", "setter")) for it in node.decorator_list
        )
        entry = "enter"
        if is_accessor or (is_special and node.name not in _STEP_METHODS):
            entry = "touch"
        elif "yield" in self.source.text and is_generator(node):
            entry = "start"
        self.at = place
        on, enter = (self.member(self.constant(hook), name) for name in ("on", entry))
        entered: Any = ast.BoolOp(ast.And(), [on, ast.Call(enter, [], [], **place)], **place)
        if entry != "enter":
            for inner in rest:
                self.definition(inner, scope)
            node.body[start:] = [ast.Expr(entered, **place), *rest]
            return
        body = _Body(self, lambda: ast.Name(CALL, ast.Load(), **self.at), scope, False)
        reused = ast.BoolOp(ast.And(), [body.call(), self.member(body.call(), "reused")], **place)
        shortcut: list[ast.stmt] = []
        if _is_small(node):
            plain = [*rest, ast.Return(None, **_end_of(node.body[-1]))]
            shortcut.append(ast.If(ast.UnaryOp(ast.Not(), on, **place), plain, [], **place))
            entered = entered.values[1]
        node.body[start:] = [
            *shortcut,
            ast.Assign([ast.Name(CALL, ast.Store(), **place)], entered, **place),
            ast.If(reused, [ast.Return(body.method("take"), **place)], [], **place),
            body.protected(rest or [ast.Pass(**place)]),
        ]


class _Body:
    """The statements of one function or module."""

    def __init__(
        self, rewriter: Rewriter, call: Callable[[], ast.expr], scope: list[str], is_module: bool
    ) -> None:
        self.rewriter, self.call, self.scope, self.is_module = rewriter, call, scope, is_module
        self.marked = True
        # The `try` whose body is being rewritten.
        self.trying: Mark | None = None

    def method(self, name: str, *args: ast.expr) -> ast.expr:
        return ast.Call(self.rewriter.member(self.call(), name), [*args], [], **self.rewriter.at)

    def _notify(self, name: str, *args: ast.expr, loop: Loop | None = None) -> ast.stmt:
        at, test = self.rewriter.at, self.call()
        if loop is not None:
            loop_on = self.rewriter.member(self.rewriter.constant(loop), "on")
            test = loop_on if self.is_module else ast.BoolOp(ast.And(), [loop_on, test], **at)
        notice = ast.Expr(self.method(name, *args), **at)
        return notice if self.is_module and loop is None else ast.If(test, [notice], [], **at)

    def protected(self, body: list[ast.stmt]) -> ast.stmt:
        last = _end_of(body[-1])
        self.marked = self.is_module or any(
            isinstance(node, ast.Call) for statement in body for node in ast.walk(statement)
        )
        body = self._outermost(body)
        self.rewriter.at = last
        if not self.is_module:
            body.append(self._notify("keep", ast.Constant(None, **last)))
        failed = ast.ExceptHandler(None, None, [self._notify("fail"), ast.Raise(**last)], **last)
        return ast.Try(body, [failed], [], [self._notify("leave")], **last)

    def _mark(self, mark: Mark, like: ast.AST, loop: Loop | None) -> list[Any]:
        self.rewriter.at = _place(like)
        return [self._notify("at", self.rewriter.constant(mark), loop=loop)] if self.marked else []

    def _outermost(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return self._block(block, None, None, False)

    def _block(
        self, block: list[ast.stmt], loop: Loop | None, guard: Mark | None, may_fail: bool
    ) -> list[ast.stmt]:
        rewritten: list[ast.stmt] = []
        for node in block:
            if not isinstance(node, _SILENT):
                mark = Mark(self.rewriter.source, node, loop, guard, may_fail)
                mark.tried_by = self.trying
                rewritten += self._with_mark(_copied(node), mark)
                continue
            if isinstance(node, ast.Continue) and loop is not None:
                rewritten += self._mark(loop.advance, node, loop)
            elif isinstance(node, ast.Break):
                rewritten += self._exit(Mark(self.rewriter.source, node, loop, guard, False), node)
            rewritten.append(node)
        return rewritten

    def _exit(self, mark: Mark, node: ast.stmt) -> list[ast.stmt]:
        """Ends the last statement before a `with` or a loop is left, if it may be reused."""
        return []

    def _with_mark(self, node: ast.stmt, mark: Mark) -> list[ast.stmt]:
        notice = self._mark(mark, node, mark.loop)
        self._statement(node, mark)
        return [*notice, node]

    def _statement(self, node: Any, mark: Mark) -> None:
        if isinstance(node, DEFINITIONS):
            self.rewriter.definition(node, self.scope)
        elif isinstance(node, ast.Return):
            at = self.rewriter.at = _place(node)
            value = node.value or ast.Constant(None, **at)
            node.value = ast.IfExp(self.call(), self.method("keep", value), value, **at)
        elif isinstance(node, LOOPS):
            loop = mark.begins = Loop(mark)
            again = self._mark(mark.part("again", loop), node, loop)
            is_marked = self.marked and not isinstance(node.body[0], _SILENT)
            node.body = self._block(node.body, loop, mark, mark.may_fail)
            # A hot loop pays for each test of whether its marks are on, so two share one.
            if is_marked:
                again[0].body.append(node.body.pop(0))
            node.body[:0] = again
            if last_name(getattr(node, "iter", node)) != "range":
                node.body += self._mark(loop.advance, node, loop)
            node.orelse = self._block(node.orelse, mark.loop, mark, mark.may_fail)
        elif hasattr(node, "handlers"):
            self.trying = mark if node.handlers else self.trying
            node.body = self._block(node.body, mark.loop, mark.guard, True)
            self.trying = mark.tried_by
            for index, handler in enumerate(node.handlers):
                caught = mark.part(f"except {index}", mark.loop)
                entered = self._mark(caught, handler, mark.loop)
                handler.body = entered + self._block(handler.body, mark.loop, caught, mark.may_fail)
            for block in (node.orelse, node.finalbody):
                block[:] = self._block(block, mark.loop, mark.guard, mark.may_fail)
        elif isinstance(node, ast.Match):
            for case in node.cases:
                case.body = self._block(case.body, mark.loop, mark, mark.may_fail)
        else:
            is_with = isinstance(node, ast.With | ast.AsyncWith)
            for block in _blocks(node):
                block[:] = self._block(block, mark.loop, mark, mark.may_fail or is_with)
                block += self._exit(mark, node) if is_with else []


class _Script(_Body):
    """The statements of the script itself, which may be stages, and may be skipped."""

    def __init__(
        self, rewriter: Rewriter, call: Callable[[], ast.expr], cell_starts: list[int]
    ) -> None:
        super().__init__(rewriter, call, [], True)
        self.cell_starts, self.has_stages = cell_starts, rewriter.source.has_stages
        # The cell and the blocks around the statement that is being rewritten.
        self.within: tuple[Mark, ...] = ()
        self.is_top = self.has_stages

    def _outermost(self, block: list[ast.stmt]) -> list[ast.stmt]:
        if not self.cell_starts:
            return super()._outermost(block)
        rewritten: list[ast.stmt] = []
        for number, group in groupby(block, lambda it: bisect_right(self.cell_starts, it.lineno)):
            statements = list(group)
            self.within = (Cell(self.rewriter.source, statements, number),)
            rewritten += super()._outermost(statements)
        return rewritten

    def _with_mark(self, node: ast.stmt, mark: Mark) -> list[ast.stmt]:
        mark.within = self.within
        if isinstance(node, _SKIPPABLE):
            mark.is_top = self.is_top
            # In a hot loop, a statement that calls nothing would pay too much for the test.
            if mark.loop is not None and not any(isinstance(it, ast.Call) for it in walk([node])):
                return super()._with_mark(node, mark)
            return self._skippable([node], mark, node)
        has_body = bool(_blocks(node)) and not isinstance(node, DEFINITIONS)
        is_block = self.is_top or (self.has_stages and isinstance(node, LOOPS))
        if not has_body or not is_block or stages.is_main_guard(node):
            return super()._with_mark(node, mark)
        block = mark.part("block", mark.loop)
        block.is_top, self.is_top = self.is_top, False
        self.within = mark.within = (*self.within, block)
        rewritten = super()._with_mark(node, mark)
        self.within, self.is_top = block.within, block.is_top
        return self._skippable(rewritten, block, node)

    def _exit(self, mark: Mark, node: ast.stmt) -> list[ast.stmt]:
        leaving = mark.part("exit", mark.loop)
        leaving.within, leaving.guard = self.within, mark.whole
        return self._mark(leaving, node, mark.loop)

    def _skippable(self, body: list[ast.stmt], mark: Mark, node: ast.stmt) -> list[ast.stmt]:
        mark.can_be_skipped = True
        notice, rewriter = self._mark(mark, node, mark.loop), self.rewriter
        at = rewriter.at

        def set_flag(name: str, value: bool) -> ast.stmt:
            flag = ast.Attribute(rewriter.constant(mark), name, ast.Store(), **at)
            return ast.Assign([flag], ast.Constant(value, **at), **at)

        skipped = [set_flag("is_skipped", False)]
        if isinstance(node, ast.AnnAssign) and node.simple:
            skipped.append(ast.AnnAssign(node.target, node.annotation, None, 1, **at))
        test = rewriter.member(rewriter.constant(mark), "is_skipped")
        return [*notice, ast.If(test, skipped, [*body, set_flag("is_done", True)], **at)]


def _blocks(node: Any) -> list[list[ast.stmt]]:
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    own = [getattr(node, field, None) for field in ("body", "orelse", "finalbody")]
    return [block for block in own if block] + [clause.body for clause in clauses]


def _opens_to_append(call: ast.Call) -> bool:
    given = (getattr(it, "value", None) for it in (*call.args, *(it.value for it in call.keywords)))
    return last_name(call) == "open" and any(
        type(it) is str and _APPENDS.fullmatch(it) for it in given
    )


def _is_compiler(node: ast.expr) -> bool:
    called = node.func if isinstance(node, ast.Call) else node
    library = last_name(getattr(called, "value", called))
    if library in ("np", "numpy"):
        return False
    is_torch = (library, last_name(called)) in (("torch", "compile"), ("jit", "script"))
    return is_torch or _COMPILERS.fullmatch(last_name(called)) is not None


def _first_statement(body: list[ast.stmt]) -> int:
    """A docstring and the imports from `__future__` have to stay first."""
    first = body[0] if body else None
    start = int(isinstance(first, ast.Expr) and isinstance(getattr(first.value, "value", 0), str))
    while start < len(body) and getattr(body[start], "module", None) == "__future__":
        start += 1
    return start
