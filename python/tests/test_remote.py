"""Push and pull between two machines. With AGENTLOG_TEST_S3, through that bucket and not a folder."""

import json
import os
import shutil
import subprocess
import time
import uuid

import pytest

from project import BINARY, PYTHON, REPOSITORY, Project


@pytest.fixture
def remote(tmp_path):
    bucket = os.environ.get("AGENTLOG_TEST_S3")
    return f"s3://{bucket}/a b/{uuid.uuid4().hex}" if bucket else str(tmp_path / "a remote")


@pytest.fixture
def other(tmp_path):
    return Project(tmp_path / "other")


def say(project, *texts):
    """Appends an event with each text as its content, and returns their hashes."""
    lines = [json.dumps({"event": "said", "content": {"text": text}}) for text in texts]
    return project.agentlog("append", "-s", "job", input="\n".join(lines)).stdout.split()


def test_another_machine_pulls_forks_and_resumes(project, other, remote):
    shutil.copytree(REPOSITORY / "examples/sales", project.folder, dirs_exist_ok=True)
    project.edit("pipeline.py", "time.sleep(2", "time.sleep(0")
    project.run("-s", "job", "pipeline.py")
    project.agentlog("judge", "load", "trusted")
    project.agentlog("judge", "clean", "failed")
    key = project.agentlog("key", "new", "acme").stdout.strip()
    project.agentlog("checkpoint", "--key", "acme.key")
    assert project.json("push", remote)["sessions"][0]["change"] == "created"

    other.agentlog("pull", remote, "-s", "job")
    assert other.events() == project.events()
    other.agentlog("verify", "--public-key", key)
    assert "not recorded in this store" in other.agentlog("fork", "load", "--run", code=1).stderr
    other.agentlog("fork", "load", "--name", "again", "--checkout", "work")
    other.edit("work/pipeline.py", "> 0", "!= 0")
    other.agentlog("run", "--python", PYTHON, "pipeline.py", cwd=other.folder / "work")
    assert other.step("load")["data"]["reused"] and "reused" not in other.step("clean")["data"]

    other.agentlog("push", remote)
    pulled = project.json("pull", remote)["sessions"]
    changes = {session["session_id"]: session["change"] for session in pulled}
    assert changes == {"job": "unchanged", "again": "created"}
    project.agentlog("verify")


def test_of_machines_that_race_one_wins_and_none_loses_an_event(project, tmp_path, remote):
    say(project, "shared")
    project.agentlog("push", remote)
    machines = [Project(tmp_path / f"m{number}") for number in range(4)]
    for machine in machines:
        machine.agentlog("pull", remote)
        say(machine, machine.folder.name)
    pushes = [
        subprocess.Popen(
            [BINARY, "push", remote],
            env=machine.env,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for machine in machines
    ]
    errors = [push.communicate()[1] for push in pushes]
    assert sorted(push.returncode for push in pushes) == [0, 1, 1, 1]
    for machine, error in zip(machines, errors, strict=True):
        if error:
            assert "--move-mine" in error
            machine.agentlog("pull", remote, "-s", "job", "--move-mine", machine.folder.name)
            machine.agentlog("push", remote, "--all")
    sessions = [session["session_id"] for session in project.json("pull", remote)["sessions"]]
    texts = [project.agentlog("cat", "said", "-s", session).stdout for session in sessions]
    assert sorted(texts) == ["m0", "m1", "m2", "m3"]
    project.agentlog("verify")


def test_a_push_that_is_killed_goes_on_and_an_erasure_follows(project, other, remote):
    [secret, *_] = say(project, *(f"text {number}" for number in range(300)))
    for pause in (0.05, 0.1, 0.2):
        with subprocess.Popen(
            [BINARY, "push", remote], env=project.env, stdout=subprocess.DEVNULL
        ) as push:
            time.sleep(pause)
            push.kill()
    project.agentlog("push", remote)
    assert other.json("pull", remote)["content_items"] == 300
    assert project.json("push", remote)["content_items"] == 0

    project.agentlog("erase", secret, "--by", "dpo", "--reason", "asked")
    assert project.json("push", remote)["content_erased"] == 1
    other.agentlog("push", remote)
    for words in [(), ("--store", "third")]:
        other.agentlog(*words, "pull", remote)
        assert "was erased" in other.agentlog(*words, "cat", secret, code=1).stderr
        other.agentlog(*words, "verify")
    assert other.events() == project.events()


def test_a_wrong_remote_is_refused(project, remote):
    say(project, "a")
    for words, said in [
        (("push", ".agentlog"), "is a store, and not a remote"),
        (("push", "ftp://x"), "scheme is not known"),
        (("push", "s3://"), "no bucket's name"),
        (("pull", "nowhere"), "there is no folder"),
        (("pull", "."), "nothing has been pushed"),
    ]:
        assert said in project.agentlog(*words, code=1).stderr
    project.agentlog("push", remote)
    assert "did you mean job?" in project.agentlog("pull", remote, "-s", "jbo", code=1).stderr
