"""The repair loop, with scripted repairers and with patches."""

import importlib.util
import json
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import jsonschema
import pytest

from agents import CHECKS, CLEAN, SALES, capture, files, states, write_patch
from project import BINARY, REPOSITORY

STILL_WRONG = "def clean(orders):\n    return orders[:1]  # wrong\n"
CRASHES = "def clean(orders):\n    return [1]\n"


def fates(report):
    return [(it["name"], it["outcome"]) for it in report["repairs"]]


def test_a_repair_is_made_in_a_fork_on_a_copy_and_applied_on_request(project, agent):
    capture(project)
    before, parent = files(project), project.json("status")["session_id"]
    report = project.json("review", "--repair", *agent.repairs_with(CLEAN))
    assert fates(report) == [("clean", "kept")] and report["unapplied"] == ["main.py"]
    assert files(project) == before
    assert agent.reviewed() == [["load", "clean", "total", "save"], ["clean", "total", "save"]]
    [package] = agent.packages("repair")
    jsonschema.validate(
        package, json.loads((REPOSITORY / "schemas/review/package.json").read_text())
    )
    assert package["repair"]["source"]["untrusted"].startswith("def clean(orders):")
    assert "clean looks failed" in json.dumps(package["repair"]["findings"])
    assert "def total(orders):\n    return" not in json.dumps(package).replace("\\n", "\n")

    events = {it["event"]: it for it in project.events()}
    fork = events["session_forked"]["data"]
    assert (fork["parent"], fork["keep_trusted"], fork["forced"]) == (parent, True, False)
    assert project.json("show", fork["boundary"])["event"]["data"]["name"] == "load"
    assert "+    return [it for it in orders if it['amount'] != 0]" in project.cat(
        events["repair_applied"], "patch"
    )
    assert project.step("load")["data"]["reused"]
    assert len(project.json("graph")["runs"]) == 1

    report = project.json("review", "--apply", *agent.repairs_with(CLEAN))
    assert report["applied"] == ["main.py", "totals.json"] and len(agent.requests()) == 3
    assert project.read("totals.json") == '{"sum": 13}'
    assert project.read("main.py") == before["main.py"].decode().replace(
        'if it["amount"] > 0]  # wrong', "if it['amount'] != 0]"
    )
    assert "Reused 4" in project.run().stderr
    project.agentlog("verify")


def test_a_bad_repair_stays_as_an_abandoned_fork_and_the_next_attempt_is_told(project, agent):
    capture(project, checks="limits.attempts = 3")
    parent = project.json("status")["session_id"]
    report = project.json(
        "review", "--repair", *agent.repairs_with(CRASHES, STILL_WRONG, STILL_WRONG, CLEAN)
    )
    assert fates(report) == [("clean", "abandoned"), ("clean", "abandoned"), ("clean", "kept")]
    assert [it["parent"] for it in project.json("sessions")["sessions"]] == [
        None,
        parent,
        parent,
        parent,
    ]
    last = agent.packages("repair")[-1]
    told = [it["untrusted"] for it in last["repair"]["failed_attempts"]]
    assert (
        "clean is still wrong" in told[0]["outcome"]
        and "+    return orders[:1]" in told[0]["patch"]
    )
    assert "TypeError" in told[1]["outcome"]
    assert last["rejected"]["problem"]["untrusted"] == "that is one of the failed attempts"
    assert report["spent"]["requests"] == len(agent.requests())
    assert len(project.json("context")["failed_attempts"]) == 2


def test_the_loop_ends_with_its_budget_where_it_began(project, agent):
    capture(project)
    parent, flags = (
        project.json("status")["session_id"],
        agent.does(
            "judge() if task == 'review' else replace(f'def clean(orders): return orders[:{turn}]  # wrong')"
        ),
    )
    report = project.json("review", "--repair", "--apply", *flags, code=1)
    assert (
        report["problems"] == ["clean is not repaired after 2 attempts"] and not report["applied"]
    )
    assert project.json("status")["session_id"] == report["session_id"] == parent
    report = project.json("review", "--repair", "--max-repairs", "1", *flags, code=1)
    assert report["problems"] == ["the budget of 1 repairs is spent"]


def test_edits_outside_the_scope_or_that_do_not_parse_are_refused(project, agent):
    capture(project)
    report = project.json(
        "review",
        "--repair",
        *agent.repairs_with(CLEAN + "total = len\n", "def clean(orders:\n", CLEAN),
    )
    problems = [it["rejected"]["problem"]["untrusted"] for it in agent.packages("repair")[1:]]
    assert "with nothing outside it" in problems[0] and "does not parse" in problems[1]
    assert fates(report) == [("clean", "kept")]


MODULE = """\
class A:
    @staticmethod
    def f(n):
        if n:
            n += 1
        elif n is None:
            n = 2
        return n
x = 1"""
EDITS = [
    (
        3,
        False,
        'def f(n):\n    return """a\nb"""',
        MODULE.replace(MODULE[9:-6], '    def f(n):\n        return """a\nb"""'),
    ),
    (5, True, "n -= 1\nn *= 2", MODULE.replace("n += 1", "n -= 1\n            n *= 2")),
    (
        6,
        True,
        "n = 3",
        MODULE.replace(MODULE[MODULE.index("if n:") : MODULE.index("\n        return")], "n = 3"),
    ),
    (9, True, "  x = 2", MODULE[:-1] + "2"),
    (3, False, "def g(n): pass", "the one function `f`"),
    (3, False, "async def f(n): pass", "the one function `f`"),
    (3, False, "    def f(n): pass\nx = 5", "outside the scope"),
    (5, True, "n += 1  # a comment", "changes nothing"),
    (5, True, "def f(): pass", "no new function"),
    (5, True, "n = '''", "unterminated"),
    (9, True, "return", "outside function"),
]


@pytest.fixture
def scope():
    spec = importlib.util.spec_from_file_location("scope", REPOSITORY / "python/repair/scope.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("line", [2, 3])
def test_a_cell_is_replaced_whole(scope, line):
    source = 'a = 1\n# %% two\nb = """\n# %%\n"""\nc = 3\n\n# %%\nd = 4\n'
    request = {"source": source, "line": line, "is_statement": True, "is_cell": True}
    replaced = scope.answer(request | {"replacement": "b = c = 2"})["source"]
    assert replaced == "a = 1\n# %% two\nb = c = 2\n\n# %%\nd = 4\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_only_the_scope_is_replaced(scope, ending):
    for line, is_statement, replacement, expected in EDITS:
        request = {
            "source": "\ufeff" + MODULE.replace("\n", ending),
            "line": line,
            "is_statement": is_statement,
            "replacement": replacement,
        }
        if expected.startswith("class"):
            assert scope.answer(request)["source"] == "\ufeff" + expected.replace("\n", ending)
        else:
            with pytest.raises((scope.Problem, SyntaxError), match=expected):
                scope.answer(request)


def test_the_repairer_can_put_the_blame_on_a_helper(project, agent):
    capture(
        project,
        SALES.replace("int(text)", "abs(int(text))"),
        CHECKS.replace('unique = ["id"]', "sum.amount.max = 13").replace(
            'keeps_rows = "orders"', "rows.min = 1"
        ),
    )
    agent.does("""
        if package["repair"]["name"] == "parse":
            replace("def parse(text): return int(text)")
        answer(suspect_node_refs=[nodes["parse"]["node_ref"]]) if "parse" in nodes else answer(expand_helper_prefixes=["main/load/parse"])
    """)
    project.write(
        "review.toml", project.read("review.toml") + f"repairer.command = {json.dumps(agent.words)}"
    )
    assert fates(project.json("review", "--repair")) == [("parse", "kept")]


def test_a_statement_is_repaired(project, agent):
    project.scan("""
        def double(n): return n * 2
        def show(n): return n
        def main():
            n = double(4)
            n = n - 100
            show(n)
        main()
    """)
    project.json(
        "review",
        "--repair",
        "--apply",
        *agent.does("""
        if task == "repair":
            replace("n = n - 1")
        bad = [it["name"] for it in package["captured_nodes"] if "- 100" in json.dumps(it.get("code"))]
        answer(units=[verdict(it, "failed", bad) if bad and it == "show" else verdict(it) for it in units])
    """),
    )
    assert "    n = n - 1\n    show(n)" in project.read("main.py")


def test_a_second_fault_keeps_its_verdict_across_the_first_repair(project, agent):
    project.scan("""
        def a(): return 1  # wrong
        def b(): return 2
        def c(n): return n
        def main():
            x, y = a(), b()
            print(x, c(y))
        main()
    """)
    project.agentlog("judge", "b", "failed", "--by", "lead", "--reason", "it should be 3")
    project.agentlog("judge", "c", "trusted")
    report = project.json(
        "review", "--repair", "--max-repairs", "1", *agent.repairs_with("def a(): return 5"), code=1
    )
    assert [(it["name"], it["by"], it["reason"]) for it in report["root_causes"]] == [
        ("b", "lead", "it should be 3")
    ]
    assert agent.reviewed() == [["a"], ["a"]] and states(report)["c"] == "tainted"


def test_patches_are_used_one_for_each_root_cause(project):
    capture(project, SALES.replace('{"sum": sum(', '{"sum": -sum('), CHECKS)
    flags = write_patch(project, "1.patch", "> 0]", "!= 0]") + write_patch(
        project, "2.patch", "-sum(", "sum("
    )
    assert "give a --patch" in project.agentlog("review", "--repair", code=2).stderr
    report = project.json("review", *flags, "--apply")
    assert [(it["by"], it["outcome"]) for it in report["repairs"]] == [
        ("patch:1.patch", "kept"),
        ("patch:2.patch", "kept"),
    ]
    assert project.read("totals.json") == '{"sum": 13}'


def test_a_patch_that_breaks_trusted_work_or_does_not_parse_is_not_kept(project):
    capture(project, checks=CHECKS)
    report = project.json("review", *write_patch(project, "p", "> 0]", "> 0"), code=1)
    assert "does not parse" in report["problems"][0] and not report["repairs"]
    report = project.json(
        "review",
        *write_patch(project, "p", 'int(it["id"]), "amount": parse(', '1, "amount": 9 + parse('),
        code=1,
    )
    assert (
        fates(report) == [("clean", "abandoned")]
        and "load was right, and is now wrong" in report["repairs"][0]["reason"]
    )


def test_a_repair_that_never_ends_is_stopped(project):
    capture(project, checks=CHECKS + 'limits.run_timeout = "1s"')
    report = project.json(
        "review",
        *write_patch(project, "p", "def clean(orders):", "def clean(orders):\n    while 1: pass"),
        code=1,
    )
    assert (
        fates(report) == [("clean", "abandoned")]
        and "stopped after 1s" in report["repairs"][0]["reason"]
    )


def test_the_copy_holds_whatever_way_the_script_reaches_its_files(project, tmp_path):
    project.write("lib/rules.py", "def factor(): return -1\n")
    project.write("data/n.txt", "7")
    project.write("c.txt", "log:")
    project.write("job/big/x.txt", "shared")
    project.write(
        "job/review.toml",
        "check = [{ stage = 'factor', range.value.min = 0 }, { stage = 'work', rows = 3 }]\ncopy.share = ['big']",
    )
    (project.folder / "job/out").symlink_to(project.folder / "data")
    project.write(
        "job/main.py",
        f"""
        import glob, os, shutil, sqlite3
        from pathlib import Path
        from rules import factor
        HERE = Path(__file__).resolve().parent
        def work(by):
            n = by * int(open(glob.glob("../data/n.*")[0]).read())
            for place in ("a.txt", HERE / "b.txt", "{project.folder}/c.txt", "out/d.txt"):
                with open(place, "a") as file: file.write(str(n))
            shutil.copy2(HERE / "b.txt", HERE / f"copy{{n}}.txt")
            with sqlite3.connect("{project.folder}/db.sqlite") as db:
                db.execute("create table if not exists t(n)"); db.execute("insert into t values (?)", [n])
            db.close()
            if by < 0: open("old.txt", "w").close()
            assert os.path.exists("{project.folder}/job/old.txt") == (by < 0)
            return [n, open("{project.folder}/c.txt").read(), (HERE / "big/x.txt").resolve().read_text()]
        print(work(factor()))
    """,
    )
    project.env["PYTHONPATH"] = str(project.folder / "lib")
    flags, job = write_patch(project, "job/p", "-1", "1", "lib/rules.py"), project.folder / "job"
    project.run(cwd=job)
    before = files(project)
    project.agentlog("review", flags[0], "p", cwd=job)
    assert files(project) == before
    assert project.cat(project.step("work"), "result") == '[7,"log:7","shared"]'
    project.agentlog("review", "--apply", cwd=job)
    assert project.read("data/d.txt") == "7" and not (job / "copy-7.txt").exists()
    assert sqlite3.connect(project.folder / "db.sqlite").execute("select n from t").fetchall() == [
        (7,)
    ]


def test_too_large_a_copy_is_refused(project):
    capture(project, checks=CHECKS + 'copy.max_size = "100"')
    assert (
        "too much to copy"
        in project.agentlog("review", *write_patch(project, "p", "> 0]", "!= 0]"), code=1).stderr
    )


def test_the_users_own_changes_are_never_overwritten(project):
    capture(project, checks=CHECKS)
    flags = write_patch(project, "p", "> 0]", "!= 0]")
    project.edit("main.py", "import csv", "# mine\nimport csv")
    assert "has changed since it ran" in project.json("review", *flags, code=1)["problems"][-1]
    project.run()
    project.json("review", *flags)
    project.edit("main.py", "# mine", "# mine too")
    before = files(project)
    report = project.json("review", "--apply", code=1)
    assert "has changed since it was repaired" in report["problems"][0] and files(project) == before
    project.edit("main.py", "# mine too", "# mine")
    project.write("totals.json", "my notes")
    report = project.json("review", "--apply", code=1)
    assert report["applied"] == ["main.py"] and project.read("totals.json") == "my notes"


def test_an_erased_repair_is_not_taken_for_a_change_of_the_users(project):
    capture(project, checks=CHECKS)
    project.json("review", *write_patch(project, "p", "> 0]", "!= 0]"))
    session, before = project.json("status")["session_id"], files(project)
    project.agentlog("erase", "--all", "-s", session, "--by", "dpo", "--reason", "asked")
    problems = project.json("review", "--apply", code=1)["problems"]
    assert "the repair of main.py was erased" in problems[0] and files(project) == before


def test_a_secret_in_the_source_stays_there_and_nowhere_else(project, agent):
    key = "sk-ant-api03-" + "x7Qp" * 12
    capture(
        project, SALES.replace("def clean(orders):", f"def clean(orders):\n        key = '{key}'")
    )
    project.json(
        "review",
        "--repair",
        "--apply",
        *agent.does("""
        judge() if task == "review" else replace(package["repair"]["source"]["untrusted"].replace("> 0]  # wrong", "!= 0]"))
    """),
    )
    assert key in project.read("main.py") and "!= 0]" in project.read("main.py")
    assert key not in json.dumps(agent.requests()) and key.encode() not in project.stored_bytes()


def test_a_run_from_another_store_is_not_executed_unasked(project):
    capture(project, checks=CHECKS)
    flags, session = (
        write_patch(project, "p", "> 0]", "!= 0]"),
        project.json("status")["session_id"],
    )
    project.agentlog("archive", "-o", "a.tar.gz")
    project.env["AGENTLOG_STORE"] = str(project.folder / "other")
    project.agentlog("restore", "a.tar.gz")
    assert "add --yes" in project.agentlog("review", "-s", session, *flags, code=1).stderr
    project.agentlog("review", "-s", session, *flags, "--yes")


# For each type of event, which of them to be killed after.
KILLS = {
    "agentlog.review_started": [1],
    "agentlog.checked": [1],
    "agentlog.request": [1, 3],
    "agentlog.receipt": [1, 2, 3, 5],
    "verdict_recorded": [1, 2],
    "agentlog.repair_planned": [1, 2],
    "session_forked": [1],
    "repair_applied": [1],
    "run_started": [1],
    "step_captured": [1],
    "run_finished": [1, 2],
    "agentlog.repair_judged": [1, 2, 3],
    "agentlog.files_applied": [1],
}


@pytest.mark.parametrize(("event", "count"), [(it, n) for it in KILLS for n in KILLS[it]])
def test_a_controller_that_is_killed_goes_on_and_pays_for_nothing_twice(
    project, agent, killer, event, count
):
    capture(project, checks="check = [{ stage = 'load', rows = 3 }]")
    flags = [
        "review",
        "--repair",
        "--apply",
        *agent.does(f"""
        if task == "repair":
            replace({CLEAN!r} if package["repair"]["failed_attempts"] else {STILL_WRONG!r})
        answer(expand_helper_prefixes=["main/load/parse"]) if "load" in units and "parse" not in nodes else judge()
    """),
    ]
    env = project.env | {
        "LD_PRELOAD": killer,
        "KILL_AFTER": f'"event":"{event}"',
        "KILL_COUNT": str(count),
        "TMPDIR": str(agent.folder),
    }
    project.agentlog(*flags, env=env, code=-signal.SIGKILL)
    report = project.json(*flags)
    assert [it["task"] for it in agent.requests()] == [
        "review",
        "review",
        "repair",
        "review",
        "repair",
        "review",
    ]
    assert fates(report) == [("clean", "abandoned"), ("clean", "kept")]
    assert report["spent"]["requests"] == 6 + (event == "agentlog.request")
    assert (
        len(project.json("sessions")["sessions"]) == 3
        and project.read("totals.json") == '{"sum": 13}'
    )
    project.agentlog("verify")


def test_a_signal_stops_the_loop_and_the_agent_even_after_a_run(project, agent):
    capture(project)
    waiting = agent.folder / "waiting"
    flags = agent.does(f"""
        import os, time
        if turn == 2:
            Path("{waiting}").write_text(str(os.getpid()))
            time.sleep(60)
        judge() if task == "review" else replace({CLEAN!r})
    """)
    env = project.env | {"TMPDIR": str(agent.folder)}
    with subprocess.Popen(
        [BINARY, "review", "--repair", *flags], cwd=project.folder, env=env
    ) as running:
        while not (waiting.exists() and waiting.read_text()):
            assert running.poll() is None
            time.sleep(0.02)
        running.terminate()
        assert running.wait(20) == -signal.SIGTERM
    project.json("review", "--repair", *flags)
    status = Path(f"/proc/{waiting.read_text()}/status")
    assert not status.exists() or "zombie" in status.read_text()
    assert len(agent.requests("repair")) == 1


def test_outputs_of_an_input_that_has_changed_since_are_not_applied(project):
    capture(project, checks=CHECKS)
    project.json("review", *write_patch(project, "p", "> 0]", "!= 0]"))
    project.edit("orders.csv", "10", "1000")
    before = files(project)
    assert "orders.csv has changed" in project.json("review", "--apply", code=1)["problems"][0]
    assert files(project) == before


def test_an_input_that_the_repair_removes_is_not_removed_for_the_user(project):
    capture(project, checks=CHECKS)
    flags = write_patch(
        project,
        "p",
        'return [it for it in orders if it["amount"] > 0]',
        "return os.remove('orders.csv') or orders",
    )
    report = project.json("review", *flags, "--apply", code=1)
    assert "orders.csv holds what no run left there" in report["problems"][0] and project.read(
        "orders.csv"
    )


def test_a_file_that_cannot_be_put_back_keeps_the_repair_from_being_trusted(project):
    capture(project, SALES.replace("print(totals)", "open('log', 'a').write(str(totals))"), CHECKS)
    project.write("log", project.read("log") + "a note")
    before, flags = project.read("log"), write_patch(project, "p", "> 0]", "!= 0]")
    assert (
        "log could not be put back"
        in project.json("review", *flags, "--apply", code=1)["problems"][0]
    )
    assert project.read("log") == before


def test_what_a_child_process_wrote_in_the_copy_is_said_not_to_be_applied(project):
    capture(
        project, SALES.replace("print(totals)", "os.system('cp totals.json copy.json')"), CHECKS
    )
    report = project.json("review", *write_patch(project, "p", "> 0]", "!= 0]"), "--apply")
    assert "started a process in the copy" in report["warnings"][0]
