"""Rebuilds the items of a long sequence from the nodes that `columns` makes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from typing import Any, Protocol

from . import floats, instances, leaves, safe
from .walker import Node, Refused


class Reader(Protocol):
    """What is needed here of `decode.Reader`, which documents each method."""

    def value(self, node: Node) -> Any: ...
    def values(self, nodes: list[Node]) -> list[Any]: ...
    def all_numbered(self, made: list[Any], fill: Callable[[], object]) -> list[Any]: ...
    def object_numbered(self, number: int) -> Any: ...
    def find(self, node: Node) -> Any: ...


_FILL: dict[str, tuple[type, Callable[[Any, Any], None]]] = {
    "list": (list, list.extend),
    "set": (set, set.update),
    "dict": (dict, dict.update),
}


def read(reader: Reader, node: Node) -> list[Any]:
    kind = node["$"]
    if kind == "mixed":
        parts = {chr(ord("0") + at): iter(reader.values(it)) for at, it in enumerate(node["parts"])}
        return list(map(next, map(parts.__getitem__, node["from"])))
    if kind == "leaves":
        return leaves.read(node["of"], node["items"])
    if kind == "repeat":
        return [reader.value(node["item"])] * int(node["count"])
    if kind == "refs":
        return list(map(reader.object_numbered, node["to"]))
    if kind == "nans":
        made = list(map(floats.from_bits, repeat(node["item"]["bits"], node["count"])))
        return reader.all_numbered(made, lambda: None)
    return _rows(reader, node)


def _members(reader: Reader, node: Node) -> Iterator[Any]:
    """For each row, its items, or its pairs of key and value."""
    if "columns" in node:
        rows = zip(*map(reader.values, node["columns"]), strict=True)
        return map(zip, repeat(node["names"]), rows) if "names" in node else rows
    keys = reader.values(node["keys"]) if "keys" in node else None
    values = reader.values(node["values"])
    flat = iter(values) if keys is None else zip(keys, values, strict=True)
    return map(islice, repeat(flat), node["lengths"])


def _rows(reader: Reader, node: Node) -> list[Any]:
    name, rows = node["kind"], range(node["count"])
    if name in _FILL:
        container, fill = _FILL[name]
        made = [container() for _ in rows]
        return reader.all_numbered(made, lambda: deque(map(fill, made, _members(reader, node)), 0))
    if "of" not in node:
        return list(map(tuple if name == "tuple" else frozenset, _members(reader, node)))
    kind = reader.find(node["of"])
    if not safe.has_plain_fields(kind) or kind.__module__.startswith("scipy"):
        raise Refused(f"it holds rows of {kind.__qualname__}")
    if name == "tuple":
        return list(map(tuple.__new__, repeat(kind), _members(reader, node)))
    made = [object.__new__(kind) for _ in rows]
    return reader.all_numbered(
        made, lambda: instances.fill(kind, made, list(map(dict, _members(reader, node))))
    )
