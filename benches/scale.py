"""Runs commands on a store, and on one ten times its size, under a cap on memory."""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import Usage, row, usage_of
from workloads import tool_calls, write_lines

# The cap counts address space, and the allocator reserves that a gibibyte at a time.
CAP_BYTES = 3 << 30

#: Takes a label and a command's words.
Measure = Callable[..., None]


def many_events(folder: Path, count: int, measure: Measure) -> None:
    lines = "".join(json.dumps(it) + "\n" for it in tool_calls(10_000))
    with (folder / "input").open("w") as file:
        file.writelines(itertools.repeat(lines, count // 10_000))
    measure("append", "append", "-s", "s", "input")
    measure("verify", "verify")
    measure("status", "status")
    measure("", "judge", f"@{count // 2}", "trusted", "--upstream")
    measure("fork", "fork", f"@{count // 2}")
    measure("metrics", "metrics", "-s", "s")
    measure("push", "push", "remote")
    measure("pull", "--store", "other", "pull", "remote")


def many_sessions(folder: Path, count: int, measure: Measure) -> None:
    calls = (it | {"session_id": f"s{at // 3}"} for at, it in enumerate(tool_calls(count * 3)))
    measure("append", "append", write_lines(folder / "input", calls))
    whole_store(measure)


def deep_fork(folder: Path, count: int, measure: Measure) -> None:
    source = write_lines(folder / "input", tool_calls(3))
    measure("", "append", "-s", "s", source)
    for depth in range(1, count + 1):
        last = f"@{5 * depth - 3}"
        measure("", "judge", last, "trusted", "--upstream")
        measure("fork" if depth == count else "", "fork", last)
        measure("", "append", source)
    measure("status", "status")
    measure("archive", "archive", "-o", "deep.tar.gz")
    whole_store(measure)


def whole_store(measure: Measure) -> None:
    for words in ["sessions", "verify", "metrics --all", "push remote --all"]:
        measure(words.replace(" remote", ""), *words.split())
    measure("pull", "--store", "other", "pull", "remote")
    measure("export parquet", "export", "parquet", "-o", "tables")


def figures(
    binary: Path, case: Callable[[Path, int, Measure], None], count: int
) -> dict[str, Usage]:
    folder, found = Path(tempfile.mkdtemp()), {}

    def measure(label: str, *words: object) -> None:
        command = [str(binary), *map(str, words)]
        if not label:
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            return
        found[label] = usage_of(command, folder, CAP_BYTES)

    try:
        (folder / ".agentlog").mkdir()
        case(folder, count, measure)
    finally:
        shutil.rmtree(folder)
    return found


def main() -> None:
    cases = {
        "events": (many_events, 10_000_000),
        "sessions": (many_sessions, 10_000),
        "forks deep": (deep_fork, 1000),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", choices=cases)
    arguments = parser.parse_args()
    row("Store and command", "Time, and its growth from a tenth", "Peak memory, likewise")
    row("---", "---", "---")
    for name in [arguments.only] if arguments.only else cases:
        case, count = cases[name]
        small, large = (
            figures(arguments.binary.resolve(), case, it) for it in (count // 10, count)
        )
        for label, (seconds, _, peak) in large.items():
            row(
                f"{count:,} {name}: `{label}`",
                f"{seconds:.2f} s, ×{seconds / small[label].seconds:.0f}",
                f"{peak:,.0f} MiB, ×{peak / small[label].peak_mib:.1f}",
            )


if __name__ == "__main__":
    main()
