"""The time of `import --discover` with nothing new, as a ratio to that of `find` listing the files.

It runs in a scratch home folder, which holds made-up sessions of Claude Code and Codex.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from timing import binary_argument, race, ratio
from transcripts import write_folder

ROUNDS = 7
SESSIONS = 1000
TURNS = 10


def main(program: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        claude, codex = home / ".claude/projects/work", home / ".codex/sessions/2026/01/04"
        write_folder(claude, "Claude Code", SESSIONS // 2, TURNS)
        write_folder(codex, "Codex", SESSIONS // 2, TURNS)
        for path in list(claude.iterdir()):
            path.rename(path.with_suffix(".jsonl"))
        for path in list(codex.iterdir()):
            # The two folders were given the same ids.
            text = path.read_text().replace(path.stem, f"codex-{path.stem}")
            path.unlink()
            path.with_name(f"rollout-{path.stem}.jsonl").write_text(text)
        grown = min(claude.iterdir())
        (home / "work").mkdir()

        def run(*words: object) -> None:
            environment = {"HOME": scratch, "PATH": os.defpath}
            command = [str(word) for word in words]
            subprocess.run(
                command, cwd=home / "work", env=environment, capture_output=True, check=True
            )

        def discover() -> None:
            run(program, "import", "--discover", "--all", "--content")

        def discover_after_a_change() -> None:
            with grown.open("a") as file:
                file.write('{"type":"custom-title"}\n')
            discover()

        def find() -> None:
            run(shutil.which("find"), claude, codex, "-type", "f", "-printf", "%s %T@ %p\n")

        discover()
        unchanged, changed, listing = race(ROUNDS, discover, discover_after_a_change, find)
        what = f"`import --discover --all` of {SESSIONS:,} sessions"
        ratio(f"{what}, with nothing new / `find`", unchanged, listing, "under 1 s")
        ratio("the same, when one has grown", changed, listing, "under 1 s")


if __name__ == "__main__":
    main(binary_argument(__doc__))
