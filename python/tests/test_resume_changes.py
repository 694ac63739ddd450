"""What a reused call changed in place is changed again, so that every alias sees it."""

import pytest

from twice import REUSED, Case, check, compare

CASES = {
    "self": Case(REUSED, """
        class Job:
            def __init__(self): self.rows, self.log, self.total = [{"n": 1}, {"n": 2}], [], None
            def stage(self):
                self.total = sum(row["n"] for row in self.rows)
                self.log.append(self.rows[0])
                del self.rows
        job = Job(); log, first = job.log, job.rows[0]
        job.stage()
        print(vars(job), log is job.log, log[0] is first, ‹1|2›)"""),
    "a row that is changed and taken out": Case(REUSED, """
        def stage(rows): rows.pop()["n"] += 5
        rows = [{"n": 1}, {"n": 2}]
        ‹|kept = rows[1]›
        stage(rows)
        print(rows, ‹0|kept›)"""),
    "a result that the argument holds too": Case(REUSED, """
        def stage(groups):
            groups["new"] = made = [1]
            return made
        groups = {}
        stage(groups).append(2)
        print(groups)"""),
    "one list in two arguments": Case(REUSED, """
        def stage(a, b): a["x"].append(len(b))
        inner = []
        a, b = {"x": inner}, [inner]
        stage(a, b)
        print(a, b, inner)"""),
    "globals that are assigned, changed and deleted": Case(REUSED, """
        SEEN, OLD, LIMIT = [], [1], 0
        def stage():
            global LIMIT, OLD, FRESH
            SEEN.append(OLD); OLD.append(2)
            LIMIT, FRESH = 5, SEEN
            del OLD
        alias = OLD
        stage()
        print(SEEN, LIMIT, FRESH is SEEN, SEEN[0] is alias, alias, "OLD" in globals())"""),
    "slots and the standard containers": Case(REUSED, """
        from collections import Counter, OrderedDict, defaultdict, deque
        class Point:
            __slots__ = ("x", "y")
        def stage(point, counts, ordered, groups, last):
            point.y = point.x; del point.x
            counts.update("abb"); ordered.move_to_end("a"); groups[1].append(2); last.extend([1, 2, 3])
        point = Point(); point.x = 4
        rest = Counter("a"), OrderedDict(a=1, b=2), defaultdict(list), deque(maxlen=2)
        stage(point, *rest)
        print(point.y, hasattr(point, "x"), rest)"""),
    "a dict that a loop is going through": Case(REUSED, """
        class Totals:
            def __init__(self): self.parts, self.sum = {"id": 0, "a": 1, "b": 10, "c": 100}, 0
            def stage(self, key): self.sum += self.parts[key]
        totals = Totals()
        del totals.parts["id"]
        for key in totals.parts:
            totals.stage(key)
        print(totals.sum)"""),
    "the dict of an object's fields": Case("the very dict", """
        import argparse
        def stage(args): return vars(args)
        args = argparse.Namespace(rate=1)
        stage(args)["rate"] = 5
        print(args)"""),
    "an object with a finalizer": Case("has a finalizer", """
        class Writer:
            def __init__(self): self.rows = []
            def stage(self): self.rows.append(1)
            def __del__(self): print("flush", self.rows)
        def main():
            writer = Writer(); writer.stage()
        main(); print("end")"""),
    "a set": Case("cannot be restored exactly", """
        def stage(rows, seen): rows.append(1); seen.add(9)
        rows, seen = [], {1}
        stage(rows, seen)
        print(rows, seen)"""),
    "an attribute of a class": Case("it changed the global `Job`", """
        class Job:
            runs = 0
            def stage(self): self.done = True; type(self).runs += 1
        job = Job(); job.stage()
        print(Job.runs, vars(job))"""),
    "an array, seen through a view": Case(REUSED, """
        import numpy as np
        def stage(part): part *= 2
        whole = np.arange(6.0)
        stage(whole[2:])
        print(whole)"""),
    "a view that an object keeps": Case("shares memory", """
        import numpy as np
        class Model:
            def stage(self, data): self.head = data[:2]
        model, data = Model(), np.zeros(4)
        model.stage(data)
        data += 1
        print(model.head)"""),
    "a frame": Case(REUSED, """
        import pandas as pd
        def stage(frame):
            frame["c"] = frame.a * 2
            frame.loc[0, "a"] = 7
            frame.index.name = "row"
            del frame["b"]
        frame = pd.DataFrame({"a": [1, 2, 3], "b": ["x", "y", None]})
        alias = frame
        stage(frame)
        print(alias, alias.dtypes)"""),
    "a frame whose memory an array views": Case("an array or a table shares memory", """
        import pandas as pd
        def stage(frame): frame.loc[0, "a"] = 7.0
        frame = pd.DataFrame({"a": [1.0, 2.0]})
        view = ‹None|frame.values›
        stage(frame)
        print(frame, view)"""),
    "a generator inside what is changed": Case(REUSED, """
        import random
        class Walk:
            def __init__(self): self.random, self.steps = random.Random(3), []
            def stage(self): self.steps.append(self.random.random())
        walk = Walk(); generator = walk.random
        walk.stage()
        print(walk.steps, generator.random())"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_a_change_in_place_is_made_again_or_the_call_runs(name, tmp_path):
    check(CASES[name], tmp_path)


# Before pandas 3, a change to `table` shows in each `other` of these.
RELATED_TABLES = [
    'table = frame; other = frame["a"]',
    "table = frame; other = frame[:2]",
    "table = frame; other = frame.copy(deep=False)",
    "table = frame; other = pd.DataFrame(frame)",
    "table = frame; other = frame.values",
    "table = frame; other = frame.iloc[:, 0].array",
    "table = frame.iloc[:, 0]; other = frame",
    "table = frame.a.copy(); other = pd.Series(table)",
    'table = frame.astype("Float64"); other = table.iloc[:, 0]',
    'table = frame.astype("category"); other = table[:2]',
    "table = pd.Series(pd.interval_range(0, 3)); other = table[:2]",
]


@pytest.mark.parametrize("related", RELATED_TABLES)
def test_a_change_in_place_reaches_the_tables_that_it_would_in_a_plain_run(related, tmp_path):
    script = f"""
        import pandas as pd
        def load(): return pd.DataFrame({{"a": [1.0, 2.0, 3.0], "b": [4.0, 5.0, 6.0]}})
        def stage(table): table.iloc[0] = table.iloc[1]
        frame = load()
        {related}
        stage(table)
        print(table, other)"""
    compare(Case(REUSED, script), tmp_path)


def test_a_continue_does_not_serve_a_reused_call_without_its_changes(project):
    project.scan("""
        import os
        def fill(rows): rows.append(1)
        def report(rows): print(rows); assert os.environ.get("READY")
        rows = []
        fill(rows)
        report(rows)""", code=1)  # fmt: skip
    project.agentlog("judge", project.step("fill")["hash"], "trusted")
    project.run(code=1)
    assert project.step("fill")["data"]["reused"]
    project.env["READY"] = "1"
    assert project.agentlog("run", "--continue").stdout == "[1]\n"
