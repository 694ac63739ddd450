"""The Python client."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import agentlog
import pytest

from project import BINARY, REPOSITORY


@pytest.fixture
def log(project):
    return agentlog.Log(project.env["AGENTLOG_STORE"], binary=BINARY, content=True)


def test_the_example_forks_past_its_mistake(project):
    project.env["PATH"] = os.pathsep.join([os.path.dirname(BINARY), project.env["PATH"]])
    project.env["PYTHONPATH"] = str(REPOSITORY / "python/client")
    done = project.python("-W", "error", str(REPOSITORY / "examples/orchestrator/orchestrate.py"))
    assert (done.stdout, done.stderr) == ("first try: 260\nrevenue-fork-1: 220, trusted\n", "")
    metrics = json.loads(project.read(".agentlog/sessions/revenue-fork-1/metrics.json"))
    assert (
        metrics["own"]["tools"]["total_calls"],
        metrics["own"]["tokens"]["estimated_input"],
    ) == (0, 40)


def test_a_block_is_timed_and_its_exception_is_recorded_and_raised(project, log):
    with (
        pytest.raises(KeyError),
        log.session("s") as session,
        session.spawn("helper") as helper,
        helper.tool("look up", {"odd": {1, 2}, "text": "\ud83d\u2028"}),
    ):
        # The call is on record before it ends, so that a crash leaves a trace of it.
        assert project.events()[-1]["event"] == "tool_called"
        raise KeyError("no such row")
    events = project.events()
    [outcome] = [it for it in events if it["event"] == "step_amended"]
    assert (outcome["data"]["success"], outcome["data"]["error_type"]) == (False, "KeyError")
    assert outcome["data"]["duration_ms"] > 0
    assert project.cat(outcome, "message") == "'no such row'"
    metrics = project.json("metrics")
    assert (metrics["status"], metrics["agents"]["failed"], metrics["tools"]["failed"]) == (
        "failed",
        1,
        1,
    )


def test_agents_in_threads_taint_their_parent_and_not_one_another(log):
    session = log.session()
    session.decision("delegation", "eight at once")
    with ThreadPoolExecutor(8) as pool:
        blocks = [session.spawn("worker") for _ in range(8)]

        def work(agent):
            with agent.tool("step") as call:
                return call

        calls = list(pool.map(work, [it.__enter__() for it in blocks]))
        list(pool.map(lambda it: it.__exit__(None, None, None), blocks))
    session.judge(calls[3], "failed")
    # Another process that goes on with the session follows them too.
    later = log.session(session.id).checkpoint("merged")
    status = session.status()
    assert [status.states[it.hash] for it in calls].count("unreviewed") == 7
    assert status.states[later.hash] == "tainted"
    assert status.root_causes == [agentlog.Step(calls[3].hash)]


def test_a_forked_process_gets_an_appender_of_its_own(project):
    script = f"""
        import multiprocessing, agentlog
        def work(number):
            return session.checkpoint("part").hash
        with agentlog.Log(binary={BINARY!r}).session() as session:
            session.checkpoint("start")
            pool = multiprocessing.get_context("fork").Pool(2)
            print(len(set(pool.map(work, range(4)))))
        pool.terminate()
    """
    project.write("main.py", script)
    project.env["PYTHONPATH"] = str(REPOSITORY / "python/client")
    assert project.python("main.py").stdout == "4\n"
    assert project.json("metrics")["checkpoints"] == 5


def test_a_refusal_says_why_and_the_session_goes_on(log):
    session = log.session("s")
    step = session.checkpoint("first")
    with pytest.raises(agentlog.AgentlogError, match="not a trusted boundary"):
        session.fork(step)
    with pytest.raises(agentlog.AgentlogError, match="does not name a step") as refusal:
        session.judge(agentlog.Step("nonsense"), "trusted")
    assert refusal.value.exit_code == 1
    session.judge(step, "trusted")
    assert session.status().resume_from == step
    with pytest.raises(agentlog.AgentlogError, match="cannot start"):
        agentlog.Log(binary="/no/such/program").session().checkpoint("x")
