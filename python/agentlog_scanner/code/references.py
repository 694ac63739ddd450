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
_GLOBALS |= {"LOAD_FROM_DICT_OR_GLOBALS"}
_INTROSPECTION = {
    "__subclasses__",
    "__globals__",
    "__builtins__",
    "f_back",
    "f_globals",
    "from_formula",
}
_CLOCKS = """time time_ns monotonic monotonic_ns perf_counter perf_counter_ns process_time
process_time_ns default_timer now utcnow today localtime gmtime strftime ctime asctime uuid1
uuid6 uuid7"""
# The names of the functions that may read the clock.
CLOCK_NAMES = frozenset(_CLOCKS.split())


class Missing:
    """The value of a name that is not bound."""


def means_now(value: object) -> bool:
    """Whether pandas, NumPy or SQLite would read the clock if given this for a date."""
    return type(value) is str and len(value) <= 5 and value.lower() in ("now", "today")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _operands(step: dis.Instruction) -> tuple[str, ...]:
    """Python 3.13 joins two instructions on variables into one."""
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


class References:
    def __init__(self, code: CodeType) -> None:
        self.chains: set[Chain] = set()
        self.assigned: set[Chain] = set()
        self._imported: dict[str, set[Chain]] = {}
        codes = list(_codes(code))
        self.names = {name for it in codes for name in it.co_names}
        texts = (text for it in codes for text in it.co_consts if type(text) is str)
        self.says_now = any(map(means_now, texts))
        self.introspection = min(self.names & _INTROSPECTION, default=None)
        steps = [
            it for one in codes for it in dis.get_instructions(one) if it.opname != "EXTENDED_ARG"
        ]
        self._read_imports(steps)
        self._read_chains(steps)

    def _read_imports(self, steps: list[dis.Instruction]) -> None:
        """Finds the variables that imports set, which then count as globals do."""
        module: Chain = ()
        top: Chain = ()
        is_from = False
        for at, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, is_from = steps[at - 2].argval, bool(steps[at - 1].argval)
                name = "." * level + step.argval if type(level) is int else step.argval
                self.chains.add((f"+{name}", "__name__"))
                top = module = (f"+{name if is_from else name.partition('.')[0]}",)
            elif step.opname == "IMPORT_FROM":
                top = (*(module if is_from else top), step.argval)
            elif top and step.opname.startswith("STORE_"):
                self._imported.setdefault(_operands(step)[0], set()).add(top)
                top = ()

    def _read_chains(self, steps: list[dis.Instruction]) -> None:
        chains: set[Chain] = set()
        for step in steps:
            if chains and step.opname in _ATTRIBUTES:
                chains = {(*chain, step.argval) for chain in chains}
                if step.opname.startswith("LOAD"):
                    continue
                self.assigned |= chains
            self.chains |= chains
            chains = set()
            if step.opname in _GLOBALS:
                chains = {(step.argval,)}
            elif "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
                *earlier, last = _operands(step)
                for name in earlier if step.opname.startswith("LOAD") else ():
                    self.chains |= self._imported.get(name, set())
                chains = self._imported.get(last, set())


def _imported_module(namespace: dict[str, Any], root: str) -> str:
    name = root[1:].lstrip(".")
    if level := len(root) - 1 - len(name):
        package = (namespace.get("__package__") or "").rsplit(".", level - 1)[0]
        return f"{package}.{name}".strip(".")
    return name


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
            module = _imported_module(namespace, name)
            value = sys.modules.get(module, Missing)
            if value is Missing:
                self.library, name = module, "__name__"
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
                owners = (vars(base) for base in value.__mro__ if member in vars(base))
                value = next(owners, {member: value})[member]
            else:
                break
            used += 1
        self.chain = chain if self.library else chain[:used]
        self.name, self.namespace, self.value = name, namespace, value
