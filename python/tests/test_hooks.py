"""Recording by hook, and checking an agent's session out."""

import fcntl
import json
import os
import signal
import time
from pathlib import Path

import pytest

from claude import Claude

SETTINGS = {"claude-code": ".claude/settings.local.json", "codex": ".codex/hooks.json"}


@pytest.fixture
def claude(project):
    project.agentlog("hook", "install", "claude-code", "--content")
    return Claude(project)


def names(paths):
    return sorted(Path(path if isinstance(path, str) else path["path"]).name for path in paths)


@pytest.mark.parametrize("client", SETTINGS)
def test_installing_keeps_what_is_there_and_can_be_repeated_and_undone(project, client):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint hook record"}]}
    text = (
        json.dumps(
            {"z": 1.5, "hooks": {"Stop": [theirs], "Other": []}, "a": [None, "é"]},
            indent=2,
            ensure_ascii=False,
        )
        + "\n"
    )
    project.write(SETTINGS[client], text)
    assert "Installed in" in project.agentlog("hook", "install", client).stdout
    installed = project.read(SETTINGS[client])
    assert "Already in" in project.agentlog("hook", "install", client).stdout
    assert project.read(SETTINGS[client]) == installed
    project.agentlog("hook", "install", client, "--content")
    first, ours = json.loads(project.read(SETTINGS[client]))["hooks"]["Stop"]
    assert first == theirs and "--content" in ours["hooks"][0]["command"]
    project.agentlog("hook", "uninstall", client)
    assert project.read(SETTINGS[client]) == text

    for broken in ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": 1}}']:
        project.write(SETTINGS[client], broken)
        assert "nothing was changed" in project.agentlog("hook", "install", client, code=1).stderr
        assert project.read(SETTINGS[client]) == broken


def test_a_folder_with_an_awkward_name_stays_one_word(tmp_path, project):
    odd = type(project)(tmp_path / "it's $(touch x) é")
    odd.agentlog("hook", "install", "claude-code")
    Claude(odd).prompt("hello")
    assert len(odd.json("status", "--steps")["steps"]) == 1
    odd.agentlog("hook", "uninstall", "claude-code")
    assert [entry.name for entry in odd.folder.iterdir()] == [".agentlog"]


def test_a_hook_returns_while_the_store_is_busy_and_a_killed_recorder_leaves_a_gap(project, claude):
    claude.prompt("go")
    with (project.folder / ".agentlog/locks/import").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        claude.ask(("a", "Bash", {}))
        assert claude.hook("PreToolUse") == ""
        [ticket] = (project.folder / ".agentlog/locks/hooks").iterdir()
        [worker] = (
            process
            for process in Path("/proc").glob("[0-9]*")
            if os.access(process / "fd", os.R_OK)
            and any(stderr.resolve() == ticket for stderr in process.glob("fd/2"))
        )
        os.kill(int(worker.name), signal.SIGKILL)
    assert "its process was stopped" in project.agentlog("status").stderr
    assert "could not record session live" in json.loads(claude.hook("Stop"))["systemMessage"]
    assert "a hook stopped before it had recorded all" in project.agentlog("status").stderr
    assert project.json("metrics")["tools"]["total_calls"] == 1
    assert claude.hook("Stop") == ""


def test_what_a_hook_cannot_record_is_said_and_never_fails_the_agent(project, claude):
    assert (
        "could not record" in json.loads(claude.hook("Stop", text="private words"))["systemMessage"]
    )
    project.write(".agentlog/config.toml", "contnet = true")
    claude.prompt("go")
    assert "contnet" in json.loads(claude.hook("SessionStart"))["systemMessage"]
    project.write(".agentlog/config.toml", "")
    project.agentlog("import", str(claude.transcript))
    gaps = [event for event in project.events() if event["event"] == "agentlog.gap"]
    assert [gap["data"]["cause"] for gap in gaps] == ["recorder_stopped"]
    claude.transcript.write_text("no transcript\n")
    claude.hook("Stop")
    assert "could not read all of the transcript" in project.agentlog("status").stderr


def test_each_boundary_has_the_files_of_its_moment(project, claude):
    project.write(".gitignore", "build/")
    project.write("kept.txt", "0")
    claude.prompt("go")
    claude.bash(
        "a", r"mkdir d build; printf '\377\0' > d/raw; echo x > build/x; ln -s kept.txt link"
    )
    # The same length and modification time, so that only its change time tells.
    claude.bash(
        "b", "cp -p kept.txt build/; printf 1 > kept.txt; touch -r build/kept.txt kept.txt; rm -r d"
    )
    project.write("by_user.txt", "u")
    claude.prompt("more")
    [prompt] = [
        event["data"]["source_ids"][0]
        for event in project.events()
        if event["event"] == "task_assigned"
    ][1:]
    (project.folder / ".agentlog/cache/listings/live").unlink()
    claude.bash("c", f"printf 2 > kept.txt; echo token=ghp_{'a1B2' * 9} > env")

    base = {".gitignore": b"build/", "kept.txt": b"1"}
    assert claude.check_out("u1")[1] == base | {"kept.txt": b"0"}
    report, files = claude.check_out("a")
    assert files == base | {"kept.txt": b"0", "d/raw": b"\xff\0"}
    assert names(report["checkout"]["left_out"]) == ["link"]
    assert claude.check_out("b")[1] == base
    assert claude.check_out(prompt)[1] == base | {"by_user.txt": b"u"}
    report, files = claude.check_out("c")
    assert (files["kept.txt"], names(report["checkout"]["masked"])) == (b"2", ["env.masked"])


def test_a_file_that_changes_before_it_is_read_is_not_claimed(project, claude):
    claude.prompt("go")
    claude.ask(("a", "Bash", {}))
    project.write("calm.txt", "a")
    project.write("before/moved.txt", "m")
    claude.write("user", [{"type": "tool_result", "tool_use_id": "a", "content": ""}])
    time.sleep(0.02)
    # As if the recorder had been slow to start, and the next call quick.
    ticket = f"{time.time_ns() // 10**6}.1.claude-code.live"
    time.sleep(0.02)
    project.write("racing.txt", "b")
    (project.folder / "before").rename(project.folder / "after")
    notice = {
        "session_id": "live",
        "transcript_path": str(claude.transcript),
        "hook_event_name": "PostToolUse",
        "tool_name": "Bash",
        "tool_use_id": "a",
    }
    project.agentlog(
        "hook", "work", "claude-code", "--content", "--ticket", ticket, input=json.dumps(notice)
    )
    claude.bash("b", "true")
    report, files = claude.check_out("a")
    assert (files, names(report["checkout"]["left_out"])) == (
        {"calm.txt": b"a"},
        ["moved.txt", "racing.txt"],
    )
    assert claude.check_out("b")[1] == {
        "calm.txt": b"a",
        "racing.txt": b"b",
        "after/moved.txt": b"m",
    }


def test_an_import_knows_the_files_that_the_tools_touched(project):
    claude = Claude(project)

    def use(id, tool, name, before=None, **given):
        claude.ask((id, tool, {"file_path": str(project.folder / name), **given}))
        claude.answer(id, tool, details={"originalFile": before})

    claude.prompt("go")
    use("a", "Write", "src/new.py", content="one\n")
    use("b", "Edit", "src/new.py", old_string="one", new_string="two")
    use("c", "Edit", "unknown.py", old_string="a", new_string="b")
    use("d", "Edit", "old.py", before="was\n", old_string="was", new_string="is")
    claude.bash("e", "true")
    use("f", "Write", "../../../../../../../../outside", content="x")
    project.agentlog("import", "--content", str(claude.transcript))
    report, files = claude.check_out("c")
    assert files == {"src/new.py": b"two\n", "old.py": b"was\n"}
    assert (names(report["checkout"]["left_out"]), report["checkout"]["doubtful"]) == (
        ["unknown.py"],
        [],
    )
    report, files = claude.check_out("f")
    assert files["_outside/outside"] == b"x"
    assert names(report["checkout"]["doubtful"]) == ["new.py", "old.py"]


def test_the_cut_transcript_holds_no_call_that_was_dropped(project):
    claude = Claude(project)
    claude.prompt("go")
    claude.ask(("kept", "Bash", {"command": "FIRST"}), ("dropped", "Bash", {"command": "SECOND"}))
    claude.answer("dropped", "Bash", "OUT_SECOND")
    claude.answer("kept", "Bash", "OUT_FIRST")
    claude.prompt("LATER")
    project.agentlog("import", "--content", str(claude.transcript))
    original = claude.transcript.read_bytes()
    report, _ = claude.check_out("kept", "--name", "again")
    cut = Path(report["resume"]["transcript"])
    assert (
        cut.is_relative_to(project.env["CLAUDE_CONFIG_DIR"]) and cut.stat().st_mode & 0o777 == 0o600
    )
    assert (
        "OUT_FIRST" in cut.read_text()
        and "SECOND" not in cut.read_text()
        and "LATER" not in cut.read_text()
    )
    records = list(map(json.loads, cut.read_text().splitlines()))
    parents = [record["parentUuid"] for record in records]
    assert parents == [None, *(record["uuid"] for record in records[:-1])]
    assert report["resume"]["command"] == ["claude", "--resume", records[0]["sessionId"]]
    [imported] = project.json("import", str(cut))["sessions"]
    assert (imported["session_id"], imported["new_events"]) == ("again", 0)
    assert claude.transcript.read_bytes() == original

    moved = claude.transcript.rename(claude.transcript.with_name("moved.jsonl"))
    assert "resume" not in claude.check_out("kept")[0]
    assert "resume" in claude.check_out("kept", "--transcript", str(moved))[0]
    before = project.agentlog("sessions").stdout
    words = [
        "fork",
        claude.step("kept"),
        "--force",
        "--checkout",
        "x",
        "--transcript",
        ".agentlog/config.toml",
    ]
    assert "is no transcript" in project.agentlog(*words, code=1).stderr
    assert project.agentlog("sessions").stdout == before


def test_a_checkout_holds_no_later_edit_no_other_folder_and_no_file_of_secrets(project, claude):
    project.write("a.txt", "first")
    project.write(".ENV", "DB=hunter2")
    project.write("../other/diary.txt", "dear diary")
    claude.prompt("talk")
    project.write("a.txt", "second")
    claude.prompt("work")
    claude.ask(("read", "Read", {"file_path": str(project.folder / ".ENV")}))
    claude.answer("read", "Read", details={"file": {"content": "DB=hunter2", "startLine": 1}})
    claude.ask(("away", "Bash", {}))
    claude.hook(
        "PostToolUse",
        tool_name="Bash",
        tool_use_id="away",
        cwd=str(project.folder.parent / "other"),
    )
    assert claude.check_out("u1")[1] == {"a.txt": b"first"}
    report, files = claude.check_out("away")
    assert (files, names(report["checkout"]["left_out"])) == ({"a.txt": b"second"}, [".ENV"])
    assert "a.txt" in names(report["checkout"]["doubtful"])


def test_a_call_follows_the_writer_beside_it_and_a_fork_names_a_fault_that_it_keeps(project):
    claude = Claude(project)
    claude.prompt("go")
    claude.ask(("look", "Grep", {}), ("edit", "Edit", {}), ("show", "Read", {}))
    claude.write("system", "", subtype="compact_boundary")
    boundary = claude.parent
    claude.write("user", "SUMMARY", isCompactSummary=True)
    project.agentlog("import", "--content", str(claude.transcript))
    project.agentlog("judge", "Grep", "failed")
    project.agentlog("judge", "Read", "trusted", "--upstream")
    assert "the fork keeps" in project.agentlog("fork", "Read").stderr
    project.agentlog("judge", "Edit", "failed")
    assert project.states()["Read"] == "tainted"
    project.env["AGENTLOG_SESSION"] = "live"
    # Without its summary, a compaction would hide all that came before it.
    cut = Path(claude.check_out(boundary)[0]["resume"]["transcript"]).read_text()
    assert '"go"' in cut and "compact_boundary" not in cut


def test_a_hook_reads_only_what_is_new_and_records_what_an_import_would(project, claude, tmp_path):
    claude.prompt("go")
    for number in range(600):
        claude.ask((f"old{number}", "Read", {}))
        claude.write("user", [{"type": "tool_result", "tool_use_id": f"old{number}"}])
    claude.bash("a", "true")
    whole = claude.transcript.read_bytes()
    # A hook that read this line again would note a gap.
    with claude.transcript.open("r+b") as file:
        file.seek(whole.index(b"\n", len(whole) // 2) + 1)
        file.write(b"?")
    claude.bash("b", "true")
    claude.prompt("more")
    assert "agentlog.gap" not in {event["event"] for event in project.events()}

    with claude.transcript.open("r+b") as file:
        file.write(whole)
    other = type(project)(tmp_path / "other")
    other.agentlog("import", str(claude.transcript))

    def shape(store):
        steps = [event for event in store.events() if "deps" in event]
        keys = {step["hash"]: step["data"]["source_ids"][0] for step in steps}
        return {keys[step["hash"]]: [keys[it] for it in step["deps"]] for step in steps}

    assert shape(project) == shape(other)


def test_a_transcript_with_no_conversation_yet_is_no_gap(project, claude):
    claude.transcript.write_text('{"type":"file-history-snapshot","snapshot":{}}\n')
    claude.hook("UserPromptSubmit", prompt="go")
    claude.wait()
    claude.prompt("go")
    assert "agentlog.gap" not in {event["event"] for event in project.events()}
