"""An agent's calls, the code that they ran and the files between them, as one graph."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from claude import Claude
from project import BINARY, PYTHON

PIPELINE = """\
import json

def load():
    return [1200.5, 830.25, -410.0]

def clean(rows):
    return [abs(row) for row in rows]

def total(rows):
    with open("total.json", "w") as file:
        json.dump({"total": sum(rows)}, file)

def stamp():
    with open("stamp.txt", "w") as file:
        file.write("build k7-delta")

total(clean(load()))
stamp()
"""


def agent_in(project, *flags, session="live"):
    project.env["PATH"] = os.pathsep.join([os.path.dirname(PYTHON), project.env["PATH"]])
    project.agentlog("hook", "install", "claude-code", *flags)
    agent = Claude(project, session)
    # Two transcripts with the same ids would be one conversation.
    agent.numbers = itertools.count(1 if session == "live" else 1000)
    agent.start()
    agent.prompt("Add up the sales, and report")
    return agent


def reaches(project, *words):
    steps = project.json("status", "--steps", *words)["steps"]
    return {it["hash"]: it.get("reach") or it["state"] for it in steps}


def tell_story(agent, command):
    agent.write_file("source", "pipeline.py", PIPELINE)
    agent.run("run", command)
    agent.read_file("read", "total.json")
    agent.write_file("notes", "NOTES.md", "Water the plants.\n")
    agent.write_file("report", "report.md", "Sales came to 2,440.75.\n")
    agent.run("stamp", "cat stamp.txt")


@pytest.mark.parametrize("content", [["--content"], []])
@pytest.mark.parametrize(
    ("flags", "command"),
    [
        ([], f"{BINARY} run pipeline.py"),
        ([], f"{BINARY} run -- sh -c 'python3 pipeline.py'"),
        (["--scan"], "python3 pipeline.py"),
        (["--scan"], "cd . && timeout 60 python3 -u pipeline.py 2>&1 | tail -n 3"),
        (["--scan"], f"{BINARY} run pipeline.py"),
    ],
)
def test_a_fault_in_a_function_reaches_the_report(project, flags, command, content):
    agent = agent_in(project, *flags, *content)
    tell_story(agent, command)
    assert [it["session_id"] for it in project.json("sessions")["sessions"]] == ["live"]
    project.agentlog("judge", "clean", "failed")
    found = reaches(project)
    calls = ("source", "run", "read", "notes", "report", "stamp")
    assert [found[agent.step(it)] for it in calls] == [
        *("unreviewed", "used", "used"),
        *("seen", "used", "seen"),
    ]
    why = project.json("why", str(project.folder / "report.md"))["producer"]
    assert [it["name"] for it in why["path"]] == ["Read", "total", "clean"]
    assert [it["evidence"] for it in why["path"]] == ["text", "file", "value"]
    assert why["path"][0]["detail"] == ("2,440.75" if content else None)
    assert [it["hash"] for it in why["cause_from"]] == [agent.step("source")]
    assert project.json("why", "total.json")["producer"]["name"] == "total"
    [call] = [it for it in project.json("graph")["nodes"] if it["hash"] == agent.step("run")]
    assert call["folded"] >= 4 and bool(call["label"]) == bool(content)
    assert project.json("import", str(agent.transcript))["sessions"][0]["new_steps"] == 0
    assert "warning" not in project.agentlog("status").stderr
    project.agentlog("verify")


@pytest.mark.parametrize("fault", ["source", "run"])
def test_a_fault_in_the_source_or_the_call_reaches_the_report_too(project, fault):
    agent = agent_in(project, "--scan")
    tell_story(agent, "python3 pipeline.py")
    project.agentlog("judge", agent.step(fault), "failed")
    found = reaches(project)
    assert [found[agent.step(it)] for it in ("report", "notes")] == ["used", "seen"]
    assert project.json("why", agent.step("report"))["path"][-1]["hash"] == agent.step(fault)


def test_the_graph_gives_the_path_from_a_fault_to_a_result(project):
    agent = agent_in(project, "--scan", "--content")
    tell_story(agent, "python3 pipeline.py")
    ends = ("--from", agent.step("source"), "--to", "report.md")
    names = [it["name"] for it in project.json("graph", *ends)["nodes"]]
    assert names == ["Write", "load", "clean", "total", "Read", "Write"]
    for form in ("text", "dot", "mermaid"):
        drawn = project.agentlog("graph", *ends, "--format", form).stdout
        assert "2,440.75" in drawn and "report.md" in drawn and "NOTES" not in drawn
    assert "stamp" not in [it["name"] for it in project.json("graph", "--to", "report.md")["nodes"]]
    refused = project.agentlog("graph", "--from", "report.md", "--to", "clean", code=1)
    assert "no path" in refused.stderr


def test_scanning_changes_nothing_that_the_agent_sees(project):
    project.write(
        "look.py",
        """
        import os, sys
        def look():
            print(sys.argv, os.environ.get("LD_PRELOAD"), os.getpid() == int(sys.argv[1]), input())
            sys.exit("no more")
        look()
        """,
    )
    command = "echo hi | sh -c 'exec python3 look.py $$' | sed 's/[0-9]//g'; python3 -c 'print(1)'"
    plain = subprocess.run(
        ["bash", "-c", command],
        cwd=project.folder,
        env=project.env | {"PATH": os.pathsep.join([os.path.dirname(PYTHON), project.env["PATH"]])},
        capture_output=True,
        text=True,
    )
    scanned = agent_in(project, "--scan").run("run", command)
    assert (scanned.stdout, scanned.stderr) == (plain.stdout, plain.stderr)
    [end] = [it["data"] for it in project.events() if it["event"] == "run_finished"]
    assert end["exit_code"] == 1
    assert b"no more" not in project.stored_bytes()


def test_two_agents_in_one_project_do_not_mix_and_the_current_session_stays(project):
    first, second = agent_in(project, "--scan"), agent_in(project, "--scan", session="other")
    for agent, name in ((first, "one"), (second, "two")):
        agent.write_file("w", f"{name}.py", f"def {name}():\n    return 1\n{name}()\n")
    current = project.json("status")["session_id"]
    started = [first.begin("c", "python3 one.py"), second.begin("c", "python3 two.py")]
    for agent, process in zip((first, second), started, strict=True):
        agent.end("c", process)
    assert project.json("status")["session_id"] == current
    for session, name in (("live", "one"), ("other", "two")):
        nodes = project.json("graph", "--depth", "2", "-s", session)["nodes"]
        assert [it["name"] for it in nodes if it["parent"]] == [name]


def test_calls_that_run_side_by_side_each_get_their_own_run(project):
    agent = agent_in(project, "--scan")
    for name in ("one", "two"):
        project.write(f"{name}.py", f"def {name}():\n    return 1\n{name}()\n")
    commands = {name: f"sleep 0.3; python3 {name}.py" for name in ("one", "two")}
    agent.ask(*((name, "Bash", {"command": command}) for name, command in commands.items()))
    started = {name: agent.start_command(name, command) for name, command in commands.items()}
    for process in started.values():
        process.wait()
    for name, process in started.items():
        agent.end(name, process)
    nodes = project.json("graph", "--depth", "2")["nodes"]
    parents = {it["name"]: it["parent"] for it in nodes if it["parent"]}
    assert parents == {name: agent.step(name) for name in started}


def test_a_run_in_the_background_reaches_the_call_that_shows_its_output(project):
    agent = agent_in(project, "--scan")
    project.write("slow.py", "def slow():\n    return 1\nslow()\n")
    process = agent.begin("start", "while [ ! -e go ]; do sleep 0.05; done; python3 slow.py")
    agent.answer("start", "Bash", "Running in the background")
    agent.wait()
    project.write("go", "")
    process.communicate()
    agent.ask(("look", "BashOutput", {"bash_id": "1"}))
    agent.answer("look", "BashOutput", "found zx-81220")
    agent.write_file("report", "report.md", "It is zx-81220")
    project.agentlog("judge", "slow", "failed")
    assert reaches(project)[agent.step("report")] == "used"


def test_a_call_that_never_ends_is_in_the_log_and_an_import_adds_its_step(project):
    agent = agent_in(project)
    agent.begin("build", "make nothing").communicate()
    agent.wait()
    [started] = [it for it in project.events() if it["event"] == "agentlog.call_started"]
    assert started["data"]["call_id"] == "build"
    project.agentlog("import", str(agent.transcript))
    assert project.json("metrics")["tools"]["total_calls"] == 1


def git(project, *words, folder=None):
    words = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
    options = {"cwd": folder or project.folder, "env": project.env, "check": True}
    return subprocess.run(words, capture_output=True, text=True, **options).stdout.strip()


LINES = "".join(f"line {word}\n" for word in "abcdefghijkl")


@pytest.fixture(params=["hooks", "import"])
def edited(project, request):
    """An agent whose edit `bad` is contained, and whose later edits are trusted."""
    project.write("shared.txt", LINES)
    project.write("untouched.txt", "as committed\n")
    project.write(".gitignore", ".agentlog\n.claude\n")
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "commit", "-qm", "start")
    if request.param == "hooks":
        agent = agent_in(project, "--content")
    else:
        agent = Claude(project)
        agent.prompt("Tidy up")
    agent.write_file("good", "good.txt", "fine\n")
    agent.ask(("fault", "WebFetch", {"url": "http://localhost/"}))
    agent.answer("fault", "Read", "The port is qq-40417")
    agent.edit_file("bad", "shared.txt", "line a", "qq-40417")
    agent.write_file("bad new", "client.txt", "qq-40417\n")
    agent.write_file("later", "later.txt", "unrelated\n")
    if request.param == "import":
        project.agentlog("import", "--content", str(agent.transcript))
    return agent


def test_later_trusted_work_is_kept_without_the_fault(project, edited):
    project.agentlog("judge", edited.step("fault"), "failed", "--contained")
    project.agentlog("judge", edited.step("later"), "trusted", "--upstream")
    report, files = edited.check_out("good", "--keep-trusted")
    wanted = {"good.txt": b"fine\n", "later.txt": b"unrelated\n", "shared.txt": LINES.encode()}
    assert {name: files.get(name) for name in [*wanted, "client.txt"]} == wanted | {
        "client.txt": None
    }
    assert edited.step("later") in report["kept"] and edited.step("bad") in report["redo"]
    assert report["spread"][0]["used_by"][0]["detail"] == "qq-40417"
    assert "qq-40417" not in Path(report["resume"]["transcript"]).read_text()


def test_a_trusted_change_is_merged_where_it_can_be_and_is_named_where_not(project):
    project.write("shared.txt", LINES)
    for name, letter in (("far", "l"), ("near", "b")):
        project.write(f"{name}.sh", f"sed -i 's/line {letter}/{name}/' *.txt\n")
    agent = agent_in(project, "--content")
    agent.write_file("good", "good.md", "fine\n")
    agent.edit_file("bad", "shared.txt", "line a", "wrong")
    agent.run("far", "sh far.sh")
    agent.run("near", "sh near.sh")
    project.agentlog("judge", agent.step("bad"), "failed", "--contained")
    project.agentlog("judge", agent.step("near"), "trusted", "--upstream")
    report, files = agent.check_out("good", "--keep-trusted")
    assert files["shared.txt"].decode() == LINES.replace("line l", "far")
    conflict = {"path": str(project.folder / "shared.txt"), "step": agent.step("near")}
    assert report["checkout"]["conflicts"] == [conflict]

    # A fork of that fork does not bring the fault back.
    again = project.folder.parent / "again"
    project.agentlog("fork", agent.step("far"), "-s", report["session_id"], "--checkout", again)
    assert (again / "shared.txt").read_bytes() == files["shared.txt"]


def test_a_worktree_has_the_committed_files_that_hooks_do_not_keep(project):
    for name, text in {
        ".gitignore": ".agentlog\n.claude\n*.lock\n",
        "a.lock": "",
        "a.pem": "",
    }.items():
        project.write(name, text)
    (project.folder / "link").symlink_to("a.lock")
    git(project, "init", "-q")
    git(project, "add", "-f", ".gitignore", "a.lock", "a.pem", "link")
    git(project, "commit", "-qm", "start")
    agent, tree = agent_in(project, "--content"), project.folder.parent / "tree"
    agent.write_file("good", "good.txt", "fine\n")
    project.agentlog("fork", agent.step("good"), "--force", "--checkout", tree, "--worktree")
    assert git(project, "status", "--short", folder=tree) == "?? good.txt"


def test_a_checkout_names_its_commit_and_can_be_a_worktree(project, edited):
    commit = git(project, "rev-parse", "HEAD")
    fork = ("fork", edited.step("good"), "--force", "-s", "live", "--checkout")
    plain, tree = project.folder.parent / "plain", project.folder.parent / "tree"
    said = project.agentlog(*fork, str(plain)).stdout
    assert "has no .git" in said and commit in said and "--worktree" in said
    assert project.json(*fork, str(tree), "--worktree")["checkout"]["commit"] == commit
    assert git(project, "rev-parse", "HEAD", folder=tree) == commit
    assert git(project, "status", "--short", folder=tree) == "?? good.txt"


def test_a_worktree_without_a_repository_is_refused_before_the_fork(project):
    agent = agent_in(project, "--content")
    agent.write_file("good", "good.txt", "fine\n")
    project.env["GIT_CEILING_DIRECTORIES"] = str(project.folder.parent)
    words = ("fork", agent.step("good"), "--force", "--checkout", "../out", "--worktree")
    assert "leave out --worktree" in project.agentlog(*words, code=1).stderr
    assert len(project.json("sessions")["sessions"]) == 1


def test_every_answer_leads_with_what_used_the_fault(project, edited):
    project.agentlog("judge", edited.step("fault"), "failed")
    bad, later = edited.step("bad"), edited.step("later")
    for words in (
        ["status"],
        ["why", edited.step("fault")],
        ["context"],
        ["export", "report", "--content"],
    ):
        said = project.agentlog(*words).stdout
        assert "qq-40417" in said and bad[:12] in said and "no sign of use" in said, words
    assert "qq-40417" not in project.agentlog("export", "report").stdout
    assert "no sign of use" in project.agentlog("why", later).stdout
    activities = json.loads(project.agentlog("export", "prov").stdout)["activity"]
    assert [activities[f"event:{it}"]["agentlog:reach"] for it in (bad, later)] == ["used", "seen"]
    assert f"used_text:{edited.step('fault')}" in project.agentlog("export", "csv").stdout


def states(project, *words):
    return {it["hash"]: it["state"] for it in project.json("status", "--steps", *words)["steps"]}


def test_a_judge_with_a_key_has_to_sign_a_containment(project, edited):
    key = project.agentlog("key", "new", "audit").stdout.split()
    [key] = [word for word in key if word.startswith("audit+")]
    project.write(".agentlog/config.toml", f'[policy]\njudges = ["{key}"]\n')
    words, later = ["judge", edited.step("fault"), "failed", "--contained"], edited.step("later")
    project.agentlog(*words, "--by", "audit", code=1)
    assert "failed" not in states(project).values()
    project.agentlog(*words, "--key", "audit.key")
    assert [states(project)[it] for it in (edited.step("bad"), later)] == ["tainted", "unreviewed"]


def test_a_fork_loses_a_containment_that_its_parent_takes_back(project, edited):
    fault, later = edited.step("fault"), edited.step("later")
    project.agentlog("judge", fault, "failed", "--contained")
    project.agentlog("judge", later, "trusted", "--upstream")
    fork = project.json("fork", later)["session_id"]
    assert states(project, "-s", fork)[later] == "trusted"
    project.agentlog("judge", fault, "failed", "-s", edited.session)
    assert states(project, "-s", fork)[later] == "tainted"


def test_an_agent_can_contain_a_fault_through_mcp(project, edited):
    arguments = {"step": edited.step("fault"), "verdict": "failed", "contained": True}
    calls = [{"name": "judge", "arguments": arguments}, {"name": "status", "arguments": {}}]
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}}
    meta = {"_meta": {f"io.modelcontextprotocol/{name}": it for name, it in meta.items()}}
    for call in calls:
        line = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call | meta}
        said = project.agentlog("mcp", input=json.dumps(line) + "\n").stdout
    assert "qq-40417" in said
    assert states(project)[edited.step("later")] == "unreviewed"


def test_a_use_that_the_parent_learns_of_later_reaches_a_fork(project, edited):
    fault, later = edited.step("fault"), edited.step("later")
    project.agentlog("judge", fault, "failed", "--contained")
    project.agentlog("judge", later, "trusted", "--upstream")
    fork = project.json("fork", edited.step("good"), "--keep-trusted")["session_id"]
    line = {"event": "step_amended", "data": {"subject": later, "used_steps": [{"step": fault}]}}
    project.agentlog("append", "-s", edited.session, input=json.dumps(line))
    assert states(project, "-s", fork)[later] != "trusted"


def test_a_run_that_begins_before_its_call_is_written_down_joins_it(project):
    agent = agent_in(project, "--scan")
    agent.write_file("source", "pipeline.py", PIPELINE)
    process = agent.start_command("run", "python3 pipeline.py")
    process.wait()
    agent.ask(("run", "Bash", {"command": "python3 pipeline.py"}))
    agent.end("run", process)
    project.agentlog("judge", "clean", "failed")
    assert reaches(project)[agent.step("run")] == "used"
