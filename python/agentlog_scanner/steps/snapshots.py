"""Takes the snapshots of steps' inputs, and shares them while the script cannot change anything."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from .. import context
from ..code.references import Missing, Resolved
from ..code.sites import sources
from ..values.snapshot import Snapshot

# Code with these words may be able to tell that the scanner holds a reference to an object.
_COUNTS_REFERENCES = re.compile(r"weakref|getrefcount|(?<!np)\.resize\(|\bgc\.get_")

# While snapshots are shared: each value that has one, by its id.
_shared: dict[int, tuple[Any, Snapshot]] | None = None


@contextmanager
def sharing() -> Iterator[None]:
    """For the time between two statements, in which none of the script's code runs."""
    global _shared
    _shared = {}
    try:
        yield
    finally:
        forget()
        _shared = None


def forget() -> None:
    """Call when values may have changed."""
    while _shared:
        _shared.popitem()[1][1].drop_stored()


@cache
def _counts_references(source_count: int) -> bool:
    return any(_COUNTS_REFERENCES.search(it.text) for it in sources.values())


def take(value: Any, store: bool = False) -> Snapshot:
    """Where that is harmless, it holds the value's objects, so that a change can be recorded."""
    if type(value) is Resolved and value.library is None and value.value is not Missing:
        value = value.value
    known = _shared.get(id(value)) if _shared else None
    if known and (not store or known[1].can_be_stored or known[1].size > context.options.max_value):
        return known[1]
    snapshot = Snapshot(value, store, hold=not _counts_references(len(sources)))
    # Such a value may have a finalizer, which must not be delayed.
    if snapshot.unrestorable:
        snapshot.objects = []
    if _shared is not None:
        _shared[id(value)] = value, snapshot
    return snapshot


def is_held(snapshot: Snapshot) -> bool:
    """Whether `take` has kept all the mutable objects of its value."""
    return bool(snapshot.objects) or not (snapshot.order or snapshot.unrestorable)
