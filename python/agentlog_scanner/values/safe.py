"""What may be rebuilt without `--pickle`: only things whose making runs no chosen code."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

from .. import libraries
from ..patch import Patched

_VALUES = """builtins:range builtins:slice datetime:datetime datetime:date datetime:time
datetime:timedelta datetime:timezone decimal:Decimal fractions:Fraction uuid:UUID re:Pattern
pathlib:PosixPath ipaddress:IPv4Address
ipaddress:IPv6Address time:struct_time os:stat_result dateutil:tzutc dateutil:tzoffset
pydantic_core:TzInfo
pandas:Timestamp pandas:Timedelta pandas:NaTType pandas:Period pandas:Interval"""
_MAKERS = """collections:OrderedDict collections:Counter collections:defaultdict collections:deque
types:SimpleNamespace re:_compile pytz:_p pytz:_UTC pandas:_unpickle_timestamp
pandas:_timedelta_unpickle pandas:_nat_unpickle pandas:__nat_unpickle"""
PATHS = ("PosixPath", "PurePosixPath", "PureWindowsPath")
_IMMUTABLE = frozenset(_VALUES.split())
_CALLABLE = _IMMUTABLE | frozenset(_MAKERS.split())
_FACTORIES = {f"builtins:{it}" for it in ("list", "dict", "set", "int", "float", "str")}
_FACTORIES |= {"collections:Counter", "collections:OrderedDict", "collections:deque"}
# The libraries whose objects make up fitted models.
_MODEL_LIBRARIES = ("sklearn", "xgboost", "lightgbm", "scipy", "numpy")
# A vectorizer keeps the address of its stop words here. Only whether that is current is stored.
STOP_WORDS_ID = "_stop_words_id"
_NEUTRAL_BASES = ("builtins", "abc", "typing")
_CONTAINERS = (tuple, list, dict, str, int, float)


def find(name: str) -> Any:
    """The loaded object called `module:qualified.name`, or None. It imports nothing."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
        found = found.__func__ if type(found) is staticmethod else found
    return found.__wrapped__ if type(found) is Patched else found


def _short_name(value: Any) -> str:
    library = libraries.root_of(str(getattr(value, "__module__", "")))
    return f"{library}:{getattr(value, '__qualname__', '')}"


def is_immutable(kind: type) -> bool:
    """Of such values it does not matter whether two are one object."""
    is_constant = kind.__module__.startswith(
        ("pandas._libs.tslibs", "pytz", "typing", "polars.data")
    )
    is_record = issubclass(kind, tuple) and not kind.__dictoffset__
    return is_constant or is_record or _short_name(kind) in _IMMUTABLE


def namespace() -> Any:
    return find("argparse:Namespace")


def pandas_views_share_writes() -> bool:
    """Whether the loaded pandas changes a table without copying it for the others that view it."""
    pd = sys.modules["pandas"]
    return int(pd.__version__.partition(".")[0]) < 3 and pd.options.mode.copy_on_write is not True


def has_plain_fields(kind: type) -> bool:
    """The user's own classes, dataclasses and pydantic models, but no estimator of a library."""
    bases = (base for base in kind.__mro__ if not libraries.is_user_name(base.__module__))
    allowed = (*_NEUTRAL_BASES, "pydantic", "pydantic_settings")
    is_plain = all(libraries.root_of(base.__module__) in allowed for base in bases)
    is_model = libraries.root_of(kind.__module__) in ("openai", "anthropic") and hasattr(
        kind, "model_fields"
    )
    return (
        is_model
        or kind.__module__.startswith("scipy.sparse")
        or kind is namespace()
        or (is_plain and libraries.is_user_name(kind.__module__))
    )


def is_model(kind: type) -> bool:
    """A class of a library of models, or the user's subclass of one. `foreign` has more rules."""
    return _are_of_models(tuple(str(base.__module__) for base in kind.__mro__))


@lru_cache(maxsize=1024)
def _are_of_models(modules: tuple[str, ...]) -> bool:
    roots = {libraries.root_of(it) for it in modules if not libraries.is_user_name(it)}
    roots.difference_update(_NEUTRAL_BASES)
    return bool(roots) and roots.issubset(_MODEL_LIBRARIES)


def is_booster(kind: type) -> bool:
    """These keep a model in native memory, and give it out in their library's own format."""
    return _short_name(kind) in ("xgboost:Booster", "lightgbm:Booster")


def model_part(make: Any, args: Any) -> type | None:
    """The class that a recipe of pickle's protocol makes, if it is one that models hold."""
    name = _short_name(make)
    is_helper = name in ("copyreg:__newobj__", "sklearn:newObj")
    kind = args[0] if is_helper or name.startswith("sklearn:__pyx_unpickle_") else make
    if not isinstance(kind, type):
        return None
    is_sklearns = libraries.root_of(kind.__module__) == "sklearn"
    return kind if is_sklearns or is_booster(kind) or name == "functools:partial" else None


def slots(kind: type) -> Iterator[tuple[str, Any]]:
    for base in kind.__mro__[:-1]:
        for name, member in vars(base).items():
            if type(member) is MemberDescriptorType and name != "__dict__":
                yield name, member


def may_call(make: Any, args: Any) -> bool:
    if not hasattr(make, "__qualname__"):
        return False
    name = _short_name(make)
    if name in ("copyreg:__newobj__", "copyreg:_reconstructor"):
        kind = args[0]
        is_container = issubclass(kind, _CONTAINERS) and has_plain_fields(kind)
        return is_container or _short_name(kind) in _CALLABLE
    if name == "collections:defaultdict":
        return all(arg is None or _short_name(arg) in _FACTORIES for arg in args)
    is_offset = getattr(make, "__module__", "") == "pandas._libs.tslibs.offsets"
    return name in _CALLABLE or (is_offset and isinstance(make, type))
