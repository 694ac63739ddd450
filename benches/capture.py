"""Times a hook beside one that does nothing, and `import` beside Python's JSON parser."""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import race, row, usage_of
from transcripts import FORMATS, write_folder


class Bench:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.names = binary, folder, map(str, itertools.count())

    def fresh(self) -> Path:
        return self.folder / next(self.names)

    def hooks(self) -> None:
        """Codex waits for two hooks at each tool call, and Claude Code for one."""
        project, transcripts = self.fresh(), self.fresh()
        write_folder(project, "ATIF", files=500, turns=1)
        write_folder(transcripts, "Claude Code", files=1, turns=100)
        [transcript] = transcripts.iterdir()
        agentlog = [self.binary, "--store", project / ".agentlog"]
        run = partial(subprocess.run, cwd=project, capture_output=True, check=True)
        run([*agentlog, "hook", "install", "claude-code", "--content"])
        settings = json.loads((project / ".claude/settings.local.json").read_text())
        notice = {
            "session_id": transcript.stem,
            "transcript_path": str(transcript),
            "tool_name": "Bash",
        }
        notice |= {"tool_use_id": transcript.stem[:16] + "0", "tool_response": "x" * 8000}

        def call(command: str) -> float:
            start = time.perf_counter()
            for event in ("PreToolUse", "PostToolUse"):
                run(
                    command,
                    shell=True,
                    input=json.dumps(notice | {"hook_event_name": event}).encode(),
                )
            elapsed = time.perf_counter() - start
            run([*agentlog, "sessions"])
            return elapsed * 1000

        commands = (settings["hooks"]["Stop"][0]["hooks"][0]["command"], "cat >/dev/null")
        ours, idle = zip(*([call(it) for it in commands] for _ in range(100)), strict=True)
        median, floor = statistics.median(ours), statistics.median(idle)
        worst = statistics.quantiles(ours, n=20)[-1]
        result = (
            f"{median / floor:.1f} ({median:.1f} ms / {floor:.1f} ms); 95% within {worst:.1f} ms"
        )
        row("the two hooks of a call / two that do nothing", result, "at most 15 ms")

    def hook_on_history(self, calls: int) -> float:
        """The median time in milliseconds until one more call is recorded, after so many."""
        project, folder, timed = self.fresh(), self.fresh(), 20
        project.mkdir()
        write_folder(folder, "Claude Code", files=1, turns=calls + timed)
        [transcript] = folder.iterdir()
        records = transcript.read_bytes().splitlines(keepends=True)
        agentlog = [self.binary, "--store", project / ".agentlog"]
        run = partial(subprocess.run, cwd=project, capture_output=True, check=True)
        run([*agentlog, "hook", "install", "claude-code"])
        settings = json.loads((project / ".claude/settings.local.json").read_text())
        command = settings["hooks"]["Stop"][0]["hooks"][0]["command"]
        notice = {"session_id": transcript.stem, "transcript_path": str(transcript)}
        notice |= {"hook_event_name": "PostToolUse", "tool_name": "Bash"}

        def record(new: list[bytes]) -> float:
            with transcript.open("ab") as file:
                file.writelines(new)
            start = time.perf_counter()
            run(command, shell=True, input=json.dumps(notice).encode())
            run([*agentlog, "sessions"])
            return (time.perf_counter() - start) * 1000

        transcript.write_bytes(b"")
        record(records[: 3 * calls])
        later = range(3 * calls, len(records), 3)
        return statistics.median(record(records[at : at + 3]) for at in later)

    def long_session(self) -> None:
        short, long = self.hook_on_history(100), self.hook_on_history(30_000)
        result = f"{long / short:.1f} ({long:.0f} ms / {short:.0f} ms)"
        row("recording a call after 30,000 calls / after 100", result, "no growth")

    def importing(self, runs: Path) -> list[str]:
        return [str(self.binary), "--store", str(self.fresh()), "import", str(runs)]

    def speed(self, form: str, files: int, turns: int) -> None:
        size = write_folder(runs := self.fresh(), form, files, turns)

        def parse() -> None:
            for text in map(Path.read_text, runs.iterdir()):
                for record in [text] if text.startswith("{\n") else text.splitlines():
                    json.loads(record)

        run = partial(subprocess.run, capture_output=True, check=True)
        run(["sync"])
        ours, theirs = race(3, lambda: run(self.importing(runs)), parse)
        what = f"`import` / only parsing: {form}, {files:,} files of {size // files // 1000:,} kB"
        row(what, f"{ours / theirs:.1f} ({size / ours / 1e6:.0f} MB/s)", "at least 100 MB/s")

    def memory(self) -> None:
        peaks = []
        for files in (500, 5000):
            write_folder(runs := self.fresh(), "Claude Code", files, turns=10)
            peak = usage_of(self.importing(runs)).peak_mib
            peaks.append(f"{peak:.0f} MiB for {files:,} files")
        row("memory of `import`", ", ".join(peaks), "no growth")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(parser.parse_args().binary.resolve(), Path(folder))
        print("| Measure | Result | Target |\n| --- | --- | --- |")
        bench.hooks()
        bench.long_session()
        for form in FORMATS:
            bench.speed(form, files=200, turns=100)
        bench.speed("Claude Code", files=2000, turns=10)
        bench.memory()


if __name__ == "__main__":
    main()
