"""Races between contenders, and the rows of a Markdown table."""

import itertools
import time
from collections.abc import Callable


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
