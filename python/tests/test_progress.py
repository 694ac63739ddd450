"""Long work shows its progress on a terminal, and nowhere else."""

import json
import os
import pty
import select
import subprocess
import time

import pytest

from project import BINARY

EVENTS = 5000


@pytest.mark.parametrize(("connect", "is_shown"), [(pty.openpty, True), (os.pipe, False)])
def test_a_slow_append_shows_progress_only_on_a_terminal(project, connect, is_shown):
    event = {"event": "step_captured", "data": {"name": "load"}}
    project.write("input", (json.dumps(event) + "\n") * EVENTS)
    screen, stderr = connect()
    with subprocess.Popen(
        [BINARY, "append", "-s", "job", project.folder / "input"],
        env=project.env | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=stderr,
    ) as append:
        # The hashes overfill the pipe, so the work lasts until they are read.
        hashes = append.stdout.readline()
        time.sleep(0.5)
        hashes += append.stdout.read()
    os.write(stderr, b".")
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    os.close(stderr)
    assert append.returncode == 0, shown
    assert len(hashes.split()) == EVENTS
    assert (b"appending events: " in shown) if is_shown else (shown == b".")


@pytest.mark.parametrize(
    "words",
    [
        "audit",
        "blame notes.txt",
        "cost --json",
        "diagnose --all",
        "export csv",
        "search load",
        "sessions",
        "status",
        "why notes.txt",
    ],
)
def test_a_command_that_waits_for_the_store_shows_that_it_is_at_work(project, words):
    project.write("notes.txt", "mine")
    project.agentlog("append", "-s", "job", input=json.dumps({"event": "noted"}))
    # Opening a named pipe waits for a writer, which stands in for a slow disk.
    log = project.folder / ".agentlog/sessions/job/events.jsonl"
    log.unlink()
    os.mkfifo(log)
    screen, stderr = pty.openpty()
    shown = b""
    with subprocess.Popen(
        [BINARY, *words.split()],
        cwd=project.folder,
        env=project.env | {"TERM": "xterm"},
        stdout=subprocess.PIPE,
        stderr=stderr,
    ) as command:
        while b"reading the store" not in shown and select.select([screen], [], [], 30)[0]:
            shown += os.read(screen, 1 << 16)
        command.kill()
        printed = command.stdout.read()
    os.close(screen)
    os.close(stderr)
    assert b"reading the store" in shown and printed == b""
