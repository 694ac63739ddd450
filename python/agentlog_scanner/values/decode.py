"""Rebuilds a value from its stored form. The caller checks the result against its digest."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .. import libraries
from . import column_reader, floats, foreign, generators, instances, safe
from .encode import CODECS, codec
from .walker import ATOMS, Node, Refused

__all__ = ["Reader", "Refused"]


class Reader:
    """`stand_ins` are put in the place of the objects with their numbers. `local` says whether the
    value was stored by a run in this very store, if that is known."""

    def __init__(
        self,
        stored: bytes,
        pickle: bool,
        stand_ins: dict[int, Any] | None = None,
        local: bool | None = None,
    ) -> None:
        self.pickle, self.stand_ins, self.local = pickle, stand_ins or {}, pickle or local
        self.foreign = foreign.Guard(self.local)
        # The memory that arrays share, by the number of the first of them.
        self.shared: dict[int, Any] = {}
        self.made: list[Any] = []
        # Each stand-in that was used, with the object that was built from the stored form.
        self.replaced: list[tuple[Any, Any]] = []
        self.buffers: list[memoryview] = []
        end = stored.find(b"\n")
        self.tree = json.loads(stored[: end if end >= 0 else None].decode(errors="surrogatepass"))
        if end >= 0:
            start = stored.index(b"\n", end + 1) + 1
            for size in json.loads(stored[end:start]):
                self.buffers.append(memoryview(stored)[start : start + size])
                start += size

    def value_of_tree(self) -> Any:
        return self.value(self.tree)

    def value(self, node: Node) -> Any:
        if type(node) is not list and type(node) is not dict:
            return node
        number = len(self.made)
        made = self._make(node)
        is_numbered = number < len(self.made) and self.made[number] is made
        return self._stood_in(number) if is_numbered else made

    def _stood_in(self, number: int) -> Any:
        """The object with this number, which is complete, or else its stand-in."""
        if number in self.stand_ins:
            built, self.made[number] = self.made[number], self.stand_ins[number]
            # A NaN has a number for its identity alone: there is nothing in it to change.
            if not _is_nan(built):
                self.replaced.append((self.made[number], built))
        return self.made[number]

    def numbered(self, made: Any) -> Any:
        """Numbers an object that has no node of its own. Returns it, or its stand-in."""
        self.made.append(made)
        return self._stood_in(len(self.made) - 1)

    def all_numbered(self, made: list[Any], fill: Callable[[], object]) -> list[Any]:
        """Numbers empty objects, and then has them filled. Returns them, or their stand-ins."""
        first = len(self.made)
        self.made += made
        fill()
        return (
            list(map(self._stood_in, range(first, first + len(made)))) if self.stand_ins else made
        )

    def find(self, node: Node) -> Any:
        """The class or function that a node names."""
        return _name(self, node)

    def object_numbered(self, number: int) -> Any:
        if number in self.stand_ins:
            return self.stand_ins[number]
        if self.made[number] is Refused:
            raise Refused("it holds itself")
        return self.made[number]

    def _make(self, node: Node) -> Any:
        if type(node) is list:
            self.made.append(node)
            node[:] = self.values(node)
        elif type(node) is dict:
            if "$" in node and node["$"] != "dict":
                return self._tagged(node)
            self.made.append(made := dict[Any, Any]())
            made.update(self.members(node))
            return made
        return node

    def values(self, nodes: Node) -> list[Any]:
        if type(nodes) is dict:
            return column_reader.read(self, nodes)
        return list(nodes if ATOMS.issuperset(map(type, nodes)) else map(self.value, nodes))

    def members(self, node: Node) -> dict[Any, Any]:
        if "$" in node:
            return dict(zip(self.values(node["keys"]), self.values(node["values"]), strict=True))
        return {key: self.value(item) for key, item in node.items()}

    def remembered(self, make: Callable[[], Any]) -> Any:
        """For a mutable object that can be made only from its parts."""
        self.made.append(Refused)
        index = len(self.made) - 1
        self.made[index] = make()
        return self.made[index]

    def _tagged(self, node: Node) -> Any:
        library, _, kind = node["$"].partition(".")
        if library in CODECS:
            import_module(library)
            return codec(library).decode(self, kind, node)
        if library not in _KINDS:
            raise Refused(f"it holds a {library}")
        return _KINDS[library](self, node)

    def require(self, allowed: bool, what: object) -> None:
        if not allowed and not self.pickle:
            raise Refused(f"rebuilding {getattr(what, '__qualname__', what)} needs --pickle")


def _is_nan(numbered: object) -> bool:
    numbers = (float, safe.find("decimal:Decimal"), safe.find("numpy:generic"))
    return type(numbered) in numbers or numbers[2] in type(numbered).__mro__


def _name(reader: Reader, node: Node) -> Any:
    module = node["name"].partition(":")[0]
    is_program = module.endswith("__main__")
    if module not in sys.modules and not libraries.objection(module, "Thread") and not is_program:
        import_module(module)
    found = safe.find(node["name"])
    if found is None:
        raise Refused(f"{node['name']} is not defined")
    return found


def _name_as_data(reader: Reader, node: Node) -> Any:
    found = _name(reader, node)
    reader.foreign.note_name(node["name"], found)
    return found


def _object(reader: Reader, node: Node) -> Any:
    kind = _name(reader, node["of"])
    is_plain = safe.has_plain_fields(kind)
    is_model = not is_plain and safe.is_model(kind)
    reader.require(is_plain or is_model, kind)
    if is_model:
        reader.foreign.check_class(kind)
    elif kind.__module__.startswith("scipy.sparse"):
        reader.foreign.note_name("native code with unchecked indexes", kind)
    reader.made.append(made := object.__new__(kind))
    fields = reader.members(node["fields"])
    if is_model:
        reader.foreign.check_fields(kind, fields)
        if fields.get(safe.STOP_WORDS_ID) is True:
            fields[safe.STOP_WORDS_ID] = id(fields.get("stop_words"))
    instances.fill(kind, [made], [fields])
    return made


def _reduced(reader: Reader, node: Node) -> Any:
    def make() -> Any:
        call, args = node["call"], node["args"]
        function = _name(reader, call) if call["$"] == "name" else reader.value(call)
        if getattr(function, "__module__", "") == "copyreg":
            args = [_name(reader, args[0]), *reader.values(args[1:])]
        else:
            args = reader.values(args)
        if part := safe.model_part(function, args):
            reader.foreign.check_class(part)
            if part.__name__ != "Bunch":
                reader.foreign.require_local(part)
        else:
            reader.require(safe.may_call(function, args), function)
        return function(*args)

    made = reader.remembered(make) if node["mutable"] else make()
    # A Bunch is a dict whose keys are attributes too, and whose `__setstate__` does nothing.
    is_bunch = type(made) is safe.find("sklearn.utils._bunch:Bunch")
    state = reader.value(node["state"])
    if state is not None and not is_bunch and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        fields, slots = state if isinstance(state, tuple) else (state, {})
        if fields:
            vars(made).update(fields)
        for name, value in slots.items():
            setattr(made, name, value)
    for item in reader.values(node["items"]):
        made.append(item)
    pairs = reader.values(node["pairs"])
    for key, value in zip(pairs[::2], pairs[1::2], strict=True):
        made[key] = value
    if own := reader.members(node["own"]):
        getattr(made, "__dict__", {}).update(own)
    if is_bunch:
        reader.foreign.check_fields(object, {**made, **vars(made)})
    return made


def _list(reader: Reader, node: Node) -> Any:
    reader.made.append(made := list[Any]())
    made += reader.values(node["items"])
    return made


def _generator(reader: Reader, node: Node) -> Any:
    if node["kind"] not in generators.GLOBAL:
        raise Refused("it holds a random generator")
    module = import_module(node["kind"])
    reader.made.append(made := (getattr(module, "Random", None) or module.RandomState)(0))
    generators.set_state(made, str(reader.buffers[node["state"]], "utf-8"))
    return made


def _global_generator(reader: Reader, node: Node) -> Any:
    name = generators.GLOBAL[node["kind"]]
    import_module(node["kind"])
    return safe.find(name)


def _described(reader: Reader, node: Node) -> Any:
    if not node["type"].startswith("logging:"):
        raise Refused(f"it holds a {node['type']}")
    return import_module("logging").getLogger(node["as"])


def _path_class(name: str) -> Any:
    return getattr(import_module("pathlib"), {it: it for it in safe.PATHS}[name])


_KINDS: dict[str, Callable[[Reader, Node], Any]] = {
    "ref": lambda reader, node: reader.object_numbered(node["to"]),
    "name": _name_as_data,
    "global generator": _global_generator,
    "described": _described,
    "object": _object,
    "reduce": _reduced,
    "generator": _generator,
    "member": lambda reader, node: _name(reader, node["of"]).__members__[node["name"]],
    "zone": lambda _, node: import_module("zoneinfo").ZoneInfo(node["key"]),
    "path": lambda _, node: _path_class(node["class"])(node["text"]),
    "list": _list,
    "float": lambda _, node: floats.read_constant(node),
    "nan": lambda reader, node: reader.remembered(lambda: floats.from_bits(node["bits"])),
    "int": lambda _, node: int(node["value"], 16),
    "complex": lambda _, node: complex(node["value"]),
    "tuple": lambda reader, node: tuple(reader.values(node["items"])),
    "frozenset": lambda reader, node: frozenset(reader.values(node["items"])),
    "set": lambda reader, node: reader.remembered(lambda: set(reader.values(node["items"]))),
    "bytes": lambda reader, node: bytes(reader.buffers[node["buffer"]]),
    "bytearray": lambda reader, node: reader.remembered(
        lambda: bytearray(reader.buffers[node["buffer"]])
    ),
}
