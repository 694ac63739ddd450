"""Tools on an MCP server, as the official client calls them. The server is reached anew."""

from __future__ import annotations

import json
import sys
from typing import Any

from .. import channel, context, past, patch
from ..observations import lose_sight
from ..steps import reuse, tools
from ..steps.leaf import Leaf
from ..steps.step import digest_of
from ..world import effects, environment

# The tools whose servers say that they change nothing.
_read_only: set[str] = set()


class _RemoteCall(Leaf):
    def __init__(self, name: str, arguments: dict[str, Any]) -> None:
        past.interrupt()
        super().__init__(name)
        lose_sight("it called a tool on an MCP server")
        self.given = json.dumps(arguments, sort_keys=True, default=str)
        known_by = past.identity("call", self.id, self.holder, "mcp", name, self.given)
        known_by |= {"target": past.short_digest("mcp", name), "is_remote": True}
        if asked := tools.claim(name, arguments, is_called_by_library=True):
            known_by |= asked.identity()
            self.event.make_tool_call(asked)
        self.event.known_by = known_by
        shown = effects.about(f"{name} {self.given}")
        self.intent = past.Intent("network", name, dict(known_by), shown)
        self.is_effect = name not in _read_only
        self.result, self.is_served = None, False
        if recalled := past.recall(name, known_by, ["response"]):
            self._serve(*recalled)

    def _serve(self, found: channel.Message, items: dict[str, bytes]) -> None:
        known_by: Any = self.event.known_by
        types, self.intent.was_found = sys.modules["mcp.types"], True
        if found["given"] is not None:
            value = json.loads(found["given"])
            text = value if isinstance(value, str) else found["given"]
            structured = value if isinstance(value, dict) else {"result": value}
            result = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
            self.result = types.CallToolResult.model_validate(result)
        elif items["response"] and not found["inexact"]:
            self.result = types.CallToolResult.model_validate_json(
                environment.reveal(items["response"])
            )
            known_by["kind"] = "repeat"
            reuse.mark_reused(self.event.data, found, 0)
        else:
            return
        self.is_served = True
        past.confirm_served(found, self.event.data)

    def finish(self, result: Any, error: BaseException | None) -> None:
        event, data = self.event, self.event.data
        known_by: Any = event.known_by
        event.type, data["tool_name"] = "tool_called", data.get("tool_name", self.name)
        if self.is_served or (event.answers is None and known_by["scope"]):
            event.type = "step_captured"
        known_by["is_effect"] = self.is_effect and not self.is_served
        data["effects"] = ["network"] * known_by["is_effect"]
        data["not_reusable"] = "it is a tool on an MCP server"
        event.add_text("input", self.given)
        response = ""
        if error is not None:
            event.add_error(error)
        else:
            response = result.model_dump_json(by_alias=True, exclude_unset=True)
            said = json.loads(response)
            data["success"] = not said.get("isError")
            known_by["can_be_served"] = type(result).__name__ == "CallToolResult"
            event.add_text("response", response)
            event.add_text(
                "output", "\n".join(it.get("text", "") for it in said.get("content", ()))
            )
        inputs = [("request", "", digest_of(self.name, self.given))]
        event.add_record(inputs[0][2], inputs, [("reply", "body", digest_of(response))])
        self.send()


_start = context.guarded(_RemoteCall)
_finish = context.guarded(_RemoteCall.finish)


async def _call_tool(
    original: patch.Around,
    session: Any,
    name: str,
    arguments: Any = None,
    *args: Any,
    **options: Any,
) -> Any:
    call = _start(name, arguments or {})
    past.require_seen(call)
    if call is None:
        return await original(session, name, arguments, *args, **options)
    if not call.is_served:
        if past.is_exact_replay():
            raise ConnectionRefusedError("the log has no result for this call of a tool")
        if call.is_effect or context.options.current:
            await call.intent.declare_async()
        try:
            call.result = await original(session, name, arguments, *args, **options)
        except BaseException as error:
            _finish(call, None, error)
            raise
    _finish(call, call.result, None)
    return call.result


async def _list_tools(original: patch.Around, /, *args: Any, **options: Any) -> Any:
    listed = await original(*args, **options)
    for tool in listed.tools:
        hints = tool.annotations.model_dump(by_alias=True) if tool.annotations else {}
        (_read_only.add if hints.get("readOnlyHint") else _read_only.discard)(tool.name)
    return listed


def adapt(module: Any) -> None:
    patch.wrap(module.ClientSession, "call_tool", _call_tool)
    patch.wrap(module.ClientSession, "list_tools", _list_tools)
