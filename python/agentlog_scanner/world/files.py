"""Notes what the running steps do to files. Both Python's and native code's accesses end here."""

from __future__ import annotations

import os
import re
import stat
import time
from hashlib import sha256

from .. import context, libraries
from ..activity import Activity, Written
from ..observations import label, lose_sight, present
from . import disk, names, providers

Steps = list[Activity]

# What libraries read of the system for themselves.
_SYSTEM = re.compile(
    r"/(usr/share|usr/lib|etc)/(zoneinfo|fonts|locale|ca-certificates|ssl|pki|localtime|timezone)\b"
    r"|.*(\.so(\.\d+)*|/ssl/[^/]*\.(pem|cnf))$|.*/\.duckdb(/|$)"
)
_MACHINE = re.compile(r"/(proc|sys|dev(?!/shm/))/")
_BESIDE_DATABASE = ("", "-journal", "-wal", "-shm", ".wal", ".tmp")

databases: set[str] = set()
# For each file that this run has written from its start, the calls that were running then.
written_whole: dict[str, Steps] = {}
# A child process writes unseen. For each step that started one: its id, and when it ran.
processes: list[tuple[int, int, int]] = []


def is_ignored(path: str, by_user: bool) -> bool:
    if path == os.devnull or "__pycache__" in path:
        return True
    is_installed = libraries.is_library_file(path) or _SYSTEM.match(path) or _MACHINE.match(path)
    return bool(is_installed) and not by_user


def is_database(path: str) -> bool:
    return any(path.removesuffix(end) in databases for end in _BESIDE_DATABASE)


def working_folder() -> str:
    return sha256(os.fsencode(disk.real("."))).hexdigest()


def _is_made_by(step: Activity, path: str) -> bool:
    if path in step.written:
        return True
    return any(f"{path}{os.sep}".startswith(f"{folder}{os.sep}") for folder in step.folders)


def _named(steps: Steps, given: str) -> str:
    """A library may have made the path absolute, so that it now depends on the working folder."""
    scratch = context.options.scratch
    given = given.removeprefix(scratch) if scratch else given
    if given.startswith(os.path.join(disk.real("."), "")):
        for step in steps:
            step.facts.setdefault(("folder", "."), working_folder())
        if steps:
            providers.use("working folder", "", steps[0])
    return given


def ask(steps: Steps, kind: str, given: str, incidental: bool = False, answer: str = "") -> None:
    """Like `depend`, with edges from the steps that gave `given` its name or status."""
    if kind in present:
        for step in steps:
            step.facts.setdefault((kind, given), answer)
        return
    path = disk.real(given)
    if steps and not incidental and path not in steps[0].ensured:
        names.asked(steps[0], kind, given, path)
    if kind.endswith("time") and not incidental and any(_is_made_by(it, path) for it in steps):
        label("clock")
    depend(steps, kind, given, incidental, answer)


def depend(steps: Steps, kind: str, given: str, incidental: bool = False, answer: str = "") -> None:
    """The steps depend on an answer about `given`, unless they made that file themselves."""
    path, given = disk.real(given), _named(steps, given)
    for step in steps:
        if kind in ("kind", "size") and path in step.ensured:
            continue
        if not incidental:
            step.incidental.discard((kind, given))
        if (kind, given) not in step.facts and not _is_made_by(step, path):
            answer = answer or disk.fact(kind, given)
            step.facts[kind, given] = answer
            if incidental:
                step.incidental.add((kind, given))


def read(steps: Steps, given: str) -> None:
    path = disk.real(given)
    found = disk.look(path)
    if found is not None and stat.S_ISDIR(found.st_mode):
        return ask(steps, "kind", given)
    if found is not None and (not stat.S_ISREG(found.st_mode) or _MACHINE.match(path)):
        return lose_sight(f"it read {given}, which is no ordinary file", steps=steps)
    # Closing a file of our own on a database would drop the locks that the process holds on it.
    if is_database(path) and disk.is_open(path, disk.open_files()):
        if steps:
            names.asked(steps[0], "file", given, path)
        return lose_sight(f"it read {given} while that database was open", steps=steps)
    if not steps or (path in steps[0].written and steps[0].written[path].is_own):
        return None
    state = disk.state(path)
    ask(steps, "file", given, answer=state.digest)
    for step in steps:
        step.signatures.setdefault(path, state.signature)
    if found is not None and path not in steps[0].written:
        steps[0].reads.setdefault(path, state.access())
        for step_id, began, ended in processes:
            if began <= found.st_ctime_ns <= ended:
                steps[0].edges.setdefault(step_id, "process")
    return None


def write(steps: Steps, given: str, existed: bool) -> None:
    """The whole file is being replaced."""
    path = disk.real(given)
    found = disk.look(path)
    if (found is not None and not stat.S_ISREG(found.st_mode)) or _MACHINE.match(path):
        return lose_sight(f"it wrote to {given}, which is no ordinary file", "file", steps)
    ask(steps, "kind", os.path.dirname(given) or ".")
    if steps:
        names.reached(steps[0], given)
        names.changed(steps[0], path)
    given = _named(steps, given)
    for step in steps:
        # Files are restored in the order that they were last written.
        step.written[path] = step.written.pop(path, Written(given, existed))
        step.written[path].is_own = step is steps[0]
        step.signatures.pop(path, None)
        # A library looks before it writes, and on a second run finds what the first one left.
        for fact in [it for it in step.incidental if disk.real(it[1]) == path]:
            step.incidental.remove(fact)
            del step.facts[fact]
    return None


def update(steps: Steps, given: str, existed: bool) -> None:
    """Part of the file is being changed, as by an append."""
    path = disk.real(given)
    foreign = [step for step in steps if not _is_made_by(step, path)]
    lose_sight(f"it appended to or changed {given}", steps=foreign)
    if existed and steps and path not in steps[0].written:
        steps[0].reads.setdefault(path, {"path": disk.place(path)})
    write(steps, given, existed)


def make_folder(steps: Steps, given: str, is_new: bool) -> None:
    """Only under a folder that is new can a step be sure to have made all there is."""
    for step in steps:
        if is_new:
            step.folders[disk.real(given)] = _named(steps, given)
        else:
            step.facts.setdefault(("ensured", _named(steps, given)), "")
            folder = disk.real(given)
            while folder not in step.ensured:
                step.ensured.add(folder)
                folder = os.path.dirname(folder)


def remove(steps: Steps, given: str) -> None:
    path = disk.entry(given)
    if steps:
        names.reached(steps[0], given)
        names.changed(steps[0], path, is_removed=True)
        if os.path.islink(given):
            names.changed_link(steps[0], given)
    foreign = [step for step in steps if not _is_made_by(step, path)]
    if foreign:
        lose_sight(f"it removed or renamed {given}", "file", foreign)
    if steps and steps[0] in foreign and not os.path.isdir(path):
        steps[0].writes[path] = {"path": disk.place(path), "absent": True}


def settle(step: Activity) -> tuple[dict[str, disk.FileState], dict[str, Written]]:
    """At a step's end: the files that it has written, and those that are still open."""
    closed, unfinished = {}, {}
    opened = disk.open_files() if step.written else set()
    for path, written in step.written.items():
        if disk.is_open(path, opened):
            step.unseen = step.unseen or f"it left {written.given} open"
            if written.is_own:
                unfinished[path] = written
        elif step.keeps_all or written.is_own:
            state = disk.state(path)
            if state.digest != disk.ABSENT:
                closed[path] = state
            elif written.existed:
                step.unseen = step.unseen or f"it removed or renamed {written.given}"
            elif not any(path.startswith(folder) for folder in step.folders):
                step.facts.setdefault(("kind", written.given), disk.ABSENT)
            if written.is_own and (written.existed or state.digest != disk.ABSENT):
                step.writes[path] = state.access()
    for path, signature in step.signatures.items():
        if disk.signature(path) != signature:
            step.unseen = step.unseen or f"{disk.place(path)} changed while it ran"
    if "command" in step.effects:
        now = time.time_ns()
        began = now - int((time.perf_counter() - step.started + 0.02) * 1e9)
        processes.append((step.id, began, now))
    return closed, unfinished
