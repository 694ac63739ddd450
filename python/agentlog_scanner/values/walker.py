"""The state of a walk through a value, which the code for each type of value adds to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any

from .. import libraries
from ..channel import Bytes
from . import allowance, cache, generators

Node = Any
ATOMS = frozenset({str, int, float, bool, type(None)})
# A sequence of this many items is walked by `columns`.
MIN_COLUMN = 200
# About how long hashing takes for a byte.
HASH_SECONDS = 7e-10
# The clock is read whenever this much more work is expected.
_CHECK_SECONDS = 0.005
# A buffer, or what makes it if the value is to be stored after all.
Buffer = Bytes | Callable[[], Any]


class Refused(Exception):
    """The value cannot be rebuilt, or may not be."""


class SharedMemory:
    """The NumPy arrays of one value that are views of `last_array`, which `owner` keeps alive."""

    def __init__(self, last_array: object, owner: object, address: int) -> None:
        self.last_array, self.owner = last_array, owner
        # Where the first of the arrays starts.
        self.address = address
        # Each array, with its node and its number.
        self.arrays: list[tuple[Any, Node, int]] = []
        # The number of an array that covers all the others, if there are others.
        self.whole: int | None = None


def class_name(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def as_bytes(data: Any) -> memoryview:
    view = memoryview(data)
    return view.cast("B") if view.nbytes else memoryview(b"")


class Walker(ABC):
    """What one walk of a value has found so far. `encode.Encoder` knows each type of value."""

    def __init__(
        self, careful: bool, store: bool = False, timer: allowance.Timer | None = None
    ) -> None:
        # Tags numbers that JSON lacks. Looking for them is slow, so it is done on a second try.
        self.careful = careful
        self.store = store
        self.timer, self.unchecked = timer, 0.0
        # Rises with each thing met that is not known to be immutable all through.
        self.walked = 0
        self.buffers: list[Buffer] = []
        self._copies_buffers = False
        self.digests: list[tuple[bytes, int]] = []
        self.seen: dict[int, int] = {}
        # Every mutable object met. Holding them keeps a temporary's id from being used again.
        self.held: list[object] = []
        self.memory: dict[int, object] = {}
        self.shared: dict[int, SharedMemory] = {}
        # Memory that frames hold. With copy on write, they cannot change one another through it.
        self.viewed: list[object] = []
        self.definitions: list[Any] = []
        self.generators: list[tuple[Any, str]] = []
        # What a step may not change, though its result does not depend on it.
        self.details: list[object] = []
        self.states: set[int] = set()
        self.unseen: str | None = None
        self.unrestorable: str | None = None
        self.needs_pickle: str | None = None
        self.is_stateful = self.reads_clock = False
        self.hidden_state: set[str] = set()

    @abstractmethod
    def node(self, value: Any) -> Node:
        """Walks any value."""

    @abstractmethod
    def column(self, items: Sequence[Any], pointers: bytes | None = None) -> Node:
        """Walks a sequence as a whole. `pointers` are the addresses of its items."""

    def expect(self, seconds: float) -> None:
        """Announces work. Raises `allowance.Exceeded` if there is no time for it."""
        self.unchecked += seconds
        if self.unchecked > _CHECK_SECONDS and self.timer:
            self.unchecked = 0
            self.timer.check(seconds)

    def nodes(self, values: Any) -> Node:
        """A list of nodes, or for many values one node of `columns`."""
        if len(values) >= MIN_COLUMN:
            return self.column(values if type(values) in (list, tuple) else list(values))
        if not self.careful and ATOMS.issuperset(map(type, values)):
            return values if type(values) is list else list(values)
        return list(map(self.node, values))

    def remember(self, value: object) -> int:
        """Numbers a mutable object. A reader numbers them in the same order."""
        self.seen[id(value)] = len(self.held)
        self.held.append(value)
        return len(self.held) - 1

    def buffer(self, data: Any) -> int:
        view = as_bytes(data)

        def digest() -> bytes:
            self.expect(len(view) * HASH_SECONDS)
            return sha256(view).digest()

        self.expect(len(view) * HASH_SECONDS / 5)
        known = cache.derived(view, "digest", digest)
        return self.known_buffer(known, len(view), bytes(view) if self._copies_buffers else view)

    @contextmanager
    def temporaries(self) -> Iterator[None]:
        """For parts that may be made only for the walk. The stored form must not keep them alive,
        or they would pass for objects of the value."""
        earlier, self._copies_buffers = self._copies_buffers, self.store
        try:
            yield
        finally:
            self._copies_buffers = earlier

    def known_buffer(self, digest: bytes, size: int, buffer: Buffer) -> int:
        if self.store:
            self.buffers.append(buffer)
        self.digests.append((digest, size))
        return len(self.digests) - 1

    def uses_memory(self, owner: object) -> None:
        """Notes memory that others can share, in a way that a stored value does not say."""
        if id(owner) in self.memory:
            self.unrestorable = "its arrays share memory"
        self.memory[id(owner)] = owner

    def check_memory(self) -> None:
        """After a walk: looks for an array that is a view of a frame, or of a bytearray."""
        owners = (it.owner for it in self.shared.values() if it.owner is not it.last_array)
        is_held = any(id(owner) in self.seen for owner in owners)
        if is_held or not self.memory.keys().isdisjoint(map(id, self.viewed)):
            self.unrestorable = "its arrays share memory"

    def generator(self, value: Any, kind: str) -> Node:
        """Its state lies apart, as drawing a number is not to count as changing an input."""
        if generators.is_global(value):
            return {"$": "global generator", "kind": kind}
        self.remember(value)
        self.generators.append((value, text := generators.state_text(value)))
        self.states.add(state := self.buffer(text.encode()))
        return {"$": "generator", "kind": kind, "state": state}

    def opaque(self, value: object, is_stateful: bool = True, holds: str = "memory") -> Node:
        """`holds` says where its state is: `memory`, a `framework`, or behind a `connection`."""
        name = type(value).__qualname__
        self.unseen = self.unseen or f"a {name}, whose state the scanner cannot see"
        if is_stateful:
            self.is_stateful = True
            self.hidden_state.add(holds)
            self.remember(value)
        return {"$": "opaque", "type": class_name(type(value))}

    def uses_library(self, module: object, name: str) -> None:
        if not self.unseen and (objection := libraries.objection(str(module), name)):
            self.unseen = objection.removeprefix("it uses ")


_TEXT = frozenset({str})


def members(walker: Walker, value: Any) -> Node:
    if len(value) >= MIN_COLUMN or not _TEXT.issuperset(map(type, value)) or "$" in value:
        return {"$": "dict", "keys": walker.nodes(value), "values": walker.nodes(value.values())}
    if not walker.careful and ATOMS.issuperset(map(type, value.values())):
        return value if type(value) is dict else dict(value)
    return {key: walker.node(item) for key, item in value.items()}
