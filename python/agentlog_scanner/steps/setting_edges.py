"""The edges from a step that changed a setting of the process to the steps after it."""

from __future__ import annotations

from ..activity import Edges

# These decide which messages are shown, and not what is computed.
_NO_INFLUENCE = ("logging", "warnings")

Settings = dict[str, str]

_last_seen: Settings = {}
_sources: dict[str, int] = {}


def edges() -> Edges:
    return dict.fromkeys(_sources.values(), "state")


def changed(now: Settings, earlier: Settings | None = None) -> list[str]:
    """The settings that differ from `earlier`, or by default from when they were last looked at."""
    earlier = dict(_last_seen) if earlier is None else earlier
    names = [name for name in earlier.keys() | now.keys() if earlier.get(name) != now.get(name)]
    for name in names:
        _last_seen.pop(name, None)
    _last_seen.update({name: now[name] for name in names if name in now})
    return sorted(name for name in names if name not in _NO_INFLUENCE)


def set_source(step: int, names: list[str]) -> None:
    """Only for a step that is about to be reported."""
    _sources.update(dict.fromkeys(names, step))


def hand_over(step: int) -> None:
    """`step` takes the place of the steps inside it."""
    set_source(step, [name for name, source in _sources.items() if source > step])
