"""Callbacks that a step sets off without naming them. To skip it would leave them uncalled."""

from __future__ import annotations

import sys
from typing import Any

from .. import context, patch
from ..observations import lose_sight
from ..values.definitions import is_user_made

_MONITORING_TOOLS = range(6)

has_audit_hook = False
_has_sql_listener = False


def _hearing_everything() -> str | None:
    """What is listening to the interpreter or to NumPy, where its calls cannot be seen."""
    if sys.gettrace() or sys.getprofile():
        return "a tracer or a profiler"
    if sys.version_info >= (3, 12) and any(map(sys.monitoring.get_tool, _MONITORING_TOOLS)):
        return "a tracer or a profiler"
    if has_audit_hook:
        return "an audit hook"
    if (tracer := sys.modules.get("_tracemalloc")) and tracer.is_tracing():
        return "tracemalloc"
    if (gc := sys.modules.get("gc")) and any(map(is_user_made, gc.callbacks)):
        return "a callback of the garbage collector"
    geterr = getattr(sys.modules.get("numpy"), "__dict__", {}).get("geterr")
    if geterr and not {"call", "log", "print"}.isdisjoint(geterr().values()):
        return "a handler of NumPy's errors"
    return None


def settings() -> dict[str, str]:
    """Which listeners there are. One that hears everything keeps the running steps from reuse."""
    found = {"SQLAlchemy's events": "heard"} if _has_sql_listener else {}
    if listener := _hearing_everything():
        found["the listeners"] = listener
        lose_sight(f"{listener} was listening")
    return found


def note_sql() -> None:
    if _has_sql_listener:
        lose_sight("the script listens to SQLAlchemy's events")


def _listening(key: Any, *_: Any, **__: Any) -> None:
    global _has_sql_listener
    module = str(getattr(getattr(key.fn, "__func__", key.fn), "__module__", ""))
    if not module.startswith(("sqlalchemy", "agentlog_scanner")):
        # One on an engine or a session is reached only through that object, which is never reused.
        _has_sql_listener |= isinstance(key.target, type) and context.enabled


def install() -> None:
    patch.on_import(
        "sqlalchemy.event.registry", lambda it: patch.before(it._EventKey, "listen", _listening)
    )
