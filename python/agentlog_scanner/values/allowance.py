"""Bounds the time that a run spends on hashing values.

It may spend a fixed time, and a share of the time that the program itself has taken so far. A
value that would need more is left unhashed, and no step that uses it can be reused.
"""

from __future__ import annotations

from time import perf_counter, thread_time

from .. import context

BASE_SECONDS = 0.25
SHARE_OF_PROGRAM = 0.35
# A value that takes no longer than this is hashed even when nothing is left.
ALWAYS_SECONDS = 0.02
_MAX_REMEMBERED = 1000
# Walks say little about how busy the machine is until they have taken about this long.
_SAMPLE_SECONDS = 0.1


class Exceeded(Exception):
    """The walk of a value would take longer than is allowed."""


class _Account:
    started = perf_counter()
    saved = 0.0
    # The time of all walks: on the processor, and by the clock, which the program did not have.
    spent = paused = 0.0
    # How many timers are running. Only the outermost is counted.
    timers = 0


# The time that was too short for a value, by its id. It is tried again when there is twice that.
_too_short: dict[tuple[int, type], float] = context.new_holder()


def add_saved(seconds: float) -> None:
    """Counts the time of a step that is reused as the program's. Call it before rebuilding."""
    _Account.saved += seconds


def _left() -> float:
    # A replay or a continue has to know each step again, by the digests of its arguments.
    if context.options.replay or context.options.continuing:
        return float("inf")
    program = perf_counter() - _Account.started - _Account.paused + _Account.saved
    # On a busy machine, a second by the clock is worth only this much work.
    speed = min(1, (_Account.spent + _SAMPLE_SECONDS) / (_Account.paused + _SAMPLE_SECONDS))
    return BASE_SECONDS + SHARE_OF_PROGRAM * program * speed - _Account.spent


class Timer:
    """Times the walk of one value."""

    def __init__(self, value: object) -> None:
        self.key = id(value), type(value)
        self.began, self.began_by_clock = thread_time(), perf_counter()
        self.limit = _left()
        self.is_last_resort = self.limit < 2 * _too_short.get(self.key, 0)
        if self.is_last_resort or self.limit < ALWAYS_SECONDS:
            self.limit = ALWAYS_SECONDS

    def __enter__(self) -> Timer:
        _Account.timers += 1
        return self

    def check(self, expected: float) -> None:
        """Raises `Exceeded` unless there is time for work that takes `expected` seconds."""
        used = thread_time() - self.began
        if used + expected > self.limit:
            if len(_too_short) >= _MAX_REMEMBERED:
                _too_short.clear()
            if not self.is_last_resort:
                _too_short[self.key] = used
            raise Exceeded

    def __exit__(self, *_: object) -> None:
        _Account.timers -= 1
        if not _Account.timers:
            _Account.spent += thread_time() - self.began
            _Account.paused += perf_counter() - self.began_by_clock
