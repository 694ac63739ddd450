"""The numbers that JSON lacks.

A NaN is equal to nothing, so sets, dicts and `in` know one only by its identity. Each is therefore
numbered like a mutable object, but for the two that libraries give out.
"""

from __future__ import annotations

import math
import struct
from importlib import import_module
from typing import Any

from . import safe
from .walker import Node, Walker

CONSTANTS = ("math:nan", "numpy:nan")
to_bytes = struct.Struct(">d").pack


def constant(value: float) -> Node | None:
    """The node of a float that is not finite, unless it is a NaN that has to be numbered."""
    if not math.isnan(value):
        return {"$": "float", "value": repr(value)}
    name = next((name for name in CONSTANTS if safe.find(name) is value), None)
    return name and {"$": "float", "value": "nan", "name": name}


def encode(walker: Walker, value: float) -> Node:
    if node := constant(value):
        return node
    walker.walked += 1
    if id(value) in walker.seen:
        return {"$": "ref", "to": walker.seen[id(value)]}
    walker.remember(value)
    return {"$": "nan", "bits": to_bytes(value).hex()}


def read_constant(node: Node) -> Any:
    if node.get("name") in CONSTANTS:
        return import_module(node["name"].partition(":")[0]).nan
    return float(node["value"])


def from_bits(bits: str) -> Any:
    return struct.unpack(">d", bytes.fromhex(bits))[0]
