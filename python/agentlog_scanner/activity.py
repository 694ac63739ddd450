"""What one running step has seen and done.

What matters for reuse is noted in the step and in all that enclose it. What gives edges is noted
only in the innermost, so that no two steps claim one read or write.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

# For each step that another depends on, how that was found.
Edges = dict[int, str]
# A kind of input and its name, such as ("file", "data.csv").
Fact = tuple[str, str]

new_id = itertools.count(1).__next__


class Written:
    """A file that a step opened for writing."""

    def __init__(self, given: str, existed: bool) -> None:
        self.given, self.existed = given, existed
        self.is_own = self.has_mode = False


class Activity:
    is_call = False
    # Whether it may be reused, and so has to know all that was run, printed and written inside it.
    keeps_all = False
    is_async = False

    def __init__(self, name: str, parent: Activity | None) -> None:
        self.id, self.name, self.parent = new_id(), name, parent
        self.open, self.thread, self.started = False, threading.get_native_id(), perf_counter()
        self.degraded: str | None = None
        # Why it was not fully observed; why, though it was, it cannot be skipped.
        self.unseen: str | None = None
        self.blocked: str | None = None
        # Whether it changed something in this process, so that a continue has to run it too.
        self.leaves_state = False
        # Whether it made a request or had an effect.
        self.reached_outside = False
        # The tool call that it is, or is inside, and that tool's name.
        self.tool_call: str = parent.tool_call if parent else ""
        self.tool: str = parent.tool if parent else ""
        self.facts: dict[Fact, str] = {}
        self.incidental: set[Fact] = set()
        self.signatures: dict[str, object] = {}
        self.written: dict[str, Written] = {}
        # The digests of the files that served calls inside it had written, as they left them.
        self.served_files: dict[str, str] = {}
        self.folders: dict[str, str] = {}
        self.ensured: set[str] = set()
        self.tables: dict[str, None] = {}
        self.recordings: set[str] = set()
        # The requests and recordings made inside it, by their keys.
        self.turns: list[str] = []
        self.tokens = 0
        self.shows_lines = False
        self.output: list[tuple[int, bytes]] = []
        self.output_size, self.flushed = 0, False
        # The warnings that it has left marked as shown. If it has changed the filters of warnings:
        # who was listening to them before that.
        self.warned: set[int] = set()
        self.first_listener: object = None
        self.random: dict[str, Any] = {}
        self.threads: list[threading.Thread] = []

        self.edges: Edges = {}
        self.reads: dict[str, dict[str, Any]] = {}
        self.writes: dict[str, dict[str, Any]] = {}
        self.databases: list[dict[str, Any]] = []
        self.provides: set[Fact] = set()
        self.effects: set[str] = set()
        # The kinds of effect that it or any step inside it had.
        self.all_effects: set[str] = set()
        # The effects in it that cannot be served. Each needs only one intent.
        self.intended: set[str] = set()
        self.notes: dict[str, dict[str, None]] = {}
        self.draws: list[Any] = []
        self.served: dict[str, Any] = {}
        # Each tries to finish something that the step began, and says whether it did.
        self.pending: list[Callable[[], bool]] = []

    def chain(self) -> list[Activity]:
        """This step and the running ones around it, innermost first."""
        chain: list[Activity] = []
        activity: Activity | None = self
        while activity is not None:
            if activity.open:
                chain.append(activity)
            activity = activity.parent
        return chain

    def edges_of_child(self) -> Edges:
        """What a process that it starts now depends on."""
        return self.edges

    def stack_names(self) -> list[str]:
        """The calls that are running around it, and itself if it is one, outermost first."""
        return [step.name for step in reversed(self.chain()) if step.is_call]

    def note(self, name: str, text: str) -> None:
        """Adds a line to an item of content, such as the SQL that it ran."""
        lines = self.notes.setdefault(name, {})
        if len(lines) < 100:
            lines[text if len(text) <= 20_000 else text[:20_000].rpartition(" ")[0]] = None
