"""Environment variables: a step depends on those it reads, and their values are not stored."""

from __future__ import annotations

import os
import re
from hashlib import sha256
from typing import Any

from .. import channel, context, patch
from ..observations import observe, provide
from . import origin

EVERYTHING = "*"
# A shorter value would be found in all sorts of text.
MIN_CONCEALED = 8
# These copy the environment or search it for proxies, which does not change what a step gives.
_PASS_IT_ON = {"urllib", "subprocess", "requests", "httpx", "httpx2", "pyspark"}
_MAPPING = {"os", "collections_abc", "collections"}

_read: dict[bytes, bytes] = {}


def digest(name: str) -> str:
    value = sorted(os.environ.items()) if name == EVERYTHING else os.environ.get(name)
    return sha256(ascii((name, value)).encode()).hexdigest()


def remember(name: str) -> None:
    value = os.fsencode(os.environ.get(name, ""))
    if len(value) >= MIN_CONCEALED and name.isidentifier():
        _read.setdefault(value, f"[env:{name}]".encode())


def conceal(parts: list[channel.Bytes]) -> list[channel.Bytes]:
    """Puts a variable's name in the place of its value."""
    if not _read:
        return parts
    data = b"".join(parts)
    for value in sorted(_read, key=len, reverse=True):
        data = data.replace(value, _read[value])
    return [data]


def reveal(data: bytes) -> bytes:
    def value(found: re.Match[bytes]) -> bytes:
        name = found[1].decode()
        remember(name)
        return os.environb.get(found[1], found[0])

    return re.sub(rb"\[env:(\w+)\]", value, data) if b"[env:" in data else data


def _got(environ: object, name: Any) -> None:
    if not context.running or not isinstance(name, str | bytes):
        return
    frames = origin.library_frames()
    is_listing = any(frame.f_code.co_name in ("__iter__", "copy") for frame in frames[:2])
    is_listing |= any(frame.f_code.co_name == "getproxies_environment" for frame in frames[:1])
    if origin.is_housekeeping(frames):
        return
    name = os.fsdecode(name)
    if not is_listing:
        observe("env", name, digest(name))
    if origin.modules(frames) <= _MAPPING and name not in ("HOME", "PWD"):
        remember(name)


def _listed(environ: object) -> None:
    frames = origin.library_frames()
    if not origin.is_housekeeping(frames) and not origin.modules(frames) & _PASS_IT_ON:
        observe("env", EVERYTHING, digest(EVERYTHING))


def _set(environ: object, name: Any, value: Any) -> None:
    """The host masks secrets that were in its own environment; it has to be told of others."""
    if isinstance(name, str) and isinstance(value, str):
        if not origin.is_housekeeping(origin.library_frames()):
            provide("env", name)
        channel.send({"op": "variable", "name": name, "value": value})


def install() -> None:
    kind = type(os.environ)
    patch.before(kind, "__getitem__", _got)
    patch.before(kind, "__iter__", _listed)
    patch.before(kind, "__len__", _listed)
    patch.before(kind, "__setitem__", _set)
