"""pandas' frames, series and indexes, column by column. `blocks` adds how they lie in memory."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import arrays, blocks, safe, views
from .encode import codec
from .walker import Node, Walker, members

if TYPE_CHECKING:
    from .decode import Reader

pd: Any = sys.modules["pandas"]
np: Any = arrays.np
# What holds the memory of some columns, by id.
Owners = dict[int, object]


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    if value is pd.NA:
        return {"$": "pandas.NA"}
    if isinstance(value, pd.Index):
        walker.remember(value)
        return {**_index(walker, value), "alone": True}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        walker.remember(value)
        owners: Owners = {}
        data = _column(walker, value, owners)
        for owner in owners.values():
            walker.uses_memory(owner)
        return {"$": "pandas.array", "data": data}
    if kind is not pd.DataFrame and kind is not pd.Series:
        is_lazy = kind.__module__.startswith(
            ("pandas.io", "pandas.core.groupby", "pandas.core.win")
        )
        return walker.opaque(value, kind.__module__.startswith("pandas.io")) if is_lazy else None
    return _table(walker, value)


def _table(walker: Walker, table: Any) -> Node:
    number = walker.remember(table)
    is_frame = type(table) is pd.DataFrame
    labels = _index(walker, table.columns) if is_frame else walker.node(table.name)
    owners: Owners = {}
    if is_frame:
        wide = _wide_blocks(walker, table, owners)
        data = [
            wide[at]() if at in wide else _column(walker, table._get_column_array(at), owners)
            for at in range(table.shape[1])
        ]
    else:
        data = [_column(walker, table._values, owners)]
    if safe.pandas_views_share_writes():
        for owner in owners.values():
            walker.uses_memory(owner)
    else:
        # With copy on write, frames never change one another, but `to_numpy()` is still a view.
        walker.viewed += owners.values()
    extra = {k: v for k, v in vars(table).items() if not k.startswith("_") and k not in _ACCESSORS}
    return {
        "$": f"pandas.{type(table).__name__}",
        "rows": len(table),
        "names": list(map(str, table.columns.tolist() if is_frame else [table.name])),
        "labels": labels,
        "data": data,
        "index": _index(walker, table.index),
        "attrs": walker.node(table.attrs),
        "extra": members(walker, extra),
        "duplicates": table.flags.allows_duplicate_labels,
        "axes": [_identity(walker, axis) for axis in table.axes],
        "blocks": blocks.describe(table),
        "objects": len(walker.held) - number,
    }


_WIDE = 8
_ACCESSORS = ("str", "dt", "cat", "plot", "sparse")


def _wide_blocks(walker: Walker, frame: Any, owners: Owners) -> dict[int, Callable[[], Node]]:
    """For each column in a block of many columns of numbers, by position: what gives its node."""
    found: dict[int, Callable[[], Node]] = {}
    for block in frame._mgr.blocks:
        grid = block.values
        if type(grid) is np.ndarray and len(grid) >= _WIDE and grid.size and grid.flags.forc:
            owner = views.owners(grid)[1]
            if grid.dtype.kind in "biufc" and type(owner).__name__ != "mmap":
                owners[id(owner)] = owner
                found.update(
                    zip(block.mgr_locs.as_array.tolist(), arrays.rows(walker, grid), strict=True)
                )
    return found


def _identity(walker: Walker, index: Any) -> int | None:
    """Numbers an index inside a frame, since frames share indexes and their names can be changed.

    For an index that was met before, gives the number that it has.
    """
    if id(index) in walker.seen:
        return walker.seen[id(index)]
    walker.remember(index)
    return None


def _index(walker: Walker, index: Any) -> Node:
    node = {"$": "pandas.index", "names": walker.nodes(list(index.names))}
    if type(index) is pd.RangeIndex:
        return {**node, "range": [index.start, index.stop, index.step]}
    if type(index) is pd.MultiIndex:
        levels = [_index(walker, level) for level in index.levels]
        codes = [arrays.cells(walker, codes) for codes in index.codes]
        return {**node, "levels": levels, "codes": codes}
    frequency = index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return {**node, "freq": walker.node(frequency), "data": _column(walker, index._data, None)}


def _column(walker: Walker, column: Any, owners: Owners | None) -> Node:
    """Adds to `owners`, which is None for an index: nothing writes to that."""

    def cells(array: Any, shown: Any = None) -> Node:
        if owners is not None and array.size:
            owner = views.owners(array)[1]
            if type(owner).__name__ == "mmap" and safe.pandas_views_share_writes():
                return walker.opaque(owner)
            owners[id(owner)] = owner
        return arrays.cells(walker, array if shown is None else shown)

    kind = type(column).__name__
    if kind == "ndarray":
        return cells(column)
    dtype = column.dtype
    if kind in ("DatetimeArray", "TimedeltaArray"):
        zone = walker.node(getattr(column, "tz", None))
        return {"$": "times", "zone": zone, "data": cells(column._ndarray)}
    if kind == "PeriodArray":
        return {"$": "periods", "dtype": str(dtype), "data": cells(column._ndarray)}
    if kind == "Categorical":
        levels = _index(walker, dtype.categories)
        return {
            "$": "categories",
            "of": levels,
            "identity": _identity(walker, dtype.categories),
            "ordered": dtype.ordered,
            "data": cells(column._codes),
        }
    if kind == "IntervalArray":
        sides = [_column(walker, side, owners) for side in (column._left, column._right)]
        return {"$": "intervals", "closed": column.closed, "sides": sides}
    if kind in ("IntegerArray", "FloatingArray", "BooleanArray"):
        mask, data = column._mask, column._data
        layout = {} if owners is None else views.strides(data)
        shown = np.where(mask, data.dtype.type(0), data) if mask.any() else data
        return {
            "$": "masked",
            "class": kind,
            "mask": cells(mask),
            "data": cells(data, shown) | layout,
        }
    if hasattr(column, "_pa_array"):
        data = codec("pyarrow").column(walker, column._pa_array)
        if owners is not None and column._pa_array.num_chunks != 1:
            data = {**data, "chunks": list(map(len, column._pa_array.chunks))}
    elif isinstance(dtype, pd.StringDtype):
        data = cells(column._ndarray)
    else:
        return {"$": "other", "data": walker.opaque(column)}
    if not isinstance(dtype, pd.StringDtype):
        return {"$": "arrow", "data": data}
    return {"$": "text", "storage": dtype.storage, "nan": dtype.na_value is not pd.NA, "data": data}


def _read_index(reader: Reader, node: Node) -> Any:
    names = reader.values(node["names"])
    if "range" in node:
        return pd.RangeIndex(*node["range"], name=names[0])
    if "levels" in node:
        levels = [_read_index(reader, level) for level in node["levels"]]
        codes = [arrays.read_cells(reader, codes) for codes in node["codes"]]
        return pd.MultiIndex(levels, codes, names=names)
    frequency, data = reader.value(node["freq"]), _read_column(reader, node["data"])
    index = pd.Index(data, dtype=data.dtype, name=names[0], tupleize_cols=False)
    return index if frequency is None else type(index)(index, freq=frequency)


def _read_column(reader: Reader, node: Node) -> Any:
    kind = node["$"]
    if kind == "numpy.array":
        return views.with_strides(arrays.read_cells(reader, node), node.get("strides"))
    if kind.startswith("pyarrow"):
        __import__("pyarrow")
        return codec("pyarrow").read_chunked(reader, node)
    if kind == "intervals":
        left, right = (_read_column(reader, side) for side in node["sides"])
        return pd.arrays.IntervalArray.from_arrays(left, right, closed=node["closed"])
    if kind == "times":
        zone, data = reader.value(node["zone"]), pd.array(_read_column(reader, node["data"]))
        return data if zone is None else data.tz_localize("UTC").tz_convert(zone)
    if kind == "categories":
        levels = _read_index(reader, node["of"])
        if "identity" in node:
            levels = _identified(reader, levels, node["identity"])
        dtype = pd.CategoricalDtype(levels, node["ordered"])
        return pd.Categorical.from_codes(_read_column(reader, node["data"]), dtype=dtype)
    if kind == "masked":
        mask = _read_column(reader, node["mask"])
        classes = {
            it: getattr(pd.arrays, it) for it in ("IntegerArray", "FloatingArray", "BooleanArray")
        }
        return classes[node["class"]](_read_column(reader, node["data"]), mask)
    data = _read_column(reader, node["data"])
    if kind == "periods":
        return pd.arrays.PeriodArray(data, dtype=pd.api.types.pandas_dtype(node["dtype"]))
    if kind == "arrow":
        return pd.arrays.ArrowExtensionArray(data)
    missing = {"na_value": np.nan} if node["nan"] else {}
    return pd.array(data, dtype=pd.StringDtype(node["storage"], **missing))


def _identified(reader: Reader, index: Any, identity: int | None) -> Any:
    return reader.numbered(index) if identity is None else reader.object_numbered(identity)


def _read_table(reader: Reader, kind: str, node: Node) -> Any:
    is_frame = kind == "DataFrame"
    labels = _read_index(reader, node["labels"]) if is_frame else reader.value(node["labels"])
    columns = [_read_column(reader, column) for column in node["data"]]
    index = _read_index(reader, node["index"])
    axes = [index, labels] if is_frame else [index]
    # An earlier version numbered neither a frame's `attrs` nor its axes.
    attrs = reader.value(node["attrs"]) if "axes" in node else reader.members(node["attrs"])
    extra = reader.members(node["extra"])
    for position, identity in enumerate(node.get("axes", ())):
        axes[position] = _identified(reader, axes[position], identity)
    table = blocks.assemble(columns, axes, node.get("blocks"))
    if not is_frame:
        table.name = labels
    table._attrs = attrs
    vars(table).update(extra)
    table.flags.allows_duplicate_labels = node["duplicates"]
    return table


def decode(reader: Reader, kind: str, node: Node) -> Any:
    if kind in ("NA", "NaT"):
        return getattr(pd, kind)
    if kind == "index":
        return reader.remembered(lambda: _read_index(reader, node))
    if kind == "array":
        return reader.remembered(lambda: _read_column(reader, node["data"]))
    return reader.remembered(lambda: _read_table(reader, kind, node))
