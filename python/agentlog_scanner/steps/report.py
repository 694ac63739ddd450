"""A finished step as a message to the host, which makes an event of it."""

from __future__ import annotations

from time import perf_counter, time_ns
from typing import Any

from .. import channel, context, libraries, past
from ..activity import Activity, Edges, new_id
from ..channel import Bytes
from ..values import preview
from ..values.snapshot import Snapshot
from ..world import disk, environment, output
from .tools import ToolCall

# An event holds at most 1 MiB, so longer lists of files go into events of their own.
MAX_ACCESSES = 500
MAX_VALUES = 64
# A variable's value is stored only to be shown. It gets this fraction of the limit on a result.
SHOWN_VALUE_SHARE = 8
Accesses = dict[str, dict[str, Any]]
# A kind, a name and a digest.
Entry = tuple[str, str, str]


class Event:
    def __init__(self, step: int, name: str, inside: int | None, edges: Edges) -> None:
        self.id, self.inside, self.edges = step, inside, edges
        self.type = "step_captured"
        self.data: dict[str, Any] = {"name": name}
        self.previews: dict[str, dict[str, str]] = {}
        self.items: dict[str, list[Bytes]] = {}
        self.blobs: dict[str, int] = {}
        self.is_comparable = False
        self.later: list[Event] = []
        # How a continue knows it again.
        self.known_by: dict[str, Any] | None = None
        # For a tool call: the model call that asked for it, and its index in that reply.
        self.answers: tuple[int, int] | None = None
        # Whether the host has its item `request` already, from the last question about a request.
        self.has_last_request = False
        # The time that it took, without that of the steps inside it.
        self.own_seconds = 0.0

    def add_text(self, name: str, text: str | bytes, conceal: bool = True) -> None:
        data = text.encode(errors="replace") if isinstance(text, str) else text
        if len(data) > context.options.max_value:
            self.not_stored(name)
        elif data:
            self.items[name] = environment.conceal([data]) if conceal else [data]

    def not_stored(self, name: str) -> None:
        names = self.data.setdefault("not_stored", [])
        if len(names) < MAX_VALUES:
            names.append(name)

    def describe(self, side: str, name: str, value: object) -> None:
        """`side` is `input` or `output`."""
        listed = self.data.setdefault(f"{side}s", [])
        if len(listed) < MAX_VALUES:
            about, text = preview.describe(value)
            listed.append({"name": name, **about})
            shown = b"".join(environment.conceal([text.encode(errors="replace")]))
            self.previews.setdefault(side, {})[name] = shown.decode(errors="replace")

    def add_value(self, name: str, snapshot: Snapshot, share: int = 1) -> None:
        if snapshot.size > context.options.max_value // share:
            self.not_stored(name)
        elif snapshot.stored and context.options.content:
            self.items[name] = environment.conceal(snapshot.stored)

    def add_record(self, key: str, inputs: list[Entry], outputs: list[Entry]) -> None:
        """Two steps with equal records had the same code, inputs and outputs."""
        record = {"key": key, "inputs": sorted(inputs), "outputs": sorted(outputs)}
        self.items["record"] = [channel.to_json(record)]

    def make_tool_call(self, asked: ToolCall) -> None:
        self.type, self.answers = "tool_called", (asked.asker.step, asked.index)
        self.data["tool_name"] = asked.name
        self.edges[asked.asker.step] = "asked"

    def file(self, access: dict[str, Any]) -> dict[str, Any]:
        entry: dict[str, Any] = {
            key: access[key] for key in ("path", "table", "written") if key in access
        }
        if blob := access.get("blob"):
            self.blobs[entry.setdefault("content", f"file:{blob}")] = blob
        elif access.get("absent"):
            entry["absent"] = True
        elif "blob" in access:
            self.not_stored(access["path"])
        return entry

    def add_accesses(self, reads: Accesses, writes: Accesses) -> None:
        listed = {"reads": [it for it in reads.values() if not it.get("absent")]}
        listed["writes"] = list(writes.values())
        for field, accesses in listed.items():
            for start in range(0, len(accesses), MAX_ACCESSES):
                event = self if start == 0 else self._overflow(field)
                event.data[field] = list(map(event.file, accesses[start : start + MAX_ACCESSES]))
                if event is not self and field == "reads":
                    event.send()

    def _overflow(self, field: str) -> Event:
        event = Event(
            new_id(), field[:-1], self.inside, {} if field == "reads" else {self.id: "call"}
        )
        event.data["glue"] = True
        if field == "reads":
            self.edges[event.id] = "read"
        else:
            self.later.append(event)
        return event

    def add_activity(self, step: Activity) -> None:
        data = self.data
        data["duration_ms"] = round((perf_counter() - step.started) * 1000, 3)
        self.add_accesses(step.reads, step.writes)
        optional = {
            "databases": list(map(self.file, step.databases[:MAX_ACCESSES])),
            "effects": sorted(step.effects),
            "recording": sorted(step.recordings),
            "degraded": step.degraded,
        }
        data |= {key: value for key, value in optional.items() if value}
        for name, lines in step.notes.items():
            self.add_text(name, "\n".join(lines))
        for number, name in ((1, "stdout"), (2, "stderr")):
            self.add_text(name, output.joined(step, number))
        if step.output_size > context.options.max_value:
            self.not_stored("stdout")

    def add_error(self, error: BaseException) -> str:
        """Returns the error's type and message."""
        kind = type(error)
        code = error.code if isinstance(error, SystemExit) else 1
        self.data |= {"success": code in (None, 0), "error_type": kind.__name__}
        is_own = libraries.is_user_name(getattr(kind.__str__, "__module__", "builtins"))
        text = f"{kind.__name__}: {preview.describe(error.args)[1] if is_own else error}"
        lines, trace = [text], error.__traceback__
        while trace is not None and len(lines) <= 100:
            if not context.is_own(frame := trace.tb_frame):
                path = disk.place(disk.real(frame.f_code.co_filename))
                lines.append(f"  {path}:{trace.tb_lineno} in {frame.f_code.co_name}")
            trace = trace.tb_next
        self.add_text("error", "\n".join(lines))
        return text.replace(context.options.scratch, "") if context.options.scratch else text

    def send(self) -> None:
        self.edges.pop(self.id, None)
        message = {
            "op": "step",
            "ended_ns": time_ns(),
            "id": self.id,
            "event": self.type,
            "inside": self.inside,
            "deps": list(self.edges.items()),
            "data": self.data,
            "previews": self.previews,
            "items": [[name, sum(map(len, parts))] for name, parts in self.items.items()],
            "blobs": self.blobs,
            "comparable": self.is_comparable,
            "identity": self.known_by and past.with_draws(self.known_by),
            "own_ms": self.own_seconds * 1000,
            "answers": self.answers,
            "has_last_request": self.has_last_request,
        }
        channel.send(message, [part for parts in self.items.values() for part in parts])
        for event in self.later:
            event.send()
