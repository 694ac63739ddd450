"""What a run records, and that recording it changes nothing."""

import json
import signal
import subprocess
import time

import pytest

from project import BINARY, PYTHON

# Scripts whose output and exit code must be the same with the scanner as without it.
SAME_AS_PLAIN = {
    "its surroundings": """
        import os, sys
        print(__name__, __file__, __doc__, __spec__, sorted(globals()), sys.argv, sys.path, type(__loader__))
        print(sorted(os.environ.items()), os.open(".", os.O_RDONLY), type(sys.stdout), sys.stdin.read())""",
    "a traceback": """
        import os
        def inner(): os.stat("absent")
        def outer():
            try: inner()
            except OSError as error: raise ValueError("no") from error
        outer()""",
    "an error in an import": "import broken",
    "a syntax error": "def f(:",
    "a warning": "import warnings\ndef f(): warnings.warn('w', stacklevel=2)\nf()\nprint(1 is 1)",
    "an exit": "import sys\ndef main(): sys.exit('stopped')\nmain()",
    "locals": """
        def f(a, *rest, b=2):
            "Its text."
            c = 3
            return dict(locals()), dir(), vars()
        print(f(1), f.__doc__)""",
    "when objects die": """
        class Noisy:
            def __del__(self): print("gone")
        def helper(): pass
        def main():
            thing = Noisy()
            helper()
            del thing
            helper()
            print("after")
        main()""",
    "user code that a walk must not run": """
        class Odd:
            def __getattr__(self, name): print("asked", name); raise AttributeError(name)
            def __repr__(self): print("shown"); return ""
            def __eq__(self, other): print("compared")
            def __reduce__(self): print("reduced")
        def f(odd): return odd
        kept = [f(Odd())]""",
    "deep recursion": """
        def down(n): return n and down(n - 1)
        def endless(): endless()
        nested = []
        for _ in range(5000): nested = [nested]
        def take(value): return len(value)
        print(down(900), take(nested))
        try: endless()
        except RecursionError: print("stopped")""",
    "a module of its own with a library's name": "import json\nprint(json.MINE)",
    "an alarm": """
        import signal
        def ring(*_): raise LookupError
        def size(rows): return len(rows)
        signal.signal(signal.SIGALRM, ring)
        rows = [{"a": [n]} for n in range(20000)]
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            while True: size(rows)
        except LookupError: print("rang")""",
    "a fork": """
        import os
        def child(): print("child", flush=True); os._exit(0)
        if os.fork() == 0: child()
        os.wait()""",
    "a function pickled by value": """
        import time, joblib
        def part(n):
            for _ in range(2): n += time.time() > 0
            return abs(n)
        print(joblib.Parallel(2)(joblib.delayed(part)(n) for n in range(3)))""",
}  # fmt: skip


@pytest.mark.parametrize("name", SAME_AS_PLAIN)
def test_the_script_behaves_as_it_does_without_the_scanner(name, project):
    project.write("main.py", SAME_AS_PLAIN[name])
    project.write("broken.py", "def f(): 1 / 0\nf()")
    if "MINE" in SAME_AS_PLAIN[name]:
        project.write("json.py", "MINE = 1")
    del project.env["PYTHONHASHSEED"]
    plain = project.python("main.py", "-s", "--help", code=None, input="typed")
    scanned = project.agentlog(
        "run", "--python", PYTHON, "main.py", "-s", "--help", code=plain.returncode, input="typed"
    )
    assert scanned.stdout == plain.stdout
    assert scanned.stderr.partition("agentlog: run_")[0] == plain.stderr


def test_a_module_runs_as_with_dash_m_in_the_active_environment(project):
    project.python("-m", "venv", "--without-pip", "env")
    project.env["VIRTUAL_ENV"] = str(project.folder / "env")
    project.write("job/__init__.py", "")
    project.write("job/parts.py", "def load(): return 1")
    project.write(
        "job/__main__.py",
        "import sys\nfrom .parts import load\nprint(load(), sys.prefix, sys.argv[1:])",
    )
    done = project.agentlog("run", "-m", "job", "--fresh", "a")
    assert done.stdout == f"1 {project.folder / 'env'} ['--fresh', 'a']\n"
    assert project.step("load")["data"]["file"] == "job/parts.py"


def test_a_call_has_its_stack_values_output_and_source(project):
    project.scan("""
        import sys, numpy as np, pandas as pd
        def total(frame, note):
            print("adding"), print("careful", file=sys.stderr)
            return np.zeros((2, 3))
        def main():
            total(pd.DataFrame({"price": range(1000)}), "word " * 10_000)
        main()""")
    step = project.step("total")
    assert step["data"]["stack"] == ["main", "total"]
    assert step["data"]["inputs"] == [
        {"name": "frame", "type": "pandas.DataFrame", "shape": [1000, 1]},
        {"name": "note", "type": "str", "shape": [50_000]},
    ]
    assert step["data"]["outputs"] == [{"name": "result", "type": "numpy.ndarray", "shape": [2, 3]}]
    previews = json.loads(project.cat(step, "input"))
    assert previews["frame"] == "price\n0\n1\n2"
    assert len(previews["note"]) < 400
    assert (project.cat(step, "stdout"), project.cat(step, "stderr")) == ("adding\n", "careful\n")
    assert project.cat(step, "code").startswith("def total(frame, note):\n    print(")
    assert step["hash"] in project.step("main")["parts"]
    [source] = [event for event in project.events() if event["event"] == "agentlog.source"]
    assert source["data"] == {"path": "main.py", "run_id": step["data"]["run_id"]}
    assert project.cat(source, "source") == project.read("main.py")


def test_an_error_is_recorded_where_it_was_raised(project):
    done = project.scan("def inner(): return {}['price']\ndef outer(): inner()\nouter()", code=1)
    assert "failed in inner (exit 1)" in done.stderr
    step = project.step("inner")
    assert (step["data"]["success"], step["data"]["error_type"]) == (False, "KeyError")
    assert project.cat(step, "error") == "KeyError: 'price'\n  main.py:1 in inner"


# Each flow is a script that calls these, with the calls that must be upstream of `use`.
SOURCES = "def a(): return [1]\ndef b(): return [2]\ndef use(*values): pass\n"
FLOWS = {
    "through a statement": ("x = a(); y = b(); z = x[:1]; use(z)", {"a"}),
    "nested calls": ("print(b(), use(a()))", {"a"}),
    "unpacking": ("x, = a(); y, = b(); use(y)", {"b"}),
    "a change in place": ("x = a(); x.extend(b()); use(x)", {"a", "b"}),
    "a change through an alias": ("x = [[]]; row = x[0]; row += b(); a(); use(x)", {"b"}),
    "a change by a call": ("def fill(x): x.append(1)\nx = a(); fill(x); use(x)", {"a", "fill"}),
    "no change by a call": ("def look(x): len(x)\nx = a(); look(x); use(x)", {"a"}),
    "a condition": ("x = a()\nif b():\n    use(x)", {"a", "b"}),
    "a handler": ("def bad(): 1 / 0\ntry: bad()\nexcept Exception: use()", {"bad"}),
    "a global": ("def put():\n    global G\n    G = 1\ndef use(): G\nput(); a(); use()", {"put"}),
    "a closure's sibling": ("def make():\n    n = 0\n    def put():\n        nonlocal n\n        n = 1\n    def use(): n\n    return put, use\nput, get = make()\nput()\nget()", {"make", "put"}),
    "a lambda's global": ("global G\nf = lambda: G\nG = a(); b()\nx = f()\nuse(x)", {"a"}),
    "a variable": ("import os\ndef put(): os.environ['RATE'] = '3'\ndef use(): os.environ['RATE']\nput(); a(); use()", {"put"}),
    "a seed": ("import random\ndef put(): random.seed(1)\ndef use(): random.random()\nput(); a(); use()", {"put"}),
    "a closure": ("x = a(); b()\ndef use(): x\nuse()", {"a"}),
    "rounds that share nothing": ("for make in (a, b):\n    x = make()\n    use(x)", {"b"}),
    "a long loop": ("x = []\nfor n in range(500):\n    x += a() if n == 400 else []\nuse(x)", {"a"}),
    "a generator": ("def rows():\n    yield a()\n    yield b()\nfor row in rows():\n    pass\nuse(row)", {"rows", "a", "b"}),
    "a future": (
        "import concurrent.futures as f, time\ndef slow(): time.sleep(0.1)\npool = f.ThreadPoolExecutor()\n"
        "job = pool.submit(slow)\nx = job.result()\nuse(x)",
        {"slow"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("in_main", [False, True])
@pytest.mark.parametrize("name", FLOWS)
def test_edges_follow_the_data(name, in_main, project):
    body, expected = FLOWS[name]
    if in_main:
        body = "def main():\n" + "".join(f"    {line}\n" for line in body.splitlines()) + "main()"
    project.scan(SOURCES + body)
    assert project.upstream("use") == expected


@pytest.mark.parametrize(
    "use", ["from config import RATE\nuse(RATE)", "import config\nuse(config.RATE)"]
)
def test_edges_cross_modules(use, project):
    project.write("config.py", SOURCES + "RATE = a()\nOTHER = b()")
    project.scan(f"def use(value): pass\n{use}")
    assert project.upstream("use") == {"a"}


def test_a_nested_call_has_only_its_direct_edges(project):
    project.scan(SOURCES + "def double(x): return x * 2\nx = a()\nuse(sorted(double(x)))")
    assert project.edges() == {("a", "double"), ("double", "use")}


def test_each_edge_says_how_it_was_found(project):
    project.scan(SOURCES + "x = a()\ny = x\ny.append(1)\nuse(x)")
    assert project.step("use")["data"]["via"] == ["name:x", "mutation:x"]


def test_threads_and_tasks_are_attributed_to_their_steps(project):
    for name in "abcd":
        project.write(f"{name}.txt", name)
    project.scan("""
        import asyncio, concurrent.futures, threading
        both = threading.Barrier(2)
        def read(name):
            both.wait()
            print(open(name).read(), end="")
        async def fetch(name):
            await asyncio.sleep(0.01)
            print(open(name).read(), end="")
        def threads():
            with concurrent.futures.ThreadPoolExecutor(2) as pool: list(pool.map(read, ["a.txt", "b.txt"]))
        async def tasks(): await asyncio.gather(fetch("c.txt"), fetch("d.txt"))
        threads(), asyncio.run(tasks())""")
    for name, around in (("read", "threads"), ("fetch", "tasks")):
        assert len(project.steps(name)) == 2
        for step in project.steps(name):
            [read] = step["data"]["reads"]
            assert read["path"] in project.cat(step, "input")
            assert project.cat(step, "stdout") == read["path"][0]
            assert step["hash"] in project.step(around)["parts"]


def test_a_child_process_is_an_effect_and_the_source_of_what_it_wrote(project):
    project.scan("""
        import subprocess
        def build(): subprocess.run(["sh", "-c", "echo $LD_PRELOAD$AGENTLOG_WATCH > made.txt"])
        def use(): print(open("made.txt").read().strip())
        build()
        use()""")
    build = project.step("build")
    assert build["data"]["effects"] == ["command"]
    assert project.cat(build, "command").startswith("sh -c ")
    assert project.read("made.txt") == "\n"
    assert project.upstream("use") == {"build"}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_script_leaves_what_it_had_done(stop, project):
    project.write("main.py", """
        import os, time
        def done(): return 1
        def stuck():
            print(os.getpid(), flush=True)
            time.sleep(600)
        def main(): done(), stuck()
        main()""")  # fmt: skip
    words = [BINARY, "run", "--python", PYTHON, "main.py"]
    with subprocess.Popen(
        words, cwd=project.folder, env=project.env, stdout=subprocess.PIPE
    ) as host:
        script = int(host.stdout.readline())
        deadline = time.monotonic() + 60
        while not project.steps("done"):
            assert time.monotonic() < deadline, "the step never reached the log"
        # The host passes SIGTERM on. It cannot catch SIGKILL, so that goes to the script.
        subprocess.run(["kill", f"-{stop:d}", str(host.pid if stop == signal.SIGTERM else script)])
        assert host.wait(60) == 128 + stop
    assert project.step("stuck")["data"]["status"] == "aborted"
    assert len(project.step("main")["parts"]) == 2
    project.agentlog("verify")


def test_a_fault_in_the_scanner_degrades_the_capture_and_spares_the_script(project):
    project.write("main.py", """
        import sys
        def stage(): return 1
        sys.modules["agentlog_scanner.world.files"].settle = None
        print(stage(), stage())""")  # fmt: skip
    for _ in range(2):
        assert project.run(degraded=True).stdout == "1 1\n"
        assert not any(step["data"].get("reused") for step in project.steps())
        assert "TypeError" in project.events()[-1]["data"]["degraded"]
        project.trust_all()


def test_a_script_runs_even_if_the_scanner_cannot_start(project):
    project.write("hooks/sitecustomize.py", "import sys; sys.modules['dis'] = None")
    project.env["PYTHONPATH"] = "hooks"
    assert (
        project.scan("print('ran')\nraise SystemExit(4)", code=4, degraded=True).stdout == "ran\n"
    )


def test_the_log_is_bounded_however_often_a_helper_is_called(project):
    project.write(".agentlog/config.toml", "[run]\nmax_calls = 5")
    done = project.scan("""
        def tiny(n): return n + 1
        def count(n): return n and count(n - 1) + count(n - 1) or 1
        total = 0
        for n in range(100_000):
            total = tiny(total)
        print(total, count(12))""")
    assert done.stdout == "100000 4096\n"
    assert len(project.steps("tiny")) == len(project.steps("count")) == 5
    assert len(project.steps()) < 40
    assert any(step["data"].get("capped") == ["tiny"] for step in project.steps())


def test_a_step_with_thousands_of_files_still_fits_the_log(project):
    project.scan("""
        def write():
            for n in range(1200): open(f"{n}.txt", "w").close()
        def read(): return open("1199.txt").read()
        write(), read()""")
    assert project.upstream("read") == set()
    project.agentlog("judge", project.steps("write")[0]["hash"], "failed")
    assert project.states()["read"] == "tainted"


def test_a_large_value_is_hashed_but_not_stored(project):
    project.write(".agentlog/config.toml", "[run]\nmax_value_size = '10K'")
    project.scan("def big(): return bytes(20_000)\ndef size(data): return len(data)\nsize(big())")
    assert project.step("big")["data"]["not_stored"] == ["result"]
    assert "result" not in project.step("big")["content"]
    project.trust_all()
    assert "its result is too large to store" in project.run().stderr
    assert project.step("big")["data"]["same_as"]
    assert project.step("size")["data"]["reused"]


def test_secrets_and_variables_are_never_stored(project):
    token = "ghp_" + "aB3" * 12
    project.env |= {"SERVICE_PASSWORD": "correct horse", "CUSTOMER": "a-private-name"}
    project.write("api.key", "shapeless12345")
    project.write(".env", "ODD=an unremarkable phrase")
    project.scan(f"""
        import os, numpy as np, pandas as pd
        def read():
            open(".env").close()
            print(open("api.key").read())
            os.environ["LATE_TOKEN"] = "-".join(["set", "at", "run", "time"])
            with open("out.bin", "wb") as file: file.write(b"\\xff" + os.environ["SERVICE_PASSWORD"].encode())
            print(os.environ["CUSTOMER"])
            return [os.environ["CUSTOMER"], "-".join(["set", "at", "run", "time"])]
        def hide(password): return pd.DataFrame({{"a": ["x", {token!r}], "b": 1.5}}), np.array([{token!r}])
        values = read()
        hide("".join(reversed("desrever")))""")
    stored = project.stored_bytes()
    for secret in (
        token,
        "correct horse",
        "a-private-name",
        "unremarkable",
        "shapeless",
        "set-at-run",
        "'reversed'",
    ):
        assert secret.encode() not in stored
    assert token.encode("utf-32-le") not in stored


def test_without_content_nothing_is_kept_or_reused_but_verdicts_carry_over(project):
    project.write("main.py", "def stage(): return 'a-' + 'result'\nprint(stage())")
    project.run("--no-content", "main.py")
    project.trust_all()
    assert "its record was not kept" in project.run("--no-content", "main.py").stderr
    assert project.states()["stage"] == "trusted"
    assert b"a-result" not in project.stored_bytes()
    assert b"def stage" not in project.stored_bytes()


def test_a_missing_file_is_no_trouble_when_python_is_started_through_a_shim(project):
    project.write("shim", f'#!/bin/bash\nexec {PYTHON} "$@"\n')
    (project.folder / "shim").chmod(0o755)
    project.write(
        "main.py",
        """
        def settings():
            try:
                return open("absent.txt").read()
            except OSError:
                return "default"
        print(settings())
        """,
    )
    assert project.agentlog("run", "--python", "./shim", "main.py").stdout == "default\n"


def test_a_run_ends_when_a_shim_preloads_a_library_that_looks_at_files(project):
    """Behind that library, the scanner's own look at a file is logged as native code's."""
    project.write(
        "wrap.c",
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #define WRAP(name) int name(const char *path, void *found) { \\
            int (*next)(const char *, void *) = dlsym(RTLD_NEXT, #name); \\
            return next(path, found) ? -1 : 0; }
        WRAP(stat) WRAP(stat64)
        """,
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "wrap.c", "-o", "wrap.so"], cwd=project.folder, check=True
    )
    project.write("shim", f'#!/bin/bash\nLD_PRELOAD=./wrap.so:$LD_PRELOAD exec {PYTHON} "$@"\n')
    (project.folder / "shim").chmod(0o755)
    project.write(
        "main.py",
        """
        import os
        def has_settings():
            return os.path.exists("absent.txt")
        print(has_settings())
        """,
    )
    assert project.agentlog("run", "--python", "./shim", "main.py").stdout == "False\n"
