"""The blocks that pandas keeps a frame's columns in.

They decide whether `.values` is a view or a copy, and so whether it can be written to, and in
which order a sum adds.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from . import views
from .walker import Node, Refused

pd: Any = sys.modules["pandas"]
np: Any = views.np
_blocks: Any = import_module("pandas.core.internals.blocks")
_managers: Any = import_module("pandas.core.internals.managers")


def _backing(values: Any) -> Any:
    """The NumPy array that is all of a block's data, or None."""
    return values if type(values) is np.ndarray else getattr(values, "_ndarray", None)


def describe(table: Any) -> list[Node] | None:
    """None if each column is a plain block of its own."""
    is_frame = table.ndim == 2
    found = []
    for block in table._mgr.blocks:
        node: Node = {"at": block.mgr_locs.as_array.tolist() if is_frame else [0]}
        array = _backing(block.values)
        if array is not None and not array.flags.c_contiguous:
            node["strides"] = array.strides
        if array is not None and not array.flags.writeable:
            node["writeable"] = False
        found.append(node)
    return None if all(it == {"at": [at]} for at, it in enumerate(found)) else found


def _values(columns: list[Any], node: Node, dimensions: int) -> Any:
    first = columns[node["at"][0]]
    parts = [_backing(columns[at]) for at in node["at"]]
    if any(columns[at].dtype != first.dtype for at in node["at"]):
        raise Refused("it holds a frame that is malformed")
    if parts[0] is None:
        return first
    array = parts[0]
    if dimensions == 2 and (first is array or first.dtype.kind in "mM" or len(parts) > 1):
        array = np.stack(parts) if len(parts) > 1 else array[None]
    array = views.with_strides(array, node.get("strides", ())[-array.ndim :] or None)
    if not node.get("writeable", True):
        array.flags.writeable = False
    return array if first is parts[0] else first._from_backing_data(array)


def assemble(columns: list[Any], axes: list[Any], layout: list[Node] | None) -> Any:
    """A series if `axes` is one index, and a frame if it is the rows' and the columns'."""
    layout = layout or [{"at": [at]} for at in range(len(columns))]
    places = sorted(at for node in layout for at in node["at"])
    width = len(axes[1]) if len(axes) == 2 else 1
    if places != list(range(width)) or any(len(it) != len(axes[0]) for it in columns):
        raise Refused("it holds a frame that is malformed")
    if len(axes) == 1:
        manager = _managers.SingleBlockManager.from_array(_values(columns, layout[0], 1), axes[0])
        series = pd.Series._from_mgr(manager, axes=manager.axes)
        series._name = None
        return series
    made = [
        _blocks.new_block_2d(
            _blocks.ensure_block_shape(_values(columns, node, 2), 2),
            _blocks.BlockPlacement(np.array(node["at"], np.intp)),
        )
        for node in layout
    ]
    manager = _managers.BlockManager(made, axes[::-1])
    return pd.DataFrame._from_mgr(manager, axes=manager.axes)
