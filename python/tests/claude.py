"""Stands in for Claude Code: writes a transcript, and calls the hooks that are installed."""

import itertools
import json
import shlex
import subprocess
import time
from datetime import datetime, timezone


class Claude:
    def __init__(self, project, session="live"):
        self.project, self.session, self.parent = project, session, None
        self.transcript = project.folder.parent / f"{session}.jsonl"
        self.variables = project.folder.parent / f"{session}.sh"
        self.variables.touch()
        self.numbers = itertools.count(1)
        # A fork hands its transcript to the client's home, which must never be the user's.
        project.env["HOME"] = str(project.folder.parent / "home")
        project.env["CLAUDE_CONFIG_DIR"] = str(project.folder.parent / "home/claude")
        project.env["CODEX_HOME"] = str(project.folder.parent / "home/codex")

    def hook(self, event, text=None, **fields):
        settings = self.project.folder / ".claude/settings.local.json"
        groups = json.loads(settings.read_text())["hooks"][event] if settings.exists() else []
        notice = {
            "session_id": self.session,
            "transcript_path": str(self.transcript),
            "cwd": str(self.project.folder),
        }
        text = text or json.dumps(notice | {"hook_event_name": event} | fields)
        for group in groups:
            env = self.project.env | {"CLAUDE_ENV_FILE": str(self.variables)}
            options = {"input": text, "env": env, "timeout": 20, "check": True}
            return subprocess.run(
                group["hooks"][0]["command"], shell=True, capture_output=True, text=True, **options
            ).stdout
        return None

    def write(self, kind, content, message=None, **more):
        uuid = f"u{next(self.numbers)}"
        record = {
            "parentUuid": self.parent,
            "uuid": uuid,
            "type": kind,
            "sessionId": self.session,
            "cwd": str(self.project.folder),
        }
        record |= {
            "timestamp": datetime.now(timezone.utc).isoformat(),
            "message": {"content": content, **(message or {})},
            **more,
        }
        with self.transcript.open("a") as file:
            print(json.dumps(record), file=file)
        self.parent = uuid

    def wait(self):
        """Any command waits for the hooks."""
        self.project.agentlog("sessions", code=None)

    def start(self):
        self.hook("SessionStart")

    def prompt(self, text):
        self.write("user", text)
        self.hook("UserPromptSubmit", prompt=text)
        self.wait()

    def ask(self, *calls):
        """One response that makes each `(id, tool, input)`."""
        blocks = [
            {"type": "tool_use", "id": id, "name": tool, "input": given}
            for id, tool, given in calls
        ]
        self.write(
            "assistant", blocks, {"id": f"m{next(self.numbers)}", "usage": {"output_tokens": 1}}
        )

    def answer(self, id, tool, output="done", details=None):
        self.write(
            "user",
            [{"type": "tool_result", "tool_use_id": id, "content": output}],
            toolUseResult=details,
        )
        # A file's change time comes from a clock that ticks only every few milliseconds.
        time.sleep(0.02)
        self.hook("PostToolUse", tool_name=tool, tool_use_id=id, tool_response=output)

    def bash(self, id, command):
        self.ask((id, "Bash", {"command": command}))
        subprocess.run(command, shell=True, cwd=self.project.folder, check=True)
        self.answer(id, "Bash")
        self.wait()

    def begin(self, id, command):
        self.ask((id, "Bash", {"command": command}))
        return self.start_command(id, command)

    def start_command(self, id, command):
        """Starts a command as the client does: in a shell that has the variables of its session."""
        self.hook("PreToolUse", tool_name="Bash", tool_use_id=id, tool_input={"command": command})
        line = f". {shlex.quote(str(self.variables))} && eval {shlex.quote(command)}"
        env = self.project.env | {"CLAUDE_CODE_SESSION_ID": self.session}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(["bash", "-c", line], cwd=self.project.folder, env=env, **pipes)

    def end(self, id, process):
        stdout, stderr = process.communicate(timeout=120)
        self.answer(id, "Bash", stdout + stderr)
        self.wait()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, id, command):
        return self.end(id, self.begin(id, command))

    def _use_file(self, id, tool, name, given, text, output):
        path = self.project.folder / name
        before = path.read_text() if path.exists() else None
        self.ask((id, tool, {"file_path": str(path), **given}))
        if text is not None:
            path.write_text(text)
        self.answer(id, tool, output, {"originalFile": before})
        self.wait()

    def write_file(self, id, name, text):
        self._use_file(id, "Write", name, {"content": text}, text, "File created successfully")

    def edit_file(self, id, name, old, new):
        text = self.project.read(name).replace(old, new)
        self._use_file(id, "Edit", name, {"old_string": old, "new_string": new}, text, "Updated")

    def read_file(self, id, name):
        self._use_file(id, "Read", name, {}, None, f"     1\t{self.project.read(name)}")

    def step(self, id):
        [step] = [it for it in self.project.events() if it["data"].get("source_ids", [0])[0] == id]
        return step["hash"]

    def check_out(self, id, *words):
        """The fork's report, and the files that it wrote."""
        folder = self.project.folder.parent / f"out{next(self.numbers)}"
        report = self.project.json(
            "fork", self.step(id), "-s", self.session, "--force", "--checkout", str(folder), *words
        )
        found = (it for it in folder.rglob("*") if it.is_file() and ".claude" not in it.parts)
        return report, {str(it.relative_to(folder)): it.read_bytes() for it in found}
