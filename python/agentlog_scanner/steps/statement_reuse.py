"""The reuse of one statement of the script. Its inputs are globals, and so are its results."""

from __future__ import annotations

import ast
from typing import Any

from .. import context, past
from ..code import names, stages
from ..code.references import CLOCK_NAMES, Missing, References
from ..code.sites import Source, sources
from ..code.statements import Mark
from ..world import output, randomness
from . import report, reuse, snapshots
from .changes import TOO_QUICK, CannotRestore
from .reusable import Reusable
from .step import Step, digest_of, watch

# A statement that takes less than this is not worth the cost of recording it for reuse.
_QUICK_SECONDS = 0.02
# After so many rounds, a statement in a loop is no longer recorded for reuse once its quick runs
# have cost this much, until it is slow again.
_FIRST_ROUNDS = 10
_MAX_WASTED_SECONDS = 0.01
_ALL_OUTPUT = ["all_stdout", "all_stderr"]


def is_worth_trying(mark: Mark) -> bool:
    if not mark.can_be_skipped or not context.options.content or past.is_served():
        return False
    may_be_slow = bool(mark.text.calls) or mark.role == "block"
    is_early = mark.loop is None or mark.loop.rounds <= _FIRST_ROUNDS
    return may_be_slow and (is_early or mark.wasted_seconds < _MAX_WASTED_SECONDS)


def note_time(mark: Mark, seconds: float, preparing: float) -> None:
    """Its work took `seconds`, and to prepare for its reuse took `preparing`."""
    mark.wasted_seconds = mark.wasted_seconds + preparing if seconds < _QUICK_SECONDS else 0


class StatementReuse(Reusable):
    """It lies around the statement's own step, and adds what it has noted to that one's event."""

    def __init__(self, mark: Mark, parent: Step | None, inputs: list[report.Entry]) -> None:
        # The host lists all earlier statements of a file under one name, as edits change their own.
        super().__init__(f"{mark.source.label}:", parent)
        self.mark, self.text, self.source = mark, mark.text, mark.source
        self.statement_inputs = list(inputs)
        self.surely_assigned = names.surely_assigned(self.text.nodes)
        # The variables that it has set or deleted, if it is reused.
        self.assigned_names: set[str] = set()
        # The variables that it assigns and cannot restore, and that no later code reads.
        self.left_out: set[str] = set()
        self.seconds = 0.0
        self.original: reuse.Candidate = {}

    def start(self, key: str, unseen: str | None) -> None:
        """`unseen` is what one of its variables is known to hold that rules reuse out."""
        self.set_key(key)
        self.begin()
        self.unseen = self.unseen or (unseen and f"it uses {unseen}")
        if self.text.reads_all:
            self.unseen = self.unseen or "it can reach variables that it does not name"
        if any("weakref" in source.text for source in sources.values()):
            self.blocked = "the script can tell when a value is freed"
        for node in names.walk(self.text.nodes):
            if isinstance(node, names.DEFINITIONS):
                self.blocked = "it defines a function or a class"
            elif isinstance(node, ast.AnnAssign) and self.mark.role == "block":
                self.blocked = "it annotates a variable"
        if not self.unseen and not self.blocked:
            self._watch_variables()
        self.generators.update(self.snapshots())

    def _watch_variables(self) -> None:
        module, namespace, text = self.source.name, self.source.namespace, self.text
        references, own = text.references, text.writes - text.reads
        self.assigned |= references.assigned
        chains = {it for it in references.chains if it[0] not in own}
        # The words of a query may be the names of variables.
        if not names.TAKE_QUERIES.isdisjoint(text.calls):
            chains |= {(name,) for name in text.reads - references.names if name in namespace}
        # A variable that it may leave as it is counts as an input.
        for name in sorted(own - self.surely_assigned):
            if name in namespace and self._can_leave_out(name):
                self.left_out.add(name)
            else:
                chains.add((name,))
        for chain in sorted(chains):
            watch([self], module, namespace, chain)

    def _can_leave_out(self, name: str) -> bool:
        if (
            self.mark.role != "block"
            or not snapshots.take(self.source.namespace[name]).unrestorable
        ):
            return False
        return not stages.is_read_after(self.source, self.text.node, name)

    def attempt(self) -> None:
        """Call when the statement's own step has begun."""
        if context.options.reuse and self.name in context.options.known:
            if reason := self.unseen or self.blocked:
                self.data["ran_again"] = reason
            else:
                reuse.attempt(self)
            self.mark.is_skipped = self.reused
            if not self.reused:
                self.data.setdefault("ran_again", "its code is new")
        self.start_work()

    def lookup_keys(self) -> list[str]:
        return [self.key, self.text.digest]

    def known_at_entry(self) -> list[report.Entry]:
        return self.statement_inputs + super().known_at_entry()

    def code_that_ran(self) -> list[tuple[Source, References]]:
        return [(self.source, self.text.references), *super().code_that_ran()]

    def accept(self, candidate: reuse.Candidate, plan: dict[str, Any]) -> None:
        for name in plan["left_out"]:
            if stages.is_read_after(self.source, self.text.node, name):
                raise CannotRestore(f"`{name}` cannot be restored, and later code now reads it")
        changes = plan.get("changes", {"assigned": [], "deleted": []})
        variables = changes["assigned"] + changes["deleted"]
        self.assigned_names = {name for module, name in variables if module == self.source.name}
        self.original, self.left_out = candidate, set(plan["left_out"])

    def stop_work(self) -> None:
        self.seconds = self.work_seconds()
        note_time(self.mark, self.seconds, self.work_started - self.started)

    def finish(self, statement: Step, event: report.Event, outputs: list[report.Entry]) -> None:
        """Adds to the statement's `event`, whose record has these `outputs`."""
        statement.close()
        event.data |= self.data
        written, random = self.settle()[0], randomness.end(self)[0]
        if self.reused:
            for name in self.left_out:
                self.source.namespace.pop(name, None)
        else:
            self._check(statement, has_other_results=bool(written or random))
        expected = [("file", self.written[path].given, it.digest) for path, it in written.items()]
        expected.append(("output", "stdout", digest_of(output.joined(self, 1))))
        more: dict[str, object] = {"left_out": sorted(self.left_out), "expected": expected}
        # The statement's own items lack what the steps inside it printed.
        if self.output != statement.output:
            more["streams"] = _ALL_OUTPUT
        self.add_plan(event, written, random, self.seconds, **more)
        if reason := self.reason_not_reusable():
            event.data["not_reusable"] = reason
        elif "streams" in more:
            for number, name in enumerate(_ALL_OUTPUT, 1):
                event.add_text(name, output.joined(self, number))
        event.is_comparable |= not self.unseen and not self.degraded
        if self.reused:
            event.add_record(**self.original["record"])
        elif not self.unseen:
            turn = [("turn", "", str(self.turn))] if self.recordings else []
            event.add_record(self.key, self.inputs() + turn, outputs)
        self.pass_on_turn()

    def _check(self, statement: Step, has_other_results: bool) -> None:
        """Finds what it changed, or else why it cannot be reused."""
        self.check_settings()
        self.check_inputs()
        self._check_outcome(statement)
        if self.unseen or self.blocked:
            return
        self._find_changes()
        # If a quick draw were made anew, all that follows it would have other inputs.
        is_draw = self.source.has_stages and "random" in self.recordings
        # A quick statement with no result is there for some effect, perhaps on a library.
        is_wanted = (self.mark.is_top or is_draw) and (self.changes or has_other_results)
        if self.seconds < _QUICK_SECONDS and not is_wanted:
            self.blocked = TOO_QUICK

    def _check_outcome(self, statement: Step) -> None:
        if not self.mark.is_done:
            self.blocked = "it did not run to its end"
        elif "clock" in self.recordings and (self._names_clock() or self.seconds < _QUICK_SECONDS):
            # Later code would measure from an old time. A slow library only times its own work.
            self.blocked = self.blocked or "it read the clock"
        elif self.reached_outside:
            self.blocked = self.blocked or "it made a request, which is served by itself"
        elif statement.frontier and not statement.has_parts:
            self.blocked = self.blocked or "the calls in it are reused by themselves"

    def _names_clock(self) -> bool:
        """Whether the user's code in it may have read the clock, as opposed to a library."""
        return any(it.reads_clock for it in self.snapshots().values()) or any(
            code.says_now or not CLOCK_NAMES.isdisjoint(chain[-1] for chain in code.chains)
            for _, code in self.code_that_ran()
        )

    def _find_changes(self) -> None:
        namespace = self.source.namespace
        for name, watched in self.watched.items():
            is_written = watched.chain[0] in self.text.writes
            if watched.before.is_library and watched.chain not in self.assigned and not is_written:
                continue
            is_left_out = is_written and self._leave_out(watched.chain[0])
            if not is_left_out and (now := watched.now()).differs_from(watched.before):
                self.note_changed_global(name, watched, now)
        for name in sorted(self.text.writes - self.left_out):
            value = namespace.get(name, Missing)
            if name in self.surely_assigned and not self._leave_out(name):
                self.changes.add_variable(namespace, name, snapshots.take(value))

    def _leave_out(self, name: str) -> bool:
        """Leaves out a variable whose new value cannot be restored, if nothing needs it."""
        is_new = name not in self.text.reads and name in self.source.namespace
        if is_new and self._can_leave_out(name):
            self.left_out.add(name)
        return name in self.left_out
