"""What the real Claude Code prints under `-p`."""

import json

import pytest
from installed import tokens_of

from model import texts

SESSION = "11111111-1111-4111-8111-111111111111"


def claude(machine, name, *words, form="stream-json", prompt="go", code=0):
    """Runs the client, and saves what it prints. Returns the file."""
    program = next(machine.package("@anthropic-ai").glob("claude-code-*/claude"))
    env = {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": machine.model.url,
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    words = ["-p", "--verbose", "--output-format", form, "--permission-mode", "default", *words]
    path = machine.home / name
    path.write_text(machine.run(program, *words, env=env, stdin=prompt, code=code).stdout)
    return path


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


def play_with_subagent(machine, replies, of_subagent):
    def script(request):
        is_subagent = "SUBTASK" in "".join(texts({"messages": request["messages"][:1]}))
        return (of_subagent if is_subagent else replies).pop(0)

    machine.model.script = script


def assert_tokens_are_exact(machine, metrics):
    expected = tokens_of(len(machine.model.requests))
    assert {name: metrics["tokens"][name] for name in expected} == expected


def test_a_run_has_its_calls_its_subagent_and_the_cost_that_it_states(machine):
    file = str(machine.project.folder / "a.txt")
    task = {"description": "look", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
    replies = [
        call("Write", file_path=file, content="one\n"),
        call("Edit", file_path=file, old_string="one", new_string="two"),
        call("Bash", command="cat missing"),
        call("Bash", command="rm a.txt"),
        call("Agent", **task, run_in_background=False),
        {"text": "done"},
    ]
    play_with_subagent(machine, replies, [call("Read", file_path=file), {"text": "it says two"}])
    prompt = json.dumps({"type": "user", "message": {"role": "user", "content": "go"}})
    words = ["--input-format", "stream-json", "--replay-user-messages"]
    words += ["--include-partial-messages", "--allowedTools", "Write,Edit,Agent"]
    stream = claude(machine, "run.jsonl", *words, prompt=prompt + "\n")

    metrics = machine.import_all(stream)
    assert metrics["tools"]["by_tool"] == {"Write": 1, "Edit": 1, "Bash": 2, "Agent": 1, "Read": 1}
    assert (metrics["tools"]["failed"], metrics["agents"]["succeeded"]) == (2, 1)
    assert [it["data"].get("status") for it in machine.project.events()].count("denied") == 1
    assert len(machine.steps("task_assigned")) == 2
    assert_tokens_are_exact(machine, metrics)
    stated = json.loads(stream.read_text().splitlines()[-1])["total_cost_usd"]
    assert machine.project.json("cost")["total"]["usd"] == pytest.approx(stated)
    machine.check_questions("a.txt")


@pytest.mark.parametrize("form", ["stream-json", "json"])
def test_resumed_runs_and_a_compaction_count_once(machine, form):
    machine.play()
    machine.import_all(claude(machine, "first", "--session-id", SESSION, form=form))
    machine.import_all(claude(machine, "second", "--resume", SESSION, form=form))
    last = claude(machine, "third", "--resume", SESSION, form=form, prompt="/compact")
    metrics = machine.import_all(last)
    assert (metrics["llm_calls"], metrics["checkpoints"]) == (2, 1)
    assert_tokens_are_exact(machine, metrics)


def test_an_api_error_is_one_step(machine):
    machine.model.script = lambda request: {"status": 400}
    metrics = machine.import_all(claude(machine, "run.jsonl", code=1))
    assert (metrics["errors"], metrics["tokens"]["total"]) == (1, None)


def test_a_stream_is_passed_over_for_its_transcript(machine):
    machine.play()
    stream = claude(machine, "run.jsonl")
    report = machine.project.json("import", str(stream), str(machine.home / ".claude/projects"))
    assert [it["format"] for it in report["sessions"]] == ["claude-code"]
    assert "passed over" in report["problems"][0]["message"]
