"""A step that wrongly did nothing is still upstream, and so is one whose result was remembered."""

import pytest

STAGE = "def stage(value): return 1\n"
UPSTREAM = {
    "an empty result": """
        def up(): return []
        total = 100
        for refund in up():
            total -= refund
        stage(total)""",
    "a condition that was false": """
        def up(): return False
        def main():
            rate = 1
            if up():
                rate = 2
            stage(rate)
        main()""",
    "a filter that dropped all": """
        def up(n): return False
        kept = []
        for n in [1, 2]:
            if up(n):
                kept.append(n)
        stage(kept)""",
    "a continue": """
        def up(n): return n < 0
        kept = []
        for n in [-1, -2]:
            if up(n):
                continue
            kept.append(n)
        stage(kept)""",
    "a break": """
        def up(n): return True
        kept = []
        for n in [1, 2]:
            if up(n):
                break
            kept.append(n)
        stage(kept)""",
    "a while that never ran": """
        def up(): return False
        count = 0
        while up():
            count += 1
        stage(count)""",
    "a return that was not taken": """
        def up(): return False
        def main():
            if up():
                return
            stage(1)
        main()""",
    "a row that was left alone": """
        def up(row): return False
        rows = [{"n": 1}]
        for row in rows:
            if up(row):
                row["n"] = 0
        stage(rows)""",
    "a removal that removed nothing": """
        def up(rows):
            for row in list(rows):
                if row < 0: rows.remove(row)
        rows = [1]; alias = {"rows": rows}
        up(rows)
        stage(alias)""",
    "a helper that changed nothing": """
        def fix(row):
            if row["n"] < 0: row["n"] = 0
        def up(row): fix(row)
        row = {"n": 1}
        up(row)
        stage(row)""",
    "a method that left self alone": """
        class Job:
            def __init__(self): self.rows = [1]
            def up(self): self.rows.sort()
        job = Job()
        job.up()
        stage(job.rows)""",
    "a global that was left alone": """
        LIMIT = 1
        def up(is_large):
            global LIMIT
            if is_large: LIMIT = 9
        up(False)
        stage(LIMIT)""",
    "a frame with no duplicates on that key": """
        import pandas as pd
        def up(frame): frame.drop_duplicates(["a", "id"], inplace=True)
        frame = pd.DataFrame({"id": [1, 2], "a": [5, 5]})
        up(frame)
        stage(frame)""",
    "a check that did not raise": """
        def up(n): assert n
        kept = []
        for n in [1]:
            try:
                up(n)
            except AssertionError:
                continue
            kept.append(n)
        stage(kept)""",
    "a condition on a call that changes a global": """
        ROWS = [1]
        def up(): return False
        def fix(): ROWS.clear()
        if up():
            fix()
        stage(ROWS)""",
    "a closure's variable that was left alone": """
        def main():
            count = 0
            def up():
                nonlocal count
                if count: count = 1
            up()
            stage(count)
        main()""",
    "a global that is assigned by its name": """
        def up(name): globals()[name] = 1
        up("made")
        stage(made)""",
    "a file that was not written anew": """
        import os
        def up():
            if not os.path.exists("main.py"): open("main.py", "w").close()
        def read(): return open("main.py").read()
        up()
        stage(read())""",
    "files that were not removed": """
        import os
        def up(): return []
        for name in up():
            os.remove(name)
        stage(os.listdir("."))""",
    "rows that were not inserted": """
        import sqlite3
        def up(): return []
        base = sqlite3.connect(":memory:"); base.execute("create table t(a)")
        for row in up():
            base.execute("insert into t values (?)", row)
        count = base.execute("select count(*) from t").fetchone()
        stage(count)""",
    "a setting that was left alone": """
        import decimal
        def up(): return False
        if up():
            decimal.getcontext().prec = 3
        stage(1)""",
    "a cached result": """
        import functools
        @functools.cache
        def up(): return 5
        up()
        stage(up())""",
    "a cache made by a call, and used in a function": """
        import functools
        def up(): return 5
        cached = functools.lru_cache(up)
        def later(): return cached()
        cached()
        stage(later())""",
    "decimal's precision": """
        import decimal
        def up(): decimal.getcontext().prec = 2
        up()
        stage(1)""",
    "a setting that a statement took from a result": """
        import decimal
        def up(): return 2
        decimal.getcontext().prec = up()
        stage(1)""",
}
UNRELATED = {
    "a step that only reads": """
        def up(rows): print(len(rows))
        rows = [1]
        up(rows)
        stage(rows)""",
    "a condition on another variable": """
        def up(): return False
        rate, other = 1, 2
        if up():
            other = 3
        stage(rate)""",
    "a continue in a loop that has ended": """
        def up(n): return True
        rate = 1
        for n in [1]:
            if up(n):
                continue
        stage(rate)""",
    "a loop that wrote its files": """
        def up(): return ["a"]
        for name in up():
            open(name, "w").close()
        stage(open("main.py").read())""",
    "the set-up of logging": """
        import logging
        def up(): logging.basicConfig(level=logging.INFO)
        up()
        stage(1)""",
}


def upstream_of_stage(project, script):
    project.scan(STAGE + script.replace("\n        ", "\n"))
    return {name.rpartition(".")[2] for name in project.upstream("stage")}


@pytest.mark.parametrize("name", UPSTREAM)
def test_a_step_that_had_a_say_is_upstream(project, name):
    assert "up" in upstream_of_stage(project, UPSTREAM[name])


@pytest.mark.parametrize("name", UNRELATED)
def test_a_step_that_had_none_is_not(project, name):
    assert "up" not in upstream_of_stage(project, UNRELATED[name])
