"""How a NumPy array lies in memory: its strides, and the memory that it shares with others.

Both show in results: a sum adds in the order of memory, `ravel` copies or does not, and a write to
one view changes the rest.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from .walker import Node, Refused, SharedMemory, Walker

if TYPE_CHECKING:
    from .decode import Reader

np: Any = sys.modules["numpy"]


def owners(array: Any) -> tuple[Any, Any]:
    """The last array in the chain of an array's bases, and the last object of any kind."""
    last_array = owner = array
    while True:
        base = owner.obj if type(owner) is memoryview else getattr(owner, "base", None)
        if base is None:
            return last_array, owner
        owner = base
        if isinstance(base, np.ndarray):
            last_array = base


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _extent(shape: Any, strides: Any, itemsize: int) -> tuple[int, int]:
    """Where an array's bytes start and end, counted from its first cell."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(it for it in reaches if it < 0), sum(it for it in reaches if it > 0) + itemsize


def strides(array: Any) -> dict[str, Any]:
    """The field that an array's node needs if its `order` does not tell its strides."""
    return {} if array.flags.forc else {"strides": array.strides}


def note(walker: Walker, array: Any, node: Node, number: int) -> None:
    """Notes the memory of the array with this number. Nodes that share any get `view`."""
    last_array, owner = owners(array)
    memory = walker.shared.get(id(last_array))
    if memory is None:
        walker.uses_memory(owner)
        memory = walker.shared[id(last_array)] = SharedMemory(last_array, owner, address(array))
    memory.arrays.append((array, node, number))
    if len(memory.arrays) == 2:
        _join(memory, *memory.arrays[0])
    if len(memory.arrays) > 1:
        _join(memory, array, node, number)


def _join(memory: SharedMemory, array: Any, node: Node, number: int) -> None:
    _, first, first_number = memory.arrays[0]
    offset = address(array) - memory.address
    low, high = (offset + it for it in _extent(array.shape, array.strides, array.itemsize))
    node["view"] = [first_number, offset]
    span = first.setdefault("span", {"low": low, "high": high, "whole": None})
    if low < span["low"] or high > span["high"]:
        span.update(low=min(low, span["low"]), high=max(high, span["high"]), whole=None)
    if span["whole"] is None and array.flags.forc and (low, high) == (span["low"], span["high"]):
        span["whole"] = number
    memory.whole = span["whole"]


def _view(memory: Any, offset: int, like: Any, steps: Any) -> Any:
    """A view of the flat array `memory`, with the shape and type of `like`."""
    low, high = _extent(like.shape, steps, like.itemsize)
    is_sound = offset + low >= 0 and offset + high <= memory.nbytes
    if like.dtype.hasobject or memory.dtype.hasobject:
        is_sound &= like.dtype == memory.dtype
        is_sound &= not any(it % like.itemsize for it in (offset, *steps))
    if not is_sound:
        raise Refused("it holds an array that does not fit its memory")
    if like.dtype.hasobject:
        return np.lib.stride_tricks.as_strided(memory[offset // like.itemsize :], like.shape, steps)
    return np.ndarray(like.shape, like.dtype, memory.view(np.uint8), offset, steps)


def _new_memory(size: int, like: Any) -> Any:
    if like.dtype.hasobject:
        return np.empty(size // like.itemsize, like.dtype)
    return np.zeros(size, np.uint8)


def with_strides(array: Any, steps: Any) -> Any:
    """A copy of a contiguous array that has these strides, or the array if there are none."""
    if steps is None:
        return array
    low, high = _extent(array.shape, steps, array.itemsize)
    copy = _view(_new_memory(high - low, array), -low, array, steps)
    copy[...] = array
    return copy


class Rebuilt:
    """The memory that several rebuilt arrays share."""

    def __init__(self, reader: Reader, span: Node, like: Any) -> None:
        self.low = span["low"]
        given = reader.stand_ins.get(span["whole"])
        # Views of an array that exists already are made of its memory, which they leave as it is.
        self.is_given = given is not None
        if given is None:
            self.memory = _new_memory(span["high"] - self.low, like)
        elif type(given) is np.ndarray and given.flags.forc:
            self.memory = given.ravel("K")
        else:
            raise Refused("it holds a view of an input that has changed")
        self.stood_in: set[bool] = set()


def place(reader: Reader, array: Any, node: Node, number: int) -> Any:
    """Lays out the contiguous `array`, which has this number, as its node says."""
    if "view" not in node:
        return with_strides(array, node.get("strides"))
    first, offset = node["view"]
    if "span" in node:
        reader.shared[first] = Rebuilt(reader, node["span"], array)
    shared: Rebuilt = reader.shared[first]
    shared.stood_in.add(number in reader.stand_ins)
    if len(shared.stood_in) > 1 and not shared.is_given:
        raise Refused("it holds a view of an input")
    if number in reader.stand_ins:
        return with_strides(array, node.get("strides"))
    view = _view(shared.memory, offset - shared.low, array, node.get("strides", array.strides))
    if not shared.is_given:
        view[...] = array
    return view
