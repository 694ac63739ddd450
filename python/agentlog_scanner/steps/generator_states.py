"""The random generators in a step's inputs. To draw from one is not to change the input."""

from __future__ import annotations

from typing import Any

from ..values import generators
from ..values.snapshot import Snapshot
from ..world import randomness
from . import report


class GeneratorStates:
    """Each generator, with the state that the step found it in."""

    def __init__(self) -> None:
        self.found: dict[str, tuple[Any, str]] = {}

    def update(self, inputs: dict[str, Snapshot]) -> None:
        for name, snapshot in inputs.items():
            for index, (generator, state) in enumerate(snapshot.generators):
                self.found.setdefault(f"{name} #{index}", (generator, state))

    def entries(self, inputs: dict[str, Snapshot]) -> list[report.Entry]:
        self.update(inputs)
        return [("random", name, randomness.state_digest(it[1])) for name, it in self.found.items()]

    def moved(self, inputs: dict[str, Snapshot]) -> dict[str, str | None]:
        self.update(inputs)
        now = {name: generators.state_text(it[0]) for name, it in self.found.items()}
        return {name: state for name, state in now.items() if state != self.found[name][1]}
