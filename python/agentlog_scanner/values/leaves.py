"""Immutable values of one type, such as dates, as a list of JSON's own strings or numbers."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import repeat
from math import isfinite
from operator import attrgetter, is_, methodcaller
from typing import Any, NamedTuple

from . import safe
from .walker import Refused

Convert = Callable[[list[Any]], list[Any]]


class Form(NamedTuple):
    """`write` gives None for an item that this form cannot hold. `read` is also given the type."""

    write: Convert
    read: Callable[[Any, list[Any]], list[Any]]


def _each(write: Callable[[Any], Any], read: Callable[[Any, Any], Any]) -> Form:
    return Form(
        lambda items: list(map(write, items)),
        lambda kind, items: list(map(partial(read, kind), items)),
    )


def _write_dates(dates: list[Any]) -> list[str]:
    """A column of dates has few that differ."""
    texts = {date: date.isoformat() for date in set(dates)}
    return list(map(texts.__getitem__, dates))


def _read_iso(kind: Any, texts: list[str]) -> list[Any]:
    return list(map(kind.fromisoformat, texts))


def _zone_name(zone: Any) -> str | None:
    """The text that follows a time in this zone, or None if no text gives the zone back."""
    if zone is None:
        return ""
    if type(zone) is safe.find("zoneinfo:ZoneInfo"):
        return f" {zone.key}" if zone.key else None
    return " Z" if zone is sys.modules["datetime"].timezone.utc else None


def _zone(name: str) -> Any:
    if name == "Z":
        return import_module("datetime").timezone.utc
    return import_module("zoneinfo").ZoneInfo(name) if name else None


def _write_time(time: Any) -> str | None:
    zone = time.tzinfo
    if time.fold:
        return None
    # Its own text holds a fixed offset, if that has no name.
    if zone is None or (
        type(zone) is sys.modules["datetime"].timezone and len(zone.__getinitargs__()) == 1
    ):
        return str(time.isoformat())
    name = _zone_name(zone)
    return name and time.replace(tzinfo=None).isoformat() + name


def _write_times(times: list[Any]) -> list[str | None]:
    is_naive = all(map(is_, map(attrgetter("tzinfo"), times), repeat(None)))
    if is_naive and not any(map(attrgetter("fold"), times)):
        return list(map(type(times[0]).isoformat, times))
    return list(map(_write_time, times))


def _read_time(kind: Any, text: str) -> Any:
    time, _, zone = text.partition(" ")
    made = kind.fromisoformat(time)
    return made.replace(tzinfo=_zone(zone)) if zone else made


def _write_span(span: Any) -> str:
    return f"{span.days} {span.seconds} {span.microseconds}"


def _write_timestamp(stamp: Any) -> str | None:
    zone = _zone_name(stamp.tzinfo)
    return None if zone is None or stamp.fold else f"{stamp._value} {stamp.unit}{zone}"


def _read_timestamp(kind: Any, text: str) -> Any:
    ticks, unit, *zone = text.split(" ")
    stamp = kind(sys.modules["numpy"].datetime64(int(ticks), unit))
    return stamp.tz_localize("UTC").tz_convert(_zone(zone[0])) if zone else stamp


def _read_timedelta(kind: Any, text: str) -> Any:
    ticks, unit = text.split(" ")
    return kind(sys.modules["numpy"].timedelta64(int(ticks), unit))


def _construct(kind: Any, items: list[Any]) -> list[Any]:
    return list(map(kind, items))


def _write_floats(items: list[Any]) -> list[float | None]:
    return [it if isfinite(it) else None for it in map(float, items)]


_TIME = Form(_write_times, lambda kind, texts: list(map(partial(_read_time, kind), texts)))
_FORMS = {
    "datetime:date": Form(_write_dates, _read_iso),
    "datetime:datetime": _TIME,
    "datetime:time": _TIME,
    "datetime:timedelta": _each(_write_span, lambda kind, it: kind(*map(int, it.split(" ")))),
    "decimal:Decimal": Form(
        lambda all: [None if it.is_nan() else str(it) for it in all], _construct
    ),
    "builtins:bytes": _each(methodcaller("decode", "latin-1"), lambda _, it: it.encode("latin-1")),
    "uuid:UUID": Form(
        lambda all: [str(it) if it.is_safe.value is None else None for it in all], _construct
    ),
    "pathlib:PosixPath": Form(partial(_construct, str), _construct),
    "pandas:Timestamp": _each(_write_timestamp, _read_timestamp),
    "pandas:Timedelta": _each(lambda it: f"{it._value} {it.unit}", _read_timedelta),
    "numpy:str_": Form(partial(_construct, str.__str__), _construct),
    "numpy:bool_": Form(partial(_construct, bool), _construct),
}
_FORMS |= {f"numpy:float{bits}": Form(_write_floats, _construct) for bits in (32, 64)}
_FORMS |= {
    f"numpy:{sign}int{bits}": Form(partial(_construct, int), _construct)
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
_names: dict[type, str] = {}


def name_of(kind: type) -> str | None:
    """The name of the form that holds values of exactly this type, if there is one."""
    if kind not in _names:
        library = str(kind.__module__).partition(".")[0]
        for name in (f"{library}:{kind.__name__}", f"{library}:{kind.__name__}_"):
            if name in _FORMS and safe.find(name) is kind:
                _names[kind] = name
    return _names.get(kind)


def write(name: str, items: list[Any]) -> list[Any]:
    return _FORMS[name].write(items)


def read(name: str, items: list[Any]) -> list[Any]:
    if name not in _FORMS:
        raise Refused(f"it holds a {name}")
    import_module(name.partition(":")[0])
    return _FORMS[name].read(safe.find(name), items)
