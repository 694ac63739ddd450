"""How many true uses of a fault are found in the sessions of `uses.jsonl`, and how many false ones.

A model wrote and labelled those sessions without knowing how uses are found. A call is a `use` if
its input or its result would have differed without the fault. Do not tune the rules to them.
"""

import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reach import ask
from timing import binary_argument, row


def messages(session: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "content": session["prompt"]}
    for number, call in enumerate(session["calls"]):
        said = [{"type": "text", "text": call["remark"]}] if "remark" in call else []
        use = {"type": "tool_use", "id": f"t{number}", "name": call["tool"], "input": call["input"]}
        yield {"role": "assistant", "id": f"m{number}", "model": "m", "content": [*said, use]}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": call["output"]}
        yield {"role": "user", "content": [result]}


def transcript(session: dict[str, Any]) -> Iterator[str]:
    """The lines that Claude Code would have written."""
    shared = {"sessionId": session["name"], "cwd": "/home/dev/proj", "timestamp": "2026-01-01"}
    for number, message in enumerate(messages(session)):
        ids = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number else None}
        yield json.dumps({**shared, **ids, "type": message["role"], "message": message})


def labels_and_reaches(binary: Path, session: dict[str, Any]) -> list[tuple[str, str | None]]:
    with tempfile.TemporaryDirectory() as scratch:
        command, path = [str(binary), "--store", f"{scratch}/store"], Path(scratch, "t.jsonl")
        path.write_text("".join(f"{line}\n" for line in transcript(session)))
        subprocess.run([*command, "import", path], capture_output=True, check=True)

        def calls() -> list[Any]:
            steps = ask(command, "status", "--steps")["steps"]
            return [step for step in steps if step["name"][0].isupper()]

        labels = [call["label"] for call in session["calls"]]
        ask(command, "judge", calls()[labels.index("fault")]["hash"], "failed")
        return list(zip(labels, (call.get("reach") for call in calls()), strict=True))


def main() -> None:
    binary = binary_argument(__doc__)
    sessions = map(json.loads, Path(__file__).with_suffix(".jsonl").read_text().splitlines())
    counts = Counter(pair for session in sessions for pair in labels_and_reaches(binary, session))
    for label, what, target in [("use", "true uses", "95%"), ("other", "other calls", "few")]:
        used, total = counts[label, "used"], counts[label, "used"] + counts[label, "seen"]
        row(f"{what} that are `used`", f"{used} of {total} ({used / total:.0%})", target)


if __name__ == "__main__":
    main()
