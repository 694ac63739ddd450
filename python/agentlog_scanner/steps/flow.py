"""Dataflow: which step last gave each name its value, by assignment or by changing it in place."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from ..activity import Edges, Fact
from ..values.snapshot import Snapshot

# Each step that changed a value in place, with the objects that the value was made of.
_mutations: list[tuple[int, frozenset[int]]] = []
_module_tables: dict[int, Table] = {}
_closure_tables: dict[str, Table] = {}
# The step that last set each environment variable, or seeded each generator.
providers: dict[Fact, int] = {}


class Version:
    """`digest` is None until someone needs it."""

    __slots__ = ("digest", "edges", "ids", "is_stateful", "seen", "unseen")

    def __init__(self, edges: Edges, snapshot: Snapshot | None) -> None:
        self.edges, self.seen = edges, len(_mutations)
        self.digest = snapshot.digest if snapshot else None
        self.ids = snapshot.ids if snapshot else frozenset()
        self.is_stateful = bool(snapshot and snapshot.is_stateful)
        self.unseen = snapshot.unseen if snapshot else None


Table = dict[str, Version]


def module_table(namespace: dict[str, Any]) -> Table:
    return _module_tables.setdefault(id(namespace), {})


def closure_table(function: str) -> Table:
    """For the variables of a function that has returned, which its closures still share."""
    return _closure_tables.setdefault(function, {})


def from_module(module: object, members: set[str], depth: int = 3) -> Edges:
    """The sources of a user module's members, and of those of its submodules."""
    edges: Edges = {}
    if type(module) is ModuleType and depth:
        table = _module_tables.get(id(vars(module)), {})
        for name in sorted(table if "*" in members else members):
            edges |= table[name].edges if name in table else {}
            edges |= from_module(vars(module).get(name), members, depth - 1)
    return edges


def mutated(step: int, ids: frozenset[int]) -> None:
    _mutations.append((step, ids))


def _overlapping(ids: frozenset[int], since: int) -> list[int]:
    return [step for step, changed in _mutations[since:] if not changed.isdisjoint(ids)]


def refreshed(table: Table, name: str, look: Callable[[], Snapshot]) -> Version:
    """The version of `name`, with the steps that have changed its value through another name.

    It calls `look` only if the value may have changed.
    """
    version = table.get(name)
    if version and version.digest and not _overlapping(version.ids, version.seen):
        version.seen = len(_mutations)
        return version
    return compared(table, name, look())


def compared(table: Table, name: str, now: Snapshot) -> Version:
    """Like `refreshed`, for a caller that has looked already."""
    version = table.get(name) or Version({}, None)
    edges = version.edges
    if version.digest != now.digest or now.is_stateful:
        steps = _overlapping(version.ids | now.ids, version.seen)
        if not steps and version.digest not in (None, now.digest):
            steps = [step for step, _ in _mutations[version.seen :]]
        edges = {**edges, **dict.fromkeys(steps, f"mutation:{name}")}
    table[name] = Version(edges, now)
    return table[name]
