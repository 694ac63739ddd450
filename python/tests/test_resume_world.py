"""A resumed run gives what a plain run gives, when what changed is outside the script's values."""

import subprocess

import pytest

from project import PYTHON, Project
from twice import REUSED, Case, check


def returning(expression, before="", after="print(stage())"):
    return f"{before}\ndef stage():\n    return {expression}\n{after}"


def counting(database):
    query = f"sqlite3.connect({database}).execute('select count(*) from t').fetchall()"
    return returning(query, "import sqlite3")


CONNECT = "import os, sqlite3; c = sqlite3.connect('d.db'); "
MAKE_LOGGED = CONNECT + "c.executescript('pragma journal_mode=wal; create table t(a)'); c.close(); os.symlink('d.db', 'l')"  # fmt: skip
INSERT = CONNECT + "c.execute('insert into t values (1)'); c.commit(); "
KILLED = {"setup": MAKE_LOGGED, "between": INSERT + "os._exit(0)"}
DUCK = "import duckdb, os; c = duckdb.connect('d.db'); "
OLD_FILE = "import os; os.mkdir('in'); open('in/a', 'w'); os.utime('in/a', (5, 5)); os.link('in/a', 'first')"
# The usual form of a warning shows the script's folder, which differs between the two projects.
WARNINGS = "import warnings; warnings.formatwarning = '{0} {3}'.format"
WARNS = WARNINGS + "\ndef stage(n):\n    warnings.warn('careful')\n    return n\n"
DIVIDE = "duckdb.sql('select 7 / 2').fetchall()"


def status(why, expression, change="os.chmod('in/a', 0o644)"):
    """A case in which the file's contents and time of modification stay as they were."""
    script = returning(expression, "import os, pathlib", "stage()")
    return Case(why, script, setup=OLD_FILE, between=f"import os, time; time.sleep(0.02); {change}")


CASES = {
    "SQLite's log": Case("d.db changed", counting("'d.db'"), **KILLED),
    "SQLite's log, by a link": Case("l changed", counting("'l'"), **KILLED),
    "SQLite's log, by a URI": Case("d.db changed", counting("'file:d.db?mode=ro', uri=True"), **KILLED),
    "SQLite's log, if it is empty": Case(REUSED, counting("'file:d.db?mode=ro', uri=True"), setup=MAKE_LOGGED),
    "DuckDB's log": Case("d.db changed",
        returning("duckdb.connect('d.db', read_only=True).sql('from t').fetchall()", "import duckdb"),
        setup=DUCK + "c.execute('create table t(a int)')", between=DUCK + "c.execute('insert into t values (1)'); os._exit(0)"),
    "a default connection that a cursor set up": Case("default connection changed",
        returning(DIVIDE, "import duckdb\n‹|duckdb.cursor().execute('set global integer_division = true')›")),
    "a default connection that was replaced": Case("default connection changed",
        returning(DIVIDE, "import duckdb\n‹|duckdb.set_default_connection(duckdb.connect(config={'integer_division': True}))›")),
    "a view that a relation left": Case("changed DuckDB's default connection",
        returning("duckdb.sql('select 1').create_view('v') and None", "import duckdb", "stage(), print(duckdb.sql('from v'))")),
    "rows that are fetched later": Case("unfinished",
        returning("duckdb.execute('select 1') and None", "import duckdb", "stage(), print(duckdb.fetchall())")),
    "a row that is fetched at once": Case(REUSED, returning("duckdb.execute('select 1').fetchone()", "import duckdb")),
    "rows that are fetched later now": Case("default connection changed", returning(
        "duckdb.execute('from range(2)').fetchone()", "import duckdb", "print(stage()‹|, duckdb.fetchall()›)")),

    "the time of a change": status("in/a changed", "os.path.getctime('in/a')"),
    "a status that is passed on": status("in/a changed", "list(pathlib.Path('in/a').stat())"),
    "the time of an access": status("in/a changed", "os.stat('in/a').st_atime", "os.utime('in/a', (9, 5))"),
    "the count of links": status("in/a changed", "os.lstat('in/a').st_nlink", "os.link('in/a', 'b')"),
    "whether two names are one file": status("first changed", "os.path.samefile('in/a', 'first')", "open('b', 'w'); os.replace('b', 'first')"),
    "a time from a listing": status("listing of in", "[it.stat().st_ctime for it in os.scandir('in')]"),
    "only names from a listing": status(REUSED, "[it.name for it in os.scandir('in')]"),
    "only the time of modification": status(REUSED, "pathlib.Path('in/a').stat().st_mtime, os.path.getmtime('in/a')"),
    "where a link leads": Case("l changed", returning("str(pathlib.Path('l').readlink())", "import pathlib"),
        setup="import os; os.symlink('a', 'l')", between="import os; os.remove('l'); os.symlink('b', 'l')"),

    "a warning": Case(REUSED, WARNS + "stage(1)\nprint(‹1|2›)"),
    "a warning that is shown once": Case("argument", WARNS + "stage(1), stage(‹2|3›)"),
    "a warning that was not shown before": Case("had been shown changed", WARNS + "‹stage(1), |›stage(2)"),
    "a warning that is shown again": Case("argument", WARNS + """
def reset():
    with warnings.catch_warnings(): pass
stage(1), reset(), stage(‹2|3›)"""),
    "a warning from a line that moved": Case("line 3", "‹|#\n›" + WARNS + "stage(1)"),
    "a warning that names its caller": Case("caller's line", returning("warnings.warn('w', stacklevel=2)", WARNINGS)),
    "a warning that is recorded now": Case("setting of warnings", WARNS + """
with warnings.catch_warnings(record=‹False|True›) as heard: stage(1)
print(heard and len(heard))"""),
    "a warning for a listener": Case("listens", WARNS + """
heard = []
warnings.showwarning = lambda *args: print(heard)
stage(1)"""),
    "a warning that the step records itself": Case(REUSED, WARNS.replace("stage", "warn") + """
def stage():
    with warnings.catch_warnings(record=True) as heard: warn(1)
    return len(heard)
print(stage())"""),
    "a listener that hears nothing": Case(REUSED, returning("1", "import warnings", "with warnings.catch_warnings(record=True): stage()")),
    "a narrow filter": Case("a setting of", WARNS + """
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "‹care|other›")
    stage(1)"""),
    "a log that now goes to a buffer": Case("setting of logging", returning(
        "logging.error('no')", "import io, logging\nlogging.basicConfig(stream=‹None|(kept := io.StringIO())›)")),
    "a handler with its own `handle`": Case("logged to a Counter", returning("logging.error('no')", """
import logging
class Counter(logging.Handler):
    count = 0
    def handle(self, record): self.count += 1
logging.root.addHandler(counter := Counter())""", "stage(), print(counter.count)")),
    "decimal's flags": Case("decimal's flags", returning(
        "decimal.Decimal(1) / 3", "import decimal", "stage(), print(decimal.getcontext().flags[decimal.Inexact])")),
    "decimal's flags, if nobody looks": Case(REUSED, returning("decimal.Decimal(1) / 3", "import decimal")),
    "NumPy's error callback": Case("NumPy's errors", returning(
        "float(np.float64(1) / 0)", "import numpy as np\nheard = {}\nwith_errors = np.errstate(all='call', call=heard.setdefault)",
        "with with_errors: stage()\nprint(heard)")),
    "an audit hook": Case("audit hook", returning(
        "glob.glob('in')", "import glob, sys\nsys.addaudithook(lambda event, _: event == 'glob.glob' and print(event))")),
    "SQLAlchemy's events": Case("SQLAlchemy's events", returning(
        "sa.create_engine('sqlite://').connect().exec_driver_sql('select 1').scalar()",
        "import sqlalchemy as sa\nheard = {}\nsa.event.listen(sa.Engine, 'engine_connect', heard.setdefault)", "stage(), print(len(heard))")),
    "a callback that a library keeps": Case("`heard`", returning(
        "'é'.encode('ascii', 'mine')", "import codecs\nheard = []\ncodecs.register_error('mine', lambda error: (heard.append(1) or '?', 1))",
        "stage(), print(heard)")),

    "a library's table": Case("setting of html.entities.html5", returning(
        "html.unescape('&amp;')", "import html, html.entities\n‹|html.entities.html5['amp;'] = 'and'›")),
    "a library's table, under an alias": Case("setting of html.entities.html5", returning(
        "html.unescape('&amp;')", "import html\nfrom html.entities import html5 as names\ndef put(table): table['amp;'] = ‹'and'|'et'›\nput(names)")),
    "a library's table, changed as it is imported": Case("changed the settings of urllib.parse.uses_relative", """
def stage():
    import urllib.parse as parse
    module = parse
    getattr(module, "uses_relative").remove("http")
stage()
from urllib.parse import urljoin
print(urljoin("http://a/b", "c"))"""),
    "a library's module that is passed on": Case("setting of html.entities.html5", returning(
        "html.unescape('&amp;')", "import html.entities\ndef put(module): module.html5['amp;'] = ‹'and'|'et'›\nput(html.entities)")),
    "a library's module, found by its name": Case("setting of html.entities.html5", returning(
        "html.unescape('&amp;')", "import html, sys\n‹|sys.modules['html.entities'].html5.pop('amp;')›")),
    "a library's table that is only read": Case(REUSED, returning("len(html.entities.html5)", "import html.entities")),
    "a function that changes its library": Case("setting of the libraries", returning(
        "email.charset.Charset('mine').input_charset", "import email.charset\n‹|email.charset.add_alias('mine', 'utf-8')›")),
    "a limit on digits": Case("digits of an integer", returning(
        "attempt()", "import sys\n‹|getattr(sys, 'set_int_' + 'max_str_digits')(700)›\ndef attempt():\n    try: return len(str(10**800))\n    except ValueError: pass")),
    "the umask": Case("umask", returning(
        "open('out', 'w').close()", "import os\nos.umask(‹0o77|0o2›)", "stage(), print(os.stat('out').st_mode), os.remove('out')")),
    "a variable that a library reads as it is imported": Case("the process", returning(
        "str(pd.Series(['a']).dtype)", "import pandas as pd"), env={"PANDAS_FUTURE_INFER_STRING": "‹1|0›"}),
    "libraries that a reused step had imported": Case(REUSED, """
        import logging, warnings
        def load():
            import pandas, polars, sklearn.ensemble, requests, sqlalchemy, httpx
            return 1
        def stage(): return 2
        print(load(), stage())"""),

    "the same arguments": Case(REUSED, returning(
        "parse()", "import argparse\ndef parse():\n    parser = argparse.ArgumentParser()\n    parser.add_argument('-n', default=1)\n    return parser.parse_args()")),
    "other arguments": Case("the command line changed", returning(
        "argparse.ArgumentParser().parse_known_args()", "import argparse, sys\nsys.argv.append('‹a|b›')")),
    "an INI file": Case(REUSED, returning(
        "rate(parser)", "import configparser\nparser = configparser.ConfigParser()\nparser.read('a.ini')\ndef rate(parser): return parser['a'].getint('rate')"),
        {"a.ini": "[a]\nrate = 1"}),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_resume(name, tmp_path):
    check(CASES[name], tmp_path)


def test_a_database_that_another_process_holds_open_is_read_again(tmp_path):
    project = Project(tmp_path / "project")
    project.python("-c", MAKE_LOGGED)
    assert project.scan(counting("'d.db'")).stdout == "[(0,)]\n"
    project.trust_all()
    words, pipe = [PYTHON, "-c", INSERT + "print(flush=True); input()"], subprocess.PIPE
    with subprocess.Popen(words, cwd=project.folder, stdin=pipe, stdout=pipe) as writer:
        writer.stdout.readline()
        assert project.run().stdout == "[(1,)]\n"
        writer.communicate(b"\n")


LABELS = {
    "pd.Timestamp('now')": "clock",
    "np.datetime64('today')": "clock",
    "dateutil.parser.parse('10:00')": "clock",
    "gzip.compress(b'', mtime=None)": "clock",
    "email.utils.formatdate()": "clock",
    "duckdb.sql('select current_date').fetchall()": "clock",
    "sqlite3.connect(':memory:').execute('select date()').fetchall()": "clock",
    "cross_validate(DummyRegressor(), [[1]] * 5, [1] * 5, cv=2)": "clock",
    "np.random.default_rng().random()": "random",
    "pd.Series([1, 2]).sample(1)": "random",
    "KMeans(1).fit([[1], [2]]).inertia_": "random",
    "pl.DataFrame({'a': [1]}).sample(1)": "random",
    "pl.select(pl.int_range(3).shuffle())": "random",
    "duckdb.sql('select random()').fetchall()": "random",
    "duckdb.sql('from range(9) using sample 1').fetchall()": "random",
    "duckdb.sql('from range(9)').project('uuid()').fetchall()": "random",
    "sqlite3.connect(':memory:').execute('select randomblob(2)').fetchall()": "random",
    "np.random.RandomState(None).rand()": "random",
    "uuid.uuid4()": "random",
    "secrets.token_hex()": "random",
    "pl.DataFrame({'a': [1]}).sample(1, seed=1)": None,
    "KMeans(1, random_state=0).fit([[1], [2]]).inertia_": None,
    "np.random.RandomState(1).rand()": None,
    "pd.Series([1, 2]).sample(1, random_state=1)": None,
    "dateutil.parser.parse('2020-01-02')": None,
    "duckdb.sql('select 1 as random').fetchall()": None,
}


def test_a_step_that_reads_the_clock_or_entropy_through_a_library_is_labelled(project):
    script = """
import dateutil.parser, duckdb, email.utils, gzip, secrets, sqlite3, uuid
import numpy as np, pandas as pd, polars as pl
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_validate
"""
    script += "".join(f"def f{at}(): {code}\nf{at}()\n" for at, code in enumerate(LABELS))
    project.scan(script)
    labels = {it["data"]["name"]: it["data"].get("recording", [None]) for it in project.steps()}
    assert {code: labels[f"f{at}"] for at, code in enumerate(LABELS)} == {
        code: [label] for code, label in LABELS.items()
    }
