"""Libraries that read the clock or entropy where `draws` cannot see, or only seem to.

The step gets its label, but what such a library read is not kept.
"""

from __future__ import annotations

import dis
import time
from functools import lru_cache
from types import CodeType
from typing import Any

from .. import context, libraries, patch
from ..observations import label
from . import origin

# These put the time into what they make or print.
_SHOW_THE_TIME = (
    "gzip",
    "zipfile",
    "email.utils",
    "tqdm.std",
    "sklearn.model_selection._validation",
)
_PASS_ENTROPY_ON = ("random", "secrets", "uuid")
_BETWEEN_ARGUMENTS = ("PUSH_NULL", "PRECALL", "KW_NAMES", "EXTENDED_ARG")
# These throw away the times that were taken inside them.
_DROP_TIMES = frozenset({"cross_val_score", "validation_curve", "permutation_test_score"})


def is_entropy_unused() -> bool:
    """Whether the entropy that is being read can have no part in any result.

    NumPy fills a `RandomState` with entropy before it applies a seed or a stored state, and joblib
    only makes names of it.
    """
    callers = (it for it in context.callers() if context.module_of(it) not in _PASS_ENTROPY_ON)
    if (frame := next(callers, None)) is None:
        return False
    if context.module_of(frame).startswith(("joblib.", "numpy.random._pickle")):
        return True
    load = _seed_of_random_state(frame.f_code, frame.f_lasti)
    if load is None:
        return False
    seed = load.argval
    if load.opname.startswith("LOAD_FAST"):
        # Asking for the variables of the user's frame could keep one of them alive.
        is_library = libraries.is_library_file(frame.f_code.co_filename)
        seed = frame.f_locals.get(seed) if is_library else None
    elif load.opname not in ("LOAD_CONST", "LOAD_SMALL_INT"):
        is_global = load.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        seed = frame.f_globals.get(seed) if is_global else None
    return hasattr(type(seed), "__index__")


@lru_cache(maxsize=100)
def _seed_of_random_state(code: CodeType, offset: int) -> dis.Instruction | None:
    """If the call at this offset is `RandomState(x)`: the instruction that loads `x`."""
    steps = (it for it in dis.get_instructions(code) if it.offset <= offset)
    loads = [it for it in steps if it.opname not in _BETWEEN_ARGUMENTS]
    if loads and loads[-1].opname.startswith("CALL"):
        loads.pop()
    return loads[-1] if loads[1:] and loads[-2].argval == "RandomState" else None


def _read_clock(*_: Any, **__: Any) -> None:
    if _DROP_TIMES.isdisjoint(frame.f_code.co_name for frame in origin.library_frames()):
        label("clock")


class _Clock:
    """Stands in for the `time` module inside one library."""

    time = time.time

    def __getattr__(self, name: str) -> Any:
        return getattr(time, name)


def _adapt_clock(module: Any) -> None:
    if getattr(module, "time", None) is time:
        module.time = _Clock()
        patch.before(module.time, "time", _read_clock)
    else:
        patch.before(module, "time", _read_clock)


def _parsed_date(parser: object, parts: Any, *_: Any) -> None:
    """dateutil takes what a text leaves out from today's date."""
    if None in (parts.year, parts.month, parts.day):
        label("clock")


def _unless_seeded(*_: Any, seed: object = None, **__: Any) -> None:
    if seed is None:
        label("random")


def _ranked(owner: object, method: object = "", *_: Any, seed: object = None, **__: Any) -> None:
    if isinstance(method, str) and method == "random":
        _unless_seeded(seed=seed)


def _shuffled(*args: Any, seed: object = None, **_: Any) -> None:
    _unless_seeded(seed=args[1] if args[1:] else seed)


def _adapt_polars(polars: Any) -> None:
    lists = polars.expr.list.ExprListNameSpace, polars.series.list.ListNameSpace
    for owner in (polars.DataFrame, polars.LazyFrame, polars.Series, polars.Expr, *lists):
        patch.before(owner, "sample", _unless_seeded)
        patch.before(owner, "shuffle", _shuffled)
        patch.before(owner, "rank", _ranked)


def _arrow_random(*_: Any, initializer: object = "system", **__: Any) -> None:
    if initializer == "system":
        label("random")


def install() -> None:
    for name in _SHOW_THE_TIME:
        patch.on_import(name, _adapt_clock)
    patch.on_import(
        "dateutil.parser._parser", lambda it: patch.before(it.parser, "_build_naive", _parsed_date)
    )
    patch.on_import("polars", _adapt_polars)
    patch.on_import("pyarrow.compute", lambda it: patch.before(it, "random", _arrow_random))
