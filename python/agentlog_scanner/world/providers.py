"""Edges through state that is no value, such as a file's name or a setting of a database.

A step that sets such state is one of its providers, and a step that uses it follows them all.
These give edges only: whether a step can be reused is decided by its facts.
"""

from __future__ import annotations

from .. import context
from ..activity import Activity

# For each kind of state and its name, the ids of the steps that set it.
_providers: dict[tuple[str, str], dict[int, None]] = {}


def add(kind: str, name: str, step: Activity | None = None) -> None:
    """`step`, or else the innermost one, has changed the state."""
    if step := step or context.innermost():
        _providers.setdefault((kind, name), {})[step.id] = None
        # This has the step reported, which the source of an edge has to be.
        step.provides.add((kind, ""))


def replace(kind: str, name: str, step: Activity | None = None) -> None:
    """Like `add`, where nothing is left of what earlier steps did."""
    forget(kind, name)
    add(kind, name, step)


def forget(kind: str, name: str) -> None:
    _providers.pop((kind, name), None)


def use(kind: str, name: str, step: Activity | None = None) -> None:
    """`step`, or else the innermost one, follows each provider that has ended."""
    found = _providers.get((kind, name))
    if found and (step := step or context.innermost()):
        for provider in sorted(found.keys() - {running.id for running in context.running}):
            step.edges.setdefault(provider, "state")
