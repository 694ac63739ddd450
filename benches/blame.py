"""How many of the lines that real commits added get their step.

    blame.py PROGRAM STORE REPOSITORY TIES [EVERY]

STORE has sessions that were imported with --content, and REPOSITORY is what they worked on. A
commit names its checkpoint in an `Entire-Checkpoint` trailer, and TIES is a JSON list of
`{checkpoint, session}`. `agentlog why COMMIT` is told none of that. The control is the commits of
the same period that no session in the store is tied to. With EVERY, only one in so many commits is
asked about.
"""

import json
import re
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Commit:
    hash: str
    time: int
    sessions: set[str]


def output_of(folder: Path, *words: str) -> str:
    return subprocess.run(words, cwd=folder, capture_output=True, check=True, text=True).stdout


def plain_id(session: str) -> str:
    """A session's id without the date that some of the ties put before it."""
    found = UUID.search(session)
    return found.group() if found else session


def commits_of(repository: Path, sessions_of: dict[str, set[str]]) -> list[Commit]:
    """The commits of the checked-out branch, without merges, oldest first."""
    trailer = "%(trailers:key=Entire-Checkpoint,valueonly,separator=%x20)"
    form = f"--format=%H%x00%ct%x00{trailer}"
    commits = []
    for line in output_of(repository, "git", "log", "--no-merges", "--reverse", form).splitlines():
        name, time, checkpoints = line.split("\0")
        sessions = {it for checkpoint in checkpoints.split() for it in sessions_of[checkpoint]}
        commits.append(Commit(name, int(time), sessions))
    return commits


def count(commit: Commit, answer: Any) -> Counter[str]:
    lines = [line for file in answer["files"] for line in file["lines"] if line["hash"]]
    return Counter(
        added=answer["added_lines"],
        with_step=len(lines),
        own=sum(plain_id(line["session_id"]) in commit.sessions for line in lines),
        reformatted=sum(line["matched"] == "reformatted" for line in lines),
        call=answer["made_by"] is not None,
    )


def new_lines_with_step(repository: Path, answer: Any) -> int:
    """How many lines have a step, and were not in their file before with any layout."""

    def lines_in(name: str) -> list[str]:
        shown = subprocess.run(
            ["git", "show", name], cwd=repository, capture_output=True, check=False
        )
        return [" ".join(it.split()) for it in shown.stdout.decode(errors="replace").split("\n")]

    total = 0
    for file in answer["files"]:
        numbers = [line["line"] for line in file["lines"] if line["hash"]]
        if numbers:
            after = lines_in(f"{answer['commit']}:{file['file']}")
            before = set(lines_in(f"{answer['commit']}^:{file['file']}"))
            total += sum(after[number - 1] not in before for number in numbers)
    return total


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def main(program: str, store: Path, repository: Path, ties: Path, every: int) -> None:
    def ask(*words: str) -> Any:
        return json.loads(output_of(repository, program, "--store", str(store), *words, "--json"))

    stored = {plain_id(it["session_id"]) for it in ask("sessions")["sessions"]}
    sessions_of = defaultdict[str, set[str]](set)
    for tie in json.loads(ties.read_text()):
        sessions_of[tie["checkpoint"]] |= {plain_id(tie["session"])} & stored
    commits = commits_of(repository, sessions_of)
    tied = [commit for commit in commits if commit.sessions]
    first, last = min(it.time for it in tied), max(it.time for it in tied)
    control = [it for it in commits if not it.sessions and first <= it.time <= last]

    counts = [count(commit, ask("why", commit.hash)) for commit in tied[::every]]
    total = sum(counts, Counter())
    median = statistics.median(it["with_step"] / it["added"] for it in counts if it["added"])
    print(f"{len(counts)} tied commits")
    print(f"  added lines with a step: {share(total['with_step'], total['added'])}")
    print(f"  in the median commit: {median:.1%}")
    print(f"  of those, by one of its own sessions: {share(total['own'], total['with_step'])}")
    print(f"  of those, reformatted: {share(total['reformatted'], total['with_step'])}")
    print(f"  commits whose call was found: {share(total['call'], len(counts))}")

    total, to_check = Counter(), []
    for commit in control[::every]:
        answer = ask("why", commit.hash)
        counted = count(commit, answer) + Counter(new=new_lines_with_step(repository, answer))
        total += counted
        if counted["new"]:
            call = ", and a recorded call made it" if counted["call"] else ""
            to_check.append(f"{commit.hash[:12]} {share(counted['new'], counted['added'])}{call}")
    print(f"{len(control[::every])} commits of the control")
    print(f"  added lines with a step: {share(total['with_step'], total['added'])}")
    print(f"  without those that the file had before: {share(total['new'], total['added'])}")
    print("  A session may have written a commit that it is not tied to, so check these:")
    print("".join(f"    {line}\n" for line in to_check), end="")


if __name__ == "__main__":
    folders = [Path(it).resolve() for it in sys.argv[1:5]]
    main(str(folders[0]), folders[1], folders[2], folders[3], int((sys.argv[5:] or ["1"])[0]))
