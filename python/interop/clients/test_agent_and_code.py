"""Codex and Claude Code write a script, run it and report its result, all in one session."""

import json

import pytest
from drive import calls, play, read, shell, start, tool_form, write

from test_one_map import PIPELINE

CLIENTS = ["claude-code", "codex", "codex with scripts"]


def tell_story(project, model, client, command, **options):
    """Returns the calls, by what each is for."""
    replies = {
        "source": write(client, project.folder / "pipeline.py", PIPELINE),
        "run": shell(client, command),
        "read": read(client, project.folder / "total.json"),
        "notes": write(client, project.folder / "NOTES.md", "Water the plants.\n"),
        "report": write(client, project.folder / "report.md", "Sales came to 2,440.75.\n"),
    }
    # A real model takes a moment, in which the recorder reads the files.
    play(model, *({**it, "delay": 0.4} for it in replies.values()), {"text": "Done."})
    start(project, client.split()[0], "Add up the sales", *tool_form(client), **options)
    return dict(zip(replies, (it["hash"] for it in calls(project)), strict=True))


def check_story(project, steps):
    assert len(project.json("sessions")["sessions"]) == 1
    project.agentlog("judge", "clean", "failed")
    assert project.json("why", steps["run"])["path"][0]["edge"] == "part"
    report = project.json("why", str(project.folder / "report.md"))["producer"]
    assert (report["hash"], report["state"], report["reach"]) == (
        steps["report"],
        "tainted",
        "used",
    )
    assert [it["name"] for it in report["path"]][1:] == ["total", "clean"]
    assert [it["hash"] for it in report["cause_from"]] == [steps["source"]]
    notes = project.json("why", str(project.folder / "NOTES.md"))["producer"]
    assert (notes["state"], notes["reach"]) == ("tainted", "seen")
    assert "warning" not in project.agentlog("status").stderr
    project.agentlog("verify")


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("flags", "command"),
    [
        (["--scan", "--content"], "python pipeline.py"),
        (["--scan"], "cd . && python pipeline.py 2>&1 | head -n 5"),
        (["--content"], "agentlog run pipeline.py"),
    ],
)
def test_a_fault_in_a_function_reaches_the_report(project, model, client, flags, command):
    project.agentlog("hook", "install", client.split()[0], *flags)
    check_story(project, tell_story(project, model, client, command))


@pytest.mark.parametrize("command", ["python pipeline.py", "agentlog run -- python pipeline.py"])
def test_it_works_in_codexs_sandbox(project, model, command):
    project.agentlog("hook", "install", "codex", "--scan", "--content")
    check_story(project, tell_story(project, model, "codex", command, sandbox="workspace-write"))


@pytest.mark.parametrize(
    ("client", "sandbox"),
    [("claude-code", ""), ("codex", "danger-full-access"), ("codex", "read-only")],
)
def test_the_model_is_told_the_same_with_and_without_scanning(project, model, client, sandbox):
    project.write("loud.py", "import sys\ndef f():\n    print(sys.argv)\n    1 / 0\nf()\n")
    told = []
    for flags in ([], ["--scan"]):
        project.agentlog("hook", "install", client, *flags)
        play(model, shell(client, "echo START; python loud.py a 2>&1; env | grep ^LD_; echo END"))
        start(project, client, "Run it", *tool_form(client), sandbox=sandbox)
        told.append(json.dumps(model.requests[-1]).rpartition("START")[2].partition("END")[0])
    assert told[0] == told[1] and "ZeroDivisionError" in told[0]
    assert ("f" in project.states()) == (sandbox != "read-only")
    project.agentlog("hook", "uninstall", client)
    assert sorted(it.name for it in project.folder.iterdir()) == [".agentlog", "loud.py"]


def test_the_run_of_a_subagent_is_a_part_of_its_call(project, model):
    project.write("pipeline.py", PIPELINE)
    project.agentlog("hook", "install", "claude-code", "--scan")
    task = {"description": "sum", "prompt": "Run it", "subagent_type": "general-purpose"}
    play(
        model,
        {"tool": "Agent", "input": task | {"run_in_background": False}},
        shell("claude-code", "python pipeline.py && cat total.json"),
        {"text": "It is 2440.75"},
        write("claude-code", project.folder / "report.md", "Sales: 2440.75\n"),
    )
    start(project, "claude-code", "Add up the sales")
    project.agentlog("judge", "clean", "failed")
    report = project.json("why", str(project.folder / "report.md"))["producer"]
    assert (report["reach"], report["path"][-2]["name"]) == ("used", "Bash")
    assert project.json("show", report["path"][-2]["hash"])["event"]["data"]["agent_id"]
