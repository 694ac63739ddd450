"""Makes folders of agent runs in each format. Tool outputs are slices of the standard library."""

import json
import random
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

TIME = "2026-01-04T12:00:00.000Z"


class Turn(NamedTuple):
    id: str
    said: str
    command: str
    output: str


def lines(records: Iterator[Any]) -> str:
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def claude_code(session: str, turns: list[Turn]) -> str:
    def records() -> Iterator[Any]:
        parent = None
        for turn in turns:
            usage = {"input_tokens": 3, "output_tokens": 90, "cache_read_input_tokens": 20_000}
            answer = {"id": f"msg_{turn.id}", "role": "assistant", "model": "m", "usage": usage}
            call = {
                "type": "tool_use",
                "id": turn.id,
                "name": "Bash",
                "input": {"command": turn.command},
            }
            result = {"type": "tool_result", "tool_use_id": turn.id, "content": turn.output}
            parts: list[dict[str, Any]] = [
                {
                    "type": "assistant",
                    "message": answer | {"content": [{"type": "text", "text": turn.said}]},
                },
                {"type": "assistant", "message": answer | {"content": [call]}},
                {
                    "type": "user",
                    "message": {"content": [result]},
                    "toolUseResult": {"stdout": turn.output},
                },
            ]
            for at, part in enumerate(parts):
                uuid = f"{turn.id}-{at}"
                yield {
                    "parentUuid": parent,
                    "uuid": uuid,
                    "sessionId": session,
                    "timestamp": TIME,
                    **part,
                }
                parent = uuid

    return lines(records())


def codex(session: str, turns: list[Turn]) -> str:
    def records() -> Iterator[tuple[str, Any]]:
        yield "session_meta", {"id": session}
        for count, turn in enumerate(turns, 1):
            text = [{"type": "output_text", "text": turn.said}]
            call = {
                "call_id": turn.id,
                "name": "exec_command",
                "arguments": json.dumps({"cmd": turn.command}),
            }
            last, total = (
                {"input_tokens": 900 * it, "output_tokens": 90 * it} for it in (1, count)
            )
            yield "response_item", {"type": "message", "role": "assistant", "content": text}
            yield "response_item", {"type": "function_call", **call}
            yield "event_msg", {"type": "exec_command_end", "aggregated_output": turn.output}
            yield (
                "response_item",
                {"type": "function_call_output", "call_id": turn.id, "output": turn.output},
            )
            yield (
                "event_msg",
                {
                    "type": "token_count",
                    "info": {"last_token_usage": last, "total_token_usage": total},
                },
            )

    return lines({"timestamp": TIME, "type": kind, "payload": it} for kind, it in records())


def atif(session: str, turns: list[Turn]) -> str:
    def step(turn: Turn) -> Any:
        return {
            "source": "agent",
            "timestamp": TIME,
            "message": turn.said,
            "tool_calls": [
                {
                    "tool_call_id": turn.id,
                    "function_name": "bash",
                    "arguments": {"command": turn.command},
                }
            ],
            "observation": {"results": [{"source_call_id": turn.id, "content": turn.output}]},
            "metrics": {"prompt_tokens": 900, "completion_tokens": 90},
        }

    steps = list(map(step, turns))
    return json.dumps(
        {"schema_version": "ATIF-v1.7", "session_id": session, "steps": steps}, indent=2
    )


def swe_agent(session: str, turns: list[Turn]) -> str:
    steps = [{"action": it.command, "observation": it.output, "response": it.said} for it in turns]
    pairs = ([("assistant", it.said), ("user", it.output)] for it in turns)
    history = [{"role": role, "content": text} for pair in pairs for role, text in pair]
    return json.dumps(
        {"trajectory": steps, "history": history, "info": {"exit_status": "submitted"}}, indent=2
    )


def otlp(session: str, turns: list[Turn]) -> str:
    def spans() -> Iterator[Any]:
        for count, turn in enumerate(turns, 1):
            model = {"openinference.span.kind": "LLM", "llm.token_count.prompt": "900"}
            tool = {"openinference.span.kind": "TOOL", "tool.name": "bash"}
            sides = [(model, turn.output, turn.said), (tool, turn.command, turn.output)]
            for at, (known, given, output) in enumerate(sides, count * 2):
                attributes = known | {"input.value": given, "output.value": output}
                yield {
                    "traceId": session,
                    "spanId": f"{at:016x}",
                    "startTimeUnixNano": str(1_767_528_000 + at) + "0" * 9,
                    "attributes": [
                        {"key": key, "value": {"stringValue": it}} for key, it in attributes.items()
                    ],
                }

    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": list(spans())}]}]})


FORMATS: dict[str, Callable[[str, list[Turn]], str]] = {
    "Claude Code": claude_code,
    "Codex": codex,
    "ATIF": atif,
    "SWE-agent": swe_agent,
    "OTLP": otlp,
}


def write_folder(folder: Path, form: str, files: int, turns: int) -> int:
    """Returns the bytes written. No two outputs are equal, so that none is stored only once."""
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text, chance = "".join(it.read_text(errors="replace") for it in library), random.Random(1)

    def piece(mean: int) -> str:
        start = chance.randrange(len(text))
        return (
            f"{chance.getrandbits(32)} " + text[start : start + int(chance.expovariate(1 / mean))]
        )

    folder.mkdir(parents=True)
    size = 0
    for _ in range(files):
        session = f"{chance.getrandbits(128):032x}"
        made = [
            Turn(f"{session[:16]}{at}", piece(300), f"cat {piece(60)}", piece(4000))
            for at in range(turns)
        ]
        size += (folder / f"{session}.json").write_text(FORMATS[form](session, made))
    return size
