"""Wraps a library's function, and runs an adapter once its library has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from . import context

Around = Callable[..., Any]
adapters: dict[str, list[Callable[[Any], None]]] = {}


def hide_frames(error: BaseException) -> None:
    """Takes the scanner's frames off the start of a traceback, which the script may print."""
    trace = error.__traceback__
    while trace is not None and context.is_own(trace.tb_frame):
        trace = trace.tb_next
    error.__traceback__ = trace


class Patched:
    """Stands in for `original`. As a function would, it binds only where the original did."""

    def __init__(self, original: Any, around: Around, binds: bool) -> None:
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            if hasattr(original, name):
                setattr(self, name, getattr(original, name))
        self.__wrapped__, self._around, self._binds = original, around, binds

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        try:
            if context.observing():
                return self._around(self.__wrapped__, *args, **keywords)
            return self.__wrapped__(*args, **keywords)
        except BaseException as error:
            hide_frames(error)
            raise

    def __get__(self, instance: object, owner: object = None) -> Any:
        return MethodType(self, instance) if self._binds and instance is not None else self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        owner = getattr(self.__wrapped__, "__self__", None)
        if owner is None or isinstance(owner, ModuleType):
            # Another process has no scanner, and there the name leads to the original.
            from pkgutil import resolve_name

            return resolve_name, (f"{self.__module__}:{self.__qualname__}",)
        return self.__wrapped__.__reduce__()

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def wrap(owner: Any, name: str, around: Around) -> None:
    """From now on `owner.name(...)` calls `around(original, ...)`. An absent name is skipped."""
    original = getattr(owner, name, None)
    if original is not None:
        binds = isinstance(owner, type) or hasattr(type(original), "__get__")
        setattr(owner, name, Patched(original, around, binds and type(original) is not MethodType))


def before(owner: Any, name: str, note: Around) -> None:
    """Has `note` see the arguments of each call first."""
    guarded = context.guarded(note)

    def around(original: Around, /, *args: Any, **keywords: Any) -> Any:
        guarded(*args, **keywords)
        return original(*args, **keywords)

    wrap(owner, name, around)


def on_import(module_name: str, adapter: Callable[[Any], None]) -> None:
    if module_name in sys.modules:
        adapter(sys.modules[module_name])
    else:
        adapters.setdefault(module_name, []).append(adapter)
