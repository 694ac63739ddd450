"""The `logging` module: how its loggers are set up, and where a step's records go."""

from __future__ import annotations

from typing import Any

from .. import context, patch
from ..observations import lose_sight
from ..values.definitions import is_user_made
from . import origin, output

# The state of a logger that nobody has set up.
_UNSET: tuple[object, ...] = 0, False, True, [], []
# The loggers that have been asked for or changed, other than by a library as it was imported.
# What an import does to a logger must not count, since a reused step imports nothing.
_in_use: dict[str, Any] = context.new_holder()
# For a logger that an import made: its state when it came into use.
_as_imported: dict[str, tuple[object, ...]] = {}


def _state(logger: Any) -> tuple[object, ...]:
    return logger.level, logger.disabled, logger.propagate, [*logger.filters], [*logger.handlers]


def _handler(handler: Any) -> object:
    formatter = handler.formatter
    style = [getattr(formatter, name, None) for name in ("_fmt", "datefmt")]
    stream = output.number_of(vars(handler).get("stream"))
    own = formatter if is_user_made(formatter) else None
    ending = getattr(handler, "terminator", None)
    return type(handler).__name__, handler.level, stream, ending, style, own, [*handler.filters]


def settings(logging: Any) -> object:
    found = []
    for name, logger in [("", logging.root), *sorted(_in_use.items())]:
        state = _state(logger)
        if state != _as_imported.get(name, _UNSET):
            handlers = [
                _handler(it) for it in logger.handlers if type(it) is not logging.NullHandler
            ]
            if name in _as_imported or (*state[:-1], handlers) != _UNSET:
                found.append((name, *state[:-1], handlers))
    return found, logging.root.manager.disable


def _use(logger: Any, *_: Any, **__: Any) -> None:
    name = logger.name
    if name in _in_use or logger.parent is None:
        return
    if origin.is_known_import():
        _as_imported[name] = ()
        return
    _in_use[name] = logger
    if name in _as_imported:
        _as_imported[name] = _state(logger)


_guarded_use = context.guarded(_use)


def _get_logger(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
    logger = original(*args, **keywords)
    _guarded_use(logger)
    return logger


def _passed_on(logger: Any, record: Any) -> None:
    while logger is not None:
        for handler in logger.handlers:
            # One with a `handle` of its own is not seen in that method.
            if record.levelno >= handler.level and is_user_made(handler):
                _handled(handler, record)
        logger = logger.parent if logger.propagate else None


def _handled(handler: Any, record: Any) -> None:
    if record.exc_info or "lineno" in str(getattr(handler.formatter, "_fmt", "")):
        for step in context.enclosing():
            step.shows_lines = True
    kind = type(handler).__name__
    is_captured = output.number_of(getattr(handler, "stream", None)) is not None
    if is_user_made(handler) or not (is_captured and kind in ("StreamHandler", "_StderrHandler")):
        lose_sight(f"it logged to a {kind}")


def _adapt(logging: Any) -> None:
    patch.before(logging.Handler, "handle", _handled)
    patch.before(logging.Logger, "callHandlers", _passed_on)
    patch.wrap(logging.Manager, "getLogger", _get_logger)
    for name in ("setLevel", "addHandler", "removeHandler", "addFilter", "removeFilter"):
        patch.before(logging.Logger, name, _use)
    for logger in logging.root.manager.loggerDict.values():
        if isinstance(logger, logging.Logger):
            _in_use[logger.name] = logger


def install() -> None:
    patch.on_import("logging", _adapt)
