"""pandas' frames, series and indexes, column by column, so that block layout does not count."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from . import arrays
from .encode import codec
from .walker import Node, Walker, members

if TYPE_CHECKING:
    from .decode import Reader

pd: Any = sys.modules["pandas"]
np: Any = arrays.np


def _views_share_writes() -> bool:
    return int(pd.__version__.partition(".")[0]) < 3 and not pd.options.mode.copy_on_write


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    if value is pd.NA:
        return {"$": "pandas.NA"}
    if isinstance(value, pd.Index):
        walker.remember(value)
        return {**_index(walker, value), "alone": True}
    if isinstance(value, pd.api.extensions.ExtensionArray):
        walker.remember(value)
        return {"$": "pandas.array", "data": _column(walker, value, True)}
    if kind is not pd.DataFrame and kind is not pd.Series:
        is_lazy = kind.__module__.startswith(
            ("pandas.io", "pandas.core.groupby", "pandas.core.win")
        )
        return walker.opaque(value, kind.__module__.startswith("pandas.io")) if is_lazy else None
    walker.remember(value)
    if kind is pd.Series:
        labels, columns = walker.node(value.name), [value._values]
    else:
        labels = _index(walker, value.columns)
        columns = [value._get_column_array(index) for index in range(value.shape[1])]
    # Columns of one block share its memory, and that is no alias.
    problem, shared = walker.unrestorable, _views_share_writes()
    earlier, walker.memory = walker.memory, {}
    data = [_column(walker, column, shared) for column in columns]
    if walker.unrestorable == "its arrays share memory":
        walker.unrestorable = problem
    own, walker.memory = walker.memory, earlier
    for owner in own.values():
        walker.uses_memory(owner)
    if not shared:
        _note_buffers(walker, columns)
    extra = {k: v for k, v in vars(value).items() if not k.startswith("_") and k not in _ACCESSORS}
    return {
        "$": f"pandas.{kind.__name__}",
        "rows": len(value),
        "names": [str(it) for it in (value.columns if kind is pd.DataFrame else [value.name])],
        "labels": labels,
        "data": data,
        "index": _index(walker, value.index),
        "attrs": members(walker, value.attrs),
        "extra": members(walker, extra),
        "duplicates": value.flags.allows_duplicate_labels,
    }


_ACCESSORS = ("str", "dt", "cat", "plot", "sparse")


def _note_buffers(walker: Walker, columns: list[Any]) -> None:
    """With copy on write, frames never change one another, but `to_numpy()` is still a view."""
    for column in columns:
        if type(column) is np.ndarray:
            walker.viewed.append(column if column.base is None else column.base)


def _index(walker: Walker, index: Any) -> Node:
    node = {"$": "pandas.index", "names": walker.nodes(list(index.names))}
    if type(index) is pd.RangeIndex:
        return {**node, "range": [index.start, index.stop, index.step]}
    if type(index) is pd.MultiIndex:
        levels = [_index(walker, level) for level in index.levels]
        codes = [arrays.cells(walker, codes, False) for codes in index.codes]
        return {**node, "levels": levels, "codes": codes}
    frequency = index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    return {**node, "freq": walker.node(frequency), "data": _column(walker, index._data, False)}


def _column(walker: Walker, column: Any, shared: bool) -> Node:
    def cells(array: Any) -> Node:
        return arrays.cells(walker, array, shared)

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
            "ordered": dtype.ordered,
            "data": cells(column._codes),
        }
    if kind == "IntervalArray":
        sides = [_column(walker, side, shared) for side in (column._left, column._right)]
        return {"$": "intervals", "closed": column.closed, "sides": sides}
    if kind in ("IntegerArray", "FloatingArray", "BooleanArray"):
        mask, data = column._mask, column._data
        data = np.where(mask, data.dtype.type(0), data) if mask.any() else data
        return {"$": "masked", "class": kind, "mask": cells(mask), "data": cells(data)}
    if hasattr(column, "_pa_array"):
        data = codec("pyarrow").column(walker, column._pa_array)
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
        return arrays.read_cells(reader, node)
    if kind.startswith("pyarrow"):
        __import__("pyarrow")
        return codec("pyarrow").read_column(reader, node)
    if kind == "intervals":
        left, right = (_read_column(reader, side) for side in node["sides"])
        return pd.arrays.IntervalArray.from_arrays(left, right, closed=node["closed"])
    if kind == "times":
        zone, data = reader.value(node["zone"]), pd.array(_read_column(reader, node["data"]))
        return data if zone is None else data.tz_localize("UTC").tz_convert(zone)
    if kind == "categories":
        dtype = pd.CategoricalDtype(_read_index(reader, node["of"]), node["ordered"])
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


def _read_table(reader: Reader, kind: str, node: Node) -> Any:
    is_frame = kind == "DataFrame"
    labels = _read_index(reader, node["labels"]) if is_frame else reader.value(node["labels"])
    data = [_read_column(reader, column) for column in node["data"]]
    # Given its type, a column of objects is not taken for text or times.
    columns = [pd.Series(column, dtype=column.dtype, copy=False) for column in data]
    if is_frame:
        table = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(node["rows"]))
        table.columns = labels
    else:
        table = columns[0]
        table.name = labels
    table.index = _read_index(reader, node["index"])
    table.attrs = reader.members(node["attrs"])
    vars(table).update(reader.members(node["extra"]))
    table.flags.allows_duplicate_labels = node["duplicates"]
    return table


def decode(reader: Reader, kind: str, node: Node) -> Any:
    if kind == "NA":
        return pd.NA
    if kind == "index":
        return reader.remembered(lambda: _read_index(reader, node))
    if kind == "array":
        return reader.remembered(lambda: _read_column(reader, node["data"]))
    return reader.remembered(lambda: _read_table(reader, kind, node))
