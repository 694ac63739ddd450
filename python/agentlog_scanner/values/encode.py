"""Walks a value into a tree of JSON and a list of buffers. Nothing is sampled or cut short.

Plain data stays as it is. Anything else is an object whose `$` names its kind; `docs/format.md`
lists them. A value that cannot be walked to its end is opaque, and no step that reads it is reused.
"""

from __future__ import annotations

import copyreg
import math
import sys
from collections.abc import Callable, Sequence
from enum import Enum
from importlib import import_module
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from .. import context, libraries
from ..patch import Patched
from . import cache, columns, floats, instances, safe, special
from .definitions import bytecode_digest
from .text import Fragment
from .walker import ATOMS, HASH_SECONDS, Node, Walker, class_name, members

# The modules that know each library's values.
CODECS = {"numpy": "arrays", "pandas": "frames", "pyarrow": "arrow", "polars": "polars"}
CODECS |= {"sklearn": "models", "scipy": "models"}
# About how long a value takes that is walked by itself.
_NODE_SECONDS = 2e-5
_COMPILED_FUNCTIONS = (
    "cython_function_or_method",
    "fused_cython_function",
    "_ArrayFunctionDispatcher",
)


def codec(library: str) -> Any:
    name = f"{__package__}.{CODECS[library]}"
    return sys.modules.get(name) or import_module(name)


class Encoder(Walker):
    """A walker that chooses how to walk each value by its type."""

    def node(self, value: Any) -> Node:
        kind = type(value)
        if kind in ATOMS:
            if kind is str and len(value) >= cache.MIN_BYTES:
                return _long_text(self, value)
            return _tagged_atom(self, value) if self.careful else value
        self.walked += 1
        if id(value) in self.seen:
            return {"$": "ref", "to": self.seen[id(value)]}
        self.expect(_NODE_SECONDS)
        return (_EXACT.get(kind) or _other)(self, value)

    def column(self, items: Sequence[Any], pointers: bytes | None = None) -> Node:
        return columns.encode(self, items, pointers)


def _long_text(walker: Walker, text: str) -> Node:
    # The entry keeps the text alive, so no other has its id.
    if known := cache.find(("text", id(text))):
        return known[1]
    walker.expect(len(text) * HASH_SECONDS * 5)
    fragment = Fragment(text)
    cache.keep(("text", id(text)), lambda: (text, fragment), 2 * len(fragment.text))
    return fragment


def _tagged_atom(walker: Walker, value: Any) -> Node:
    if type(value) is float and not math.isfinite(value):
        return floats.encode(walker, value)
    if type(value) is int and value.bit_length() > 2000:
        return {"$": "int", "value": hex(value)}
    return value


def _list(walker: Walker, value: list[Any]) -> Node:
    walker.remember(value)
    items = walker.nodes(value)
    is_plain = type(items) is list or (type(items) is Fragment and items.is_plain)
    return items if is_plain else {"$": "list", "items": items}


def _dict(walker: Walker, value: dict[Any, Any]) -> Node:
    walker.remember(value)
    return members(walker, value)


def _set(walker: Walker, value: set[Any]) -> Node:
    walker.remember(value)
    return {"$": "set", "items": walker.nodes(value)}


def _bytes(walker: Walker, value: bytes | bytearray) -> Node:
    if isinstance(value, bytearray):
        walker.remember(value)
    return {"$": type(value).__name__, "buffer": walker.buffer(bytes(value))}


def _method(walker: Walker, value: Any) -> Node:
    owner = getattr(value, "__self__", None)
    if type(value) is not MethodType and (owner is None or isinstance(owner, ModuleType)):
        return named(walker, value)
    walker.reads_clock |= value.__name__ in ("now", "utcnow", "today")
    walker.unrestorable = "it holds a method"
    of = walker.node(owner)
    is_users = type(value) is MethodType and libraries.is_user_name(
        getattr(value, "__module__", "builtins")
    )
    return {
        "$": "method",
        "of": of,
        "function": walker.node(value.__func__) if is_users else value.__name__,
    }


def named(walker: Walker, value: Any) -> Node:
    """A class or function. User code, and what a library made on the spot, is walked later."""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    module = module or type(getattr(value, "__self__", None)).__module__
    is_found = safe.find(f"{module}:{name}") is value
    if type(value) is FunctionType:
        is_library = is_found and libraries.is_library_file(value.__code__.co_filename)
        is_library |= is_found and value.__code__.co_filename.startswith("<frozen")
        is_library &= not libraries.is_user_name(module)
    else:
        is_library = not libraries.is_user_name(module)
    if is_library:
        if not isinstance(value, type) or libraries.root_of(module) not in libraries.ONLY:
            walker.uses_library(module, name)
        walker.reads_clock |= module == "time" and name != "sleep"
    elif not any(known is value for known in walker.definitions):
        walker.definitions.append(value)
    if name == "<lambda>" and (variable := _variable_of(value)):
        # The variable may be given another lambda later, so the code is named too.
        code = bytecode_digest(value.__code__)
        return {"$": "name", "name": f"{module}:{variable}", "code": code}
    if not is_found:
        walker.unrestorable = f"it holds {name}, which cannot be found by its name"
    return {"$": "name", "name": f"{module}:{name}"}


def _variable_of(function: Any) -> str | None:
    """The global variable that holds a lambda, if its code is all there is to it."""
    if type(function) is not FunctionType or function.__closure__ or vars(function):
        return None
    if function.__defaults__ or function.__kwdefaults__:
        return None
    return next((name for name, it in list(function.__globals__.items()) if it is function), None)


def _module(walker: Walker, value: ModuleType) -> Node:
    walker.unrestorable = "it holds a module"
    if not libraries.is_user_module(value):
        walker.uses_library(value.__name__, "")
    elif value not in walker.definitions:
        walker.definitions.append(value)
    return {"$": "module", "name": value.__name__}


def _mapping_view(walker: Walker, value: Any) -> Node:
    walker.unrestorable = "it holds a view of a dict"
    items = list(value.items() if type(value) is MappingProxyType else value)
    return {"$": type(value).__name__, "items": walker.nodes(items)}


def _sentinel(walker: Walker, value: object) -> Node:
    walker.remember(value)
    walker.unrestorable = "it holds a sentinel"
    return {"$": "sentinel"}


_EXACT: dict[type, Callable[[Walker, Any], Node]] = {
    list: _list,
    dict: _dict,
    set: _set,
    tuple: lambda walker, value: {"$": "tuple", "items": walker.nodes(value)},
    frozenset: lambda walker, value: {"$": "frozenset", "items": walker.nodes(value)},
    bytes: _bytes,
    bytearray: _bytes,
    complex: lambda walker, value: {"$": "complex", "value": repr(value)},
    object: _sentinel,
    FunctionType: named,
    MethodType: _method,
    BuiltinFunctionType: _method,
    Patched: lambda walker, value: walker.node(value.__wrapped__),
    MappingProxyType: _mapping_view,
    type({}.keys()): _mapping_view,
    type({}.values()): _mapping_view,
    type({}.items()): _mapping_view,
}


def _other(walker: Walker, value: Any) -> Node:
    kind = type(value)
    if issubclass(kind, type) or kind.__name__ in _COMPILED_FUNCTIONS:
        return named(walker, value)
    if issubclass(kind, ModuleType):
        return _module(walker, value)
    if issubclass(kind, Enum) and value in kind.__members__.values():
        return {"$": "member", "of": named(walker, kind), "name": value._name_}
    library = str(kind.__module__).partition(".")[0]
    node = codec(library).encode(walker, value) if library in CODECS else None
    if node is None:
        node = special.encode(walker, value)
    if node is not None:
        return node
    if safe.is_booster(kind):
        if vars(value).get("train_set") is not None:
            walker.unrestorable = "it holds a Booster that keeps its training data"
        return reduced(walker, value)
    if hasattr(kind, "__del__"):
        walker.unrestorable = f"a {kind.__qualname__} has a finalizer"
    if instances.is_read_by_fields(kind):
        return _fields(walker, value)
    return walker.opaque(value) if hasattr(kind, "__next__") else reduced(walker, value)


def _fields(walker: Walker, value: Any) -> Node:
    """Reads the fields directly, so that none of the user's code runs."""
    kind = type(value)
    walker.remember(value)
    [fields] = instances.fields_of(kind, [value])
    if safe.STOP_WORDS_ID in fields and safe.is_model(kind):
        is_current = fields[safe.STOP_WORDS_ID] == id(fields.get("stop_words"))
        fields = {**fields, safe.STOP_WORDS_ID: is_current}
    if not safe.has_plain_fields(kind) and not safe.is_model(kind):
        walker.needs_pickle = walker.needs_pickle or kind.__qualname__
    of = (
        {"$": "name", "name": class_name(kind)} if kind is safe.namespace() else named(walker, kind)
    )
    return {"$": "object", "of": of, "fields": members(walker, fields)}


def reduced(walker: Walker, value: Any) -> Node:
    """By the protocol that pickle uses."""
    kind = type(value)
    try:
        reducer: Any = copyreg.dispatch_table.get(kind)
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        if context.is_interruption(error):
            raise
        return walker.opaque(value)
    if isinstance(recipe, str):
        module = getattr(value, "__module__", None) or kind.__module__
        if safe.find(f"{module}:{recipe}") is not value:
            walker.unrestorable = f"it holds {recipe}, which cannot be found by its name"
        walker.uses_library(kind.__module__, recipe)
        return {"$": "name", "name": f"{module}:{recipe}"}
    make, args, state, items, pairs, set_state = (*recipe, None, None, None, None)[:6]
    is_numbered = not safe.is_immutable(kind) or (
        kind is safe.find("decimal:Decimal") and value.is_nan()
    )
    if is_numbered:
        walker.remember(value)
    if not safe.may_call(make, args) and safe.model_part(make, args) is None:
        walker.needs_pickle = walker.needs_pickle or kind.__qualname__
    if set_state is not None or issubclass(kind, BaseException):
        walker.unrestorable = f"a {kind.__qualname__} has its own way to be restored"
    with walker.temporaries():
        return {
            "$": "reduce",
            "mutable": is_numbered,
            "call": walker.node(make),
            "args": walker.nodes(args),
            "state": walker.node(state),
            "items": walker.nodes(list(items or ())),
            "pairs": walker.nodes([part for pair in pairs or () for part in pair]),
            # A library's recipe knows nothing of what a subclass adds.
            "own": members(walker, instances.fields_of(kind, [value])[0])
            if libraries.is_user_name(kind.__module__)
            else {},
        }
