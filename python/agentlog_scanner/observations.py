"""Notes what has just happened in the steps that are running."""

from __future__ import annotations

from collections.abc import Callable

from . import context
from .activity import Activity

# For each kind of fact that is not about a file: gives the present digest of one, by its name.
present: dict[str, Callable[[str], str]] = {}


def lose_sight(reason: str, effect: str = "", steps: list[Activity] | None = None) -> None:
    """The running steps did something that a stored result could not stand in for."""
    steps = context.enclosing() if steps is None else steps
    for step in steps:
        step.unseen = step.unseen or reason
    if effect and steps:
        steps[0].effects.add(effect)


def change_process(reason: str) -> None:
    """The running steps changed something that the rest of the process depends on."""
    lose_sight(reason)
    for step in context.enclosing():
        step.leaves_state = True


def label(recording: str) -> None:
    for step in context.enclosing():
        step.recordings.add(recording)


def provide(kind: str, name: str) -> None:
    if step := context.innermost():
        step.provides.add((kind, name))


def observe(kind: str, name: str, digest: str) -> None:
    for step in context.enclosing():
        step.facts.setdefault((kind, name), digest)
