"""The clock and the system's entropy: kept as they are read, and served back.

An exact replay serves each step all that it drew. A continue serves only the dates and ids that
user code drew, since a library's own, such as a nonce, must be new.
"""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from .. import channel, context, past, patch
from ..activity import Activity
from ..observations import label
from ..values.decode import Reader
from ..values.snapshot import Snapshot
from . import library_draws, origin

MAX_DRAWS = 10_000
# For each function that formats a time, how many arguments it has when it reads the clock itself.
_FORMATTERS = {"localtime": 0, "gmtime": 0, "ctime": 0, "asctime": 0, "strftime": 1}

# These draw only to name a temporary file or a request.
_MAKE_NAMES = frozenset({"tempfile", "urllib3", "httpx", "httpx2", "openai", "anthropic"})

# These measure a time span, and mean nothing in another process.
_TIMERS = ("monotonic", "perf_counter", "process_time")
# What these draw, they draw for their caller.
_DRAW_FOR_USER = frozenset({"uuid", "random", "secrets", "pydantic"})
_remembered = 0
# The places whose values from earlier runs have all been served.
_used_up: set[str] = set()


class _Tape:
    """What one recorded step drew, in its stored form."""

    def __init__(self, stored: bytes) -> None:
        self.stored, self.is_used = stored, False


# In a replay: the tapes in the order of their steps, by a name without its line and a key.
_recorded: dict[tuple[str, str], deque[_Tape]] = {}


def add_recorded(name: str, keys: list[str], stored: bytes) -> None:
    """The first step that has this name and one of `keys` is served these draws."""
    recorded = _Tape(stored)
    for key in keys:
        _recorded.setdefault((_without_line(name), key), deque()).append(recorded)


def _without_line(name: str) -> str:
    """A statement that was reused may since have moved to another line."""
    return name.partition(":")[0]


def prepare(step: Activity, *keys: str) -> None:
    """Gives `step` the first unused tape under the first of `keys` that has one."""
    for key in keys:
        tapes = _recorded.get((_without_line(step.name), key), deque())
        while tapes and tapes[0].is_used:
            tapes.popleft()
        if tapes:
            tapes[0].is_used = True
            if tapes[0].stored:
                step.served = Reader(tapes[0].stored, pickle=False).value_of_tree()
                step.served["draws"].reverse()
            return


def tape(step: Activity, unseeded: dict[str, str]) -> bytes | None:
    if not step.draws and not unseeded:
        return None
    return b"".join(Snapshot({"draws": step.draws, "random": unseeded}, store=True).stored)


@context.guarded
def _drawn(kind: str, value: Any, is_labelled: bool) -> Any:
    if is_labelled:
        label("random" if kind == "entropy" else "clock")
    step = context.innermost()
    if step is None:
        return value
    served = step.served.get("draws")
    if served and served[-1][0] == kind:
        value = served.pop()[1]
    value = _of_user_code(step, kind, value)
    if len(step.draws) < MAX_DRAWS:
        step.draws.append([kind, value])
    return value


def _of_user_code(step: Activity, kind: str, value: Any) -> Any:
    """What an earlier run drew here; or else `value`, which a later run can then be served."""
    global _remembered
    if kind.startswith(_TIMERS) or _remembered >= MAX_DRAWS:
        return value
    # What a dataclass generates has no file.
    frames = [it for it in origin.library_frames() if it.f_code.co_filename != "<string>"]
    if not origin.modules(frames) <= _DRAW_FOR_USER or not (caller := origin.user_frame()):
        return value
    place = f"{step.tool_call} {caller.f_code.co_name} {kind}"
    if place in context.options.draw_places and place not in _used_up:
        if stored := channel.ask({"op": "draw", "place": place})[0]["value"]:
            past.note_served(step.chain())
            return Reader(bytes.fromhex(stored), pickle=False).value_of_tree()
        _used_up.add(place)
    _remembered += 1
    past.drawn.append((place, past.calls_around(step), value))
    return value


def _draw(kind: str, value: Any, is_labelled: bool = True) -> Any:
    step = context.innermost()
    if step is None or (len(step.draws) >= MAX_DRAWS and step.recordings):
        return value
    drawn = _drawn(kind, value, is_labelled)
    return value if drawn is None else drawn


def source(function: Any) -> Any:
    """`function` itself, unless it reads the clock. Rewritten code passes likely ones here."""
    kind = type(function).__name__
    if kind not in ("builtin_function_or_method", "method", "function") or not context.observing():
        return function
    owner, name = getattr(function, "__self__", None), function.__name__
    if owner is not time:
        module = owner.__module__ if isinstance(owner, type) else function.__module__
        if not str(module).startswith(("datetime", "pandas", "uuid")) or name in _FORMATTERS:
            return function
        if name not in ("now", "utcnow", "today", "uuid1", "uuid6", "uuid7"):
            return function

    def read(*args: Any, **keywords: Any) -> Any:
        value = function(*args, **keywords)
        return _draw(name, value) if len(args) <= _FORMATTERS.get(name, 2) else value

    return read


def _entropy(original: Callable[[int], bytes], size: int) -> Any:
    value, frames = original(size), origin.library_frames()
    if origin.is_housekeeping(frames) or not _MAKE_NAMES.isdisjoint(origin.modules(frames)):
        return value
    if library_draws.is_entropy_unused():
        return value
    drawn = _draw("entropy", value)
    return drawn if len(drawn) == size else value


def _seed_from_entropy(original: patch.Around, /, self: Any, *args: Any, **keywords: Any) -> Any:
    if args[:1] in ((), (None,)) and keywords.get("a") is None:
        return original(self, int.from_bytes(os.urandom(32), "little"))
    return original(self, *args, **keywords)


def _adapt_random(random: Any) -> None:
    random._urandom = os.urandom
    patch.wrap(random.Random, "seed", _seed_from_entropy)


class _LoggingClock:
    """The times in log lines are served in a replay too."""

    def __getattr__(self, name: str) -> Any:
        function = getattr(time, name)
        return source(function) if name in ("time", "time_ns") else function


def install() -> None:
    patch.wrap(os, "urandom", _entropy)
    patch.on_import("random", _adapt_random)
    patch.on_import("logging", lambda logging: setattr(logging, "time", _LoggingClock()))
