"""Aider, whose history is Markdown."""

import os

import pytest

HISTORY = ".aider.chat.history.md"


def block(path, old, new):
    return f"{path}\n```\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n```\n"


@pytest.fixture
def aider(machine):
    for words in ["init -q", "config user.name A", "config user.email a@example.com"]:
        machine.run("git", *words.split())
    machine.project.write("README", "start\n")
    machine.run("git", "add", "README")
    machine.run("git", "commit", "-qm", "start")
    env = {
        "OPENAI_API_KEY": "dummy",
        "OPENAI_API_BASE": f"{machine.model.url}/v1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    quiet = "analytics check-update show-model-warnings show-release-notes gitignore pretty"
    options = [f"--no-{name}" for name in quiet.split()] + ["--map-tokens", "0"]
    program = [os.environ["AGENTLOG_TEST_AIDER"], "--model", "openai/scripted", *options]
    return lambda *words, stdin="": machine.run(*program, *words, env=env, stdin=stdin)


def play(machine, *replies):
    """Has the model give these replies. The requests for commit messages are not streamed."""
    waiting = list(replies)
    machine.model.script = lambda request: (
        waiting.pop(0) if request.get("stream") and waiting else {"status": 400}
    )


def test_edits_commands_and_errors(machine, aider):
    play(
        machine,
        {"text": block("a.txt", "", "one\ntwo\n") + "```bash\nls\n```\n"},
        {"text": block("a.txt", "absent\n", "x\n")},
        {"text": block("a.txt", "two\n", "2\n")},
        {"text": block("b.txt", "", "no\n")},
    )
    typed = ["make it", "y", "y", "n", "change it", "/undo", "another", "n", "fail", "/exit"]
    aider("--edit-format", "diff", stdin="\n".join(typed) + "\n")
    assert machine.project.read("a.txt") == "one\ntwo\n"

    metrics = machine.import_all(HISTORY)
    assert len(machine.steps("task_assigned")) == 4
    assert (metrics["llm_calls"], metrics["errors"]) == (4, 1)
    assert metrics["tools"]["by_tool"] == {"edit": 4, "shell": 1, "undo": 1}
    ends = [
        it["data"].get("status", it["data"].get("success")) for it in machine.steps("tool_called")
    ]
    assert ends == [True, "returned", False, True, True, "denied"]
    # While it streams, Aider counts tokens by itself, so only its own figures can be compared.
    lines = machine.project.read(HISTORY).splitlines()
    received = [int(it.split()[4]) for it in lines if it.startswith("> Tokens: ")]
    assert [it["data"]["usage"]["output"] for it in machine.steps("llm_called")] == received


def test_a_new_file_and_an_edit_can_be_questioned(machine, aider):
    play(machine, {"text": block("a.txt", "", "one\n")}, {"text": block("a.txt", "one\n", "two\n")})
    aider("--edit-format", "diff", "--yes-always", stdin="make it\nchange it\n/exit\n")
    assert machine.project.read("a.txt") == "two\n"
    machine.import_all(HISTORY)
    machine.check_questions("a.txt")


def test_an_architect_and_its_editor(machine, aider):
    play(machine, {"text": "Say hello.\n\nBriefly."}, {"text": "README\n```\nhello\n```\n"})
    editor = ["--editor-model", "openai/editor", "--editor-edit-format", "editor-whole"]
    aider("--architect", *editor, "--yes-always", "--message", "greet", "README")
    assert machine.project.read("README") == "hello\n"

    metrics = machine.import_all(HISTORY)
    assert len(machine.steps("task_assigned")) == 1
    models = [it["data"]["model"] for it in machine.steps("llm_called")]
    assert models == ["openai/scripted", "openai/editor"]
    assert metrics["tools"]["by_tool"] == {"write": 1}
    machine.check_discovery("aider")
