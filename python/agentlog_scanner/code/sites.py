"""User modules and the functions in them."""

from __future__ import annotations

import ast
import warnings
from functools import cached_property
from hashlib import sha256
from types import CodeType
from typing import Any

from .references import References

sources: dict[str, Source] = {}
function_names: set[str] = set()


def code_digest(*nodes: ast.AST) -> str:
    """Comments and layout do not count."""
    return sha256("\n".join(map(ast.dump, nodes)).encode(errors="backslashreplace")).hexdigest()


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

    @cached_property
    def digest(self) -> str:
        return sha256(self.text.encode(errors="replace")).hexdigest()

    def parse(self) -> ast.Module:
        """Silently: the script has had its warnings."""
        shown, warnings.filters = warnings.filters, [("ignore", None, Warning, None, 0)]
        try:
            return ast.parse(self.text)
        finally:
            warnings.filters = shown

    @cached_property
    def _nodes(self) -> dict[tuple[int, int], ast.stmt]:
        """The statements as they were before the rewrite, by where they start."""
        found, pending = {}, list[Any](self.parse().body)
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
