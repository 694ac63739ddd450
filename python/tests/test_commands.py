"""Trust across runs, and `fork --run`, `fork --checkout`, `replay --execute` and `diff`."""

import shutil

from project import Project

PIPELINE = """
import csv, rules
def load():
    with open("in/orders.csv") as file: return list(csv.DictReader(file))
def amount(row): return int(row["amount"])
def clean(rows):
    kept = [row for row in rows if amount(row) > rules.FLOOR]
    with open("clean.txt", "w") as file: file.write(str(len(kept)))
    return kept
def total(rows):
    result = {"sum": sum(map(amount, rows)) * int(open("rate.txt").read())}
    with open("clean.txt", "w") as file: file.write("done")
    return result
def main():
    rows = load()
    kept = clean(rows)
    print(total(kept))
main()
"""


def pipeline(project):
    """Writes PIPELINE with its inputs, and records one run of it."""
    project.write("in/orders.csv", "id,amount\n1,5\n2,-3\n3,7\n")
    project.write("rules.py", "FLOOR = 0\n")
    project.write("rate.txt", "2")
    return project.scan(PIPELINE)


def reused(project):
    """The names of the last run's steps that were served from the log."""
    return [step["data"]["name"] for step in project.steps() if step["data"].get("reused")]


def test_only_trusted_steps_are_reused_and_fresh_reuses_none(project):
    pipeline(project)
    assert "load       it is unreviewed" in project.run().stderr
    project.agentlog("judge", "clean", "trusted", "--upstream")
    assert project.run().stdout == "{'sum': 24}\n"
    assert reused(project) == ["load", "clean"]
    project.run("--fresh", "main.py")
    assert reused(project) == []
    assert project.states()["clean"] == "trusted"
    project.agentlog("judge", "load", "suspect")
    assert "it is tainted" in project.run().stderr
    assert reused(project) == []


def test_a_verdict_on_a_part_of_the_original_reaches_its_reuse(project):
    pipeline(project)
    helper = project.steps("amount")[1]["hash"]
    project.agentlog("judge", "clean", "trusted", "--upstream")
    project.run()
    project.run()
    project.agentlog("judge", helper, "failed")
    assert project.states()["clean"] == "tainted"
    project.run()
    assert "clean" not in reused(project)
    assert project.states()["clean"] == "tainted"


def test_a_faulty_statement_that_runs_again_keeps_its_verdict(project):
    project.scan(
        "def load(): return [1, 2]\ndef use(rows): return rows[0]\nrows = load()\nrows = rows[1:]\nuse(rows)"
    )
    project.trust_all()
    project.agentlog("judge", "main.py:4", "failed")
    project.run()
    assert project.states()["use"] == "tainted"


def test_trust_that_the_parent_withdraws_stops_reuse_in_the_fork(project):
    pipeline(project)
    parent = project.json("status")["session_id"]
    project.agentlog("judge", "clean", "trusted", "--upstream")
    project.agentlog("fork", "clean")
    project.agentlog("judge", "clean", "failed", "-s", parent)
    assert "trust was withdrawn" in project.run().stderr
    assert "clean" not in reused(project)


def test_a_file_that_a_dropped_step_left_behind_carries_its_verdict(project):
    project.scan("def good(): pass\ndef bad(): open('made.txt', 'w').write('wrong')\ngood(), bad()")
    project.agentlog("judge", "good", "trusted")
    project.agentlog("judge", "bad", "failed")
    project.agentlog("fork", "good")
    project.write("later.py", "def use(): return open('made.txt').read()\nuse()")
    project.run("later.py")
    assert project.states()["use"] == "tainted"


def test_a_damaged_result_is_not_reused(project):
    project.scan("def stage(): return 'a-' + 'result'\nprint(stage())")
    project.trust_all()
    # The item may be compressed with others, so its header is spoilt, and not its bytes.
    result = bytes.fromhex(project.step("stage")["content"]["result"]["id"])
    pack = project.folder / ".agentlog/content/000001.pack"
    pack.write_bytes(pack.read_bytes().replace(result, result[::-1]))
    assert project.run().stdout == "a-result\n"
    assert "its result is missing or corrupt" in project.step("stage")["data"]["ran_again"]


def test_the_clock_and_entropy_are_reused_as_labelled_recordings(project):
    first = project.scan("""
        import datetime, random, time, uuid
        def stamp(): return time.time(), datetime.datetime.now()
        def draw(): return random.random(), uuid.uuid4()
        print(stamp(), draw())""")
    project.trust_all()
    again = project.run()
    assert again.stdout == first.stdout
    assert "stamp  a recording (clock)\n  draw   a recording (random)" in again.stderr


def test_each_call_of_a_recording_is_served_its_own(project):
    first = project.scan(
        "import random\ndef draw(): return random.random()\nprint([draw() for _ in range(30)])"
    )
    project.trust_all()
    project.edit("main.py", "30", "31")
    drawn = eval(project.run().stdout)
    assert (drawn[:30], len(set(drawn)), len(reused(project))) == (eval(first.stdout), 31, 30)


def test_a_session_that_has_ended_is_not_continued(project):
    pipeline(project)
    project.run()
    assert len(project.json("sessions")["sessions"]) == 1
    project.agentlog("append", input='{"event": "session_ended"}')
    project.run()
    project.run("--new", "main.py")
    assert len(project.json("sessions")["sessions"]) == 3


def test_a_checkout_has_the_files_of_the_boundary_and_can_be_resumed(project):
    pipeline(project)
    project.agentlog("judge", "clean", "trusted", "--upstream")
    project.write("main.py", "edited")
    project.write("rate.txt", "9")
    assert (
        "not a new or empty folder"
        in project.agentlog("fork", "clean", "--checkout", "in", code=1).stderr
    )
    assert len(project.json("sessions")["sessions"]) == 1

    report = project.json("fork", "clean", "--checkout", "old")["checkout"]
    names = ["clean.txt", "in/orders.csv", "main.py", "rate.txt", "rules.py"]
    assert report == {
        "files": [f"old/{name}" for name in names],
        "masked": [],
        "left_out": [],
        "doubtful": [],
        "conflicts": [],
        "commit": None,
        "worktree": False,
    }
    assert [project.read(f"old/{name}") for name in ("clean.txt", "rate.txt")] == ["2", "2"]
    assert (project.read("old/main.py"), project.read("main.py")) == (PIPELINE.lstrip(), "edited")

    done = project.agentlog("fork", "clean", "--checkout", "../away", "--run")
    assert done.stdout.endswith("{'sum': 24}\n")
    assert reused(project)[:2] == ["load", "clean"]


def test_a_checkout_holds_the_folders_above_and_beside_the_script(project):
    project.write("data/in.txt", "old")
    project.write("data/parts/out.txt", "")
    project.write("src/main.py", """
        def load(): return open("../data/in.txt").read()
        def save(text): open("../data/parts/out.txt", "w").write(text)
        save(load())""")  # fmt: skip
    project.run(cwd=project.folder / "src")
    project.agentlog("judge", "load", "trusted")
    project.write("data/parts/out.txt", "precious")
    project.agentlog("fork", "load", "--checkout", "old", "--run")
    assert [project.read(root + "data/parts/out.txt") for root in ("", "old/")] == [
        "precious",
        "old",
    ]
    assert project.json("diff")["code"] == []


def test_a_replay_has_what_was_appended_to_and_misses_no_inner_call(project):
    project.write("log.txt", "first")
    project.env["AUDIT"] = "1"
    project.scan("""
        import os
        def audit(): pass
        def stage():
            open("log.txt", "a").write("more")
            os.getenv("AUDIT") and audit()
        stage()""")
    project.agentlog("replay", "--execute")
    del project.env["AUDIT"]
    assert project.json("replay", "--execute", code=1)["runs"][0]["missing"]["name"] == "audit"


def test_a_replay_gives_its_exit_codes_and_the_inputs_that_it_lacked_as_pairs(project):
    project.write(".agentlog/config.toml", "[run]\nmax_value_size = '1K'")
    project.write("large.txt", "a" * 5000)
    project.scan("def load(): return len(open('large.txt').read())\nload()")
    [run] = project.json("replay", "--execute", code=1)["runs"]
    assert (run["exit_codes"], run["left_out"]) == ([0, 1], [["large.txt", "was not stored"]])


def test_a_checkout_leaves_out_what_is_not_exact(project):
    project.write("keys.txt", "ghp_" + "aB3" * 12)
    project.scan("def load(): return len(open('keys.txt').read())\nload()")
    project.trust_all()
    assert "old/keys.txt.masked" in project.agentlog("fork", "load", "--checkout", "old").stdout
    assert not (project.folder / "old/keys.txt").exists()


def test_fork_run_redoes_each_pipeline_that_lost_steps(project):
    project.write(
        "one.py",
        "def first(): open('a.txt', 'w').close()\ndef second(): print(1)\nfirst(), second()",
    )
    project.write("two.py", "def third(): print(2, open('a.txt').read())\nthird()")
    project.run("--agent", "a", "one.py")
    project.run("two.py")
    project.agentlog("judge", "first", "trusted")
    done = project.agentlog("fork", "first", "--run")
    assert done.stdout.endswith("Running python one.py\n1\n\nRunning python two.py\n2 \n")
    assert [run["agent_id"] for run in project.json("graph")["runs"]] == ["a", None]


# A script that depends on the clock, entropy, folder order, a database and absolute paths.
UNREPEATABLE = """
import datetime, glob, logging, os, pathlib, random, secrets, sqlite3, sys, time, uuid
import numpy as np, pandas as pd
logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s")
HERE = pathlib.Path(__file__).parent
def load():
    logging.warning("loading")
    return [open(path).read() for path in glob.glob("in/*")], os.path.exists("flag"), os.path.getsize("flag")
def far(): return int(pd.read_parquet(ABSOLUTE + "/far.parquet").a.sum()), (HERE / "in/a").read_text()
def draw(): return random.random(), np.random.rand(), np.random.default_rng().random(), uuid.uuid4(), secrets.token_hex()
def stamp(): return time.perf_counter(), datetime.datetime.now(), time.strftime("%c"), pd.Timestamp.now()
def store(values):
    with sqlite3.connect("shop.db") as db: db.execute("insert into t values (2)")
    with open(ABSOLUTE + "/out.txt", "w") as file: file.write(str(values))
    return sqlite3.connect("shop.db").execute("select count(*) from t").fetchall()
values = load(), far(), draw(), stamp(), random.random(), {"a", "b", "c"}
print(store(values), HERE)
"""


def test_a_replay_reproduces_every_step_from_the_log_alone(project, tmp_path):
    for name in ("in/a", "in/b", "in/c", "flag"):
        project.write(name, name)
    project.python("-c", f"""if 1:
        import pandas as pd, sqlite3
        pd.DataFrame({{"a": [1]}}).to_parquet("{tmp_path}/far.parquet")
        sqlite3.connect("shop.db").executescript("create table t as select 1")""")  # fmt: skip
    del project.env["PYTHONHASHSEED"]
    project.scan(f"ABSOLUTE = {str(tmp_path)!r}\n{UNREPEATABLE}")
    project.trust_all()
    project.run()
    assert {"draw", "stamp"} <= set(reused(project))
    for path in (project.folder / "in", project.folder / "main.py", *tmp_path.glob("*.*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    before = project.events(), (project.folder / "shop.db").read_bytes()
    for run in [event["data"]["run_id"] for event in before[0] if event["event"] == "run_started"]:
        done = project.agentlog("replay", "--execute", "--run", run)
        assert "every step reproduced" in done.stdout
        assert "executing the recorded code" in done.stderr
    assert (project.events(), (project.folder / "shop.db").read_bytes()) == before
    assert not (tmp_path / "out.txt").exists()


def test_a_replay_names_the_first_step_that_differs_and_how(project):
    project.env["LIMIT"] = "1"
    project.scan("""
        import os
        def load(): return [{"n": n} for n in range(5)]
        def keep(rows): return [dict(row) for row in rows if row["n"] > int(os.environ["LIMIT"])]
        print(len(keep(load())))""")
    project.env["LIMIT"] = "3"
    text = project.agentlog("replay", "--execute", code=1).stdout
    assert "the first step that differs is keep" in text
    assert "its inputs differ: env LIMIT\n  result: 3 → 1 row; 2 rows gone, 0 new" in text


def test_code_and_pickles_from_another_store_are_not_executed_unasked(project, tmp_path):
    project.write(
        "main.py", "import array\ndef stage(): return array.array('i', [1])\nprint(stage())"
    )
    project.run("--pickle", "main.py")
    project.trust_all()
    project.agentlog("archive", "-o", str(tmp_path / "a.tar.gz"))
    restored, copied = Project(tmp_path / "restored"), Project(tmp_path / "copied")
    restored.agentlog("restore", str(tmp_path / "a.tar.gz"))
    shutil.copytree(project.folder / ".agentlog", copied.folder / ".agentlog")
    for other in (restored, copied):
        for words in (["replay", "--execute"], ["fork", "stage", "--run"]):
            assert "was not recorded in this store" in other.agentlog(*words, code=1).stderr
        assert len(other.json("sessions")["sessions"]) == 1
        assert "every step reproduced" in other.agentlog("replay", "--execute", "--yes").stdout
        other.write("main.py", project.read("main.py"))
        assert "came from another store" in other.run("--pickle", "main.py").stderr
    project.run("--pickle", "main.py")
    assert reused(project) == ["stage"]


def test_a_diff_of_a_fork_has_its_history_code_data_and_trust(project):
    pipeline(project)
    parent = project.json("status")["session_id"]
    project.agentlog("judge", "load", "trusted")
    project.agentlog("judge", "clean", "failed")
    shared = len(project.events())
    project.edit("main.py", "amount(row) > rules.FLOOR", "amount(row) != rules.FLOOR")
    project.agentlog("fork", "load", "--name", "fixed", "--run")
    diff = project.json("diff", parent, "fixed")
    assert (diff["shared_events"], diff["first_divergence"]) == (shared, None)
    assert diff["functions"] == ["clean"]
    assert (
        "+    kept = [row for row in rows if amount(row) != rules.FLOOR]"
        in diff["code"][0]["patch"]
    )
    changes = {
        step["name"]: {change["output"]: change["data"] for change in step["differences"]}
        for step in diff["data"]
    }
    assert changes["clean"]["result"] == {
        "kind": "table",
        "rows": [2, 3],
        "rows_removed": 0,
        "rows_added": 1,
    }
    assert changes["total"]["result"] == {"kind": "object", "changed": [{"name": "sum"}]}
    assert {"clean": ("failed", "unreviewed")}.items() <= {
        step["name"]: (step["from"], step["to"]) for step in diff["trust"]
    }.items()
    assert (
        "result: 2 → 3 rows; 0 rows gone, 1 new" in project.agentlog("diff", parent, "fixed").stdout
    )


def test_a_diff_does_not_call_an_output_the_same_that_it_could_not_see(project):
    project.write("main.py", """
        import os
        def numbers(): return (os.getpid() for _ in range(3))
        def yielded(): yield os.getpid()
        def limit(): return 3
        numbers(), list(yielded()), limit()""")  # fmt: skip
    project.run()
    project.run()
    diff = project.json("diff")
    # The statement is the other unchanged step.
    assert (diff["unchanged"], diff["not_compared"], diff["data"]) == (2, 2, [])
    assert (
        "Not compared, for want of a whole recorded output: 2 steps"
        in project.agentlog("diff").stdout
    )


def test_a_diff_of_two_runs_finds_the_step_that_is_not_repeatable(project):
    project.write("main.py", """
        import os, pandas as pd, polars as pl, pyarrow as pa
        def load(): return {"name": ["a", "b", None], "score": [1.0, 2.0, 3.0]}
        def noisy(columns):
            columns = {**columns, "score": [1.0, 2.0, os.getpid()], "name": [str(os.getpid()), "b", None]}
            return {**columns, f"c{os.getpid()}": [1, 2, 3]}
        def as_pandas(columns): return pd.DataFrame(columns)
        def as_polars(columns): return pl.DataFrame(columns)
        def as_arrow(columns): return pa.table(columns)
        columns = noisy(load())
        as_pandas(columns), as_polars(columns), as_arrow(columns)""")  # fmt: skip
    project.run()
    project.run()
    diff = project.json("diff")
    assert (diff["first_divergence"]["name"], diff["code"]) == ("noisy", [])
    tables = [
        step["differences"][0]["data"] for step in diff["data"] if step["name"].startswith("as_")
    ]
    assert len(tables) == 3
    for table in tables:
        assert table["changed"] == [{"name": "name", "rows": 1}, {"name": "score", "rows": 1}]
        assert (len(table["added"]), len(table["removed"]), table["rows_added"]) == (1, 1, 2)
    assert project.json("diff", diff["a"]["run_id"], diff["b"]["run_id"][:10]) == diff
