"""Cline's CLI, which keeps a folder of documents for each session."""

import pytest
from installed import tokens_of

# Without these it leaves a server running, and looks for a newer version.
ENV = {"CLINE_SESSION_BACKEND_MODE": "local", "CLINE_NO_AUTO_UPDATE": "1"}


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


@pytest.fixture
def cline(machine):
    program = ["node", machine.package("cline/bin/cline")]
    provider = ["-p", "openai-compatible", "-k", "dummy", "-m", "scripted"]
    machine.run(*program, "auth", *provider, "-b", f"{machine.model.url}/v1", env=ENV)
    return lambda *words, code=0: machine.run(*program, "-t", "60", *words, env=ENV, code=code)


def imported(machine, calls):
    """Imports the one session, which must have the tokens of so many calls of the model."""
    metrics = machine.import_all(machine.home / ".cline/data/sessions")
    assert metrics["llm_calls"] == calls
    assert {name: metrics["tokens"][name] for name in tokens_of(calls)} == tokens_of(calls)
    return metrics


def results(machine, field):
    return [it["data"][field] for it in machine.project.events() if field in it["data"]]


def test_files_and_commands(machine, cline):
    path = str(machine.project.folder / "a.txt")
    machine.play(
        call("editor", path=path, new_text="one\ntwo\n"),
        call("editor", path=path, old_text="two", new_text="2"),
        call("editor", path=path, old_text="absent", new_text="x"),
        call("read_files", files=[{"path": path}]),
        call("run_commands", commands=["ls", "exit 3"]),
        call("submit_and_exit", summary="The file has been written.", verified=True),
    )
    cline("do the work")
    assert machine.project.read("a.txt") == "one\n2\n"

    imported(machine, 6)
    assert len(machine.steps("task_assigned")) == 1
    tools = [it["data"]["acts_as"] for it in machine.steps("tool_called")]
    assert tools[:5] == ["write", "edit", "edit", "read", "shell"]
    assert results(machine, "success") == [True, True, False, True, False, True]
    assert results(machine, "exit_code") == [3]
    machine.check_discovery("cline")
    machine.check_questions("a.txt")


def test_a_refusal_and_an_error(machine, cline):
    machine.play(call("run_commands", commands=["ls"]), {"status": 400})
    cline("--auto-approve", "false", "do the work", code=1)

    assert imported(machine, 1)["errors"] == 1
    assert results(machine, "status") == ["denied"]
    assert results(machine, "decided_by") == []


def test_a_subagent_and_a_teammate(machine, cline):
    machine.play(
        call("spawn_agent", systemPrompt="Help.", task="look around"),
        call("run_commands", commands=["ls"]),
        {"text": "nothing here"},
        call("team_spawn_teammate", agentId="mate", rolePrompt="Help."),
        call("team_run_task", agentId="mate", task="look again"),
        {"text": "still nothing"},
        {"text": "done"},
    )
    cline("--plan", "do the work")

    agents = imported(machine, 7)["agents"]
    assert (agents["by_type"], agents["succeeded"]) == ({"subagent": 1, "teammate": 1}, 2)
    assert len(machine.steps("task_assigned")) == 3
