"""Tells in a few microseconds whether nested containers still hold the very objects they held."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from itertools import chain
from operator import is_

_SEQUENCES = (list, set, deque)


def is_container(value: object) -> bool:
    return type(value) in _SEQUENCES or issubclass(type(value), dict)


class Contents:
    """The objects in `value`, and in the dicts, lists, sets and tuples inside it, at one moment."""

    def __init__(self, value: object) -> None:
        # Each shows what its container holds at the time that it is read.
        self._views: list[Collection[object]] = []
        pending, seen = [value], set()
        while pending:
            item = pending.pop()
            if type(item) is tuple:
                pending += item
            elif is_container(item) and id(item) not in seen:
                seen.add(id(item))
                is_dict = isinstance(item, dict)
                self._views += [dict.keys(item), dict.values(item)] if is_dict else [item]  # type: ignore[arg-type,list-item]
                pending += self._views[-1]
        self._sizes = list(map(len, self._views))
        self._items = list(chain.from_iterable(self._views))

    def is_unchanged(self) -> bool:
        if list(map(len, self._views)) != self._sizes:
            return False
        return all(map(is_, chain.from_iterable(self._views), self._items))
