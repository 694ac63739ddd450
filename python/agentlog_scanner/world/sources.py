"""The files that a run is made of: its modules, and what a library reads before any step runs.

A test runner loads tests and settings by itself, and a replay needs them as it needs a module.
"""

from __future__ import annotations

import os
from typing import Any

from .. import channel, context, libraries, patch
from . import disk, mentions

# The files that are in the log already, or that this run has made.
_known: set[str] = set()


def announce(place: str, data: bytes) -> None:
    """Call with each module of the user, before it runs."""
    mentions.read(data)
    _store(place, data)


def _store(place: str, data: bytes) -> None:
    _known.add(place)
    channel.send({"op": "source", "path": place, "size": len(data)}, [data])


def opened_outside_steps(given: str, is_write: bool = False) -> None:
    """Stores a file of the project as a source, if it is being read as the run found it."""
    path = disk.real(given)
    place = disk.place(path)
    if place in _known or os.path.isabs(place) or not libraries.is_user_file(path):
        return
    _known.add(place)
    is_cache = "__pycache__" in place or place.startswith(".")
    found = disk.look(path)
    if is_write or is_cache or disk.is_private(path) or not os.path.isfile(path) or found is None:
        return
    if found.st_size <= context.options.max_value:
        with open(path, "rb") as file:
            _store(place, file.read())


def _loading_test(hook: Any, module: Any) -> None:
    """pytest may take a test from its cache, and never open the file."""
    opened_outside_steps(module.__spec__.origin)


def install() -> None:
    patch.on_import(
        "_pytest.assertion.rewrite",
        lambda it: patch.before(it.AssertionRewritingHook, "exec_module", _loading_test),
    )
