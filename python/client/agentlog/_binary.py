"""Talks to the `agentlog` command, which alone knows the stored format."""

import contextlib
import json
import os
import shutil
import subprocess
import sysconfig
import threading
import weakref
from typing import Any


class AgentlogError(Exception):
    """The command refused or failed. Whatever was acknowledged before is kept."""

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def installed() -> str:
    """The one that came in this wheel, even if its environment is not active; else that on PATH."""
    return shutil.which("agentlog", path=sysconfig.get_path("scripts")) or "agentlog"


class Binary:
    def __init__(self, words: list[str]) -> None:
        self.words = words

    def start(self, *words: str) -> "subprocess.Popen[str]":
        try:
            # Apart from the terminal, it outlives Ctrl-C and can record the interruption.
            return subprocess.Popen(
                [*self.words, *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as cause:
            hint = "put agentlog on PATH, or give its path as Log(binary=...)"
            raise AgentlogError(f"cannot start {self.words[0]}: {cause}\nhint: {hint}") from cause

    def call(self, *words: str) -> tuple[str, str]:
        """Its output, and its warnings."""
        process = self.start(*words)
        output, remarks = process.communicate()
        if process.returncode:
            raise failure(remarks, process.returncode)
        return output, remarks


def failure(remarks: str, exit_code: int) -> AgentlogError:
    said = remarks.partition("error: ")[2].strip()
    return AgentlogError(said or f"agentlog stopped with code {exit_code}", exit_code)


def finish(process: "subprocess.Popen[str]") -> str:
    with contextlib.suppress(OSError):
        return process.communicate()[1]
    process.wait()
    return ""


class Appender:
    """One long-running `append`, so that an event costs a sync and not a process."""

    def __init__(self, binary: Binary, session: str) -> None:
        self.binary, self.session = binary, session
        self.lock = threading.RLock()
        self.process: subprocess.Popen[str] | None = None
        self.stop: Any = None
        APPENDERS.add(self)

    def disown(self) -> None:
        """After a fork of the process, the pipes and the lock are the parent's."""
        if self.process and self.stop.detach():
            for pipe in filter(
                None, (self.process.stdin, self.process.stdout, self.process.stderr)
            ):
                with open(os.devnull, "r+b") as nothing:
                    os.dup2(nothing.fileno(), pipe.fileno())
        self.lock, self.process, self.stop = threading.RLock(), None, None

    def append(self, event: dict[str, Any]) -> str:
        """Returns the event's hash, once it is durable."""
        line = json.dumps(event, ensure_ascii=False, allow_nan=False) + "\n"
        with self.lock:
            if self.process is None or self.process.poll() is not None:
                self.close()
                self.process = self.binary.start("append", f"--session={self.session}")
                self.stop = weakref.finalize(self, finish, self.process)
            process, answer = self.process, ""
            assert process.stdin and process.stdout
            try:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.write(line)
                    process.stdin.flush()
                    answer = process.stdout.readline().strip()
            except BaseException:
                # Its answer would be taken for that of the next event.
                self.close()
                raise
            if not answer:
                raise failure(self.close(), process.wait())
            return answer

    def close(self) -> str:
        with self.lock:
            stop, self.stop, self.process = self.stop, None, None
            return str(stop() or "") if stop else ""


APPENDERS: "weakref.WeakSet[Appender]" = weakref.WeakSet()


def disown_all() -> None:
    for appender in APPENDERS:
        appender.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=disown_all)
