"""A value at one moment: its digest, what it shares with others, and its stored form."""

from __future__ import annotations

import json
import sys
from collections import deque
from hashlib import sha256
from typing import Any

from .. import context
from ..channel import Bytes
from ..code.references import Resolved
from . import definitions
from .encode import Encoder
from .walker import ATOMS

_encode = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
).encode


def _text(tree: object) -> bytes:
    text = _encode(tree)
    # A replay runs in a scratch folder, and its paths must compare equal to the recorded ones.
    if scratch := context.options.scratch:
        text = text.replace(scratch, "")
    return text.encode(errors="surrogatepass")


class Snapshot:
    """`digest` covers the classes and functions that the value holds, but not the states of its
    random generators. `exact` covers just what is stored."""

    def __init__(self, value: Any, store: bool = False, hold: bool = False) -> None:
        self.of = id(value)
        self.used: list[Resolved] = []
        self.stored: list[Bytes] = []
        for careful in (False, True):
            self.walker = walker = Encoder(careful, store)
            try:
                self._walk(walker, value, store)
                break
            except Exception as error:
                if context.is_interruption(error):
                    raise
                if careful or not isinstance(error, ValueError):
                    self._give_up(value)
                    break
        walker = self.walker
        self.unseen, self.generators = walker.unseen, walker.generators
        self.is_stateful, self.reads_clock = walker.is_stateful, walker.reads_clock
        self.hidden_state = walker.hidden_state
        self.viewed = frozenset(map(id, walker.viewed))
        # For each owner of an array's memory, by id: where the first array in it starts.
        self.addresses = {id(it.owner): it.address for it in walker.shared.values()}
        classes = (id(kind) for kind in walker.definitions if isinstance(kind, type))
        count, lasting = len(walker.held), _lasting(walker)
        # The mutable objects by their numbers, with None for those that only the walk made.
        self.objects = lasting[:count] if hold else []
        self.order, self.details = [id(it) for it in lasting if it is not None], walker.details
        self.ids = frozenset([*self.order, *classes])
        del self.walker

    def _walk(self, walker: Encoder, value: Any, store: bool) -> None:
        if type(value) is Resolved:
            self.is_library, value = definitions.reference(walker, value)
        text = _text(walker.node(value))
        walker.check_memory()
        self.unrestorable = walker.unseen and f"it holds {walker.unseen}"
        self.unrestorable = self.unrestorable or walker.unrestorable
        self.needs_pickle = walker.needs_pickle
        self.own_ids = {*walker.seen, *walker.memory} if store else set()
        own, count = list(walker.buffers), len(walker.digests)
        self.size = len(text) + sum(size for _, size in walker.digests)
        self.cost = self.size + 1000 * len(walker.held)
        hasher = sha256(text)
        _add(hasher, walker, 0)
        exact = hasher.copy()
        for index in sorted(walker.states):
            exact.update(walker.digests[index][0])
        self.exact = exact.hexdigest()
        if store and self.size <= context.options.max_value:
            sizes = [b"\n", _text(list(map(len, own))), b"\n"] if own else []
            self.stored = [text, *sizes, *own]
        # The list grows while it is read.
        for definition in walker.definitions:
            hasher.update(_text(definitions.describe(walker, definition, self.used)))
        _add(hasher, walker, count)
        self.digest = hasher.hexdigest()

    def _give_up(self, value: object) -> None:
        self.walker = Encoder(False)
        self.digest = self.exact = sha256(_text(self.walker.opaque(value))).hexdigest()
        self.unrestorable, self.needs_pickle = f"it is {self.walker.unseen}", None
        self.size = self.cost = 0
        self.stored, self.own_ids = [], set()

    is_library = False

    def differs_from(self, earlier: Snapshot) -> bool:
        """In one process. To swap a list for an equal one is a change: others hold the old one."""
        return (self.digest, self.order, self.details) != (
            earlier.digest,
            earlier.order,
            earlier.details,
        )

    def shares_with(self, other: Snapshot) -> bool:
        """For a snapshot taken with `store`: whether a change to `other` could show in it."""
        is_view = not (self.own_ids.isdisjoint(other.viewed) and self.viewed.isdisjoint(other.ids))
        return is_view or not self.own_ids.isdisjoint(other.ids)


def _add(hasher: Any, walker: Encoder, start: int) -> None:
    for index in range(start, len(walker.digests)):
        if index not in walker.states:
            hasher.update(walker.digests[index][0])


def _lasting(walker: Encoder) -> list[Any]:
    """The mutable objects of the value, with None for those that only the walk made: their ids will
    be given to others. Letting go of each in turn frees what only it referred to."""
    pending = deque(walker.held)
    pending += (it for key, it in walker.memory.items() if key not in walker.seen)
    walker.held, walker.memory, walker.shared, walker.buffers = [], {}, {}, []
    lasting = []
    while pending:
        held = pending.popleft()
        lasting.append(held if sys.getrefcount(held) > 2 else None)
    return lasting


def is_atom(value: object) -> bool:
    return type(value) in ATOMS
