"""A value's type, shape and first few items. None of the user's code runs for it."""

from __future__ import annotations

from enum import Enum
from itertools import islice
from typing import Any

from .. import context, libraries
from . import safe

MAX_ITEMS = 8
MAX_ROWS = 3
MAX_COLUMNS = 20
MAX_TEXT = 300
MAX_PREVIEW = 2000


def type_name(value: object) -> str:
    kind = type(value)
    library = libraries.root_of(str(kind.__module__))
    is_bare = library == "builtins" or libraries.is_user_name(kind.__module__)
    return kind.__name__ if is_bare else f"{library}.{kind.__name__}"


def describe(value: Any) -> tuple[dict[str, Any], str]:
    """What goes into the event, and the preview, which is content."""
    about: dict[str, Any] = {"type": type_name(value)}
    try:
        if (shape := _shape(value, about["type"])) is not None:
            about["shape"] = shape
        return about, _clip(_show(value, 3), MAX_PREVIEW)
    except Exception as error:
        if context.is_interruption(error):
            raise
        return about, f"<{about['type']}>"


def _shape(value: Any, name: str) -> list[int | None] | None:
    if type(value) in (list, tuple, dict, set, frozenset, str, bytes):
        return [len(value)]
    if name == "pyspark.DataFrame":
        # Counting the rows would start a job.
        return [None, len(value.columns)]
    if name.startswith(("numpy.ndarray", "pandas.", "polars.", "pyarrow.", "scipy.")):
        shape = getattr(value, "shape", None) if hasattr(type(value), "shape") else None
        return [int(size) for size in shape] if type(shape) is tuple else None
    return None


def _clip(text: str, limit: int) -> str:
    """It cuts between words: half a secret would no longer be recognised."""
    if len(text) <= limit:
        return text
    return text[: max(text.rfind(" ", 0, limit), text.rfind("\n", 0, limit), 0)] + "…"


def _items(items: Any, count: int, depth: int) -> str:
    shown = [_show(item, depth - 1) for item in islice(items, MAX_ITEMS if depth else 0)]
    return ", ".join(shown + ["…"] * (count > len(shown)))


def _pairs(pairs: dict[Any, Any], depth: int, as_fields: bool) -> str:
    shown = [
        f"{key}={_show(item, depth - 1)}"
        if as_fields
        else f"{_show(key, 0)}: {_show(item, depth - 1)}"
        for key, item in islice(pairs.items(), MAX_ITEMS if depth else 0)
    ]
    return ", ".join(shown + ["…"] * (len(pairs) > len(shown)))


def _show(value: Any, depth: int) -> str:
    kind = type(value)
    if kind is str:
        return repr(_clip(value, MAX_TEXT))
    if kind is int and value.bit_length() > 1000:
        return f"<int of {value.bit_length()} bits>"
    if kind in (int, float, bool, complex, range, type(None)):
        return repr(value)
    if kind in (bytes, bytearray):
        return repr(value) if len(value) <= MAX_TEXT else f"<{len(value)} bytes>"
    if kind in (list, tuple, set, frozenset):
        brackets = "[]" if kind is list else "()" if kind is tuple else "{}"
        return brackets[0] + _items(value, len(value), depth) + brackets[1]
    name = type_name(value)
    if kind is dict or name in ("collections.Counter", "collections.defaultdict"):
        return "{" + _pairs(value, depth, False) + "}"
    if issubclass(kind, Enum):
        return f"{name}.{value._name_}"
    if issubclass(kind, type) or name in ("function", "module"):
        return f"<{name} {value.__name__}>"
    return _library_value(value, name, depth) or _instance(value, name, depth)


def _instance(value: Any, name: str, depth: int) -> str:
    kind = type(value)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        fields = dict(zip(kind._fields, tuple.__iter__(value), strict=False))
    elif safe.has_plain_fields(kind) or name.startswith("sklearn."):
        fields = {key: slot.__get__(value) for key, slot in safe.slots(kind) if key[0] != "_"}
        if kind.__dictoffset__:
            own = object.__getattribute__(value, "__dict__")
            fields.update((key, item) for key, item in own.items() if key[:1] != "_")
    else:
        return f"<{name}>"
    return f"{name}({_pairs(fields, depth, True)})"


def _library_value(value: Any, name: str, depth: int) -> str | None:
    kind = type(value)
    if name in _TABLES:
        names, rows = _TABLES[name](value)
        header = ", ".join(map(str, names[:MAX_COLUMNS])) + ", …" * (len(names) > MAX_COLUMNS)
        lines = [", ".join(_show(cell, 1) for cell in row) for row in (rows if depth == 3 else ())]
        return "\n".join([header, *lines]) if depth == 3 else f"<{name} {header}>"
    if name in _COLUMNS:
        head = _COLUMNS[name](value)
        return f"[{_items(head, len(head), depth)}]"
    if name.startswith("numpy.") and hasattr(kind, "item"):
        return _show(value.item(), 0)
    is_value = safe.is_immutable(kind) and not issubclass(kind, tuple)
    return _clip(str(value), MAX_TEXT) if is_value or name == "pandas.NAType" else None


def _pandas_rows(frame: Any) -> tuple[list[Any], Any]:
    count = min(frame.shape[1], MAX_COLUMNS)
    columns = [list(frame._get_column_array(at)[:MAX_ROWS]) for at in range(count)]
    return list(frame.columns[: MAX_COLUMNS + 1]), zip(*columns, strict=True)


def _arrow_rows(table: Any) -> tuple[list[Any], Any]:
    columns = [it.to_pylist() for it in table.slice(0, MAX_ROWS).columns[:MAX_COLUMNS]]
    return table.schema.names, zip(*columns, strict=True)


_TABLES: dict[str, Any] = {
    "pandas.DataFrame": _pandas_rows,
    "polars.DataFrame": lambda it: (
        it.columns,
        (r[:MAX_COLUMNS] for r in it.head(MAX_ROWS).rows()),
    ),
    "pyarrow.Table": _arrow_rows,
    "pyarrow.RecordBatch": _arrow_rows,
    "pyspark.DataFrame": lambda it: ([f"{name} {kind}" for name, kind in it.dtypes], ()),
}
_COLUMNS: dict[str, Any] = {
    "numpy.ndarray": lambda it: it.flat[: MAX_ITEMS + 1].tolist(),
    "pandas.Series": lambda it: list(it._values[: MAX_ITEMS + 1]),
    "polars.Series": lambda it: it.head(MAX_ITEMS + 1).to_list(),
    "pyarrow.ChunkedArray": lambda it: it.slice(0, MAX_ITEMS + 1).to_pylist(),
}
