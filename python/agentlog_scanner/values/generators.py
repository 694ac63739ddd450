"""The state of a random generator, from the standard library or NumPy, as JSON."""

from __future__ import annotations

import json
from typing import Any

from . import safe

# The generators behind `random.random()` and `numpy.random.random()`.
GLOBAL = {"random": "random:_inst", "numpy.random": "numpy.random.mtrand:_rand"}


def is_global(generator: object) -> bool:
    return any(safe.find(name) is generator for name in GLOBAL.values())


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def state(generator: Any) -> Any:
    """Equal for equal states."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "get_state"):
        return _plain(generator.get_state(legacy=False))
    return _plain(generator.bit_generator.state)


def state_text(generator: Any) -> str:
    return json.dumps(state(generator))


def set_state(generator: Any, text: str) -> None:
    saved = json.loads(text)
    if hasattr(generator, "setstate"):
        generator.setstate((saved[0], tuple(saved[1]), saved[2]))
    elif hasattr(generator, "set_state"):
        generator.set_state(saved)
    else:
        generator.bit_generator.state = saved
