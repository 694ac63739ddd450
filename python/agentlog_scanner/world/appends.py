"""Appends to files. A run of writes with nothing else between them is one effect."""

from __future__ import annotations

import io
import os
import weakref
from typing import Any

from .. import context, past, patch
from ..activity import Activity
from . import disk, effects, files, origin


def is_effect(given: str, steps: list[Activity]) -> bool:
    """Whether an append to `given` is one. If not, notes which of `steps` have to do it again.

    It is not if a continue will write the file afresh on its way here.
    """
    path = disk.real(given)
    writers = files.written_whole.get(path)
    if writers is None or not all(call.open for call in writers):
        return os.path.isfile(path) or not os.path.exists(path)
    for step in steps:
        step.leaves_state |= step not in writers
    return False


def opened(given: str, steps: list[Activity]) -> None:
    """A file is being opened to append to, in a way whose writes cannot be seen."""
    # A line in a log is no harm to write twice.
    if "logging" not in origin.modules(origin.library_frames()) and is_effect(given, steps):
        place = disk.place(disk.real(given))
        past.cannot_serve("file", f"append to {place}", file=place)


class _Appends:
    """Stands in for the `write` of one file's buffer. It does not keep the file open."""

    def __init__(self, buffer: Any, given: str) -> None:
        self.buffer, self.given = weakref.ref(buffer), os.path.abspath(given)
        self.place = disk.place(disk.real(given))
        self.effect: effects.Effect | None = None
        # How many writes the present effect has had, or if it is served, has yet to have.
        self.writes = 0

    def write(self, data: Any) -> int:
        buffer: Any = self.buffer()
        if not context.observing() or not past.is_new_effect(is_local=True):
            return io.BufferedWriter.write(buffer, data)
        effect = self.effect
        is_served = effect is not None and effect.outcome is not None and self.writes > 0
        if not is_served and (
            effect is None or effect.outcome or effect.holder is not context.innermost()
        ):
            effect = self._begin(bytes(data))
        if effect is not None and effect.outcome is not None:
            self.writes -= 1
            return len(data)
        self.writes += 1
        return io.BufferedWriter.write(buffer, data)

    def _begin(self, data: bytes) -> effects.Effect | None:
        if not _is_effect(self.given, context.enclosing()):
            return None
        name, shown = f"append to {self.place}", data[:2000].decode(errors="replace")
        effect = effects.begin("file", name, f"{name}: {shown}", "", data, self.place)
        if effect is None:
            return None
        if effect.outcome is None:
            effect.declare()
            past.interruptible.append(self.end)
        self.effect, self.writes = effect, effect.served() if effect.outcome else 0
        if effect.holder is not None:
            effect.holder.effects.add("file")
        return effect

    def end(self) -> None:
        """The log may say that the bytes are in the file only once they are."""
        effect, self.effect, buffer = self.effect, None, self.buffer()
        if buffer is not None and not buffer.closed:
            buffer.flush()
        if effect is not None:
            effect.end({"value": self.writes}, success=True)


_is_effect = context.guarded(is_effect)


def _open(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    with past.under_way():
        file = original(*args, **keywords)
    if isinstance(given := getattr(file, "name", None), str | os.PathLike) and "a" in file.mode:
        if type(file) is io.TextIOWrapper and type(file.buffer) is io.BufferedWriter:
            file.reconfigure(write_through=True)
            file.buffer.write = _Appends(file.buffer, os.fspath(given)).write  # type: ignore[method-assign]
        else:
            context.guarded(opened)(os.fspath(given), context.enclosing())
    return file


def opener(function: Any) -> Any:
    """`function` itself, unless it opens a file. Rewritten code passes likely ones here."""
    owner = getattr(function, "__self__", None)
    is_path = type(owner).__module__.startswith("pathlib")
    return patch.Patched(function, _open, binds=False) if function is open or is_path else function
