"""The CPU time of `agentlog search`, as a ratio to ripgrep's over the raw transcripts.

The second argument is a folder of transcripts. It needs `rg` on the PATH. Ripgrep only counts the
lines that match, which is the least work that it can do for an answer of that size.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from timing import ratio

ROUNDS = 7


class Query(NamedTuple):
    what: str
    pattern: str
    is_regex: bool = False
    flags: tuple[str, ...] = ()


QUERIES = [
    Query("text that is nowhere", "no such text"),
    Query("a rare phrase", "push --force"),
    Query("a common word", "error"),
    Query("a common word, all hits as JSON", "error", flags=("--json",)),
    Query("a common word, in failed calls", "error", flags=("--outcome", "failed")),
    Query("an expression with a literal", r"rm -rf? \S+", is_regex=True),
    Query("an expression with none", r"\d{3}-\d{2}-\d{4}", is_regex=True),
]


def cpu_seconds(command: list[str]) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    # Ripgrep exits with 1 when it finds nothing.
    if done.returncode > (command[0] == "rg"):
        sys.exit(done.stderr.decode())
    return used() - before


def main(program: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "store")
        agentlog = [program, "--store", str(store)]
        cpu_seconds([*agentlog, "import", str(folder), "--content"])

        def commands(query: Query) -> tuple[list[str], list[str]]:
            ours = [*agentlog, "search", *query.flags, *["--regex"] * query.is_regex]
            theirs = ["rg", "--count", "--ignore-case", *["--fixed-strings"] * (not query.is_regex)]
            return [*ours, "--", query.pattern], [*theirs, "--", query.pattern, str(folder)]

        ours, theirs = commands(QUERIES[1])
        ratio("the first search, which makes the index", cpu_seconds(ours), cpu_seconds(theirs), "")
        for query in QUERIES:
            ours, theirs = commands(query)
            rounds = [(cpu_seconds(ours), cpu_seconds(theirs)) for _ in range(ROUNDS)]
            best_ours, best_theirs = (min(times) for times in zip(*rounds, strict=True))
            ratio(query.what, best_ours, best_theirs, "3")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
