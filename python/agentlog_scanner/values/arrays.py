"""NumPy's arrays, scalars and generators."""

from __future__ import annotations

import ast
import sys
from typing import TYPE_CHECKING, Any

from .walker import Node, Walker

if TYPE_CHECKING:
    from .decode import Reader

np: Any = sys.modules["numpy"]


def _dtype(dtype: Any) -> str | None:
    """A text that gives exactly this type back, if there is one."""
    if dtype.metadata or dtype.kind not in "biufcmMOSUV" or (dtype.names and dtype.hasobject):
        return None
    text = repr(dtype.descr) if dtype.names else dtype.str
    return text if _parse_dtype(text) == dtype else None


def _parse_dtype(text: str) -> Any:
    return np.dtype(ast.literal_eval(text) if text.startswith("[") else text)


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    if kind is np.ndarray and _dtype(value.dtype):
        walker.remember(value)
        return {**cells(walker, value, shared=True), "writeable": value.flags.writeable}
    if isinstance(value, np.generic) and (dtype := _dtype(value.dtype)):
        return {"$": "numpy.scalar", "dtype": dtype, "buffer": walker.buffer(value.tobytes())}
    if isinstance(value, np.dtype) and (dtype := _dtype(value)):
        return {"$": "numpy.dtype", "dtype": dtype}
    if kind is np.ufunc:
        is_named = getattr(np, value.__name__, None) is value
        return {"$": "name", "name": f"numpy:{value.__name__}"} if is_named else None
    if kind.__name__ == "RandomState":
        return walker.generator(value, "numpy.random")
    if kind.__name__ == "Generator":
        walker.unrestorable = "it holds a random generator"
        seeds = value.bit_generator._seed_seq
        return [walker.generator(value, "Generator"), getattr(seeds, "n_children_spawned", 0)]
    return walker.opaque(value) if kind.__name__ == "memmap" else None


def cells(walker: Walker, array: Any, shared: bool) -> Node:
    """The data of an array. With `shared`, a write to another view of it would show in it."""
    if shared and array.size:
        owner = array
        while getattr(owner, "base", None) is not None:
            owner = owner.base
        if type(owner).__name__ == "mmap":
            return walker.opaque(owner)
        walker.uses_memory(owner)
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    node = {"$": "numpy.array", "dtype": _dtype(array.dtype), "shape": array.shape, "order": order}
    flat = array.ravel(order)
    # Text stays text, so that a secret in it can be found.
    if array.dtype.kind in "OU":
        return {**node, "items": walker.nodes(flat.tolist())}
    return {**node, "buffer": walker.buffer(flat.view(np.uint8))}


def read_cells(reader: Reader, node: Node) -> Any:
    dtype = _parse_dtype(node["dtype"])
    if "items" in node:
        items = reader.values(node["items"])
        flat = np.fromiter(items, dtype, len(items))
    else:
        flat = np.frombuffer(reader.buffers[node["buffer"]], dtype)
    return flat.reshape(node["shape"], order=node["order"]).copy(order=node["order"])


def decode(reader: Reader, kind: str, node: Node) -> Any:
    if kind == "array":
        array = reader.remembered(lambda: read_cells(reader, node))
        array.flags.writeable = node["writeable"]
        return array
    dtype = _parse_dtype(node["dtype"])
    return dtype if kind == "dtype" else np.frombuffer(reader.buffers[node["buffer"]], dtype)[0]
