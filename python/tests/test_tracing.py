"""Lineage through the processes of any command, which must itself run just as it would alone."""

import json
import os
import pty
import re
import signal
import subprocess
import time

import pytest

from project import BINARY, PYTHON

SOURCE = """
    def clean():
        return [3, 1, 2]

    def save(rows):
        with open("a.txt", "w") as file:
            file.write("\\n".join(map(str, rows)) + "\\n")

    save(clean())
"""
COPY_C = """
    #include <stdio.h>
    int main(int count, char **words) {
        FILE *from = fopen(words[1], "r"), *to = fopen(count > 2 ? words[2] : "unnamed.txt", "w");
        for (int byte; (byte = fgetc(from)) != EOF;) fputc(byte, to);
        return fclose(to);
    }
"""
SHELLS = ["sh", "bash"]


@pytest.fixture(autouse=True)
def python_on_path(project):
    project.env["PATH"] = os.path.dirname(PYTHON) + os.pathsep + project.env["PATH"]


def trace(project, *words, **options):
    done = project.agentlog("run", "--", *words, **options)
    assert "degraded" not in done.stderr and "warning" not in done.stderr, done.stderr
    return done


def state_of(project, file):
    return project.json("why", file)["producer"]["state"]


def compile_c(project, name, text, *flags):
    project.write(f"{name}.c", text)
    subprocess.run(["cc", f"{name}.c", "-o", name, *flags], cwd=project.folder, check=True)


# Each makes `out` of what is in a.txt.
WAYS = {
    "a pipe": "sed s/3/4/ a.txt | tr 4 5 | sort > out",
    "a pipe that is cut short": "cat a.txt - </dev/zero | head -n 1 > out",
    "a redirected input": "sort < a.txt > out",
    "a copy and a rename": "cp a.txt b.tmp; mv b.tmp out",
    "a hard link": "ln a.txt out",
    "a symbolic link": "ln -s a.txt link; cat link > out",
    "a renamed folder": "mkdir d; cp a.txt d/x; mv d e; cp e/x out",
    "an edit in place": "cp a.txt out; sed -i s/1/9/ out",
    "an append before another": "cat a.txt > out; cat plain.txt >> out",
    "an append after another": "echo title > out; cat a.txt >> out; echo end >> out",
    "a group": "{ cat a.txt; cat plain.txt; } > out",
    "a substitution": 'first=$(head -n 1 a.txt); echo "$first" > out',
    "an argument": 'first=$(head -n 1 a.txt); env printf %s "$first" > out',
    "a loop that reads": 'while read -r line; do echo "$line"; done < a.txt > out',
    "a loop in a pipe": 'cat a.txt | while read -r line; do echo "$line" >> out; done',
    "a loop of substitutions": 'for n in 1 2; do x=$(sed -n ${n}p a.txt); echo "$x"; done > out',
    "tee": "cat a.txt | tee out > /dev/null",
    "xargs": "echo a.txt | xargs -I{} cp {} out",
    "a cleared environment": 'env -i "$(command -v cp)" a.txt out',
    "a named pipe": "mkfifo f; cat a.txt > f & sort f > out; wait",
    "an archive": "tar czf t.tgz a.txt; mkdir x; tar xzf t.tgz -C x; cp x/a.txt out",
    "a child that is fed": "awk '{ print | \"cat > out\" }' a.txt",
    "a child fed late": "perl -e 'open P, q(|cat > out); open F, q(a.txt); print P <F>; close P'",
    "a cache": "mkdir .cache; cp a.txt .cache/x; cp .cache/x out",
    "Git": "git init -q; git add a.txt; git show :a.txt > out",
    "system": "awk 'BEGIN { system(\"sort a.txt > out\") }'",
    "popen": 'awk \'BEGIN { "cat a.txt" | getline x; print x > "out" }\'',
    "a shell in a shell": "sh -c 'cat a.txt; cat plain.txt' | sh -c 'exec sort' > out",
    "Python that is not scanned": "python3 -c \"open('out', 'w').write(open('a.txt').read())\"",
    "Python in a pipe": "cat a.txt | python3 upper.py | sort > out",
    "Python's own output": "python3 upper.py < a.txt > out",
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("way", WAYS)
def test_a_fault_goes_where_the_data_goes_and_nowhere_else(project, shell, way):
    project.write("p.py", SOURCE)
    project.write("plain.txt", "plain\n")
    project.write("upper.py", "import sys\nprint(sys.stdin.read().upper())\n")
    lines = ["cp plain.txt before", "python3 p.py", f"({WAYS[way]})", "sort plain.txt > after"]
    project.write("job.sh", "\n".join(lines))
    trace(project, shell, "job.sh")
    project.agentlog("judge", "clean", "failed")
    states = {file: state_of(project, file) for file in ("out", "before", "after")}
    assert states == {"out": "tainted", "before": "unreviewed", "after": "unreviewed"}
    assert project.json("why", "out")["producer"]["path"][-1]["name"] == "clean"


@pytest.mark.parametrize("shell", SHELLS)
def test_what_a_shell_has_read_is_only_in_what_it_does_afterwards(project, shell):
    project.write("p.py", SOURCE)
    project.write("job.sh", "python3 p.py\necho 1 > early\nx=$(cat a.txt)\necho $x > late\n")
    trace(project, shell, "job.sh")
    project.agentlog("judge", "clean", "failed")
    assert (state_of(project, "early"), state_of(project, "late")) == ("unreviewed", "tainted")


def test_a_build_keeps_its_lineage_through_later_builds_and_a_shared_log(project):
    project.write("good.c", "int good(void) { return 1; }\n")
    project.write(
        "main.c", "int good(void), made(void);\nint main(void) { return good() - made(); }\n"
    )
    project.write(
        "generate.py",
        """
        def value():
            return 1

        with open("made.c", "w") as file:
            print("int made(void) { return", value(), "; }", file=file)
        """,
    )
    (project.folder / "Makefile").write_text(
        "app: made.o good.o main.o\n\t$(CC) $^ -o $@\nmade.c: generate.py\n\tpython3 $<\n"
    )
    trace(project, "sh", "-c", "make -j2 > build.log 2>&1")
    for _ in range(2):
        project.write("main.c", project.read("main.c") + "\n")
        trace(project, "make")
    project.agentlog("judge", "value", "failed")
    states = {file: state_of(project, file) for file in ("made.o", "app", "good.o", "main.o")}
    assert states == dict.fromkeys(["made.o", "app"], "tainted") | dict.fromkeys(
        ["good.o", "main.o"], "unreviewed"
    )
    assert {"main.c", "Makefile"} <= {it["name"] for it in project.json("why", "app")["reads"]}
    assert not any(it["data"].get("reused") for it in project.events())


def test_the_children_of_a_script_are_parts_of_the_step_that_started_them(project):
    project.write("p.py", SOURCE)
    project.scan(
        """
        import subprocess, sys

        def order():
            return "-r"

        def build(flag):
            subprocess.run([sys.executable, "p.py"], check=True)
            subprocess.run(f"sort {flag} a.txt -o b.txt", shell=True, check=True)

        def total():
            return sum(map(int, open("b.txt")))

        def unrelated():
            return 0

        build(order())
        print(total(), unrelated())
        """
    )
    tainted = {}
    for fault in ("clean", "order", "build"):
        project.agentlog("judge", fault, "failed")
        tainted[fault] = {name for name, state in project.states().items() if state == "tainted"}
        project.agentlog("judge", fault, "not_pipeline_step")
    assert tainted["clean"] >= {"save", "sort", "build", "total"}
    assert tainted["order"] >= {"sort", "build", "total"}
    assert "total" in tainted["build"]
    assert not any("unrelated" in names for names in tainted.values())
    assert project.json("why", "b.txt")["producer"]["name"] == "sort"
    project.agentlog("replay", "--execute")


def test_a_function_follows_the_process_that_wrote_its_source(project):
    project.write("template.txt", SOURCE)
    trace(project, "sh", "-c", "sed s/3/7/ template.txt > p.py; python3 p.py")
    project.agentlog("judge", "sed", "failed")
    assert (project.states()["clean"], state_of(project, "a.txt")) == ("tainted", "tainted")


def test_a_program_that_cannot_be_seen_says_so_and_follows_all_before_it(project):
    compile_c(project, "copy", COPY_C, "-static")
    project.write("p.py", SOURCE)
    project.write(
        "job.sh",
        "python3 p.py; sleep 0.05; ./copy a.txt named; ./copy a.txt; cp unnamed.txt later; cp job.sh other",
    )
    assert "linked statically" in trace(project, "sh", "job.sh").stderr
    assert all("linked statically" in it["data"]["unseen"] for it in project.steps("copy"))
    project.agentlog("judge", "clean", "failed")
    states = [state_of(project, file) for file in ("named", "later", "other")]
    assert states == ["tainted", "tainted", "unreviewed"]
    assert "linked statically" in trace(project, "./copy", "a.txt", "again").stderr


def test_a_process_that_outlasts_the_command_goes_on_and_is_marked(project):
    project.write("slow.py", "import time\ntime.sleep(1)\nopen('late', 'w').write('done')\n")
    script = "(python3 slow.py; cp late later) > log 2>&1 & sleep 0.5"
    assert "still running" in trace(project, "sh", "-c", script).stderr
    deadline = time.monotonic() + 30
    while not (project.folder / "later").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (project.folder / "later").exists() and project.read("log") == ""


WITNESS = """
    import os, signal, sys
    print(sys.argv[::2], sys.orig_argv[1:3], sys.path[0], sys.flags, sys.executable, __name__, __file__)
    print(sorted(it for it in os.environ.items() if "URL" not in it[0] and it[0] != "_"))
    print(os.getpid() == int(sys.argv[1]), os.open(".", 0), [signal.getsignal(n) for n in (1, 2, 13)])
    raise SystemExit(3)
"""


@pytest.mark.parametrize(
    "script",
    [
        "env | grep -v '_URL=\\|_BASE=\\|^_=' | sort; ls /proc/self/fd; grep Sig[IB] /proc/self/status",
        "LD_PRELOAD=libm.so.6 sh -c 'echo $LD_PRELOAD; LD_PRELOAD= env | grep LD_'; env -i env",
        "exec python3 -u witness.py $$ 'a b'",
        "exec python3 -m witness $$",
        "python3 failing.py 2>&1; python3 absent.py; python3 -m absent; absent; ./witness.py",
        "python3 killed.py; echo $?; kill -TERM $$",
        "yes | head -n 1; awk 'BEGIN { exit system(\"echo \\\"$0 it'\\\\''s\\\"; exit 4\") }'",
        "cc -fsanitize=address empty.c -o checked && ./checked",
    ],
)
def test_a_command_prints_and_ends_as_it_would_alone(project, script):
    project.write(
        "witness.py", WITNESS.replace('"URL" not in it[0]', 'not it[1].startswith("http")')
    )
    project.write("failing.py", "def f():\n    print(1)\n    return 1 / 0\nf()\n")
    project.write("killed.py", "import os\ndef f():\n    os.kill(os.getpid(), 9)\nf()\n")
    project.write("empty.c", "int main(void) { return 0; }\n")
    script = script.replace("grep -v '", "grep -v '=http\\|")
    alone = project._call(["bash", "-c", script], None)
    traced = project.agentlog("run", "--", "bash", "-c", script, code=None)
    # The C library keeps two signals for itself, and ignores them in a program that it spawns.
    assert traced.stdout.replace("0000000180", "0000000000") == alone.stdout
    without_ids = [re.sub(r"\d{3,} +", "", it.stderr) for it in (traced, alone)]
    assert without_ids[0].partition("agentlog: run_")[0] == without_ids[1]
    assert traced.returncode == (
        alone.returncode if alone.returncode >= 0 else 128 - alone.returncode
    )


def test_a_command_keeps_its_terminal_and_its_interrupt(project):
    project.write(
        "ask.py",
        """
        import sys, time
        try:
            print("tty", sys.stdin.isatty(), sys.stdout.isatty(), flush=True)
            time.sleep(60)
        except KeyboardInterrupt:
            sys.exit(7)
        """,
    )
    child, terminal = pty.fork()
    if child == 0:
        # Lets Ctrl-C work. If the tests run as a background job, they start with SIGINT ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.chdir(project.folder)
        os.execve(BINARY, [BINARY, "run", "--", "env", "python3", "ask.py"], project.env)
    shown = b""
    while b"\n" not in shown:
        shown += os.read(terminal, 100)
    os.write(terminal, b"\x03")
    assert (shown, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) == (b"tty True True\r\n", 7)
    assert project.step("env")["data"]["exit_code"] == 7


def test_a_killed_interpreter_leaves_the_call_that_it_was_in(project):
    project.write("killed.py", "import os\ndef f():\n    os.kill(os.getpid(), 9)\nf()\n")
    trace(project, "sh", "-c", "python3 killed.py; true")
    assert project.step("f")["data"]["status"] == "aborted"
    assert project.step("python3")["data"]["exit_code"] == 128 + signal.SIGKILL


def test_a_secret_on_a_command_line_is_masked_and_no_line_is_in_the_log(project):
    project.env["SERVICE_TOKEN"] = "correct-horse-battery"
    trace(project, "sh", "-c", 'env printf "%s" "$SERVICE_TOKEN" plain-argument > out')
    assert b"correct-horse" not in project.stored_bytes()
    assert "plain-argument" not in json.dumps(project.events())
    assert "plain-argument" in project.agentlog("graph", "--depth", "2").stdout


def test_thousands_of_files_and_odd_names_are_recorded(project):
    odd = "a b\n'é\x1b[2J"
    script = 'mkdir many; cd many; seq 3000 | xargs touch; cat * > "../$0"; cd ..; rm -r many'
    trace(project, "sh", "-c", script, odd)
    assert len(project.json("why", odd)["reads"]) == 3000
    assert project.json("why", "many/17")["removed"]
    assert "\x1b" not in project.agentlog("graph", "--depth", "2").stdout


READ = "def read(name):\n    return open(name).read()\n"
SAVE = "def save(text):\n    open('out', 'w').write(text)\n"
POOL = "if __name__ == '__main__':\n    with multiprocessing.get_context(HOW).Pool(2) as pool:\n"
# Each makes `out` of what is in the file `sorted`.
SCRIPTS = {
    "from a worker": POOL + "        [text] = pool.map(read, ['sorted'])\n    save(text)",
    "to a worker": POOL + "        pool.map(save, [read('sorted')])",
    "from a child that is waited for later": (
        "child = subprocess.Popen(['cat', 'sorted'], stdout=-1, text=True)\n"
        "text, _ = child.communicate()\nsave(text)"
    ),
    "through a database": (
        "def load():\n    with sqlite3.connect('d.db') as db:\n"
        "        db.execute('create table t(x)')\n"
        "        db.execute('insert into t values (?)', [read('sorted')])\n"
        "load()\nsubprocess.run(['cp', 'd.db', 'out'])"
    ),
}


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.parametrize("way", SCRIPTS)
def test_a_fault_passes_between_a_script_and_its_children(project, way, start):
    project.write("plain.txt", "b\na\n")
    head = f"import multiprocessing, sqlite3, subprocess\nHOW = {start!r}\n"
    project.write("p.py", head + READ + SAVE + SCRIPTS[way])
    trace(project, "sh", "-c", "sort plain.txt > sorted; python3 p.py")
    project.agentlog("judge", "sort", "failed")
    assert state_of(project, "out") == "tainted"


def test_a_script_follows_the_process_that_made_its_database(project):
    make = "import sqlite3; sqlite3.connect('first.db').execute('create table t(x)')"
    subprocess.run([PYTHON, "-c", make], cwd=project.folder, check=True)
    query = "save(str(sqlite3.connect('d.db').execute('select * from t').fetchall()))"
    project.write("p.py", "import sqlite3\n" + SAVE + query)
    trace(project, "sh", "-c", "cp first.db d.db; python3 p.py")
    project.agentlog("judge", "cp", "failed")
    assert state_of(project, "out") == "tainted"


@pytest.mark.parametrize(
    "line", ["sort plain.txt > >(cat > out); wait", "(sleep 0; sort plain.txt) > out"]
)
def test_what_a_subshell_started_is_no_part_of_the_program_that_it_becomes(project, line):
    project.write("plain.txt", "b\na\n")
    trace(project, "bash", "-c", line + "; sleep 0.2; cp out last")
    project.agentlog("judge", "sort", "failed")
    assert state_of(project, "last") == "tainted"


def test_the_redirections_of_the_whole_command_are_recorded(project):
    project.write("plain.txt", "b\na\n")
    line = '"$0" run -- sort plain.txt > sorted; "$0" run -- cat < sorted > out'
    subprocess.run(["sh", "-c", line, BINARY], cwd=project.folder, env=project.env, check=True)
    project.agentlog("judge", "sort", "failed")
    assert (project.read("out"), state_of(project, "out")) == ("a\nb\n", "tainted")


@pytest.mark.parametrize(
    ("name", "line"),
    [("cc", "cc -c copy.c -o made"), ("tar", "tar czf made copy.c"), ("python3", "python3 p.py")],
)
def test_a_verdict_on_a_process_reaches_what_its_parts_made(project, name, line):
    project.write("copy.c", COPY_C)
    project.write("p.py", SAVE.replace("out", "made") + "save('a')")
    trace(project, "sh", "-c", f"{line}; cp made out; true")
    nodes = project.json("graph")["nodes"]
    project.agentlog("judge", next(it["hash"] for it in nodes if it["name"] == name), "failed")
    assert state_of(project, "out") == "tainted"


def test_a_verdict_on_a_script_with_several_outputs_names_the_writers_to_judge(project):
    project.write("p.py", SAVE + "save('a')\nopen('other', 'w').close()")
    trace(project, "sh", "-c", "python3 p.py; cp out last; true")
    said = project.agentlog("judge", "python3", "failed").stderr
    assert "does not reach 1 step" in said and project.step("save")["hash"][:12] in said


def test_the_launcher_of_a_script_is_no_part_of_its_run(project):
    project.write("version", "3\n")
    project.write("shim", f'#!/bin/bash\nv=$(cat version | sort)\nexec {PYTHON} "$@"\n')
    (project.folder / "shim").chmod(0o755)
    project.write("p.py", SAVE + "save('a')")
    project.agentlog("run", "--python", "./shim", "p.py")
    assert [it["name"] for it in project.json("graph")["nodes"]] == ["save"]
