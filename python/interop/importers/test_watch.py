"""`import --discover --watch` runs beside a client, and ends with what one import gives."""

import contextlib
import json
import subprocess
import time

from test_claude_stream import call, claude, play_with_subagent
from test_gemini_cli import gemini  # noqa: F401
from test_opencode import OpenCode

from project import BINARY

#: A watch looks every second, and takes an agent to be idle after three.
SHORT, LONG = {"delay": 1.5}, {"delay": 4.5}
IMPORT = ["import", "--discover", "--content"]


def describe(project, store):
    """The one session in `store`: each step as its amendments leave it, its tokens and its gaps."""

    def read(*words):
        return project.agentlog("--store", store, *words).stdout

    steps, names, gaps = {}, {}, set()
    for event in map(json.loads, read("replay", "--all", "--json").splitlines()):
        kind, data = event["event"], event["data"]
        keys = data.pop("source_ids", None)
        if "deps" in event:
            # The key of a subagent's start depends on whether its call was known by then.
            name = names[event["hash"]] = data["agent_id"] if kind == "agent_spawned" else keys[0]
            follows = {names[it] for it in event["deps"]}
            step = steps[name] = {"kind": kind, "follows": follows, "uses": set()}
        elif kind == "step_amended":
            step = steps[names[data.pop("subject")]]
        else:
            if kind in ("agentlog.gap", "agentlog.unlinked"):
                gaps.add(json.dumps(data))
            elif kind == "agentlog.gap_filled":
                gaps.discard(json.dumps(data))
            continue
        step["uses"] |= {names[it["step"]] for it in data.pop("used_steps", [])}
        step |= data | {it: read("cat", event["hash"], it) for it in event.get("content", ())}
    return {"steps": steps, "gaps": gaps, "tokens": json.loads(read("metrics", "--json"))["tokens"]}


@contextlib.contextmanager
def watching(project):
    """Watches while the block runs a client with one subagent, and then compares the two stores."""
    watched, whole = (str(project.folder.with_name(it)) for it in ("watched", "whole"))
    words = [BINARY, "--store", watched, *IMPORT, "--watch", "--json"]
    options = {"cwd": project.folder, "env": project.env, "text": True}
    with subprocess.Popen(words, stdout=subprocess.PIPE, **options) as watch:
        try:
            yield
            project.agentlog("--store", whole, *IMPORT)
            expected = describe(project, whole)
            deadline = time.monotonic() + 40
            while (found := describe(project, watched)) != expected and time.monotonic() < deadline:
                time.sleep(1)
        finally:
            watch.terminate()
        reports = list(map(json.loads, watch.stdout))
    assert found == expected
    assert expected["gaps"] == set()
    assert [it["kind"] for it in expected["steps"].values()].count("agent_spawned") == 1
    assert sum(bool(it["sessions"]) for it in reports) >= 3


def test_claude_code_with_a_subagent_in_the_background(machine):
    file = str(machine.project.folder / "a.txt")
    task = {"description": "look", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
    replies = [
        call("Write", file_path=file, content="one\n") | SHORT,
        call("Agent", **task, run_in_background=True) | SHORT,
        call("Bash", command="sleep 2; cat missing") | SHORT,
        {"text": "waiting"},
        {"text": "done"} | SHORT,
    ]
    of_subagent = [call("Read", file_path=file) | SHORT, {"text": "it says one", "delay": 9}]
    play_with_subagent(machine, replies, of_subagent)
    with watching(machine.project):
        claude(machine, "run.jsonl", "--allowedTools", "Write,Agent,Bash")


def test_gemini_cli_with_a_subagent_and_a_resumed_session(machine, gemini):  # noqa: F811
    machine.play(
        call("write_file", file_path="a.txt", content="one\n") | SHORT,
        call("invoke_agent", agent_name="generalist", prompt="change a.txt") | SHORT,
        call("replace", file_path="a.txt", instruction="x", old_string="one", new_string="two"),
        call("run_shell_command", command="sleep 2; exit 3") | SHORT,
        call("complete_task", result={"response": "changed"}) | LONG,
        {"text": "done"} | SHORT,
    )
    with watching(machine.project):
        gemini("make a file", "--yolo")
        gemini("go on", "--resume", "latest")


def test_opencode_with_a_subagent(machine):
    machine.play(
        call("write", filePath="a.txt", content="one\n") | SHORT,
        call("task", description="look", prompt="Read a.txt.", subagent_type="general") | SHORT,
        call("read", filePath="a.txt") | SHORT,
        {"text": "It says one."} | LONG,
        call("bash", command="sleep 2; cat absent.txt") | SHORT,
        {"text": "Done."} | SHORT,
    )
    with watching(machine.project):
        OpenCode(machine).run("run", "begin")
