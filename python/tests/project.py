"""A scratch folder in which to run the built binary."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TARGET = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = os.environ.get("AGENTLOG_BINARY") or str(TARGET / "debug/agentlog")
PYTHON = os.environ.get("AGENTLOG_TEST_PYTHON") or sys.executable


class Project:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("AGENTLOG_")}
        self.env = inherited | {
            "AGENTLOG_STORE": str(folder / ".agentlog"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONHASHSEED": "3",
            "XDG_CACHE_HOME": str(TARGET / "python/cache"),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))

    def read(self, name):
        return (self.folder / name).read_text()

    def edit(self, name, old, new):
        assert old in self.read(name)
        (self.folder / name).write_text(self.read(name).replace(old, new))

    def _call(self, words, code, **options):
        options = {"cwd": self.folder, "env": self.env, "input": "", **options}
        done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def python(self, *words, code=0, **options):
        return self._call([PYTHON, *words], code, **options)

    def agentlog(self, *words, code=0, **options):
        return self._call([BINARY, *words], code, **options)

    def run(self, *words, code=0, degraded=False, **options):
        done = self.agentlog(
            "run", "--python", PYTHON, *(words or ["main.py"]), code=code, **options
        )
        assert ("degraded" in done.stderr) == degraded, done.stderr
        return done

    def scan(self, script, **options):
        self.write("main.py", script)
        return self.run(**options)

    def json(self, *words, code=0):
        return json.loads(self.agentlog(*words, "--json", code=code).stdout)

    def events(self):
        return list(map(json.loads, self.agentlog("replay", "--all", "--json").stdout.splitlines()))

    def steps(self, name=None):
        """Those of the last run."""
        events = self.events()
        run = [it for it in events if it["event"] == "run_started"][-1]["data"]["run_id"]
        steps = [it for it in events if it["data"].get("run_id") == run and "deps" in it]
        return [it for it in steps if name in (None, it["data"]["name"])]

    def step(self, name):
        [step] = self.steps(name)
        return step

    def cat(self, step, name):
        return self.agentlog("cat", step["hash"], name).stdout

    def states(self):
        return {it["name"]: it["state"] for it in self.json("status", "--steps")["steps"]}

    def trust_all(self):
        steps = self.json("status", "--steps")["steps"]
        verdicts = [{"subject": it["hash"], "verdict": "trusted"} for it in steps]
        lines = [json.dumps({"event": "verdict_recorded", "data": it}) for it in verdicts]
        self.agentlog("append", input="\n".join(lines))

    def upstream(self, name):
        """The calls that the last step of this name stands on, by the edges it states."""
        steps = {it["hash"]: it for it in self.steps()}
        pending, found = list(self.steps(name)[-1]["deps"]), set()
        while pending:
            step = steps.pop(pending.pop(), None)
            if step:
                pending += step["deps"]
                is_call = not step["data"].get("glue") and "stage" not in step["data"]
                found |= {step["data"]["name"]} if is_call else set()
        return found

    def edges(self, *words):
        graph = self.json("graph", *words)
        names = {node["hash"]: node["name"] for node in graph["nodes"]}
        return {(names[it["from"]], names[it["to"]], *it["via"]) for it in graph["edges"]}

    def stored_bytes(self):
        """All that an archive of the session holds, unpacked."""
        import tarfile

        archive = self.folder.parent / "all.tar.gz"
        archive.unlink(missing_ok=True)
        self.agentlog("archive", "-o", str(archive))
        with tarfile.open(archive) as tar:
            return b"".join(tar.extractfile(it).read() for it in tar if it.isfile())
