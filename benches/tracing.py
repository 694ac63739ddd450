"""What tracing adds to a real build: zstd, from the sources that agentlog itself is built with."""

import json
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from timing import binary_argument, ratio

ROUNDS = 7
# Without optimisation a compiler does the least work for each file that it opens.
MAKEFILE = """
SOURCES = $(wildcard common/*.c compress/*.c decompress/*.c dictBuilder/*.c legacy/*.c)
CFLAGS = -O0 -DZSTD_DISABLE_ASM
libzstd.a: $(SOURCES:.c=.o)
\tar rcs $@ $^
"""


def zstd_sources() -> Path:
    words = ["cargo", "metadata", "--locked", "--format-version", "1"]
    packages = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["packages"]
    [manifest] = [it["manifest_path"] for it in packages if it["name"] == "zstd-sys"]
    return Path(manifest).parent / "zstd/lib"


def build(folder: Path, *before: str) -> tuple[float, float]:
    """The time and the CPU of a build from nothing."""
    for made in [*folder.rglob("*.o"), *folder.glob("*.a")]:
        made.unlink()
    shutil.rmtree(folder / ".agentlog", ignore_errors=True)
    used, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([*before, "make", "-s", "-j2"], cwd=folder, capture_output=True, check=True)
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime
    return time.perf_counter() - started, cpu


def main() -> None:
    binary = binary_argument(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(zstd_sources(), f"{scratch}/zstd"))
        (folder / "Makefile").write_text(MAKEFILE)
        traced = [str(binary), "--store", str(folder / ".agentlog"), "run", "--"]
        rounds = [(build(folder, *traced), build(folder)) for _ in range(ROUNDS)]
    for index, what in enumerate(["time", "CPU"]):
        ours, plain = (statistics.median(it[side][index] for it in rounds) for side in (0, 1))
        ratio(f"`run -- make` of zstd / plain `make`, {what}", ours, plain, "1.1")


if __name__ == "__main__":
    main()
