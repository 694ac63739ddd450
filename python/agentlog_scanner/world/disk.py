"""Files as they are now: their digests, and their bytes on the way to the store."""

from __future__ import annotations

import os
import re
import stat
import time
from hashlib import sha256
from typing import Any

from .. import channel, context

ABSENT = "absent"
# Masking goes by pattern, and these hold secrets that follow none.
_PRIVATE = re.compile(
    r"\.env(\..*)?|\.(netrc|pgpass)|credentials(\.json)?|id_\w+|.*\.(pem|key|p12)"
)
# How many times the limit on one value a run may store of files in all.
_FILE_BUDGET = 16
_MAX_LISTED = 5000
# Each is also a kind of fact.
STATUS_FIELDS = ["st_size", "st_mode", "st_mtime", "st_ctime", "st_atime", "st_ino", "st_dev"]
STATUS_FIELDS += ["st_nlink", "st_uid", "st_gid", "st_blocks"]
# The files beside a database that hold writes which are not yet in it, or not yet undone.
_JOURNALS = ("-wal", "-journal", ".wal", ".wal.checkpoint")

_states: dict[str, FileState] = {}
_sent: dict[str, int] = {}
_sent_bytes = 0


def real(path: str) -> str:
    """The one name of a file. In a replay or a copy, that is its name in the scratch folder."""
    scratch = context.options.scratch
    full = os.path.realpath(path)
    return full[len(scratch) :] if scratch and full.startswith(scratch + os.sep) else full


def entry(path: str) -> str:
    """Like `real`, but a link at the end of the path is not followed."""
    folder, name = os.path.split(path.rstrip(os.sep) or path)
    return os.path.normpath(os.path.join(real(folder or "."), name))


def place(real_path: str) -> str:
    """Its name in the log: relative to the folder that holds the store, if it lies there."""
    root = os.path.join(context.options.root, "")
    return "." if real_path == context.options.root else real_path.removeprefix(root)


def look(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def signature(path: str) -> object:
    found = look(path)
    return found and (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def is_private(path: str) -> bool:
    return _PRIVATE.fullmatch(os.path.basename(path)) is not None


def _have_masked(text: str) -> None:
    """What a script reads from a file of secrets may turn up in its values."""
    for line in text.splitlines():
        setting = re.fullmatch(
            r"\W*(?:export +)?([\w.-]+)\W*? *[=:] *['\"]?(.+?)['\",]*", line.strip()
        )
        name, value = setting.groups() if setting else ("SECRET", line.strip())
        if not value.startswith(("#", "-----")):
            channel.send({"op": "variable", "name": name, "value": value})


class FileState:
    def __init__(self, path: str, keep: bool) -> None:
        self.path, self.signature = path, signature(path)
        self.digest, self.blob, self.is_settled = ABSENT, 0, False
        try:
            with open(path, "rb", buffering=0) as file:
                self._read(file, keep)
        except OSError as error:
            self.digest = ABSENT if self.signature is None else f"error {error.errno}"

    def _read(self, file: Any, keep: bool) -> None:
        global _sent_bytes
        found = os.fstat(file.fileno())
        # A second write within one tick of the file system's clock would leave the same times.
        tick = 2e9 if found.st_ctime_ns % 1_000_000_000 == 0 else 5e7
        self.is_settled = keep and time.time_ns() - found.st_ctime_ns > tick
        limit = context.options.max_value
        keep &= found.st_size <= min(limit, _FILE_BUDGET * limit - _sent_bytes)
        if is_private(self.path) and found.st_size < 1 << 16:
            _have_masked(os.pread(file.fileno(), 1 << 16, 0).decode(errors="replace"))
        if not keep or is_private(self.path):
            hasher = sha256()
            while block := file.read(1 << 20):
                hasher.update(block)
            self.digest = hasher.hexdigest()
            self.blob = _sent.get(self.digest, 0)
            return
        data = file.readall()
        self.digest = sha256(data).hexdigest()
        if self.digest not in _sent:
            _sent[self.digest] = len(_sent) + 1
            _sent_bytes += len(data)
            channel.send({"op": "blob", "id": len(_sent), "size": len(data)}, [data])
        self.blob = _sent[self.digest]

    def access(self) -> dict[str, Any]:
        return {"path": place(self.path), "blob": self.blob, "absent": self.digest == ABSENT}


def state(real_path: str) -> FileState:
    known = _states.get(real_path)
    if known is None or not known.is_settled or known.signature != signature(real_path):
        known = _states[real_path] = FileState(real_path, keep=True)
    return known


def is_database_in_use(given: str) -> bool:
    """Whether the file's bytes cannot be taken for the database's state.

    One that this process has open cannot even be read: closing it would drop the process's locks.
    """
    journals = (look(path + end) for path in {given, real(given)} for end in _JOURNALS)
    return any(it is not None and it.st_size for it in journals) or is_open(given, open_files())


def fact(kind: str, path: str) -> str:
    """The present answer to a question about `path`."""
    found = look(path)
    if kind == "database" and is_database_in_use(path):
        return "in use"
    if kind in ("file", "database"):
        if found is not None and not stat.S_ISREG(found.st_mode):
            return fact("kind", path)
        known = _states.get(real(path))
        is_fresh = known is not None and known.is_settled and known.signature == signature(path)
        return known.digest if known and is_fresh else FileState(real(path), keep=False).digest
    if kind.startswith(("listing", "entries")):
        return _listing(path, kind)
    link = ""
    if os.path.islink(path):
        own = "" if kind in ("kind", "size") else _fields(os.lstat(path), kind)
        link = f" via {os.readlink(path)}{own}"
    if found is None:
        return ABSENT + link
    return f"{stat.filemode(found.st_mode)[0]}{_fields(found, kind)}{link}"


def _fields(found: os.stat_result, kind: str) -> str:
    """What a fact of this kind takes from a file's status."""
    names = {"kind": [], "size": ["st_size"], "status": STATUS_FIELDS}.get(kind, [kind])
    return str([getattr(found, name + "_ns" * name.endswith("time")) for name in names] or "")


def _listing(path: str, kind: str) -> str:
    """The names themselves, if they are few, so that a replay can list them too.

    The kind `entries` also covers their status, but the time of last access only if it says so.
    """
    try:
        with os.scandir(path) as found:
            entries = list(found)
    except OSError:
        return ABSENT
    names = [it.name + "/" * it.is_dir() for it in entries]
    details = [fact("kind", it.path) for it in entries if it.is_symlink()]
    if kind != "listing":
        fields = [it for it in STATUS_FIELDS if it != "st_atime" or kind.endswith(it)]
        details += [_status_of(it, fields) for it in entries]
    digest = sha256(ascii([names, details]).encode()).hexdigest()
    return "\0".join([digest, *names]) if len(names) <= _MAX_LISTED else digest


def _status_of(listed: os.DirEntry[str], fields: list[str]) -> str:
    both = (look(listed.path), listed.stat(follow_symlinks=False) if listed.is_symlink() else None)
    return "".join(_fields(found, field) for found in both if found for field in fields)


def open_files() -> set[tuple[int, int]]:
    """The files that this process has open, by device and inode."""
    opened = set()
    for name in os.listdir("/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"):
        try:
            found = os.fstat(int(name))
        except OSError:
            continue
        opened.add((found.st_dev, found.st_ino))
    return opened


def is_open(path: str, opened: set[tuple[int, int]]) -> bool:
    found = look(path)
    return found is not None and (found.st_dev, found.st_ino) in opened
