"""Python's own calls on the system: an audit hook, and wrappers for what raises no event."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from .. import channel, context, past, patch
from ..activity import Activity
from ..observations import change_process, lose_sight, observe, present
from . import (
    appends,
    commands,
    disk,
    effects,
    environment,
    files,
    listeners,
    mentions,
    names,
    native,
    origin,
    providers,
    sources,
    status,
)

_ASK_FOR_KIND = {
    "exists",
    "lexists",
    "isfile",
    "isdir",
    "islink",
    "is_file",
    "is_dir",
    "is_symlink",
}
_ASK_FOR_KIND |= {"realpath", "_joinrealpath", "resolve", "makedirs", "mkdir", "_stat"}
_ASK_FOR_KIND |= {"_samefile", "rmtree"}
_COPY_STATUS = ("copymode", "copystat")
_PATH_HELPERS = {
    "os",
    "genericpath",
    "posixpath",
    "pathlib",
    "glob",
    "shutil",
    "tarfile",
    "zipfile",
}
_PATH_HELPERS |= {"filecmp", "gzip", "codecs"}


def _path(target: Any, folder: Any = None) -> str | None:
    if isinstance(target, int):
        return None
    path = os.fsdecode("." if target is None else target)
    if folder not in (None, -1) and not os.path.isabs(path):
        return os.path.join(os.path.realpath(f"/proc/self/fd/{folder}"), path)
    return path


def _path_or_descriptor(target: Any) -> str | None:
    """For a descriptor: the path of its file, if it has one."""
    if not isinstance(target, int):
        return _path(target)
    path = os.path.realpath(f"/proc/self/fd/{target}")
    return path if os.path.isfile(path) else None


def _concerned(given: str | None, is_write: bool = False) -> list[Activity]:
    """The steps that an access to `given` counts for: none, if it is a library's own business."""
    if given is None or not context.running or "\0" in given:
        return []
    if files.is_ignored(given, by_user=True):
        return []
    frames = origin.library_frames()
    by_user = origin.modules(frames) <= _PATH_HELPERS
    if origin.is_housekeeping(frames) or files.is_ignored(given, by_user or is_write):
        return []
    native.drain()
    return context.enclosing()


def _opened(target: Any, mode: object, flags: int) -> None:
    if target == 0:
        lose_sight("it read its standard input")
    given = _path(target)
    is_write = bool(flags & (os.O_WRONLY | os.O_RDWR))
    if given is not None and not context.running and "\0" not in given:
        sources.opened_outside_steps(given, is_write)
    steps = _concerned(given, is_write)
    if given is None or not steps:
        return
    # `os.open` may be relative to another folder, and an opener decides for itself what to open.
    callers = origin.modules(origin.library_frames()[:1])
    if callers == {"shutil"} and mode is None:
        return
    if is_write and os.path.isdir(given):
        return
    existed = os.path.exists(given)
    if not is_write:
        files.read(steps, given)
        return
    _refuse_outside_scratch(given)
    if flags & os.O_EXCL:
        files.ask(steps, "kind", given)
    if flags & os.O_EXCL and existed:
        return
    is_whole = flags & (os.O_TRUNC | os.O_EXCL)
    if is_whole:
        past.before_destroying(disk.place(disk.real(given)))
        files.written_whole[disk.real(given)] = [step for step in steps if step.is_call]
    elif flags & os.O_APPEND:
        appends.opened(given, steps)
    if existed and not is_whole:
        files.read(steps, given)
    (files.write if is_whole else files.update)(steps, given, existed)


class Forbidden(BaseException):
    """Carries a refusal through the guard, which would take an Exception for a fault."""


def _refuse_outside_scratch(given: str) -> None:
    scratch = context.options.scratch
    if scratch and native.log < 0 and not os.path.realpath(given).startswith(scratch):
        raise Forbidden(f"this run may not change {given}, which is outside its scratch folder")


def _listed(target: Any, kind: str = "listing") -> None:
    if (given := _path(target)) is not None and (steps := _concerned(given)):
        files.ask(steps, kind, given)


def _scanned(target: Any) -> None:
    # The entries can tell their sizes and times without another call that can be seen.
    if origin.library_frames() or mentions.attributes.isdisjoint(("stat", "inode")):
        _listed(target)
    else:
        wants_access_time = not mentions.attributes.isdisjoint(("st_atime", "st_atime_ns"))
        _listed(target, "entries with st_atime" if wants_access_time else "entries")


def _made_folder(target: Any, mode: int, folder: Any) -> None:
    if (given := _path(target, folder)) is not None and (steps := _concerned(given, True)):
        files.ask(steps, "kind", given)
        if not os.path.lexists(given):
            files.make_folder(steps, given, is_new=True)
            names.changed(steps[0], disk.real(given))


def _removed(target: Any, folder: Any = None) -> None:
    if (given := _path(target, folder)) is not None and (steps := _concerned(given, True)):
        _refuse_outside_scratch(given)
        past.before_destroying(disk.place(disk.real(given)))
        files.remove(steps, given)


def _renamed(source: Any, target: Any, source_folder: Any, target_folder: Any) -> None:
    old, new = _path(source, source_folder), _path(target, target_folder)
    if old is None or new is None or not (steps := _concerned(new, True)):
        return
    _refuse_outside_scratch(new)
    for given in (old, new):
        past.before_destroying(disk.place(disk.real(given)))
    if os.path.islink(old) or os.path.islink(new):
        lose_sight(f"it renamed {old}, and one of the names is a link", "file")
        names.reached(steps[0], old)
        for given in (old, new):
            names.changed_link(steps[0], given)
        if os.path.islink(old):
            return
    if os.path.isdir(old):
        lose_sight(f"it renamed the folder {old}", "file")
        names.asked(steps[0], "listing", old, disk.real(old))
        # Like a link, a folder that has moved decides where each path through it leads.
        for given in (old, new):
            names.changed_link(steps[0], given)
        for moved in [os.path.join(at, name) for at, _, found in os.walk(old) for name in found]:
            files.read(steps, moved)
            files.remove(steps, moved)
            files.write(steps, os.path.join(new, os.path.relpath(moved, old)), False)
        return
    files.read(steps, old)
    files.remove(steps, old)
    files.write(steps, new, os.path.exists(new))


def _altered(target: Any, *_: Any) -> None:
    if (given := _path_or_descriptor(target)) and (steps := _concerned(given, True)):
        lose_sight(f"it changed {given} in a way that cannot be restored", "file", steps)
        names.changed_status(steps[0], given)


def _linked(source: Any, target: Any, *folders: Any) -> None:
    if (given := _path(target, folders[-1])) and (steps := _concerned(given, True)):
        lose_sight(f"it made the link {given}, which cannot be restored", "file", steps)
        names.changed_link(steps[0], given)


def _hard_linked(source: Any, target: Any, source_folder: Any, target_folder: Any) -> None:
    _linked(source, target, target_folder)
    if (given := _path(source, source_folder)) and (steps := _concerned(given)):
        files.read(steps, given)
        names.changed_status(steps[0], given)


def _changed_mode(target: Any, *_: Any) -> None:
    """As `shutil.copy` does, to a file that it has just written."""
    if (given := _path_or_descriptor(target)) and (steps := _concerned(given, True)):
        path = disk.real(given)
        names.changed_status(steps[0], given)
        for step in steps:
            if path in step.written:
                step.written[path].has_mode = True
            else:
                lose_sight(f"it changed the mode of {given}", "file", [step])


def _changed_folder(target: Any) -> None:
    native.drain()
    if (given := _path(target)) and (step := context.innermost()):
        names.asked(step, "kind", given, disk.real(given))
    providers.replace("working folder", "")
    change_process("it changed the working folder")


def started_process(program: Any = "", words: Any = None, *_: Any) -> None:
    if origin.is_housekeeping(origin.library_frames()):
        return
    lose_sight("it started a process", "command")
    providers.use("working folder", "")
    providers.use("environment", "")
    line = commands.command_line(words if isinstance(words, list | tuple) else program)
    if line and (step := context.innermost()):
        step.note("command", line)
    if context.options.traced and (step := context.innermost()):
        # The host joins the child to this step, and so has to have all that came before.
        edges = list(step.edges_of_child().items())
        channel.ask({"op": "spawning", "step": step.id, "deps": edges})
    if commands.is_effect():
        past.cannot_serve("command", commands.name_of(line), effects.about(line))


def _connected(*_: Any) -> None:
    if origin.is_fork_server(origin.library_frames()):
        return
    if "py4j" in origin.modules(origin.library_frames()):
        lose_sight("it used Spark")
    elif context.options.replay:
        raise Forbidden("a replay may not use the network")
    else:
        lose_sight("it used the network in a way that cannot be recorded", "network")


def _set_variable(name: bytes, value: bytes | None = None) -> None:
    environment.note_native(name, value)
    if not origin.is_housekeeping(origin.library_frames()):
        environment.note_change(os.fsdecode(name))
        change_process("it changed the environment")


_EVENTS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _scanned,
    "os.mkdir": _made_folder,
    "os.remove": _removed,
    "os.rmdir": _removed,
    "os.rename": _renamed,
    "os.chmod": _changed_mode,
    "os.chdir": _changed_folder,
    **dict.fromkeys(["os.chown", "os.utime", "os.truncate"], _altered),
    "os.link": _hard_linked,
    "os.symlink": _linked,
    **dict.fromkeys(
        ["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"], started_process
    ),
    **dict.fromkeys(["os.fork", "os.forkpty"], started_process),
    **dict.fromkeys(["socket.connect", "socket.sendto"], _connected),
    **dict.fromkeys(["os.putenv", "os.unsetenv"], _set_variable),
    "sys.addaudithook": lambda: setattr(listeners, "has_audit_hook", True),
    "builtins.input": lambda *_: lose_sight("it read its standard input"),
}
_GUARDED = {event: context.guarded(note) for event, note in _EVENTS.items()}


def listen(event: str, note: Callable[..., None]) -> None:
    _GUARDED[event] = context.guarded(note)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _GUARDED and context.observing():
        try:
            _GUARDED[event](*args)
        except Forbidden as refusal:
            raise PermissionError(str(refusal)) from None


def _asked(path: Any = None, *_: Any, dir_fd: Any = None, **__: Any) -> None:
    if not context.running or not isinstance(path, str | bytes | os.PathLike | int):
        return
    if isinstance(path, int) and origin.library_frames():
        return
    given = _path_or_descriptor(path) if isinstance(path, int) else _path(path, dir_fd)
    if given and (steps := _concerned(given)):
        frames = origin.library_frames()
        modules = origin.modules(frames)
        by_user = modules <= _PATH_HELPERS
        for kind in _questions({frame.f_code.co_name for frame in frames}, by_user):
            files.ask(steps, kind, given, incidental=not by_user or "shutil" in modules)


def _questions(functions: set[str], by_user: bool) -> list[str]:
    """The kinds of fact that a call of `os.stat` stands for, made through these functions."""
    if functions & _ASK_FOR_KIND and functions.isdisjoint(_COPY_STATUS):
        return ["kind"]
    if "samefile" in functions:
        return ["st_ino", "st_dev"] if by_user else ["kind"]
    fields = status.fields_used()
    if not by_user:
        return ["size", *sorted(it for it in fields or () if it.endswith("time"))]
    if fields is None:
        return ["status"]
    return ["size" if it == "st_size" else it for it in sorted(fields)] or ["kind"]


def _asked_for(*kinds: str) -> Callable[..., None]:
    """Notes the calls of a function whose answer depends on facts of these kinds."""

    def note(path: Any = None, *_: Any, dir_fd: Any = None, **__: Any) -> None:
        is_path = isinstance(path, str | bytes | os.PathLike)
        if is_path and (given := _path(path, dir_fd)) and (steps := _concerned(given)):
            by_user = origin.modules(origin.library_frames()) <= _PATH_HELPERS
            for kind in kinds if by_user else ["kind"]:
                files.ask(steps, kind, given, incidental=not by_user)

    return note


def _asked_for_space(*_: Any, **__: Any) -> None:
    if origin.modules(origin.library_frames()) <= _PATH_HELPERS:
        lose_sight("it asked how full a disk is")


def _ensuring(position: int) -> patch.Around:
    """With `exist_ok`, it does not matter to the step whether the folder was there."""

    @context.guarded
    def missing(path: Any) -> list[str]:
        """The folder and those above it, as far as they are not there."""
        found, folder = [], disk.real(os.fsdecode(path))
        while not os.path.exists(folder) and folder not in found:
            found.append(folder)
            folder = os.path.dirname(folder)
        return found

    @context.guarded
    def note(path: Any, made: list[str]) -> None:
        if steps := _concerned(given := os.fsdecode(path), True):
            files.make_folder(steps, given, is_new=False)
            for folder in made:
                names.changed(steps[0], folder)

    def around(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
        if not args or not keywords.get("exist_ok", any(args[position : position + 1])):
            return original(*args, **keywords)
        made = missing(args[0]) if isinstance(args[0], str | bytes | os.PathLike) else None
        token = context.suspended.set(True)
        try:
            original(*args, **keywords)
        except OSError:
            lose_sight("it failed to make a folder")
            raise
        finally:
            context.suspended.reset(token)
        return note(args[0], made or [])

    return around


def _asked_for_folder() -> None:
    if context.running and not origin.is_housekeeping(origin.library_frames()):
        observe("folder", ".", files.working_folder())
        providers.use("working folder", "")


def _asked_for_info(getter: patch.Around, path: Any) -> Any:
    if not origin.library_frames():
        lose_sight("it uses Path.info, which keeps its answers")
    return getter(path)


def _adapt_pathlib(pathlib: Any) -> None:
    if info := getattr(pathlib.Path, "info", None):
        pathlib.Path.info = info.getter(patch.Patched(info.fget, _asked_for_info, binds=False))
    patch.wrap(pathlib.Path, "mkdir", _ensuring(3))
    # Python 3.10 keeps its own references to the functions of `os`.
    if accessor := getattr(pathlib, "_NormalAccessor", None):
        accessor.stat, accessor.getcwd = os.stat, os.getcwd
        accessor.readlink = os.readlink


def install() -> None:
    notes = {
        "stat": _asked,
        "lstat": _asked,
        "access": _asked_for("st_mode", "st_uid", "st_gid"),
        "readlink": _asked_for("kind"),
        "statvfs": _asked_for_space,
    }
    for name, note in notes.items():
        original = getattr(os, name)
        patch.before(os, name, note)
        lists = (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks)
        for supported in (*lists, os.supports_effective_ids):
            if original in supported:
                supported.add(getattr(os, name))
    patch.before(os, "getcwd", _asked_for_folder)
    patch.wrap(os, "makedirs", _ensuring(2))
    patch.on_import("pathlib", _adapt_pathlib)
    sys.addaudithook(_audit)


def current(kind: str, name: str) -> str:
    """The present value of a fact that a module of `world` noted."""
    if kind in present:
        return present[kind](name)
    if kind == "ensured":
        return ""
    return files.working_folder() if kind == "folder" else disk.fact(kind, name)
