"""Mending a store from its copies, going on after damage, and removing sessions."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from project import Project

SCRIPT = """
    def load(): return 1
    def save(x): return x + 1
    save(load())
"""


def say(project, session, *texts):
    lines = [json.dumps({"event": "said", "content": {"text": text}}) for text in texts]
    return project.agentlog("append", "-s", session, input="\n".join(lines)).stdout.split()


def log_of(project, session):
    return project.folder / f".agentlog/sessions/{session}/events.jsonl"


def lose_last_line(project):
    log = log_of(project, "job")
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-1]))


def change_a_line(project):
    log = log_of(project, "job")
    log.write_bytes(log.read_bytes().replace(b"said", b"sand", 1))


def lose_content(project):
    shutil.rmtree(project.folder / ".agentlog/content")


@pytest.mark.parametrize("damage", [lose_last_line, change_a_line, lose_content])
@pytest.mark.parametrize("mend", [("pull", "remote"), ("restore", "job.tar.gz")])
def test_a_remote_or_an_archive_mends_what_it_can_prove(project, damage, mend):
    hashes = say(project, "job", "one", "two", "three")
    project.agentlog("push", "remote")
    project.agentlog("archive", "-o", "job.tar.gz")
    damage(project)
    project.agentlog("verify", code=1)
    project.agentlog(*mend)
    assert project.json("verify")["content"]["present"] == 3
    assert [event["hash"] for event in project.events()] == hashes


def test_a_copy_of_another_history_mends_nothing(project, tmp_path):
    other = Project(tmp_path / "other")
    say(other, "job", "a", "b", "c")
    other.agentlog("archive", "-o", str(project.folder / "other.tar.gz"))
    say(project, "job", "one", "two")
    change_a_line(project)
    damaged = log_of(project, "job").read_bytes()
    project.agentlog("restore", "other.tar.gz", code=1)
    assert log_of(project, "job").read_bytes() == damaged


def test_a_salvage_reuses_nothing_until_it_is_judged_again_here_or_elsewhere(project, tmp_path):
    project.write("main.py", SCRIPT)
    project.run("-s", "job", "main.py")
    project.trust_all()
    project.agentlog("judge", "load", "failed")
    log = log_of(project, "job")
    log.write_bytes(log.read_bytes().replace(b'"verdict":"failed"', b'"verdict":"faxled"'))
    assert "no earlier approval counts" in project.agentlog("fork", "--salvage").stderr
    project.agentlog("archive", "-o", str(tmp_path / "salvage.tar.gz"))
    other = Project(tmp_path / "other")
    other.agentlog("restore", str(tmp_path / "salvage.tar.gz"))
    for store in (project, other):
        store.agentlog("status", "--require-trusted", "load", code=1)
    other.agentlog("judge", "load", "trusted", "--upstream")
    other.agentlog("status", "--require-trusted", "load")

    project.run()
    assert "reused" not in project.step("load")["data"]
    new = project.step("save")["hash"]
    project.agentlog("judge", new, "trusted", "--upstream")
    project.agentlog("status", "--require-trusted", new)


def test_removal_frees_what_is_unshared_respects_holds_and_forks_and_is_on_record(project):
    [_, head] = say(project, "job", "shared", "only in the job")
    say(project, "other", "shared")
    project.agentlog("push", "remote", "--all")
    project.agentlog("fork", "--restart", "-s", "job", "--name", "child")
    why = ("--by", "dpo", "--reason", "too old")
    assert "child" in project.agentlog("remove", "-s", "job", *why, code=1).stdout
    project.agentlog("hold", "-s", "child", *why)
    assert "hold" in project.agentlog("remove", "-s", "job", "--with-forks", *why, code=1).stdout
    project.agentlog("hold", "-s", "child", "--release", *why)

    removed = project.json("remove", "-s", "job", "--with-forks", *why)
    assert removed["sessions"] == ["child", "job"]
    assert (removed["items"], removed["shared_items"]) == (1, 1)
    packs = (project.folder / ".agentlog/content").iterdir()
    assert not any(b"only in the job" in pack.read_bytes() for pack in packs)
    assert head in project.agentlog("remove", "--list", "--json").stdout
    project.agentlog("pull", "remote")
    assert [it["session_id"] for it in project.json("sessions")["sessions"]] == ["other"]
    assert project.json("verify")["content"]["present"] == 1


def test_an_erasure_takes_the_partial_copy_of_a_killed_push(project):
    [event] = say(project, "job", "private words")
    project.agentlog("push", "remote")
    [item] = (project.folder / "remote/content").iterdir()
    shutil.copy(item, f"{item}#123")
    project.agentlog("erase", event, "text", "--by", "dpo", "--reason", "asked")
    project.agentlog("push", "remote")
    assert not list((project.folder / "remote/content").iterdir())


def test_a_push_during_writes_finds_no_damage(project, tmp_path):
    say(project, "job", "first")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [say(project, "job", f"text {n}") for n in range(40)])
        while not writing.done():
            project.agentlog("push", "remote", "--all")
        writing.result()
    project.agentlog("push", "remote", "--all")
    other = Project(tmp_path / "other")
    other.agentlog("pull", str(project.folder / "remote"))
    assert other.json("verify")["content"]["present"] == 41
