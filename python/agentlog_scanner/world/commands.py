"""Commands. A kept one is served by a process that prints what it printed, and ends as it did."""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from .. import context, past, patch
from ..observations import lose_sight
from . import effects, origin

_PIPE, _STDOUT, _DEVNULL = -1, -2, -3
_STAND_IN = 'cat /dev/fd/$0; cat /dev/fd/$1 >&2; [ "$2" -ge 0 ] && exit "$2"; kill "$2" $$'
# How long a step's end waits for a process whose output has just been read.
_EXIT_SECONDS = 0.05
# These start a process only to look at the machine, to sign in, or to reach a tool's server.
_OWN_BUSINESS = {"ctypes", "uuid", "google", "botocore", "azure", "mcp", "fastmcp"}


def command_line(words: Any) -> str:
    words = words if isinstance(words, list | tuple) else [words]
    return shlex.join(map(os.fsdecode, words)) if len(words) > 1 else os.fsdecode(words[0])


def name_of(line: str) -> str:
    """Only the program is named in the log itself. Variables before it could hold secrets."""
    program = next((word for word in line.split() if "=" not in word), "a process")
    return f"run {os.path.basename(program)[:60]}"


def is_effect() -> bool:
    frames = origin.library_frames()
    return not origin.is_housekeeping(frames) and _OWN_BUSINESS.isdisjoint(origin.modules(frames))


@context.guarded
def _line_if_effect(words: Any) -> str | None:
    return command_line(words) if words and past.is_new_effect() and is_effect() else None


def _begin(words: Any, folder: object = None) -> effects.Effect | None:
    if (line := _line_if_effect(words)) is None:
        return None
    effect = effects.begin("command", name_of(line), line, "", (line, str(folder)))
    if effect is not None and effect.outcome is None:
        effect.declare()
    return effect


class _Command:
    """A process that has been started, until the program has learnt how it ended."""

    def __init__(self, effect: effects.Effect, options: dict[str, Any]) -> None:
        self.effect, self.is_communicating = effect, False
        streams = [options.get(name) for name in ("stdout", "stderr")]
        self.has_pipes = _PIPE in streams
        self.writes_to_file = any(it not in (None, _PIPE, _STDOUT, _DEVNULL) for it in streams)

    def end(self, code: int, output: list[bytes] | None, given: object = None) -> None:
        """`output` is None if the program read the pipes for itself."""
        is_whole = not self.writes_to_file and (output is not None or not self.has_pipes)
        value = {"code": code, "output": output or [b"", b""], "input": past.short_digest(given)}
        ending = effects.Effect.end if context.thread.busy else effects.end
        ending(self.effect, {"value": value} if is_whole else None, success=code == 0)

    def require_input(self, given: object) -> None:
        """Stops a served command that is given other input than it had."""
        outcome = self.effect.outcome
        is_same = outcome is None or outcome["value"]["input"] == past.short_digest(given)
        if not is_same and not self.effect.is_by_place:
            past.stop(f"`{self.effect.name}` is given other input than the kept command was")


def _start_stand_in(start: patch.Around, recorded: dict[str, Any], options: dict[str, Any]) -> None:
    token = context.suspended.set(True)
    try:
        temporary = import_module("tempfile").TemporaryFile
        with temporary() as stdout, temporary() as stderr:
            descriptors = [stdout.fileno(), stderr.fileno()]
            for descriptor, data in zip(descriptors, recorded["output"], strict=True):
                os.pwrite(descriptor, data, 0)
            plain = {"shell": False, "executable": None, "env": {"PATH": os.defpath}, "cwd": None}
            words = ["/bin/sh", "-c", _STAND_IN, *map(str, [*descriptors, recorded["code"]])]
            start(words, **options | plain | {"pass_fds": descriptors, "close_fds": True})
    finally:
        context.suspended.reset(token)


def _start(original: patch.Around, process: Any, args: Any, *more: Any, **options: Any) -> None:
    # Options that are given by position are left to the audit hook, which cannot serve.
    effect = None if more else _begin(args, options.get("cwd"))
    if effect is None:
        return original(process, args, *more, **options)  # type: ignore[no-any-return]
    with past.under_way():
        if effect.outcome is not None:
            lose_sight("it started a process")
            _start_stand_in(partial(original, process), effect.served(), options)
            process.args = args
        else:
            try:
                original(process, args, **options)
            except BaseException as error:
                effects.fail(effect, error, not_done=True)
                raise
    command = process._agentlog = _Command(effect, options)
    if effect.holder is not None:
        effect.holder.pending.append(lambda: _has_ended(process, command))
    return None


def _has_ended(process: Any, command: _Command) -> bool:
    if not command.is_communicating:
        with suppress(import_module("subprocess").TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    return _settle(process, command)


def _settle(process: Any, command: _Command) -> bool:
    if process.returncode is not None and not command.is_communicating:
        command.end(process.returncode, None)
    return process.returncode is not None


def _as_bytes(process: Any, output: Any) -> list[bytes]:
    return [
        it.encode(pipe.encoding, "replace") if isinstance(it, str) else it or b""
        for it, pipe in zip(output, (process.stdout, process.stderr), strict=True)
    ]


def _communicate(
    original: patch.Around, process: Any, input: Any = None, timeout: Any = None
) -> Any:
    command: _Command | None = getattr(process, "_agentlog", None)
    if command is None:
        return original(process, input, timeout)
    command.require_input(input)
    command.is_communicating = True
    try:
        output = original(process, input, timeout)
    finally:
        command.is_communicating = False
    command.end(process.returncode, _as_bytes(process, output), input)
    return output


def _wait(original: patch.Around, process: Any, timeout: Any = None) -> Any:
    code = original(process, timeout)
    if command := getattr(process, "_agentlog", None):
        _settle(process, command)
    return code


async def _communicate_async(original: patch.Around, process: Any, input: Any = None) -> Any:
    command = getattr(getattr(process._transport, "_proc", None), "_agentlog", None)
    if command is None:
        return await original(process, input)
    command.require_input(input)
    command.is_communicating = True
    try:
        output = await original(process, input)
    finally:
        command.is_communicating = False
    command.end(process.returncode, _as_bytes(process, output), input)
    return output


def _system(original: patch.Around, command: Any) -> Any:
    effect = _begin(command)
    if effect is not None and effect.outcome is not None:
        lose_sight("it started a process")
        return effect.served()
    with past.under_way():
        status = original(command)
    if effect is not None:
        effects.end(effect, {"value": status}, success=status == 0)
    return status


def _adapt_subprocess(subprocess: Any) -> None:
    patch.wrap(subprocess.Popen, "__init__", _start)
    patch.wrap(subprocess.Popen, "communicate", _communicate)
    patch.wrap(subprocess.Popen, "wait", _wait)


def install() -> None:
    patch.wrap(os, "system", _system)
    patch.on_import("subprocess", _adapt_subprocess)
    patch.on_import(
        "asyncio.subprocess", lambda it: patch.wrap(it.Process, "communicate", _communicate_async)
    )
