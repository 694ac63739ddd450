"""NumPy's arrays, scalars and generators."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from . import cache, generators, views
from .text import Fragment
from .walker import HASH_SECONDS, MIN_COLUMN, Node, Refused, Walker, as_bytes

if TYPE_CHECKING:
    from .decode import Reader

np: Any = sys.modules["numpy"]
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def dtype_text(dtype: Any) -> str | None:
    """A text that gives exactly this type back, if there is one."""
    if dtype.metadata or dtype.kind not in "biufcmMOSUV" or (dtype.names and dtype.hasobject):
        return None
    if dtype.names:
        return _record_text(dtype, dtype.names, dtype.isalignedstruct)
    return str(dtype.str) if np.dtype(dtype.str) == dtype else None


@lru_cache(maxsize=64)
def _record_text(dtype: Any, names: tuple[str, ...], is_aligned: bool) -> str | None:
    """The other arguments are for the cache: names can change, and `==` ignores alignment."""
    text = str(dtype) if _padding_mask(dtype) is not None else repr(dtype.descr)
    return text if _parse_dtype(text) == dtype else None


def _parse_dtype(text: str) -> Any:
    return np.dtype(_literal(text) if text.startswith(("[", "{")) else text)


_literal = lru_cache(maxsize=64)(ast.literal_eval)


@lru_cache(maxsize=64)
def _padding_mask(dtype: Any) -> Any:
    """For a record with gaps between its fields: 0 for each byte of a gap, and else 255."""
    mask = bytearray(dtype.itemsize)
    for field, offset, *_ in dtype.fields.values():
        inner = _padding_mask(field) if field.names else None
        mask[offset : offset + field.itemsize] = (
            b"\xff" * field.itemsize if inner is None else inner.tobytes()
        )
    return np.frombuffer(mask, np.uint8) if 0 in mask else None


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    if kind is np.ndarray and dtype_text(value.dtype):
        return _array(walker, value)
    if isinstance(value, np.generic) and (dtype := dtype_text(value.dtype)):
        node = {"$": "numpy.scalar", "dtype": dtype, "buffer": walker.buffer(value.tobytes())}
        if kind is np.void:
            walker.uses_memory(views.owners(value)[1])
        elif value.dtype.kind in "fcmM" and value != value:
            # A NaN is equal to nothing, so a set or a list knows it only by its identity.
            walker.remember(value)
            node["$"] = "numpy.nan"
        return node
    if isinstance(value, np.dtype) and (dtype := dtype_text(value)):
        return {"$": "numpy.dtype", "dtype": dtype}
    if kind is np.ufunc:
        name = value.__name__
        homes = (it for it in ("numpy", "scipy.special") if it in sys.modules)
        home = next((it for it in homes if vars(sys.modules[it]).get(name) is value), None)
        return home and {"$": "name", "name": f"{home}:{name}"}
    if kind.__name__ == "MaskedArray" and value._baseclass is np.ndarray:
        return _masked(walker, value)
    if kind.__name__ == "MaskedConstant":
        return {"$": "name", "name": "numpy.ma:masked"}
    if kind.__name__ == "RandomState":
        return walker.generator(value, "numpy.random")
    if kind.__name__ == "Generator":
        return _generator(walker, value)
    return walker.opaque(value) if kind.__name__ == "memmap" else None


def _array(walker: Walker, array: Any) -> Node:
    if array.base is not None and type(owner := views.owners(array)[1]).__name__ == "mmap":
        walker.remember(array)
        return walker.opaque(owner)
    number = walker.remember(array)
    node = cells(walker, array) | {"writeable": array.flags.writeable} | views.strides(array)
    if array.size:
        views.note(walker, array, node, number)
    return node


def _masked(walker: Walker, array: Any) -> Node:
    walker.remember(array)
    with walker.temporaries():
        data = walker.node(np.ndarray.view(array, np.ndarray))
    return {
        "$": "numpy.masked",
        "data": data,
        "mask": None if array._mask is np.ma.nomask else walker.node(array._mask),
        # Asking an array for its fill value sets it.
        "fill": walker.node(array.view().fill_value),
        "hard": bool(array._hardmask),
        "shared": bool(array._sharedmask),
    }


def _read_masked(reader: Reader, node: Node) -> Any:
    data, mask, fill = (reader.value(node[it]) for it in ("data", "mask", "fill"))
    mask = np.ma.nomask if mask is None else mask
    array = np.ma.MaskedArray(data, mask, fill_value=fill, hard_mask=node["hard"], shrink=False)
    array._mask, array._sharedmask = mask, node["shared"]
    return array


def _generator(walker: Walker, generator: Any) -> Node:
    bits = generator.bit_generator
    seeds = bits._seed_seq
    node = walker.generator(generator, "Generator")
    walker.uses_memory(bits)
    if type(seeds) is not np.random.SeedSequence or type(bits).__name__ not in _BIT_GENERATORS:
        walker.unrestorable = "it holds a random generator of an unusual kind"
        return [node, getattr(seeds, "n_children_spawned", 0)]
    walker.uses_memory(seeds)
    entropy = np.array(seeds.entropy, object)
    return node | {
        "$": "numpy.generator",
        "kind": type(bits).__name__,
        "entropy": [hex(it) for it in entropy.flat] if entropy.ndim else hex(seeds.entropy),
        "key": list(map(int, seeds.spawn_key)),
        "pool": seeds.pool_size,
        "spawned": seeds.n_children_spawned,
    }


def _read_generator(reader: Reader, node: Node) -> Any:
    if node["kind"] not in _BIT_GENERATORS:
        raise Refused("it holds a random generator of an unusual kind")
    entropy = node["entropy"]
    seeds = np.random.SeedSequence(
        int(entropy, 16) if type(entropy) is str else [int(it, 16) for it in entropy],
        spawn_key=node["key"],
        pool_size=node["pool"],
        n_children_spawned=node["spawned"],
    )
    generator = np.random.Generator(getattr(np.random, node["kind"])(seeds))
    generators.set_state(generator, str(reader.buffers[node["state"]], "utf-8"))
    return generator


def cells(walker: Walker, array: Any) -> Node:
    """The data of an array, without its identity or its strides."""
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    dtype = array.dtype
    node = {"$": "numpy.array", "dtype": dtype_text(dtype), "shape": array.shape, "order": order}
    if not array.flags.forc:
        walker.expect(array.nbytes * HASH_SECONDS)
    flat = array.ravel(order)
    # Text stays text, so that a secret in it can be found.
    if dtype.kind in "OU":
        return {**node, "items": _items(walker, flat)}
    data = flat.view(np.uint8)
    if dtype.names and (mask := _padding_mask(dtype)) is not None:
        # The gaps hold whatever was in that memory before.
        data = data.reshape(-1, dtype.itemsize) & mask
    return {**node, "buffer": walker.buffer(data)}


def rows(walker: Walker, grid: Any) -> list[Callable[[], Node]]:
    """For each row of a contiguous grid of numbers, what does the work of `cells` more quickly."""

    def digests() -> list[bytes]:
        walker.expect(grid.nbytes * HASH_SECONDS)
        starts = range(0, len(grid), 16)
        parts = (np.ascontiguousarray(grid[start : start + 16]) for start in starts)
        return [sha256(row).digest() for part in parts for row in part]

    def node(at: int, digest: bytes) -> Node:
        buffer = walker.known_buffer(digest, size, lambda: grid[at].ravel().view(np.uint8))
        return {"$": "numpy.array", "dtype": dtype, "shape": shape, "order": "C", "buffer": buffer}

    dtype, shape, size = dtype_text(grid.dtype), grid.shape[1:], grid[0].nbytes
    walker.expect(grid.nbytes * HASH_SECONDS / 5)
    data = as_bytes(grid.ravel("K").view(np.uint8))
    known = cache.derived(data, (grid.shape, grid.strides), digests)
    return [partial(node, at, digest) for at, digest in enumerate(known)]


def _items(walker: Walker, flat: Any) -> Node:
    if len(flat) < MIN_COLUMN:
        return walker.column(flat.tolist())
    if flat.dtype.kind == "O":
        return walker.column(flat, flat.tobytes())

    def texts() -> Node:
        walker.expect(flat.nbytes * HASH_SECONDS * 4)
        return Fragment(flat.tolist())

    return cache.derived(as_bytes(flat.view(np.uint8)), flat.dtype.str, texts)


def read_cells(reader: Reader, node: Node) -> Any:
    dtype = _parse_dtype(node["dtype"])
    if "items" in node:
        items = reader.values(node["items"])
        flat = np.fromiter(items, dtype, len(items))
    else:
        flat = np.frombuffer(reader.buffers[node["buffer"]], dtype)
    return flat.reshape(node["shape"], order=node["order"]).copy(order=node["order"])


def _read_array(reader: Reader, node: Node) -> Any:
    number = len(reader.made) - 1
    array = views.place(reader, read_cells(reader, node), node, number)
    if not node["writeable"]:
        array.flags.writeable = False
    return array


def _read_scalar(reader: Reader, node: Node) -> Any:
    return np.frombuffer(reader.buffers[node["buffer"]], _parse_dtype(node["dtype"])).copy()[0]


_NUMBERED = {
    "array": _read_array,
    "masked": _read_masked,
    "generator": _read_generator,
    "nan": _read_scalar,
}


def decode(reader: Reader, kind: str, node: Node) -> Any:
    if kind in _NUMBERED:
        return reader.remembered(lambda: _NUMBERED[kind](reader, node))
    return _parse_dtype(node["dtype"]) if kind == "dtype" else _read_scalar(reader, node)
