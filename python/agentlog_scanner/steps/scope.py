"""The variables of one module or call, and the steps that its next statements depend on."""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

from ..activity import Edges
from ..code.references import Missing
from ..code.rewrite import CALL
from ..code.sites import Source
from ..code.statements import Loop, Mark
from . import flow, unwritten
from .step import Step

SHOW_LOCALS = frozenset({"locals", "vars", "exec", "eval"})


def variables(frame: FrameType) -> dict[str, Any]:
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    # The frame keeps this dict, which would keep deleted variables alive.
    found = dict(shared := frame.f_locals)
    if SHOW_LOCALS.isdisjoint(frame.f_code.co_names):
        shared.clear()
    shared.pop(CALL, None)
    return found


class Scope:
    """`frame` is that of a call, or None for a module. `parent` is the step around it all."""

    def __init__(self, source: Source, frame: FrameType | None, parent: Step | None) -> None:
        self.source, self.frame, self.parent = source, frame, parent
        code = frame.f_code if frame else None
        self.locals = {*code.co_varnames, *code.co_cellvars, *code.co_freevars} if code else set()
        self.table: flow.Table = {}
        self.last: Edges = {}
        # For the header of each block: what its body depends on. For a loop: what each round does.
        self.guards: dict[Mark, Edges] = {}
        self.headers: dict[Mark, Edges] = {}
        # The headers that could have jumped past the statements that now follow.
        self.jumps: dict[Mark, Edges] = {}
        # The headers whose bodies may write outside values: who chose, and the writes before.
        self.unwritten: dict[Mark, tuple[Edges, unwritten.Counts]] = {}
        # Steps that ended after the statement that began them, in a thread or a task.
        self.late: Edges = {}
        # Files that are still open, with the steps since each was opened, and their keys.
        self.unfinished: dict[str, tuple[Edges, list[str]]] = {}

    def table_of(self, name: str) -> flow.Table:
        return self.table if name in self.locals else flow.module_table(self.source.namespace)

    def values(self, names: set[str]) -> dict[str, Any]:
        """A variable that is not bound gives `Missing`."""
        own = variables(self.frame) if self.frame and names & self.locals else {}
        homes = {
            name: own if name in self.locals else self.source.namespace for name in sorted(names)
        }
        return {name: home.get(name, Missing) for name, home in homes.items()}

    def control_edges(self, mark: Mark) -> Edges:
        """The steps that decided that the statement at `mark` runs."""
        edges = dict(self.guards.get(mark.guard, {})) if mark.guard else {}
        for header, header_edges in self.jumps.items():
            if header.text.jump == "return" or _is_inside(mark, header.loop):
                edges |= header_edges
        return edges

    def begin_round(self, loop: Loop) -> None:
        """What could have ended the last round has no say in this one."""
        for header in [it for it in self.jumps if it.text.jump != "return"]:
            if _is_inside(header, loop):
                del self.jumps[header]

    def note_choice(self, header: Mark, edges: Edges) -> None:
        """The steps of `edges` have chosen what runs under `header`, and what is left out."""
        edges, jump = dict.fromkeys(edges, "control"), header.text.jump
        if jump:
            self.jumps[header] = self.jumps.get(header, {}) | edges
        # A jump within a loop leaves out other statements of that loop.
        whole = header.loop.as_one if header.loop and jump else header
        self.note_left_out(whole, edges)
        if whole.text.possible.writes:
            self.unwritten.setdefault(whole, ({}, unwritten.counts()))[0].update(edges)

    def note_left_out(self, mark: Mark, edges: Edges) -> None:
        """The statement at `mark`, with its body, may have left its variables as they were."""
        for name in mark.text.possible.assigns:
            flow.add_source(self.table_of(name), name, edges)
        self.could_have_changed(mark.text.possible.changes, edges)

    def leave_choices(self, reached: Mark | None) -> None:
        """Settles what was left unwritten under each header that `reached` is no longer under."""
        for header in list(self.unwritten):
            node = header.text.node
            if reached is None or not node.lineno <= reached.position[0] <= node.end_lineno:
                edges, since = self.unwritten.pop(header)
                unwritten.add_sources(edges, header.text.possible.writes, since)

    def could_have_changed(self, names: dict[str, bool], edges: Edges) -> None:
        """`names` is as `names.may_change` gives it."""
        for name, value in self.values(set(names)).items():
            version = self.table_of(name).get(name)
            if version is not None and not is_definition(value):
                flow.could_have_mutated(edges, value, version.ids if names[name] else frozenset())


def _is_inside(mark: Mark, loop: Loop | None) -> bool:
    around = mark.loop
    while around is not None and around is not loop:
        around = around.outer
    return around is not None


def is_definition(value: object) -> bool:
    """Whether a variable's value is code, or is not there, as opposed to data."""
    return issubclass(type(value), (type, ModuleType, FunctionType, BuiltinFunctionType))
