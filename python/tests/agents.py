"""A scripted agent outside the project's folder, and a small pipeline for it to review."""

import difflib
import json
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

SALES = """
    import csv, json, os

    def load():
        with open("orders.csv") as file:
            return [{"id": int(it["id"]), "amount": parse(it["amount"])} for it in csv.DictReader(file)]

    def parse(text):
        return int(text)

    def clean(orders):
        return [it for it in orders if it["amount"] > 0]  # wrong

    def total(orders):
        return {"sum": sum(it["amount"] for it in orders)}

    def save(totals):
        with open("totals.json", "w") as file:
            json.dump(totals, file)
        print(totals)

    def main():
        orders = load()
        save(total(clean(orders)))

    main()
"""
ORDERS = "id,amount\n1,10\n2,-4\n3,7\n"
CLEAN = "def clean(orders):\n    return [it for it in orders if it['amount'] != 0]\n"
CHECKS = """
    check = [
      { stage = "load", columns = { id = "integer", amount = "number" }, unique = ["id"] },
      { stage = "clean", keeps_rows = "orders" },
      { stage = "total", columns = ["sum"] },
      { file = "totals.json", range.sum.min = 0 },
    ]
"""


def capture(project, script=SALES, checks=None, **options):
    project.write("orders.csv", ORDERS)
    if checks:
        project.write("review.toml", checks)
    project.scan(script, **options)


def states(report):
    return {it["name"]: it["state"] for it in report["units"]}


def files(project):
    found = (it for it in project.folder.rglob("*") if it.is_file() and ".agentlog" not in it.parts)
    return {str(it.relative_to(project.folder)): it.read_bytes() for it in found}


def write_patch(project, name, old, new, source="main.py"):
    text = project.read(source)
    assert old in text
    sides = (it.splitlines(keepends=True) for it in (text, text.replace(old, new)))
    (project.folder / name).write_text(
        "".join(difflib.unified_diff(*sides, f"a/{source}", f"b/{source}", n=1))
    )
    return ["--patch", name]


class Agent:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("scripted.py"), folder)
        self.words = [sys.executable, "-S", str(folder / "agent.py")]

    def does(self, script):
        """Gives the flags that name it."""
        (self.folder / "agent.py").write_text("from scripted import *\n" + textwrap.dedent(script))
        return ["--command", shlex.join(self.words)]

    def repairs_with(self, *sources):
        return self.does(
            f"judge() if task == 'review' else replace({sources!r}[min(turn, {len(sources)}) - 1])"
        )

    def requests(self, task=None):
        log = self.folder / "requests.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        return [it for it in map(json.loads, lines) if task in (None, it["task"])]

    def packages(self, task=None):
        return [it["package"] for it in self.requests(task)]

    def reviewed(self):
        return [
            [it["function_name"] for it in package["assigned_units"]]
            for package in self.packages("review")
        ]
