"""Calls that set a library up for the rest of the process, in ways that no probe reads back.

Such a step is never skipped, and every later step depends on its code and inputs.
"""

from __future__ import annotations

import dis
import re
import sys
from collections.abc import Collection
from functools import lru_cache
from hashlib import sha256
from itertools import pairwise
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from .. import context, libraries
from ..code.references import Chain, Resolved
from ..values.definitions import is_user_made
from ..values.snapshot import Snapshot
from . import mentions
from .contents import is_container

# A call with one of these names sets a library up, whatever is done with its result.
_CONFIGURES = re.compile(
    r"(un)?register(_\w+)?|(set|reset|install|enable|disable)_(?!state$)\w+|disable|rc|use|Config"
    r"|add_(multi_)?(representer|constructor)|add_\w+_resolver|listen(s_for)?|pandas|set"
    r"|addLevelName|setLog\w+|captureWarnings|filterwarnings|simplefilter|resetwarnings"
    r"|clear_resolvers?|addfont"
)
# So does one with one of these, if its result is thrown away.
_SETS = re.compile(r"(set|init|configure|patch|unpatch)\w*")
# A function that calls such a method of one of its module's objects changes that object.
_CHANGES_OBJECT = re.compile(
    r"(add|append|extend|insert|update|set|pop|remove|clear|(un)?register).*"
)
# All that these keep is read back or watched, so there is no need to look into their functions.
_WATCHED = re.compile(
    "builtins|logging|warnings|random|matplotlib|seaborn|os|posix|re|sys|decimal|calendar|shutil"
    "|tempfile|subprocess|asyncio|signal|urllib"
)

history = ""
# The libraries whose own generator has been seeded. Its state cannot be read or restored.
seeded: set[str] = set()
# The globals that a callback refers to which a library was set up with, and now keeps.
_held: dict[str, dict[str, Any]] = context.new_holder()


def find(namespace: dict[str, Any], chains: Collection[Chain]) -> str | None:
    """The first of a step's names that configures a library."""
    lasts = {chain[-1] for chain in chains}
    for chain in sorted(chains):
        if call := _configuring_call(namespace, chain, lasts):
            _held.update(dict.fromkeys(mentions.callback_variables.get(chain[-1], ()), namespace))
            return call
    return None


def _configuring_call(namespace: dict[str, Any], chain: Chain, lasts: set[str]) -> str | None:
    is_named = _CONFIGURES.fullmatch(chain[-1]) is not None
    is_for_effect = _is_called_for_effect(chain)
    if not is_named and not is_for_effect and lasts.isdisjoint(("setattr", "delattr")):
        return None
    found = _resolved(namespace, chain)
    if found.library == "builtins" or ("catch_warnings" in lasts and "warnings" in chain):
        return None
    is_holder = issubclass(type(found.value), type | ModuleType)
    is_imported = (
        (is_holder or len(chain) == 1) and callable(found.value) and not is_user_made(found.value)
    )
    if is_named:
        is_call = bool(found.library) or is_imported or (is_holder and chain[-1] == "register")
    else:
        is_call = is_for_effect and (bool(found.library) or is_imported) and _keeps_state(found)
    if is_call:
        return ".".join(chain).lstrip("+")
    is_bare = found.chain == chain and is_holder and len(chain) <= 2
    is_patched = is_bare and not lasts.isdisjoint(("setattr", "delattr"))
    return "setattr" if is_patched and not is_user_made(found.value) else None


def _is_called_for_effect(chain: Chain) -> bool:
    if not chain[0].startswith("+"):
        return chain in mentions.called_for_effect
    # The function imports it, perhaps under another name.
    return any(called[-1] == chain[-1] for called in mentions.called_for_effect)


def _resolved(namespace: dict[str, Any], chain: Chain) -> Resolved:
    """A statement in a function may name a library that only this function has imported."""
    if chain[0] not in namespace and not chain[0].startswith("+"):
        for module, *members in sorted(mentions.imported(chain)):
            if module in sys.modules and members:
                return Resolved(namespace, (f"+{module}", *members))
    return Resolved(namespace, chain)


def _keeps_state(found: Resolved) -> bool:
    """For a library's function whose result is not used: whether it is called to set something."""
    function = getattr(found.value, "__func__", found.value)
    library = found.library or str(getattr(function, "__module__", ""))
    # It may have been imported under another name.
    if isinstance(function, FunctionType | BuiltinFunctionType) and _CONFIGURES.fullmatch(
        function.__name__
    ):
        return True
    if _WATCHED.fullmatch(libraries.root_of(library)) or is_container(function):
        return False
    if _SETS.fullmatch(found.chain[-1]):
        return True
    return type(function) is FunctionType and _changes_its_module(function)


@lru_cache(maxsize=1000)
def _changes_its_module(function: FunctionType) -> bool:
    """Whether its own code assigns a global, or changes an object that is one."""
    steps = [it for it in dis.get_instructions(function) if it.opname != "EXTENDED_ARG"]
    stores_item = any(it.opname in ("STORE_SUBSCR", "DELETE_SUBSCR") for it in steps)
    for step, following in pairwise(steps):
        if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            return True
        if step.opname != "LOAD_GLOBAL" or step.argval not in function.__globals__:
            continue
        value = function.__globals__[step.argval]
        if following.opname == "STORE_ATTR" or (stores_item and is_container(value)):
            return True
        is_method = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
        is_object = not isinstance(value, ModuleType)
        if is_method and is_object and _CHANGES_OBJECT.fullmatch(following.argval):
            return True
    return False


def settings() -> dict[str, str]:
    found = {"the libraries": history} if history else {}
    for name, namespace in _held.items():
        value = namespace.get(name)
        if value is not None and not callable(value) and not isinstance(value, ModuleType):
            found[f"a callback that uses `{name}`"] = Snapshot(value).digest
    return found


def note(call: str, *inputs: object) -> None:
    global history
    history = sha256(ascii([history, call, inputs]).encode()).hexdigest()
    if call.endswith("set_random_seed"):
        seeded.add("polars")
