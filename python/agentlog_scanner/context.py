"""Which step is running, and the guard that keeps the scanner's faults from the script."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from .activity import Activity

P = ParamSpec("P")
T = TypeVar("T")


class Options:
    """What the host asked for. `run/launch.rs` documents each field."""

    content: bool = True
    max_calls: int = 100
    max_value: int = 64 << 20
    pickle: bool = False
    reuse: bool = False
    reuse_clock_and_entropy: bool = True
    root: str = ""
    scratch: str = ""
    copied: str = ""
    replay: bool = False
    current: bool = False
    ignores_tool_calls: bool = False
    finds_stages: bool = True
    continuing: bool = False
    traced: bool = False
    attached: bool = False
    awaits_host: bool = False
    proxied: bool = False
    draw_places: frozenset[str] = frozenset()
    changed_files: frozenset[str] = frozenset()
    stateless: tuple[str, ...] = ()
    known: frozenset[str] = frozenset()


class _Thread(threading.local):
    busy = False


options = Options()
enabled = False
lock = threading.RLock()
thread = _Thread()
current: ContextVar[Activity | None] = ContextVar("agentlog", default=None)
# Set while an adapter performs an operation that it records as a whole.
suspended: ContextVar[bool] = ContextVar("agentlog_suspended", default=False)
running: dict[Activity, None] = {}
faults: list[str] = []
# What has to wait for the network before a step can end, with that step.
waits: list[tuple[Activity, Callable[[], object]]] = []
# Each dict of the scanner's that may lead to the script's globals. They are emptied at its end.
holders: list[dict[Any, Any]] = []


def new_holder() -> dict[Any, Any]:
    holders.append({})
    return holders[-1]


def observing() -> bool:
    return enabled and not thread.busy and not suspended.get()


def guarded(work: Callable[P, T]) -> Callable[P, T | None]:
    """Runs `work` unobserved and alone. A fault in it degrades the capture, and gives None."""

    def run(*args: P.args, **keywords: P.kwargs) -> T | None:
        if not enabled or thread.busy:
            return None
        thread.busy = True
        try:
            with lock:
                return work(*args, **keywords)
        except Exception as error:
            try:
                interrupted = is_interruption(error)
            except RecursionError:
                interrupted = False
            # No calls here: the fault may be that the stack is full.
            fault = f"{error.__class__.__name__} in {work.__qualname__}: {error}"[:300]
            faults[len(faults) : 20] = [fault]
            for activity in running:
                activity.degraded = fault
            if interrupted:
                raise
            return None
        finally:
            thread.busy = False

    return run


def wait_for(*steps: object) -> None:
    """Call without the lock: the other end may be a thread of this very script."""
    for entry in [entry for entry in waits if entry[0] in steps]:
        waits.remove(entry)
        if observing():
            entry[1]()


def is_interruption(error: Exception) -> bool:
    """Whether a signal handler of the script raised `error` while the scanner had control."""
    handlers = map(_signal.getsignal, range(1, 32))
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code not in codes:
        trace = trace.tb_next
    return trace is not None


def is_own(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith("<agentlog_scanner")


def callers() -> Iterator[FrameType]:
    """The stack from the innermost frame outward, without the scanner's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_own(frame):
            yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    name: Any = frame.f_globals.get("__name__")
    return name if type(name) is str else ""


def innermost() -> Activity | None:
    """The running step of this thread or task. Work can outlive the step that began it."""
    activity = current.get()
    while activity is not None and not activity.open:
        activity = activity.parent
    return activity


def enclosing() -> list[Activity]:
    """The steps that what happens now counts for, innermost first."""
    activity = innermost()
    # A thread of unknown origin could be working for any of them.
    return list(reversed(running)) if activity is None else activity.chain()
