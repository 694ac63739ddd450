"""A step depends on the environment variables that native code reads, whenever it read them."""

import subprocess

import pytest

from project import Project
from twice import REUSED, Case, check

# A library with the ways of reading and changing a variable that real ones have.
SOURCE = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
static int at_load;
static int number(const char *text) { return text ? atoi(text) : -1; }
__attribute__((constructor)) static void load(void) { at_load = number(getenv("AT_LOAD")); }
int loaded(void) { return at_load; }
int now(void) { return number(getenv("NOW")); }
int secure(void) { return number(secure_getenv("NOW")); }
int kept(void) { static int value; return value ? value : (value = number(getenv("KEPT"))); }
static void *work(void *out) { *(int *)out = now(); return NULL; }
int in_thread(void) { int out; pthread_t it; pthread_create(&it, NULL, work, &out); pthread_join(it, NULL); return out; }
int after_many(void) { char name[16]; for (int at = 0; at < 6000; at++) sprintf(name, "V%d", at), getenv(name); return now(); }
int of_the_shell(void) { getenv("_"), getenv("SHLVL"), getenv("TERM"), getenv("AGENTLOG_LOG"); return setenv("COLUMNS", "7", 1); }
int set(int value) { char text[16]; sprintf(text, "%d", value); return setenv("NOW", text, 1); }
int put(void) { return putenv("NOW=7"); }
int unset(void) { return unsetenv("NOW"); }
int clear(void) { return clearenv(); }
int set_default(void) { return setenv("NOW", "7", 0); }
"""
# `native` stands for an installed library, whose functions a step may use.
MODULE = """
import ctypes
_library = ctypes.CDLL(__file__.replace(".py", "-library.so"))
def call(name, *arguments): return getattr(_library, name)(*arguments)
"""
CHANGES = "‹1|2›"


def reading(function, before=""):
    return f"import native, os\n{before}\ndef stage(): return native.call({function!r})\nprint(stage())"


def changing(*call):
    return f"import native\ndef stage(): native.call(*{call})\nstage()\nprint(native.call('now'))"


FIRST_USE = """
import native
def first(): return native.call("kept") * 0
def stage(): return native.call("kept") + ‹0|{}›
print(first(), stage())"""
SETS = "os.environ['KEPT'] = '{}'\n"
CASES = {
    "changed": Case("the variable NOW", reading("now"), env={"NOW": CHANGES}),
    "unchanged": Case(REUSED, reading("now"), env={"NOW": "1", "OTHER": CHANGES}),
    "newly set": Case("the variable NOW", reading("now", "‹|os.environ['NOW'] = '1'›")),
    "removed": Case("the variable NOW", reading("now", "‹|del os.environ['NOW']›"), env={"NOW": "1"}),
    "set past os.environ": Case("the variable NOW", reading("now", "os.putenv('NOW', '‹1|2›')")),
    "secure_getenv": Case("the variable NOW", reading("secure"), env={"NOW": CHANGES}),
    "in a library's thread": Case("the variable NOW", reading("in_thread"), env={"NOW": CHANGES}),
    "among thousands": Case("the variable NOW", reading("after_many"), env={"NOW": CHANGES}),
    "read at import": Case("the variable AT_LOAD", reading("loaded"), env={"AT_LOAD": CHANGES}),
    "kept from an earlier step": Case("the variable KEPT", FIRST_USE.format(0), env={"KEPT": CHANGES}),
    "kept from an earlier step that is reused": Case(REUSED, FIRST_USE.format(0), env={"KEPT": "1"}),
    "kept, and then set to what it was before": Case(
        "the variable KEPT", reading("kept", "native.call('kept')\n" + SETS.format(5)), env={"KEPT": CHANGES}),
    "kept while it was set for a moment": Case(
        "the variable KEPT", reading("kept", SETS.format(CHANGES) + "native.call('kept')\ndel os.environ['KEPT']")),
    "kept, and then set as in the last run": Case(
        REUSED, reading("kept", "native.call('kept')\n" + SETS.format(5)), env={"KEPT": "1"}),
    "those of the shell": Case(REUSED, reading("of_the_shell"), env=dict.fromkeys(["_", "SHLVL", "TERM"], CHANGES)),
    "setenv": Case("native code changed the variable NOW", changing("set", 7)),
    "putenv": Case("native code changed the variable NOW", changing("put")),
    "unsetenv": Case("native code changed the variable NOW", changing("unset"), env={"NOW": "1"}),
    "clearenv": Case("native code changed the variable", changing("clear"), env={"NOW": "1"}),
    "a default that was not needed": Case(REUSED, changing("set_default"), env={"NOW": "1"}),
    "set by native code earlier": Case("the variable NOW", reading("now", "native.call('set', ‹1|2›)")),
    "a locale that is set for a moment": Case("the variable LC_NUMERIC", """
        import calendar, locale
        def stage(): return calendar.LocaleTextCalendar(locale="").formatmonthname(2020, 1, 0)
        print(stage())""", env={"LC_NUMERIC": "‹C|POSIX›"}),
    "DuckDB": Case("the variable HOME", """
        import duckdb
        def stage(): return duckdb.connect().sql("select count(*) from glob('~/*.txt')").fetchall()
        print(stage())""", files={"1/a.txt": ""}, env={"HOME": CHANGES}),
    "libraries that a reused step imported": Case(REUSED, """
        def first():
            import numpy
            return int(numpy.ones(3).sum())
        def stage(count): return count + 1
        print(stage(first()))"""),
}  # fmt: skip


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables under which a script can import `native`."""
    folder = tmp_path_factory.mktemp("native") / "site-packages"
    folder.mkdir()
    (folder / "native.py").write_text(MODULE)
    compiler = [
        "cc",
        "-shared",
        "-fPIC",
        "-pthread",
        "-xc",
        "-",
        "-o",
        folder / "native-library.so",
    ]
    subprocess.run(compiler, input=SOURCE, text=True, check=True)
    return {"PYTHONPATH": str(folder)}


SETTINGS = "[run]\nstateless_libraries = ['native']\n"


@pytest.mark.parametrize("name", CASES)
def test_resume(name, installed, tmp_path):
    case = CASES[name]
    case.env |= installed
    case.files[".agentlog/config.toml"] = SETTINGS
    check(case, tmp_path)


def test_a_step_keeps_its_verdict_whether_the_first_reader_ran_or_was_reused(installed, tmp_path):
    project = Project(tmp_path / "project")
    project.env |= installed | {"KEPT": "1"}
    project.write(".agentlog/config.toml", SETTINGS)
    project.scan("""
        import native
        def first(): return native.call("kept")
        def stage(rows): rows.append(1)
        stage([first()])""")
    earlier = project.step("stage")
    project.trust_all()
    project.run()
    assert project.step("first")["data"]["reused"]
    assert project.step("stage")["data"]["same_as"] == earlier["hash"]


def test_a_native_reader_follows_the_step_that_set_the_variable(installed, tmp_path):
    project = Project(tmp_path / "project")
    project.env |= installed
    project.scan("""
        import native, os
        def setter(): os.environ["NOW"] = "1"
        def other(): os.environ["OTHER"] = "1"
        def stage(): return native.call("now")
        setter()
        other()
        stage()""")
    assert project.upstream("stage") == {"setter"}
