"""Arrow's tables and arrays."""

from __future__ import annotations

import sys
import weakref
from hashlib import sha256
from importlib import import_module
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from .walker import HASH_SECONDS, Node, Walker

if TYPE_CHECKING:
    from .decode import Reader

pa: Any = sys.modules["pyarrow"]
compute: Any = import_module("pyarrow.compute")
_NUMBERS = {
    f"{kind}{bits}": f"<{kind[0]}{bits // 8}"
    for kind in ("int", "uint")
    for bits in (8, 16, 32, 64)
}
_NUMBERS |= {"float": "<f4", "double": "<f8"}
# For each array of text, by id: the digests and sizes of its two buffers.
_texts: dict[int, list[tuple[bytes, int]]] = {}


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value).__name__
    if isinstance(value, pa.Table | pa.RecordBatch):
        return {
            "$": f"pyarrow.{kind}",
            "rows": value.num_rows,
            "names": value.schema.names,
            "schema": walker.buffer(value.schema.serialize()),
            "data": [_chunked(walker, it) for it in value.columns],
        }
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return {"$": "pyarrow.array", "data": _chunked(walker, value)}
    if isinstance(value, pa.Schema):
        return {"$": "pyarrow.Schema", "schema": walker.buffer(value.serialize())}
    is_plain = isinstance(value, pa.DataType | pa.Field | pa.Scalar)
    return None if is_plain else walker.opaque(value)


def _chunked(walker: Walker, array: Any) -> Node:
    """Arrow's own tables show their chunks, as batches."""
    chunks = list(map(len, array.chunks)) if isinstance(array, pa.ChunkedArray) else None
    return {**column(walker, array), "chunks": chunks}


def read_chunked(reader: Reader, node: Node) -> Any:
    array = read_column(reader, node)
    if node.get("chunks") is None:
        return array
    starts = accumulate(node["chunks"], initial=0)
    return pa.chunked_array(list(map(array.slice, starts, node["chunks"])), array.type)


def _values(array: Any) -> Any:
    width = array.type.bit_width // 8
    return array.buffers()[1].slice(array.offset * width, len(array) * width)


def column(walker: Walker, array: Any) -> Node:
    """Arrow's text cannot change, so it is joined and hashed once, and not at every call."""
    if not len(array) or str(array.type) not in ("string", "large_string"):
        return _column(walker, array)
    if id(array) not in _texts:
        walker.expect(array.nbytes * HASH_SECONDS * 2)
        parts = (_lengths(array), _lines(array))
        _texts[id(array)] = [(sha256(it).digest(), len(it)) for it in parts]
        weakref.finalize(array, _texts.pop, id(array), None).atexit = False
    lengths, lines = _texts[id(array)]
    return {
        "$": "pyarrow.text",
        "type": str(array.type),
        "lengths": walker.known_buffer(*lengths, lambda: _lengths(array)),
        "buffer": walker.known_buffer(*lines, lambda: _lines(array)),
    }


def _whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _lengths(texts: Any) -> Any:
    return _values(_whole(compute.binary_length(texts)).cast(pa.int64()).fill_null(-1))


def _lines(texts: Any) -> Any:
    """One text a line keeps apart the words that masking looks for."""
    texts = _whole(texts.cast(pa.large_string()))
    texts = texts.fill_null("") if texts.null_count else texts
    row = pa.LargeListArray.from_arrays(pa.array([0, len(texts)]), texts)
    return compute.binary_join(row, pa.scalar("\n", pa.large_string()))[0].as_buffer()


def _column(walker: Walker, array: Any) -> Node:
    array, kind = _whole(array), str(array.type)
    if len(array) and kind in _NUMBERS and not array.null_count:
        data = walker.buffer(_values(array))
        return {"$": "pyarrow.numbers", "type": kind, "dtype": _NUMBERS[kind], "buffer": data}
    sink = pa.BufferOutputStream()
    batch = pa.record_batch([pa.concat_arrays([array])], [""])
    with pa.ipc.new_stream(sink, batch.schema) as stream:
        stream.write_batch(batch)
    return {"$": "pyarrow.ipc", "buffer": walker.buffer(sink.getvalue())}


def read_column(reader: Reader, node: Node) -> Any:
    data = bytes(reader.buffers[node["buffer"]])
    if node["$"] == "pyarrow.ipc":
        array = pa.ipc.open_stream(data).read_next_batch().column(0)
        array.validate(full=True)
        return array
    kind = pa.type_for_alias(node["type"])
    if node["$"] == "pyarrow.numbers":
        return _numbers(kind, data)
    lengths = _numbers(pa.int64(), bytes(reader.buffers[node["lengths"]]))
    ends = compute.cumulative_sum(compute.add(compute.max_element_wise(lengths, 0), 1))
    offsets = pa.concat_arrays([pa.array([0]), ends]).buffers()[1]
    parts = [None, offsets, pa.py_buffer(data + b"\n")]
    lines = pa.Array.from_buffers(pa.large_binary(), len(lengths), parts)
    lines.validate(full=True)
    texts = compute.binary_replace_slice(lines, -1, sys.maxsize, b"").cast(kind)
    return compute.if_else(compute.less(lengths, 0), pa.scalar(None, kind), texts)


def _numbers(kind: Any, data: bytes) -> Any:
    return pa.Array.from_buffers(kind, len(data) * 8 // kind.bit_width, [None, pa.py_buffer(data)])


def decode(reader: Reader, kind: str, node: Node) -> Any:
    if kind == "array":
        return read_chunked(reader, node["data"])
    schema = pa.ipc.read_schema(pa.py_buffer(bytes(reader.buffers[node["schema"]])))
    if kind == "Schema":
        return schema
    table = pa.Table if kind == "Table" else pa.RecordBatch
    return table.from_arrays([read_chunked(reader, it) for it in node["data"]], schema=schema)
