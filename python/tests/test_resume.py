"""A resumed run gives what a plain run gives, and skips what it can. Standard library only."""

import pytest

from twice import REUSED, Case, check


def returning(value, imports=""):
    """A script whose one stage returns the expression `value`."""
    return f"{imports}\ndef stage():\n    return {value}\nprint(repr(stage()))\n"


# Changes to the code that a step runs, and to the names that it uses.
CODE = {
    "an edit elsewhere": Case(REUSED, """
        ‹|# A new first line.›
        def other(): return ‹1|2›
        def stage(n):
            ‹|# A remark.›
            return n * 2
        print(stage(4), other())"""),
    "an edit of a method that it never calls": Case(REUSED, """
        class Job:
            scale = 2
            def __init__(self): self.rows = [1, 2]
            def stage(self): return [row * self.scale for row in self.rows]
            def later(self): return ‹1|2›
        job = Job()
        print(job.stage(), job.later())"""),
    "a helper's helper": Case("code of `inner`", """
        def inner(): return ‹1|2›
        def outer(): return inner()
        def stage(): return outer()
        print(stage())"""),
    "a helper past its limit of calls": Case("code of `tiny`", """
        def tiny(n): return n + ‹1|2› if n == 500 else n
        def stage(): return tiny(500)
        for n in range(300): tiny(n)
        print(stage())"""),
    "a global of a helper past its limit": Case("global `STEP`", """
        STEP = ‹1|2›
        def tiny(n): return n + STEP
        def first(): return sum(map(tiny, range(300)))
        def stage(): return tiny(0)
        first(), print(stage())"""),
    "a name bound to another function": Case("global `pick`", """
        def low(): return 1
        def high(): return 2
        pick = ‹low|high›
        def stage(): return pick()
        print(stage())"""),
    "a name bound to another library": Case("global", """
        import ‹math|cmath› as maths
        def stage(): return maths.sqrt(4)
        print(stage())"""),
    "a shadowed builtin": Case("global `sum`", """
        ‹|sum = max›
        def stage(): return sum([1, 2])
        print(stage())"""),
    "a decorator": Case("code of", """
        import functools
        def scaled(function):
            @functools.wraps(function)
            def wrapper(*args): return function(*args) * ‹2|3›
            return wrapper
        @scaled
        def stage(n): return n
        print(stage(1))"""),
    "an unchanged decorator": Case(REUSED, """
        import functools
        def scaled(function):
            @functools.wraps(function)
            def wrapper(*args): return function(*args) * 2
            return wrapper
        @scaled
        def stage(n): return n
        print(stage(1))"""),
    "a lambda that is passed in": Case("argument `rule`", """
        def stage(rule): return rule(1)
        print(stage(lambda n: n + ‹1|2›))"""),
    "a global of a lambda in a table": Case("global `RULES`", """
        LIMIT = ‹1|2›
        RULES = {"limit": lambda: LIMIT}
        def stage(): return RULES["limit"]()
        print(stage())"""),
    "a closure": Case("argument `rate`", """
        def make(rate):
            def stage(n): return n * rate
            return stage
        print(make(‹2|3›)(1))"""),
    "a helper's default": Case("global `helper`", """
        BASE = ‹1|2›
        def helper(n=BASE): return n
        def stage(): return helper()
        print(stage())"""),
    "a property": Case("code of `Box.size`", """
        class Box:
            @property
            def size(self): return ‹1|2›
        def stage(box): return box.size
        print(stage(Box()))"""),
    "an inherited attribute": Case("argument `box`", """
        class Base: size = ‹1|2›
        class Box(Base): pass
        def stage(box): return box.size
        print(stage(Box()))"""),
    "a generator that it drives": Case("code of `rows`", """
        def rows(): yield ‹1|2›
        def stage(): return list(rows())
        print(stage())"""),
    "an enum's value": Case("changed", """
        import enum
        class Level(enum.Enum): LOW = ‹1|2›
        def stage(level): return level.value
        print(stage(Level.LOW))"""),
    "a constant of another module": Case("global `config.RATE`", """
        import config
        def stage(): return config.RATE
        print(stage())""", {"config.py": "RATE = ‹1|2›"}),
    "another constant of that module": Case(REUSED, """
        import config
        def stage(): return config.RATE
        print(stage())""", {"config.py": "RATE = 1\nOTHER = ‹1|2›"}),
    "a module searched by name": Case("global `config`", """
        import config
        def stage(): return getattr(config, "RA" + "TE")
        print(stage())""", {"config.py": "RATE = ‹1|2›"}),
    "a module imported inside": Case("it imported config", """
        def stage():
            import config
            return 1
        print(stage())""", {"config.py": "print('loading')"}),
    "a module imported inside once more": Case("global", """
        import pkg.config
        def stage():
            from pkg import config
            return config.RATE
        print(stage())""", {"pkg/config.py": "RATE = ‹1|2›"}),
    "a module that appears": Case("", """
        def stage():
            try: import extra
            except ImportError: return "without"
            return "with"
        print(stage())""", between="open('extra.py', 'w')"),
    "a cached helper": Case("", """
        import functools
        @functools.lru_cache(maxsize=4)
        def rate(): return int(open("rate.txt").read())
        def stage(): return rate()
        rate(), print(stage())""", {"rate.txt": "‹1|2›"}),
    "single dispatch": Case("", """
        import functools
        @functools.singledispatch
        def show(value): return "any"
        ‹|show.register(int, lambda value: "int")›
        def stage(): return show(1)
        print(stage())"""),
    "globals()": Case("globals", """
        RATE = ‹1|2›
        def stage(): return globals()["RATE"]
        print(stage())"""),
    "subclasses": Case("__subclasses__", """
        class Plugin: pass
        ‹|class Extra(Plugin): pass›
        def stage(): return len(Plugin.__subclasses__())
        print(stage())"""),
    "a patched library": Case("setting", """
        import json, statistics
        ‹|json.JSONEncoder.item_separator = ";"›
        def stage(): return json.dumps([1, 2])
        print(stage())"""),
    "a child's dependency, through a reused child": Case(REUSED, """
        def child(): return open("in.txt").read()
        def stage(): return child() + "!"
        print(stage())""", {"in.txt": "a"}),
}  # fmt: skip

# What a step is given and what it gives, and how those share objects.
VALUES = {
    "plain data": Case(REUSED, returning(
        "[1, 1.0, True, '1', b'1', None, (1,), {1: 2, '$': 3}, {'$': 1}, {2, 3}, -0.0, 2j, 7**3000 > 0,"
        " float('nan'), float('inf'), '\\udc80', bytearray(b'x'), frozenset([1]), range(3)]")),
    "a huge integer": Case(REUSED, "def stage(): return 7**9000\nprint(stage() % 1000)"),
    "the standard library's values": Case(REUSED, returning(
        "[datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc), datetime.timedelta(1),"
        " decimal.Decimal('1.10'), fractions.Fraction(1, 3), pathlib.Path('a/b'), uuid.UUID(int=5),"
        " collections.Counter('aab'), collections.OrderedDict(b=1, a=2), re.compile('a+', re.I),"
        " collections.defaultdict(list, a=[1]), collections.deque([1], 3), types.SimpleNamespace(a=1)]",
        "import collections, datetime, decimal, fractions, pathlib, re, types, uuid")),
    "the user's own classes": Case(REUSED, """
        import dataclasses, enum, typing
        class Kind(enum.Enum): A = 1
        class Pair(typing.NamedTuple):
            left: int
            right: typing.Optional[str] = None
        @dataclasses.dataclass(frozen=True, slots=True)
        class Row:
            kind: Kind
            pairs: list[Pair] = dataclasses.field(default_factory=list)
        def stage(row: Row) -> Row: return Row(row.kind, [Pair(1), *row.pairs])
        print(stage(Row(Kind.A, [Pair(2, "b")])))"""),
    "parsed options": Case(REUSED, """
        import argparse
        def stage(options): return options.rate
        print(stage(argparse.Namespace(rate=2)))"""),
    "a result that shares with itself": Case(REUSED, """
        def stage():
            row = []
            row.append(row)
            return [row, row]
        first, second = stage()
        print(first is second is first[0])"""),
    "the order of keys": Case("argument", "def stage(d): return list(d)\nprint(stage(‹dict(a=1, b=1)|dict(b=1, a=1)›))"),
    "the sign of zero": Case("argument", "def stage(n): return str(n)\nprint(stage(‹0.0|-0.0›))"),
    "a tuple for a list": Case("argument", "def stage(n): return str(n)\nprint(stage(‹[1]|(1,)›))"),
    "two arguments that are one": Case("are one object", "def stage(a, b): return a is b\nx = []\nprint(stage(x, ‹x|[]›))"),
    "a result inside an argument": Case(REUSED, """
        def stage(table): return {"first": table[0]}
        table = [[1]]
        stage(table)["first"].append(2)
        print(table)"""),
    "a result in two inputs": Case(REUSED, """
        def stage(left, right): return right[0]
        row = []
        stage([row], [row]).append(1)
        print(row)"""),
    "a result that is a global": Case(REUSED, """
        CACHE = {}
        def stage(): return CACHE
        stage()["a"] = 1
        print(CACHE)"""),
    "a change to self": Case(REUSED, """
        class Job:
            def stage(self): self.done = True
        job = Job()
        job.stage(), print(vars(job))"""),
    "a rebound global": Case(REUSED, """
        COUNT = 0
        def bump():
            global COUNT
            COUNT += 1
        def stage(): bump()
        stage(), print(COUNT)"""),
    "a rebound closure": Case("changed its argument `count`", """
        def main():
            count = 0
            def stage():
                nonlocal count
                count += 1
            stage()
            print(count, ‹1|2›)
        main()"""),
    "a counter on a class": Case("changed the global", """
        class Row:
            made = 0
            def __init__(self): type(self).made += 1
        def stage(): Row()
        stage(), print(Row.made)"""),
    "an attribute of a function": Case("changed the global", """
        def stage(): stage.calls = 1
        stage(), print(vars(stage))"""),
    "an iterator": Case("list_iterator", """
        def stage(rows): return next(rows)
        rows = iter([1, 2])
        print(stage(rows), list(rows))"""),
    "an open file": Case("TextIOWrapper", """
        def stage(file): file.write("a")
        with open("out.txt", "w") as file: stage(file)"""),
    "a closure as the result": Case("cannot be restored", "def stage(n): return lambda: n\nprint(stage(1)())"),
    "an error": Case("it raised KeyError", """
        def stage(): return {}["a"]
        try: stage()
        except KeyError as error: print(repr(error))"""),
    "a coroutine": Case("coroutine", "import asyncio\nasync def stage(): return 1\nprint(asyncio.run(stage()))"),
    "coroutines and threads inside": Case(REUSED, """
        import asyncio, concurrent.futures
        async def part(n): return n * 2
        async def both(): return await asyncio.gather(part(1), part(2))
        def stage():
            with concurrent.futures.ThreadPoolExecutor(2) as pool:
                return asyncio.run(both()), list(pool.map(abs, [-1, -2]))
        print(stage())"""),
    "a file read in a thread": Case("in.txt", """
        import threading
        def stage():
            found = []
            thread = threading.Thread(target=lambda: found.append(open("in.txt").read()))
            thread.start(), thread.join()
            return found
        print(stage())""", {"in.txt": "‹a|b›"}),
    "a thread that outlives it": Case("unfinished", """
        import threading, time
        def stage(): threading.Thread(target=lambda: (time.sleep(0.2), print("late"))).start()
        stage()"""),
    "a task left to the loop": Case("", """
        import asyncio
        async def later(): print("late")
        def stage(): asyncio.ensure_future(later())
        async def main(): stage(), await asyncio.sleep(0.01)
        asyncio.run(main())"""),
}  # fmt: skip

# Streams, settings, variables, files, processes, databases and random generators.
WORLD = {
    "both streams": Case(REUSED, """
        import sys
        def stage():
            print("é"), print("b", file=sys.stderr), sys.stdout.flush(), sys.stdout.buffer.write(b"c\\n")
        print("before"), stage(), print("after")"""),
    "redirected output": Case("redirected", """
        import contextlib, io
        def stage(): print("a")
        with contextlib.redirect_stdout(io.StringIO()) as held: stage()
        print(repr(held.getvalue()))"""),
    "logging to the terminal": Case(REUSED, """
        import logging
        logging.basicConfig(level="INFO")
        log = logging.getLogger("job")
        def stage(): log.info("working")
        stage()"""),
    "another level of logging": Case("setting of logging", """
        import logging
        logging.basicConfig(level=‹"ERROR"|"INFO"›)
        def stage(): logging.info("working")
        stage()"""),
    "logging to a file": Case("FileHandler", """
        import logging
        logging.basicConfig(filename="out.log")
        def stage(): logging.error("working")
        stage()"""),
    "a setting that it changes": Case("changed the settings of decimal", """
        import decimal
        def stage(): decimal.getcontext().prec = 3
        stage(), print(decimal.Decimal(1) / 3)"""),
    "an exit handler": Case("atexit", "import atexit\ndef stage(): atexit.register(print, 'bye')\nstage()"),
    "the search path": Case("sys.path", """
        import sys
        def stage(): sys.path.append("extra")
        stage(), print(sys.path[-1])"""),
    "the arguments of the program": Case("sys.argv", """
        import sys
        sys.argv.append("‹a|b›")
        def stage(): return sys.argv[1:]
        print(stage())"""),
    "standard input": Case("", "import sys\ndef stage(): return sys.stdin.read()\nprint(stage())"),
    "an unchanged variable": Case(REUSED, returning("os.environ['PLACE'] + '/x'", "import os"),
                                  env={"PLACE": "a-long-enough-value", "OTHER": "‹a|b›"}),
    "a variable read by a library": Case("variable PLACE", returning("os.path.expandvars('$PLACE')", "import os"),
                                         env={"PLACE": "‹a|b›"}),
    "all the variables": Case("changed", returning("[k for k, v in os.environ.items() if v == 'on']", "import os"),
                              env={"FLAG": "‹off|on›"}),
    "a variable that it sets": Case("changed the environment", """
        import os
        def stage(): os.environ["MODE"] = "fast"
        stage(), print(os.getenv("MODE"))"""),
    "another working folder": Case("in.txt", """
        import os
        os.chdir("‹a|b›")
        def stage(): return open("in.txt").read()
        print(stage())""", {"a/in.txt": "a", "b/in.txt": "b"}),
    "a folder and files that were deleted": Case(REUSED, """
        import os, pathlib
        def stage():
            os.makedirs("outputs/deep", exist_ok=True)
            pathlib.Path("outputs/empty").mkdir(exist_ok=True)
            pathlib.Path("outputs/deep/out.bin").write_bytes(b"\\xff\\0")
            return pathlib.Path("outputs/deep/out.bin").stat().st_size
        print(stage())""", between="import shutil; shutil.rmtree('outputs')"),
    "an output that is still there": Case(REUSED, """
        import os, shutil
        def stage():
            os.makedirs("outputs", exist_ok=True)
            shutil.copyfile("in.txt", "outputs/out.txt")
        stage()""", {"in.txt": "a"}, between="open('outputs/out.txt', 'w').write('edited')"),
    "a file replaced in one move": Case(REUSED, """
        import os, tempfile
        def stage():
            with tempfile.TemporaryDirectory() as folder:
                with open(f"{folder}/part", "w") as file: file.write("a")
                with open("next.txt", "w") as file: file.write(open(f"{folder}/part").read())
            os.replace("next.txt", "out.txt")
        stage()""", between="import os; os.remove('out.txt')"),
    "a file that it reads and rewrites": Case("out.txt", """
        def stage():
            count = int(open("out.txt").read())
            with open("out.txt", "w") as file: file.write(str(count + 1))
        stage()""", {"out.txt": "0"}),
    "a file that it leaves open": Case("left out.txt open", """
        def stage():
            file = open("out.txt", "w")
            file.write("a")
        stage()""", between="import os; os.remove('out.txt')"),
    "a file that it removes": Case("removed", "import os\ndef stage(): os.remove('out.txt')\nstage()",
                                   {"out.txt": "‹a|a›"}),
    "a file that was absent": Case("in.txt", """
        def stage():
            try: return open("in.txt").read()
            except OSError: return None
        print(stage())""", between="open('in.txt', 'w')"),
    "a size": Case("in.txt", returning("os.path.getsize('in.txt')", "import os"), {"in.txt": "‹a|ab›"}),
    "a size from a listing": Case("listing of in", returning("[entry.stat().st_size for entry in os.scandir('in')]", "import os"),
                                  {"in/a": "‹a|ab›"}),
    "a file deep in a tree": Case("listing of in/deep", returning("len(list(pathlib.Path('in').rglob('*')))", "import pathlib"),
                                  {"in/deep/a": ""}, between="open('in/deep/b', 'w')"),
    "a link that was moved": Case("in.txt", returning("open('in.txt').read()"), {"a": "a", "b": "b"},
                                  setup="import os; os.symlink('a', 'in.txt')",
                                  between="import os; os.remove('in.txt'); os.symlink('b', 'in.txt')"),
    "a shell command": Case("process", "import os\ndef stage(): os.system('cat in.txt')\nstage()", {"in.txt": "‹a|b›"}),
    "a pool of processes": Case("process", """
        import concurrent.futures
        def part(n): return n + ‹1|2›
        def stage():
            with concurrent.futures.ProcessPoolExecutor(1) as pool: return list(pool.map(part, [1]))
        if __name__ == "__main__": print(stage())"""),
    "a query": Case(REUSED, returning("sqlite3.connect('in.db').execute('select * from t').fetchall()", "import sqlite3"),
                    setup="import sqlite3; sqlite3.connect('in.db').executescript('create table t as select 1')"),
    "an insert that is rolled back elsewhere": Case("changed", """
        import sqlite3
        def stage():
            with sqlite3.connect("out.db") as db: db.execute("insert into t values (2)")
        stage(), print(sqlite3.connect("out.db").execute("select * from t").fetchall())""",
        setup="import sqlite3; sqlite3.connect('out.db').executescript('create table t as select 1')"),
    "a connection from outside": Case("Connection", """
        import sqlite3
        db = sqlite3.connect(":memory:")
        db.execute("create table t as select ‹1|2›")
        def stage(): return db.execute("select * from t").fetchall()
        print(stage())"""),
    "a seed set inside": Case(REUSED, """
        import random
        def stage():
            random.seed(5)
            return random.random()
        print(stage(), random.random())"""),
    "another seed": Case("random generator", """
        import random
        random.seed(‹1|2›)
        def stage(): return random.random()
        print(stage())"""),
    "a seed that is added": Case("random generator", """
        import random
        ‹|random.seed(2)›
        def stage(): return random.random()
        ‹stage()|print(stage())›"""),
    "a generator of its own": Case(REUSED, """
        import random
        dice = random.Random(4)
        def roll(): return dice.random()
        def stage(): return roll(), roll()
        print(stage(), dice.random())"""),
    "a generator that has moved on": Case("random generator", """
        import random
        def stage(dice): return dice.random()
        dice = random.Random(4)
        ‹|dice.random()›
        print(stage(dice))"""),
}  # fmt: skip

# Inputs and effects that do not show in a step's own source.
HIDDEN = {
    "a method of a builtin": Case("argument", "def stage(f): return f('Ab')\nprint(stage(str.‹lower|upper›))"),
    "a module that it imports and passes on": Case("global `config`", """
        import config
        def stage():
            import config as settings
            return vars(settings)["RATE"]
        print(stage())""", {"config.py": "RATE = ‹1|2›"}),
    "a member that it adds to a module": Case("changed the global", """
        import state
        def stage():
            import state
            state.words = []
        stage(), print(state.words)""", {"state.py": ""}),
    "two modules under one name": Case(REUSED, """
        import importlib.util
        def load(path):
            spec = importlib.util.spec_from_file_location("plugin", path)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            return module
        print([plugin.stage(5) for plugin in [load("a.py"), load("b.py")]])""",
        {"a.py": "def stage(n): return n + 1", "b.py": "def stage(n): return n * 2"}),
    "a library that it sets up": Case("sets a library up", """
        import xml.etree.ElementTree as tree
        def stage(): tree.register_namespace("x", "urn:x")
        stage(), print(tree.tostring(tree.Element("{urn:x}a")))"""),
    "a library that was set up otherwise": Case("setting of the libraries", """
        import csv
        csv.register_dialect("own", skipinitialspace=‹False|True›)
        def stage(): return list(csv.reader(["a, b"], "own"))
        print(stage())"""),
    "an object swapped for an equal one": Case(REUSED, """
        def stage(job, log): job["log"] = log
        job, log = {"log": []}, []
        stage(job, log), job["log"].append(1), print(log)"""),
    "an argument that is part of another": Case("are one object", """
        class Node: pass
        nodes = [Node(), Node()]
        def stage(node): return nodes.index(node)
        print(stage(nodes[‹0|1›]))"""),
    "a class in an annotation": Case("argument `tool`", """
        import dataclasses, typing
        @dataclasses.dataclass
        class Args:
            ‹city|town›: str
        def weather(args: "list[Args]"): pass
        def stage(tool): return list(typing.get_type_hints(tool)["args"].__args__[0].__annotations__)
        print(stage(weather))"""),
    "the class of what it unpickles": Case("global `Model`", """
        import pickle
        class Model: LIMIT = ‹1|2›
        SAVED = pickle.dumps(Model())
        def stage(): return pickle.loads(SAVED).LIMIT
        print(stage())"""),
    "a field of a container's subclass": Case("needs --pickle", """
        import collections
        class Words(collections.Counter):
            def stage(self): self.ids = list(self)
        words = Words("ab")
        words.stage(), print(words.ids)"""),
    "a field of an enum's member": Case("argument", """
        import enum
        class Size(enum.Enum):
            SMALL = "small"
            def __init__(self, _): self.price = ‹1|2›
        def stage(size): return size.price
        print(stage(Size.SMALL))"""),
    "line numbers in its log": Case("line numbers", """
        ‹|pass; #›import logging
        import logging
        logging.basicConfig(format="%(lineno)d")
        def stage(): logging.error("")
        stage()"""),
    "a stream that was rebuilt": Case("redirected", """
        import codecs, sys
        sys.stdout = codecs.getwriter("utf-8")(sys.stdout.detach())
        def stage(): print("a")
        stage()"""),
    "a copy with its mode": Case(REUSED, """
        import os, shutil
        def stage(): shutil.copy("in.sh", "out.sh")
        stage(), print(os.access("out.sh", os.X_OK))""", {"in.sh": ""},
        setup="import os; os.chmod('in.sh', 0o755)", between="import os; os.chmod('out.sh', 0o644)"),
}  # fmt: skip

CASES = CODE | VALUES | WORLD | HIDDEN


@pytest.mark.parametrize("name", CASES)
def test_resume(name, tmp_path):
    check(CASES[name], tmp_path)
