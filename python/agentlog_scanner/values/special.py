"""Objects that pickle's protocol refuses or gets wrong, but whose meaning is known."""

from __future__ import annotations

import os
import sys
from hashlib import sha256
from typing import Any

from .. import libraries
from . import frameworks, safe
from .walker import ATOMS, Node, Walker, class_name, members

# What they hold is watched where it is used, or lies in a database whose tables give the edges.
_CONSTANT = {"RLock", "_abc_data", "_tuplegetter", "_lru_list_elem"}
_HANDLES = {"sqlite3", "duckdb", "sqlalchemy", "pyspark", "agentlog_scanner"}
_WORKERS = {"asyncio", "concurrent", "multiprocessing", "queue", "threading", "io", "matplotlib"}
_CLIENTS = {
    "openai": ("base_url", "organization", "project", "_custom_headers", "_custom_query"),
    "anthropic": ("base_url", "_custom_headers", "_custom_query"),
    "httpx": ("base_url", "headers", "params", "cookies", "follow_redirects", "event_hooks"),
    "requests": ("headers", "params", "cookies", "auth", "hooks"),
}
_CLIENTS["httpx2"] = _CLIENTS["httpx"]
_CLIENT_NAMES = ("Client", "Session", "OpenAI", "Anthropic")


def encode(walker: Walker, value: Any) -> Node | None:
    kind = type(value)
    name, library = kind.__name__, libraries.root_of(str(kind.__module__))
    if library == "pathlib" and name in safe.PATHS:
        return {"$": "path", "class": name, "text": str(value)}
    if library == "zoneinfo" and value.key:
        return {"$": "zone", "key": value.key}
    if library == "random" and name == "Random":
        return walker.generator(value, "random")
    if library in _HANDLES:
        return walker.opaque(value, is_stateful=False)
    described = _describe(walker, value, name, library)
    if described is None:
        return (
            walker.opaque(value)
            if library in _WORKERS
            else frameworks.encode(walker, value, library)
        )
    if not _is_registered_logger(value, library):
        walker.unrestorable = f"it holds a {name}"
    return {"$": "described", "type": class_name(kind), "as": described}


def _is_registered_logger(value: Any, library: str) -> bool:
    """Whether `logging.getLogger` gives this very object for its name."""
    if library != "logging" or not type(value).__name__.endswith("Logger"):
        return False
    return value is value.root or value.manager.loggerDict.get(value.name) is value


def _describe(walker: Walker, value: Any, name: str, library: str) -> Node | None:
    if library in ("builtins", "thread", "abc", "collections", "functools") and name in _CONSTANT:
        return ""
    if library == "builtins" and name.endswith("_descriptor"):
        return f"{class_name(value.__objclass__)}.{value.__name__}"
    if value is os.environ or value is sys.__stdout__ or value is sys.__stderr__:
        return getattr(value, "name", "environ")
    if library == "logging" and name.endswith("Logger"):
        return value.name
    if library in (*_WORKERS, "thread") and name.endswith(("Semaphore", "Lock", "lock")):
        return [getattr(value, "_value", 0), hasattr(value, "locked") and value.locked()]
    if (library, name) in (("random", "SystemRandom"), ("pandas", "DictWrapper")):
        return ""
    if isinstance(value, staticmethod | classmethod):
        return [walker.node(value.__func__)]
    if isinstance(value, property):
        return walker.nodes([value.fget, value.fset, value.fdel])
    if name == "_lru_cache_wrapper":
        # What it has cached stands in for calls that the scanner then does not see.
        import gc

        walker.remember(value)
        return walker.nodes([it for it in gc.get_referents(value) if not isinstance(it, type)])
    if name == "TypeVar" or (name == "UnionType" and library == "types"):
        return walker.nodes([repr(value), *getattr(value, "__args__", ())])
    if name == "ForwardRef":
        return value.__forward_arg__
    if library in _CLIENTS and name.endswith(_CLIENT_NAMES):
        return _client(walker, value, _CLIENTS[library])
    return None


def _client(walker: Walker, client: Any, settings: tuple[str, ...]) -> Node:
    """Each request is a step of its own, so only what shapes requests matters here."""
    transport = getattr(getattr(client, "_client", client), "_transport", None)
    transports = [transport] if transport else getattr(client, "adapters", {}).values()
    if not all(type(it).__name__.endswith(("HTTPTransport", "HTTPAdapter")) for it in transports):
        return walker.opaque(client, holds="connection")
    found: dict[str, Any] = {}
    for name in settings:
        setting = getattr(client, name, None)
        if name in ("hooks", "event_hooks"):
            found[name] = [hook for hooks in (setting or {}).values() for hook in hooks]
        else:
            setting = dict(setting) if setting and hasattr(setting, "keys") else setting
            text = (
                repr(vars(setting))
                if name == "auth" and hasattr(setting, "__dict__")
                else str(setting)
            )
            found[name] = sha256(text.encode(errors="replace")).hexdigest()
    public = [
        (name, it) for name, it in vars(client).items() if type(it) in ATOMS and name[0] != "_"
    ]
    walker.details += [public, *map(id, transports)]
    walker.details += [repr(getattr(client, name, None)) for name in ("proxies", "timeout")]
    walker.details += [repr(getattr(it, "max_retries", None)) for it in transports]
    auth = getattr(client, "_auth", None)
    found["credentials"] = sha256(repr(auth and vars(auth)).encode(errors="replace")).hexdigest()
    return members(walker, found)
