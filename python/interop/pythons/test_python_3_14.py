"""What is new in Python 3.14 works under the scanner, and gives no stale result."""

import pytest

from project import Project
from twice import REUSED, Case, check

ROW = """
import dataclasses, typing
@dataclasses.dataclass
class Row:
    size: {}
    parent: Row | None = None
"""
HINTS = """
import typing
{}
def stage(): return str(typing.get_type_hints({}, include_extras=True))
print(stage())"""

CASES = {
    "a module's annotations": Case(REUSED, """
        import sys, lib
        size: int = 1
        if size > 1: never: str
        for _ in range(2): looped: float
        def stage(): return 1
        print(stage(), sys.modules[__name__].__annotations__, lib.__annotations__, sorted(globals()))""",
        files={"lib.py": "name: str = 'a'"}),
    "a module with annotations as an argument": Case(REUSED, """
        import lib
        def stage(module): return module.name
        ‹|lib.__annotations__›
        print(stage(lib))""", files={"lib.py": "name: Undefined | str = 'a'\nUndefined = int"}),
    "names that are not defined": Case(REUSED, """
        import typing
        if typing.TYPE_CHECKING: from absent import Frame
        class Job:
            frame: Frame
            def size(self, frame: Frame) -> Frame.Size: return 2
        def helper(frame: Frame) -> absent.Thing: return 1
        def stage(job: Job, frame: Frame = None): return helper(frame) + job.size(frame)
        print(stage(Job()))"""),
    "annotations are not evaluated": Case(REUSED, """
        class Job:
            size: print("class")
        def helper(size: print("function")): return 1
        def stage(job): return helper(1)
        print(stage(Job()))
        helper.__annotations__, Job.__annotations__"""),
    "annotations are evaluated late": Case(REUSED, """
        Kind = int
        def helper(size: Kind): return 1
        def stage(): return helper(1)
        stage()
        Kind = str
        print(helper.__annotations__)"""),
    "annotations that another step evaluated": Case(REUSED, """
        class Job:
            size: int
        def first(): return str(Job.__annotations__)
        def stage(job): return 1
        print(first(), stage(Job()))"""),
    "a dataclass that names itself": Case(REUSED, ROW.format("int") + "def stage(): return Row(1, Row(2))\nprint(stage())"),
    "a dataclass with an undefined name": Case(REUSED, ROW.format("Absent") + "def stage(): return Row(1)\nprint(stage())"),
    "a function's annotation": Case("`helper`", HINTS.format("def helper(size: ‹int|str›): pass", "helper")),
    "a class's annotation": Case("`Job`", HINTS.format("class Job:\n    size: ‹int|str›", "Job")),
    "an annotation's order": Case("`helper`", HINTS.format("def helper(a: ‹int, b: str|str, b: int›): pass", "helper")),
    "an alias in an annotation": Case("`helper`", HINTS.format("def helper(size: Kind): pass\nKind = ‹int|str›", "helper")),
    "an imported name in an annotation": Case("`helper`", HINTS.format(
        "from decimal import ‹Decimal|Context› as Kind\ndef helper(size: Kind): pass", "helper")),
    "a global in a class's annotation": Case("`Job`", HINTS.format(
        "class Job:\n    size: typing.Annotated[int, LIMIT]\nLIMIT = ‹1|2›", "Job")),
    "a closure in an annotation": Case("`helper`", HINTS.format(
        "def make(kind):\n    def inner(size: kind): pass\n    return inner\nhelper = make(‹int|str›)", "helper")),
    "a member in a method's annotation": Case("`size`", HINTS.format(
        "class Job:\n    Kind = ‹int|str›\n    def size(self) -> Kind: pass\nsize = Job.size", "size")),
    "a named tuple's annotation": Case("`Job`", HINTS.format("class Job(typing.NamedTuple):\n    size: ‹int|str›", "Job")),
    "a typed dict's annotation": Case("`Job`", HINTS.format(
        "class Base(typing.TypedDict):\n    size: Kind\nclass Job(Base): pass\nKind = ‹int|str›", "Job")),
    "typed dicts, named tuples and protocols": Case(REUSED, """
        import typing
        class Job(typing.TypedDict):
            next: Job | None
            size: typing.Literal[1, 2]
        class Pair(typing.NamedTuple):
            job: Job
            def size(self) -> int: return self.job["size"]
        class Sized(typing.Protocol):
            def size(self) -> Absent: ...
        def stage(it: Sized) -> Pair: return Pair(Job(next=None, size=it.size()))
        print(stage(Pair({"size": 1})))"""),
    "a conditional annotation": Case("`Job`", HINTS.format(
        "WIDE = ‹0|1›\nclass Job:\n    if WIDE: size: int", "Job")),
    "a class in an annotation": Case("`helper`", HINTS.format(
        "def helper(job: list[Job]): pass\nclass Job:\n    size: ‹int|str›",
        "typing.get_type_hints(helper)['job'].__args__[0]")),
    "a class in an alias": Case("`helper`", HINTS.format(
        "def helper(job: Jobs): pass\nclass Job:\n    size: ‹int|str›\nJobs = list[Job]",
        "typing.get_type_hints(helper)['job'].__args__[0]")),
    "a wrapped function's annotation": Case("`helper`", HINTS.format(
        "import functools\n@functools.wraps(lambda: 0)\ndef other(): pass\n"
        "def inner(size: ‹int|str›, more: 'int'): pass\nhelper = functools.wraps(inner)(other)", "helper")),
    "a global in the annotation of a local class": Case("`Kind`", """
        Kind = ‹int|str›
        def stage():
            class Job:
                size: Kind
            return str(Job.__annotations__)
        print(stage())"""),
    "a pydantic model that names a later one": Case(REUSED, """
        import pydantic
        class Order(pydantic.BaseModel):
            item: Item
        class Item(pydantic.BaseModel):
            size: int | None
        Order.model_rebuild()
        def stage(): return Order(item={"size": "1"})
        print(stage())"""),
    "a union": Case("`kind`", "def stage(kind): return str(kind)\nprint(stage(int | ‹str|None›))"),
    "computed annotations that are changed": Case("`helper`", HINTS.format(
        "def helper(size: int): pass\nhelper.__annotations__['size'] = ‹int|str›", "helper")),
    "a class's computed annotations that are changed": Case("`Job`", HINTS.format(
        "class Job:\n    size: int\nJob.__annotations__['size'] = ‹int|str›", "Job")),
    "a module's annotation": Case("__annotations__", "import lib\ndef stage(): return str(lib.__annotations__)\nprint(stage())",
        files={"lib.py": "size: ‹int|str›"}),
    "an unlisted library in an annotation": Case(REUSED, """
        import socket
        from sched import scheduler
        def helper(a: socket.socket, b: scheduler): return 1
        def stage(): return helper(0, 0)
        print(stage())"""),
    "a template": Case("`template`", """
        def stage(template): return [(it.value, it.expression) for it in template.interpolations]
        size = ‹1|2›
        print(stage(t"{size!r:>4} rows"))"""),
    "a template that is unchanged": Case(REUSED, """
        import time
        def stage(template): return template.strings, [it.expression for it in template.interpolations]
        print(stage(t"{time.time() > 0} rows"))"""),
    "a global in a template": Case("`SIZE`", "SIZE = ‹1|2›\ndef stage(): return t'{SIZE}'.values\nprint(stage())"),
    "a part that only its argument holds": Case(REUSED, """
        def stage(rows): rows[0] = [1]
        rows = [[1]]
        old = id(rows[0])
        stage(rows)
        print(rows, id(rows[0]) == old)"""),
    "return in finally": Case(REUSED, """
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            import lib
        print(lib.stage(), [(it.category.__name__, it.lineno) for it in caught])""",
        files={"lib.py": "def stage():\n    try: 1 / 0\n    except ValueError, KeyError: pass\n    finally: return 2"}),
    "catch_warnings": Case(REUSED, """
        from warnings import catch_warnings
        def stage():
            with catch_warnings(action="ignore"): return 1
        print(stage())"""),
    "a pool of processes": Case("process", """
        from concurrent.futures import ProcessPoolExecutor
        def work(n): return n * 2
        def stage():
            with ProcessPoolExecutor(1) as pool: return list(pool.map(work, [1, 2]))
        if __name__ == "__main__": print(stage())"""),
    "a pool of interpreters": Case("interpreter", """
        from concurrent import futures
        def stage():
            with futures.InterpreterPoolExecutor(1) as pool:
                return pool.submit(eval, "open('in.txt').read()", {}).result()
        print(stage())""", files={"in.txt": "‹1|2›"}),
    "a function of the script in another interpreter": Case("interpreter", """
        from concurrent import interpreters
        from concurrent.futures import InterpreterPoolExecutor
        def work(n): return n * 2
        def stage():
            with InterpreterPoolExecutor(1) as pool:
                return pool.submit(work, 2).result(), interpreters.create().call(work, 3)
        if __name__ == "__main__": print(stage())"""),
    "zstd": Case(REUSED, """
        from compression import zstd
        def stage():
            with zstd.open("out.zst", "wt") as file: file.write("rows")
            return zstd.decompress(zstd.compress(b"a"))
        print(stage())"""),
    "a zstd file": Case("in.zst", """
        from compression import zstd
        def stage():
            with zstd.open("in.zst") as file: return file.read()
        print(stage())""",
        setup="from compression import zstd; open('in.zst', 'wb').write(zstd.compress(b'1'))",
        between="from compression import zstd; open('in.zst', 'wb').write(zstd.compress(b'2'))"),
    "Path.copy": Case("in.txt", """
        from pathlib import Path
        def stage(): Path("in.txt").copy("out.txt")
        stage()""", files={"in.txt": "‹1|2›"}, between="import os; os.remove('out.txt')"),
    "Path.copy, unchanged": Case(REUSED, """
        from pathlib import Path
        def stage(): Path("in.txt").copy("out.txt")
        stage()""", files={"in.txt": "1"}, between="import os; os.remove('out.txt')"),
    "Path.copy of a folder": Case("in", """
        from pathlib import Path
        def stage(): return len(list(Path("in").copy("out").iterdir()))
        print(stage())""", files={"in/a": "1"}, between="import shutil; shutil.rmtree('out'); open('in/b', 'w')"),
    "Path.move": Case("in.txt", """
        from pathlib import Path
        def stage(): Path("in.txt").move("out.txt")
        stage()""", files={"in.txt": "‹1|1›"}, between="import os; os.remove('out.txt')"),
    "Path.info": Case("new", """
        from pathlib import Path
        def stage(): return Path("new").info.exists()
        print(stage())""", between="open('new', 'w')"),
    "Path.info of a listed link": Case("the listing of in changed", """
        from pathlib import Path
        def stage(): return [it.info.is_symlink() for it in Path("in").iterdir()]
        print(stage())""", files={"in/a": ""},
        between="import os; os.remove('in/a'); os.symlink('../main.py', 'in/a')"),
    "what Path.info has kept": Case("Path.info", """
        from pathlib import Path
        def stage(path): return path.info.exists()
        path = Path("new")
        path.unlink(missing_ok=True)
        ‹path.info.exists()|›
        path.touch()
        print(stage(path))"""),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_resume(name, tmp_path):
    check(CASES[name], tmp_path)


def test_a_script_that_uses_the_fork_server_is_replayed(tmp_path):
    project = Project(tmp_path / "project")
    done = project.scan("""
        import multiprocessing
        def work(n): return n * 2
        def stage():
            with multiprocessing.Pool(1) as pool: return pool.map(work, [1, 2])
        if __name__ == "__main__": print(stage(), multiprocessing.get_start_method())""")
    assert done.stdout == "[2, 4] forkserver\n"
    assert "network" not in project.step("stage")["data"]["effects"]
    assert project.json("replay", "--execute")["reproduced"]


def test_ids_that_hold_the_time_are_replayed(tmp_path):
    project = Project(tmp_path / "project")
    project.scan("""
        import uuid
        def stage(): return str(uuid.uuid6()), str(uuid.uuid7())
        print(stage())""")
    assert project.json("replay", "--execute")["reproduced"]


def test_a_thread_that_inherits_its_context_counts_for_its_step(tmp_path):
    project = Project(tmp_path / "project")
    project.env["PYTHON_THREAD_INHERIT_CONTEXT"] = project.env["PYTHON_CONTEXT_AWARE_WARNINGS"] = (
        "1"
    )
    project.write("main.py", """
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        def first(): return pool.submit(int, "1").result()
        def stage():
            with ThreadPoolExecutor(1) as own: return own.submit(Path("in.txt").read_text).result()
        pool = ThreadPoolExecutor(1)
        print(first(), stage())""")  # fmt: skip
    for text in "12":
        project.write("in.txt", text)
        assert project.run().stdout == f"1 {text}\n"
        project.trust_all()
    assert project.step("stage")["data"]["ran_again"] == "in.txt changed"
