"""A result that holds objects of the inputs, as a filtered list holds the rows that it kept.

Inputs with equal digests are walked in the same order, so such an object is known again by its
number. A view of an input's array can be restored only if the result holds that array too.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from hashlib import sha256
from itertools import combinations, count, repeat
from typing import Any

from ..values import allowance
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
    with allowance.Timer(value):
        return _find(value, result, given, objects_of)


def _find(
    value: Any, result: Snapshot, given: dict[str, Snapshot], objects_of: ObjectsOf
) -> Shared | str:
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
    labels = sorted(label for label, snapshot in inputs.items() if snapshot.order)
    with allowance.Timer(inputs):
        repeats = [
            _repeats(label, inputs[label], earlier, inputs[earlier])
            for earlier, label in combinations(labels, 2)
        ]
        return sha256(ascii([it for it in repeats if it]).encode()).hexdigest()


def _repeats(label: str, snapshot: Snapshot, earlier_label: str, earlier: Snapshot) -> str:
    """A digest of where in each of two inputs their common objects are. Empty if there are none."""
    if snapshot.ids.isdisjoint(earlier.ids) or snapshot.ids.isdisjoint(earlier.order):
        return ""
    places = dict(zip(earlier.order, count()))
    found = array("q", map(places.get, snapshot.order, repeat(-1)))
    # Two views of one array also differ in how far apart they start.
    gaps = [
        address - earlier.addresses[owner]
        for owner, address in snapshot.addresses.items()
        if owner in earlier.addresses
    ]
    return f"{label} {earlier_label} {gaps} {sha256(found).hexdigest()}"


def stand_ins(shared: Shared, objects_of: ObjectsOf) -> dict[int, Any]:
    """The objects to put in the place of those that the stored result would make."""
    found: dict[int, Any] = {}
    for label, numbers in shared.items():
        objects = objects_of(label)
        found |= {
            at: objects[number] for at, number in zip(numbers[::2], numbers[1::2], strict=True)
        }
    return found
