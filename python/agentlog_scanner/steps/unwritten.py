"""The edges from a step that could have written outside values, and did not.

What it would have written is not known. So each later step that reads any file follows it, or any
database; and every later step, if it could have changed a setting of the process.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..activity import Activity, Edges

# For `files` and `database`: how many steps have written there.
Counts = Counter[str]
_NOT_OF_FILES = {"env", "random", "folder", "ensured", "text", "warning", "line"}

_counts = Counts()
_sources: dict[str, Edges] = {}


def counts() -> Counts:
    return _counts.copy()


def add_sources(edges: Edges, kinds: set[str], since: Counts) -> None:
    """`edges` are the steps that decided. It counts for each kind with no write `since`."""
    for kind in kinds:
        if _counts[kind] == since[kind]:
            _sources.setdefault(kind, {}).update(dict.fromkeys(edges, "control"))


def link(step: Activity) -> None:
    """Adds the edges for what `step` has read so far."""
    for kind in _read_by(step) if _sources else ():
        for source, via in _sources.get(kind, {}).items():
            if source < step.id:
                step.edges.setdefault(source, via)


def count_writes(step: Activity) -> None:
    """Call at the end of each step."""
    _counts["files"] += bool(step.written or step.folders or "file" in step.effects)
    _counts["database"] += any("table" in write for write in step.writes.values())


def _read_by(step: Activity) -> Iterator[str]:
    yield "process"
    asked = {kind for kind, _ in step.facts} - _NOT_OF_FILES
    # A step that writes a file asks whether its folder is there.
    if asked - ({"kind"} if step.written else set()):
        yield "files"
    if step.tables:
        yield "database"


def hand_over(step: int) -> None:
    """`step` is a source too wherever one inside it is."""
    for edges in _sources.values():
        if max(edges, default=0) > step:
            edges[step] = "control"
