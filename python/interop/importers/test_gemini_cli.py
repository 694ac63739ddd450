"""Gemini CLI writes a session, and its import says what happened."""

import json

import pytest
from installed import tokens_of

MODEL = "gemini-2.5-flash"


@pytest.fixture
def gemini(machine):
    """Runs Gemini CLI on one prompt. Its folder is not in the home, but where its variable says."""
    folder = machine.home / "moved/.gemini"
    folder.mkdir(parents=True)
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    machine.project.env["GEMINI_CLI_HOME"] = str(folder.parent)
    env = {
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_API_KEY": "dummy",
        "GOOGLE_GEMINI_BASE_URL": machine.model.url,
    }
    program = machine.package("@google/gemini-cli/bundle/gemini.js")

    def run(prompt, *words, code=0, **more_settings):
        (folder / "settings.json").write_text(json.dumps(settings | more_settings))
        return machine.run("node", program, "-m", MODEL, "-p", prompt, *words, env=env, code=code)

    return run


def import_session(machine):
    [transcript] = machine.home.glob("moved/.gemini/tmp/*/chats/session-*")
    return machine.import_all(transcript)


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


def outcomes(machine):
    """Each call's tool, and its status or else whether it succeeded."""
    calls = {it["hash"]: dict(it["data"]) for it in machine.steps("tool_called")}
    for amendment in machine.steps("step_amended"):
        calls.get(amendment["data"]["subject"], {}).update(amendment["data"])
    return [(it["tool_name"], it.get("status", it.get("success"))) for it in calls.values()]


def check_model_calls(metrics, count):
    assert metrics["llm_calls"] == count
    assert {name: metrics["tokens"][name] for name in tokens_of(count)} == tokens_of(count)


def test_files_commands_and_a_resumed_session(machine, gemini):
    machine.play(
        call("write_file", file_path="a.txt", content="one\n"),
        call("replace", file_path="a.txt", instruction="x", old_string="one", new_string="two"),
        call("read_file", file_path="a.txt"),
        call("grep_search", pattern="two"),
        call("run_shell_command", command="cat a.txt; exit 3"),
        call("read_file", file_path="absent.txt"),
        {"text": "done"},
    )
    gemini("make a file", "--yolo")
    assert machine.project.read("a.txt") == "two\n"
    check_model_calls(import_session(machine), 7)

    machine.play(call("run_shell_command", command="echo 'Exit Code: 1'"), {"text": "again"})
    gemini("go on", "--yolo", "--resume", "latest")
    check_model_calls(import_session(machine), 9)
    prompts = machine.steps("task_assigned")
    assert [machine.project.cat(it, "prompt") for it in prompts] == ["make a file", "go on"]
    assert outcomes(machine) == [
        ("write_file", True),
        ("replace", True),
        ("read_file", True),
        ("grep_search", True),
        ("run_shell_command", False),
        ("read_file", False),
        ("run_shell_command", True),
    ]
    machine.check_discovery("gemini-cli")
    machine.check_questions("a.txt")


def test_a_refusal_and_an_error_of_the_api(machine, gemini):
    rule = 'toolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"\npriority = 900'
    (machine.home / "rules.toml").write_text(f"[[rule]]\n{rule}\n")
    machine.play(call("run_shell_command", command="rm a.txt"), {"text": "refused"})
    gemini("remove it", "--yolo", "--policy", machine.home / "rules.toml")
    machine.play({"status": 400})
    gemini("fail", "--resume", "latest", code=None)
    machine.play({"text": "fine"})
    gemini("try again", "--resume", "latest")
    check_model_calls(import_session(machine), 3)
    assert outcomes(machine) == [("run_shell_command", "denied")]
    assert [it["data"].get("rewind") for it in machine.steps("task_assigned")] == [None] * 3


def test_a_subagent(machine, gemini):
    machine.play(
        call("invoke_agent", agent_name="generalist", prompt="write b.txt"),
        call("write_file", file_path="b.txt", content="b\n"),
        call("complete_task", result={"response": "written"}),
        {"text": "done"},
    )
    gemini("delegate", "--yolo")
    check_model_calls(import_session(machine), 4)
    assert outcomes(machine) == [
        ("invoke_agent", True),
        ("write_file", True),
        ("complete_task", True),
    ]
    [spawned] = machine.steps("agent_spawned")
    assert spawned["data"]["agent_type"] == "generalist"
    assert spawned["deps"] == [machine.steps("tool_called")[0]["hash"]]
    assert len(machine.steps("result_received")) == 1


def test_a_compression_counts_nothing_twice(machine, gemini):
    machine.play({"text": " ".join(map(str, range(3000)))})
    gemini("first")
    machine.play(call("run_shell_command", command="echo kept"), {"text": "short"})
    gemini("second", "--yolo", "--resume", "latest")
    summary = {"text": "<state_snapshot>two turns</state_snapshot>"}
    machine.play(summary, summary, {"text": "done"})
    gemini("third", "--resume", "latest", model={"compressionThreshold": 0.0001})
    # The client does not record the two calls that made the summary.
    check_model_calls(import_session(machine), 4)
    assert len(machine.steps("task_assigned")) == 3
    assert len(machine.steps("checkpoint_saved")) == 1
    assert outcomes(machine) == [("run_shell_command", True)]
