"""What libraries keep for the whole process. A step depends on it, and may not change it.

A setting at its default is left out, so that it does not matter when a library is imported.
"""

from __future__ import annotations

import _locale  # type: ignore[import-not-found,unused-ignore]
import os
import sys
import time
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any

from .. import context, libraries, patch
from ..code.references import Chain, Resolved
from ..observations import lose_sight
from ..values.snapshot import Snapshot
from ..values.walker import ATOMS
from . import (
    configuring,
    environment,
    library_data,
    library_draws,
    listeners,
    logs,
    options,
    origin,
    output,
    probes,
    warned,
)

_USUAL_UMASK = 0o022

# What each probe gave when its library had just been imported.
_defaults: dict[str, object] = {}
# The last answer of each probe that held only plain data, and its digest.
_last_answers: dict[str, tuple[object, str]] = context.new_holder()
# Members of libraries that the user's code assigns to.
_patched: dict[str, tuple[dict[str, Any], Chain]] = context.new_holder()
_umask = _USUAL_UMASK


def _digest_of_answer(name: str, answer: object) -> str:
    if name in _last_answers and _last_answers[name][0] is answer:
        return _last_answers[name][1]
    # A function would be shown by its address, and depends on globals that may have changed.
    if _has_objects(answer):
        return Snapshot(answer).digest
    _last_answers[name] = answer, _digest(repr(answer))
    return _last_answers[name][1]


def _has_objects(value: object) -> bool:
    """Whether it holds something whose `repr` may leave out its state, or run the user's code."""
    if type(value) in (list, tuple, dict):
        items: Any = value.values() if type(value) is dict else value
        return not ATOMS.issuperset(map(type, items)) and any(map(_has_objects, items))
    return type(value) not in ATOMS and type(value).__name__ != "Cycler"


@lru_cache(maxsize=64)
def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


@cache
def runtime() -> str:
    """The interpreter, and the name and version of each installed package."""
    packages = []
    for folder in sys.path:
        if os.path.basename(folder).endswith("-packages") and os.path.isdir(folder):
            packages += [name for name in os.listdir(folder) if name.endswith("-info")]
    return _digest(repr([sys.version, sys.flags.optimize, hash("agentlog"), sorted(packages)]))


def watch_patches(namespace: dict[str, Any], assigned: set[Chain]) -> None:
    """Call before the code that assigns to these names runs."""
    library_data.watch_new()
    for chain in assigned:
        _patched[".".join(chain)] = namespace, chain


def current() -> dict[str, str]:
    """The name and digest of each setting that is not at its default."""
    found = library_data.changes() | listeners.settings() | configuring.settings()
    for name, default in _defaults.items():
        if (answer := probes.PROBES[name](sys.modules.get(name))) != default:
            found[name] = _digest_of_answer(name, answer)
    if flags := probes.decimal_flags(sys.modules.get("decimal")):
        found["decimal's flags"] = _digest(flags)
    for name, (namespace, chain) in _patched.items():
        target = Resolved(namespace, chain)
        if target.chain != chain and isinstance(target.value, type):
            value = vars(target.value).get(chain[len(target.chain)])
            if not libraries.is_user_name(target.value.__module__):
                found[name] = Snapshot(value).digest
        elif target.library is not None and target.chain == chain:
            found[name] = Snapshot(target.value).digest
    return found | _of_the_process()


def _of_the_process() -> dict[str, str]:
    digits = sys.get_int_max_str_digits() if hasattr(sys, "get_int_max_str_digits") else 4300
    limits = {
        "the depth of recursion": (sys.getrecursionlimit(), 1000),
        "the digits of an integer": (digits, 4300),
        "the umask": (_umask, _USUAL_UMASK),
    }
    found = {name: str(now) for name, (now, usual) in limits.items() if now != usual}
    process = [_locale.setlocale(_locale.LC_ALL), time.tzname, output.encoding(), sys.warnoptions]
    process += [sys.flags.utf8_mode, environment.library_settings()]
    return found | {"the process": _digest(repr(process))}


def _set_umask(original: patch.Around, mask: int, /) -> Any:
    """The umask cannot be read without setting it, which other threads might notice."""
    global _umask
    old, _umask = original(mask), mask
    return old


def _plotted(*_: Any, **__: Any) -> None:
    if not origin.is_housekeeping(origin.library_frames()):
        lose_sight("it draws with pyplot, which keeps the figure")


def _adapt_pyplot(helpers: Any) -> None:
    for name in ("get_active", "get_fig_manager", "_set_new_active_manager", "destroy_all"):
        original = getattr(helpers.Gcf, name)
        note = context.guarded(_plotted)

        def around(function: patch.Around, /, *args: Any, note: Any = note) -> Any:
            note()
            return function(*args)

        setattr(helpers.Gcf, name, patch.Patched(original, around, binds=False))


def _note_default(module: Any) -> None:
    name = module.__name__
    _defaults[name] = {} if name in probes.GIVE_DIFFERENCES else probes.PROBES[name](module)


def install() -> None:
    global _umask
    os.umask(_umask := os.umask(_USUAL_UMASK))
    patch.wrap(os, "umask", _set_umask)
    for part in (warned, logs, listeners, library_data, library_draws, options):
        part.install()
    for name in probes.PROBES:
        patch.on_import(name, _note_default)
    patch.on_import("matplotlib._pylab_helpers", _adapt_pyplot)
