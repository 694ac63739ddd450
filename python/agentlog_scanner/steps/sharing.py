"""A result that holds objects of the inputs, as a filtered list holds the rows that it kept.

Inputs with equal digests are walked in the same order, so such an object is known again by its
number. What is shared in any other way, as by a view of an array, cannot be restored.
"""

from __future__ import annotations

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from ..values.encode import Encoder
from ..values.snapshot import Snapshot

# For each input: the number of an object in the result, then its number in that input, and so on.
Shared = dict[str, list[int]]
# Given an input's label, its mutable objects as they are now, in the order of a walk.
ObjectsOf = Callable[[str], list[Any]]


def find(
    value: Any, result: Snapshot, given: dict[str, Snapshot], objects_of: ObjectsOf
) -> Shared | str:
    """What `value`, whose snapshot is `result`, shares with the inputs in `given`.

    Or else the input that it shares with in a way that cannot be restored.
    """
    inputs = {label: it for label, it in given.items() if result.shares_with(it)}
    if not inputs:
        return {}
    whole = Encoder(careful=False)
    whole.node(value)
    shared: Shared = {}
    rest = Encoder(careful=False)
    for label, snapshot in inputs.items():
        for number, it in enumerate(objects_of(label)):
            # An object of several inputs is taken from the first: `overlap` covers the others.
            if id(it) in whole.seen and id(it) in snapshot.ids and id(it) not in rest.seen:
                rest.seen[id(it)] = -1
                shared.setdefault(label, []).extend((whole.seen[id(it)], number))
    # A view can be made again if the result also holds the input's array that it lies in.
    restorable = {
        id(memory.owner)
        for memory in whole.shared.values()
        if memory.whole is not None and id(whole.held[memory.whole]) in rest.seen
    }
    rest.node(value)
    memory = rest.memory.keys() - restorable
    own = {*map(id, rest.held), *memory, *map(id, rest.viewed)}
    for label, snapshot in inputs.items():
        if not (own.isdisjoint(snapshot.ids) and snapshot.viewed.isdisjoint(memory)):
            return label
    return shared


def overlap(inputs: dict[str, Snapshot]) -> str:
    """A digest of which objects the inputs have in common. Code can tell, as with `is`."""
    first: dict[int, tuple[str, int]] = {}
    repeats = []
    for label, snapshot in sorted(inputs.items()):
        others = (it for it in inputs.values() if it is not snapshot)
        if snapshot.order and any(not snapshot.ids.isdisjoint(it.ids) for it in others):
            for number, identity in enumerate(snapshot.order):
                if first.setdefault(identity, (label, number))[0] != label:
                    other = inputs[first[identity][0]]
                    # Two views of one array also differ in how far apart they start.
                    gap = snapshot.addresses.get(identity, 0), other.addresses.get(identity, 0)
                    apart = (gap[0] - gap[1],) if all(gap) and gap[0] != gap[1] else ()
                    repeats.append((label, number, first[identity], *apart))
    return sha256(ascii(repeats).encode()).hexdigest()


def stand_ins(shared: Shared, objects_of: ObjectsOf) -> dict[int, Any]:
    """The objects to put in the place of those that the stored result would make."""
    found: dict[int, Any] = {}
    for label, numbers in shared.items():
        objects = objects_of(label)
        found |= {
            at: objects[number] for at, number in zip(numbers[::2], numbers[1::2], strict=True)
        }
    return found
