"""The edges to a memoised function's calls. What takes a result from its cache starts no step."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from functools import cache

from ..activity import Edges
from ..code.sites import Site

_MEMOISES = re.compile(r"(?i)cache|memo")

# The steps of each memoised function that have ended, by its name and by any other that it has.
_steps: dict[str, list[int]] = {}


@cache
def _names(site: Site) -> set[str]:
    """The names by which its cache is called. Empty if it has none."""
    if any(_MEMOISES.search(ast.unparse(it)) for it in site.node.decorator_list):
        return {site.short_name}
    variables = site.source.namespace.items()
    wrappers = ((name, it) for name, it in variables if type(it).__name__ == "_lru_cache_wrapper")
    return {name for name, it in wrappers if getattr(it.__wrapped__, "__code__", 0) is site.code}


def note_call(site: Site, step: int) -> None:
    for name in _names(site):
        _steps.setdefault(name, []).append(step)


def edges_to(names: Iterable[str]) -> Edges:
    """For code that has called these `names`, and may have been given an earlier call's result."""
    return {step: "cache" for name in sorted(_steps.keys() & names) for step in _steps[name]}
