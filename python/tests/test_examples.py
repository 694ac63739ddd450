"""The support agent of the tutorial, beyond the commands that `test_manual.py` follows."""

import shutil
import subprocess

import pytest

from project import PYTHON, REPOSITORY


@pytest.fixture(autouse=True)
def scripted_model(project):
    shutil.copytree(REPOSITORY / "examples/support", project.folder, dirs_exist_ok=True)
    words = [PYTHON, project.folder / "model.py", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as model:
        project.env["SCRIPTED_MODEL"] = model.stdout.readline().strip()
        yield
        model.kill()


def fail_and_mend(project):
    assert project.run("agent.py").stdout == "We will refund $15.\n"
    project.agentlog("judge", "compute_refund", "failed")
    project.edit("agent.py", "quantity + price", "quantity * price")


def test_the_agent_is_continued_with_one_mail_and_one_new_model_call(project):
    fail_and_mend(project)
    assert "agentlog run --continue" in project.agentlog("status").stdout
    done = project.agentlog("run", "--continue")
    assert done.stdout.endswith("We will refund $36.\n")
    assert "Served 7 from the log" in done.stderr and "Paid for 1 model call" in done.stderr
    assert project.read("outbox.txt") == "To c-17: We are looking into it.\n"


def test_a_continued_run_replays_and_differs_only_where_it_was_mended(project):
    fail_and_mend(project)
    project.agentlog("run", "--continue")
    project.agentlog("replay", "--execute")
    project.agentlog("replay", "--execute", "--current")
    changed = project.json("diff", "--exit-code", code=1)["data"]
    assert changed[0]["name"] == "compute_refund" and "outbox.txt" not in str(changed)


def test_the_timeline_leaves_out_the_statements_between_calls(project):
    project.run("agent.py")
    timeline = project.agentlog("replay")
    assert "messages.append(reply)" not in timeline.stdout and "--all shows" in timeline.stderr
    assert "stdout │ ┆ We will refund" in timeline.stdout
    assert "messages.append(reply)" in project.agentlog("replay", "--all").stdout


def test_an_archived_run_is_a_regression_test_in_another_checkout(project, tmp_path):
    project.run("agent.py")
    project.agentlog("archive", "-o", "refund.tar.gz")
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    for name in ("agent.py", "refund.tar.gz"):
        shutil.copy(project.folder / name, checkout)
    env = project.env | {"AGENTLOG_STORE": str(checkout / ".agentlog")}
    project.agentlog("restore", "refund.tar.gz", cwd=checkout, env=env)
    test = ["replay", "--execute", "--current", "--yes", "--python", PYTHON]
    project.agentlog(*test, cwd=checkout, env=env)
    (checkout / "agent.py").write_text(project.read("agent.py").replace("y + price", "y * price"))
    assert "compute_refund" in project.agentlog(*test, cwd=checkout, env=env, code=1).stdout
    assert sorted(it.name for it in checkout.iterdir()) == [
        ".agentlog",
        "agent.py",
        "refund.tar.gz",
    ]
