"""Asks the host what an earlier run did at this point, and for leave to cause an effect.

An effect is what is not safe to do twice. Its intent is durable before it happens, so after a
crash the log shows whether it may have. `run/past/` is the other side of this.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, NoReturn

from . import channel, context
from .activity import Activity, new_id
from .channel import Bytes, Message
from .values import safe
from .values.snapshot import Snapshot

# Past this many effects on one target, those of each step share an intent, and cannot be served.
MAX_PER_TARGET = 200
# How long an effect waits for other threads or tasks to reach the kept effects before it.
_WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.01

# The times and ids that no identity has taken to the log yet: each a place, calls and a value.
drawn: list[tuple[str, list[int], Any]] = []
# Each ends an effect that goes on until something else happens, such as a run of appends.
interruptible: list[Callable[[], None]] = []
# Set while an effect is under way, so that what it consists of is not taken for further effects.
_under_way: ContextVar[bool] = ContextVar("agentlog_effect", default=False)
_counts: dict[str, int] = {}


def short_digest(*parts: object) -> str:
    text = ascii(parts)
    # A replay runs in a scratch folder, and its paths must compare equal to the recorded ones.
    if scratch := context.options.scratch:
        text = text.replace(scratch, "")
    return sha256(text.encode()).hexdigest()[:24]


def is_served() -> bool:
    return context.options.continuing or context.options.replay


def is_exact_replay() -> bool:
    """Whether it replays the recorded code, as opposed to today's."""
    return context.options.replay and not context.options.current


def calls_around(step: Activity | None) -> list[int]:
    return [it.id for it in step.chain() if it.is_call] if step else []


def identity(kind: str, number: int, holder: Activity | None, *key: object) -> Message:
    """How a later run will know something that is done inside `holder`."""
    scope, tool = (holder.tool_call, holder.tool) if holder else ("", "")
    found = {"kind": kind, "id": number, "within": calls_around(holder)}
    return found | {"scope": scope, "tool": tool, "key": short_digest(scope, *key)}


def interrupt() -> None:
    while interruptible:
        interruptible.pop()()


def with_draws(known_by: Message) -> Message:
    """`known_by`, with all that has to be in the log before the thing that it identifies."""
    interrupt()
    draws = [
        {"place": place, "within": calls, "value": b"".join(Snapshot(it, store=True).stored).hex()}
        for place, calls, it in drawn
    ]
    drawn.clear()
    return known_by | {"draws": draws} if draws else known_by


def recall(
    name: str, known_by: Message, names: list[str]
) -> tuple[Message, dict[str, bytes]] | None:
    """The kept work that `known_by` stands for, with its items of these `names`."""
    if not is_served():
        return None
    reply, items = channel.ask({"op": "recall", "name": name, "identity": known_by, "names": names})
    return (reply["found"], dict(zip(names, items, strict=True))) if reply["found"] else None


def confirm_served(found: Message, data: dict[str, Any]) -> None:
    """Tells the host that the call which `recall` found is served, and its event who set it."""
    data |= {"set_by": found["set_by"]} if found["set_by"] else {}
    channel.send({"op": "served", "number": found["number"]})


def note_served(steps: list[Activity]) -> None:
    """What a step was served may not be what its code gives now, so no run may reuse it."""
    for step in steps if context.options.continuing else ():
        step.unseen = step.unseen or "it was served work of an earlier run"


def ask(message: Message, parts: Sequence[Bytes] = ()) -> Message:
    """Asks the host something to which it may answer that the script has to stop."""
    reply = channel.ask(message, parts)[0]
    if reply.get("stop"):
        _end_process()
    return reply


def stop(reason: str) -> NoReturn:
    """Ends a continue that cannot be honoured."""
    with context.lock:
        channel.send({"op": "stop", "reason": reason})
        _end_process()


def _end_process() -> NoReturn:
    """No handler of the script's runs, since it could have effects of its own."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(1)


def require_seen(what: object) -> None:
    """`what` is None if the scanner has failed at an effect, which a continue may not then risk."""
    if what is None and context.enabled and (context.options.continuing or context.options.current):
        stop(f"the scanner failed just before an effect: {' '.join(context.faults[-1:])}")


def before_destroying(file: str) -> None:
    """The script is about to empty or remove a file."""
    if file in context.options.changed_files:
        ask({"op": "destroy", "file": file})


class Intent:
    """The intent to cause one effect of a `kind`, such as `network`. `about` is shown to a user."""

    def __init__(self, kind: str, name: str, known_by: Message, about: bytes) -> None:
        self.kind, self.name, self.known_by, self.about = kind, name, known_by, about
        self.holder = context.innermost()
        # Whether the earlier run did this very thing, and yet it cannot be served.
        self.was_found = self.is_granted = False

    def note(self) -> None:
        for step in self.holder.chain() if self.holder else ():
            step.reached_outside = True
            step.all_effects.add(self.kind)

    def request(self, can_wait: bool) -> bool:
        """Returns once the intent is durable, or with False if it has to be made again later."""
        known_by = with_draws(self.known_by | {"is_effect": True})
        data = {"name": self.name, "stack": self.holder.stack_names() if self.holder else []}
        message = {"op": "intent", "id": known_by["id"], "identity": known_by, "data": data}
        message |= {"can_wait": can_wait, "was_found": self.was_found}
        reply = ask(message | {"items": [["about", len(self.about)]]}, [self.about])
        self.is_granted = not reply.get("wait")
        if self.is_granted:
            self.note()
        else:
            self.known_by = known_by
        return self.is_granted

    def _attempts(self, can_wait: bool) -> Iterator[float]:
        """Asks until leave is given, and yields each time to wait between."""
        deadline = time.monotonic() + _WAIT_SECONDS * can_wait
        while not self.is_granted:
            granted = _request(self, time.monotonic() < deadline)
            require_seen(granted)
            if granted is not False:
                return
            yield _POLL_SECONDS

    def declare(self) -> None:
        """Call without the lock, just before the effect. If that is forbidden, the script ends."""
        for seconds in self._attempts(threading.active_count() > 1):
            time.sleep(seconds)

    async def declare_async(self) -> None:
        asyncio = sys.modules.get("asyncio")
        for seconds in self._attempts(bool(asyncio and asyncio._get_running_loop())):
            await sys.modules["asyncio"].sleep(seconds)


@context.guarded
def _request(intent: Intent, can_wait: bool) -> bool:
    return intent.request(can_wait)


def is_new_effect(is_local: bool = False) -> bool:
    """Whether what is about to happen needs an intent of its own.

    A replay lets one happen that `is_local`, as it has a copy of the file. An exact replay lets a
    command run too.
    """
    is_let_through = is_exact_replay() or (context.options.replay and is_local)
    return context.enabled and not _under_way.get() and not is_let_through


@contextmanager
def under_way() -> Iterator[None]:
    token = _under_way.set(True)
    try:
        yield
    finally:
        _under_way.reset(token)


def count(target: str) -> bool:
    """Counts an effect on `target`, and says whether that is still within the limit."""
    _counts[target] = _counts.get(target, 0) + 1
    return _counts[target] <= MAX_PER_TARGET


def cannot_serve(kind: str, name: str, about: bytes = b"", file: str = "") -> None:
    """Needs the lock. Declares an effect whose result a later run cannot be given.

    A continue stops before it, unless it serves the whole of a call around it.
    """
    step = context.innermost()
    if not is_new_effect(is_local=bool(file)) or (step and name in step.intended):
        return
    if step is not None:
        step.intended.add(name)
    known_by = identity("effect", new_id(), step, name)
    intent = Intent(kind, name, known_by | {"target": short_digest(name), "file": file}, about)
    intent.was_found = recall(name, intent.known_by, []) is not None
    intent.request(can_wait=False)


def describe_error(error: BaseException) -> list[str]:
    """Enough to raise an error again that the program went on from."""
    is_plain = all(type(it) is str for it in error.args)
    parts = list(error.args) if is_plain else [str(getattr(error, "reason", error))]
    return [f"{type(error).__module__}:{type(error).__qualname__}", str(error), *parts]


def rebuilt_error(described: Sequence[str] | None) -> Exception | None:
    """None unless it comes back with its class and its message."""
    if not described:
        return None
    name, message, *parts = described
    kind = safe.find(name)
    with suppress(Exception):
        if issubclass(kind, Exception) and str(error := kind(*parts)) == message:
            return error  # type: ignore[no-any-return]
    return None
