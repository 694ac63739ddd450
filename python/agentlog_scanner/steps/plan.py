"""What has to be done in a call's place when it is reused, besides giving its result."""

from __future__ import annotations

import os
from typing import Any

from .. import channel, context
from ..activity import Activity
from ..values import generators
from ..values.snapshot import Snapshot
from ..world import disk, output, randomness
from . import report
from .sharing import Shared


def spoken(name: str) -> str:
    """`global lib:a b` as `global lib.a.b`."""
    kind, _, rest = (
        name.partition(" ") if name.startswith(("global ", "argument ")) else ("", "", name)
    )
    dotted = rest.removeprefix("__main__:").replace(":", ".").replace(" ", ".").replace("+", "")
    return f"{kind} `{dotted}`" if kind else dotted


class Generators:
    """The random generators in a call's inputs, with the states that it found them in."""

    def __init__(self, inputs: dict[str, Snapshot]) -> None:
        self.found: dict[str, tuple[Any, str]] = {}
        self.update(inputs)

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


def check_size(call: Activity, written: dict[str, disk.FileState]) -> None:
    """Keeps a call from being reused if what it printed or wrote cannot be stored."""
    if call.output_size > context.options.max_value:
        call.unseen = call.unseen or "it printed too much to store"
    if len(written) > report.MAX_ACCESSES:
        call.blocked = call.blocked or f"it wrote more than {report.MAX_ACCESSES} files"
    for path, state in written.items():
        if not state.blob:
            call.blocked = call.blocked or f"{call.written[path].given} is not stored"


def add(
    call: Activity,
    event: report.Event,
    written: dict[str, disk.FileState],
    random: dict[str, str | None],
    shared: Shared,
    result: Snapshot | None,
) -> None:
    """Adds the plan to the event of a call that can be reused."""
    folders = [given for path, given in call.folders.items() if os.path.isdir(path)]
    plan = {
        "files": [
            [call.written[path].given, event.file(state.access())["content"], _mode(path)]
            for path, state in written.items()
        ],
        "modes": [it.given for it in call.written.values() if it.has_mode],
        "folders": folders + [name for kind, name in call.facts if kind == "ensured"],
        "output": output.order(call),
        "flushed": call.flushed,
        "random": list(random.items()),
        "tables": list(call.tables),
        "turns": call.turns,
        "shared": shared,
        "recordings": sorted(call.recordings),
        "tokens": call.tokens,
        "effects": sorted(call.all_effects),
        "pickle": result and result.needs_pickle,
    }
    event.items["restore"] = [channel.to_json(plan)]


def _mode(path: str) -> int:
    return os.stat(path).st_mode & 0o777
