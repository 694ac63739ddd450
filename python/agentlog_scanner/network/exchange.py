"""One HTTP request and its reply, whichever library made it."""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import Any
from urllib.parse import urlsplit

from .. import channel, context, past
from ..observations import lose_sight
from ..steps import report, reuse, step, tools
from ..steps.leaf import Leaf
from ..steps.step import digest_of
from ..world import effects, environment, origin

Headers = list[tuple[str, str]]

# These differ from one attempt to the next, or only say how the bytes travel.
_VOLATILE = re.compile(
    r"user-agent|content-length|accept-encoding|connection|host|date|traceparent|tracestate"
    r"|baggage|idempotency-key|x-stainless-.*|x-(client-)?request-id|x-amz-date|sentry-trace"
)
# Whose key pays for a model call does not change the answer.
_CREDENTIALS = ("authorization", "x-api-key", "api-key", "cookie")
_FRAMING = ("content-length", "transfer-encoding", "connection")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# With 5xx, these tell of the key, the account or the moment, and are no answer to the request.
_NO_ANSWER_STATUSES = (401, 402, 403, 407, 408, 409, 429)

# A request to one of these signs in, counts tokens or sends telemetry. It is no part of the work.
_INCIDENTAL = re.compile(
    r"/(oauth2?/([\w.]+/)?token|token|count_tokens|traces/ingest|v1/(traces|metrics|logs)"
    r"|runs/(batch|multipart)|public/ingestion|envelope)/?$"
)
# An error with one of these in its class's name came before any of the request was sent.
_NOT_SENT = (
    "ConnectionRefused",
    "ConnectError",
    "ConnectTimeout",
    "NewConnection",
    "gaierror",
    "ClientConnector",
)

unfinished: dict[Exchange, Callable[[], object]] = {}


class Reply:
    def __init__(
        self, status: int, reason: str, headers: Iterable[tuple[str, str]], body: bytes
    ) -> None:
        self.status, self.reason, self.headers, self.body = status, reason, list(headers), body

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")

    def without(self, *names: str) -> None:
        self.headers = [(key, value) for key, value in self.headers if key.lower() not in names]

    def decompress(self) -> None:
        """So that it can be read, and its secrets found."""
        if self.header("content-encoding").lower() in ("gzip", "deflate") and self.body:
            inflater = zlib.decompressobj(wbits=47)
            try:
                body = inflater.decompress(self.body, context.options.max_value + 1)
            except zlib.error:
                return
            if inflater.eof and not inflater.unused_data:
                self.body = body
                self.without("content-encoding")

    def head(self) -> str:
        lines = [f"HTTP/1.1 {self.status} {self.reason}", *(f"{k}: {v}" for k, v in self.headers)]
        return "\r\n".join(lines) + "\r\n\r\n"

    @staticmethod
    def parse(head: str, body: bytes) -> Reply:
        first, *lines = head.rstrip("\r\n").split("\r\n")
        _, status, reason = first.split(" ", 2)
        pairs = [line.partition(": ")[::2] for line in lines]
        return Reply(int(status), reason, pairs, body)


class Exchange(Leaf):
    """`body` is None for one that is streamed, which cannot be told from another.

    One that `is_sent` already is only recorded: it is too late to serve it a stored reply. One that
    is not `reusable` is served only to a continue or a replay.
    """

    # The one whose body the host was last asked about.
    last_asked: Exchange | None = None

    def __init__(
        self,
        method: str,
        url: str,
        headers: Headers,
        body: bytes | None,
        is_sent: bool = False,
        reusable: bool = True,
    ) -> None:
        past.interrupt()
        self.method, self.url, self.body = method, url, body
        self.asked: channel.Message = {}
        if method == "POST" and body and body.lstrip()[:1] == b"{":
            Exchange.last_asked = self
            self.asked = past.ask({"op": "request", "url": url, "size": len(body)}, [body])
        self.model: str | None = self.asked.get("model")
        super().__init__(self.model or f"{method} {urlsplit(url).hostname}")
        self.request = self._digest(headers)
        self.occurrence = step.take_turn(self.request)
        self.key = digest_of(self.request, self.occurrence)
        self.served: Reply | None = None
        self.raised: Exception | None = None
        self.intent: past.Intent | None = None
        if body is None:
            lose_sight("it sent a request whose body was a stream")
        if not reusable:
            lose_sight("it used the network in a way that cannot be recorded", "network")
        if not is_sent and not self._is_incidental():
            self._identify(headers)
            self._recall()
        if self.served is None and not is_sent and not context.options.continuing:
            self._look_up(reusable)
        if self.served is not None:
            self.finish(self.served, True)
        elif (earlier := self.asked.get("earlier")) is not None:
            self._say_why_paid_again(earlier["difference"])

    def _is_incidental(self) -> bool:
        """The MCP library's own requests are too, since its calls of tools are recorded whole."""
        if self.model or self.method in _SAFE_METHODS:
            return False
        is_of_mcp = "mcp" in origin.modules(origin.library_frames())
        return is_of_mcp or _INCIDENTAL.search(urlsplit(self.url).path) is not None

    def _identify(self, headers: Headers) -> None:
        """A model call is known by its conversation, and any other by its address and body."""
        kind, address = "model" if self.model else "request", urlsplit(self.url)
        body = sha256(b"" if self.model else _without_boundary(headers, self.body or b""))
        known_by = past.identity(
            kind, self.id, self.holder, self.method, self.url, body.hexdigest()
        )
        known_by["target"] = past.short_digest(self.method, address.netloc, address.path)
        if self.model:
            digests = self.asked["digests"]
            known_by |= {"key": digests["conversation"], "request": digests}
            known_by["reply_id"] = os.urandom(6).hex()
            tools.forget(digests["before"])
        self.event.known_by = known_by
        is_effect = not self.model and self.method not in _SAFE_METHODS
        if is_effect or context.options.current:
            body_text = "" if self.model else (self.body or b"")[:3000].decode(errors="replace")
            shown = f"{self.method} {address.hostname}{address.path} {body_text}".strip()
            self.intent = past.Intent("network", self.name, dict(known_by), effects.about(shown))

    def _recall(self) -> None:
        known_by: Any = self.event.known_by
        recalled = past.recall(self.name, known_by, ["head", "response", "text", "calls"])
        if recalled is None:
            return
        (found, items), data = recalled, self.event.data
        if self.intent is not None:
            self.intent.was_found = True
        # A model's reply may have had something masked that the program does not act on.
        needed = ("text", "calls") if self.model else ("response",)
        problems = [it for name, it in found["inexact"].items() if name in needed or "stored" in it]
        if problems or not found["identity"]["can_be_served"]:
            data |= {
                "ran_again": f"its reply {next(iter(problems), 'was not seen whole')}",
                "repeated": True,
            }
            return
        if "raised" in found["identity"]:
            self.raised = past.rebuilt_error(found["identity"]["raised"])
        else:
            head, body = (environment.reveal(items[name]) for name in ("head", "response"))
            self.served = Reply.parse(head.decode(), body)
        if self.served is None and self.raised is None:
            return
        self.candidate = found
        known_by |= {"kind": "repeat", "reply_id": found["identity"].get("reply_id", "")}
        change = (self.asked.get("earlier") or {}).get("difference")
        if change := "its request differs" if found["is_by_place"] else change:
            data["changed"] = change
        past.note_served(self.steps)

    def _say_why_paid_again(self, difference: str | None) -> None:
        otherwise = (
            "it is not kept"
            if context.options.continuing
            else "only its address, headers or ids differ"
        )
        self.event.data.setdefault("ran_again", difference or otherwise)
        self.event.data["repeated"] = True

    def _digest(self, headers: Headers) -> str:
        pairs = [(name.lower(), value) for name, value in headers]
        pairs = [it for it in pairs if not _VOLATILE.fullmatch(it[0])]
        pairs = [it for it in pairs if not (self.model and it[0] in _CREDENTIALS)]
        text = _without_boundary(headers, ascii([self.method, self.url, sorted(pairs)]).encode())
        hasher = sha256(text + b"\0")
        hasher.update(_without_boundary(headers, self.body or b""))
        return hasher.hexdigest()

    def _look_up(self, reusable: bool) -> None:
        if not reusable and not context.options.replay:
            return
        found = [it for it in reuse.find(self.name, self.key) if it["same_key"]]
        try:
            if found:
                if self.body is None:
                    raise reuse.RunAgain("its body is a stream")
                if not context.options.replay:
                    if not context.options.reuse:
                        raise reuse.RunAgain("--fresh was given")
                    reuse.require_trusted(found[0])
                items = reuse.fetch(found[0], ["head", "response"])
                head, body = (environment.reveal(items[name]) for name in ("head", "response"))
                if digest_of(body) not in (it[2] for it in found[0]["record"]["outputs"]):
                    raise reuse.RunAgain("its reply cannot be restored exactly")
                if self.model and not context.options.replay and self._read(body)["error"]:
                    raise reuse.RunAgain("its reply held an error")
                self.served = Reply.parse(head.decode(), body)
                self.candidate = found[0]
        except reuse.RunAgain as reason:
            self.event.data |= {"ran_again": str(reason), "repeated": True}

    def _read(self, body: bytes) -> channel.Message:
        """What a model's reply says. The host knows each vendor's format."""
        question = {"op": "reply", "url": self.url, "size": len(body)}
        answer: channel.Message = channel.ask(question, [body])[0]["reply"]
        return answer

    def follow(
        self, give_up: Callable[[], object], settle: Callable[[], bool] | None = None
    ) -> None:
        """The reply is still arriving. `settle` is tried when the step that asked for it ends."""
        unfinished[self] = give_up
        if self.steps:
            self.steps[0].pending.append(lambda: self not in unfinished)
            if settle is not None:
                context.waits.append((self.steps[0], settle))

    def finish(self, reply: Reply, is_whole: bool) -> None:
        unfinished.pop(self, None)
        event, data = self.event, self.event.data
        if len(reply.body) > context.options.max_value:
            is_whole = False
        reply.decompress()
        reply.without(
            *_FRAMING if self.method != "HEAD" else (), *["set-cookie"] * bool(self.model)
        )
        answer = self._read(reply.body) if self.model else {}
        is_whole |= answer.get("has_ended", False)
        if self.method != "HEAD":
            reply.headers.append(("Content-Length", str(len(reply.body))))
        error = answer.get("error") if reply.status < 400 else None
        data |= {"success": reply.status < 400 and not error, "http_status": reply.status}
        data |= {"status": error} if error else {}
        event.add_text("head", reply.head())
        event.add_text("response", reply.body)
        event.add_text("text", answer.get("text", ""))
        usage = answer.get("usage") or {}
        kinds = ("input", "output", "cache_read", "cache_write")
        tokens = sum(usage.get(kind, 0) for kind in kinds)
        if self.served is not None:
            reuse.mark_reused(data, self.candidate, tokens)
        elif usage:
            data["usage"] = usage
        if answer.get("calls") and data["success"] and not context.options.ignores_tool_calls:
            self._expect_tools(answer["calls"])
        if event.known_by is not None:
            # A server that says that it refused, or was not there to ask, has done nothing.
            is_refused = 400 <= reply.status < 500 or reply.status == 503
            event.known_by |= {
                "can_be_served": is_whole,
                "is_effect": self._is_write() and not is_refused,
            }
        is_transient = bool(error) or reply.status >= 500 or reply.status in _NO_ANSWER_STATUSES
        if not is_whole or self.body is None:
            data["not_reusable"] = "its request or reply was not seen whole"
        elif "changed" in data:
            data["not_reusable"] = "it was served the reply to another request"
        elif is_transient:
            data["not_reusable"] = f"the server answered {error or reply.status}"
        for around in self.steps:
            around.tokens += tokens
        outputs = [("reply", "status", str(reply.status)), ("reply", "body", digest_of(reply.body))]
        self._send(outputs, counts=not is_transient)

    def _is_write(self) -> bool:
        return not self.model and self.method not in _SAFE_METHODS

    def _expect_tools(self, calls: list[dict[str, Any]]) -> None:
        known_by: Any = self.event.known_by or {"reply_id": os.urandom(6).hex(), "key": ""}
        self.event.data["tool_calls"] = [call["name"] for call in calls]
        self.event.add_text("calls", channel.to_json(calls))
        tools.add(tools.Asker(self.id, known_by["reply_id"], known_by["key"], self.steps), calls)
        # A function that is past its limit is still a step when it is a tool.
        step.wake_hooks()

    def fail(self, error: BaseException) -> None:
        unfinished.pop(self, None)
        if self.event.known_by is not None:
            self.event.known_by |= {
                "can_be_served": isinstance(error, Exception),
                "raised": past.describe_error(error),
            }
            self.event.known_by["is_effect"] = self._is_write() and not _was_never_sent(error)
        self.event.add_error(error)
        self.event.data["not_reusable"] = f"it raised {type(error).__name__}"
        self._send([("error", "", type(error).__name__)], counts=False)

    def _send(self, outputs: list[report.Entry], counts: bool) -> None:
        """A failed attempt is no occurrence: the retry that follows takes its place."""
        event, data = self.event, self.event.data
        if not counts:
            step.turns[self.request] -= 1
        for around in self.steps:
            around.recordings.add("model" if self.model else "network")
            around.turns += [self.request] * counts
        data["recording"] = ["model" if self.model else "network"]
        data |= {"model": self.model} if self.model else {}
        if self.served is None and self.raised is None:
            data["effects"] = ["network"] * self._is_write()
            if self.model:
                event.type = "llm_called"
            elif not (self.holder and self.holder.tool_call):
                # Inside a tool call, a request is a part of that, and no further one.
                event.type, data["tool_name"] = "tool_called", self.name
        elif self.intent is not None and self._is_write():
            self.intent.note()
        event.add_text("url", f"{self.method} {self.url}")
        event.add_text("request", self.body or b"")
        if Exchange.last_asked is self:
            Exchange.last_asked = None
            if event.items.get("request") == [self.body]:
                del event.items["request"]
                event.has_last_request = True
        inputs = [("request", "", self.request), ("request", "occurrence", str(self.occurrence))]
        event.add_record(self.key, inputs, outputs)
        event.is_comparable = "not_reusable" not in data
        self.send()


def _without_boundary(headers: Headers, data: bytes) -> bytes:
    """`data` without what is new in each run: a form's boundary, and a replay's scratch folder."""
    types = ascii([value for name, value in headers if name.lower() == "content-type"]).encode()
    if boundary := re.search(rb"boundary=\"?([\w=+-]{8,})", types):
        data = data.replace(boundary[1], b"")
    return data.replace(context.options.scratch.encode(), b"") if context.options.scratch else data


def _was_never_sent(error: BaseException | None) -> bool:
    for _ in range(10):
        if error is None:
            break
        if any(part in type(error).__name__ for part in _NOT_SENT):
            return True
        error = error.__cause__ or error.__context__
    return False


_start = context.guarded(Exchange)
finish = context.guarded(Exchange.finish)
_fail = context.guarded(Exchange.fail)


def start(
    method: str, url: str, headers: Headers, body: bytes | None, **how: bool
) -> Exchange | None:
    """None if the scanner has failed, and the request is to go ahead unrecorded."""
    call = _start(method, url, headers, body, **how)
    past.require_seen(call)
    return call


def _needs_leave(call: Exchange | None) -> past.Intent | None:
    is_refused_anyway = past.is_exact_replay()
    return None if call is None or call.raised or is_refused_anyway else call.intent


async def get_leave(call: Exchange | None) -> None:
    """Before `sending`, in a coroutine, so that other tasks can go on while it waits."""
    if intent := _needs_leave(call):
        await intent.declare_async()


@contextmanager
def sending(call: Exchange | None) -> Iterator[None]:
    """Around the real request, whose sockets and certificates are no business of the step's."""
    if call is not None and call.raised is not None:
        _fail(call, call.raised)
        raise call.raised
    if intent := _needs_leave(call):
        intent.declare()
    if context.options.replay:
        raise ConnectionRefusedError("the log has no reply to this request")
    token = context.suspended.set(True)
    try:
        yield
    except BaseException as error:
        if call is not None:
            _fail(call, error)
        raise
    finally:
        context.suspended.reset(token)
