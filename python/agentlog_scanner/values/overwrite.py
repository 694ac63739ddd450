"""Changes an object in place, by exchanging its contents with those of a rebuilt copy.

A second exchange undoes the first. An object of a kind that is not known here is left as it is, so
the caller has to check the outcome against a digest.
"""

from __future__ import annotations

import sys
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from . import generators, safe


def exchange(first: Any, second: Any) -> None:
    """Gives each of two objects of one class the contents of the other, one level deep."""
    kind = type(first)
    if kind is not type(second):
        return
    if kind.__module__.startswith("pandas"):
        return _exchange_pandas(first, second)
    if kind is safe.find("numpy:ndarray"):
        return _exchange_arrays(first, second)
    if kind.__name__ in ("Random", "RandomState", "Generator") and not safe.has_plain_fields(kind):
        states = [generators.state_text(it) for it in (first, second)]
        generators.set_state(first, states[1])
        return generators.set_state(second, states[0])
    _exchange_items(first, second)
    return _exchange_fields(first, second)


def _exchange_items(first: Any, second: Any) -> None:
    """By the methods of the built-in class, so that none of the user's code runs.

    A container keeps its structure if it can, since a loop may be going through it.
    """
    containers = (safe.find("collections:OrderedDict"), dict, list, deque, bytearray)
    base: Any = next((it for it in type(first).__mro__ if it in containers), None)
    if base is None:
        return
    is_mapping = issubclass(base, dict)
    items = [list(base.values(it) if is_mapping else base.__iter__(it)) for it in (first, second)]
    keys = [list(base.__iter__(it) if is_mapping else range(len(it))) for it in (first, second)]
    if len(keys[0]) == len(keys[1]) and all(map(_is_same, *keys)):
        for key, old, new in zip(keys[0], *items, strict=True):
            if not _is_same(old, new):
                base.__setitem__(first, key, new)
                base.__setitem__(second, key, old)
        return
    for container, new_keys, new_items in zip((second, first), keys, items, strict=True):
        base.clear(container)
        if is_mapping:
            for key, item in zip(new_keys, new_items, strict=True):
                base.__setitem__(container, key, item)
        else:
            base.extend(container, new_items)


def _is_same(first: Any, second: Any) -> bool:
    """Whether they are one object, or equal values that cannot be told apart."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second
    if issubclass(kind, tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    is_number = kind.__module__ == "numpy" and kind.__name__ != "ndarray"
    is_value = kind in (str, int, bytes, float, frozenset) or is_number or safe.is_immutable(kind)
    return is_value and first == second and (kind in (str, int) or repr(first) == repr(second))


def _exchange_fields(first: Any, second: Any) -> None:
    if type(first).__dictoffset__:
        _exchange_items(*(object.__getattribute__(it, "__dict__") for it in (first, second)))
    if not safe.has_plain_fields(type(first)):
        return
    for _, slot in safe.slots(type(first)):
        values = [_slot_value(slot, it) for it in (first, second)]
        for owner, old, new in ((first, *values), (second, *values[::-1])):
            if new:
                slot.__set__(owner, new[0])
            elif old:
                slot.__delete__(owner)


def _slot_value(slot: Any, owner: object) -> list[Any]:
    """Empty if the slot is not set."""
    try:
        return [slot.__get__(owner)]
    except AttributeError:
        return []


def _exchange_arrays(first: Any, second: Any) -> None:
    is_alike = (first.shape, first.dtype) == (second.shape, second.dtype)
    if is_alike and first.flags.writeable and second.flags.writeable:
        kept = first.copy()
        first[...], second[...] = second, kept


def _exchange_pandas(first: Any, second: Any) -> None:
    if isinstance(first, safe.find("pandas:Index")):
        if first.names != second.names:
            first.names, second.names = list(second.names), list(first.names)
    elif hasattr(type(first), "_get_block_manager_axis"):
        for field in vars(first).keys() & vars(second).keys() & {"_mgr", "_attrs", "_name"}:
            vars(first)[field], vars(second)[field] = vars(second)[field], vars(first)[field]
        for table in (first, second):
            vars(table).get("_item_cache", {}).clear()


def is_viewed(table: Any) -> bool:
    """Whether `table` is a frame or series whose memory something else can see or change.

    An exchange gives it other memory, so whatever views the old would miss the change.
    """
    kind = type(table)
    if not kind.__module__.startswith("pandas") or not hasattr(kind, "_get_block_manager_axis"):
        return False
    if safe.pandas_views_share_writes():
        return _shares_a_part(table)
    return any(array.base is None for array in _held_elsewhere(*_arrays_of(table)))


def _held_elsewhere(parts: list[Any], known_references: Counter[int]) -> list[Any]:
    """Those of `parts` that have more references than the known ones and that of this list."""
    # An object that nothing else refers to shows how many references the counting itself adds.
    parts.append(object())
    *counts, unused = [sys.getrefcount(it) for it in parts]
    counted = zip(parts[:-1], counts, strict=True)
    return [part for part, count in counted if count - unused > known_references[id(part)]]


def _shares_a_part(table: Any) -> bool:
    """Whether anything but `table` refers to its block manager, its blocks or their arrays."""
    parts, own_references = _parts_of(table)
    # An extension array whose memory is not among the parts could have views that are not counted.
    extension_array = safe.find("pandas:api.extensions.ExtensionArray")
    if any(isinstance(it, extension_array) and not _inner_arrays(it) for it in parts):
        return True
    return bool(_held_elsewhere(parts, own_references))


def _parts_of(table: Any) -> tuple[list[Any], Counter[int]]:
    """The block manager, blocks and arrays of `table`, and by id how often it refers to each."""
    parts = [table._mgr, *table._mgr.blocks]
    arrays, references = _arrays_behind(table._mgr.blocks)
    references.update(map(id, parts))
    return parts + arrays, references


def _arrays_of(table: Any) -> tuple[list[Any], Counter[int]]:
    """The arrays behind `table`, and by id how many of the references to each are pandas' own.

    Other frames that use its memory do not count: pandas 3 copies before it changes any of them.
    """
    blocks = {id(block): block for block in table._mgr.blocks}
    for block in table._mgr.blocks:
        others = (it() for it in getattr(getattr(block, "refs", None), "referenced_blocks", ()))
        blocks |= {id(it): it for it in others if hasattr(it, "mgr_locs")}
    arrays, references = _arrays_behind(blocks.values())
    return [it for it in arrays if type(it) is safe.find("numpy:ndarray")], references


def _arrays_behind(blocks: Iterable[Any]) -> tuple[list[Any], Counter[int]]:
    """The arrays and extension arrays of `blocks`, and by id how often they refer to each."""
    seen, references = {}, Counter[int]()
    pending = [block.values for block in blocks]
    while pending:
        data = pending.pop()
        references[id(data)] += 1
        if id(data) not in seen:
            seen[id(data)] = data
            pending += _inner_arrays(data)
    return list(seen.values()), references


def _inner_arrays(data: Any) -> list[Any]:
    """The arrays that hold the memory of an array or an extension array."""
    ndarray = safe.find("numpy:ndarray")
    fields = ("base",) if type(data) is ndarray else ("_ndarray", "_data", "_mask")
    inner = (getattr(data, field, None) for field in fields)
    return [it for it in inner if type(it) is ndarray]
