"""A result that holds objects of the inputs, as a filtered list holds the rows that it kept.

Inputs with equal digests are walked in the same order, so such an object is known again by its
number. What is shared in any other way, as by a view of an array, cannot be restored.
"""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from ..code.references import Resolved
from ..values.encode import Walker
from ..values.snapshot import Snapshot

if TYPE_CHECKING:
    from .call import Call

# For each input: the number of an object in the result, then its number in that input, and so on.
Shared = dict[str, list[int]]


def _objects(call: Call, label: str) -> list[Any]:
    kind, _, name = label.partition(" ")
    if kind == "argument":
        return Snapshot(call.values[name], hold=True).objects
    watched = call.watched[name]
    return Snapshot(Resolved(watched.namespace, watched.chain), hold=True).objects


def find(call: Call, result: Snapshot) -> Shared | str:
    """Or else the input that it shares with in a way that cannot be restored."""
    inputs = {label: it for label, it in call.snapshots().items() if result.shares_with(it)}
    if not inputs:
        return {}
    held = Snapshot(call.value, hold=True).objects
    numbers = {id(it): number for number, it in enumerate(held)}
    shared: Shared = {}
    rest = Walker(careful=False)
    for label, snapshot in inputs.items():
        for number, it in enumerate(_objects(call, label)):
            if id(it) in numbers and id(it) in snapshot.ids:
                # Another run's inputs may be equal, and yet not overlap as these do.
                if id(it) in rest.seen:
                    return label
                rest.seen[id(it)] = -1
                shared.setdefault(label, []).extend((numbers[id(it)], number))
    rest.node(call.value)
    for label, snapshot in inputs.items():
        memory = {*rest.memory, *map(id, rest.viewed)}
        if not (memory.isdisjoint(snapshot.ids) and snapshot.viewed.isdisjoint(rest.memory)):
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
                    repeats.append((label, number, first[identity]))
    return sha256(ascii(repeats).encode()).hexdigest()


def stand_ins(call: Call, shared: Shared) -> dict[int, Any]:
    """The objects to put in the place of those that the stored result would make."""
    found: dict[int, Any] = {}
    for label, numbers in shared.items():
        objects = _objects(call, label)
        found |= {
            at: objects[number] for at, number in zip(numbers[::2], numbers[1::2], strict=True)
        }
    return found
