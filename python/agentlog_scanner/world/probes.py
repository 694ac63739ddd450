"""Reads back what each library keeps for the whole process.

A probe's answer must be the same whether or not other parts of the library have been imported,
since a reused step imports nothing. It runs twice for each step, so it must be quick.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import logs, mentions, warned
from .contents import Contents

Probe = Callable[[Any], object]


class _WhenChanged:
    """A slow probe that runs only if the containers that `source` gives have changed."""

    def __init__(self, source: Probe, probe: Probe) -> None:
        self.source, self.probe = source, probe
        self.contents: Contents | None = None
        self.watched: object = None
        self.answer: object = None

    def __call__(self, library: Any) -> object:
        source = self.source(library)
        if self.contents is None or source is not self.watched or not self.contents.is_unchanged():
            self.watched, self.contents, self.answer = source, Contents(source), self.probe(library)
        return self.answer


def _decimal(decimal: Any) -> object:
    it = decimal.getcontext()
    return it.prec, it.rounding, it.Emin, it.Emax, it.capitals, it.clamp, _raised(it.traps)


def _raised(signals: Any) -> list[str]:
    return [signal.__name__ for signal, is_set in signals.items() if is_set]


def decimal_flags(decimal: Any) -> str | None:
    """Nearly all arithmetic sets a flag, so they count only if the script might look at them."""
    has_context = not mentions.called.isdisjoint(("getcontext", "localcontext", "setcontext"))
    is_read = has_context and "flags" in mentions.attributes
    return repr(_raised(decimal.getcontext().flags)) if is_read and decimal else None


def _pandas(pandas: Any) -> object:
    config, changed = pandas._config.config, {}
    for key, option in config._registered_options.items():
        value = _pandas_options(pandas)
        for part in key.split("."):
            value = value[part]
        if value is not option.defval and repr(value) != repr(option.defval):
            changed[key] = value
    return changed


def _pandas_options(pandas: Any) -> Any:
    return pandas._config.config._global_config


def _matplotlib(matplotlib: Any) -> object:
    """Compared with the library's defaults, so that a `matplotlibrc` file counts too."""
    defaults = dict(dict.items(matplotlib.rcParamsDefault))
    return {
        key: value
        for key, value in dict.items(matplotlib.rcParams)
        if not key.startswith("backend") and repr(value) != repr(defaults.get(key))
    }


def _decouple(decouple: Any) -> object:
    """The file of settings that its shared `config` read on its first use, and keeps."""
    loaded = decouple.config.config
    if not loaded:
        return None
    parser = getattr(loaded.repository, "parser", None)
    sections = parser and {name: dict(parser.items(name, raw=True)) for name in parser.sections()}
    return getattr(loaded.repository, "data", None), sections


PROBES: dict[str, Probe] = {
    "logging": logs.settings,
    "warnings": warned.settings,
    "decimal": _decimal,
    "csv": lambda csv: csv.field_size_limit(),
    "calendar": lambda calendar: calendar.firstweekday(),
    "numpy": lambda numpy: (numpy.geterr(), numpy.get_printoptions()),
    "scipy.special": lambda special: special.geterr(),
    "pandas": _WhenChanged(_pandas_options, _pandas),
    "sklearn": lambda sklearn: sklearn.get_config(),
    "xgboost": lambda xgboost: xgboost.get_config(),
    "matplotlib": _WhenChanged(lambda matplotlib: matplotlib.rcParams, _matplotlib),
    "decouple": _decouple,
}
# These give only what differs from the library's own defaults.
GIVE_DIFFERENCES = ("pandas", "matplotlib")
