"""Requests made on an `http.client` connection itself, as urllib3 and boto3 make them.

Such a request goes out piece by piece, so it is recorded, but never served a stored reply.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from .. import context, patch
from . import exchange
from .plain import body_bytes, perform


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


_unanswered: WeakKeyDictionary[Any, _Request] = WeakKeyDictionary()


def _began(connection: Any, method: str, url: str, *_: Any, **__: Any) -> None:
    if "://" not in url.partition("?")[0]:
        scheme = "https" if connection.default_port == 443 else "http"
        host = connection._tunnel_host or connection.host
        port = connection._tunnel_port or connection.port
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{url}"
    _unanswered[connection] = _Request(method, url)


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _added_header(connection: Any, header: Any, *values: Any) -> None:
    if request := _unanswered.get(connection):
        request.headers.append((_text(header), ", ".join(map(_text, values))))


def _end_headers(
    original: patch.Around, connection: Any, message_body: Any = None, **options: Any
) -> None:
    original(connection, message_body, **options)
    if request := _unanswered.get(connection):
        request.add_to_body(message_body)
        request.is_head_sent = True


def _sent(connection: Any, data: Any) -> None:
    if (request := _unanswered.get(connection)) and request.is_head_sent:
        request.add_to_body(data)


def _get_response(original: patch.Around, connection: Any) -> Any:
    request = _unanswered.pop(connection, None)
    if request is None:
        return original(connection)
    call = exchange.start(request.method, request.url, request.headers, request.body, is_sent=True)
    return perform(call, lambda: original(connection), lambda it: it)


def adapt(module: Any) -> None:
    connection = module.HTTPConnection
    patch.before(connection, "putrequest", _began)
    patch.before(connection, "putheader", _added_header)
    patch.wrap(connection, "endheaders", _end_headers)
    patch.before(connection, "send", _sent)
    patch.wrap(connection, "getresponse", _get_response)
