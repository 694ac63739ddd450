"""Variables that a library looks up by a name in a query, where no bytecode shows them."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from .. import patch
from . import origin

# Given by `steps`: each makes a variable an input of the running steps.
watchers: list[Callable[[FrameType, str], None]] = []


def note(frame: FrameType, name: str) -> None:
    for watch in watchers:
        watch(frame, name)


def _pandas_query(scope: Any, key: str, is_local: bool) -> None:
    if frame := origin.user_frame():
        note(frame, key.removeprefix("__pd_eval_local_"))


def install() -> None:
    patch.on_import(
        "pandas.core.computation.scope", lambda it: patch.before(it.Scope, "resolve", _pandas_query)
    )
