"""Programs that are not scanned: what the proxy relays and records, and how it continues them."""

import http.client
import json
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from desk import TOOLS
from project import BINARY, PYTHON
from test_continue import AGENT, FIX, paid_and_done

# Through `env`, Python is a program like any other: its model calls are known from the proxy alone.
UNSCANNED = ("env", PYTHON, "main.py")
HEAD = AGENT.partition("def use(")[0] + """
import anthropic, openai
def run(name, arguments): return globals()[name](**arguments)
TOOL = {"name": "any", "input_schema": {"type": "object"}}
"""  # fmt: skip
STREAMING = {
    "chat": """
client, turns = openai.OpenAI(), [{"role": "user", "content": "Refund order 7"}]
while True:
    with client.chat.completions.stream(model="m", messages=turns) as stream: message = stream.get_final_completion().choices[0].message
    if not message.tool_calls: break
    turns.append(message.model_dump())
    turns += [{"role": "tool", "tool_call_id": it.id, "content": run(it.function.name, json.loads(it.function.arguments))} for it in message.tool_calls]
print(message.content)""",
    "responses": """
client, turns = openai.OpenAI(), [{"role": "user", "content": "Refund order 7"}]
while True:
    with client.responses.stream(model="m", input=turns if turns[1:] else turns[0]["content"]) as stream: reply = stream.get_final_response()
    if reply.output_text: break
    turns += [it.model_dump() for it in reply.output]
    turns += [{"type": "function_call_output", "call_id": it.call_id, "output": run(it.name, json.loads(it.arguments))} for it in reply.output]
print(reply.output_text)""",
    "messages": """
client, turns = anthropic.Anthropic(), [{"role": "user", "content": "Refund order 7"}]
while True:
    with client.messages.stream(model="m", max_tokens=9, messages=turns, tools=[TOOL]) as stream: reply = stream.get_final_message()
    if reply.stop_reason != "tool_use": break
    results = [{"type": "tool_result", "tool_use_id": it.id, "content": run(it.name, it.input)} for it in reply.content]
    turns += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(reply.content[0].text)""",
}


def record(project, script=AGENT, code=0):
    project.write("main.py", script)
    return project.agentlog("run", "--", *UNSCANNED, code=code)


@pytest.mark.parametrize("format", STREAMING)
def test_a_streaming_agent_redoes_only_the_dropped_one_of_its_parallel_tools(project, desk, format):
    desk.plan = [["look_up"], ["open_ticket", "send_mail", "refund"]]
    assert record(project, HEAD + STREAMING[format]).stdout == "Refund: 60\n"
    metrics = project.json("metrics")
    assert (metrics["llm_calls"], metrics["tokens"]["total"]) == (3, 315)
    assert metrics["tools"]["by_tool"] == dict.fromkeys(TOOLS, 1)
    timeline = project.agentlog("replay").stdout
    assert "Refund: 60" in timeline and "data:" not in timeline

    boundary = desk.boundary_before("refund")
    project.edit(*FIX)
    done = project.agentlog("fork", boundary, "--continue")
    assert done.stdout.endswith("Refund: 100\n") and "unknown effects:\n  refund" in done.stderr
    assert desk.told == ["40 60", "ticket 1", "mail 1", "100"] and paid_and_done(desk) == (1, 1, 1)
    assert (project.states()["send_mail"], project.states()["refund"]) == ("trusted", "unreviewed")
    assert project.agentlog("run", "--continue").stdout == "Refund: 100\n"
    assert paid_and_done(desk) == (1, 1, 1)


def test_a_tool_with_effects_by_its_name_or_the_settings_needs_leave_or_a_result(project, desk):
    record(project)
    parent, boundary = project.json("status")["session_id"], desk.boundary_before("send_mail")
    fork = ("fork", boundary, "-s", parent, "--continue")
    assert "--allow-repeat send_mail" in project.agentlog(*fork, code=1).stderr
    project.write("sent.json", '"mail 9"')
    project.agentlog(*fork, "--set", "send_mail=sent.json", "--by", "support")
    assert desk.told[:2] == ["ticket 1", "mail 9"] and paid_and_done(desk) == (3, 1, 1)
    assert project.step("send_mail")["data"]["set_by"] == "support"
    project.agentlog("run", "--continue")
    assert paid_and_done(desk) == (3, 1, 1)
    project.write(".agentlog/config.toml", "[run]\ntools_with_effects = ['refund']")
    assert "refund" in project.agentlog(*fork, "--allow-repeat", "send_mail", code=1).stderr


def test_each_continue_goes_on_from_all_those_before_it(project, desk):
    desk.failures = {1: 500, 2: 500, 4: 500}
    record(project, code=1)
    for code in (1, 1, 0):
        done = project.agentlog("run", "--continue", code=code)
    assert done.stdout == "Refund: 60\n" and paid_and_done(desk) == (5 + 3, 1, 1)
    proxied = [it["data"] for it in project.steps() if "in_child_process" not in it["data"]]
    assert [it["name"] for it in proxied] == [
        *(it for name in TOOLS for it in ("m", name)),
        "m",
    ]


def test_a_program_with_another_prompt_is_stopped_before_it_hears_of_a_tool(project, desk):
    record(project)
    boundary = desk.boundary_before("refund")
    project.edit("main.py", "order 7", "order 8")
    done = project.agentlog("fork", boundary, "--continue", code=1)
    assert "about to run open_ticket" in done.stderr and paid_and_done(desk) == (1, 1, 1)
    project.edit("main.py", "order 8", "order 7")
    assert project.agentlog("run", "--continue").stdout == "Refund: 60\n"
    assert paid_and_done(desk) == (2, 1, 1)


def test_a_finished_conversation_is_answered_from_the_log_and_the_next_goes_on(project, desk):
    desk.plan, desk.plans = (
        [["look_up"], ["refund"]],
        {"Tell them": [["open_ticket"], ["send_mail"]]},
    )
    record(project, AGENT.replace("print(", "print(converse('Tell them'), "))
    boundary = desk.boundary_before("refund")
    project.edit(*FIX)
    assert project.agentlog("fork", boundary, "--continue").stdout.endswith(
        "Refund: mail 1 Refund: 100\n"
    )
    assert paid_and_done(desk) == (1, 1, 1)


def test_no_effect_happens_twice_whichever_event_the_agent_is_killed_at(project, desk, killer):
    project.write("main.py", AGENT)
    named = desk.continue_after_each_kill(killer, UNSCANNED)
    assert {None, "open_ticket", "send_mail"} <= set(named) and len(named) > 12


def test_a_scanned_command_and_its_children_have_each_call_recorded_once(project, desk):
    desk.plan = []
    project.write("child.py", AGENT)
    project.write(
        "main.py", AGENT + "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])"
    )
    assert (
        project.agentlog("run", "--", PYTHON, "-u", "main.py").stdout
        == "Refund: Refund order 7\n" * 2
    )
    assert project.json("metrics")["llm_calls"] == len(desk.requests) == 2
    assert ["in_child_process" in it["data"] for it in project.steps("converse")] == [False, True]


def test_the_agent_goes_on_if_the_store_fails_and_a_continue_then_stops(project, desk):
    def break_store():
        [log] = project.folder.glob(".agentlog/sessions/*/events.jsonl")
        shutil.move(log, project.folder / "log")
        log.mkdir()
        desk.on_mail = lambda: None
        return log

    broken = []
    desk.on_mail = lambda: broken.append(break_store())
    done = record(project)
    assert done.stdout == "Refund: 60\n" and "nothing more of this run is recorded" in done.stderr
    broken[0].rmdir()
    shutil.move(project.folder / "log", broken[0])
    assert "was not recorded to its end" in project.agentlog("run", "--continue", code=1).stderr


@contextmanager
def proxy(project, *flags, **options):
    """Runs `agentlog proxy`, and gives the variables that it prints."""
    words = [BINARY, "proxy", *flags]
    with subprocess.Popen(
        words, cwd=project.folder, env=project.env, stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield dict(process.stdout.readline().split()[1].split("=") for _ in range(5))
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def ask(base, path, body, **headers):
    address = urlsplit(base)
    link = http.client.HTTPConnection(address.netloc)
    link.request("POST", address.path + path, json.dumps(body), headers)
    return link.getresponse()


QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Why?"}]}


def test_the_proxy_serves_and_continues_a_program_that_the_user_starts(project, desk):
    project.write("main.py", AGENT)
    desk.failures = {3: 500}
    with proxy(project) as variables:
        project.python("main.py", env=project.env | variables, code=1)
    with proxy(project, "--continue") as variables:
        assert project.python("main.py", env=project.env | variables).stdout == "Refund: 60\n"
    assert paid_and_done(desk) == (6, 1, 1)


def test_it_answers_only_under_its_secret_path_and_stores_no_key(project, desk):
    key, desk.failures = "an unusual 0123456789-shape", {0: 401}
    with proxy(project) as variables:
        base = variables["OPENAI_BASE_URL"]
        assert urlsplit(base).hostname == "127.0.0.1"
        secret = base.split("/")[3]
        for wrong in (
            base.replace(secret, "0" * 32),
            base + "/..",
            base.replace("openai", "other"),
        ):
            assert ask(wrong, "/chat/completions", QUESTION).status == 404
        assert not desk.requests
        reply = ask(base, "/chat/completions?key=in-the-query", QUESTION, Authorization=key)
        assert reply.status == 401 and key in reply.read().decode()
        assert json.load(ask(base, "/files?a=1", {})) == {"echo": "/v1/files?a=1"}
    assert desk.keys == {key}
    assert project.step("POST 127.0.0.1")["data"]["not_understood"]
    assert not any(
        it.encode() in project.stored_bytes() for it in ("0123456789-shape", "in-the-query", secret)
    )


def test_a_stream_is_relayed_as_it_arrives(project, desk):
    desk.plan, has_first = [], threading.Event()
    desk.between_events = lambda: has_first.wait(60)
    with proxy(project) as variables:
        reply = ask(variables["ANTHROPIC_BASE_URL"], "/v1/messages", QUESTION | {"stream": True})
        assert reply.readline() == b"event: message_start\n"
        has_first.set()
        assert reply.read().endswith(b'{"type": "message_stop"}\n\n')
    assert project.cat(project.step("m"), "text") == "Refund: Why?"


def test_an_upstream_that_is_down_or_set_in_a_file_is_told_truly(project, desk):
    project.write(".env", f"OPENAI_BASE_URL={project.env.pop('OPENAI_BASE_URL')}\n")
    project.env["ANTHROPIC_BASE_URL"] = "http://127.0.0.1:1"
    with proxy(project) as variables:
        assert ask(variables["OPENAI_BASE_URL"], "/chat/completions", QUESTION).status == 200
        reply = ask(variables["ANTHROPIC_BASE_URL"], "/v1/messages", QUESTION)
        assert reply.status == 502 and b"refused" in reply.read()
    assert [it["data"]["success"] for it in project.steps("m")] == [True, False]
