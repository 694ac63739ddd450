"""Starts the real clients, and words a scripted model's replies as each takes them."""

import json
import subprocess

CLAUDE = [
    "claude",
    "-p",
    "--allowedTools",
    "Write,Edit,Read,Bash,Agent",
    "--permission-mode",
    "default",
]
# The product never passes these two: a user approves the hooks. Here the hooks are the test's own.
CODEX = ["codex", "exec", "--skip-git-repo-check", "--trust", "--dangerously-bypass-hook-trust"]


def play(model, *replies):
    waiting = list(replies)
    model.requests.clear()
    model.script = lambda request: waiting.pop(0) if waiting else {"text": "nothing more"}


def start(project, client, prompt, *words, folder=None, sandbox="danger-full-access"):
    words = [*CLAUDE, *words] if client == "claude-code" else [*CODEX, "-s", sandbox, *words, "-"]
    # The checkout's hooks must find the store by themselves.
    env = {name: value for name, value in project.env.items() if name != "AGENTLOG_STORE"}
    options = {"cwd": folder or project.folder, "env": env, "input": prompt, "timeout": 120}
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def shell(client, command):
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
    return {
        "claude-code": {"tool": "Bash", "input": {"command": command}},
        "codex": {"tool": "exec_command", "input": {"cmd": command}},
        "codex with scripts": {"tool": "exec", "input": script},
    }[client]


def write(client, path, text):
    """A reply that makes the file at the absolute `path`."""
    lines = "".join(f"+{line}\n" for line in text.splitlines())
    patch = f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
    return {
        "claude-code": {"tool": "Write", "input": {"file_path": str(path), "content": text}},
        "codex": {"tool": "apply_patch", "input": patch},
        "codex with scripts": {
            "tool": "exec",
            "input": f"text(await tools.apply_patch({json.dumps(patch)}))",
        },
    }[client]


def read(client, path):
    if client == "claude-code":
        return {"tool": "Read", "input": {"file_path": str(path)}}
    return shell(client, f"cat {path.name}")


def tool_form(client):
    """The options that choose the form of a client's tools."""
    return ["-m", "gpt-5.5"] if client == "codex" else []


def calls(project):
    return [it for it in project.events() if it["event"] == "tool_called"]
