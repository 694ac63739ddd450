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

    def steps(self, kind):
        return [it for it in self.project.events() if it["event"] == kind]


def tokens_of(calls):
    """The tokens of so many of the scripted model's replies."""
    return {name: count * calls for name, count in TOKENS.items()}
