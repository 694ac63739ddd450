"""Long columns are stored exactly, and a value that would take too long is left unhashed."""

from pathlib import Path

from stages import ran_again, resumed


def test_random_columns_come_back_as_they_were(project):
    project.python(str(Path(__file__).with_name("random_values.py")), "160")


NANS = """
import math
import numpy as np, pandas as pd

def one(count): return [float("nan")] * count
def many(count): return [float("nan") for _ in range(count)]
def column(count): return pd.Series([np.nan, math.nan, float("nan")] * count, dtype=object)
def scalars(count): return [np.float64("nan")] * count
def distinct(items): return len(set(items))
def kept(items): return items[1:]
def keyed(key): return {key: 1}

for count in (3, 300):
    for make in (one, many, column, scalars):
        items = list(make(count))
        print(distinct(items), np.nan in items, math.nan in items, items[-1] in kept(items))
print(items[0] in keyed(items[0]), (key := float("nan")) in keyed(key))
"""


def test_a_nan_keeps_its_identity(project):
    assert ran_again(resumed(project, NANS)) == {}


# The array has no memory of its own, so only hashing it would take minutes.
VAST = """
import time
import numpy as np

def load(): return {"cells": np.broadcast_to(1.0, (10**6, 10**6)), "notes": []}
def pick(data): return data["notes"]
def note(notes): notes.append(1)
def count(data): return len(data["notes"]), time.time()
def small(): return 2

data = load()
notes = pick(data)
note(notes)
counted = count(data)
print(counted[0], small())
"""


def test_a_vast_value_is_left_unhashed_and_loses_no_edge(project):
    why = ran_again(resumed(project, VAST))
    assert why["load"] == "it returned a dict that is too large to hash in time"
    assert why["count"] == "the argument `data` was too large to hash in time"
    assert "small" not in why
    assert {"load", "note"} <= project.upstream("count")


TABLES = """
import datetime
import pandas as pd

def rows(): return [{"id": n, "size": float("nan") if n == 1 else n / 2, "tags": [n]} for n in range(199)]
def frame():
    table = pd.DataFrame({"day": [datetime.date(2020, 1, 2)] * 300, "a": 1.0}).assign(b=2.0)
    table.loc[0, "day"] = None
    return table
rows(), frame()
"""


def test_a_diff_reads_a_value_the_same_in_any_form(project):
    project.scan(TABLES)
    project.edit("main.py", "range(199)", "range(201)")
    project.edit("main.py", "table.loc[0,", "table = table.copy(); table.loc[:2,")
    project.run()
    text = project.agentlog("diff").stdout
    assert "199 → 201 rows; 0 rows gone, 2 new" in text
    assert "column changed: day (2 rows)" in text


# The run's allowance is used up at once. A replay has no such limit.
SLOW = """
import sys, time
sys.modules["agentlog_scanner.values.allowance"].add_saved(-1e6)

def load(): return [0] * 1_000_000
def stamp(items): return len(items), time.time()
items = load()
print(stamp(items))
"""


def test_a_replay_sees_no_difference_in_a_value_that_was_left_unhashed(project):
    project.scan(SLOW)
    assert "too large to hash" in project.step("stamp")["data"]["not_reusable"]
    assert "no difference was found" in project.agentlog("replay", "--execute").stdout


def test_a_diff_does_not_compare_a_value_that_was_left_unhashed(project):
    project.scan(SLOW)
    project.run()
    diff = project.json("diff")
    assert "load" not in [step["name"] for step in diff["data"]]
    assert diff["not_compared"] > 0
