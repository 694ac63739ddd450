"""Polars' frames and series. A lazy frame reads its inputs later, and so is opaque."""

from __future__ import annotations

import io
import sys
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from . import cache
from .text import Fragment
from .walker import MIN_COLUMN, Node, Walker

if TYPE_CHECKING:
    from .decode import Reader

pl: Any = sys.modules["polars"]
_NUMBERS = {
    f"{kind}{bits}": f"<{kind[0].lower()}{bits // 8}"
    for kind in ("Int", "UInt")
    for bits in (8, 16, 32, 64)
}
_NUMBERS |= {"Float32": "<f4", "Float64": "<f8"}
_PLAIN = {*_NUMBERS, "String", "Boolean"}
# About how long a cell takes to become a Python object.
_ITEM_SECONDS = 1e-7


def encode(walker: Walker, value: Any) -> Node | None:
    if type(value) is pl.LazyFrame:
        return walker.opaque(value, is_stateful=False)
    if type(value) is pl.Expr:
        walker.unrestorable = "it holds an expression"
        # It names a function of the user's, but does not say what that does.
        if "python" in str(value) or "map" in str(value):
            return walker.opaque(value, is_stateful=False)
    if type(value) is not pl.DataFrame and type(value) is not pl.Series:
        return None
    walker.remember(value)
    columns = value.get_columns() if type(value) is pl.DataFrame else [value]
    return {
        "$": f"polars.{type(value).__name__}",
        "rows": len(value),
        "names": [column.name for column in columns],
        "data": [_column(walker, column) | _layout(column) for column in columns],
    }


def _layout(column: Any) -> dict[str, Any]:
    """Sums follow a column's chunks, and joins and searches trust its flag for being sorted."""
    chunks, flags = column.chunk_lengths(), column.flags
    layout = {"chunks": chunks} if len(chunks) > 1 else {}
    if flags["SORTED_ASC"] or flags["SORTED_DESC"]:
        layout["descending"] = flags["SORTED_DESC"]
    return layout


def _laid_out(column: Any, node: Node) -> Any:
    if "chunks" in node:
        starts = accumulate(node["chunks"], initial=0)
        column = pl.concat(list(map(column.slice, starts, node["chunks"])), rechunk=False)
    return column.set_sorted(descending=node["descending"]) if "descending" in node else column


def _column(walker: Walker, column: Any) -> Node:
    kind = str(column.dtype)
    if kind in _NUMBERS and not column.null_count() and "numpy" in sys.modules:
        data = walker.buffer(column.to_numpy().ravel())
        return {"$": "polars.numbers", "type": kind, "dtype": _NUMBERS[kind], "buffer": data}
    if kind in _NUMBERS and not column.null_count():
        from array import array

        codes = dict(zip(_NUMBERS, "bhiqBHIQfd", strict=True))
        data = walker.buffer(array(codes[kind], column.to_list()))
        return {"$": "polars.numbers", "type": kind, "dtype": _NUMBERS[kind], "buffer": data}
    if kind in _PLAIN:
        return {"$": "polars.items", "type": kind, "items": _items(walker, column)}
    if "Object" in kind:
        return walker.opaque(column)
    stream = io.BytesIO()
    column.rechunk().to_frame("").write_ipc_stream(stream, compat_level=pl.CompatLevel.oldest())
    return {"$": "polars.ipc", "type": kind, "buffer": walker.buffer(stream.getvalue())}


def _items(walker: Walker, column: Any) -> Node:
    """A clone shares a column's memory until either is changed, so it costs little to keep."""
    if len(column) < MIN_COLUMN:
        return walker.nodes(column.to_list())
    compared = column.clone()
    if column.dtype.is_float():
        # 0.0 and -0.0 are equal, but their inverses are not.
        compared = compared.append(1 / column)
    key = "polars", column.name, str(column.dtype), len(column), compared[0], compared[-1]
    known = cache.find(key)
    if known and known[0].equals(compared):
        return known[1]
    walker.expect(len(column) * _ITEM_SECONDS)
    items = walker.nodes(column.to_list())
    if type(items) is Fragment:
        cache.keep(key, lambda: (compared, items), 2 * len(items.text))
    return items


def _read_column(reader: Reader, name: str, node: Node) -> Any:
    if node["$"] == "polars.ipc":
        stream = io.BytesIO(reader.buffers[node["buffer"]])
        return pl.read_ipc_stream(stream).to_series().alias(name)
    dtype = {kind: getattr(pl, kind) for kind in _PLAIN}[node["type"]]
    if node["$"] == "polars.items":
        return pl.Series(name, reader.values(node["items"]), dtype)
    data: Any = reader.buffers[node["buffer"]]
    if "numpy" in sys.modules:
        return pl.Series(name, sys.modules["numpy"].frombuffer(data, node["dtype"]).copy())
    codes = dict(zip(_NUMBERS, "bhiqBHIQfd", strict=True))
    return pl.Series(name, data.cast(codes[node["type"]]).tolist(), dtype)


def decode(reader: Reader, kind: str, node: Node) -> Any:
    def make() -> Any:
        named = zip(node["names"], node["data"], strict=True)
        columns = [_laid_out(_read_column(reader, name, data), data) for name, data in named]
        return pl.DataFrame(columns) if kind == "DataFrame" else columns[0]

    return reader.remembered(make)
