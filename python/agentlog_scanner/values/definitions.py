"""What the classes, functions and modules in a value consist of.

The code of a function that has hooks is left out: a step depends on it only if it runs.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from hashlib import sha256
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .. import libraries
from ..code.references import Chain, Missing, References, Resolved
from ..code.sites import Hook, site_of
from . import lazy
from .walker import Node, Walker, members

# Derived from the rest of a class, and either filled in late or different in each process.
_DERIVED = {"__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "__signature__"}
_DERIVED |= {"__static_attributes__", "_value2member_map_", "__abstractmethods__"}
_DERIVED |= {"__protocol_attrs__", "__non_callable_proto_members__", "_hashable_values_"}
_DERIVED |= {"__classdictcell__"}
_MACHINERY = {"__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"}
_MACHINERY |= {
    "__annotations__",
    "__warningregistry__",
    "__annotate__",
    "__conditional_annotations__",
}
_PYDANTIC = ("__pydantic_fields__", "__pydantic_decorators__")
_DATA = (str, int, float, bool, bytes, list, dict, set, tuple, frozenset, type(None))
_references: dict[CodeType, References] = {}


def describe(walker: Walker, value: Any, used: list[Resolved]) -> Node:
    """Adds to `used` the globals that code without hooks refers to."""
    if isinstance(value, ModuleType):
        return members(walker, {k: v for k, v in vars(value).items() if k not in _MACHINERY})
    if isinstance(value, type):
        return _class(walker, value)
    if type(value) is FunctionType:
        return _function(walker, value, used)
    return walker.opaque(value)


def _class(walker: Walker, kind: type) -> Node:
    # It may run after the step that made the object has ended, and so outside any record.
    if "__del__" in vars(kind):
        walker.unseen = walker.unseen or f"the class {kind.__qualname__}, which has a finalizer"
    fields = {
        name: member
        for name, member in vars(kind).items()
        if name not in _DERIVED and (name in _PYDANTIC or not name.startswith("__pydantic_"))
    }
    if decorators := fields.get("__pydantic_decorators__"):
        # Each also holds the address of its class.
        groups = (getattr(decorators, group) for group in decorators.__dataclass_fields__)
        fields["__pydantic_decorators__"] = [
            (it.func, it.info) for group in groups for it in group.values()
        ]
    annotate = fields.pop("__annotate_func__", None)
    if "__annotations_cache__" in fields:
        fields["__annotations__"] = fields.pop("__annotations_cache__")
    if fields.get("__annotations__") == {}:
        del fields["__annotations__"]
    values: list[Any] = [vars(it) for it in getattr(kind, "_member_map_", {}).values()]
    module = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    values += _annotated(fields.get("__annotations__", {}).values(), module)
    values += _not_yet_computed(annotate)
    return [walker.nodes([type(kind), *kind.__bases__, *values]), members(walker, fields)]


def _annotated(annotations: Iterable[Any], namespace: dict[str, Any]) -> list[type]:
    """The user's classes in annotations, of which a library can make a schema."""
    found, pending, seen = [], list(annotations), set()
    while pending:
        annotation = pending.pop()
        if id(annotation) in seen:
            continue
        seen.add(id(annotation))
        if type(annotation).__name__ == "ForwardRef":
            pending.append(annotation.__forward_arg__)
        elif type(annotation) is str:
            chains = (tuple(it.split(".")) for it in re.findall(r"[\w.]+", annotation))
            named = (Resolved(namespace, chain).value for chain in chains)
            pending += (it for it in named if it is not Missing and type(it) is not str)
        elif type(annotation).__module__ in ("typing", "types"):
            pending += getattr(annotation, "__args__", ())
        elif issubclass(type(annotation), type) and is_user_made(annotation):
            found.append(annotation)
    return found


def _not_yet_computed(annotate: Any) -> list[Any]:
    """What decides the annotations that the function `annotate` would give."""
    if type(annotate) is not FunctionType:
        return [] if annotate is None else [annotate]
    parts: list[Any] = [bytecode_digest(annotate.__code__)]
    for value in lazy.named_by(annotate):
        if type(value) is FunctionType and value.__name__ == "__annotate__":
            parts += _not_yet_computed(value)
        elif type(value).__module__ in ("typing", "types"):
            parts += [repr(value), *_annotated([value], annotate.__globals__)]
        elif isinstance(value, type | FunctionType) and not is_user_made(value):
            # To name a library's class is not to use that library.
            parts.append(f"{value.__module__}:{value.__qualname__}")
        else:
            parts.append(value)
    return parts


def _function(walker: Walker, function: FunctionType, used: list[Resolved]) -> Node:
    code = function.__code__
    cells = []
    for cell in function.__closure__ or ():
        try:
            cells.append(cell.cell_contents)
        except ValueError:
            cells.append(Missing.__name__)
    count = code.co_argcount + code.co_kwonlyargcount
    parts = [function.__defaults__, function.__kwdefaults__, function.__doc__, *cells]
    parts += [*code.co_varnames[:count], *vars(function).items()]
    annotations = lazy.computed_annotations(function).values()
    parts += [function.__name__, *map(repr, annotations)]
    parts += _annotated(annotations, function.__globals__)
    parts += _not_yet_computed(getattr(function, "__annotate__", None))
    if site := site_of(code):
        return [site.id, walker.nodes(parts)]
    if libraries.is_library_file(code.co_filename) or code.co_filename.startswith("<frozen"):
        walker.uses_library(function.__globals__.get("__name__"), code.co_name)
        return [code.co_name, code.co_firstlineno, walker.nodes(parts)]
    is_written = libraries.is_user_file(code.co_filename)
    if code not in _references:
        _references[code] = References(code)
    references = _references[code]
    if is_written and references.introspection:
        walker.unseen = f"code that uses {references.introspection}"
    reached = []
    for chain in sorted(references.chains):
        found = Resolved(function.__globals__, chain)
        # What dataclasses generate refers to the library's own helpers.
        if is_written or found.library is None:
            used.append(found)
            reached.append([".".join(found.chain), walker.node(reference(walker, found)[1])])
    return [bytecode_digest(code), walker.nodes(parts), reached]


def bytecode_digest(code: CodeType) -> str:
    def text(constant: object) -> str:
        if isinstance(constant, CodeType):
            return bytecode_digest(constant)
        return "" if isinstance(constant, Hook) else repr(constant)

    parts = [code.co_code, code.co_names, code.co_varnames, *map(text, code.co_consts)]
    parts.append(getattr(code, "co_exceptiontable", b""))
    return sha256(repr(parts).encode(errors="replace")).hexdigest()


def reference(walker: Walker, found: Resolved) -> tuple[bool, object]:
    """Whether a global is a library's own code, and what of it counts. Such code is covered by
    the library's version, and may be loaded late, so only the library's name counts."""
    value = found.value
    if found.library is None:
        return False, ("unbound", ()) if value is Missing else value
    is_data = type(value) in _DATA or hasattr(type(value), "readline")
    if is_data and found.name != "__name__":
        if found.library not in libraries.ONLY:
            walker.uses_library(found.library, "")
        return False, walker.opaque(value) if value is sys.modules else value
    if is_user_made(value):
        return False, value
    if found.name not in ("environ", "__name__", "version_info", "float_info"):
        walker.uses_library(found.library, found.name)
    elif found.library not in libraries.ONLY:
        walker.uses_library(found.library, "")
    walker.reads_clock |= found.chain[-1] in ("now", "utcnow", "today")
    return True, ("library", found.outermost)


def is_user_made(value: Any) -> bool:
    if issubclass(type(value), ModuleType):
        return libraries.is_user_module(value)
    if type(value) is FunctionType:
        return libraries.is_user_file(value.__code__.co_filename)
    kind = value if isinstance(value, type) else type(value)
    return kind.__module__ == "unittest.mock" or libraries.is_user_name(kind.__module__)


def chain_name(module: str, chain: Chain) -> str:
    return f"{module}:{' '.join(chain)}"
