"""The pipes to the host. A message is a line of JSON, and then the bytes that it lists."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Sequence
from typing import Any, BinaryIO

from . import context

Bytes = bytes | memoryview
Message = dict[str, Any]

_input: BinaryIO
_output = -1
_host = os.getppid()
# How many answers are still to come to questions that a signal handler cut short.
_unread = 0
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def moved_high(descriptor: int) -> int:
    """Frees a low descriptor, so that the script's files get the numbers they would have had."""
    import fcntl

    try:
        high = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 200)
    except OSError:
        os.set_inheritable(descriptor, False)
        return descriptor
    os.close(descriptor)
    return high


def connect(host: BinaryIO) -> Message:
    """Returns the host's first message. It sends nothing more until it is asked."""
    global _input, _output
    hello: Message = json.loads(host.readline())
    _input = open(moved_high(host.fileno()), "rb", closefd=False)  # noqa: SIM115
    _output = moved_high(hello["pipe"])
    return hello


def disconnect() -> None:
    context.enabled = False
    os.close(_input.fileno())
    os.close(_output)


def await_close() -> None:
    """Waits until the host has closed its end."""
    _input.read()


def to_json(value: object) -> bytes:
    """For the host, which takes only Unicode: a lone surrogate is spelt out."""
    text = _encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return re.sub("[\ud800-\udfff]", lambda it: f"%{ord(it[0]):x}", text).encode()


def send(message: Message, parts: Sequence[Bytes] = ()) -> None:
    """Needs the lock. Nothing is buffered, so a script that is killed loses no finished step."""
    pending = [memoryview(part) for part in (to_json(message) + b"\n", *parts) if len(part)]
    try:
        while pending:
            written = os.writev(_output, pending[:512])
            whole = 0
            while whole < len(pending) and written >= len(pending[whole]):
                written -= len(pending[whole])
                whole += 1
            del pending[:whole]
            if written:
                pending[0] = pending[0][written:]
    except BaseException as error:
        # After half a message, nothing more could be understood.
        _lose_host(error)
        raise


def ask(message: Message, parts: Sequence[Bytes] = ()) -> tuple[Message, list[bytes]]:
    global _unread
    send(message, parts)
    _unread += 1
    while True:
        line = _input.readline()
        try:
            reply: Message = json.loads(line)
            items = [_input.read(size) for size in reply["sizes"]]
        except BaseException as error:
            _lose_host(error)
            raise
        _unread -= 1
        if not _unread:
            return reply, items


def _lose_host(error: BaseException) -> None:
    """Lets the script go on unrecorded, unless a continue could then repeat what it does.

    The log of a host that was killed is taken to be whole. So the script ends with it, if that host
    started it.
    """
    context.enabled = False
    if isinstance(error, BrokenPipeError | ValueError) and not context.options.attached:
        # The pipes of a process close a moment before its children get a new parent.
        time.sleep(0.2 * (os.getppid() == _host))
        if context.options.continuing or os.getppid() != _host:
            os.kill(os.getpid(), 9)
