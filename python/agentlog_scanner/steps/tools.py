"""The tool calls that a model has asked for, until a function starts that is one of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import context
from ..activity import Activity
from ..code.sites import function_names
from ..values.walker import ATOMS


class ToolCall:
    """Number `index` of the calls in a reply."""

    def __init__(self, asker: Asker, index: int, call: dict[str, Any]) -> None:
        self.asker, self.index, self.name = asker, index, call["name"]
        self.arguments = call["arguments"] if type(call["arguments"]) is dict else {}
        self.scope = f"{asker.reply_id}:{index}"

    def identity(self) -> dict[str, str]:
        """The part of a step's identity that makes it this tool call."""
        return {"key": self.scope, "scope": self.scope, "tool": self.name}

    def matches(self, values: dict[str, Any]) -> int:
        """How many of its arguments are among `values`; or -1 if one is there, and differs."""
        known = [
            _is_same(it, values[name]) for name, it in self.arguments.items() if name in values
        ]
        return -1 if False in known else known.count(True)


class Asker:
    """A model call whose reply asked for tools. `steps` are those that were running around it."""

    def __init__(self, step: int, reply_id: str, conversation: str, steps: list[Activity]) -> None:
        self.step, self.reply_id, self.conversation, self.steps = (
            step,
            reply_id,
            conversation,
            steps,
        )


waiting: list[ToolCall] = []


def add(asker: Asker, calls: list[dict[str, Any]]) -> None:
    waiting.extend(ToolCall(asker, index, call) for index, call in enumerate(calls))


def forget(conversation: str) -> None:
    """The conversation has gone on, so the tools that its last reply asked for have run."""
    asker = next((it.asker for it in waiting if it.asker.conversation == conversation), None)
    waiting[:] = [it for it in waiting if it.asker is not asker]


def left_by(step: Activity) -> list[ToolCall]:
    """Those that were asked for inside `step`, and that something after it will run."""
    return [it for it in waiting if step in it.asker.steps]


def asked_for_later(step: Activity) -> bool:
    """Whether a function of the user's is yet to run for a tool that was asked for in `step`."""
    return any(call.name in function_names for call in left_by(step))


def _is_same(asked: Any, given: Any) -> bool | None:
    """None if `given` is an object that a framework made of `asked`, and cannot be compared."""
    if type(given) in ATOMS:
        return bool(asked == given or str(asked) == str(given))
    if type(given) is list and type(asked) is list:
        known = [_is_same(*pair) for pair in zip(asked, given, strict=False)]
    elif type(asked) is dict and (fields := _fields(given)):
        known = [_is_same(it, fields[name]) for name, it in asked.items() if name in fields]
    else:
        return None
    return False if False in known else True if True in known else None


def _fields(value: Any) -> dict[Any, Any]:
    return value if type(value) is dict else getattr(value, "__dict__", None) or {}


def _best(calls: Iterable[ToolCall], values: dict[str, Any]) -> ToolCall | None:
    fitting = [it for it in calls if it.matches(values) >= 0]
    return max(fitting, key=lambda it: it.matches(values), default=None)


def claim(name: str, values: dict[str, Any], is_called_by_library: bool) -> ToolCall | None:
    """The tool call that a function of this `name` is, if it is one, going by its arguments too."""
    named = [it for it in waiting if it.name == name]
    # The arguments may have been gathered into one object.
    inner = {k: v for value in values.values() if named for k, v in _fields(value).items()}
    found = _best(named, inner | values)
    if found is None and is_called_by_library:
        found = named[0] if len(named) == 1 else _renamed(values)
    if found is not None:
        waiting.remove(found)
    return found


def _renamed(values: dict[str, Any]) -> ToolCall | None:
    """A call of a tool that no function is named for, if all its arguments are among `values`."""
    step = context.innermost()
    inside = step.tool_call.rpartition(":")[0] if step else ""
    others = (it for it in waiting if it.name not in function_names and it.asker.reply_id != inside)
    alike = [it for it in others if 0 < len(it.arguments) == it.matches(values)]
    return alike[0] if len({it.name for it in alike}) == 1 else None
