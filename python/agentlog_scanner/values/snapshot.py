"""A value at one moment: its digest, what it shares with others, and its stored form."""

from __future__ import annotations

import sys
from functools import cached_property
from hashlib import sha256
from itertools import count
from time import time_ns
from typing import Any

from .. import context
from ..channel import Bytes
from ..code.references import Resolved, means_now
from . import allowance, cache, definitions
from .encode import Encoder
from .text import Text
from .walker import ATOMS, Buffer, as_bytes

# Starts the digest of a value that there was no time for. No two such digests are equal.
UNHASHED = "unhashed"
# Among the `ids` of such a value, it stands for all the objects that may be in it.
ANY_OBJECT = -1
_unhashed = count()
# What `sys.getrefcount` says of an object that one thing refers to.
_HELD_ONCE = 2


class Snapshot:
    """`digest` covers the classes and functions that the value holds, but not the states of its
    random generators. `exact` covers just what is stored."""

    is_library = False
    # Whether the value would have taken too long. It then counts as changed by whatever reads it.
    is_unhashed = False

    def __init__(self, value: Any, store: bool = False, hold: bool = False) -> None:
        self.of = id(value)
        # With `store`: the number of each of the value's own objects by id, and the ids of what
        # holds its arrays' memory. Both leave out what its classes and functions hold.
        self.numbers: dict[int, int] = {}
        self.memory: frozenset[int] = frozenset()
        self.used: list[Resolved] = []
        self._to_store: tuple[Text, list[Buffer]] | None = None
        with allowance.Timer(value.value if type(value) is Resolved else value) as timer:
            self._take(value, store, timer)
            self._conclude(hold)

    def _take(self, value: Any, store: bool, timer: allowance.Timer) -> None:
        for careful in (False, True):
            self.walker = Encoder(careful, store, timer)
            try:
                return self._walk(self.walker, value, store)
            except allowance.Exceeded:
                return self._leave_unhashed(value.value if type(value) is Resolved else value)
            except Exception as error:
                if context.is_interruption(error):
                    raise
                if careful or not isinstance(error, ValueError):
                    return self._give_up(value)

    def _conclude(self, hold: bool) -> None:
        walker = self.walker
        self.unseen, self.generators = walker.unseen, walker.generators
        self.is_stateful, self.reads_clock = walker.is_stateful, walker.reads_clock
        self.hidden_state = walker.hidden_state
        self.viewed = frozenset(map(id, walker.viewed))
        # For each owner of an array's memory, by id: where the first array in it starts.
        self.addresses = {id(it.owner): it.address for it in walker.shared.values()}
        # For each such owner: the id of an array that covers all the value's other views of it.
        shared = (it for it in walker.shared.values() if it.whole is not None)
        self.wholes = {id(it.owner): id(walker.held[it.whole or 0]) for it in shared}
        classes = (id(kind) for kind in walker.definitions if isinstance(kind, type))
        self.details, numbered = walker.details, len(walker.held)
        lasting, self.order = _lasting(walker)
        # The mutable objects by their numbers, with None for those that only the walk made.
        self.objects = lasting[:numbered] if hold else []
        self.ids = _id_set([*self.order, *classes, *[ANY_OBJECT] * self.is_unhashed])
        del self.walker

    def _walk(self, walker: Encoder, value: Any, store: bool) -> None:
        if type(value) is Resolved:
            self.is_library, value = definitions.reference(walker, value)
        walker.reads_clock |= means_now(value)
        text = Text(walker.node(value))
        walker.check_memory()
        self.unrestorable = walker.unseen and f"it holds {walker.unseen}"
        self.unrestorable = self.unrestorable or walker.unrestorable
        self.needs_pickle = walker.needs_pickle
        if store:
            self.numbers, self.memory = dict(walker.seen), frozenset(walker.memory)
        own, buffers = list(walker.buffers), len(walker.digests)
        self.size = text.size + sum(size for _, size in walker.digests)
        self.cost = self.size + 1000 * len(walker.held)
        hasher = sha256(text.hashed)
        _add(hasher, walker, 0)
        exact = hasher.copy()
        for index in sorted(walker.states):
            exact.update(walker.digests[index][0])
        self.exact = exact.hexdigest()
        if store and self.size <= context.options.max_value:
            self._to_store = text, own
        # The list grows while it is read.
        for definition in walker.definitions:
            hasher.update(Text(definitions.describe(walker, definition, self.used)).hashed)
        _add(hasher, walker, buffers)
        self.digest = hasher.hexdigest()

    def _give_up(self, value: object) -> None:
        self.walker = Encoder(False)
        self.digest = self.exact = sha256(Text(self.walker.opaque(value)).hashed).hexdigest()
        self.unrestorable, self.needs_pickle = f"it is {self.walker.unseen}", None
        self.size = self.cost = 0
        self._to_store, self.numbers = None, {}

    def _leave_unhashed(self, value: object) -> None:
        self._give_up(value)
        self.is_unhashed = True
        self.digest = self.exact = f"{UNHASHED} {time_ns()} {next(_unhashed)}"
        self.walker.unseen = f"a {type(value).__qualname__} that is too large to hash in time"
        self.unrestorable = f"it is {self.walker.unseen}"

    @cached_property
    def stored(self) -> list[Bytes]:
        """The stored form: its text, its buffers' sizes, and its buffers. Empty if it has none."""
        parts, self._to_store = self._to_store, None
        if parts is None:
            return []
        buffers = [as_bytes(it()) if callable(it) else it for it in parts[1]]
        sizes = [b"\n", Text(list(map(len, buffers))).hashed, b"\n"] if buffers else []
        return [parts[0].whole(), *sizes, *buffers]

    def drop_stored(self) -> None:
        """Lets go of the stored form, which holds views of the value's memory."""
        self.stored, self._to_store = [], None

    @property
    def can_be_stored(self) -> bool:
        return bool(self._to_store or vars(self).get("stored"))

    @property
    def own_ids(self) -> frozenset[int]:
        return self.memory.union(self.numbers)

    def differs_from(self, earlier: Snapshot) -> bool:
        """In one process. To swap a list for an equal one is a change: others hold the old one."""
        return (self.digest, self.order, self.details) != (
            earlier.digest,
            earlier.order,
            earlier.details,
        )

    def shares_with(self, other: Snapshot) -> bool:
        """For a snapshot taken with `store`: whether a change to `other` could show in it."""
        own = self.memory, self.numbers.keys()
        is_view = not self.viewed.isdisjoint(other.ids)
        return is_view or not all(
            it.isdisjoint(ids) for it in own for ids in (other.ids, other.viewed)
        )


def may_overlap(ids: frozenset[int], others: frozenset[int]) -> bool:
    """Whether the values whose snapshots have these `ids` may hold an object in common."""
    if ANY_OBJECT in ids or ANY_OBJECT in others:
        return bool(ids and others)
    return not ids.isdisjoint(others)


def _add(hasher: Any, walker: Encoder, start: int) -> None:
    for index in range(start, len(walker.digests)):
        if index not in walker.states:
            hasher.update(walker.digests[index][0])


def _id_set(ids: list[int]) -> frozenset[int]:
    return cache.of_ids(ids, "set", lambda: frozenset(ids))


def _lasting(walker: Encoder) -> tuple[list[Any], list[int]]:
    """The mutable objects of the value, with None for those that only the walk made, and the ids
    of the rest. Letting go of each in turn frees what only it referred to."""
    met = walker.held
    met += (it for key, it in walker.memory.items() if key not in walker.seen)
    walker.held, walker.memory, walker.shared, walker.buffers = [], {}, {}, []
    if not met or min(map(sys.getrefcount, met)) > _HELD_ONCE:
        return met, list(map(id, met))
    for number in range(len(met)):
        if sys.getrefcount(met[number]) <= _HELD_ONCE:
            met[number] = None
    return met, [id(it) for it in met if it is not None]


def is_atom(value: object) -> bool:
    return type(value) in ATOMS
