"""Seeded inputs for the benchmarks."""

import json
import random
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

Record = dict[str, object]

START = datetime(2026, 1, 4, tzinfo=UTC)
TOOLS = ("Bash", "Edit", "Glob", "Read", "WebFetch", "Write")


def write_lines(path: Path, records: Iterable[Record]) -> Path:
    with path.open("w") as file:
        for record in records:
            file.write(json.dumps(record, separators=(",", ":")) + "\n")
    return path


def timestamp(number: int) -> str:
    time = START + timedelta(milliseconds=37 * number)
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def tool_calls(count: int) -> Iterator[Record]:
    """Input for `append`: calls by eight agents, about 330 bytes each once stored."""
    rng = random.Random(1)
    for number in range(count):
        yield {
            "event": "tool_called",
            "timestamp": timestamp(number),
            "task_id": f"task-{number // 1000}",
            "data": {
                "tool_name": rng.choice(TOOLS),
                "agent_id": f"worker-{rng.randrange(8)}",
                "success": rng.random() > 0.05,
                "duration_ms": rng.randrange(5000),
            },
        }


def transcript(calls: int) -> Iterator[Record]:
    """A Claude Code transcript in which each response makes one call, with 1 kB of output."""
    rng = random.Random(2)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(2000)]

    def prose(count: int) -> str:
        return " ".join(rng.choices(words, k=count))

    def record(number: int, kind: str, message: Record) -> Record:
        return {
            "parentUuid": f"record-{number - 1}",
            "sessionId": "transcript",
            "type": kind,
            "message": message,
            "uuid": f"record-{number}",
            "timestamp": timestamp(number),
        }

    yield record(0, "user", {"content": prose(30)})
    for call in range(calls):
        arguments = {"file_path": f"/src/{rng.choice(words)}.py", "text": prose(20)}
        use = {"type": "tool_use", "id": f"call-{call}", "name": rng.choice(TOOLS)}
        blocks = [{"type": "text", "text": prose(25)}, use | {"input": arguments}]
        usage = {"input_tokens": rng.randrange(9000), "output_tokens": rng.randrange(900)}
        response: Record = {"id": f"msg-{call}", "model": "m", "content": blocks, "usage": usage}
        result = {"type": "tool_result", "tool_use_id": f"call-{call}", "content": prose(155)}
        yield record(2 * call + 1, "assistant", response)
        yield record(2 * call + 2, "user", {"content": [result]})
