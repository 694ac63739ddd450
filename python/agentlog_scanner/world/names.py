"""Edges through the names of files: from a step that made, removed or linked one, to a step that
asks about it, lists its folder, or reaches a file through it. The host joins steps by contents."""

from __future__ import annotations

import os

from ..activity import Activity
from . import disk, providers

# The most links that the kernel follows in one path.
_MAX_LINKS = 40
# Until a step has changed a link, no path needs to be followed part by part.
_has_changed_links = False


def changed(step: Activity, path: str, is_removed: bool = False) -> None:
    """The step made or removed the entry with this real path."""
    (providers.replace if is_removed else providers.add)("file name", path, step)
    providers.add("listing", os.path.dirname(path), step)
    found = disk.look(path)
    if found is not None and found.st_nlink > 1:
        providers.add("hard link", f"{found.st_dev} {found.st_ino}", step)


def changed_link(step: Activity, given: str) -> None:
    global _has_changed_links
    _has_changed_links = True
    providers.replace("link", disk.entry(given), step)
    changed(step, disk.entry(given), is_removed=True)


def changed_status(step: Activity, given: str) -> None:
    """The step changed the file's mode, owner or times."""
    providers.add("file status", disk.real(given), step)


def reached(step: Activity, given: str) -> None:
    """Which file `given` is depends on the working folder, and on each link on the way."""
    if not os.path.isabs(given):
        providers.use("working folder", "", step)
    if not _has_changed_links:
        return
    pending, followed = [given], 0
    while pending and followed < _MAX_LINKS:
        path = pending.pop()
        while os.path.dirname(path) != path:
            providers.use("link", disk.entry(path), step)
            if os.path.islink(path):
                pending.append(os.path.join(os.path.dirname(path), os.readlink(path)))
                followed += 1
            path = os.path.dirname(path)


def asked(step: Activity, kind: str, given: str, path: str) -> None:
    """The step asked a question of this kind about `given`, whose real path is `path`."""
    reached(step, given)
    found = disk.look(path)
    if kind != "file" or found is None:
        providers.use("file name", path, step)
    if kind != "database":
        providers.use("new database", path, step)
    if kind.startswith(("listing", "entries")):
        providers.use("listing", path, step)
    elif kind != "kind":
        providers.use("file status", path, step)
        # Reading a database's file, as a copy does, reads all of its tables.
        providers.use("commit" if kind == "database" else "database", disk.place(path), step)
        if found is not None and found.st_nlink > 1:
            providers.use("hard link", f"{found.st_dev} {found.st_ino}", step)
