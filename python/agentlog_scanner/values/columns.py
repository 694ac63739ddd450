"""Walks a long sequence column by column, so that the loops over its items run in C.

Items of several types are split by type. Dicts, lists and small objects are split into their
members, and each member is a column again. `docs/format.md` lists the nodes, and `column_reader`
reads them. Mutable objects are numbered a column at a time.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from itertools import chain, count, cycle, repeat
from math import isfinite
from operator import is_
from typing import Any

from .. import libraries
from . import cache, floats, instances, leaves, safe
from .text import Fragment
from .walker import ATOMS, MIN_COLUMN, Node, Walker

# Fewer containers than this are walked one by one.
_MIN_ROWS = 16
# Rows of equal length are split into columns up to this width, and are else laid end to end.
_MAX_WIDTH = 256
# About how long an item takes: to compare with a known one, to write, and to number.
_COMPARE_SECONDS, _WRITE_SECONDS, _NUMBER_SECONDS = 2e-8, 1e-7, 4e-7
# About what keeping an item alive costs in memory, besides its text.
_ITEM_BYTES = 64
_CONTAINERS = (list, tuple, set, frozenset, dict)
_MISSING = {"NAType": "pandas.NA", "NaTType": "pandas.NaT"}


class _Known:
    """A column of immutable items. It keeps them alive, so equal addresses mean equal data."""

    def __init__(self, items: list[Any], fragment: Fragment, pointers: bytes | None) -> None:
        self.items, self.fragment, self.pointers = items, fragment, pointers


def encode(walker: Walker, items: Sequence[Any], pointers: bytes | None = None) -> Node:
    """`pointers` are the addresses of the items, where those are at hand."""
    size = len(items)
    if size < MIN_COLUMN:
        return _column(walker, list(items))
    key = size, id(items[-1]), *map(id, items[:: size // 16])
    if known := cache.find(key):
        if pointers is not None and pointers == known.pointers:
            return known.fragment
        walker.expect(size * _COMPARE_SECONDS)
        if all(map(is_, items, known.items)):
            known.pointers = pointers or known.pointers
            return known.fragment
    walker.expect(size * _WRITE_SECONDS)
    own, walked = list(items), walker.walked
    node = _column(walker, own)
    if walker.walked != walked:
        return node
    fragment = node if type(node) is Fragment else Fragment(node)
    weight = 2 * len(fragment.text) + size * _ITEM_BYTES
    cache.keep(key, lambda: _Known(own, fragment, pointers), weight)
    return fragment


def _column(walker: Walker, items: list[Any]) -> Node:
    kinds = set(map(type, items))
    if kinds <= ATOMS:
        try:
            return Fragment(items)
        except ValueError:
            pass
    if len(kinds) > 1:
        return _split(items, list(map(type, items)), lambda _, part: encode(walker, part))
    [kind] = kinds
    if kind is float:
        return _floats(walker, items)
    if kind is int:
        return [{"$": "int", "value": hex(it)} if it.bit_length() > 2000 else it for it in items]
    if name := leaves.name_of(kind):
        return _leaves(walker, name, items)
    if kind.__name__ in _MISSING and kind.__module__.startswith("pandas"):
        return _repeated({"$": _MISSING[kind.__name__]}, items)
    if issubclass(kind, Enum) and len(items) >= _MIN_ROWS and _are_members(kind, items):
        ids = list(map(id, items))
        return _split(items, ids, lambda _, part: _repeated(walker.node(part[0]), part))
    if len(items) < _MIN_ROWS or not (kind in _CONTAINERS or _is_users_record(kind)):
        return _one_by_one(walker, items)
    if issubclass(kind, tuple | frozenset):
        return _rows(walker, kind, items)
    return _numbered(walker, items, lambda new: _rows(walker, kind, new))


def _one_by_one(walker: Walker, items: list[Any]) -> Node:
    return list(map(walker.node, items))


def _repeated(node: Node, items: list[Any]) -> Node:
    return {"$": "repeat", "count": len(items), "item": node}


def _are_members(kind: Any, items: list[Any]) -> bool:
    return set(map(id, kind.__members__.values())).issuperset(map(id, items))


def _is_users_record(kind: type) -> bool:
    """Whether it is a named tuple, or a class whose instances are nothing but their fields."""
    if not libraries.is_user_name(kind.__module__) or not safe.has_plain_fields(kind):
        return False
    is_named_tuple = issubclass(kind, tuple) and not kind.__dictoffset__
    return not hasattr(kind, "__del__") and (is_named_tuple or instances.is_read_by_fields(kind))


def _split(
    items: list[Any],
    labels: Sequence[Hashable],
    encode_part: Callable[[Any, list[Any]], Node],
    order: Sequence[Hashable] = (),
) -> Node:
    """One part for each label: first those in `order`, and then the rest as they appear."""
    parts: dict[Hashable, list[Any]] = {label: [] for label in dict.fromkeys([*order, *labels])}
    deque(map(list.append, map(parts.__getitem__, labels), items), 0)
    parts = {label: part for label, part in parts.items() if part}
    nodes = [encode_part(label, part) for label, part in parts.items()]
    if len(nodes) == 1:
        return nodes[0]
    letters = dict(zip(parts, map(chr, count(ord("0"))), strict=False))
    return {"$": "mixed", "from": "".join(map(letters.__getitem__, labels)), "parts": nodes}


def _floats(walker: Walker, items: list[float]) -> Node:
    """For floats of which some are not finite."""
    constants = {id(safe.find(name)): name for name in floats.CONSTANTS}
    labels = [isfinite(it) or constants.get(id(it)) or floats.to_bytes(it) for it in items]

    def encode_part(label: Any, part: list[float]) -> Node:
        if label is True:
            return Fragment(part)
        if node := floats.constant(part[0]):
            return _repeated(node, part)
        nan = {"$": "nan", "bits": label.hex()}
        return _numbered(walker, part, lambda new: {**_repeated(nan, new), "$": "nans"})

    return _split(items, labels, encode_part)


def _leaves(walker: Walker, name: str, items: list[Any]) -> Node:
    written = leaves.write(name, items)
    node = {"$": "leaves", "of": name, "items": written}
    if None not in written:
        return node
    node["items"] = [it for it in written if it is not None]
    unfit = list(map(is_, written, repeat(None)))
    return _split(
        items, unfit, lambda is_unfit, part: _one_by_one(walker, part) if is_unfit else node
    )


def _numbered(walker: Walker, items: list[Any], encode_new: Callable[[list[Any]], Node]) -> Node:
    """Numbers the objects that were not met before. The others become references."""
    walker.expect(len(items) * _NUMBER_SECONDS)
    walker.walked += 1
    ids, first = list(map(id, items)), len(walker.held)
    numbers = cache.of_ids(ids, first, lambda: dict(zip(ids, count(first))))
    seen = walker.seen
    if len(numbers) == len(items) and seen.keys().isdisjoint(numbers.keys()):
        # To copy a dict is far quicker than to add its entries to another.
        if len(seen) < len(numbers):
            walker.seen = numbers | seen
        else:
            seen |= numbers
        walker.held += items
        return encode_new(items)
    if numbers.keys() <= seen.keys():
        is_new = [False] * len(items)
    else:
        is_new = [id(it) not in seen and walker.remember(it) >= 0 for it in items]

    def encode_part(are_new: bool, part: list[Any]) -> Node:
        if are_new:
            return encode_new(part)
        return {"$": "refs", "to": list(map(walker.seen.__getitem__, map(id, part)))}

    return _split(items, is_new, encode_part, order=[True])


def _all_have_keys(rows: list[Any], names: list[Any]) -> bool:
    """Whether the keys of dicts of one length are these strings, in this order."""
    if set(map(type, names)) != {str}:
        return False
    if all(map(is_, chain.from_iterable(rows), cycle(names))):
        return True
    keys = list(chain.from_iterable(rows))
    return set(map(type, keys)) == {str} and keys == names * len(rows)


def _rows(walker: Walker, kind: type, rows: list[Any]) -> Node:
    node: Node = {"$": "rows", "count": len(rows), "kind": kind.__name__}
    if kind not in _CONTAINERS:
        node |= {"kind": "tuple" if issubclass(kind, tuple) else "object", "of": walker.node(kind)}
        if node["kind"] == "object":
            rows = instances.fields_of(kind, rows)
        else:
            rows = list(map(tuple, map(tuple.__iter__, rows)))
    has_keys = node["kind"] in ("dict", "object")
    lengths = list(map(len, rows))
    walker.expect(sum(lengths) * _COMPARE_SECONDS * 2)
    width = lengths[0]
    is_even = 0 < width <= _MAX_WIDTH and lengths.count(width) == len(rows)
    values = list(chain.from_iterable(map(dict.values, rows) if has_keys else rows))
    names = list(rows[0]) if has_keys else []
    if has_keys and is_even:
        is_even = _all_have_keys(rows, names)
    if is_even:
        node |= {"names": names} if has_keys else {}
        return node | {"columns": [encode(walker, values[at::width]) for at in range(width)]}
    node["lengths"] = lengths
    if has_keys:
        node["keys"] = encode(walker, list(chain.from_iterable(rows)))
    return node | {"values": encode(walker, values)}
