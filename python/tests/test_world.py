"""Files and tables, and the one map that they join pipelines into."""

import subprocess

import pytest

from project import BINARY, PYTHON

WRITERS = {
    "pandas": "pd.DataFrame({'a': [1]}).to_parquet('t.parquet')",
    "polars": "pl.DataFrame({'a': [1]}).write_parquet('t.parquet')",
    "duckdb": "duckdb.sql(\"copy (select 1 a) to 't.parquet'\")",
}
READERS = {
    "pandas": "duckdb.sql(\"from 't.parquet'\").fetchall()",
    "polars": "pd.read_parquet('t.parquet')",
    "duckdb": "pl.read_parquet('t.parquet')",
}


@pytest.mark.parametrize("library", WRITERS)
def test_native_writers_and_readers_are_joined_by_their_file(library, project):
    project.scan(f"""
        import duckdb, pandas as pd, polars as pl
        def write(): {WRITERS[library]}
        def read(): {READERS[library]}
        write(), write(), read()""")
    assert project.edges() == {("write", "read", "t.parquet")}
    assert project.json("why", "t.parquet")["matches_disk"] is True


DATABASES = {
    "sqlite3": "import sqlite3\ndb = sqlite3.connect('shop.db', isolation_level=None)\nsql = db.execute",
    "sqlalchemy": (
        "import sqlalchemy as sa\nengine = sa.create_engine('sqlite:///shop.db')\n"
        "db = engine.connect().execution_options(isolation_level='AUTOCOMMIT')\nsql = db.exec_driver_sql"
    ),
    "duckdb": "import duckdb\ndb = duckdb.connect('shop.db')\nsql = db.execute",
}


@pytest.mark.parametrize("library", DATABASES)
def test_steps_are_joined_by_the_tables_that_they_share(library, project):
    project.scan(f"""{DATABASES[library]}
def orders(): sql("create table orders as select 1 a")
def other(): sql("create table other as select 1 a")
def more(): sql("insert into orders values (2)")
def totals(): sql("create table totals as with big as (select * from orders) select sum(a) s from big")
def show(): print(sql("select s from totals").fetchall())
def again(): print(sql("select s from totals").fetchall())
orders()
other()
more()
totals()
show()
again()""")
    assert project.edges() == {
        ("orders", "more", "shop.db/orders"),
        ("more", "totals", "shop.db/orders"),
        ("totals", "show", "shop.db/totals"),
        ("totals", "again", "shop.db/totals"),
    }
    assert project.cat(project.step("more"), "sql") == "insert into orders values (2)"
    assert project.step("more")["data"]["effects"] == ["database"]


@pytest.mark.parametrize(
    ("text", "read", "written"),
    [
        ("select * from a x, main.B join \"c d\" using (k) where 1 in (select 1 from s.e)", "a b c d s.e", {}),
        ("select extract(year from day), 'from q' from a -- from z\norder by x, y", "a", {}),
        ("with t as (select * from a) insert into b select * from t", "a", {"b": False}),
        ("create or replace table a as from read_csv('x'); delete from b", "", {"a": True, "b": True}),
        ("create table if not exists a (x int); delete from b where x", "", {"a": False, "b": False}),
        ("update a set x = 1 from b; copy c to 'f'; copy d from 'f'", "b c", {"a": False, "d": False}),
        ("alter table a rename to b", "", {"a": False, "b": True}),
        ("insert overwrite table a select x is distinct from y from b", "b", {"a": True}),
    ],
)  # fmt: skip
def test_tables_are_told_from_sql(text, read, written):
    from agentlog_scanner.world.sql import parse

    tables = parse(text)
    assert (" ".join(tables.read), tables.written) == (read, written)


PRODUCER = """
import sqlite3
def extract(): return [1, 2]
def save(rows):
    with open("clean.txt", "w") as file: file.write(str(rows))
    sqlite3.connect("shop.db").executescript("create table sales as select 1")
def main():
    rows = extract()
    save(rows)
main()
"""
CONSUMER = """
import os, sqlite3, time
def parse(text): return eval(text)
def load():
    return parse(open("../clean.txt").read())
def query(): return sqlite3.connect("../shop.db").execute("select * from sales").fetchall()
while not os.path.exists("../go"): time.sleep(0.01)
rows, sales = load(), query()
with open("report.txt", "w") as file:
    file.write(str(rows))
"""


def test_pipelines_of_two_agents_at_once_make_one_map(project):
    project.write("produce.py", PRODUCER)
    project.write("later/consume.py", CONSUMER)
    words = [BINARY, "run", "-s", "job", "--agent", "analyst", "--python", PYTHON, "consume.py"]
    with subprocess.Popen(words, cwd=project.folder / "later", env=project.env) as consumer:
        project.run("-s", "job", "--agent", "loader", "produce.py")
        project.write("go", "")
        assert consumer.wait(60) == 0
    assert project.edges() == {
        ("extract", "save"),
        ("save", "load", "clean.txt"),
        ("save", "query", "shop.db/sales"),
        ("load", "write"),
        ("query", "write"),
    }
    project.agentlog("judge", "extract", "failed")
    nodes = {it["name"]: it for it in project.json("graph")["nodes"]}
    assert (nodes["load"]["state"], nodes["load"]["agent_id"], nodes["load"]["folded"]) == (
        "tainted",
        "analyst",
        1,
    )
    assert nodes["write"]["writes"] == ["later/report.txt"]
    deeper = {it["name"]: it for it in project.json("graph", "--depth", "2")["nodes"]}
    assert deeper["parse"]["parent"] == nodes["load"]["hash"]
    text = project.agentlog("graph").stdout
    assert "produce.py · agent loader" in text
    assert "load  ← save  reads clean.txt  1 step inside" in text
    assert '[label="clean.txt"]' in project.agentlog("graph", "--format", "dot").stdout
    assert '-->|"clean.txt"|' in project.agentlog("graph", "--format", "mermaid").stdout
