"""Dataflow: which step last gave each name its value, by assignment or by changing it in place."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from ..activity import Edges, Fact
from ..values.snapshot import Snapshot, is_atom, may_overlap


class Mutation(NamedTuple):
    """A change in place to the objects with these `ids`, by the steps in `edges`."""

    edges: Edges
    ids: frozenset[int]
    # Whether nothing changed, though it could have. A step may be wrong to have done nothing.
    is_only_possible: bool


_mutations: list[Mutation] = []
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
    _mutations.append(Mutation({step: ""}, ids, False))


def could_have_mutated(edges: Edges, value: object, inner_ids: frozenset[int]) -> None:
    """The steps could have changed `value`, or its objects with `inner_ids`, and did not."""
    if edges and not is_atom(value):
        _mutations.append(Mutation(edges, inner_ids | {id(value)}, True))


def mutation_count() -> int:
    return len(_mutations)


def share_possible_mutations(step: int, since: int, ids: frozenset[int]) -> None:
    """What a step inside `step` could have done to the objects with `ids`, `step` could too."""
    found = (it.ids & ids for it in _mutations[since:] if it.is_only_possible)
    if touched := frozenset[int]().union(*found):
        _mutations.append(Mutation({step: ""}, touched, True))


def add_source(table: Table, name: str, edges: Edges) -> None:
    """The value that `name` has now also depends on `edges`."""
    if version := table.get(name):
        version.edges = version.edges | edges


def add_source_of_all(namespace: dict[str, Any], step: int) -> None:
    """`step` may have assigned any global."""
    table = module_table(namespace)
    for name, value in namespace.items():
        if not callable(value) and not isinstance(value, ModuleType):
            edges = table[name].edges if name in table else {}
            table[name] = Version(edges | {step: f"name:{name}"}, None)


def hand_over(step: int, own_edges: Edges, table: Table, since: int) -> set[str]:
    """Makes `step` a source of all that the steps inside it have set. Returns those names.

    `since` is the count of mutations when it began. A verdict on it then reaches what follows.
    What it depends on itself, by `own_edges`, need no longer be named beside it.
    """

    def moved(edges: Edges) -> Edges:
        others = {source: via for source, via in edges.items() if source not in own_edges}
        return others | {step: edges[max(edges)]}

    names = {name for name, it in table.items() if max(it.edges, default=0) >= step}
    for name in names:
        table[name].edges = moved(table[name].edges)
    _mutations[since:] = [it._replace(edges=moved(it.edges)) for it in _mutations[since:]]
    providers.update({fact: step for fact, source in providers.items() if source > step})
    return names


def _overlapping(ids: frozenset[int], since: int) -> list[Mutation]:
    return [it for it in _mutations[since:] if may_overlap(it.ids, ids)]


def _edges_of(mutations: list[Mutation], name: str) -> Edges:
    return {step: via or f"mutation:{name}" for it in mutations for step, via in it.edges.items()}


def refreshed(table: Table, name: str, look: Callable[[], Snapshot]) -> Version:
    """The version of `name`, with the steps that have changed its value through another name.

    It calls `look` only if the value may have changed.
    """
    version = table.get(name)
    if version and version.digest:
        mutations = _overlapping(version.ids, version.seen)
        if all(it.is_only_possible for it in mutations):
            version.edges = _edges_of(mutations, name) | version.edges
            version.seen = len(_mutations)
            return version
    return compared(table, name, look())


def compared(table: Table, name: str, now: Snapshot) -> Version:
    """Like `refreshed`, for a caller that has looked already."""
    version = table.get(name) or Version({}, None)
    mutations = _overlapping(version.ids | now.ids, version.seen)
    made = [it for it in mutations if not it.is_only_possible]
    if version.digest == now.digest and not now.is_stateful:
        made = []
    elif not made and version.digest not in (None, now.digest):
        made = [it for it in _mutations[version.seen :] if not it.is_only_possible]
    possible = _edges_of([it for it in mutations if it.is_only_possible], name)
    table[name] = Version(possible | version.edges | _edges_of(made, name), now)
    return table[name]
