"""Environment variables: a step depends on those it reads, and their values are not stored."""

from __future__ import annotations

import os
import re
from functools import lru_cache
from hashlib import sha256
from types import FrameType
from typing import Any

from .. import channel, context, patch
from ..observations import observe, provide
from . import origin, providers

EVERYTHING = "*"
# A shorter value would be found in all sorts of text.
MIN_CONCEALED = 8
# These copy the environment or search it for proxies, which does not change what a step gives.
_PASS_IT_ON = {"urllib", "subprocess", "requests", "httpx", "httpx2", "pyspark"}
# The functions that copy it for a library, whose adapter then notes each variable that is read.
looked_up_later: set[str] = set()
_MAPPING = {"os", "collections_abc", "collections"}

# Native code reads these unseen, or a library reads them once, as it is imported.
_SETTINGS = re.compile(
    rb"(POLARS|OMP|OPENBLAS|MKL|ARROW|PANDAS|SKLEARN|SCIPY|NPY|NUMPY|LOKY|JOBLIB|TQDM)_|TZ"
)
# An import may read these too, but they say only where it is running, or whom to connect to.
_NO_SETTING = re.compile(
    r"^(HOME|PATH|PWD|USER|LOGNAME|SHELL|TERM|LANG|LC_|TMP|TEMP|XDG_|LD_|PYTHON|SSL|CI$|COLUMNS)"
    r"|(?i:DISPLAY|PROXY|URL|KEY|TOKEN|BACKEND)"
)

_read_by_imports: set[bytes] = set()
_set_by_imports: set[bytes] = set()
_read: dict[bytes, bytes] = {}
# What `os.putenv` and `os.unsetenv` were last told. Native code sees it, and `os.environ` may not.
_native: dict[str, str | None] = {}


def digest(name: str) -> str:
    """A name that ends in `*` stands for all that start so, in either case."""
    value: object
    if name.endswith(EVERYTHING):
        value = sorted(it for it in os.environ.items() if it[0].lower().startswith(name[:-1]))
    else:
        value = os.environ.get(name)
        if _native.get(name, value) != value:
            value = value, _native[name]
    return sha256(ascii((name, value)).encode()).hexdigest()


def note_native(name: bytes, value: bytes | None) -> None:
    _native[os.fsdecode(name)] = None if value is None else os.fsdecode(value)
    is_new = os.fsdecode(name) not in os.environ or name in _set_by_imports
    (_set_by_imports.add if is_new and origin.is_known_import() else _set_by_imports.discard)(name)
    _library_settings.cache_clear()


def library_settings() -> str:
    """The variables that set libraries up, but for those that the libraries set themselves."""
    return _library_settings(len(_read_by_imports))


@lru_cache(maxsize=1)
def _library_settings(count_read: int) -> str:
    names = {it for it in (*os.environb, *map(os.fsencode, _native)) if _SETTINGS.match(it)}
    names = (names | _read_by_imports) - _set_by_imports
    values = {name: _native.get(name, os.environ.get(name)) for name in map(os.fsdecode, names)}
    return ascii(sorted(item for item in values.items() if item[1] is not None))


def note_change(name: str) -> None:
    """The running step set or deleted a variable."""
    provide("env", name)
    providers.add("environment", "")


def note_many(start: str = "") -> None:
    """The running steps read all variables whose names start so, in either case."""
    name = start.lower() + EVERYTHING
    observe("env", name, digest(name))
    providers.use("environment", "")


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
    name = os.fsdecode(name)
    if origin.is_housekeeping(frames) or _is_copying(frames):
        if not is_listing and not _NO_SETTING.search(name) and origin.is_known_import():
            _read_by_imports.add(os.fsencode(name))
            observe("env", name, digest(name))
        return
    if not is_listing:
        observe("env", name, digest(name))
    if origin.modules(frames) <= _MAPPING and name not in ("HOME", "PWD"):
        remember(name)


def _listed(environ: object) -> None:
    frames = origin.library_frames()
    if origin.is_housekeeping(frames) or _is_copying(frames):
        return
    if not origin.modules(frames) & _PASS_IT_ON:
        note_many()


def _is_copying(frames: list[FrameType]) -> bool:
    return any(frame.f_code.co_name in looked_up_later for frame in frames[:4])


def _set(environ: object, name: Any, value: Any) -> None:
    """The host masks secrets that were in its own environment; it has to be told of others."""
    if isinstance(name, str) and isinstance(value, str):
        channel.send({"op": "variable", "name": name, "value": value})


def install() -> None:
    kind = type(os.environ)
    patch.before(kind, "__getitem__", _got)
    patch.before(kind, "__iter__", _listed)
    patch.before(kind, "__len__", _listed)
    patch.before(kind, "__setitem__", _set)
