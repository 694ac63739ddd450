"""Remembers the digests of large data, since the same value is hashed at almost every step.

An entry is used only after all of the data was compared with the entry's own copy, which is several
times quicker than hashing. The cache never refers to a mutable object of the script's.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from hashlib import sha256
from typing import Any, TypeVar

T = TypeVar("T")

CAPACITY = 256 << 20
# Less than this is hashed as quickly as it is looked up.
MIN_BYTES = 1 << 15
_MIN_IDS = 2000
# About what an id takes in a list and in a hash table.
_ID_BYTES = 100
# What an entry weighs besides its data.
_OVERHEAD = 1 << 12


class _Entry:
    def __init__(self, content: Any, weight: int, used: int) -> None:
        self.content, self.weight, self.used = content, weight, used


class _Cache:
    def __init__(self) -> None:
        # From the least recently used on.
        self.entries: dict[Hashable, _Entry] = {}
        self.weight = 0
        # How many bytes have been asked for or offered. It serves as the clock.
        self.traffic = 0

    def find(self, key: Hashable) -> Any:
        entry = self.entries.pop(key, None)
        if entry is None:
            return None
        self.traffic += entry.weight
        self.entries[key], entry.used = entry, self.traffic
        return entry.content

    def keep(self, key: Hashable, make: Callable[[], Any], weight: int) -> None:
        """Keeps what `make` gives, if there is room.

        Only idle entries give way, so that more data than fits does not evict itself.
        """
        weight += _OVERHEAD
        self.traffic += weight
        self._drop(key)
        while self.entries and weight <= CAPACITY < self.weight + weight:
            oldest = next(iter(self.entries))
            if self.traffic - self.entries[oldest].used < 2 * CAPACITY:
                return
            self._drop(oldest)
        if self.weight + weight <= CAPACITY:
            self.entries[key] = _Entry(make(), weight, self.traffic)
            self.weight += weight

    def _drop(self, key: Hashable) -> None:
        if entry := self.entries.pop(key, None):
            self.weight -= entry.weight


_cache = _Cache()
find, keep = _cache.find, _cache.keep


def derived(data: memoryview, purpose: Hashable, derive: Callable[[], T]) -> T:
    """What `derive` gives, which must depend on nothing but these bytes and the `purpose`."""
    size = len(data)
    if size < MIN_BYTES:
        return derive()
    key = purpose, size, sha256(bytes(data[:: size // 251 | 1]) + data[:64] + data[-64:]).digest()
    known = find(key)
    # A bytearray compares by `memcmp`, and a memoryview item by item.
    if known and known[0] == data:
        result: T = known[1]
        return result
    result = derive()
    if known is None:
        # Data is copied only once it has been met twice.
        keep(key, tuple, 0)
    else:
        keep(key, lambda: (bytearray(data), result), size)
    return result


def of_ids(ids: list[int], purpose: Hashable, derive: Callable[[], T]) -> T:
    """What `derive` gives, which must depend on nothing but these numbers and the `purpose`."""
    if len(ids) < _MIN_IDS:
        return derive()
    key = purpose, len(ids), *ids[:: len(ids) // 16]
    known = find(key)
    if not known or known[0] != ids:
        known = ids, derive()
        keep(key, lambda: known, len(ids) * _ID_BYTES)
    result: T = known[1]
    return result
