"""The parts of fitted models that are not plain Python objects: trees and frozen distributions."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .. import libraries
from . import arrays
from .walker import ATOMS, Node, Refused, Walker, members

if TYPE_CHECKING:
    from .decode import Reader

_FROZEN = ("rv_continuous_frozen", "rv_discrete_frozen")
# What a leaf of a tree has in the place of a child.
_NO_CHILD = -1


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("sklearn.tree._tree", "Tree"):
        return _tree(walker, value)
    if not kind.__module__.startswith("scipy.stats."):
        return None
    if kind.__name__ in _FROZEN:
        return _frozen(walker, value)
    if _stock_distribution(value) is value:
        return {"$": "name", "name": f"scipy.stats:{value.name}"}
    return None


def _tree(walker: Walker, tree: Any) -> Node:
    walker.remember(tree)
    walker.uses_memory(tree)
    _, (features, classes, outputs, *categories), state = tree.__reduce__()
    return {
        # From scikit-learn 1.10 on, a tree also has the number of categories of each feature.
        **({"categories": [it.tolist() for it in categories]} if categories else {}),
        "$": "sklearn.tree",
        "features": features,
        "classes": classes.tolist(),
        "outputs": outputs,
        "arrays": {
            name: arrays.cells(walker, it) for name, it in state.items() if type(it) not in ATOMS
        },
        "numbers": {name: it for name, it in state.items() if type(it) in ATOMS},
    }


def _read_tree(reader: Reader, node: Node) -> Any:
    state = {name: arrays.read_cells(reader, it) for name, it in node["arrays"].items()}
    state |= node["numbers"]
    classes = arrays.np.array(node["classes"], arrays.np.intp)
    if not reader.local:
        _check_tree(node, state, classes)
    categories = [arrays.np.array(it, arrays.np.intp) for it in node.get("categories", ())]
    kind = import_module("sklearn.tree._tree").Tree
    tree = kind(node["features"], classes, node["outputs"], *categories)
    tree.__setstate__(state)
    return tree


def _check_tree(node: Node, state: dict[str, Any], classes: Any) -> None:
    """Native code follows a tree's numbers unchecked, so each must stay inside the tree."""
    np, nodes = arrays.np, state["nodes"]
    left, right, feature = nodes["left_child"], nodes["right_child"], nodes["feature"]
    is_split = left != _NO_CHILD
    is_sound = (
        state.keys() == {"nodes", "values", "max_depth", "node_count"}
        # A split on categories needs no check: it looks up one byte in a set of 256 bits.
        and all(np.shape(it) == (node["features"],) for it in node.get("categories", ()))
        and nodes.shape == (state["node_count"],) != (0,)
        and classes.shape == (node["outputs"],)
        and (classes > 0).all()
        and (right[~is_split] == _NO_CHILD).all()
        and ((feature >= 0) & (feature < node["features"]))[is_split].all()
    )
    depth, level, unmet = -1, np.zeros(1, np.intp), len(nodes)
    while is_sound and len(level):
        depth, unmet = depth + 1, unmet - len(level)
        splits = level[is_split[level]]
        level = np.concatenate([left[splits], right[splits]])
        is_sound = unmet >= 0 and ((level > 0) & (level < len(nodes))).all()
    if not is_sound or depth > state["max_depth"] or state["max_depth"] > len(nodes):
        raise Refused("it holds a tree that is malformed")


def _stock_distribution(distribution: Any) -> Any:
    """SciPy's own instance of the same distribution, such as `scipy.stats.norm`, or None."""
    name = getattr(distribution, "__dict__", {}).get("name")
    stock = vars(sys.modules["scipy.stats"]).get(name) if type(name) is str else None
    return stock if type(stock) is type(distribution) else None


def _frozen(walker: Walker, frozen: Any) -> Node | None:
    """A distribution holds generated code, so it is stored as the call that makes it."""
    distribution = frozen.dist
    if _stock_distribution(distribution) is None or libraries.is_user_name(distribution.__module__):
        return None
    walker.remember(frozen)
    walker.uses_memory(distribution)
    settings = [
        f"{name}={it!r}" if type(it) in ATOMS and name != "__doc__" else name
        for name, it in sorted(vars(distribution).items())
    ]
    return {
        "$": "scipy.frozen",
        "name": distribution.name,
        "settings": settings,
        "fields": members(walker, {k: v for k, v in vars(frozen).items() if k != "dist"}),
        "generator": walker.node(distribution._random_state),
    }


def _read_frozen(reader: Reader, node: Node) -> Any:
    stats = import_module("scipy.stats")
    stock = vars(stats).get(node["name"])
    if not isinstance(stock, stats.rv_continuous | stats.rv_discrete):
        raise Refused(f"SciPy has no distribution {node['name']}")
    reader.foreign.note_model()
    fields = reader.members(node["fields"])
    frozen = stock.freeze(*fields["args"], **fields["kwds"])
    vars(frozen).update((name, fields[name]) for name in vars(frozen).keys() - {"dist"})
    frozen.dist._random_state = reader.value(node["generator"])
    return frozen


def decode(reader: Reader, kind: str, node: Node) -> Any:
    read = {"tree": _read_tree, "frozen": _read_frozen}[kind]
    return reader.remembered(lambda: read(reader, node))
