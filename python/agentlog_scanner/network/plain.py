"""urllib, urllib3 and requests. All read their replies through `http.client`."""

from __future__ import annotations

import http.client
import io
import sys
from collections.abc import Callable
from typing import Any

from .. import context, patch
from . import exchange
from .exchange import Exchange, Reply


class _Socket:
    def __init__(self, data: bytes) -> None:
        self.data = data

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(io.BytesIO(self.data))  # type: ignore[type-var,unused-ignore]


def _parsed(data: bytes, method: str) -> Any:
    socket: Any = _Socket(data)
    response = http.client.HTTPResponse(socket, method=method)
    response.begin()
    return response


def served(call: Exchange) -> Any:
    reply: Any = call.served
    return _parsed(reply.head().encode("latin-1", "replace") + reply.body, call.method)


class _Tee(io.RawIOBase):
    """Copies the body as the script reads it, so that a stream still arrives bit by bit."""

    def __init__(self, call: Exchange, response: Any) -> None:
        self.call, self.source, self.length = call, response.fp, response.length
        self.reply = Reply(response.status, response.reason, response.headers.items(), b"")
        self.copy, self.ahead, self.is_at_end = bytearray(), b"", False
        response.fp = io.BufferedReader(self)
        call.follow(self.report, self.settle)

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self.source.fileno())

    def readinto(self, buffer: Any) -> int:
        if self.ahead:
            data, self.ahead = self.ahead[: len(buffer)], self.ahead[len(buffer) :]
        else:
            data = self.source.read1(len(buffer))
            self.is_at_end = not data
            if len(self.copy) <= context.options.max_value:
                self.copy += data
        buffer[: len(data)] = data
        return len(data)

    def settle(self) -> bool:
        """Reads ahead to the end of a reply of known length, which the script may never do."""
        if self.call not in exchange.unfinished:
            return True
        if self.length is None or self.length > context.options.max_value:
            return False
        try:
            rest = self.source.read(max(self.length - len(self.copy), 0))
        except (OSError, ValueError):
            rest = b""
        self.ahead += rest
        self.copy += rest
        self.report()
        return True

    def report(self) -> None:
        if self.call not in exchange.unfinished:
            return
        reply, is_whole = self.reply, self.length is not None or self.is_at_end
        try:
            wire = reply.head().encode("latin-1", "replace") + self.copy
            reply.body = _parsed(wire, self.call.method).read()
            is_whole |= "chunked" in reply.header("transfer-encoding").lower()
        except http.client.HTTPException as error:
            reply.body, is_whole = getattr(error, "partial", b""), False
        (Exchange.finish if context.thread.busy else exchange.finish)(self.call, reply, is_whole)

    def close(self) -> None:
        if not self.closed:
            super().close()
            if context.enabled and not context.thread.busy and not self.settle():
                self.report()
            self.source.close()
            self.copy.clear()


def perform(call: Exchange | None, send: Callable[[], Any], inner: Callable[[Any], Any]) -> Any:
    with exchange.sending(call):
        response = send()
    if call is not None:
        _follow(call, inner(response))
    return response


@context.guarded
def _follow(call: Exchange, response: Any) -> None:
    if response.fp is None:
        call.finish(Reply(response.status, response.reason, response.headers.items(), b""), True)
    else:
        _Tee(call, response)


def body_bytes(data: Any) -> bytes | None:
    if isinstance(data, str):
        return data.encode(errors="replace")
    return bytes(data or b"") if isinstance(data, bytes | bytearray | None) else None


def header_text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def authority(host: str, port: object) -> str:
    return f"{f'[{host}]' if ':' in host and host[0] != '[' else host}:{port}"


def _urllib(original: patch.Around, handler: Any, kind: Any, request: Any, **options: Any) -> Any:
    call = exchange.start(
        request.get_method(), request.full_url, request.header_items(), body_bytes(request.data)
    )
    if call is not None and call.served is not None:
        response = served(call)
        response.url, response.msg = request.get_full_url(), response.reason
        return response
    return perform(call, lambda: original(handler, kind, request, **options), lambda it: it)


def _served_by_urllib3(call: Exchange, **options: Any) -> Any:
    inner = served(call)
    return sys.modules["urllib3"].HTTPResponse(
        body=inner,
        headers=inner.msg.items(),
        status=inner.status,
        version=inner.version,
        reason=inner.reason,
        original_response=inner,
        request_method=call.method,
        **options,
    )


def _urllib3(
    original: patch.Around, pool: Any, connection: Any, method: str, path: str, **options: Any
) -> Any:
    """One attempt, so that each retry and redirect is a request of its own."""
    url = (
        path
        if "://" in path.partition("?")[0]
        else f"{pool.scheme}://{authority(pool.host, pool.port)}{path}"
    )
    headers = [(header_text(k), header_text(v)) for k, v in (options.get("headers") or {}).items()]
    call = exchange.start(method, url, headers, body_bytes(options.get("body")), reusable=False)
    wants_body = options.get("preload_content", True)
    if call is not None and call.served is not None:
        given = {name: options[name] for name in ("decode_content", "retries") if name in options}
        holder = options.get("response_conn")
        return _served_by_urllib3(
            call, preload_content=wants_body, pool=pool, connection=holder, **given
        )
    # The body has to be read after the copy of it has begun.
    options["preload_content"] = False
    response = perform(
        call, lambda: original(pool, connection, method, path, **options), lambda it: it._fp
    )
    if wants_body:
        response.read(cache_content=True)
    return response


def _requests(
    original: patch.Around, adapter: Any, request: Any, *args: Any, **options: Any
) -> Any:
    headers = [(str(name), str(value)) for name, value in request.headers.items()]
    call = exchange.start(request.method, request.url, headers, body_bytes(request.body))
    if call is not None and call.served is not None:
        raw = _served_by_urllib3(call, preload_content=False, decode_content=False)
        return adapter.build_response(request, raw)
    return perform(
        call, lambda: original(adapter, request, *args, **options), lambda it: it.raw._fp
    )


def adapt_urllib(module: Any) -> None:
    patch.wrap(module.AbstractHTTPHandler, "do_open", _urllib)


def adapt_urllib3(module: Any) -> None:
    # Before version 2 this gave another kind of reply. Such a request is seen by `connections`.
    if "preload_content" in module.HTTPConnectionPool._make_request.__code__.co_varnames:
        patch.wrap(module.HTTPConnectionPool, "_make_request", _urllib3)


def adapt_requests(module: Any) -> None:
    patch.wrap(module.HTTPAdapter, "send", _requests)
