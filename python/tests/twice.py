"""Runs a script twice with the scanner and twice without, and demands the same from both.

`‹old|new›` in a file is `old` for the first run and `new` for the second. After the first scanned
run every step is trusted, so whatever can be reused is.
"""

import re
import textwrap
from dataclasses import dataclass, field

from project import Project

REUSED = None


@dataclass
class Case:
    """`why` is part of the reason that `stage` has to give for running again, or REUSED.

    The stage is the function of that name, or else the statement whose line ends in `# stage`.
    """

    why: str | None
    script: str
    files: dict = field(default_factory=dict)
    setup: str = ""
    between: str = ""
    env: dict = field(default_factory=dict)
    flags: tuple = ()


def _side(text, second):
    return re.sub(r"‹([^|›]*)\|([^›]*)›", r"\2" if second else r"\1", text)


def _twice(case, project, run):
    seen = []
    for second in (False, True):
        for name, text in {**case.files, "main.py": case.script}.items():
            if not second or "‹" in text:
                project.write(name, _side(text, second))
        if prepare := case.between if second else case.setup:
            project.python("-c", textwrap.dedent(prepare))
        project.env |= {name: _side(value, second) for name, value in case.env.items()}
        done = run(project)
        made = [it for it in project.folder.rglob("out*") if ".agentlog" not in it.parts]
        files = {it.name: it.is_dir() or it.read_bytes() for it in made if it.suffix != ".db"}
        seen.append((done.stdout, done.stderr.partition("agentlog: run_")[0], files))
    return seen


def _is_stage(project, data):
    lines = project.read("main.py").splitlines()
    is_marked = data["name"] == f"main.py:{data.get('line')}" and (
        lines[data["line"] - 1].endswith("# stage")
    )
    return is_marked or re.search(r"\bstage\b", data["name"])


def compare(case, folder):
    """Demands the same from both ways to run it. Returns the scanned project."""

    def scanned(project):
        done = project.run(*case.flags, "main.py")
        project.trust_all()
        return done

    project = Project(folder / "scanned")
    got = _twice(case, project, scanned)
    assert got == _twice(case, Project(folder / "plain"), lambda it: it.python("main.py"))
    return project


def check(case, folder):
    project = compare(case, folder)
    data = [it["data"] for it in project.steps() if _is_stage(project, it["data"])][-1]
    if case.why is REUSED:
        assert data.get("reused"), data.get("ran_again")
    else:
        assert not data.get("reused")
        assert case.why in data["ran_again"], data["ran_again"]
