"""What benchmarks share: their argument, races between contenders, and the rows of a table."""

import argparse
import itertools
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def binary_argument(description: str | None) -> Path:
    """The agentlog to measure, for a benchmark that takes no other argument."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path)
    return Path(parser.parse_args().binary).resolve()


@contextmanager
def started(*command: object) -> Iterator[str]:
    """Runs a server, and gives the first line that it prints."""
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().decode() if process.stdout else ""
        finally:
            process.terminate()


def race(rounds: int, *contenders: Callable[[], object]) -> list[float]:
    """The best time of each. They take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(contenders)
    for _, (index, contender) in itertools.product(range(rounds), enumerate(contenders)):
        start = time.perf_counter()
        contender()
        best[index] = min(best[index], time.perf_counter() - start)
    return best


def row(what: str, result: str, target: str) -> None:
    print(f"| {what} | {result} | {target} |", flush=True)


def ratio(what: str, ours: float, theirs: float, target: str) -> None:
    row(what, f"{ours / theirs:.2f} ({ours * 1000:,.0f} ms / {theirs * 1000:,.0f} ms)", target)
