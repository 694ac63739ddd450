"""Whichever way it comes in, content stays out of the store unless asked for, and a key always."""

import json

import agentlog
import pyarrow
import pytest

from claude import Claude
from project import BINARY

KEY = "sk-ant-api03-" + "Zq7x" * 12
PATH, EMAIL = "/home/privateuser/privatefile.py", "privatename@example.org"
PROMPT, CODE = "please privateverb the ledger", "def privatefunction(): pass"
TEXT = f"{PROMPT} {CODE} {PATH} {EMAIL} {KEY}"
ARGUMENTS = {"file_path": PATH, "content": TEXT}


def rollout():
    items = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TEXT}]},
        {
            "type": "custom_tool_call",
            "call_id": "c",
            "name": "apply_patch",
            "input": f"*** Begin Patch\n*** Add File: {PATH}\n+{TEXT}\n",
        },
        {"type": "custom_tool_call_output", "call_id": "c", "output": TEXT},
    ]
    header = {
        "type": "session_meta",
        "payload": {"id": "s", "cwd": PATH, "base_instructions": TEXT},
    }
    return [header, *({"type": "response_item", "payload": it} for it in items)]


def otlp():
    def span(id, name, attributes):
        pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        return {
            "traceId": "a" * 32,
            "spanId": id * 16,
            "name": name,
            "attributes": pairs,
            "status": {"code": 2, "message": TEXT},
        }

    said = {"input.value": TEXT, "output.value": TEXT, "user.email": EMAIL, "session.id": EMAIL}
    spans = [
        span(str(at), name, said | {"openinference.span.kind": kind})
        for at, (kind, name) in enumerate(
            [("LLM", TEXT), ("TOOL", f"read {PATH}"), ("AGENT", TEXT), ("CHAIN", TEXT)], 1
        )
    ]
    return [
        {
            "resourceSpans": [
                {"scopeSpans": [{"spans": [*spans, span("f", f"GET {PATH}", {"url": TEXT})]}]}
            ]
        }
    ]


CALL = {"tool_call_id": "c", "function_name": "write", "arguments": ARGUMENTS}
RESULT = {
    "source_call_id": "c",
    "content": TEXT,
    "subagent_trajectory_ref": [{"trajectory_path": PATH}],
}
ANSWER = {
    "source": "agent",
    "message": TEXT,
    "reasoning_content": TEXT,
    "tool_calls": [CALL],
    "observation": {"results": [RESULT]},
}
FILES = {
    "codex": rollout(),
    "codex exec": [
        {"type": "thread.started", "thread_id": "s"},
        {
            "type": "item.completed",
            "item": {
                "id": "i",
                "type": "command_execution",
                "command": TEXT,
                "aggregated_output": TEXT,
            },
        },
        {
            "type": "item.completed",
            "item": {"id": "j", "type": "file_change", "changes": [{"path": PATH}]},
        },
        {"type": "turn.failed", "error": {"message": TEXT}},
    ],
    "trace": [
        {
            "event": "agent_spawned",
            "session_id": "s",
            "data": {
                "description": TEXT,
                "prompt": PROMPT,
                "code": CODE,
                "owner": EMAIL,
                "note": KEY,
            },
        },
        {"event": "checkpoint_saved", "session_id": "s", "data": {"location": PATH}},
    ],
    "otlp": otlp(),
    "atif": [
        {
            "schema_version": "ATIF-v1.7",
            "agent": {"name": "a", "extra": {"by": EMAIL}},
            "notes": TEXT,
            "steps": [{"source": "user", "message": TEXT}, ANSWER],
        }
    ],
    "swe-agent": [
        {
            "trajectory": [{"action": f"{PATH} {TEXT}", "observation": TEXT, "response": TEXT}],
            "history": [{"role": "user", "content": TEXT}],
            "info": {"exit_status": TEXT, "submission": TEXT},
        }
    ],
    "mini-swe-agent": [
        {
            "trajectory_format": "mini-swe-agent-1.1",
            "messages": [
                {"role": "assistant", "content": f"```bash\n{TEXT}\n```"},
                {"role": "user", "content": TEXT},
            ],
        }
    ],
}


def by_claude(project, content, installed, has_transcript=True):
    claude = Claude(project, "s")
    claude.transcript = project.folder.parent / "privatefolder" / "s.jsonl"
    claude.transcript.parent.mkdir()
    project.write("privatefile.py", TEXT)
    project.write(".env", "DSN=Zq7x")
    if installed:
        project.agentlog("hook", "install", "claude-code", *content)
    if not has_transcript:
        claude.hook("UserPromptSubmit", prompt=TEXT, transcript_path=None)
        claude.hook(
            "PostToolUseFailure",
            transcript_path=None,
            tool_name="Write",
            tool_use_id="c",
            tool_input=ARGUMENTS,
            error=TEXT,
        )
        return
    claude.prompt(TEXT)
    claude.ask(("c", "Write", ARGUMENTS))
    claude.answer("c", "Write", TEXT, {"originalFile": TEXT})
    claude.hook("SessionEnd", reason=TEXT)
    if not installed:
        project.agentlog("import", *content, str(claude.transcript))


def by_client(project, content):
    log = agentlog.Log(project.env["AGENTLOG_STORE"], binary=BINARY, content=bool(content))
    with (
        pytest.raises(ValueError),
        log.session() as session,
        session.spawn("helper", TEXT) as helper,
    ):
        session.judge(helper.decision("plan", "a", reasoning=TEXT), "failed", reason=TEXT)
        helper.checkpoint("memory", ARGUMENTS)
        with helper.tool("write", ARGUMENTS) as call:
            call.output = TEXT
            raise ValueError(TEXT)


def by_append(project, content):
    # What is given to `append` as content is content that was asked for.
    line = {
        "event": "tool_called",
        "data": {"note": KEY},
        "content": ARGUMENTS if content else None,
    }
    project.agentlog("append", input=json.dumps(line))


def by_run(project, content):
    project.write(
        "main.py", f"def stage(text):\n    print(text)\n    return text\nstage({TEXT!r})\n"
    )
    project.run(*([] if content else ["--no-content"]), "main.py", EMAIL, KEY)


def by_import(name):
    def route(project, content):
        project.write("input.json", "".join(json.dumps(it) + "\n" for it in FILES[name]))
        project.agentlog("import", *content, "input.json")

    return route


ROUTES = {name: by_import(name) for name in FILES} | {
    "claude-code": lambda *given: by_claude(*given, installed=False),
    "hook": lambda *given: by_claude(*given, installed=True),
    "hook with no transcript": lambda *given: by_claude(
        *given, installed=True, has_transcript=False
    ),
    "python client": by_client,
    "append": by_append,
    "run": by_run,
}


def everything_in(store):
    """Each name and byte, with the records of each pack of content unpacked."""
    found = []
    for path in filter(lambda it: it.is_file(), store.rglob("*")):
        found += [str(path.relative_to(store)).encode(), rest := path.read_bytes()]
        while path.suffix == ".pack" and rest:
            size, stored = (int.from_bytes(rest[at : at + 8], "little") for at in (104, 112))
            # An item in a block has its place in that block where others have a frame's length.
            stored *= rest[4] != 5
            if stored:
                found += [pyarrow.decompress(rest[124 : 124 + stored], size, "zstd", asbytes=True)]
            rest = rest[124 + stored :]
    return b"\n".join(found)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("content", [[], ["--content"]], ids=["by default", "with content"])
def test_nothing_private_is_stored(project, route, content):
    ROUTES[route](project, content)
    assert project.json("status", "--steps")["steps"]
    stored = everything_in(project.folder / ".agentlog")
    assert b"Zq7x" not in stored
    logs = b"".join(it.read_bytes() for it in project.folder.glob(".agentlog/sessions/*/*"))
    assert b"private" not in logs
    assert (b"private" in stored) == bool(content)
