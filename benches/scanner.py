"""Times `agentlog run` beside the same script run by Python alone, and prints a Markdown table."""

import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from timing import binary_argument, race, ratio, row

# Scripts of many shapes, with functions and without. Each says at its top what it does.
SHAPES = ["dates", "trip_job", "records", "events", "wide", "words", "notebook", "models"]


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.stores = binary, folder, itertools.count()
        self.store = folder / "store"
        shutil.copytree(Path(__file__).parent / "scripts", folder, dirs_exist_ok=True)

    def call(self, *words: object) -> None:
        subprocess.run(list(map(str, words)), cwd=self.folder, capture_output=True, check=True)

    def agentlog(self, *words: object) -> None:
        self.call(self.binary, "--store", self.store, *words)

    def resume(self, script: str) -> None:
        self.agentlog("run", "--python", sys.executable, script)

    def scan(self, script: str) -> None:
        """Into a new store, so that all of its content has to be written."""
        self.store = self.folder / f"store-{next(self.stores)}"
        self.resume(script)

    def beside_plain(self, rounds: int, script: str) -> list[float]:
        return race(rounds, lambda: self.scan(script), lambda: self.call(sys.executable, script))

    def start_up(self) -> float:
        (self.folder / "empty.py").write_text("")
        scanned, plain = self.beside_plain(10, "empty.py")
        row("start-up, beyond Python's own", f"{scanned - plain:.3f} s", "at most 0.15 s")
        return scanned - plain

    def helper(self, start_up: float) -> None:
        scanned, plain = self.beside_plain(10, "helper.py")
        ratio("a million calls, less start-up / plain", scanned - start_up, plain, "at most 2")
        [log] = self.store.glob("sessions/*/events.jsonl")
        size = f"{len(log.read_bytes().splitlines())} events, {log.stat().st_size // 1000} kB"
        row("its log", size, "bounded")

    def training(self) -> None:
        random, count = np.random.default_rng(1), 1_000_000
        amount = random.gamma(2, 30, count).round(2)
        orders = {
            "order": np.arange(count),
            "customer": random.integers(0, 50_000, count),
            "day": pd.Timestamp("2026-01-01")
            + pd.to_timedelta(random.integers(0, 300, count), "D"),
            "city": random.choice([" lyon", "oslo ", "PORTO", "graz", "cork"], count),
            "amount": amount,
            "returned": random.random(count) < amount / 400,
        }
        pd.DataFrame(orders).to_csv(self.folder / "orders.csv", index=False)
        scanned, plain = self.beside_plain(3, "training.py")
        ratio("pandas and scikit-learn, content kept / plain", scanned, plain, "at most 1.25")

    def shapes(self) -> None:
        ratios = []
        for name in SHAPES:
            scanned, plain = self.beside_plain(3, f"{name}.py")
            ratio(f"{name}.py / plain", scanned, plain, "at most 2")
            ratios.append(scanned / plain)
        row("the median of those", f"{statistics.median(ratios):.2f}", "at most 1.15")

    def stages(self) -> None:
        script, edits = self.folder / "stages.py", itertools.count(6)
        text = script.read_text()
        self.scan(script.name)
        self.agentlog("judge", "last", "trusted", "--upstream")

        def edit_and_resume() -> None:
            script.write_text(text.replace("work(rows, 5)", f"work(rows, {next(edits)})"))
            self.resume(script.name)

        resumed, plain = race(3, edit_and_resume, lambda: self.call(sys.executable, script))
        ratio("resume, the last of five stages edited / plain", resumed, plain, "at most 0.3")


def main() -> None:
    binary = binary_argument(__doc__)
    print(f"Python {sys.version.split()[0]}, pandas {pd.__version__}.\n")
    row("Measure", "Result", "Target")
    row("---", "---", "---")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(binary, Path(folder))
        bench.helper(bench.start_up())
        bench.stages()
        bench.training()
        bench.shapes()


if __name__ == "__main__":
    main()
