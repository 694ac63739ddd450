"""How much of a real session an early fault reaches by use.

The second argument is a folder of transcripts of Claude Code. In each session, the first read and
the first edit are judged failed in turn, and the later steps are counted by their reach.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

FAULTS = {"read": ("Read",), "edit": ("Edit", "MultiEdit", "Write")}
# With fewer steps after it, a fault is not an early one.
MIN_LATER_STEPS = 20


def ask(command: list[str], *words: str) -> Any:
    done = subprocess.run([*command, *words, "--json"], capture_output=True, check=True)
    return json.loads(done.stdout)


def shares(command: list[str], session: str, tools: tuple[str, ...]) -> tuple[float, float] | None:
    """The shares of later steps, and of later tool calls, that used the first call of `tools`."""
    steps = ask(command, "status", "--steps", "-s", session)["steps"]
    at = next((at for at, step in enumerate(steps) if step["name"] in tools), len(steps))
    if len(steps) - at <= MIN_LATER_STEPS:
        return None
    ask(command, "judge", steps[at]["hash"], "failed", "-s", session)
    later = ask(command, "status", "--steps", "-s", session)["steps"][at + 1 :]
    ask(command, "judge", steps[at]["hash"], "not_pipeline_step", "-s", session)
    used = [step.get("reach") == "used" for step in later]
    calls = [it for it, step in zip(used, later, strict=True) if step["name"][0].isupper()]
    return statistics.mean(used), statistics.mean(calls or [False])


def main(program: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        command = [program, "--store", f"{scratch}/store"]
        sessions = [it["session_id"] for it in ask(command, "import", str(folder))["sessions"]]
        for fault, tools in FAULTS.items():
            found = [it for session in sessions if (it := shares(command, session, tools))]
            low, median, high = statistics.quantiles([it[0] for it in found])
            of_calls = statistics.median(it[1] for it in found)
            print(
                f"first {fault}, {len(found)} sessions: median {median:.0%} of later steps used it"
                f" (quartiles {low:.0%} and {high:.0%}), and {of_calls:.0%} of later tool calls"
            )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
