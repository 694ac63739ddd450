"""User modules and the functions in them."""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from hashlib import sha256
from types import CodeType
from typing import Any

from .references import References

_CELL_MARKER = re.compile(r"#\s*(%%|In ?\[[\d ]*\]:?\s*$)")

sources: dict[str, Source] = {}
function_names: set[str] = set()


def code_digest(*nodes: ast.AST) -> str:
    """Comments and layout do not count."""
    return sha256("\n".join(map(ast.dump, nodes)).encode(errors="backslashreplace")).hexdigest()


@contextmanager
def _without_warnings() -> Iterator[None]:
    """The script has had its warnings, when its text was first compiled."""
    shown, warnings.filters = warnings.filters, [("ignore", None, Warning, None, 0)]
    try:
        yield
    finally:
        warnings.filters = shown


class Source:
    """The text of one module."""

    def __init__(self, name: str, path: str, text: str, place: str) -> None:
        # Plugins are often loaded under one name, and a module can be loaded twice.
        while name in sources:
            name += "'"
        sources[name] = self
        self.name, self.path, self.text, self.place = name, path, text, place
        self.label = path.rpartition("/")[2]
        self.namespace: dict[str, Any] = {}
        self.sites: dict[str, Site] = {}
        # Whether its top-level statements or its cells are stages.
        self.has_stages = False

    @cached_property
    def digest(self) -> str:
        return sha256(self.text.encode(errors="replace")).hexdigest()

    def parse(self) -> ast.Module:
        with _without_warnings():
            return ast.parse(self.text, self.path)

    def compile(self, statements: list[ast.stmt]) -> CodeType:
        with _without_warnings():
            return compile(ast.Module(statements, []), self.path, "exec", dont_inherit=True)

    def cell_starts(self) -> list[int]:
        """The line of each `# %%` that lies between top-level statements, and so begins a cell."""
        marked = [at for at, line in enumerate(self._lines, 1) if _CELL_MARKER.match(line)]
        firsts = [it.lineno for it in self.statements] if marked else []

        def is_between(line: int) -> bool:
            before = bisect_right(firsts, line)
            return not before or (self.statements[before - 1].end_lineno or 0) < line

        return list(filter(is_between, marked))

    def after_stage(self) -> None:
        """Is called when a cell, or a block that lies in none, has ended."""

    def name_of_line(self, line: int) -> str:
        """The name of the step for a statement that starts there."""
        return f"{self.label}:{line}"

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """Those at the top level, as they were before the rewrite."""
        return self.parse().body

    @cached_property
    def _nodes(self) -> dict[tuple[int, int], ast.stmt]:
        """The statements at any depth, by where they start."""
        found, pending = {}, list[Any](self.statements)
        while pending:
            node = pending.pop()
            if isinstance(node, ast.stmt):
                found[node.lineno, node.col_offset] = node
            for field in ("body", "orelse", "finalbody", "handlers", "cases"):
                pending += getattr(node, field, ())
        return found

    def node_at(self, position: tuple[int, int]) -> Any:
        return self._nodes[position]

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def lines(self, first: int, last: int) -> str:
        lines = self._lines[first - 1 : last]
        indent = lines[0][: len(lines[0]) - len(lines[0].lstrip())]
        return "\n".join(line.removeprefix(indent) for line in lines)


class Site:
    """One `def`. Its id stays the same when the code around it is edited."""

    code: CodeType

    def __init__(self, source: Source, scope: list[str], name: str, at: tuple[int, int]) -> None:
        self.source, self.position, self.short_name = source, at, name
        self.name = name
        self.key = ".".join([*scope, name])
        while self.key in source.sites:
            self.key += "'"
        source.sites[self.key] = self
        self.id = f"{source.name}:{self.key}"
        function_names.add(name)

    @property
    def node(self) -> ast.FunctionDef:
        node: ast.FunctionDef = self.source.node_at(self.position)
        return node

    @cached_property
    def digest(self) -> str:
        return code_digest(self.node)

    @cached_property
    def text(self) -> str:
        first = min([self.node.lineno, *(it.lineno for it in self.node.decorator_list)])
        return self.source.lines(first, self.node.end_lineno or first)

    @cached_property
    def references(self) -> References:
        return References(self.code)


class Hook:
    """What rewritten code calls. It is one of the code's constants, so no name gives it away."""

    __slots__ = ("on", "site")

    def __init__(self, site: Site | None) -> None:
        self.on, self.site = True, site

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is pickled by value must still run where there is no scanner."""
        from functools import partial
        from typing import cast

        same = partial(cast, None)
        return type, ("Idle", (), {"on": False, "source": same, "opener": same, "hide": same})


def site_of(code: CodeType) -> Site | None:
    for constant in code.co_consts:
        if isinstance(constant, Hook) and constant.site and constant.site.code is code:
            return constant.site
    return None


def site_named(site_id: str) -> Site | None:
    module, _, key = site_id.partition(":")
    return sources[module].sites.get(key) if module in sources else None
