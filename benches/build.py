"""Builds an earlier commit and then this checkout from nothing, and compares the processor time."""

import argparse
import json
import resource
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from timing import row

CHECKOUT = Path(__file__).resolve().parent.parent
FIRST_RELEASE = "ea57bfd"


@dataclass
class Build:
    seconds: float
    crates: int


def children_seconds() -> float:
    """The processor time of all the child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cold_build(source: Path, target: Path, *flags: str) -> Build:
    """Builds `source` into the new folder `target`. Downloads are not timed."""
    subprocess.run(["cargo", "fetch", "--quiet", "--locked"], cwd=source, check=True)
    command = ["cargo", "build", "--quiet", "--locked", "--message-format=json", *flags]
    start = children_seconds()
    output = subprocess.check_output([*command, f"--target-dir={target}"], cwd=source, text=True)
    seconds = children_seconds() - start
    messages = [json.loads(line) for line in output.splitlines()]
    return Build(seconds, len({it["package_id"] for it in messages if "package_id" in it}))


def compare(what: str, ours: Build, theirs: Build, target: str) -> None:
    times = f"{ours.seconds / theirs.seconds:.2f} ({ours.seconds:,.0f} s / {theirs.seconds:,.0f} s)"
    row(what, f"{times}; {ours.crates} crates / {theirs.crates}", target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="not used: every benchmark is given one")
    parser.add_argument("--commit", default=FIRST_RELEASE, help="the commit to compare with")
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        earlier = folder / "earlier"
        subprocess.run(["git", "clone", "--quiet", "--no-checkout", CHECKOUT, earlier], check=True)
        subprocess.run(["git", "checkout", "--quiet", commit], cwd=earlier, check=True)
        theirs = cold_build(earlier, folder / "theirs", "--release")
        ours = cold_build(CHECKOUT, folder / "ours", "--release")
        print("| Measure | Result | Target |\n| --- | --- | --- |")
        compare(f"a release build / that of {commit}", ours, theirs, "at most 0.6")
        debug = cold_build(CHECKOUT, folder / "debug")
        compare("the build of `cargo run` / the same", debug, theirs, "small")


if __name__ == "__main__":
    main()
