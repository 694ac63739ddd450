"""Who is asking: the user's code, a library on its behalf, or a library for its own ends."""

from __future__ import annotations

import _frozen_importlib
from types import FrameType

from .. import context, libraries

# What these read says nothing of a step's result: they import, or look at the machine.
_HOUSEKEEPING = (
    "importlib",
    "_frozen_importlib",
    "zipimport",
    "linecache",
    "platform",
    "distro",
    "threadpoolctl",
    "joblib.externals.loky.backend.context",
    "mimetypes",
    "sysconfig",
    "zoneinfo",
    "gettext",
    "matplotlib.font_manager",
    "duckdb._",
)


def library_frames() -> list[FrameType]:
    """The frames between here and the user's code, innermost first."""
    frames = []
    for frame in context.callers():
        if libraries.is_user_file(frame.f_code.co_filename):
            break
        frames.append(frame)
        # An import can be hundreds of frames deep, and nothing beyond it matters.
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            break
    return frames


def user_frame() -> FrameType | None:
    frames = context.callers()
    return next((it for it in frames if libraries.is_user_file(it.f_code.co_filename)), None)


def is_housekeeping(frames: list[FrameType]) -> bool:
    return any(
        context.module_of(frame).startswith(_HOUSEKEEPING)
        or frame.f_code.co_name == "_get_default_tempdir"
        for frame in frames
    )


def is_known_import() -> bool:
    """Whether this is happening because a listed library is being imported."""
    # The test is made often, and this table is empty unless some import is under way.
    if not getattr(_frozen_importlib, "_module_locks", True):
        return False
    frames = library_frames()
    if len(frames) < 2 or not frames[-1].f_code.co_filename.startswith("<frozen importlib"):
        return False
    return libraries.can_affect_known(libraries.root_of(context.module_of(frames[-2])))


def is_fork_server(frames: list[FrameType]) -> bool:
    """Whether `multiprocessing` is starting a process, for which it uses a local socket."""
    return any(context.module_of(frame) == "multiprocessing.forkserver" for frame in frames)


def modules(frames: list[FrameType]) -> set[str]:
    return {libraries.root_of(context.module_of(frame)) for frame in frames}
