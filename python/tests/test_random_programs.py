"""Composes seeded random programs from ways to go stale, and compares a resume with a plain run.

`AGENTLOG_TEST_PROGRAMS=200` tries more of them.
"""

import ast
import os
import random
import textwrap

import pytest

from twice import Case, compare

START = """
import decimal, functools, json, os, random, sqlite3, time, warnings
import duckdb, numpy as np, pandas as pd
class Job:
    def __init__(self): self.log, self.part = [], None
    def add(self, item): self.log.append(item)
@functools.cache
def remembered(n): return [n]
random.seed(1); np.random.seed(1)
rng = np.random.default_rng(1)
rows = [{"n": 1}, {"n": 2}, {"n": 3}]
row, alias, job, found, limit = rows[0], rows, Job(), [], 1
array = np.arange(12.0).reshape(3, 4); view = array[1]
frame = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [0.1, 0.2, 0.3]}); other = frame * 1
open("out.txt", "w").close()
"""
# `K` is a small number, which an edit may change between the two runs.
PIECES = [
    "limit = max(K, 1)",
    "found.append(limit * K)",
    "rows.append({'n': K})",
    "rows = [it for it in rows if it['n'] != K] or [row]",
    "rows = [dict(it) for it in rows]",
    "rows.sort(key=lambda it: it['n'] * (K - 2))",
    "row = rows[K % len(rows)]",
    "row.update(n=row['n'] + K)",
    "alias = list(rows) if K > 2 else rows",
    "rows.insert(0, alias.pop()); alias.append({'n': K})",
    "for it in rows:\n    if it['n'] > K:\n        continue\n    it['n'] += 1",
    "for n in range(150):\n    limit = (limit * K + n) % 7",
    "job.add(row)",
    "job.part = array[:K % 3 + 1]",
    "job.log, found = found, job.log[:K]",
    "found.append(remembered(K)); remembered(K).append(0)",
    "array *= abs(K)",
    "array = array.copy(order='F' if K % 2 else 'C')",
    "view = array[K % 3]",
    "view += np.float64(K)",
    "array = array + rng.random(array.shape) * K",
    "found.append(random.random() + np.random.rand() * K)",
    "random.seed(K)",
    "random.shuffle(rows)",
    "frame['c'] = frame['a'].mul(K)",
    "frame.loc[frame.index[0], 'a'] = float(K)",
    "frame = frame.assign(b=frame.b + K)",
    "other = frame.mul(K)",
    "other.index.name = str(K)",
    "other = pd.DataFrame(array, copy=bool(K % 2))",
    "frame = pd.read_csv('in.csv')",
    "found.append(len(set(pd.read_csv('in.csv').b.astype(object).tolist())))",
    "found.append(frame.values.flags.writeable)",
    "with open('out.txt', 'w') as file:\n    file.write(str(limit + K))",
    "with open('out.txt') as file:\n    found.append(file.read())",
    "with open('out.txt', 'a') as file:\n    file.write(str(K))",
    "found.append(os.path.exists(f'out-{K}'))",
    "os.makedirs(f'out-{K}', exist_ok=True)",
    "os.environ['SHARE'] = str(K)",
    "found.append(os.environ.get('SHARE'))",
    "decimal.getcontext().prec = K + 1",
    "found.append(str(decimal.Decimal(2) / 3))",
    "found.append(bool(decimal.getcontext().flags[decimal.Inexact]))",
    "pd.set_option('display.precision', K)",
    "found.append(frame.to_string())",
    "duckdb.sql(f'set integer_division = {K % 2 == 0}')",
    "found.append(duckdb.sql('select 7 / 2').fetchall())",
    "found.append(duckdb.sql('select sum(a) from frame').fetchall())",
    "with warnings.catch_warnings(record=True) as caught:\n"
    "    warnings.simplefilter('always')\n"
    "    np.log(array - 100 * K)\n"
    "found.append(len(caught))",
    "base = sqlite3.connect('out.db')\n"
    "base.executescript(f'pragma journal_mode=wal; create table if not exists t(a); insert into t values ({K})')\n"
    "found.append(base.execute('select sum(a) from t').fetchone())\n"
    "base.close()",
    "try:\n    found.append(10 // (K - 2))\nexcept ZeroDivisionError:\n    limit += 1",
    "print('so far', len(found), limit, K)",
]
# Changes everything through one name, and shows it through the others.
END = """
row["n"] += 100; array[...] += 0.5; found.append("end"); frame.index.name = "last"
frame.loc[frame.index[-1], "a"] = -1.0
print(rows, alias, row, vars(job), found, limit, array, view, array.sum().hex(), sep="\\n")
print(frame, other, rng.random(), random.random(), np.random.rand(), ‹0|1›, sep="\\n")
"""


def piece(chance):
    first, second = chance.sample(range(1, 5), 2)
    is_edited = chance.random() < 0.06
    return chance.choice(PIECES).replace("K", f"‹{first}|{second}›" if is_edited else str(first))


def as_function(code, number):
    tree = ast.parse(code.replace("‹", "(").replace("›", ")"))
    stored = {it.id for it in ast.walk(tree) if isinstance(getattr(it, "ctx", None), ast.Store) and hasattr(it, "id")}  # fmt: skip
    names = stored - {"it", "n", "file", "caught", "base"}
    declared = f"global {', '.join(sorted(names))}\n" if names else ""
    return f"def step_{number}():\n{textwrap.indent(declared + code, '    ')}\nstep_{number}()"


def program(seed):
    chance = random.Random(seed)
    style = ("functions", "flat", "cells")[seed % 3]
    parts = [START]
    for number in range(30):
        code = "\n".join(piece(chance) for _ in range(chance.choice([1, 1, 2])))
        if style == "functions" or chance.random() < 0.15:
            code = as_function(code, number)
        elif chance.random() < 0.2:
            code = f"for again in range(2):\n{textwrap.indent(code, '    ')}"
        parts.append("# %%\n" * (style == "cells" and chance.random() < 0.4) + code)
    return "\n".join([*parts, END])


@pytest.mark.parametrize("seed", range(int(os.environ.get("AGENTLOG_TEST_PROGRAMS", "9"))))
def test_a_resume_of_a_random_program_equals_a_plain_run(seed, tmp_path):
    data = "a,b\n1.5,\n2.5,0.5\n3.5,\n" if seed % 4 else "a,b\n‹1|2›.5,\n2.5,0.5\n3.5,\n"
    case = Case(None, program(seed), files={"in.csv": data}, env={"PYTHONWARNINGS": "ignore"})
    project = compare(case, tmp_path)
    assert any(step["data"].get("reused") for step in project.steps())
