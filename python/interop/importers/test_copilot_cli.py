"""GitHub Copilot CLI's sessions, as the real client writes them."""

import platform

import pytest
from installed import tokens_of


@pytest.fixture
def copilot(machine):
    processor = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    program = machine.package(f"@github/copilot-linux-{processor}/copilot")
    env = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": machine.model.url + "/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "scripted",
    }
    return lambda *words, code=0: machine.run(program, *words, env=env, code=code)


def use(tool, **arguments):
    return {"tool": tool, "input": arguments}


def test_a_session_that_is_resumed(machine, copilot):
    path = str(machine.project.folder / "a.txt")
    machine.play(
        use("create", path=path, file_text="one\n"),
        use("edit", path=path, old_str="one", new_str="two"),
        use("bash", command="exit 3", description="fail"),
        use("bash", command="rm a.txt", description="remove"),
        use("task", agent_type="general-purpose", name="reader", description="read", prompt="Read"),
        use("view", path=path),
        {"text": "It says two."},
        {"text": "Done."},
    )
    copilot("-p", "Make a file", "--allow-all-tools", "--deny-tool", "shell(rm)")
    [transcript] = machine.home.glob(".copilot/session-state/*/events.jsonl")
    assert tokens_of(8).items() <= machine.import_all(transcript)["tokens"].items()

    machine.play(use("bash", command="mkdir b", description="make"), {"status": 400})
    copilot("-p", "Go on", "--continue", code=1)
    metrics = machine.import_all(transcript)

    assert machine.project.read("a.txt") == "two\n"
    assert metrics["llm_calls"] == 9
    assert tokens_of(9).items() <= metrics["tokens"].items()
    prompts = machine.steps("task_assigned")
    assert [(machine.project.cat(it, "prompt"), "agent_id" in it["data"]) for it in prompts] == [
        ("Make a file", False),
        ("Read", True),
        ("Go on", False),
    ]
    fields = ("tool_name", "success", "exit_code", "status", "decided_by")
    assert [tuple(map(it["data"].get, fields)) for it in machine.steps("tool_called")] == [
        ("create", True, None, None, None),
        ("edit", True, None, None, None),
        ("bash", False, 3, None, None),
        ("bash", False, None, "denied", "rule"),
        ("task", True, None, None, None),
        ("view", True, None, None, None),
        ("bash", False, None, "denied", "mode"),
    ]
    assert [it["data"]["status"] for it in machine.steps("result_received")] == ["completed"]
    assert [it["data"]["error_type"] for it in machine.steps("error_occurred")] == ["api_error"]
    assert machine.steps("agentlog.gap") == []
    machine.check_discovery("copilot-cli")
    machine.check_questions("a.txt")
