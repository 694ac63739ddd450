"""httpx and httpx2, and so the OpenAI and Anthropic SDKs, which send through them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from .. import context, patch
from . import exchange
from .exchange import Exchange, Reply


class _Tee:
    """Copies the body as the script reads it, so that a stream still arrives bit by bit."""

    def __init__(self, httpx: Any, call: Exchange, response: Any) -> None:
        self.httpx, self.call, self.stream = httpx, call, response.stream
        headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in response.headers.raw]
        self.reply = Reply(response.status_code, response.reason_phrase, headers, b"")
        self.copy, self.is_whole = bytearray(), False
        call.follow(self.report)

    def _keep(self, chunk: bytes) -> bytes:
        if len(self.copy) <= context.options.max_value:
            self.copy += chunk
        return chunk

    def __iter__(self) -> Iterator[bytes]:
        yield from map(self._keep, self.stream)
        self.is_whole = True

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self.stream:
            yield self._keep(chunk)
        self.is_whole = True

    def close(self) -> None:
        self.report()
        self.stream.close()

    async def aclose(self) -> None:
        self.report()
        await self.stream.aclose()

    def report(self) -> None:
        if self.call not in exchange.unfinished:
            return
        reply = self.reply
        reply.body = bytes(self.copy)
        if reply.header("content-encoding") in ("br", "zstd"):
            with suppress(self.httpx.DecodingError):
                reply.body = self.httpx.Response(
                    200, headers=reply.headers, content=reply.body
                ).content
                reply.without("content-encoding")
        (Exchange.finish if context.thread.busy else exchange.finish)(
            self.call, reply, self.is_whole
        )


def _form(stream: Any) -> bytes | None:
    """A multipart form can be read more than once, unless it holds a file that cannot."""
    fields = getattr(stream, "fields", None)
    if fields is None or not all(
        isinstance(getattr(it, "file", b""), bytes | str) for it in fields
    ):
        return None
    return b"".join(stream)


def adapt(httpx: Any) -> None:
    tee = type("Stream", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def start(request: Any) -> Exchange | None:
        is_plain = isinstance(request.stream, httpx.ByteStream)
        body = b"".join(request.stream) if is_plain else _form(request.stream)
        return exchange.start(request.method, str(request.url), request.headers.multi_items(), body)

    def served(reply: Reply) -> Any:
        extensions = {"http_version": b"HTTP/1.1", "reason_phrase": reply.reason.encode()}
        headers = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in reply.headers]
        stream = httpx.ByteStream(reply.body)
        return httpx.Response(reply.status, headers=headers, stream=stream, extensions=extensions)

    def followed(call: Exchange | None, response: Any) -> Any:
        if call is not None:
            response.stream = tee(httpx, call, response)
        return response

    def send(original: patch.Around, transport: Any, request: Any) -> Any:
        call = start(request)
        if call is not None and call.served is not None:
            return served(call.served)
        with exchange.sending(call):
            return followed(call, original(transport, request))

    async def send_async(original: patch.Around, transport: Any, request: Any) -> Any:
        call = start(request)
        if call is not None and call.served is not None:
            return served(call.served)
        await exchange.get_leave(call)
        with exchange.sending(call):
            return followed(call, await original(transport, request))

    patch.wrap(httpx.HTTPTransport, "handle_request", send)
    patch.wrap(httpx.AsyncHTTPTransport, "handle_async_request", send_async)
