"""The reviewer that needs no model."""

import json
import sys

import pytest

from agents import CHECKS, CLEAN, ORDERS, SALES, capture, states

RIGHT = SALES.replace("> 0]  # wrong", "!= 0]")


def causes(report):
    return [(it["name"], it["state"]) for it in report["root_causes"]]


def test_declared_checks_trust_and_fail(project):
    capture(project, checks=CHECKS)
    report = project.json("review", code=1)
    assert states(report) == {
        "load": "trusted",
        "clean": "failed",
        "total": "tainted",
        "save": "tainted",
    }
    assert (
        report["root_causes"][0]["reason"]
        == "failed: as many rows as `orders`, which has 3: it has 2"
    )
    project.scan(RIGHT)
    assert project.json("review")["trusted"]


def test_built_in_checks_trust_nothing(project):
    capture(project, RIGHT, 'check = [{ stage = "clean", allow = ["empty"] }]')
    assert set(states(project.json("review", code=1)).values()) == {"unreviewed"}


def test_a_check_that_finds_nothing_to_check_is_no_pass(project):
    capture(
        project,
        RIGHT,
        CHECKS.replace(
            "check = [",
            'check = [{ stage = "cleen", rows = 1 }, { file = "x.csv", rows = 1, optional = true },',
        ),
    )
    assert project.json("review", code=1)["problems"] == [
        "a check was not made: no stage is called cleen"
    ]


def test_a_changed_check_is_made_again_and_a_person_has_the_last_word(project):
    capture(project, RIGHT, CHECKS)
    project.json("review")
    project.edit("review.toml", 'keeps_rows = "orders"', "rows = 9")
    assert causes(project.json("review", code=1)) == [("clean", "failed")]
    project.edit("review.toml", "rows = 9", "rows = 3")
    project.json("review")
    project.edit("review.toml", "rows = 3", "rows = 8")
    project.json("review", code=1)
    project.agentlog("judge", "clean", "trusted")
    project.json("review")
    project.edit("review.toml", "rows = 8", "rows = 7")
    project.json("review", code=1)


def test_checks_that_missed_a_fault_cannot_trust_its_repair(project):
    capture(project, checks=CHECKS.replace('keeps_rows = "orders"', "rows.min = 1"))
    project.agentlog("judge", "clean", "failed")
    assert causes(project.json("review", code=1)) == [("clean", "failed")]
    project.scan(SALES.replace("> 0]", "> 1]"))
    [clean] = [it for it in project.json("review", code=1)["units"] if it["name"] == "clean"]
    assert clean["state"] == "unreviewed" and "which was judged wrong" in clean["reason"]


FLAGS = {
    "empty output": "return []",
    "rows multiplied": "return orders + [it | {'id': it['id'] + 9} for it in orders]",
    "rows lost": "return orders[1:]",
    "column gone all null": "return [it | {'id': None} for it in orders]",
}


@pytest.mark.parametrize("flag", FLAGS)
def test_a_built_in_check_flags_what_the_declared_ones_pass(project, flag):
    capture(project, RIGHT, CHECKS.replace('keeps_rows = "orders"', 'columns = ["amount"]'))
    project.json("review")
    project.edit("main.py", 'return [it for it in orders if it["amount"] != 0]', FLAGS[flag])
    project.run()
    [cause] = project.json("review", code=1)["root_causes"]
    assert (cause["name"], cause["state"]) == ("clean", "suspect") and flag in cause["reason"]
    project.edit(
        "review.toml",
        'columns = ["amount"]',
        'columns = ["amount"], allow = ["empty", "row_drift", "null_column"]',
    )
    project.json("review")


def test_rows_that_grow_with_the_input_are_not_flagged(project):
    capture(project, RIGHT, CHECKS)
    project.json("review")
    project.write("orders.csv", ORDERS + "".join(f"{n},1\n" for n in range(10, 40)))
    project.run()
    project.json("review")


def test_an_exception_is_traced_to_the_helper_that_raised_it(project):
    capture(project, SALES.replace("int(text)", "int(text) // (int(text) + 4)"), code=1)
    report = project.json("review", code=1)
    assert causes(report) == [("parse", "suspect")] and states(report) == {"load": "failed"}
    assert "ZeroDivisionError" in report["units"][0]["reason"]


def test_a_fault_that_only_a_later_check_sees_is_traced_to_the_edit(project):
    capture(project, RIGHT, CHECKS)
    project.json("review")
    project.edit("main.py", "return int(text)", "return -int(text)")
    project.edit(
        "main.py", 'sum(it["amount"] for it in orders)', 'sum([it["amount"] for it in orders])'
    )
    project.run()
    report = project.json("review", code=1)
    assert causes(report) == [("parse", "suspect")] and states(report)["save"] == "failed"


def test_a_command_is_given_the_value_what_it_came_from_and_the_files(project):
    project.write(
        "check.py",
        """
        import json, sys
        given = json.load(sys.stdin)
        open("../runs", "a").write("x")
        assert json.load(open(given["files"]["totals.json"])) == given["upstream"]["total"] == given["value"]
        assert given["value"]["sum"] == 13, "the refund is missing"
    """,
    )
    capture(
        project,
        checks=f'[[check]]\nfile = "*.json"\ncommand = {json.dumps([sys.executable, "check.py"])}',
    )
    for _ in range(2):
        report = project.json("review", code=1)
        # `save` wrote what it was given.
        assert causes(report) == [("total", "suspect")]
        assert "the refund is missing" in report["units"][-1]["reason"]
    assert project.read("../runs") == "x"
    project.write("check.py", "raise SystemExit(2)")
    project.scan(RIGHT)
    save = project.json("review", code=1)["units"][-1]
    assert save["state"] == "unreviewed" and "could not check" in save["reason"]


VALUES = {
    "pd.DataFrame({'a': [1, 2], 'b': ['x', None], 'c': [0.5, np.nan], 'd': [True, False]})": [
        {"a": 1, "b": "x", "c": 0.5, "d": True},
        {"a": 2, "b": None, "c": None, "d": False},
    ],
    "pd.DataFrame({'k': pd.Categorical(['u', None]), 'n': pd.array([1, None], 'Int64'), 't': pd.to_datetime(['2026-01-02', None])})": [
        {"k": "u", "n": 1, "t": "2026-01-02T00:00:00"},
        {"k": None, "n": None, "t": None},
    ],
    "pd.DataFrame({'k': ['a', 'a'], 'j': [1, 2], 'n': [3, 4]}).groupby(['k', 'j']).n.sum()": [
        {"k": "a", "j": 1, "n": 3},
        {"k": "a", "j": 2, "n": 4},
    ],
    "pl.DataFrame({'a': [1, None], 'b': ['x', 'y'], 'c': [1.5, 2.5]})": [
        {"a": 1, "b": "x", "c": 1.5},
        {"a": None, "b": "y", "c": 2.5},
    ],
    "pa.table({'a': [1, 2], 'b': ['x', None]})": [{"a": 1, "b": "x"}, {"a": 2, "b": None}],
    "np.asfortranarray([[1, 2], [3, 4]]), np.float32(0.5), np.arange(2)": [
        [{"0": 1, "1": 2}, {"0": 3, "1": 4}],
        0.5,
        [0, 1],
    ],
    "[Point(1, shared := [2]), {3: shared}, Counter('aa'), date(2026, 1, 2), Decimal('1.5')]": [
        {"x": 1, "y": [2]},
        {"3": [2]},
        {"a": 2},
        "2026-01-02",
        1.5,
    ],
    "{'frame': (frame := pd.DataFrame({'a': [1]})), 'list': (own := [7]), 'again': [own, frame]}": {
        "frame": [{"a": 1}],
        "list": [7],
        "again": [[7], [{"a": 1}]],
    },
}


def test_checks_read_the_values_of_each_library(project):
    header = """
import numpy as np, pandas as pd, polars as pl, pyarrow as pa
from collections import Counter
from dataclasses import make_dataclass
from datetime import date
from decimal import Decimal
Point = make_dataclass("Point", ["x", "y"])
Point.__module__ = "__main__"
"""
    project.scan(
        header + "".join(f"def f{n}(): return {it}\nf{n}()\n" for n, it in enumerate(VALUES))
    )
    checks = [
        f'[[check]]\nstage = "f{n}"\ncommand = "sh -c \'cat > f{n}.json\'"'
        for n in range(len(VALUES))
    ]
    project.write("review.toml", "\n".join(checks))
    project.json("review")
    assert [json.loads(project.read(f"f{n}.json"))["value"] for n in range(len(VALUES))] == list(
        VALUES.values()
    )


def test_what_cannot_be_read_is_not_trusted(project):
    project.write(
        "review.toml", "check = [{ stage = 'a', range.n.min = 0 }, { stage = 'b', rows.min = 0 }]"
    )
    project.write(".agentlog/config.toml", "run.max_value_size = 3000")
    project.scan(
        "def a(): return [{'n': open(__file__)}]\ndef b(): return list(range(5000))\na(); b()"
    )
    assert [
        (it["state"], "cannot be read" in it["reason"])
        for it in project.json("review", code=1)["units"]
    ] == [("unreviewed", True)] * 2


def test_a_script_of_statements_is_checked_by_its_file(project):
    project.scan("rows = ['a,b', '1,2']\nopen('out.csv', 'w').write('\\n'.join(rows))")
    assert set(states(project.json("review", code=1)).values()) == {"unreviewed"}
    project.write("review.toml", "check = [{ file = './out.csv', columns = { a = 'integer' } }]")
    assert states(project.json("review"))["main.py:2"] == "trusted"
    assert project.states()["main.py:1"] == "not_pipeline_step"
    project.agentlog("judge", "--run", "trusted")
    assert project.states()["main.py:1"] == "trusted"


def test_a_failed_check_on_a_file_is_followed_to_the_statement_at_fault(project):
    project.scan("""
        import pandas as pd
        orders = pd.DataFrame({"id": [1, 2], "shop": ["a", "b"]})
        shops = pd.DataFrame({"shop": ["a", "a", "b"], "town": ["x", "y", "z"]})
        joined = orders.merge(shops, on="shop")
        joined = joined.sort_values("town")
        joined.to_csv("out.csv", index=False)""")
    project.write("review.toml", "check = [{ file = 'out.csv', unique = ['id'] }]")
    assert [it["name"] for it in project.json("review", code=1)["root_causes"]] == ["main.py:4"]


BAD_PLANS = {
    "[[check]]\nstage = 'a'\nuniqe = ['id']": "unknown field `uniqe`",
    "[[check]]\nstage = 'a'": "the check of a checks nothing",
    "[[check]]\nrows = 1": "needs a `stage` or a `file`",
    "[[check]]\nstage = 'a'\nrange.n = { min = 2, max = 1 }": "nothing can lie within",
    "[[check]]\nstage = 'a'\nrange.n.min = nan": "nothing can lie within",
    "reviewer.timeout = 'soon'": "expected a time",
    "reviewer.model = 'm'": "not who is to ask it",
    "limits.section_units = 0": "nonzero",
}


def test_a_plan_that_could_be_misread_is_refused(project):
    project.scan(CLEAN + "clean([])")
    for plan, problem in BAD_PLANS.items():
        project.write("review.toml", plan)
        assert problem in project.agentlog("review", code=1).stderr


def test_a_check_that_cannot_be_made_is_no_pass_whatever_else_trusts_the_stage(project):
    capture(
        project,
        RIGHT,
        CHECKS.replace("check = [", "check = [{ stage = 'parse', command = './absent' },"),
    )
    report = project.json("review", code=1)
    assert states(report)["load"] == "unreviewed" and "could not check" in report["problems"][0]
    project.edit("review.toml", "./absent", "true")
    project.json("review")
    project.edit("review.toml", "'true'", "'./absent'")
    project.json("review", code=1)


def test_a_command_is_not_run_on_a_file_that_was_not_stored_or_is_gone(project):
    project.write(".agentlog/config.toml", "run.max_value_size = 3000")
    project.write("review.toml", "check = [{ file = 'out', command = 'true' }]")
    project.scan("def a(): open('out', 'w').write('x' * 5000)\na()")
    assert "was not stored cannot be read" in project.json("review", code=1)["problems"][0]
    project.scan(
        "import os\ndef a(): open('out', 'w').write('x')\ndef b(): os.remove('out')\na(); b()"
    )
    assert "no stage wrote out" in project.json("review", code=1)["problems"][0]


def test_calls_past_the_limit_do_not_pass_unchecked(project):
    project.write("review.toml", "check = [{ stage = 'score', range.value.min = 0 }]")
    project.write(".agentlog/config.toml", "run.max_calls = 10")
    project.scan(
        "def score(n): return 12 - n\ndef main():\n    for n in range(15): score(n)\nmain()"
    )
    assert "only the first calls of score" in project.json("review", code=1)["problems"][0]


def test_files_that_changed_after_the_run_are_told_and_are_not_handed_on(project):
    capture(project, RIGHT, CHECKS)
    project.json("review")
    project.write("orders.csv", ORDERS + "4,1\n")
    assert "orders.csv has changed since" in project.json("review")["warnings"][0]
    assert not project.json("context")["trusted_outputs"]
    project.write("orders.csv", ORDERS)
    project.write("totals.json", "{}")
    assert "totals.json has changed since" in project.json("review", code=1)["problems"][0]


def test_rows_of_a_csv_file_are_never_its_lines(project):
    project.write("review.toml", "[[check]]\nfile = 'out.csv'\nrows = 2\nsum.amount.max = 4")
    script = "def save(): open('out.csv', 'w').write({!r})\nsave()"
    project.scan(script.format("Sales\n\nid;amount\n1;1,5\n2;2,5\n"))
    assert project.json("review")["trusted"]
    project.scan(script.format("id;amount\n1;1;5\n"))
    assert "line 2 has 3 cells" in project.agentlog("review", "--json", code=1).stdout
