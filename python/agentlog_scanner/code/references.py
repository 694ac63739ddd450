"""What a function's code can reach by name, read from its bytecode."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any

from .. import libraries

# A global and the attributes taken from it: `os.path.join`. A root that starts with `+` is a
# module that the function imports itself.
Chain = tuple[str, ...]

_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR"}
_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"}
_INTROSPECTION = {"__subclasses__", "__globals__", "__builtins__", "f_back", "f_globals"}


class Missing:
    """The value of a name that is not bound."""


class References:
    def __init__(self, code: CodeType) -> None:
        self.chains: set[Chain] = set()
        self.assigned: set[Chain] = set()
        self.names: set[str] = set()
        self.imports: set[tuple[int, str]] = set()
        self.says_now = False
        self._read(code)
        self.introspection = min(self.names & _INTROSPECTION, default=None)

    def _read(self, code: CodeType) -> None:
        self.names.update(code.co_names)
        chain: Chain = ()
        constants: list[Any] = [0, None]
        for step in dis.get_instructions(code):
            if step.opname == "EXTENDED_ARG":
                continue
            if chain and step.opname in _ATTRIBUTES:
                chain += (step.argval,)
                if step.opname.startswith("LOAD"):
                    continue
                self.assigned.add(chain)
            if chain:
                self.chains.add(chain)
            chain = (step.argval,) if step.opname in _GLOBALS else ()
            if step.opname == "IMPORT_NAME":
                self.imports.add((constants[-2], step.argval))
            elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                constants.append(step.argval)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._read(constant)
            elif type(constant) is str and constant in ("now", "today"):
                self.says_now = True

    def all_chains(self, namespace: dict[str, Any]) -> Iterator[Chain]:
        """A module imported in the body lands in a local, so any name used may be one of its."""
        yield from self.chains
        for level, name in self.imports:
            if level:
                package = (namespace.get("__package__") or "").rsplit(".", level - 1)[0]
                name = f"{package}.{name}".strip(".")
            yield from self._members(f"+{name}", name, 0)

    def _members(self, root: str, name: str, depth: int) -> Iterator[Chain]:
        yield (root, "__name__")
        module = sys.modules.get(name)
        for member in self.names & vars(module).keys() if module else ():
            value = vars(module)[member]
            if not isinstance(value, ModuleType):
                yield (root, member)
            elif depth < 3 and libraries.is_user_module(value):
                yield from self._members(f"+{value.__name__}", value.__name__, depth + 1)


class Resolved:
    """Where a chain leads, without running any code. It stops at the first thing that is no
    module, and no class of a library."""

    __slots__ = ("chain", "library", "name", "namespace", "outermost", "value")

    def __init__(self, namespace: dict[str, Any], chain: Chain) -> None:
        name = chain[0]
        value: Any
        # The library that holds the value, if no user module does.
        self.library: str | None = None
        if name.startswith("+"):
            value = sys.modules.get(name[1:], Missing)
            if value is Missing:
                self.library, name = name[1:], "__name__"
        elif name in namespace:
            value = namespace[name]
        else:
            value = vars(sys.modules["builtins"]).get(name, Missing)
            self.library = None if value is Missing else "builtins"
        self.outermost, used = self.library, 1
        for member in chain[1:]:
            if issubclass(type(value), ModuleType):
                namespace = ModuleType.__getattribute__(value, "__dict__")
                is_user = libraries.is_user_module(value)
                self.library = None if is_user else namespace.get("__name__", "")
                self.outermost = self.outermost or self.library
                name, value = member, namespace.get(member, Missing)
            elif self.library and value is not Missing and issubclass(type(value), type):
                value = next(
                    (vars(it)[member] for it in value.__mro__ if member in vars(it)), value
                )
            else:
                break
            used += 1
        self.chain = chain if self.library else chain[:used]
        self.name, self.namespace, self.value = name, namespace, value
