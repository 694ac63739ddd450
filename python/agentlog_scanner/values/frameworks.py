"""The objects of agent frameworks, and connections to servers. Neither is walked to its end.

A framework's objects reach its whole state, and hold ids and times that are new in each run. So
only what the user's code put in them, or a model said, is part of their digests.
"""

from __future__ import annotations

import re
from typing import Any

from .. import libraries
from .walker import Node, Walker, class_name

_FRAMEWORKS = re.compile(
    r"langchain\w*|langgraph\w*|langsmith|pydantic_(ai|graph)|agents|(fast)?mcp\w*"
)
# The fields that say what such an object is, if it is a message, a result or a tool's context.
_FIELDS = ("content", "page_content", "text", "parts", "update", "goto", "output", "final_output")
_CONTEXT_FIELDS = ("deps", "context", "store")
_CONNECTION = re.compile(r"\w*(Client|Session|Connection|Pool|PoolManager|Cursor|Redis|SMTP\w*)")
_NOT_CONNECTIONS = ("multiprocessing", "concurrent")


def encode(walker: Walker, value: Any, library: str) -> Node | None:
    """None for a value that is neither."""
    kind = type(value)
    is_framework = _FRAMEWORKS.fullmatch(library) is not None
    is_connection = _CONNECTION.fullmatch(kind.__name__) and library not in _NOT_CONNECTIONS
    if not (is_framework or is_connection) or libraries.is_user_name(kind.__module__):
        return None
    if not is_framework:
        return walker.opaque(value, holds="connection")
    if kind.__name__.endswith("Store"):
        return walker.opaque(value)
    is_context = kind.__name__.endswith(("Context", "ContextWrapper", "Runtime"))
    own = getattr(value, "__dict__", None) or {
        name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())
    }
    names = [name for name in (_CONTEXT_FIELDS if is_context else _FIELDS) if name in own]
    if not names:
        return walker.opaque(value, holds="framework")
    walker.remember(value)
    walker.uses_library(kind.__module__, kind.__name__)
    walker.unrestorable = f"it holds a {kind.__name__}"
    calls = [
        [it.get("name"), it.get("args")] for it in own.get("tool_calls") or () if type(it) is dict
    ]
    fields = [*(own[name] for name in names), *calls]
    return {"$": "described", "type": class_name(kind), "as": walker.nodes(fields)}


def without_machinery(argument: Any) -> Any:
    """LangChain's `config` with only what the user set. Any other argument stays as it is."""
    if (
        type(argument) is dict
        and type(argument.get("configurable")) is dict
        and "callbacks" in argument
    ):
        settings = argument["configurable"].items()
        return {k: v for k, v in settings if not str(k).startswith(("__", "checkpoint_"))}
    return argument
