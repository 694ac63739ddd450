"""Recognises calls of a model by what is on the wire, in OpenAI's and Anthropic's formats."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

_ENDPOINTS = ("/completions", "/responses", "/messages", "/embeddings")
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def requested(method: str, url: str, body: bytes | None) -> str | None:
    """The model, if this is a call of one."""
    if method != "POST" or not body or not urlsplit(url).path.rstrip("/").endswith(_ENDPOINTS):
        return None
    model = _object(body).get("model")
    return model[:200] if isinstance(model, str) and model else None


class Answer:
    def __init__(self, body: bytes) -> None:
        whole = _object(body)
        lines = [] if whole else [it[5:].strip() for it in body.splitlines() if it[:5] == b"data:"]
        events = [whole] if whole else list(map(_object, lines))
        # A client stops reading at the last event, which may be before the connection says so.
        self.has_ended = b"[DONE]" in lines or any(it.get("type") in _LAST_EVENTS for it in events)
        self.text = "".join(text for it in events for text in _texts(it) if isinstance(text, str))
        self.error = next(filter(None, map(_error, events)), None)
        reported: dict[str, Any] = {}
        for event in events:
            for usage in (_at(event, *it, "usage") for it in ((), ["message"], ["response"])):
                if isinstance(usage, dict):
                    reported |= {key: value for key, value in usage.items() if value is not None}
        self.usage = _buckets(reported)


def _error(event: dict[str, Any]) -> str | None:
    """The kind of error that `event` reports. One can follow a status of 200, in mid-stream."""
    error = event.get("error") or _at(event, "response", "error")
    has_failed = (
        event.get("type") in ("error", "response.failed")
        or event.get("status") == "failed"
        or any(_at(it, "finish_reason") == "error" for it in _list(event.get("choices")))
    )
    if not error and not has_failed:
        return None
    names = (_at(error, "code"), _at(error, "type"), event.get("code"))
    return next((it for it in names if isinstance(it, str) and it.isidentifier()), "error")[:60]


def _texts(event: dict[str, Any]) -> Iterator[Any]:
    for choice in _list(event.get("choices")):
        yield from (
            _at(choice, *it) for it in (("message", "content"), ("delta", "content"), ["text"])
        )
    for part in (event, *_list(event.get("output"))):
        yield from (_at(block, "text") for block in _list(_at(part, "content")))
    yield _at(event, "delta", "text")
    if event.get("type") == "response.output_text.delta":
        yield event.get("delta")


def _buckets(usage: dict[str, Any]) -> dict[str, int]:
    """Four counts that do not overlap. OpenAI counts cached tokens as input too; Anthropic not."""

    def count(*paths: tuple[str, ...]) -> int | None:
        found = (_at(usage, *path) for path in paths)
        return next((it for it in found if type(it) is int and 0 <= it < 1 << 50), None)

    details = ("prompt_tokens_details", "input_tokens_details")
    cached = count(*((name, "cached_tokens") for name in details))
    given = count(("prompt_tokens",), ("input_tokens",))
    buckets = {
        "input": given and max(given - (cached or 0), 0),
        "output": count(("completion_tokens",), ("output_tokens",)),
        "cache_read": count(("cache_read_input_tokens",)) if cached is None else cached,
        "cache_write": count(("cache_creation_input_tokens",)),
    }
    return {name: tokens for name, tokens in buckets.items() if tokens is not None}
