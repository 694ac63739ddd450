"""What a step changed in place, and the globals that it assigned: stored, and made again.

They are stored with the result as one value, so that what they share stays shared. In it, an object
that the step was given is known by its number, as `sharing` has it. To make the change again, that
object is given the contents of its rebuilt copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from .. import context
from ..channel import Bytes
from ..code.references import Missing
from ..code.sites import sources
from ..values import overwrite
from ..values.decode import Reader
from ..values.snapshot import Snapshot
from . import sharing, snapshots

# Roughly how much of `Snapshot.cost` is stored and rebuilt in a second.
_COST_PER_SECOND = 80e6
# Changes that cost less than this are stored however quickly they were made.
_SMALL_COST = 2e6
TOO_QUICK = "it is quicker to run than to restore"


class CannotRestore(Exception):
    """Its argument says why."""


class ChangedInput(NamedTuple):
    value: Any
    before: Snapshot
    now: Snapshot


class Variable(NamedTuple):
    module: str
    name: str

    def assign(self, value: Any) -> Any:
        """Returns its old value. `Missing` stands for none."""
        namespace = sources[self.module].namespace
        old = namespace.get(self.name, Missing)
        namespace[self.name] = value
        if value is Missing:
            del namespace[self.name]
        return old


class Stored(NamedTuple):
    """The changes as an item of content, and what the step's plan has to say of them."""

    item: list[Bytes]
    plan: dict[str, Any]


class Changes:
    """Those of one step, as they are found at its end."""

    def __init__(self) -> None:
        self.inputs: dict[str, ChangedInput] = {}
        # The value of each, which is `Missing` for one that was deleted.
        self.variables: dict[Variable, Any] = {}
        self.cost = 0

    def __bool__(self) -> bool:
        return bool(self.inputs or self.variables)

    def add_input(self, label: str, value: Any, before: Snapshot, now: Snapshot) -> bool:
        """Returns whether a change of this kind can be made again at all."""
        self.inputs[label] = ChangedInput(value, before, now)
        self.cost += now.cost
        is_code = issubclass(type(value), type | FunctionType | ModuleType)
        is_exact = snapshots.is_held(before) and before.details == now.details
        return is_exact and not is_code and not now.unrestorable

    def add_variable(self, namespace: dict[str, Any], name: str, now: Snapshot) -> bool:
        """Returns whether it is a global of the user's code."""
        module = next((it.name for it in sources.values() if it.namespace is namespace), None)
        if module is not None and (module, name) not in self.variables:
            self.variables[Variable(module, name)] = namespace.get(name, Missing)
            self.cost += now.cost
        return module is not None

    def store(
        self, result: Any, given: dict[str, Snapshot], objects_of: sharing.ObjectsOf, seconds: float
    ) -> Stored:
        """`given` has all the step's inputs, and `seconds` is how long its own work took."""
        if self.cost > max(_SMALL_COST, seconds * _COST_PER_SECOND):
            raise CannotRestore(TOO_QUICK)
        # In the order of their modules' dicts, which new variables are to have again.
        modules = dict.fromkeys(module for module, _ in self.variables)
        present = (Variable(it, name) for it in modules for name in sources[it].namespace)
        assigned = {it: self.variables[it] for it in present if it in self.variables}
        whole = [result, list(assigned.values()), [it.value for it in self.inputs.values()]]
        snapshot = Snapshot(whole, store=True, hold=True)
        old = {id(it): it for changed in self.inputs.values() for it in changed.before.objects}
        # What it took out of an input it may have changed too, and others may still hold that.
        inside = {id(None), *map(id, snapshot.objects)}
        if removed := [it for identity, it in old.items() if identity not in inside]:
            whole.append(removed)
            snapshot = Snapshot(whole, store=True, hold=True)
        self._require_whole(snapshot)
        given_ids = frozenset[int]().union(*(it.ids for it in given.values()))
        # The search for shared memory stops at the objects of inputs, so it is shown the new ones.
        new = [it for it in snapshot.objects[1:] if id(it) not in given_ids]
        shared = sharing.find([*whole, new], snapshot, given, objects_of)
        if isinstance(shared, str):
            raise CannotRestore(f"what it made shares memory with the {spoken(shared)}")
        changes = {
            "digest": snapshot.exact,
            "assigned": list(assigned),
            "deleted": [it for it in self.variables if it not in assigned],
            "inputs": [[label, it.now.digest] for label, it in self.inputs.items()],
        }
        plan = {"changes": changes, "shared": shared, "pickle": snapshot.needs_pickle}
        return Stored(snapshot.stored, plan)

    def _require_whole(self, snapshot: Snapshot) -> None:
        if snapshot.unrestorable:
            raise CannotRestore(f"what it made cannot be restored: {snapshot.unrestorable}")
        if snapshot.size > context.options.max_value:
            raise CannotRestore("what it made is too large to store")
        for label, changed in self.inputs.items():
            # An object that is not stored belongs to a class or a function.
            if not changed.now.ids - changed.before.ids <= snapshot.ids | snapshot.own_ids:
                raise CannotRestore(f"it changed the {spoken(label)}")


@contextmanager
def made_again(
    plan: dict[str, Any], reader: Reader, objects_of: sharing.ObjectsOf
) -> Iterator[Any]:
    """Makes the changes that `reader` holds, and gives the result. An error undoes them."""
    whole = reader.value_of_tree()
    result, values, inputs, *_ = whole
    changed = {id(it) for label, _ in plan["inputs"] for it in objects_of(label)}
    pairs = [(old, copy) for old, copy in reader.replaced if id(old) in changed]
    if any(overwrite.is_viewed(old) for old, _ in pairs):
        raise CannotRestore("an array or a table shares memory with a frame that it changes")
    variables = dict(zip(map(Variable._make, plan["assigned"]), values, strict=True))
    variables |= dict.fromkeys(map(Variable._make, plan["deleted"]), Missing)
    with ExitStack() as undo:
        undo.callback(snapshots.forget)
        for old, copy in pairs:
            overwrite.exchange(old, copy)
            undo.callback(overwrite.exchange, old, copy)
        for variable, value in variables.items():
            undo.callback(variable.assign, variable.assign(value))
        snapshots.forget()
        is_exact = Snapshot(whole).exact == plan["digest"]
        digests = (snapshots.take(value, store=True).digest for value in inputs)
        if not is_exact or list(digests) != [digest for _, digest in plan["inputs"]]:
            raise CannotRestore("what it made cannot be restored exactly")
        yield result
        undo.pop_all()


def spoken(name: str) -> str:
    """`global lib:a b` as `global lib.a.b`."""
    kind, _, rest = (
        name.partition(" ") if name.startswith(("global ", "argument ")) else ("", "", name)
    )
    dotted = rest.removeprefix("__main__:").replace(":", ".").replace(" ", ".").replace("+", "")
    return f"{kind} `{dotted}`" if kind else dotted
