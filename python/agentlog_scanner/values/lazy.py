"""Annotations as Python 3.14 keeps them: as a function that computes them when they are asked for.

The scanner never calls that function, since it may fail or have effects, and its result is kept.
"""

from __future__ import annotations

import gc
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from .. import libraries
from ..code.references import Chain, References, Resolved


def computed_annotations(function: FunctionType) -> dict[str, Any]:
    """Those that `function` has been given, or has computed so far."""
    if getattr(function, "__annotate__", None) is None:
        return function.__annotations__
    others = [function.__globals__, vars(function), function.__kwdefaults__]
    others.append(getattr(function, "__builtins__", None))
    held = (it for it in gc.get_referents(function) if type(it) is dict)
    return next((it for it in held if not any(it is other for other in others)), {})


@cache
def _chains(code: CodeType) -> list[Chain]:
    return sorted(References(code).chains)


def named_by(annotate: FunctionType) -> list[Any]:
    """The present value of each name in the annotations. A library's member gives its name."""
    code, cells = annotate.__code__, {}
    for name, cell in zip(code.co_freevars, annotate.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:
            cells[name] = None
    members = cells.pop("__classdict__", None) or {}
    # This holds the numbers of the annotations whose statements have run.
    values = [sorted(cells.pop("__conditional_annotations__", None) or ()), *cells.values()]
    for chain in () if libraries.is_library_file(code.co_filename) else _chains(code):
        found = Resolved(members if chain[0] in members else annotate.__globals__, chain)
        values.append(f"{found.outermost}:{chain[1:]}" if found.library else found.value)
    return values
