"""aiohttp, from version 3.12. A reply is served through a socket, so that it parses as any."""

from __future__ import annotations

import asyncio
import socket
import sys
from contextvars import ContextVar
from functools import cache
from typing import Any

from .. import context, patch
from . import exchange
from .exchange import Exchange, Reply

_to_serve: ContextVar[Reply | None] = ContextVar("agentlog_reply", default=None)
# For each body that is arriving, by the id of its reader: its request, and its reply so far.
_arriving: dict[int, tuple[Exchange, Reply, bytearray]] = {}


async def _body_of(request: Any) -> bytes | None:
    body = request.body
    if isinstance(body, bytes | bytearray):
        return bytes(body)
    # Any other kind is read from a file or a generator, which the script may read only once.
    is_in_memory = isinstance(body, sys.modules["aiohttp.payload"].BytesPayload)
    return bytes(await body.as_bytes()) if is_in_memory else None


async def _middleware(request: Any, send: Any) -> Any:
    headers, body = list(request.headers.items()), await _body_of(request)
    call = exchange.start(request.method, str(request.url), headers, body, reusable=False)
    if call is not None and call.served is not None:
        token, suspended = _to_serve.set(call.served), context.suspended.set(True)
        try:
            return await send(request)
        finally:
            _to_serve.reset(token)
            context.suspended.reset(suspended)
    await exchange.get_leave(call)
    with exchange.sending(call):
        response = await send(request)
    if call is not None:
        _follow(call, response)
    return response


def _follow(call: Exchange, response: Any) -> None:
    """Copies the body as it arrives, which is after any decompression."""
    reader = response.content
    reply = Reply(response.status, response.reason or "", response.headers.items(), b"")
    reply.without("content-encoding")
    copy = bytearray(b"".join(getattr(reader, "_buffer", ())))
    _arriving[id(reader)] = call, reply, copy
    call.follow(lambda: _report(reader, is_whole=False))
    if reader.is_eof():
        _report(reader, is_whole=True)
    else:
        reader.__class__ = _copying_class(reader.__class__)


def _report(reader: Any, is_whole: bool) -> None:
    if arriving := _arriving.pop(id(reader), None):
        call, reply, copy = arriving
        reply.body = bytes(copy)
        (Exchange.finish if context.thread.busy else exchange.finish)(call, reply, is_whole)


@cache
def _copying_class(base: Any) -> type:
    def feed_data(self: Any, data: bytes, *args: Any) -> Any:
        arriving = _arriving.get(id(self))
        if arriving and len(arriving[2]) <= context.options.max_value:
            arriving[2].extend(data)
        return base.feed_data(self, data, *args)

    def feed_eof(self: Any) -> None:
        _report(self, is_whole=True)
        base.feed_eof(self)

    def set_exception(self: Any, *args: Any) -> None:
        _report(self, is_whole=False)
        base.set_exception(self, *args)

    members = {"feed_data": feed_data, "feed_eof": feed_eof, "set_exception": set_exception}
    return type(base.__name__, (base,), {**members, "__slots__": (), "__module__": base.__module__})


class _Answering(asyncio.Protocol):
    """The far end of a served request's socket."""

    def __init__(self, reply: Reply) -> None:
        reply.headers.append(("Connection", "close"))
        self.unsent = reply.head().encode("latin-1", "replace") + reply.body

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.transport.write(self.unsent)
        self.unsent = b""


async def _connect(
    original: patch.Around, connector: Any, request: Any, *args: Any, **options: Any
) -> Any:
    reply = _to_serve.get()
    if reply is None:
        return await original(connector, request, *args, **options)
    loop, (near, far) = asyncio.get_running_loop(), socket.socketpair()
    await loop.create_connection(lambda: _Answering(reply), sock=far)
    _, protocol = await loop.create_connection(connector._factory, sock=near)
    return sys.modules["aiohttp.connector"].Connection(
        connector, request.connection_key, protocol, loop
    )


def _request(original: patch.Around, session: Any, *args: Any, **options: Any) -> Any:
    own = options.get("middlewares")
    options["middlewares"] = (*(session._middlewares or () if own is None else own), _middleware)
    return original(session, *args, **options)


def adapt(aiohttp: Any) -> None:
    # An older version is seen only by its sockets, and so cannot be served.
    if hasattr(aiohttp, "ClientMiddlewareType"):
        connect = aiohttp.BaseConnector.connect
        aiohttp.BaseConnector.connect = lambda *args, **options: _connect(connect, *args, **options)
        patch.wrap(aiohttp.ClientSession, "_request", _request)
