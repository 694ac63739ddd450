"""Times whole agentlog processes beside SQLite and DuckDB, and prints a Markdown table."""

import argparse
import itertools
import shutil
import sqlite3
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

from timing import race, ratio, row, usage_of
from workloads import tool_calls, transcript, write_lines


@dataclass
class Bench:
    binary: Path
    folder: Path
    events: int

    def command(self, *words: object, store: str = "store") -> list[str]:
        return [str(word) for word in (self.binary, "--store", self.folder / store, *words)]

    def run(self, *words: object, store: str = "store") -> None:
        command = self.command(*words, store=store)
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)

    def peak(self, what: str, target: str, *words: object) -> None:
        row(what, f"{usage_of(self.command(*words)).peak_mib:.0f} MiB", target)

    @property
    def log(self) -> Path:
        return self.folder / "store/sessions/large/events.jsonl"

    def bulk_append(self, source: Path) -> None:
        lines = [(line,) for line in self.log.read_text().splitlines()]
        numbers = itertools.count()

        def append() -> None:
            self.run("append", "-s", "s", source, store=f"scratch/{next(numbers)}")

        def insert() -> None:
            database = sqlite3.connect(self.folder / f"scratch/{next(numbers)}.db")
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = FULL")
            database.execute("CREATE TABLE events (line TEXT)")
            for start in range(0, len(lines), 1000):
                database.executemany("INSERT INTO events VALUES (?)", lines[start : start + 1000])
                database.commit()
            database.close()

        ours, theirs = race(3, append, insert)
        ratio("bulk `append` / batched SQLite inserts", ours, theirs, "at most 0.2")
        shutil.rmtree(self.folder / "scratch")

    def verify_and_fork(self, middle: str) -> None:
        query = "SELECT data.agent_id, avg(data.duration_ms) FROM read_json(?) GROUP BY ALL"
        self.run("judge", middle, "trusted", "--upstream", "-s", "large")
        verify, scan, fork = race(
            5,
            lambda: self.run("verify", "-s", "large"),
            lambda: duckdb.execute(query, [str(self.log)]).fetchall(),
            lambda: self.run("fork", middle, "-s", "large"),
        )
        ratio("`verify` / DuckDB's unchecked scan", verify, scan, "below 1")
        ratio("`fork` with a warm cache / `verify`", fork, verify, "at most 0.2")

    def signing(self, middle: str) -> None:
        key, more = self.folder / "key", write_lines(self.folder / "more", tool_calls(1000))
        self.run("key", "new", "bench", "-o", key)
        sign = ("checkpoint", "-s", "large", "--key", key)

        def first() -> None:
            shutil.rmtree(self.folder / "store/cache", ignore_errors=True)
            self.log.with_name("checkpoint").unlink(missing_ok=True)
            self.run(*sign)

        signed, verify = race(5, first, lambda: self.run("verify", "-s", "large"))
        ratio("a first `checkpoint` / `verify`", signed, verify, "at most 2")
        _, later = race(5, lambda: self.run("append", "-s", "large", more), lambda: self.run(*sign))
        ratio("a `checkpoint` 1,000 events later / the first", later, signed, "small")
        proof = subprocess.check_output(self.command("prove", middle, "-s", "large"))
        beside = sum(len(it) for it in proof.splitlines(True) if not it.startswith(b"extra "))
        row("a proof, beside its event", f"{beside:,} bytes", "under 2 KiB")

    def one_append(self, middle: str) -> None:
        self.run("append", "-s", "small", write_lines(self.folder / "ten", tool_calls(10)))
        plain = write_lines(self.folder / "plain", tool_calls(1))
        linked = write_lines(self.folder / "linked", [{"event": "linked", "deps": [middle]}])
        small, large, large_linked = race(
            40,
            lambda: self.run("append", "-s", "small", plain),
            lambda: self.run("append", "-s", "large", plain),
            lambda: self.run("append", "-s", "large", linked),
        )
        ratio("one `append`, large log / log of ten", large, small, "about 1")
        ratio("the same, with `deps` on an old step", large_linked, small, "about 1")

    def memory(self) -> None:
        self.peak("`verify`, peak memory", "at most 64 MiB", "verify", "-s", "large")
        shutil.rmtree(self.folder / "store/cache")
        status = ("status", "-s", "large", "--steps", "--json")
        self.peak("`status --steps --json` with no cache, peak memory", "at most 250 MiB", *status)

    def import_with_content(self) -> None:
        source = write_lines(self.folder / "transcript.jsonl", transcript(10_000))
        numbers = itertools.count()
        [seconds] = race(
            3, lambda: self.run("import", source, "--content", store=f"scratch/{next(numbers)}")
        )
        size = source.stat().st_size / 1e6
        row(f"`import --content`, 10,000 calls in {size:.0f} MB", f"{seconds:.2f} s", "under 2 s")

    def all(self) -> None:
        source = write_lines(self.folder / "input.jsonl", tool_calls(self.events))
        hashes = subprocess.check_output(self.command("append", "-s", "large", source), text=True)
        middle = hashes.split()[self.events // 2]
        print(f"{self.events:,} events, {self.log.stat().st_size / 1e6:.0f} MB stored. ", end="")
        print(f"SQLite {sqlite3.sqlite_version}, DuckDB {duckdb.__version__}.\n")
        row("Measure", "Result", "Target")
        row("---", "---", "---")
        self.bulk_append(source)
        self.verify_and_fork(middle)
        self.signing(middle)
        self.one_append(middle)
        self.memory()
        self.import_with_content()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Bench(arguments.binary.resolve(), Path(folder), arguments.events).all()


if __name__ == "__main__":
    main()
