"""What native code did, as `watch.c` has logged it. Python's own hooks see none of it."""

from __future__ import annotations

import os
import re
import sys

from .. import channel, context, past
from ..activity import Activity
from ..observations import lose_sight
from . import disk, files, native_variables

# Without the watcher, a step whose code has such a name may read files unseen.
NATIVE_IO = re.compile(
    r"(read|scan|write|sink|to)_(parquet|feather|orc|hdf|ipc)|pyarrow|polars|duckdb"
)

CHUNK_BYTES = 1 << 16

log = -1
_offset = 0


def start(descriptor: int) -> None:
    """The watcher wakes when it sees this path. If it is not loaded, there is no such file."""
    global log
    native_variables.install()
    descriptor = channel.moved_high(descriptor)
    options = context.options
    settings = f"{descriptor}:{options.replay:d}:{len(os.fsencode(options.scratch))}"
    if os.access(f"agentlog-watch:{settings}:{options.scratch}{options.copied}", os.F_OK):
        log = descriptor
    else:
        os.close(descriptor)


def drain() -> None:
    """Call before the running steps change, and before anything else is noted of a file."""
    global _offset
    while log >= 0 and (chunk := os.pread(log, CHUNK_BYTES, _offset)):
        *records, rest = chunk.split(b"\0")
        if not records:
            break
        _offset += len(chunk) - len(rest)
        for record in dict.fromkeys(records):
            action, thread, size, changed, given = os.fsdecode(record).split(" ", 4)
            suspects = _suspects(int(thread))
            if action == "v":
                native_variables.asked_for(given)
            elif action == "e":
                steps = [around for step in suspects for around in step.chain()]
                native_variables.changed_by_native_code(given, int(size), steps)
            else:
                for step in suspects:
                    _note(step.chain(), action, given, int(size), int(changed), len(suspects) == 1)
        # That was the end of the log. Behind another preloaded library, noting a record can log a
        # new one, so reading until nothing is left would never end.
        if len(chunk) < CHUNK_BYTES:
            break
    native_variables.update_running_steps()


def _suspects(thread: int) -> list[Activity]:
    """The innermost steps of that thread. A library's own threads could be serving any step."""
    steps = [step for step in context.running if step.thread == thread] or list(context.running)
    outer = {around for step in steps for around in step.chain()[1:]}
    return [step for step in steps if step not in outer]


def _note(
    steps: list[Activity], action: str, given: str, size: int, changed: int, is_sure: bool
) -> None:
    if action == "p":
        past.cannot_serve("command", "native code starts a process")
        return lose_sight("it started a process", "command", steps)
    if action == "c":
        # What these send is seen in their own calls.
        if sys.modules.keys().isdisjoint(("psycopg", "psycopg2", "uvloop")):
            past.cannot_serve("network", "native code uses the network")
        return lose_sight("native code used the network", "network", steps)
    path, existed = disk.real(given), size >= 0
    if files.is_ignored(path, False) or files.is_database(path) or given.startswith("/proc/"):
        return None
    if action in "rs":
        found = disk.look(path)
        is_same = (found is not None) == existed
        if action == "r" and found is not None and not os.path.isdir(path):
            is_same &= (found.st_size, found.st_ctime_ns) == (size, changed)
        if action == "s":
            files.ask(steps, "kind", given, True, "" if is_same else "changed")
        elif is_same:
            files.read(steps, given)
        else:
            strangers = [step for step in steps if path not in step.written]
            lose_sight(f"{given} changed after it was read", steps=strangers)
            if steps[0] in strangers:
                steps[0].reads.setdefault(path, {"path": disk.place(path)})
    elif action == "l":
        files.ask(steps, "listing", given)
    elif action == "m":
        files.make_folder(steps, given, False)
    elif action == "d":
        files.remove(steps, given)
    else:
        (files.write if action == "w" else files.update)(steps, given, existed)
    if action in "wudm" and not is_sure:
        lose_sight(f"it ran beside another step while {given} was written", steps=steps[:1])
    return None
