"""A step with nothing inside it, which a library performs: a request, or a remote tool call."""

from __future__ import annotations

from time import perf_counter

from .. import context
from ..activity import new_id
from . import report, step


class Leaf:
    def __init__(self, name: str) -> None:
        self.id, self.name, self.started = new_id(), name, perf_counter()
        self.holder, self.steps = step.origin(), context.enclosing()
        edges = self.holder.edges_for("", set()) if self.holder else {}
        self.event = report.Event(self.id, name, None, edges)
        self.event.data["stack"] = [*(self.holder.stack if self.holder else ()), name]
        for around in self.steps:
            around.reached_outside = True

    def send(self) -> None:
        event = self.event
        event.data["duration_ms"] = round((perf_counter() - self.started) * 1000, 3)
        event.inside = self.holder.owner_id() if self.holder else None
        event.send()
        if self.holder is not None:
            self.holder.finished_inside(self.id, "", event.edges, None)
