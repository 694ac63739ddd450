"""Warnings: who hears them, the filters in force, and which have been shown already.

Python shows most warnings once, until the filters next change. So a step that warns depends on
whether it had been shown, and a reused step leaves it marked as shown.
"""

from __future__ import annotations

import linecache
import sys
from hashlib import sha256
from types import FrameType
from typing import Any

from .. import context, libraries, patch
from ..activity import Activity
from ..observations import lose_sight, observe, present
from . import origin

# A number for each warning that has been shown since the filters last changed.
_shown: set[int] = set()
_SHOWN_FACT = "whether the warning {} had been shown"
# The filters that libraries added as they were imported.
_added_by_imports: set[object] = set()
_warnings: Any = None
_plain_listener: tuple[object, object] = None, None
_forget_in_python: Any = None


class _Shown:
    """Stands for True in a module's registry of warnings, and sees Python ask for it."""

    def __init__(self, mark: int | None) -> None:
        self.mark = mark

    def __bool__(self) -> bool:
        if context.observing():
            _guarded_note(self.mark)
        return True

    def __repr__(self) -> str:
        return "True"


def _listener() -> tuple[object, object]:
    return _warnings.showwarning, _warnings._showwarnmsg_impl


def settings(warnings: Any) -> object:
    """The filters that are the script's choice, and whether anything listens."""
    filters = [it for it in warnings.filters if it not in _added_by_imports or it[0] == "error"]
    shown = [
        (action, getattr(text, "pattern", text), kind.__name__, getattr(at, "pattern", at), line)
        for action, text, kind, at, line in filters
    ]
    return shown, _listener() != _plain_listener


def _note(mark: int | None) -> None:
    """The running steps gave a warning that is shown only once. None is for one of many lines."""
    if mark is None:
        return lose_sight("it gave a warning that is shown once for several lines")
    for step in context.enclosing():
        if step.first_listener is None and mark not in step.warned:
            fact = ("warning", _SHOWN_FACT.format(mark))
            step.facts.setdefault(fact, str(mark in _shown))
        if mark not in _shown:
            step.warned.add(mark)
    return None


_guarded_note = context.guarded(_note)


@context.guarded
def _is_repeat(message: Any) -> bool:
    """Notes a warning that is about to be shown. True if a reused step has shown it already."""
    if (listener := _listener()) != _plain_listener:
        # A listener that a step installed for itself is no concern of the rest of the script.
        heard = [it for it in context.enclosing() if it.first_listener in (None, listener)]
        lose_sight("it gave a warning that the script listens for", steps=heard)
    frame = _blamed_frame(message)
    if frame is None:
        return False
    if libraries.is_user_file(message.filename):
        name = f"line {message.lineno} of {context.module_of(frame)}"
        observe("line", name, _line_digest(name))
    text, registry = str(message.message), frame.f_globals.get("__warningregistry__", {})
    key = text, message.category, message.lineno
    for wider in ((text, message.category), (text, message.category, 0)):
        for holder in (registry, _warnings.onceregistry):
            if wider in holder:
                holder[wider] = _Shown(None)
                _note(None)
    if key not in registry:
        return False
    named = ascii([context.module_of(frame), text, message.category.__name__, message.lineno])
    mark = int.from_bytes(sha256(named.encode()).digest()[:6], "big")
    registry[key] = _Shown(mark)
    _note(mark)
    is_repeat = mark in _shown
    _shown.add(mark)
    return is_repeat


def _blamed_frame(message: Any) -> FrameType | None:
    """The frame whose line the warning shows. A call inside it cannot tell which line that is."""
    calls_inside = 0
    for frame in context.callers():
        if (frame.f_code.co_filename, frame.f_lineno) == (message.filename, message.lineno):
            calls = [step for step in context.enclosing() if step.is_call][:calls_inside]
            lose_sight("it gave a warning that shows its caller's line", steps=calls)
            return frame
        calls_inside += libraries.is_user_file(frame.f_code.co_filename)
    return None


def _line_digest(name: str) -> str:
    _, number, _, module = name.split(" ", 3)
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    shown = path.removeprefix(context.options.scratch), linecache.getline(path, int(number))
    return sha256(ascii(shown).encode()).hexdigest()


def _show(original: patch.Around, message: Any) -> None:
    if not _is_repeat(message):
        original(message)


def _forget() -> None:
    """The filters have changed, and so each warning will be shown once more."""
    _shown.clear()
    # A step's own `catch_warnings` comes here before it installs a listener.
    listener = _listener()
    for step in list(context.running):
        step.first_listener = step.first_listener or listener
        step.warned.clear()


def left_by(step: Activity) -> list[int]:
    """For `repeat`: 1 if the step changed the filters or else 0, then what it left shown."""
    has_forgotten = step.first_listener is not None
    return [int(has_forgotten), *sorted(step.warned)] if has_forgotten or step.warned else []


def repeat(left: list[int]) -> None:
    has_forgotten, *marks = left
    if has_forgotten:
        _forget_in_python()
        _forget()
    for step in context.enclosing():
        step.warned.update(marks)
    _shown.update(marks)


def _watch_changes(name: str) -> None:
    original = getattr(_warnings, name, None)

    def changed() -> None:
        # The scanner's own use of a library must not make a warning show twice.
        if original is not None and not context.thread.busy:
            original()
            _forget()

    if original is not None:
        setattr(_warnings, name, changed)


def _add_filter(original: patch.Around, /, *item: Any, **keywords: Any) -> None:
    if origin.is_known_import() and item not in _warnings.filters:
        _added_by_imports.add(item)
    original(*item, **keywords)


def _adapt(warnings: Any) -> None:
    global _warnings, _plain_listener, _forget_in_python
    _warnings, _forget_in_python = warnings, warnings._filters_mutated
    _plain_listener = _listener()
    patch.wrap(warnings, "_showwarnmsg", _show)
    patch.wrap(warnings, "_add_filter", _add_filter)
    # The second is how Python 3.14 says it.
    _watch_changes("_filters_mutated")
    _watch_changes("_filters_mutated_lock_held")


def install() -> None:
    present["warning"] = lambda name: str(int(name.split()[3]) in _shown)
    present["line"] = _line_digest
    patch.on_import("warnings", _adapt)
