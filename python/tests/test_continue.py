"""Continuing a scanned agent: what is served, what is paid for, and what is never done twice."""

import json
import os
import pty
import signal
import subprocess

import pytest

from desk import TOOLS
from project import BINARY, PYTHON

AGENT = """
import datetime, json, os, sqlite3, urllib.request, uuid
from concurrent.futures import ThreadPoolExecutor

def post(url, body):
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode())))

def open_ticket(note):
    with sqlite3.connect("shop.db") as db:
        db.execute("create table if not exists tickets(note)")
        number = db.execute("insert into tickets values (?)", (note,)).lastrowid
    db.close()
    return f"ticket {number}"

def send_mail(note): return post(os.environ["MAIL_URL"], {"body": note})["id"]
def look_up(note): return "40 60"
def refund(note): return str(sum(int(it) for it in note.split()[1:]))

def system_prompt(): return f"Be brief. It is {datetime.datetime.now()}."

def use(call):
    tool = {it.__name__: it for it in (open_ticket, send_mail, look_up, refund)}[call["function"]["name"]]
    return {"role": "tool", "tool_call_id": call["id"], "content": tool(**json.loads(call["function"]["arguments"]))}

def converse(prompt):
    messages = [{"role": "system", "content": system_prompt()}, {"role": "user", "content": prompt}]
    while True:
        reply = post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"model": "m", "messages": messages})
        messages.append(message := reply["choices"][0]["message"])
        if not message.get("tool_calls"): return message["content"]
        with ThreadPoolExecutor() as pool: messages += pool.map(use, message["tool_calls"])

print(converse("Refund order 7"))
"""
FIX = ("main.py", "[1:]", "")


def paid_and_done(desk):
    return len(desk.requests), desk.tickets(), len(desk.mails)


def test_fixing_the_last_tool_costs_one_model_call_and_no_effect(project, desk):
    project.scan(AGENT)
    assert project.json("metrics")["tools"] == {
        "total_calls": 4,
        "failed": 0,
        "by_tool": dict.fromkeys(TOOLS, 1),
    }
    boundary = desk.boundary_before("refund")
    project.edit(*FIX)
    project.edit("main.py", "Be brief", "Be kind")
    project.edit("main.py", '"40 60"', '"1 2"')

    plan = project.agentlog("fork", boundary, "--continue", "--dry-run").stdout
    assert "  m ×4\n" in plan and "Paid for: 1 model call" in plan and "no effect" in plan
    [planned] = project.json("fork", boundary, "--continue", "--dry-run")["runs"]
    assert {"name": "m", "count": 4} in planned["served"] and planned["repeats"] == []
    assert planned["paid_again"] == [{"name": "m", "count": 1}]
    assert len(project.json("sessions")["sessions"]) == 1 and not desk.requests

    done = project.agentlog("fork", boundary, "--continue")
    assert done.stdout.endswith("Refund: 100\n") and paid_and_done(desk) == (1, 1, 1)
    assert "Be kind" in desk.requests[0]["messages"][0]["content"]
    assert "look_up  the code of `look_up` changed" in done.stderr
    assert "the result of refund and the system prompt differ" in done.stderr
    assert project.json("why", "send_mail")["verdict"] == "trusted"
    assert project.json("metrics")["llm_calls"] == 6
    assert project.agentlog("replay").stdout.count("model m · ok · reused") == 4

    # What was served under other code must never stand in for that code.
    project.trust_all()
    assert project.run().stdout == "Refund: 3\n"


def test_status_offers_to_continue_a_run_that_ended_in_a_failure(project, desk):
    desk.failures[2] = 500
    project.scan(AGENT, code=1)
    assert "agentlog run --continue -s " in project.agentlog("status").stdout
    [planned] = project.json("run", "--continue", "--dry-run")["runs"]
    assert {"name": "send_mail", "count": 1} in planned["served"]
    project.agentlog("run", "--continue")
    assert "--continue" not in project.agentlog("status").stdout


def test_a_run_without_content_is_not_offered_to_be_continued(project, desk):
    desk.failures[2] = 500
    project.write("main.py", AGENT)
    failed = project.run("--no-content", "main.py", code=1)
    assert "--continue" not in failed.stderr + project.agentlog("status").stdout


def test_continue_after_the_script_is_questioned_before_an_effect_is_repeated(project, desk):
    desk.failures[2] = 500
    project.scan(AGENT, code=1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    line = [BINARY, "run", "--python", PYTHON, "main.py", "--continue"]
    declined = subprocess.run(
        line, cwd=project.folder, env=project.env, stdin=terminal, stderr=terminal, timeout=60
    )
    shown = os.read(keyboard, 1 << 16)
    os.close(keyboard)
    os.close(terminal)
    assert b"goes to the program" in shown and (declined.returncode, len(desk.mails)) == (1, 1)

    # With nobody to ask, the flag is the script's, which may really have one of that name.
    assert "goes to the program" in project.run("main.py", "--continue").stderr
    assert "goes to the program" not in project.run("main.py", "--continue").stderr


def test_running_again_first_names_the_kept_effects(project, desk):
    project.scan(AGENT)
    done = project.agentlog("fork", desk.boundary_before("refund"), "--run")
    warning = done.stderr.partition("agentlog: run_")[0]
    assert "2 kept steps: open_ticket (database" in warning and "send_mail (network" in warning
    assert "--continue" in warning and desk.tickets() == 2


def test_a_dropped_effect_needs_leave_or_a_result(project, desk):
    project.scan(AGENT)
    parent, boundary = project.json("status")["session_id"], desk.boundary_before("send_mail")
    fork = ("fork", boundary, "-s", parent, "--continue")
    assert "--allow-repeat send_mail" in project.agentlog(*fork, code=1).stderr
    assert "only with --allow-repeat: send_mail" in project.agentlog(*fork, "--dry-run").stdout
    [repeat] = project.json(*fork, "--dry-run")["runs"][0]["repeats"]
    assert (repeat["name"], repeat["allowed"]) == ("send_mail", False)
    assert len(project.json("sessions")["sessions"]) == 1

    project.write("sent.json", '"mail 9"')
    project.agentlog(*fork, "--set", "send_mail=sent.json", "--by", "support")
    assert desk.told[:2] == ["ticket 1", "mail 9"] and paid_and_done(desk) == (3, 1, 1)
    given = project.step("send_mail")
    assert (given["event"], given["data"]["set_by"]) == ("step_captured", "support")
    assert "same_as" not in given["data"] and project.states()["send_mail"] == "unreviewed"
    project.agentlog("replay", "--execute")

    project.agentlog(*fork, "--allow-repeat", "send_mail")
    assert paid_and_done(desk) == (6, 1, 2)
    project.agentlog("run", "--continue")
    assert paid_and_done(desk) == (6, 1, 2)


@pytest.mark.parametrize(
    ("given", "problem"),
    [("refund=absent.json", "absent.json"), ("refund=main.py", "is not JSON"), ("refnud=a.json", "did you mean"),
     ("look_up=a.json", "saw its old result"), ("m=a.json", "no tool or function")],
)  # fmt: skip
def test_a_result_that_cannot_be_set_is_refused(project, desk, given, problem):
    project.scan(AGENT)
    project.write("a.json", "1")
    done = project.agentlog(
        "fork", desk.boundary_before("refund"), "--continue", "--set", given, code=1
    )
    assert problem in done.stderr and not desk.requests


def test_a_program_that_leaves_the_record_is_stopped_before_its_next_effect(project, desk):
    project.scan(AGENT)
    boundary = desk.boundary_before("refund")
    project.edit("main.py", "order 7", "order 8")
    done = project.agentlog("fork", boundary, "--continue", code=1)
    assert (
        "about to do `insert into tickets" in done.stderr
        and "the user's message differs" in done.stderr
    )
    assert paid_and_done(desk) == (1, 1, 1)
    project.edit("main.py", "order 8", "order 7")
    assert project.agentlog("run", "--continue").stdout == "Refund: 60\n"
    assert paid_and_done(desk) == (2, 1, 1)


def test_a_kept_tool_that_has_to_run_again_still_gives_the_result_that_it_gave(project, desk):
    new = "import random\nseen = []\ndef look_up(note): seen.append(1); return f'{random.random()} 60'"
    project.scan(AGENT.replace('def look_up(note): return "40 60"', new) + "print(seen)")
    told = desk.told[2]
    boundary = desk.boundary_before("refund")
    done = project.agentlog("fork", boundary, "--continue")
    assert done.stdout.endswith("Refund: 60\n[1]\n") and paid_and_done(desk) == (1, 1, 1)
    assert desk.told[2] == told and "its new result was set aside" in done.stderr


def test_each_continue_goes_on_from_all_those_before_it(project, desk):
    desk.failures = {1: 500, 2: 429, 4: 503}
    project.write(
        "main.py",
        AGENT.replace('"Refund order 7"', 'f"Refund {uuid.uuid4()} {datetime.date.today()}"'),
    )
    for code in (1, 1, 1, 0, 0):
        done = project.agentlog("run", "--continue", "--python", PYTHON, "main.py", code=code)
    assert done.stdout == "Refund: 60\n" and paid_and_done(desk) == (5 + 3, 1, 1)
    assert len({json.dumps(it["messages"][:2]) for it in desk.requests}) == 1
    project.agentlog("replay", "--execute")


def test_a_distrusted_step_and_what_it_taints_are_not_kept(project, desk):
    project.scan(AGENT)
    project.agentlog("judge", "look_up", "failed")
    project.edit("main.py", '"40 60"', '"1 2"')
    assert project.agentlog("run", "--continue").stdout == "Refund: 2\n"
    assert paid_and_done(desk) == (5 + 2, 1, 1)
    project.agentlog("judge", "send_mail", "suspect")
    assert "send_mail" in project.agentlog("run", "--continue", code=1).stderr


def test_parallel_tools_are_served_whatever_order_they_end_in(project, desk):
    desk.plan = [["send_mail", "open_ticket", "look_up"], ["refund"]]
    slow = AGENT.replace(
        "def send_mail(note):",
        "def send_mail(note, sent=[]): sent.append(__import__('time').sleep(0.2));",
    )
    project.scan(slow)
    boundary = desk.boundary_before("refund")
    project.edit("main.py", "sleep(0.2)", "sleep(0)")
    project.edit(*FIX)
    assert project.agentlog("fork", boundary, "--continue").stdout.endswith("Refund: 100\n")
    assert paid_and_done(desk) == (1, 1, 1)


def test_a_subagent_is_served_whole_or_goes_on_from_its_middle(project, desk):
    desk.plan, desk.plans = (
        [["look_up"], ["refund"]],
        {"Tell them": [["open_ticket"], ["send_mail"]]},
    )
    script = AGENT.replace('return "40 60"', 'return converse("Tell them")[:0] + "40 60"')
    desk.failures = {2: 500}
    project.scan(script, code=1)
    assert paid_and_done(desk) == (4, 1, 1)
    project.agentlog("run", "--continue")
    assert paid_and_done(desk) == (4 + 3, 1, 1)
    boundary = desk.boundary_before("refund")
    project.edit(*FIX)
    assert project.agentlog("fork", boundary, "--continue").stdout.endswith("Refund: 100\n")
    assert paid_and_done(desk) == (1, 1, 1) and project.step("look_up")["data"]["reused"]


def test_an_error_that_the_model_was_told_of_is_the_past(project, desk):
    script = AGENT.replace(
        'return "40 60"', 'raise LookupError("0 60") if not os.path.exists("up") else SystemExit'
    )
    script = script.replace(
        "def use(",
        "def attempt(tool, **given):\n    try: return tool(**given)\n    except LookupError as error: return str(error)\n\ndef use(",
    )
    project.scan(script.replace("tool(**json", "attempt(tool, **json"))
    boundary = desk.boundary_before("refund")
    project.write("up", "")
    assert project.agentlog("fork", boundary, "--continue").stdout.endswith("Refund: 60\n")
    assert len(desk.requests) == 1


def test_tools_past_the_limit_on_calls_are_steps_and_the_store_grows_in_step(project, desk):
    def stored_bytes(calls):
        desk.plan = [["look_up"]] * calls
        project.run("--new", "main.py")
        return sum(
            item["size"] for event in project.events() for item in event.get("content", {}).values()
        )

    project.write("main.py", AGENT.replace('"40 60"', "uuid.uuid4().hex * 60"))
    project.write(".agentlog/config.toml", "[run]\nmax_calls = 3")
    assert stored_bytes(40) < 2.2 * stored_bytes(20)
    assert project.json("metrics")["tools"]["by_tool"] == {"look_up": 20}
    last = project.steps("m")[-1]
    assert (
        "request" not in last["content"]
        and json.loads(project.cat(last, "request")) == desk.requests[-1]
    )
    desk.requests.clear()
    project.agentlog("run", "--continue")
    assert not desk.requests


def test_a_run_that_is_going_on_or_kept_no_content_is_not_continued(project, desk):
    project.write("main.py", AGENT)
    refusals = []
    desk.on_mail = lambda: refusals.append(project.agentlog("run", "--continue", code=1).stderr)
    project.run("--no-content", "main.py")
    assert (
        "not kept" in refusals.pop()
        and "not kept" in project.agentlog("run", "--continue", code=1).stderr
    )
    project.run("--new", "main.py")
    assert "is still running" in refusals.pop()


def test_a_kill_in_an_effect_names_it_and_its_result_can_be_given(project, desk):
    project.write("main.py", AGENT)
    words = [BINARY, "run", "--python", PYTHON, "main.py"]
    run = subprocess.Popen(words, cwd=project.folder, env=project.env, start_new_session=True)
    desk.on_mail = lambda: os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    refusal = project.agentlog("run", "--continue", code=1).stderr
    assert "send_mail (POST 127.0.0.1" in refusal and "may have happened" in refusal
    project.write("sent.json", '"mail 1"')
    assert (
        project.agentlog("run", "--continue", "--set", "send_mail=sent.json").stdout
        == "Refund: 60\n"
    )
    assert project.agentlog("run", "--continue").stdout == "Refund: 60\n"
    assert paid_and_done(desk) == (5, 1, 1)


def test_no_effect_happens_twice_whichever_event_the_agent_is_killed_at(project, desk, killer):
    project.write("main.py", AGENT)
    named = desk.continue_after_each_kill(killer, [PYTHON, "main.py"])
    assert set(named) == {None, "open_ticket", "send_mail"} and len(named) > 25


def test_todays_code_is_tested_against_the_recorded_replies(project, desk):
    project.scan(AGENT)

    def outcome(old, new, code):
        project.write("main.py", AGENT.replace(old, new))
        return project.agentlog("replay", "--execute", "--current", code=code).stdout

    project.write("helpers.py", "def amounts(): return '40 60'")
    assert "every step reproduced" in outcome(
        'def look_up(note): return "40 60"',
        "\nfrom helpers import amounts\ndef look_up(note): return amounts()",
        0,
    )
    assert "the first step that differs is refund" in outcome("[1:]", "", 1)
    assert "`temperature` differs" in outcome('"model": "m"', '"model": "m", "temperature": 1', 1)
    assert "/mail" in outcome('{"body": note}', '{"body": note + "!"}', 1)
    assert "`touch ran`" in outcome("print(", "os.system('touch ran'); print(", 1)
    assert "did not happen again" in outcome("\nprint(", "\n\n(", 1)
    assert paid_and_done(desk) == (5, 1, 1) and not (project.folder / "ran").exists()


def test_diff_can_say_by_its_exit_code_whether_runs_differ(project):
    project.scan("def total(): return 1\nprint(total())")
    project.run()
    project.agentlog("diff", "--exit-code")
    project.edit("main.py", "1", "2")
    project.run()
    project.agentlog("diff")
    assert "total" in project.agentlog("diff", "--exit-code", code=1).stdout
