"""Calls that set a library up for the rest of the process, in ways that no probe reads back.

Such a step is never skipped, and every later step depends on its code and inputs.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from hashlib import sha256
from types import ModuleType
from typing import Any

from ..code.references import Chain, Resolved
from ..values.definitions import is_user_made

_CONFIGURES = re.compile(
    r"(un)?register(_\w+)?|(set|reset|install|enable|disable)_(?!state$)\w+|disable|rc|use|Config"
    r"|add_(multi_)?(representer|constructor)|add_\w+_resolver|listen(s_for)?|pandas|set"
    r"|addLevelName|setLog\w+|captureWarnings|filterwarnings|simplefilter|resetwarnings"
)

history = ""
# The libraries whose own generator has been seeded. Its state cannot be read or restored.
seeded: set[str] = set()


def find(namespace: dict[str, Any], chains: Collection[Chain]) -> str | None:
    """The first of a step's names that configures a library."""
    lasts = {chain[-1] for chain in chains}
    for chain in sorted(chains):
        is_named = _CONFIGURES.fullmatch(chain[-1]) is not None
        if not is_named and lasts.isdisjoint(("setattr", "delattr")):
            continue
        found = Resolved(namespace, chain)
        is_holder = issubclass(type(found.value), type | ModuleType)
        if found.library == "builtins" or ("catch_warnings" in lasts and "warnings" in chain):
            continue
        is_imported = (
            (is_holder or len(chain) == 1)
            and callable(found.value)
            and not is_user_made(found.value)
        )
        if not is_named:
            is_bare = found.chain == chain and is_holder and len(chain) <= 2
            if is_bare and not is_user_made(found.value):
                return "setattr"
        elif found.library or is_imported or (is_holder and chain[-1] == "register"):
            return ".".join(chain).lstrip("+")
    return None


def note(call: str, *inputs: object) -> None:
    global history
    history = sha256(ascii([history, call, inputs]).encode()).hexdigest()
    if call.endswith("set_random_seed"):
        seeded.add("polars")
