"""What calls and statements share: the globals they depend on, and the steps inside them."""

from __future__ import annotations

from hashlib import sha256
from time import perf_counter
from typing import Any

from .. import context, past
from ..activity import Activity, Edges, new_id
from ..code.references import Chain, Resolved
from ..code.sites import Hook, Site
from ..values.definitions import chain_name
from ..values.snapshot import Snapshot
from ..world import native, randomness, settings
from . import flow, report, snapshots, unwritten

# The hooks of functions past their limit that the running steps have already taken note of.
resting: list[Hook] = []
# How often each call or request has been made in this run, those inside reused steps included.
turns: dict[str, int] = {}


def digest_of(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()


def take_turn(key: str) -> int:
    turns[key] = turns.get(key, 0) + 1
    return turns[key] - 1


def wake_hooks() -> None:
    while resting:
        resting.pop().on = True


class Watched:
    """A global as a step first saw it."""

    def __init__(self, namespace: dict[str, Any], found: Resolved) -> None:
        self.namespace, self.chain = namespace, found.chain
        self.home, self.name = found.namespace, found.name
        self.before = snapshots.take(found)
        # The value itself, if a change to it can be recorded.
        self.held = (
            [found.value] if found.library is None and snapshots.is_held(self.before) else []
        )
        self.is_native = bool(native.NATIVE_IO.match(str(found.outermost)))

    def now(self) -> Snapshot:
        return snapshots.take(Resolved(self.namespace, self.chain))


class Step(Activity):
    parent: Step | None
    # Whether the steps inside it are its `parts`.
    has_parts = False

    def __init__(self, name: str, parent: Step | None) -> None:
        super().__init__(name, parent)
        self.stack: list[str] = parent.stack if parent else []
        self.sites: dict[Site, None] = {}
        self.watched: dict[str, Watched] = {}
        self.assigned: set[Chain] = set()
        self.capped: set[str] = set()
        # The finished steps inside it that no other of them depends on.
        self.frontier: Edges = {}
        self.first_mutation = flow.mutation_count()
        self.writes_before = unwritten.counts()
        # The time of the steps inside it that were reused, or have a reason for running again.
        self.seconds_inside = 0.0

    def begin(self) -> None:
        native.drain()
        past.interrupt()
        wake_hooks()
        randomness.begin(self)
        self.previous, self.open = context.current.get(), True
        context.running[self] = None
        context.current.set(self)

    def close(self) -> None:
        self.open = False
        context.running.pop(self, None)
        # A coroutine that is collected ends in whatever context the collector runs.
        if context.current.get() is self:
            context.current.set(self.previous)
        self.previous = None

    def owner(self) -> Step | None:
        """The step that one which ends inside this one is a part of."""
        return next((it for it in self.chain() if isinstance(it, Step) and it.has_parts), None)

    def owner_id(self) -> int | None:
        return owner.id if (owner := self.owner()) else None

    def send(self, event: report.Event) -> None:
        """Reports it. Its time and its record count for the steps around it."""
        event.own_seconds = perf_counter() - self.started - self.seconds_inside
        # With no reason of its own for running, its time counts for the step around it.
        is_explained = "ran_again" in event.data or "reused" in event.data
        for around in self.parent.chain() if self.parent and is_explained else ():
            if isinstance(around, Step):
                around.seconds_inside += event.own_seconds
        if owner := self.parent and self.parent.owner():
            event.inside = owner.id
            owner.add_part(event)
        event.send()

    def add_part(self, event: report.Event) -> None:
        """Takes note of a call or a statement that is one of its parts."""

    def edges_for(self, name: str, digests: set[str]) -> Edges:
        """What a step depends on that starts inside this one."""
        self.pass_on_reads()
        return {**self.frontier, **self.edges}

    def edges_of_child(self) -> Edges:
        return self.edges_for("", set())

    def finished_inside(self, step: int, name: str, edges: Edges, digest: str | None) -> None:
        for earlier in edges:
            self.frontier.pop(earlier, None)
        self.frontier[step] = "order"

    def pass_on_reads(self) -> None:
        """A step's own event comes after those inside it, which may have used what it has read."""
        native.drain()
        unwritten.link(self)
        if self.open and any(not read.get("absent") for read in self.reads.values()):
            event = report.Event(new_id(), "read", self.owner_id(), dict(self.edges))
            event.data |= {"glue": True, "stack": self.stack}
            event.add_accesses(self.reads, {})
            event.send()
            self.reads, self.edges[event.id] = {}, "read"

    def link_state(self) -> None:
        """Only a step that is about to be reported may become the source of anything."""
        for fact in self.facts.keys() & flow.providers.keys():
            self.edges.setdefault(flow.providers[fact], "state")
        unwritten.link(self)
        unwritten.count_writes(self)
        flow.providers.update(dict.fromkeys(self.provides, self.id))

    def changed_globals(self) -> list[tuple[str, Snapshot]]:
        """Also makes this step the source of their new values."""
        changed = []
        for name, watched in self.watched.items():
            if watched.before.is_library and watched.chain not in self.assigned:
                continue
            now = watched.now()
            if now.differs_from(watched.before) or now.is_stateful:
                changed.append((name, now))
                self.claim(flow.module_table(watched.home), watched.name, watched.before, now)
        return changed

    def claim(self, table: flow.Table, name: str, before: Snapshot, now: Snapshot) -> None:
        """A step inside this one that made the change stays the source of it."""
        version = table.get(name)
        if (
            version is None
            or version.digest != now.digest
            or version.ids != now.ids
            or now.is_stateful
        ):
            flow.mutated(self.id, before.ids)
            table[name] = flow.Version({self.id: f"mutation:{name}"}, now)


def innermost() -> Step | None:
    step = context.innermost()
    return step if isinstance(step, Step) else None


def origin() -> Step | None:
    """The step that began the present work. Unlike `innermost`, it may have ended."""
    step = context.current.get()
    return step if isinstance(step, Step) else None


def keepers(steps: list[Activity]) -> list[Step]:
    """A step that cannot be reused has no use for the dependencies of a call inside it."""
    return [it for it in steps if isinstance(it, Step) and (it.keeps_all or it is steps[0])]


def watch(steps: list[Step], module: str, namespace: dict[str, Any], chain: Chain) -> None:
    """Makes a global an input of `steps`, the first of which reads it."""
    found = Resolved(namespace, chain)
    name = chain_name(module, found.chain)
    lacking = [step for step in steps if name not in step.watched]
    if not lacking:
        return
    watched = Watched(namespace, found)
    for step in lacking:
        step.watched[name] = watched
    reader = steps[0]
    if root := flow.module_table(namespace).get(chain[0]):
        reader.edges |= root.edges if found.namespace is not namespace else {}
    if found.library is None:
        table = flow.module_table(found.namespace)
        reader.edges |= flow.compared(table, found.name, watched.before).edges
    add_used(reader, watched.before)


def add_used(reader: Step, snapshot: Snapshot) -> None:
    """The edges from the globals that a lambda in the value refers to."""
    for found in snapshot.used:
        if version := flow.module_table(found.namespace).get(found.name):
            reader.edges |= version.edges


def touch(site: Site, steps: list[Step]) -> None:
    """The steps depend on the function's code, and on each global that it can reach."""
    if all(site in step.sites for step in steps):
        return
    references, source = site.references, site.source
    for step in steps:
        step.sites[site] = None
        step.assigned |= references.assigned
    settings.watch_patches(source.namespace, references.assigned)
    for chain in references.chains:
        watch(steps, source.name, source.namespace, chain)
    # A library can make an instance of a class that no step names.
    owner = site.key.partition(".")[0]
    if owner != site.key and isinstance(source.namespace.get(owner), type):
        watch(steps, source.name, source.namespace, (owner,))
