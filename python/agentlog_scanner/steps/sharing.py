"""A result that holds objects of the inputs, as a filtered list holds the rows that it kept.

Inputs with equal digests are walked in the same order, so such an object is known again by its
number. A view of an input's array can be restored only if the result holds that array too.
"""

from __future__ import annotations

from collections.abc import Callable
from hashlib import sha256
from itertools import count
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
    shared: Shared = {}
    taken: set[int] = set()
    for label, snapshot in inputs.items():
        # An object of several inputs is taken from the first: `overlap` covers the others.
        common = (snapshot.ids & result.numbers.keys()) - taken
        numbers = dict(zip(map(id, objects_of(label)), count())) if common else {}
        if not common <= numbers.keys():
            return label
        for identity in filter(common.__contains__, numbers):
            shared.setdefault(label, []).extend((result.numbers[identity], numbers[identity]))
        taken |= common
    if not result.memory and not result.viewed:
        return shared
    return _sharing_memory(value, result, inputs, taken) or shared


def _sharing_memory(
    value: Any, result: Snapshot, inputs: dict[str, Snapshot], taken: set[int]
) -> str | None:
    """An input whose memory `value` uses, other than through the objects that are `taken`."""
    rest = Encoder(careful=False)
    rest.seen = dict.fromkeys(taken, -1)
    rest.node(value)
    # A view can be made again if the result also holds the input's array that it lies in.
    restorable = {owner for owner, whole in result.wholes.items() if whole in taken}
    memory = rest.memory.keys() - restorable
    own = {*memory, *map(id, rest.viewed)}
    for label, snapshot in inputs.items():
        if not (own.isdisjoint(snapshot.ids) and snapshot.viewed.isdisjoint(memory)):
            return label
    return None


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
