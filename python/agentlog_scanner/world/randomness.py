"""The generators behind `random.random()` and `numpy.random.random()`.

Once one is seeded, a step that draws from it depends on its state, and leaves another. Until
then, its draws are as good as entropy, and a reused step is a recording.
"""

from __future__ import annotations

import json
import os
from hashlib import sha256
from importlib import import_module
from typing import Any

from .. import context, patch
from ..activity import Activity
from ..observations import provide
from ..values import generators, safe

UNSEEDED = "unseeded"
_loaded: dict[str, Any] = {}
_seeded: set[str] = set()


class Start:
    """A generator as a step found it."""

    def __init__(self, name: str) -> None:
        self.state, self.was_seeded = generators.state(_loaded[name]), name in _seeded
        self.is_touched = self.drew_unseeded = False
        self.put_back: str | None = None

    def digest(self) -> str:
        return state_digest(json.dumps(self.state)) if self.was_seeded else UNSEEDED


def state_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def begin(step: Activity) -> None:
    for name in _loaded.keys() - step.random.keys():
        found = None
        if text := step.served.get("random", {}).get(name):
            found = generators.state_text(_loaded[name])
            generators.set_state(_loaded[name], text)
        step.random[name] = Start(name)
        # A step that was reused drew in another run, and left this run's generator as it was.
        if found != text:
            step.random[name].put_back = found


def current(name: str) -> str:
    return Start(name).digest() if name in _loaded else UNSEEDED


def _check(step: Activity, name: str) -> None:
    start = step.random[name]
    if generators.state(_loaded[name]) != start.state:
        start.is_touched = True
        if name not in _seeded:
            start.drew_unseeded = not start.was_seeded
            step.recordings.add("random")


def end(step: Activity) -> tuple[dict[str, str | None], dict[str, str]]:
    """The state to leave each touched generator in, and the unseeded states it drew from."""
    after, unseeded = {}, {}
    for name, start in step.random.items():
        _check(step, name)
        if start.is_touched:
            step.facts["random", name] = start.digest()
            after[name] = generators.state_text(_loaded[name]) if name in _seeded else None
        if start.drew_unseeded:
            unseeded[name] = json.dumps(start.state)
        if start.put_back and name not in _seeded:
            generators.set_state(_loaded[name], start.put_back)
    return after, unseeded


def restore(name: str, text: str | None) -> None:
    if name not in _loaded:
        _adapt(import_module(name))
    was_seeded = name in _seeded
    _touch(name, text is not None)
    if text is not None:
        generators.set_state(_loaded[name], text)
    elif was_seeded:
        _loaded[name].seed()


def _touch(name: str, seeded: bool | None) -> None:
    for step in context.running:
        _check(step, name)
        step.random[name].is_touched = True
    if seeded:
        provide("random", name)
    if seeded is not None:
        (_seeded.add if seeded else _seeded.discard)(name)


def _adapt(module: Any) -> None:
    name = module.__name__
    if name in _loaded:
        return
    _loaded[name] = safe.find(generators.GLOBAL[name])
    for step in context.running:
        begin(step)
    touch = context.guarded(_touch)

    def seed(original: patch.Around, /, *args: Any, **keywords: Any) -> Any:
        is_given = next(iter([*args, *keywords.values(), None])) is not None
        touch(name, is_given)
        return original(*args, **keywords) if is_given else original(int(os.urandom(4).hex(), 16))

    patch.wrap(module, "seed", seed)
    for setter in ("setstate", "set_state", "set_bit_generator"):
        patch.before(module, setter, lambda *_, **__: _touch(name, True))
    for getter in ("getstate", "get_state"):
        patch.before(module, getter, lambda *_, **__: _touch(name, None))


def install() -> None:
    for name in generators.GLOBAL:
        patch.on_import(name, _adapt)
