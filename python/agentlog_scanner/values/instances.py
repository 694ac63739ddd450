"""Instances whose state is all in their `__dict__` and slots. None of their own code is run."""

from __future__ import annotations

from itertools import repeat
from types import BuiltinFunctionType
from typing import Any

from . import safe

_HEAP_TYPE = 1 << 9
_FIELDS_SET = "__pydantic_fields_set__"


def is_read_by_fields(kind: type) -> bool:
    return _is_pure_python(kind) and (
        safe.has_plain_fields(kind) or safe.is_model(kind) or not _says_how_to_pickle(kind)
    )


def _is_pure_python(kind: type) -> bool:
    """Whether all of an instance's state is in its `__dict__` and slots."""
    return all(
        base.__flags__ & _HEAP_TYPE
        # From Python 3.12 on, the bases of streams pass the other tests.
        and base.__module__ != "_io"
        and type(vars(base).get("__new__")) is not BuiltinFunctionType
        and ("__slots__" in vars(base) or base.__dictoffset__)
        for base in kind.__mro__[:-1]
    )


def _says_how_to_pickle(kind: type) -> bool:
    hooks = ("__reduce__", "__reduce_ex__", "__getstate__")
    return any(hook in vars(base) for base in kind.__mro__[:-1] for hook in hooks)


def fields_of(kind: type, instances: list[Any]) -> list[dict[str, Any]]:
    """The fields of each instance of `kind`. The caller must not change them."""
    slots = list(safe.slots(kind))
    if kind.__dictoffset__:
        dicts = list(map(object.__getattribute__, instances, repeat("__dict__")))
        if not slots:
            return dicts
    found: list[dict[str, Any]] = [{} for _ in instances]
    for name, slot in slots:
        for fields, instance in zip(found, instances, strict=True):
            try:
                field = slot.__get__(instance)
            except AttributeError:
                continue
            fields[name] = sorted(field) if name == _FIELDS_SET and type(field) is set else field
    if kind.__dictoffset__:
        for fields, own in zip(found, dicts, strict=True):
            fields.update(own)
    return found


def fill(kind: type, instances: list[Any], all_fields: list[dict[str, Any]]) -> None:
    """Gives empty instances the fields that `fields_of` found."""
    slots = list(safe.slots(kind))
    for instance, fields in zip(instances, all_fields, strict=True):
        for name, slot in slots:
            if name in fields:
                field = fields.pop(name)
                slot.__set__(instance, set(field) if name == _FIELDS_SET else field)
        if fields:
            object.__getattribute__(instance, "__dict__").update(fields)
