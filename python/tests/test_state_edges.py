"""Edges through state that is no value: in a database, in the process, and in the names of files.

Each case is `(first, up, stage)`: three pieces of code that run in turn, each as a function of its
own. `stage` must follow `up`, and must not follow a function that touches something else.
"""

import textwrap

import pytest

TABLE = "c.execute('create table t(a int)'); c.execute('insert into t values (1)'); c.commit()"
READ = "c.execute('select a from t').fetchall()"


def statements(change, query, first=TABLE):
    return first, f"c.execute({change!r})", f"c.execute({query!r}).fetchall()"


EITHER_DATABASE = {
    "a view": statements("create view v as select * from t", "select count(*) from v"),
    "a table behind two views": statements(
        "insert into t values (2)",
        "select * from w",
        TABLE + "; c.execute('create view v as select * from t')"
        "; c.execute('create view w as select * from v')",
    ),
    "a write that changed no row": statements("delete from t where a > 9", "select * from t"),
    "a table that was there already": statements(
        "create table if not exists t(a int)", "select * from t"
    ),
    "a unique index": statements(
        "create unique index i on t(a)", "insert or ignore into t values (1)"
    ),
    "a commit": (TABLE + "; c.execute('begin'); c.execute('delete from t')", "c.commit()", READ),
    "a rollback": (
        TABLE + "; c.execute('begin'); c.execute('delete from t')",
        "c.execute('rollback')",
        READ,
    ),
    "rows that a rollback brought back": (
        TABLE,
        "c.execute('insert into t values (2)'); c.commit()",
        "undo(c); " + READ,
    ),
    "an attached file": statements(
        "insert into other.u values (1)",
        "select * from u",
        "c.execute(\"attach 'other.db' as other\"); c.execute('create table other.u(a int)')"
        "; c.execute('use other') if hasattr(c, 'sql') else None",
    ),
    "rows that were taken from a cursor": (
        TABLE + "; k.execute('select 1 union all select 2')",
        "k.fetchone()",
        "k.fetchall()",
    ),
    "a query whose rows are fetched later": (TABLE, "k.execute('select 1')", "k.fetchall()"),
}
SQLITE = {
    "a function": ("pass", "c.create_function('net', 1, abs)", "c.execute('select NET(1)')"),
    "a function behind a view": (
        "c.execute('create view v as select net(1)')",
        "c.create_function('net', 1, abs)",
        "c.execute('select * from v')",
    ),
    "a collation": (
        TABLE,
        "c.create_collation('mine', lambda a, b: 0)",
        "c.execute('select a from t order by a collate mine')",
    ),
    "a pragma": statements("pragma case_sensitive_like = 1", "select 'a' like 'A'"),
    "a trigger": statements(
        "create trigger g after delete on t begin insert into log values (1); end",
        "delete from t",
        TABLE + "; c.execute('create table log(a)')",
    ),
    "a row factory": (TABLE, "c.row_factory = sqlite3.Row", READ),
    "the next row": (TABLE, "k.execute('select 1')", "next(k)"),
    "the last row's id": (TABLE, "k.execute('insert into t values (2)')", "k.lastrowid"),
    "the list of tables": statements("create table u(a)", "select name from sqlite_master"),
    "no rows to insert": (TABLE, "c.executemany('insert into t values (?)', [])", READ),
    "a backup": (
        "pass",
        "sqlite3.connect(':memory:').backup(c)",
        "c.execute('select 1').fetchall()",
    ),
}
DUCKDB = {
    "a macro inside a macro": (
        "c.execute('create macro rate() as 1'); c.execute('create macro net(a) as a * rate()')",
        "c.execute('create or replace macro rate() as 2')",
        "c.sql('select net(10)').fetchall()",
    ),
    "a table behind a macro": statements(
        "insert into t values (2)", "from m()", TABLE + "; c.execute('create macro m() as table from t')"
    ),
    "a variable": statements("set variable rate = 2", "select getvariable('rate')"),
    "a setting": statements("set integer_division = true", "select 7 / 2"),
    "a sequence": statements("select nextval('s')", "select nextval('s')", "c.execute('create sequence s')"),
    "a type": statements("create type mood as enum ('a')", "select 'a'::mood"),
    "a prepared statement": statements("prepare p as select 1", "execute p"),
    "a function": (
        "pass",
        "c.create_function('net', lambda a: a, ['BIGINT'], 'BIGINT')",
        "c.sql('select net(1)').fetchall()",
    ),
    "a registered frame": ("pass", "c.register('f', pa.table({'a': [1]}))", "c.table('f').fetchall()"),
    "a relation that is run later": (
        TABLE + "; kept.append(c.table('t'))",
        "c.execute('insert into t values (2)')",
        "kept[-1].fetchall()",
    ),
    "a relation as a view": (
        TABLE + "; c.table('t').create_view('v')",
        "c.execute('insert into t values (2)')",
        "c.sql('from v').fetchall()",
    ),
    "a summary": statements("insert into t values (2)", "summarize t"),
}  # fmt: skip
FILES = {
    "the working folder": ("os.mkdir('a'); touch('a/d')", "os.chdir('a')", "open('d').close()"),
    "a deleted variable": ("os.environ['RATE'] = '1'", "del os.environ['RATE']", "os.getenv('RATE')"),
    "all variables": ("pass", "os.environ['MODE'] = '1'", "dict(os.environ)"),
    "a marker that is made": ("pass", "Path('ok').touch()", "os.path.exists('ok')"),
    "a marker that is removed": ("touch('ok')", "os.remove('ok')", "Path('ok').exists()"),
    "a file that cannot be opened": ("touch('d')", "os.remove('d')", "with suppress(OSError): open('d')"),
    "a folder": ("pass", "os.makedirs('a/b', exist_ok=True)", "os.path.isdir('a')"),
    "a folder to write in": ("pass", "os.mkdir('a')", "touch('a/d')"),
    "a listing after a write": ("os.mkdir('a')", "touch('a/d')", "os.listdir('a')"),
    "a glob after a removal": ("os.mkdir('a'); touch('a/d')", "os.remove('a/d')", "glob.glob('a/*')"),
    "a walk after a rename": ("os.mkdir('a'); touch('a/d')", "os.rename('a/d', 'e')", "list(os.walk('a'))"),
    "a renamed folder": ("os.makedirs('a/b')", "os.rename('a', 'z')", "os.path.isdir('z/b')"),
    "a link to a file": ("touch('d')", "os.symlink('d', 'l')", "Path('l').read_text()"),
    "a link behind a link": (
        "os.mkdir('a'); touch('a/d'); os.symlink('m', 'l')", "os.symlink('a', 'm')", "Path('l/d').read_text()"),
    "a link that replaces another": (
        "touch('d'); touch('e'); os.symlink('d', 'l'); os.symlink('e', 'n')", "os.replace('n', 'l')", "os.readlink('l')"),
    "a hard link": ("touch('d')", "os.link('d', 'l')", "Path('l').read_text()"),
    "a write under another hard link": ("touch('d'); os.link('d', 'l')", "touch('d')", "Path('l').read_text()"),
    "a mode": ("touch('d')", "os.chmod('d', 0o700)", "os.access('d', os.X_OK)"),
    "a time": ("touch('d')", "os.utime('d', (1, 1))", "os.path.getmtime('d')"),
    "a size": ("pass", "touch('d')", "os.path.getsize('d')"),
    "a database that is made": ("pass", "query('a.db', 'select 1')", "os.path.exists('a.db')"),
    "the writer of a copied database": (
        "pass", "query('a.db', 'create table t(a)')", "copy('a.db', 'b.db'); query('b.db', 'select * from t')"),
    "the copier of a database": (
        "query('a.db', 'create table t(a)')", "shutil.copy('a.db', 'b.db')", "query('b.db', 'select * from t')"),
}  # fmt: skip

START = """
import glob, os, shutil, sqlite3
from contextlib import closing, suppress
from pathlib import Path
HOME, kept = os.getcwd(), []
def touch(path): Path(path).write_text("x")
def copy(old, new): shutil.copy(old, new)
def undo(c): empty(c), c.rollback()
def empty(c): c.execute("begin"), c.execute("delete from t")
def query(path, text):
    with closing(sqlite3.connect(path)) as c: c.execute(text)
"""


def missing_and_false_edges(project, cases, start, connect="None", cursor="None"):
    script = START + start
    for at, pieces in enumerate(cases.values()):
        script += (
            f"\nos.mkdir(HOME + '/{at}'); os.chdir(HOME + '/{at}')\nc = {connect}\nk = {cursor}\n"
        )
        other = (
            "c.execute('create table z(a int)'); c.commit()"
            if connect != "None"
            else "touch('../z')"
        )
        for name, body in zip(("other", "first", "up", "stage"), (other, *pieces), strict=True):
            script += f"def {name}{at}(c, k):\n{textwrap.indent(body, '    ')}\n{name}{at}(c, k)\n"
    project.scan(script)
    sources = {}
    for source, target, *_ in project.edges():
        sources.setdefault(target, set()).add(source)
    missing, false = [], []
    for at, name in enumerate(cases):
        upstream, pending = set(), [f"stage{at}"]
        while pending:
            found = sources.get(pending.pop(), set()) - upstream
            upstream |= found
            pending += found
        missing += [name] * (f"up{at}" not in upstream)
        false += [name] * (f"other{at}" in upstream)
    return missing, false


@pytest.mark.parametrize("place", [":memory:", "shop.db"])
def test_a_query_follows_the_steps_that_set_sqlite_up(place, project):
    connect = f"sqlite3.connect({place!r})"
    found = missing_and_false_edges(project, EITHER_DATABASE | SQLITE, "", connect, "c.cursor()")
    assert found == ([], ["the list of tables"])


@pytest.mark.parametrize("place", [":memory:", "shop.db"])
def test_a_query_follows_the_steps_that_set_duckdb_up(place, project):
    start, connect = "import duckdb, pyarrow as pa", f"duckdb.connect({place!r})"
    found = missing_and_false_edges(project, EITHER_DATABASE | DUCKDB, start, connect, "c.cursor()")
    assert found == ([], [])


def test_a_step_follows_those_that_named_its_files_and_set_its_process_up(project):
    assert missing_and_false_edges(project, FILES, "") == ([], [])


def test_a_view_from_an_earlier_run_leads_to_its_table(project):
    start = "import duckdb\nc = duckdb.connect('shop.db')\n"
    project.python("-c", start + "c.execute('create table t(a int); create view v as from t')")
    project.scan(f"""{start}
def add(): c.execute("insert into t values (1)")
def show(): print(c.sql("from v").fetchall())
add()
show()""")
    assert ("add", "show", "shop.db/t") in project.edges()


def test_an_empty_frame_is_upstream_of_its_table(project):
    project.scan("""
        import sqlite3, pandas as pd
        c = sqlite3.connect(":memory:")
        c.execute("create table t(a)")
        def add(): pd.DataFrame({"a": []}).to_sql("t", c, if_exists="append", index=False)
        def show(): print(pd.read_sql("select * from t", c))
        add()
        show()""")
    assert "add" in project.upstream("show")
