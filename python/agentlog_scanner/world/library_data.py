"""Data that belongs to a library, such as pandas' set of the texts that mean a missing value.

To change such data, the user's code has to name it somewhere. So all that it names is watched from
the moment that its library has been imported, and counts as a setting once it differs.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

from .. import context, libraries, patch
from ..code.references import Missing
from ..values.snapshot import Snapshot, is_atom
from . import mentions
from .contents import Contents, is_container
from .mentions import Mention

# Other parts of the scanner watch these, and more exactly.
_WATCHED_ELSEWHERE = {
    "sys": ("argv", "modules", "stdin", "stdout", "stderr"),
    "os": ("environ", "environb"),
    "warnings": ("filters",),
    "logging": ("root", "Logger"),
    "pandas": ("options",),
    "matplotlib": ("rcParams",),
    "decouple": ("config",),
}


class _Member:
    """One member of a library's module, class or object."""

    def __init__(self, owner: Mapping[str, Any], name: str) -> None:
        self.owner, self.name = owner, name
        self.first = self._data()
        self.contents = Contents(self.first)

    def _data(self) -> tuple[object, ...]:
        """The member, and the public fields of it. An object keeps its caches in the others."""
        value = self.owner.get(self.name, Missing)
        if is_container(value) or isinstance(value, type | ModuleType | FunctionType):
            return (value,)
        return value, *(it for name, it in _fields(value).items() if not name.startswith("_"))

    def change(self) -> str | None:
        """Its digest, unless it is as it was."""
        now = self._data()
        is_same = len(now) == len(self.first) and all(map(_is_same, now, self.first))
        if is_same and self.contents.is_unchanged():
            return None
        return "deleted" if now[0] is Missing else Snapshot(now).digest


_watched: dict[tuple[int, str], tuple[str, _Member]] = context.new_holder()
# The mentions that lead to nothing yet, and how many modules were loaded when they were last tried.
_pending: set[Mention] = set()
_loaded = 0
_awaited: set[str] = set()


def _is_same(now: object, first: object) -> bool:
    return now is first or (is_atom(now) and type(now) is type(first) and now == first)


def _fields(value: object) -> Mapping[str, Any]:
    try:
        fields: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return fields


def _owner_of(value: object, name: str) -> Mapping[str, Any]:
    """The namespace in which `value.name` is found, or else would be assigned."""
    own = vars(value) if isinstance(value, type) else _fields(value)
    classes = (value if isinstance(value, type) else type(value)).__mro__
    return next((it for it in (own, *map(vars, classes)) if name in it), own)


def _watch(mention: Mention) -> bool:
    """False if it leads nowhere yet. It runs none of the library's code."""
    start, *members = mention.chain
    value: object = sys.modules.get(start)
    if value is None:
        return False
    library, label = "", start
    for at, name in enumerate(members, 1):
        if issubclass(type(value), ModuleType):
            is_user = libraries.is_user_module(value)  # type: ignore[arg-type]
            library = "" if is_user else libraries.root_of(_fields(value).get("__name__", ""))
        elif not library:
            return True
        if name in _WATCHED_ELSEWHERE.get(library, ()) or name == "__builtins__":
            return True
        holder, label = value, f"{label}.{name}"
        owner = {name: _fields(value)} if name == "__dict__" else _owner_of(value, name)
        is_assigned = mention.is_assigned and at == len(members)
        value = owner.get(name, Missing)
        if value is Missing and not is_assigned:
            return not issubclass(type(holder), ModuleType)
        if is_assigned and isinstance(holder, type):
            owner = vars(holder)
        is_object = not callable(value) and not issubclass(type(value), ModuleType)
        is_data = is_container(value) or (is_object and bool(_fields(value)))
        if (is_assigned or is_data) and library and libraries.can_affect_known(library):
            _watched.setdefault((id(holder), name), (label, _Member(owner, name)))
        if is_container(value):
            return True
    if issubclass(type(value), ModuleType):
        # The module itself is passed on, and any attribute in the script could be taken from it.
        for name in sorted(mentions.attributes & _fields(value).keys()):
            if is_container(_fields(value)[name]):
                _watch(Mention((*mention.chain, name), is_assigned=False))
    return True


def _mentioned(mention: Mention) -> None:
    if _watch(mention):
        return
    _pending.add(mention)
    # A function may import a library and change it at once.
    parts = ".".join(mention.chain[:-1] or mention.chain).split(".")
    for module in {".".join(parts[:count]) for count in range(1, len(parts) + 1)} - _awaited:
        if module not in sys.modules and libraries.can_affect_known(libraries.root_of(module)):
            _awaited.add(module)
            patch.on_import(module, _imported)


def _imported(module: ModuleType) -> None:
    start = f"{module.__name__}."
    ready = [it for it in _pending if f"{'.'.join(it.chain)}.".startswith(start) and _watch(it)]
    _pending.difference_update(ready)


def watch_new() -> None:
    """Starts to watch what has been imported since the last call."""
    global _loaded
    if _loaded != len(sys.modules):
        _loaded = len(sys.modules)
        _pending.difference_update([it for it in _pending if _watch(it)])


def changes() -> dict[str, str]:
    """The name and digest of each member that is not as its library made it."""
    watch_new()
    return {label: now for label, member in _watched.values() if (now := member.change())}


def install() -> None:
    mentions.watchers.append(_mentioned)
