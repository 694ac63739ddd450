"""Long work shows its progress on a terminal, and nowhere else."""

import json
import os
import pty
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
