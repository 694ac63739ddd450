"""Top-level statements and cells are stages that can be seen, judged and reused."""

import pytest

from twice import REUSED, Case, check

RESUMES = {
    "an assignment, after an edit above and below": Case(REUSED, """
        import math
        ‹|# A new line.›
        n = 5
        total = math.fsum(range(n))  # stage
        print(total + ‹1|2›)"""),
    "a changed input": Case("the global `n` changed", """
        import math
        n = ‹5|6›
        total = math.fsum(range(n))  # stage
        print(total)"""),
    "an input that is changed through an alias": Case("changed", """
        import math
        rows = [1.0]; alias = [rows]
        alias[0].append(‹2|3›)
        total = math.fsum(rows)  # stage
        print(total)"""),
    "a method that changes its object": Case(REUSED, """
        rows = [3, 1, 2]; alias = {"rows": rows}
        rows.sort()  # stage
        print(alias, ‹1|2›)"""),
    "an annotated assignment": Case(REUSED, """
        total: int = sum([1, 2])  # stage
        print(total, __annotations__)"""),
    "an assignment of the annotations themselves": Case(REUSED, """
        __annotations__ = dict(total=int)  # stage
        print(__annotations__)"""),
    "a loop that prints, past the limit of rounds": Case(REUSED, """
        total, squares = 0, []
        for n in range(500):  # stage
            total += n
            squares.append(n * n)
            if n % 200 == 0: print(n)
        print(total, n, squares[-1], ‹1|2›)"""),
    "a variable that a block may leave as it is": Case("changed", """
        found = ‹1|2›
        for n in range(3):  # stage
            if n > 5: found = n
            last = n
        print(found, last)"""),
    "a loop's variable that hides a builtin": Case("max", """
        for max in range(3):  # stage
            last = max
        print(max, last)"""),
    "a file that is read under with": Case(REUSED, """
        import csv
        with open("in.csv") as file:  # stage
            reader = csv.reader(file)
            rows = list(reader)
        with open("out.txt", "w") as file:
            file.write(str(rows + [‹1|2›]))""", files={"in.csv": "a,b\n"}),
    "a handle that later code has begun to read": Case("later code now reads it", """
        with open("in.csv") as file:  # stage
            text = file.read()
        print(text, ‹1|file.closed›)""", files={"in.csv": "a,b\n"}),
    "a changed file": Case("in.csv changed", """
        with open("in.csv") as file:  # stage
            text = file.read()
        print(text)""", files={"in.csv": "‹a|b›"}),
    "a statement that raised and was caught": Case("did not run to its end", """
        import time
        rows = [1, 0]
        try:
            rows.extend(time.sleep(0.1) or 1 // n for n in rows[:])  # stage
        except ZeroDivisionError:
            print("caught", rows, ‹1|2›)"""),
    "a slow statement in a loop that runs again": Case(REUSED, """
        import os, time
        for n in range(2):
            square = time.sleep(0.05) or n * n  # stage
            print(square, os.getpid() > ‹0|1›)"""),
    "the last statement under a with": Case(REUSED, """
        import contextlib, math, os, time, warnings
        @contextlib.contextmanager
        def section():
            yield
            print("done")
        with section(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            total = time.sleep(0.05) or math.fsum([1, 2])  # stage
        print(total, ‹1|2›)"""),
    "the last statement before a break": Case(REUSED, """
        import os, time
        def numbers():
            try: yield 3
            finally: print("closed")
        for n in numbers():
            square = time.sleep(0.05) or n * n  # stage
            break
        print(square, ‹1|2›)"""),
    "a statement that is slow only in later rounds": Case(REUSED, """
        import os, time
        for n in range(4):
            square = time.sleep(0.05 * (n > 1)) or n * n  # stage
            print(square, os.getpid() > ‹0|1›)"""),
    "a slow statement in a script of functions": Case(REUSED, """
        import time
        def show(n): print(n, ‹1|2›)
        answer = time.sleep(0.05) or 4  # stage
        show(answer)"""),
    "a function that it passes to a library": Case(REUSED, """
        import functools, math, operator
        def double(n):
            if n == 3: print("three")
            return 2 * n
        rows = list(map(double, range(300)))  # stage
        print(math.fsum(rows), ‹1|2›)"""),
    "an edit of that function": Case("the code of `double`", """
        import math
        def double(n): return ‹2|3› * n
        rows = list(map(double, range(300)))  # stage
        print(math.fsum(rows))"""),
    "a variable that it assigns, and that a function in it reads first": Case("`rate` changed", """
        # %%
        def doubled(): return rate * 2
        rate = ‹1|2›
        rate = abs(doubled())  # stage
        print(rate)"""),
    "a seeded draw": Case(REUSED, """
        import random
        random.seed(4)
        first = random.random()  # stage
        print(first, random.random(), ‹1|2›)"""),
    "a format that takes all variables": Case("variables that it does not name", """
        day = "‹mon|tue›"
        name = "out_{day}".format(**locals())  # stage
        print(name)"""),
    "the names that a pattern and a handler set": Case(REUSED, """
        error = 1
        for item in [{"a": 1, "b": 2}]:  # stage
            match item:
                case {"a": first, **rest}: pass
            try: 1 / 0
            except ZeroDivisionError as error: pass
        print(first, rest, "error" in globals())"""),
    "the clock": Case("it read the clock", """
        import time
        began = time.time()  # stage
        print(time.time() - began < 100)"""),
    "a search that times its own fits": Case(REUSED, """
        from sklearn.linear_model import Ridge
        from sklearn.model_selection import GridSearchCV
        search = GridSearchCV(Ridge(), {"alpha": range(1, 20)}, cv=2)
        search.fit([[0], [1], [2], [4]], [0, 1, 2, 3])  # stage
        print(search.best_params_, search.predict([[‹1|2›]]))"""),
    "a slow loop that notes the time": Case("it read the clock", """
        from time import perf_counter as tick, sleep
        for n in range(2):  # stage
            began = tick(); sleep(0.02)
        print(tick() - began < 100)"""),
    "a loop that defines a function": Case("it defines a function", """
        # %%
        for n in range(2):  # stage
            def scaled(x, n=n): return x * n
        print(scaled(2))"""),
    "a statement of a cell that is edited": Case(REUSED, """
        # %%
        import math
        # %% Totals
        total = math.fsum([1, 2])  # stage
        print(total, ‹1|2›)"""),
    "statements under a main guard": Case(REUSED, """
        import math
        if __name__ == "__main__":
            total = math.fsum([1, 2])  # stage
            print(total, ‹1|2›)"""),
}  # fmt: skip


@pytest.mark.parametrize("name", RESUMES)
def test_a_resume_gives_what_a_plain_run_gives(name, tmp_path):
    check(RESUMES[name], tmp_path)


FLAT = """
    import json, time
    rows = json.loads("[3, -1, 2]")
    kept = []
    for row in rows:
        if row > 0:
            kept.append(row)
    time.sleep(0.2)
    total = sum(kept)
    print(total)
"""
CELLS = """
    # %% Load
    import json
    rows = json.loads("[3, -1, 2]")
    # %%
    kept = [row for row in rows if row > 0]
    with open("kept.json", "w") as file:
        json.dump(kept, file)
    # %%
    other = 5
    # %%
    print(open("kept.json").read())
"""


def stages(project):
    return {node["name"]: node["state"] for node in project.json("graph")["nodes"]}


def test_the_statements_of_a_flat_script_are_stages_that_need_verdicts(project):
    project.scan(FLAT)
    lines = [2, 3, 4, 7, 8, 9]
    assert stages(project) == {f"main.py:{line}": "unreviewed" for line in lines}
    edges = {edge[:2] for edge in project.edges()}
    assert edges == {(f"main.py:{a}", f"main.py:{b}") for a, b in [(2, 4), (3, 4), (4, 8), (8, 9)]}


def test_a_verdict_on_a_cell_reaches_what_uses_its_variables_and_files(project):
    project.scan(CELLS)
    project.trust_all()
    project.agentlog("judge", project.step("main.py:cell-1")["hash"], "failed")
    states = ["failed", "tainted", "trusted", "tainted"]
    assert stages(project) == {f"main.py:cell-{n}": it for n, it in enumerate(states, 1)}


def test_a_cell_that_is_unchanged_keeps_its_verdict(project):
    project.scan(CELLS)
    project.trust_all()
    project.edit("main.py", "other = 5", "other = 6")
    project.run()
    states = ["trusted", "trusted", "unreviewed", "trusted"]
    assert stages(project) == {f"main.py:cell-{n}": it for n, it in enumerate(states, 1)}


def test_nothing_is_reused_without_a_verdict_and_the_summary_says_what_that_cost(project):
    project.scan(FLAT)
    summary = project.run().stderr
    assert not any(step["data"].get("reused") for step in project.steps())
    assert "main.py:7 cost the most by running again" in summary
    assert "To have it reused, trust it, as with `agentlog judge --run trusted`." in summary


def test_the_summary_names_the_slow_call_and_not_its_caller(project):
    project.scan("""
        import subprocess, time
        def slow(): subprocess.run(["sleep", "0.3"])
        def quick(): time.sleep(0.11); open("log", "a").close()
        def main(): quick(); slow()
        main()""")  # fmt: skip
    project.trust_all()
    summary = project.run().stderr
    assert "slow cost the most by running again" in summary
    assert "do its work in this process" in summary


def test_a_resumed_run_is_replayed_exactly_and_resumed_again(project):
    project.scan("import random\nnoise = random.random()\n" + FLAT.replace("\n    ", "\n"))
    first = project.run().stdout
    project.trust_all()
    project.edit("main.py", "import random", "\n\nimport random")
    for _ in range(2):
        assert project.run().stdout == first
        assert project.step("main.py:9")["data"]["reused"]
    assert project.json("replay", "--execute")["runs"][-1]["reproduced"]


def test_the_statements_of_a_script_of_functions_need_no_verdicts(project):
    project.scan("""
        import logging, random
        def work(): return random.random()
        logging.basicConfig(); random.seed(1); logging.info("start")
        if __name__ == "__main__":
            print(work())""")  # fmt: skip
    assert list(stages(project)) == ["work"]


def test_a_setting_makes_what_drew_entropy_or_read_the_clock_run_again(project):
    project.scan("""
        import random, time
        def draw(): return random.random()
        def stamp(): return time.time()
        def fixed(): return 1
        print(draw(), stamp(), fixed())""")  # fmt: skip
    project.trust_all()
    project.write(".agentlog/config.toml", "[run]\nreuse_clock_and_entropy = false\n")
    project.run()
    assert "it read entropy" in project.step("draw")["data"]["ran_again"]
    assert "it read the clock" in project.step("stamp")["data"]["ran_again"]
    assert project.step("fixed")["data"]["reused"]


def test_a_verdict_on_a_cell_reaches_the_users_of_what_it_defines(project):
    project.scan("# %%\ndef double(n): return 2 * n\n# %%\nprint(double(2))")
    project.trust_all()
    project.agentlog("judge", project.step("main.py:cell-1")["hash"], "failed")
    assert project.states()["double"] == "tainted"


def test_files_left_open_are_written_and_finalizers_run_at_the_end(project):
    done = project.scan("""
        import decimal
        class Noisy:
            def __del__(self): print("freed")
        def log(text): file.write(text)
        file, noisy = open("out.txt", "w"), Noisy()
        decimal.DefaultContext.prec = 9
        log("hello")""")  # fmt: skip
    assert (done.stdout, project.read("out.txt")) == ("freed\n", "hello")
