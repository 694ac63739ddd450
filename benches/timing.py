"""What benchmarks share: their argument, races between contenders, and the rows of a table."""

import argparse
import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

# A child starts with its parent's peak memory, so a small fresh process does the measuring.
MEASURE = """
import resource, subprocess, sys, time
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
start = time.perf_counter()
subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 1 << 20 if sys.platform == "darwin" else 1 << 10
print(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / unit)
"""


class Usage(NamedTuple):
    seconds: float
    cpu: float
    peak_mib: float


def usage_of(command: Iterable[object], cwd: Path | None = None, cap_bytes: int = 0) -> Usage:
    """Runs a command, under any cap on its data, and discards what it prints."""
    words = [sys.executable, "-S", "-c", MEASURE, str(cap_bytes), *map(str, command)]
    return Usage(*map(float, subprocess.check_output(words, cwd=cwd).split()))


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
