"""Times agentlog beside ActiveGraph, another event-sourced runtime for agents that can fork."""

import argparse
import itertools
import subprocess
import tempfile
from importlib.metadata import version
from pathlib import Path

from activegraph import Graph, Runtime

from timing import race, row
from workloads import tool_calls, write_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--events", type=int, default=20_000)
    arguments = parser.parse_args()
    print(f"{arguments.events:,} events. ActiveGraph {version('activegraph')}.\n")
    row("Measure", "Result", "Target")
    row("---", "---", "---")
    with tempfile.TemporaryDirectory() as name:
        folder, numbers, calls = Path(name), itertools.count(), list(tool_calls(arguments.events))
        source = write_lines(folder / "input.jsonl", calls)

        def run(*words: object) -> None:
            command = [arguments.binary, "--store", folder / "store", *map(str, words)]
            subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)

        def add() -> None:
            graph = Graph()
            Runtime(graph, behaviors=[], persist_to=str(folder / f"{next(numbers)}.db"))
            for call in calls:
                graph.add_object("tool_called", call)

        def compare(what: str, ours: float, theirs: float) -> None:
            row(
                what,
                f"{ours / theirs:.3f} ({ours * 1000:,.0f} ms / {theirs * 1000:,.0f} ms)",
                "below 1",
            )

        compare(
            "`append` / adding an object for each",
            *race(2, add, lambda: run("append", "-s", f"s{next(numbers)}", source))[::-1],
        )
        database = str(folder / "0.db")
        compare(
            "`replay --json` / loading the run",
            *race(2, lambda: run("replay", "--json"), lambda: Runtime.load(database, behaviors=[])),
        )
        loaded, middle = Runtime.load(database, behaviors=[]), f"s1@{arguments.events // 2}"
        event = loaded.graph.events[arguments.events // 2].id
        run("judge", middle, "trusted", "--upstream")
        compare(
            "`fork` in the middle / the same",
            *race(2, lambda: run("fork", middle), lambda: loaded.fork(event, behaviors=[])),
        )


if __name__ == "__main__":
    main()
