"""Reads the manual's Markdown, and follows its shell commands as a reader would."""

import os
import re
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from project import BINARY, PYTHON, REPOSITORY

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
END_OF_BLOCK = "-- end of block --"

# What differs from one run to the next, and the word that stands for it.
VARYING = [
    (r"\b(run|sess)_[0-9a-f_]+", "ID"),
    (r"\b\d{4}-\d\d-\d\d( \d\d:\d\d)?", "DATE"),
    (r"\b[0-9a-f]{6,64}\b", "HASH"),
    (r"\b[\d.]+ m?s\b", "TIME"),
    (r"\s+", " "),
]

PRELUDE = """
expect_exit() {
  [ "$1" = "$2" ] || { echo "exited with $1, and not $2: $3"; exit 1; }
}
wait_for_model() {
  until (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; do kill -0 $! || exit 1; sleep 0.05; done
}
"""


@dataclass
class Block:
    """The commands of one `sh` block, and the `text` block that follows it, if there is one."""

    commands: list[str]
    shown: str = ""


def shell_blocks(markdown):
    blocks, previous = [], None
    for language, body in FENCE.findall(markdown):
        if language == "sh":
            blocks.append(Block(body.splitlines()))
        else:
            assert (previous, language) == ("sh", "text"), f"nothing checks this block:\n{body}"
            blocks[-1].shown = body
        previous = language
    return blocks


def without_comment(command):
    return re.sub(r"\s+# .*", "", command)


def follow(blocks, project, stand_ins):
    """Runs the blocks in one shell, and gives what each printed on both of its streams.

    A command has to exit with 0, unless its comment says `exits with N`. `stand_ins` maps a command
    to the one to run in its place.
    """
    port, script = free_port(), [PRELUDE]
    for block in blocks:
        for line in block.commands:
            command = without_comment(line)
            code = re.search(r"# exits with (\d)", line)
            script.append(stand_ins.get(command, command))
            script.append(f"expect_exit $? {code[1] if code else 0} {shlex.quote(command)}")
            if command.endswith("&"):
                script.append(f"wait_for_model {port}")
        script.append(f"echo '{END_OF_BLOCK}'")

    env = readers_environment(project) | {"SCRIPTED_MODEL": f"http://127.0.0.1:{port}/v1"}
    printed = run_shell("\n".join(script), project.folder, env)
    return printed.split(END_OF_BLOCK)[:-1]


def readers_environment(project):
    """Has the built binary on its PATH, and finds its store as a reader's shell would."""
    scratch = project.folder.parent
    for name in ("bin", "home", "tmp"):
        (scratch / name).mkdir()
    (scratch / "bin/agentlog").symlink_to(Path(BINARY).resolve())
    path = [scratch / "bin", Path(PYTHON).parent, os.environ["PATH"]]
    return {name: project.env[name] for name in ("XDG_CACHE_HOME", "NO_PROXY", "no_proxy")} | {
        "PATH": os.pathsep.join(map(str, path)),
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "C.UTF-8",
    }


def run_shell(script, folder, env):
    # The output goes to a file, since a job left in the background would hold a pipe open.
    printed = folder.parent / "printed.txt"
    with printed.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        words = ["bash", "-c", script]
        shell = subprocess.Popen(words, cwd=folder, env=env, start_new_session=True, **streams)
    try:
        shell.wait(timeout=300)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.returncode == 0, printed.read_text()
    return printed.read_text()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def first_missing_line(shown, printed):
    """The first line of `shown` that `printed` lacks, in order, or None if it has them all.

    `printed` may have more lines. In `shown`, `…` stands for any part of a line.
    """
    remaining = map(normalise, printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(map(re.escape, normalise(line).split("…")))
        if line.strip("… ") and not any(re.fullmatch(pattern, real) for real in remaining):
            return line
    return None


def normalise(line):
    for pattern, word in VARYING:
        line = re.sub(pattern, word, line)
    return line.strip()


def pages():
    return [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def section(page, heading):
    """The text under a heading of the second level."""
    return (REPOSITORY / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    return re.findall(r"\]\(([^)\s]+)\)", prose)


def anchors(page):
    """Those that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
