"""Codex and Claude Code, recorded by hook, then judged, forked and resumed."""

import json
import os
from pathlib import Path

import pytest
from drive import calls, play, shell, start, tool_form

GOOD = "echo GOOD_STEP > made.sh; chmod +x made.sh; rm old.txt; echo x > cache.log"
BAD = "echo BAD_STEP > made.sh; echo BAD_STEP > later.txt; cat absent.txt"
PATCH = "*** Begin Patch\n*** Update File: calc.py\n@@\n-x = 1\n+x = 2\n*** End Patch\n"


def work(project, client):
    """An edit, a good command, and a bad one; with the options that choose a form of tools."""
    calc = {"file_path": str(project.folder / "calc.py")}
    edit = calc | {"old_string": "x = 1", "new_string": "x = 2"}
    replies = {
        "claude-code": [{"tool": "Read", "input": calc}, {"tool": "Edit", "input": edit}],
        "codex": [{"tool": "apply_patch", "input": PATCH}],
        "codex with scripts": [
            {"tool": "exec", "input": f"text(await tools.apply_patch({json.dumps(PATCH)}))"}
        ],
    }[client]
    replies += [shell(client, GOOD), shell(client, BAD), {"text": "BAD_ANSWER"}]
    return replies, tool_form(client)


def transcripts(project):
    return {it: it.read_bytes() for it in Path(project.env["HOME"]).glob(".c*/*s/**/*.jsonl")}


@pytest.mark.parametrize("client", ["claude-code", "codex", "codex with scripts"])
def test_it_is_recorded_forked_and_resumed(project, model, client):
    name = client.split()[0]
    for file, text in {"calc.py": "x = 1\n", "old.txt": "old", ".gitignore": "*.log"}.items():
        project.write(file, text)
    project.agentlog("hook", "install", name, "--content")
    replies, options = work(project, client)
    # A real model takes a moment, in which the recorder reads the files.
    play(model, *({**it, "delay": 0.4} for it in replies))
    start(project, name, "FIRST_PROMPT", *options)

    metrics = project.json("metrics")
    assert (metrics["tools"]["total_calls"], metrics["llm_calls"]) == (
        len(replies) - 1,
        len(replies),
    )
    assert (metrics["tokens"]["output"], metrics["status"]) == (20 * len(replies), "completed")
    parent = metrics["session_id"]
    assert "- Status: COMPLETED" in project.read(f".agentlog/sessions/{parent}/summary.md")
    originals = transcripts(project)
    assert project.json("import", *originals)["sessions"][0]["new_steps"] == 0
    assert project.json("metrics") == metrics

    *_, good, bad = calls(project)
    project.agentlog("judge", bad["hash"], "failed")
    project.agentlog("judge", good["hash"], "trusted", "--upstream")
    again = project.folder.parent / "again é"
    forked = project.json("fork", good["hash"], "--checkout", str(again))
    files = {it.name: it.read_text() for it in again.iterdir() if it.is_file()}
    assert files == {"calc.py": "x = 2\n", "made.sh": "GOOD_STEP\n", ".gitignore": "*.log"}
    assert os.access(again / "made.sh", os.X_OK)
    assert forked["checkout"]["left_out"] == forked["checkout"]["doubtful"] == []

    play(model, shell(client, "echo NEW > new.txt") | {"delay": 0.4}, {"text": "mended"})
    start(project, name, "SECOND_PROMPT", *options, *forked["resume"]["command"][1:], folder=again)
    request = json.dumps(model.requests[0])
    places = [request.index(it) for it in ("FIRST_PROMPT", "x = 2", "GOOD_STEP", "SECOND_PROMPT")]
    assert places == sorted(places)
    assert "BAD_" not in request
    assert json.dumps(str(again))[1:-1] in request
    assert (again / "new.txt").exists() and not (project.folder / "new.txt").exists()

    metrics = project.json("metrics")
    assert metrics["session_id"] == forked["session_id"]
    assert (metrics["own"]["tools"]["total_calls"], metrics["own"]["llm_calls"]) == (1, 2)
    assert metrics["inherited"]["llm_calls"] == len(replies)
    assert len(project.agentlog("sessions", "--json").stdout.split('"head"')) == 3
    project.agentlog("judge", good["hash"], "failed")
    assert project.json("status", "--steps")["steps"][-1]["state"] == "tainted"
    assert originals.items() <= transcripts(project).items()
    assert "warning" not in project.agentlog("status").stderr
    project.agentlog("verify")


@pytest.mark.parametrize("options", [[], ["--no-session-persistence"]])
def test_claude_codes_subagents_and_its_failed_and_denied_calls_are_recorded(
    project, model, options
):
    project.write("calc.py", "x = 1\n")
    project.agentlog("hook", "install", "claude-code")
    task = {"description": "look", "prompt": "SUBTASK", "subagent_type": "general-purpose"}
    play(
        model,
        {"tool": "Bash", "input": {"command": "cat absent.txt"}},
        {"tool": "Bash", "input": {"command": "rm calc.py"}},
        {"tool": "Agent", "input": task | {"run_in_background": False}},
        {"tool": "Read", "input": {"file_path": str(project.folder / "calc.py")}},
        {"text": "found"},
        {"text": "done"},
    )
    start(project, "claude-code", "go", "--disallowedTools", "Bash(rm:*)", *options)
    metrics = project.json("metrics")
    assert metrics["tools"] == {
        "total_calls": 4,
        "failed": 2,
        "by_tool": {"Agent": 1, "Bash": 2, "Read": 1},
    }
    assert metrics["agents"]["by_type"] == {"general-purpose": 1}
    assert metrics["llm_calls"] == (None if options else 6)
    timeline = project.agentlog("replay", "--all").stdout
    assert options or "· denied" in timeline
    [read] = [it for it in calls(project) if it["data"]["tool_name"] == "Read"]
    project.agentlog("judge", read["hash"], "failed")
    status = project.agentlog("status", "--steps", "--json")
    assert json.loads(status.stdout)["steps"][-1]["state"] == "tainted"
    assert ("kept no transcript" in status.stderr) if options else status.stderr == ""


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_an_imported_session_is_resumed_too(project, model, client):
    project.write("calc.py", "x = 1\n")
    replies, options = work(project, client)
    play(model, *replies)
    start(project, client, "FIRST_PROMPT", *options)
    project.agentlog("import", "--content", *transcripts(project))
    edit = calls(project)[-3]
    again = project.folder.parent / "again"
    forked = project.json("fork", edit["hash"], "--force", "--checkout", str(again))
    if client == "claude-code":
        assert (again / "calc.py").read_text() == "x = 2\n"
    else:
        # A patch does not hold the rest of its file.
        assert [Path(it["path"]).name for it in forked["checkout"]["left_out"]] == ["calc.py"]
    play(model, {"text": "mended"})
    start(
        project, client, "SECOND_PROMPT", *options, *forked["resume"]["command"][1:], folder=again
    )
    request = json.dumps(model.requests[0])
    assert "x = 2" in request and "_STEP" not in request
    assert project.json("metrics")["own"]["llm_calls"] == 1
