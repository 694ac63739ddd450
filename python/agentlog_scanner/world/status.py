"""Which fields of a file's status the caller of `os.stat` goes on to use, told from its bytecode.

A step that asks only for a size is then not run again because the file was touched. Where the
status is passed on, or its use is not understood, all of it counts.
"""

from __future__ import annotations

import dis
from functools import lru_cache
from itertools import pairwise
from types import CodeType

from .. import context
from . import disk

Fields = frozenset[str]


def fields_used() -> Fields | None:
    """Call from a wrapper of `os.stat`. None means that any field may be used."""
    for frame in context.callers():
        is_returned, fields = _use_of_result(frame.f_code, frame.f_lasti)
        if not is_returned:
            return fields
    return None


@lru_cache(maxsize=1000)
def _use_of_result(code: CodeType, call_offset: int) -> tuple[bool, Fields | None]:
    """Whether the result of the call at this offset is returned; if not, the fields read of it."""
    steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
    following = next((it for it in steps if it.offset > call_offset), None)
    if following is None:
        return False, None
    if following.opname in ("STORE_FAST", "STORE_FAST_LOAD_FAST"):
        return False, _fields_of_variable(_operands(following)[0], steps)
    field = _field(following)
    return following.opname == "RETURN_VALUE", frozenset([field]) if field else None


def _fields_of_variable(name: str, steps: list[dis.Instruction]) -> Fields | None:
    fields = set()
    for step, following in pairwise(steps):
        if step.argval in ("locals", "vars", "eval"):
            return None
        if "LOAD_FAST" not in step.opname:
            continue
        *earlier, last = _operands(step)
        if step.opname.startswith("LOAD") and name in earlier:
            return None
        if last == name:
            if not (field := _field(following)):
                return None
            fields.add(field)
    return frozenset(fields)


def _operands(step: dis.Instruction) -> tuple[str, ...]:
    """Python 3.13 joins two instructions on variables into one."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _field(step: dis.Instruction) -> str | None:
    field = step.argval.removesuffix("_ns") if step.opname == "LOAD_ATTR" else None
    return field if field in disk.STATUS_FIELDS else None
