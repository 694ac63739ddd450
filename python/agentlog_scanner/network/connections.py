"""Requests made on an `http.client` connection itself.

One that is made with `request` can be served. One that goes out piece by piece is only recorded.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from .. import context, patch
from . import exchange
from .plain import authority, body_bytes, header_text, perform, served


class _Request:
    """What has been sent so far. `body` is None once it cannot be kept whole."""

    def __init__(self, method: str, url: str) -> None:
        self.method, self.url = method, url
        self.headers: exchange.Headers = []
        self.body: bytes | None = b""
        self.is_head_sent = False

    def add_to_body(self, data: Any) -> None:
        more = body_bytes(data)
        if self.body is None or more is None or len(self.body) > context.options.max_value:
            self.body = None
        else:
            self.body += more


_unanswered: WeakKeyDictionary[Any, _Request | exchange.Exchange | None] = WeakKeyDictionary()


def _whole_url(connection: Any, url: str) -> str:
    if "://" in url.partition("?")[0]:
        return url
    scheme = "https" if connection.default_port == 443 else "http"
    host, port = (
        connection._tunnel_host or connection.host,
        connection._tunnel_port or connection.port,
    )
    return f"{scheme}://{authority(host, port)}{url}"


def _request(
    original: patch.Around,
    connection: Any,
    method: str,
    url: str,
    body: Any = None,
    headers: Any = None,
    **options: Any,
) -> None:
    pairs = [(header_text(name), header_text(value)) for name, value in (headers or {}).items()]
    call = exchange.start(
        method, _whole_url(connection, url), pairs, body_bytes(body), reusable=False
    )
    if call is None or call.served is None:
        with exchange.sending(call):
            original(connection, method, url, body, headers or {}, **options)
    _unanswered[connection] = call


def _connect(original: patch.Around, connection: Any) -> None:
    if not context.options.replay:
        original(connection)


def _began(connection: Any, method: str, url: str, *_: Any, **__: Any) -> None:
    _unanswered[connection] = _Request(method, _whole_url(connection, url))


def _in_pieces(connection: Any) -> _Request | None:
    request = _unanswered.get(connection)
    return request if isinstance(request, _Request) else None


def _added_header(connection: Any, header: Any, *values: Any) -> None:
    if request := _in_pieces(connection):
        request.headers.append((header_text(header), ", ".join(map(header_text, values))))


def _end_headers(
    original: patch.Around, connection: Any, message_body: Any = None, **options: Any
) -> None:
    original(connection, message_body, **options)
    if request := _in_pieces(connection):
        request.add_to_body(message_body)
        request.is_head_sent = True


def _sent(connection: Any, data: Any) -> None:
    if (request := _in_pieces(connection)) and request.is_head_sent:
        request.add_to_body(data)


def _get_response(original: patch.Around, connection: Any) -> Any:
    call = _unanswered.pop(connection, None)
    if isinstance(call, _Request):
        call = exchange.start(call.method, call.url, call.headers, call.body, is_sent=True)
    if call is None:
        return original(connection)
    if call.served is not None:
        return served(call)
    return perform(call, lambda: original(connection), lambda it: it)


def adapt(module: Any) -> None:
    connection = module.HTTPConnection
    patch.wrap(connection, "request", _request)
    patch.wrap(connection, "connect", _connect)
    patch.before(connection, "putrequest", _began)
    patch.before(connection, "putheader", _added_header)
    patch.wrap(connection, "endheaders", _end_headers)
    patch.before(connection, "send", _sent)
    patch.wrap(connection, "getresponse", _get_response)
