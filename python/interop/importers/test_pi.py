"""Pi's sessions, as the real client writes them."""

import json

import pytest
from installed import tokens_of

PACKAGE = "@earendil-works/pi-coding-agent"

#: Refuses `rm`, and adds a command that goes back to before the last prompt, with a summary.
EXTENSION = """
export default function (pi) {
  pi.on("tool_call", (call) => (call.input.command?.startsWith("rm ") ? { block: true } : undefined));
  pi.registerCommand("back", {
    handler: async (_, context) => {
      const prompt = context.sessionManager.getBranch().findLast((it) => it.message?.role === "user");
      await context.navigateTree(prompt.id, { summarize: true });
    },
  });
}
"""


@pytest.fixture
def pi(machine):
    folder = machine.home / ".pi/agent"
    (folder / "agents").mkdir(parents=True)
    provider = {"baseUrl": machine.model.url + "/v1", "api": "openai-completions"}
    provider |= {"apiKey": "dummy", "models": [{"id": "scripted"}]}
    (folder / "models.json").write_text(json.dumps({"providers": {"local": provider}}))
    settings = {"defaultProvider": "local", "defaultModel": "scripted"}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "agents/reader.md").write_text("---\nname: reader\ndescription: Reads\n---\nRead.\n")
    (folder / "extension.js").write_text(EXTENSION)
    words = ["node", machine.package(f"{PACKAGE}/dist/bundle/cli.js"), "--print"]
    words += ["--extension", folder / "extension.js"]
    words += ["--extension", machine.package(f"{PACKAGE}/examples/extensions/subagent/index.ts")]
    return lambda *more, code=0: machine.run(*words, *more, env={"PI_OFFLINE": "1"}, code=code)


def use(tool, **arguments):
    return {"tool": tool, "input": arguments}


def prompts(machine):
    return [machine.project.cat(it, "prompt") for it in machine.steps("task_assigned")]


def test_a_session_that_is_resumed(machine, pi):
    sessions = machine.home / ".pi/agent/sessions"
    machine.play(
        use("write", path="a.txt", content="one\n"),
        use("edit", path="a.txt", edits=[{"oldText": "one", "newText": "two"}]),
        use("bash", command="exit 3"),
        use("bash", command="rm a.txt"),
        use("subagent", agent="reader", task="Read"),
        use("read", path="a.txt"),
        {"text": "It says two."},
        {"text": "Done."},
    )
    pi("Make a file")
    assert tokens_of(8).items() <= machine.import_all(sessions)["tokens"].items()

    machine.play({"status": 400})
    pi("--continue", "Go on", code=1)
    metrics = machine.import_all(sessions)

    assert machine.project.read("a.txt") == "two\n"
    assert metrics["llm_calls"] == 8
    assert tokens_of(8).items() <= metrics["tokens"].items()
    assert prompts(machine) == ["Make a file", "Task: Read", "Go on"]
    fields = ("tool_name", "success", "exit_code", "status")
    assert [tuple(map(it["data"].get, fields)) for it in machine.steps("tool_called")] == [
        ("write", True, None, None),
        ("edit", True, None, None),
        ("bash", False, 3, None),
        ("bash", False, None, "denied"),
        ("subagent", True, None, None),
        ("read", True, None, None),
    ]
    assert [it["data"]["agent_type"] for it in machine.steps("agent_spawned")] == ["reader"]
    assert [it["data"]["error_type"] for it in machine.steps("error_occurred")] == ["api_error"]
    assert machine.steps("agentlog.gap") == []
    machine.check_discovery("pi")
    machine.check_questions("a.txt")


def test_a_rewind_and_a_fork(machine, pi):
    sessions = machine.home / ".pi/agent/sessions"
    machine.play()
    pi("First", "Second", "/back", "Third")
    assert tokens_of(4).items() <= machine.import_all(sessions)["tokens"].items()
    rewinds = [it["data"].get("rewind") for it in machine.steps("task_assigned")]
    assert rewinds == [None, None, True]
    purposes = [it["data"].get("purpose") for it in machine.steps("llm_called")]
    assert purposes == [None, None, "branch_summary", None]

    [original] = sessions.glob("*/*.jsonl")
    pi("--fork", original, "Fourth")
    report = machine.project.json("import", "--content", str(sessions))
    [fork] = [it for it in report["sessions"] if it["new_events"]]
    assert original.stem.endswith(fork["parent"])
    assert tokens_of(5).items() <= machine.project.json("metrics", "--all")["tokens"].items()


def test_the_printed_events_and_the_session_are_the_same_steps(machine, pi):
    machine.play(use("bash", command="exit 3"), {"text": "It failed."})
    machine.project.write("printed.jsonl", pi("--mode", "json", "Run it").stdout)
    printed = machine.import_all("printed.jsonl")
    saved = machine.import_all(machine.home / ".pi/agent/sessions")
    for metrics in (printed, saved):
        assert tokens_of(2).items() <= metrics["tokens"].items()
        assert (metrics["tools"]["total_calls"], metrics["tools"]["failed"]) == (1, 1)
    assert prompts(machine) == ["Run it"]
    assert machine.steps("agentlog.gap") == []
