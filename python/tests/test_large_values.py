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
    assert (
        why["count"] == "it uses a dict that is too large to hash in time (in the argument `data`)"
    )
    assert "small" not in why
    assert {"load", "note"} <= project.upstream("count")
