"""Standard output and error: copied as they are written, and written again on reuse."""

from __future__ import annotations

import sys
from typing import Any

from .. import context
from ..activity import Activity
from . import warned

# In the place of a stream's number: what follows is for `warned`.
_WARNINGS = 0
_streams: dict[int, Any] = {}
_buffers: dict[int, Any] = {}
_terminals: list[int] = []


def _copy(number: int, stream: Any) -> None:
    """Hooks the stream's own buffer, so that the stream stays the object that it was."""
    buffer, write, flush = stream.buffer, stream.buffer.write, stream.buffer.flush

    def copying_write(data: Any) -> Any:
        written = write(data)
        if context.enabled and not context.thread.busy:
            note(number, bytes(data) if written is None else bytes(data)[:written])
        return written

    def noting_flush() -> None:
        flush()
        if number == 1 and (step := context.innermost()):
            for around in step.chain():
                around.flushed = True

    stream.reconfigure(write_through=True)
    buffer.write, buffer.flush = copying_write, noting_flush
    _streams[number], _buffers[number] = stream, buffer
    if stream.isatty():
        _terminals.append(number)


def note(number: int, data: bytes) -> None:
    """Takes no lock: a library may hold one of its own while it prints."""
    step = first = context.innermost()
    while step is not None:
        if step.keeps_all or step is first:
            step.output_size += len(data)
            if step.output_size <= context.options.max_value:
                step.output.append((number, data))
        step = step.parent


def is_redirected() -> bool:
    streams = ((sys.stdout, _streams.get(1)), (sys.stderr, _streams.get(2)))
    return not all(now is first and getattr(now, "write_through", False) for now, first in streams)


def number_of(stream: object) -> int | None:
    return next((number for number, known in _streams.items() if known is stream), None)


def encoding() -> list[object]:
    """What decides the bytes that a text is written as. A terminal also gets colours."""
    streams = _streams.values()
    return [_terminals, *((it.encoding, it.errors, it.line_buffering) for it in streams)]


def joined(step: Activity, number: int) -> bytes:
    data = b"".join(data for stream, data in step.output if stream == number)
    scratch = context.options.scratch
    return data.replace(scratch.encode(), b"") if scratch else data


def order(step: Activity) -> list[list[int]]:
    """How the two streams took turns: a stream and a count of bytes for each turn.

    A last entry may say which warnings the step has left marked as shown.
    """
    turns: list[list[int]] = []
    for number, data in step.output:
        if not turns or turns[-1][0] != number:
            turns.append([number, 0])
        turns[-1][1] += len(data)
    left = warned.left_by(step)
    return [*turns, [_WARNINGS, *left]] if left else turns


def repeat(streams: dict[int, bytes], turns: list[list[int]], flushed: bool) -> None:
    starts = dict.fromkeys(streams, 0)
    for number, *rest in turns:
        if number == _WARNINGS:
            warned.repeat(rest)
            continue
        [size] = rest
        data = streams[number][starts[number] : starts[number] + size]
        starts[number] += size
        note(number, data)
        _buffers[number].write(data)
        if flushed or _streams[number].line_buffering:
            _buffers[number].flush()


def install() -> None:
    for number, stream in ((1, sys.stdout), (2, sys.stderr)):
        if stream is not None:
            _copy(number, stream)
