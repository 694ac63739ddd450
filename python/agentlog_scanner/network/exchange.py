"""One HTTP request and its reply, whichever library made it."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from time import perf_counter
from urllib.parse import urlsplit

from .. import context
from ..activity import new_id
from ..observations import lose_sight
from ..steps import report, reuse, step
from ..steps.statement import digest_of
from ..world import environment
from . import models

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


class Exchange:
    """`body` is None for one that is streamed, which cannot be told from another.

    One that `is_sent` already is only recorded: it is too late to serve it a stored reply.
    """

    def __init__(
        self, method: str, url: str, headers: Headers, body: bytes | None, is_sent: bool = False
    ) -> None:
        self.id, self.started, self.holder = new_id(), perf_counter(), step.origin()
        self.steps = context.enclosing()
        self.method, self.url, self.body = method, url, body
        self.model = models.requested(method, url, body)
        self.request = self._digest(headers)
        self.occurrence = step.take_turn(self.request)
        self.key = digest_of(self.request, self.occurrence)
        self.name = self.model or f"{method} {urlsplit(url).hostname}"
        edges = self.holder.edges_for("", set()) if self.holder else {}
        self.event = report.Event(self.id, self.name, None, edges)
        self.event.data["stack"] = [*(self.holder.stack if self.holder else ()), self.name]
        self.served: Reply | None = None
        if body is None:
            lose_sight("it sent a request whose body was a stream")
        if not is_sent:
            self._look_up()
        if self.served is not None:
            self.finish(self.served, True)

    def _digest(self, headers: Headers) -> str:
        pairs = [(name.lower(), value) for name, value in headers]
        pairs = [it for it in pairs if not _VOLATILE.fullmatch(it[0])]
        pairs = [it for it in pairs if not (self.model and it[0] in _CREDENTIALS)]
        text, body = ascii([self.method, self.url, sorted(pairs)]).encode(), self.body or b""
        if boundary := re.search(rb"boundary=\"?([\w=+-]{8,})", text):
            text, body = text.replace(boundary[1], b""), body.replace(boundary[1], b"")
        if scratch := context.options.scratch.encode():
            body = body.replace(scratch, b"")
        return sha256(text + b"\0" + body).hexdigest()

    def _look_up(self) -> None:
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
                if self.model and not context.options.replay and models.Answer(body).error:
                    raise reuse.RunAgain("its reply held an error")
                self.served = Reply.parse(head.decode(), body)
                self.candidate = found[0]
        except reuse.RunAgain as reason:
            self.event.data |= {"ran_again": str(reason), "repeated": True}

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
        answer = models.Answer(reply.body) if self.model else None
        is_whole |= bool(answer and answer.has_ended)
        if self.method != "HEAD":
            reply.headers.append(("Content-Length", str(len(reply.body))))
        error = answer.error if answer and reply.status < 400 else None
        data |= {"success": reply.status < 400 and not error, "http_status": reply.status}
        data |= {"status": error} if error else {}
        event.add_text("head", reply.head())
        event.add_text("response", reply.body)
        tokens = sum(answer.usage.values()) if answer else 0
        if answer:
            event.add_text("text", answer.text)
        if self.served is not None:
            reuse.mark_reused(data, self.candidate, tokens)
        elif answer and answer.usage:
            data["usage"] = answer.usage
        is_transient = bool(error) or reply.status >= 500 or reply.status in _NO_ANSWER_STATUSES
        if not is_whole or self.body is None:
            data["not_reusable"] = "its request or reply was not seen whole"
        elif is_transient:
            data["not_reusable"] = f"the server answered {error or reply.status}"
        for around in self.steps:
            around.tokens += tokens
        outputs = [("reply", "status", str(reply.status)), ("reply", "body", digest_of(reply.body))]
        self._send(outputs, counts=not is_transient)

    def fail(self, error: BaseException) -> None:
        unfinished.pop(self, None)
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
        data["duration_ms"] = round((perf_counter() - self.started) * 1000, 3)
        data["recording"] = ["model" if self.model else "network"]
        data |= {"model": self.model} if self.model else {}
        if self.served is None:
            event.type = "llm_called" if self.model else "tool_called"
            is_write = not self.model and self.method not in _SAFE_METHODS
            data["effects"] = ["network"] * is_write
            data |= {} if self.model else {"tool_name": self.name}
        event.add_text("url", f"{self.method} {self.url}")
        event.add_text("request", self.body or b"")
        inputs = [("request", "", self.request), ("request", "occurrence", str(self.occurrence))]
        event.add_record(self.key, inputs, outputs)
        event.is_comparable = "not_reusable" not in data
        event.inside = self.holder.enclosing_call() if self.holder else None
        event.send()
        if self.holder is not None:
            self.holder.finished_inside(self.id, "", event.edges, None)


start = context.guarded(Exchange)
finish = context.guarded(Exchange.finish)
_fail = context.guarded(Exchange.fail)


@contextmanager
def sending(call: Exchange | None) -> Iterator[None]:
    """Around the real request, whose sockets and certificates are no business of the step's."""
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
