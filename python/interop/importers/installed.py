"""Runs an installed client against the scripted model, and says what its import must show."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from model import TOKENS, Model
from project import Project


@dataclass
class Machine:
    project: Project
    home: Path
    model: Model
    #: The folder that holds `node_modules`.
    clients: Path

    def package(self, path):
        return self.clients / "node_modules" / path

    def play(self, *replies):
        """Has the model give these replies in turn."""
        waiting = list(replies)
        self.model.script = lambda request: waiting.pop(0) if waiting else {"text": "nothing more"}

    def run(self, *words, env=None, code=0, stdin=""):
        options = {"cwd": self.project.folder, "env": self.project.env | (env or {})}
        done = subprocess.run(
            list(map(str, words)),
            input=stdin,
            capture_output=True,
            text=True,
            timeout=180,
            **options,
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def import_all(self, *words):
        """Imports with `words`, which must find one whole session. Returns its metrics."""
        report = self.project.json("import", "--content", *map(str, words))
        assert report["problems"] == []
        assert len(report["sessions"]) == 1
        assert self.project.json("verify")["ok"]
        again = self.project.json("import", "--content", *map(str, words))
        assert not any(it["new_events"] for it in again["sessions"])
        return self.project.json("metrics")

    def check_discovery(self, agent):
        """A search of the home finds the sessions of `agent` that have been imported, and no more."""
        report = self.project.json("import", "--discover", "--content")
        assert [it["format"] for it in report["discovered"]["agents"]] == [agent]
        assert (report["problems"], report["skipped"]) == ([], [])
        assert report["sessions"]
        assert not any(it["new_events"] for it in report["sessions"])

    def check_questions(self, name):
        """Search, blame, the net change and a checkout all know the file that the agent made.

        The checkout's fork becomes the current session.
        """
        project, text = self.project, self.project.read(name)
        assert project.json("search", name, "--in", "path")["hits"]
        assert all(it["hash"] for it in project.json("blame", name)["lines"])
        patch = project.json("changes")["patch"].splitlines()
        added = [it[1:] for it in patch if it.startswith("+") and not it.startswith("+++")]
        assert added == text.splitlines()
        last = project.json("status", "--steps")["steps"][-1]["hash"]
        project.agentlog("fork", last, "--force", "--checkout", str(self.home / "again"))
        [copy] = (self.home / "again").rglob(name)
        assert copy.read_text() == text

    def steps(self, kind):
        return [it for it in self.project.events() if it["event"] == kind]


def tokens_of(calls):
    """The tokens of so many of the scripted model's replies."""
    return {name: count * calls for name, count in TOKENS.items()}
