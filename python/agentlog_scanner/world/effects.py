"""An effect that is no step, such as a command or a transaction, and what it gave the program."""

from __future__ import annotations

from typing import Any

from .. import channel, context, past
from ..activity import new_id
from ..values.decode import Reader
from ..values.snapshot import Snapshot
from . import environment


def about(text: str) -> bytes:
    """A few words on an effect, as they may be stored."""
    shown = text if len(text) <= 2000 else text[:2000].rpartition(" ")[0]
    return b"".join(environment.conceal([shown.encode(errors="replace")]))


class Effect(past.Intent):
    """`target` is what it acts on and how, and `detail` all else that tells it from another.

    Make one with `begin`. If `outcome` is then set, it is the past and must not happen. If not,
    `declare` it, cause it, and `end` it.
    """

    def __init__(
        self, kind: str, name: str, shown: str, target: object, detail: object, file: str = ""
    ) -> None:
        past.interrupt()
        known_by = past.identity("effect", new_id(), context.innermost(), name, target, detail)
        known_by |= {"target": past.short_digest(name, target), "file": file}
        super().__init__(kind, name, known_by, about(shown))
        self.outcome: dict[str, Any] | None = None
        self.has_ended = self.is_by_place = False
        if recalled := past.recall(name, known_by, ["outcome"]):
            found, items = recalled
            self.was_found, self.is_by_place = True, found["is_by_place"]
            if items["outcome"] and not found["inexact"]:
                self._serve(environment.reveal(items["outcome"]))
        self.is_within_limit = past.count(known_by["target"])

    def _serve(self, stored: bytes) -> None:
        outcome = Reader(stored, pickle=False).value_of_tree()
        if "raised" in outcome:
            outcome["raised"] = past.rebuilt_error(outcome["raised"])
            if outcome["raised"] is None:
                return
        self.outcome = outcome
        self.note()
        past.note_served(context.enclosing())

    def served(self) -> Any:
        """What it gave. It raises what it raised."""
        outcome = self.outcome or {}
        if "raised" in outcome:
            raise outcome["raised"]
        return outcome["value"]

    def request(self, can_wait: bool) -> bool:
        if self.is_within_limit or self.was_found:
            return super().request(can_wait)
        past.cannot_serve(self.kind, self.name, self.about, self.known_by["file"])
        self.has_ended = True
        return True

    def end(self, outcome: dict[str, Any] | None, **data: bool) -> None:
        """With no `outcome`, it cannot be served."""
        if self.has_ended or not self.is_granted:
            return
        self.has_ended = True
        value = Snapshot(outcome, store=True)
        is_stored = outcome is not None and not value.unrestorable and not value.needs_pickle
        stored = b"".join(environment.conceal(value.stored)) if is_stored else b""
        message = {"op": "outcome", "id": self.known_by["id"], "data": {"name": self.name, **data}}
        channel.send(message | {"items": [["outcome", len(stored)]] * bool(stored)}, [stored])

    def again(self) -> Effect:
        """The same effect, for another attempt."""
        self.known_by["id"] = new_id()
        self.is_granted = self.has_ended = False
        return self

    def fail(self, error: BaseException, not_done: bool) -> None:
        self.end({"raised": past.describe_error(error)}, success=False, not_done=not_done)


_make = context.guarded(Effect)
end = context.guarded(Effect.end)
fail = context.guarded(Effect.fail)


def begin(
    kind: str, name: str, shown: str, target: object, detail: object, file: str = ""
) -> Effect | None:
    """None if the scanner has failed, and the effect is to go ahead unrecorded."""
    effect = _make(kind, name, shown, target, detail, file)
    past.require_seen(effect)
    return effect
