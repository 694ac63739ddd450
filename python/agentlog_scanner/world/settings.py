"""What libraries keep for the whole process. A step depends on it, and may not change it.

A setting at its default is left out, so that it does not matter when a library is imported.
"""

from __future__ import annotations

import _locale  # type: ignore[import-not-found,unused-ignore]
import os
import sys
import time
from collections.abc import Callable
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any

from .. import context, libraries, patch
from ..code.references import Chain, Resolved
from ..observations import lose_sight
from ..values.definitions import is_user_made
from ..values.snapshot import Snapshot, is_atom
from . import configuring, origin, output

# Native code reads these, unseen.
_VARIABLES = (b"POLARS_", b"OMP_", b"OPENBLAS_", b"MKL_", b"ARROW_", b"TZ")


def _logging(logging: Any) -> object:
    def handler(it: Any) -> object:
        stream = getattr(getattr(it, "stream", None), "name", None)
        style = [getattr(it.formatter, name, None) for name in ("_fmt", "datefmt")]
        own = [it.formatter] if is_user_made(it.formatter) else []
        return (
            type(it).__name__,
            it.level,
            stream == "<stdout>",
            style,
            _digests([*own, *it.filters]),
        )

    def real_handlers(logger: Any) -> list[Any]:
        return [it for it in logger.handlers if not isinstance(it, logging.NullHandler)]

    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    found = [
        (
            it.name,
            it.level,
            it.disabled,
            it.propagate,
            _digests(it.filters),
            [handler(each) for each in handlers],
        )
        for it in loggers
        if isinstance(it, logging.Logger)
        for handlers in [it.handlers and real_handlers(it)]
        if handlers or it.level or it.disabled or it.filters or not it.propagate
    ]
    return sorted(found, key=lambda logger: str(logger[0])), logging.root.manager.disable


def _warnings(warnings: Any) -> object:
    # Libraries add narrow filters of their own whenever they are imported.
    wide = (it for it in warnings.filters if it[1] is None and it[2].__module__ == "builtins")
    return [*wide, *(it for it in warnings.filters if it[0] == "error")]


def _decimal(decimal: Any) -> object:
    it = decimal.getcontext()
    return it.prec, it.rounding, it.Emin, it.Emax, it.capitals, it.clamp, dict(it.traps)


def _digests(values: list[Any]) -> list[str]:
    return list(map(_digest_of_setting, values))


def _digest_of_setting(value: Any) -> str:
    """A library's log filter is looked at twice in every call, and hardly ever changes."""
    fields = getattr(value, "__dict__", {})
    is_simple = fields and not callable(value) and not is_user_made(value)
    if not is_simple or not all(map(is_atom, fields.values())):
        return Snapshot(value).digest
    key = type(value), repr(fields)
    if key not in _simple_digests:
        _simple_digests[key] = Snapshot(value).digest
    return _simple_digests[key]


def _probe(name: str) -> str:
    """A function among the settings would be shown by its address, which is new in each run."""
    state = _PROBES[name](sys.modules.get(name))
    return _digests([state])[0] if " at 0x" in (text := repr(state)) else text


_PROBES: dict[str, Callable[[Any], object]] = {
    "logging": _logging,
    "warnings": _warnings,
    "decimal": _decimal,
    "csv": lambda csv: csv.field_size_limit(),
    "calendar": lambda calendar: calendar.firstweekday(),
    "numpy": lambda numpy: (numpy.geterr(), numpy.get_printoptions()),
    "pandas": lambda pandas: pandas._config.config._global_config,
    "sklearn": lambda sklearn: sklearn.get_config(),
    "matplotlib": lambda it: {k: v for k, v in dict.items(it.rcParams) if k != "backend"},
}
_defaults: dict[str, str] = {}
_simple_digests: dict[tuple[type, str], str] = {}
# Members of libraries that the user's code assigns to.
_patched: dict[str, tuple[dict[str, Any], Chain]] = {}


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


@lru_cache(maxsize=1)
def _native_variables(variables: tuple[tuple[bytes, bytes], ...]) -> str:
    return repr(sorted(item for item in variables if item[0].startswith(_VARIABLES)))


def watch_patches(namespace: dict[str, Any], assigned: set[Chain]) -> None:
    for chain in assigned:
        _patched[".".join(chain)] = namespace, chain


def current() -> dict[str, str]:
    found = {}
    for name, default in _defaults.items():
        if (text := _probe(name)) != default:
            found[name] = _digest(text)
    for name, (namespace, chain) in _patched.items():
        target = Resolved(namespace, chain)
        if target.chain != chain and isinstance(target.value, type):
            value = vars(target.value).get(chain[len(target.chain)])
            if not libraries.is_user_name(target.value.__module__):
                found[name] = Snapshot(value).digest
        elif target.library is not None and target.chain == chain:
            found[name] = Snapshot(target.value).digest
    native = _native_variables(tuple(vars(os.environ)["_data"].items()))
    process = [_locale.setlocale(_locale.LC_ALL), time.tzname, native, output.encoding()]
    if configuring.history:
        found["the libraries"] = configuring.history
    found["the process"] = _digest(repr(process))
    return found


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


def install() -> None:
    def note_default(module: Any) -> None:
        _defaults[module.__name__] = _probe(module.__name__)

    for name in _PROBES:
        patch.on_import(name, note_default)
    patch.on_import("matplotlib._pylab_helpers", _adapt_pyplot)
