"""The environment variables that native code reads, as `watch_variables.c` has logged them.

A library often reads a variable once and keeps the answer. So a step depends on every variable
that has been asked for by the time it ends, and on each value that the variable has had.

A step's record lists only those that are set. The rest are many, and differ with which libraries
have been loaded, which would keep equal steps from having equal records. They go with its plan.
"""

from __future__ import annotations

import os
import re
from hashlib import sha256
from typing import Any, NamedTuple

from .. import context, libraries, patch
from ..activity import Activity
from ..observations import lose_sight
from . import environment, origin

# The C library reads these for time zones and locales, by calls that cannot be wrapped.
_OF_THE_C_LIBRARY = """TZ TZDIR LANG LANGUAGE LOCPATH LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES
LC_MONETARY LC_NUMERIC LC_TIME"""
# These tell of the terminal, the login or agentlog itself, and differ from one shell to the next.
_IGNORED = re.compile(
    r"_|SHLVL|OLDPWD|TMPDIR|TERM|LINES|COLUMNS|(WAYLAND_)?DISPLAY|XAUTHORITY|LD_PRELOAD"
    r"|(AGENTLOG|SSH|XDG_SESSION|DBUS_SESSION)_\w+"
)


class Change(NamedTuple):
    """A variable was set or removed."""

    value: str | None
    # The ids of the steps that were running. For them, only the values before it count.
    during: frozenset[int]


_names = set(_OF_THE_C_LIBRARY.split())
_at_start: dict[str, str] = {}
_changes: dict[str, list[Change]] = {}
# Those that a listed library set as it was imported. Its version stands for what it set them to,
# since the import is skipped along with a reused step.
_set_by_imports: set[str] = set()
# The ids of the running steps whose facts have all of `_names`.
_up_to_date: set[int] = set()


def install() -> None:
    _at_start.update(os.environ)
    patch.before(os, "putenv", _changed_by_python)
    patch.before(os, "unsetenv", _changed_by_python)


def asked_for(name: str) -> None:
    if name not in _names and not _IGNORED.fullmatch(name):
        _names.add(name)
        _up_to_date.clear()


def changed_by_native_code(name: str, value_hash: int, steps: list[Activity]) -> None:
    """`os.environ` does not show such a change, so only its hash is known."""
    if _IGNORED.fullmatch(name):
        return
    _note_change(name, f"\0{value_hash}")
    lose_sight(f"native code changed the variable {name}", steps=steps)
    for step in steps:
        step.leaves_state = True


def _changed_by_python(name: Any, value: Any = None, *_: Any, **__: Any) -> None:
    if not isinstance(name, str | bytes) or not isinstance(value, str | bytes | None):
        return
    frames = origin.library_frames()
    callers = origin.modules(frames) - {"importlib", "frozen_importlib", "collections_abc"}
    if origin.is_housekeeping(frames) and callers <= libraries.KNOWN:
        _set_by_imports.add(os.fsdecode(name))
    else:
        _note_change(os.fsdecode(name), None if value is None else os.fsdecode(value))


def _note_change(name: str, value: str | None) -> None:
    during = frozenset(step.id for step in context.running)
    _changes.setdefault(name, []).append(Change(value, during))


def update_running_steps() -> None:
    """Makes the variables that are set inputs of each running step."""
    for step in context.running:
        if step.id not in _up_to_date:
            for name in (_names & (_at_start.keys() | _changes.keys())) - _set_by_imports:
                if all(step.id not in change.during for change in _changes.get(name, ())):
                    step.facts.setdefault(("env", name), environment.digest(name))
    _up_to_date.clear()
    _up_to_date.update(step.id for step in context.running)


def _digest(name: str, step: Activity) -> str:
    """Of the values that the variable had had when `step` began. It is empty if it had none."""
    if name not in _at_start and name not in _changes:
        return ""
    earlier = (it.value for it in _changes.get(name, ()) if step.id not in it.during)
    values = [_at_start.get(name), *earlier]
    return sha256(ascii((name, values)).encode()).hexdigest() if values != [None] else ""


def digests(step: Activity) -> dict[str, str]:
    """What a later run has to find, in order to reuse `step`."""
    return {name: _digest(name, step) for name in sorted(_names)}


def first_changed(recorded: dict[str, str], step: Activity) -> str | None:
    return next((name for name, was in recorded.items() if _digest(name, step) != was), None)


def adopt(recorded: dict[str, str]) -> None:
    """Takes the variables of a reused step as asked for, as they would be had it run."""
    for name in recorded:
        asked_for(name)
