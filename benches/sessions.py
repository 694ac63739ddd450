"""Measures the commands on coding sessions, which are mostly content: many short, and one long."""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from coding_sessions import write_long_session, write_sessions
from timing import Usage, ratio, row, usage_of
from workloads import Record, write_lines

ROUNDS = 3


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def parsing_seconds(transcripts: Path) -> float:
    """The CPU time in which Python reads and parses every line, and keeps nothing."""
    start = time.process_time()
    for path in transcripts.iterdir():
        with path.open(encoding="utf-8") as file:
            for line in file:
                # A few real lines hold two records.
                with contextlib.suppress(ValueError):
                    json.loads(line)
    return time.process_time() - start


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.store = binary, folder, folder / "store"

    def run(self, *words: object) -> Usage:
        return usage_of([self.binary, "--store", self.store, *words], cwd=self.folder)

    def best(self, *words: object) -> float:
        return min(self.run(*words).cpu for _ in range(ROUNDS))

    def import_afresh(self, transcripts: Path) -> Usage:
        shutil.rmtree(self.store, ignore_errors=True)
        return self.run("import", "--content", transcripts)

    def many_sessions(self, name: str, transcripts: Path) -> None:
        what = f"{name}, {size_of(transcripts) / 1e6:,.0f} MB"
        rounds = [
            (self.import_afresh(transcripts), parsing_seconds(transcripts)) for _ in range(ROUNDS)
        ]
        ours = min((usage for usage, _ in rounds), key=lambda usage: usage.cpu)
        theirs = min(seconds for _, seconds in rounds)
        ratio(f"{what}: `import --content` / `json.loads`", ours.cpu, theirs, "at most 0.75")
        used = f"{ours.cpu / ours.seconds:.1f} cores, {ours.peak_mib:.0f} MiB"
        row("what that import uses", used, "all cores, fixed memory")
        packed = subprocess.check_output(["zstd", "-3", "--stdout", *transcripts.iterdir()])
        kept = size_of(self.store / "content")
        sizes = f"{kept / len(packed):.2f} ({kept / 1e6:.1f} MB / {len(packed) / 1e6:.1f} MB)"
        row("the size of `content/` / `zstd -3` of each transcript", sizes, "at most 1")

    def long_session(self, calls: int) -> None:
        transcript = write_long_session(self.folder / "long", calls)
        imported = self.import_afresh(transcript)
        what = f"{calls:,} calls, {transcript.stat().st_size / 1e6:,.0f} MB"
        row(f"{what}: `import --content`", f"{imported.cpu:.1f} s, {imported.peak_mib:.0f} MiB", "")
        tar = usage_of(["tar", "czf", "plain.tar.gz", "long"], cwd=self.folder)
        ratio("`archive` / `tar czf`", self.run("archive").cpu, tar.cpu, "at most 1")
        verify = self.best("verify")
        for command, words in {
            "replay": ["replay"],
            "export report": ["export", "report", "--content"],
            "view -o": ["view", "-o", "page.html"],
            "view --content -o": ["view", "--content", "-o", "page.html"],
        }.items():
            ratio(f"`{command}` / `verify`", self.best(*words), verify, "at most 2")
        row("the first screen of `replay`", f"{self.first_screen() * 1000:.0f} ms", "at once")
        checkout = self.run("fork", "Edit", "--force", "--checkout", "again")
        row("`fork --checkout`, peak memory", f"{checkout.peak_mib:.0f} MiB", "at most 256 MiB")
        erase = self.run("erase", "Bash", "--by", "dpo", "--reason", "asked")
        ratio("`erase` / `verify`", erase.cpu, verify, "at most 2")

    def first_screen(self) -> float:
        start = time.perf_counter()
        words = [str(self.binary), "--store", str(self.store), "replay"]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as replay:
            assert replay.stdout and all(replay.stdout.readline() for _ in range(50))
            seconds = time.perf_counter() - start
            replay.terminate()
        return seconds

    def million_items(self) -> None:
        shutil.rmtree(self.store)
        events: Iterator[Record] = (
            {"event": "note", "content": {"text": f"item {at}"}} for at in range(1_000_000)
        )
        self.run("append", "-s", "items", write_lines(self.folder / "input", events))
        peak = f"{self.run('archive').peak_mib:.0f} MiB"
        row("`archive` of a million items, peak memory", peak, "at most 256 MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--real", type=Path, help="a folder of transcripts, to compare with")
    parser.add_argument("--calls", type=int, default=100_000, help="those of the long session")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # A checkout writes a transcript to the client's folder, which must not be the user's own.
        os.environ["CLAUDE_CONFIG_DIR"] = f"{name}/client"
        bench = Bench(arguments.binary.resolve(), Path(name))
        print("| Measure | Result | Target |\n| --- | --- | --- |")
        write_sessions(generated := Path(name, "generated"), 273)
        bench.many_sessions("273 generated sessions", generated)
        if arguments.real:
            bench.many_sessions("real sessions", arguments.real.resolve())
        bench.long_session(arguments.calls)
        bench.million_items()


if __name__ == "__main__":
    main()
