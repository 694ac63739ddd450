"""Notices data sent on a socket that was connected earlier, for which Python has no audit event."""

from __future__ import annotations

from typing import Any

from .. import past, patch
from ..observations import lose_sight
from ..world import origin

# What these send is accounted for elsewhere: as Spark's work, or as part of a recorded request.
_ACCOUNTED_FOR = {"py4j", "httpcore", "httpcore2"}


def _sent(socket: Any, *_: Any, **__: Any) -> None:
    try:
        peer = socket.getpeername()
    except OSError:
        return
    # The two ends of a `socketpair` have no names. An event loop wakes itself through one.
    frames = origin.library_frames()
    is_accounted_for = _ACCOUNTED_FOR & origin.modules(frames) or origin.is_fork_server(frames)
    if peer and not is_accounted_for:
        lose_sight("it used the network in a way that cannot be recorded", "network")
        address = f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else "a local socket"
        past.cannot_serve("network", f"send to {address}")


def _sent_datagram(*_: Any) -> None:
    past.cannot_serve("network", "send a datagram")


def adapt_socket(module: Any) -> None:
    patch.before(module.socket, "sendto", _sent_datagram)
    for name in ("send", "sendall", "sendmsg", "sendfile"):
        patch.before(module.socket, name, _sent)


def adapt_ssl(module: Any) -> None:
    for name in ("send", "write"):
        patch.before(module.SSLSocket, name, _sent)
