"""Times the viewer's first screen in Chromium, for a large store and for a long session."""

import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from timing import binary_argument, row, started
from transcripts import write_folder
from workloads import tool_calls, write_lines

ROUNDS = 5
SESSIONS, TURNS = 1000, 90
EVENTS = 100_000


def first_screen(
    browser: Browser, address: str, sign: str, before: Callable[[], object] = lambda: None
) -> str:
    """The median time from the request to the first painted frame that has `sign` in it."""
    times = []
    for _ in range(ROUNDS):
        before()
        with browser.new_page() as page:
            start = time.perf_counter()
            page.goto(address, wait_until="commit")
            page.wait_for_function(f"() => document.querySelector('{sign}') !== null")
            page.evaluate("new Promise((it) => requestAnimationFrame(() => setTimeout(it)))")
            times.append(time.perf_counter() - start)
            # The server would still be verifying during the next round.
            page.get_by_text("Checking the log").wait_for(state="hidden")
    return f"{statistics.median(times):.2f} s"


class Store:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.folder = folder
        self.command = [str(binary), "--store", str(folder)]

    def run(self, *words: object) -> str:
        line = [*self.command, *map(str, words)]
        return subprocess.check_output(line, stderr=subprocess.DEVNULL, text=True)

    def import_transcripts(self, sessions: int, turns: int) -> None:
        transcripts = self.folder.with_suffix(".transcripts")
        write_folder(transcripts, "Claude Code", sessions, turns)
        self.run("import", transcripts, "--content")


def large_store(browser: Browser, store: Store) -> None:
    def drop_cache() -> None:
        shutil.rmtree(store.folder / "cache/sessions", ignore_errors=True)

    store.import_transcripts(SESSIONS, TURNS)
    what = f"a store of {SESSIONS:,} sessions"
    with started(*store.command, "view", "--no-open", "--all") as link:
        address, sign = link.strip(), ".sessions .title"
        uncached = first_screen(browser, address, sign, drop_cache)
        row(what, first_screen(browser, address, sign), "within 1 s")
        row("the same, with nothing cached", uncached, "")


def long_sessions(browser: Browser, store: Store) -> None:
    store.import_transcripts(1, EVENTS // 2)
    with started(*store.command, "view", "--no-open") as link:
        result = first_screen(browser, link.strip(), ".reply .prose")
        row(f"a transcript of {EVENTS:,} events: the conversation", result, "within 2 s")
    calls = write_lines(store.folder.with_suffix(".calls"), tool_calls(EVENTS))
    hashes, exported = store.run("append", "-s", "large", calls).split(), calls.with_suffix(".html")
    store.run("judge", hashes[EVENTS // 2], "failed")
    store.run("view", "-o", exported)
    with started(*store.command, "view", "--no-open") as link:
        for what, address, sign in [
            ("the graph", link.strip(), ".box.failed"),
            ("the timeline", f"{link.strip()}&view=timeline", ".events .link"),
            ("the exported file", exported.as_uri(), ".box.failed"),
        ]:
            row(f"{EVENTS:,} calls: {what}", first_screen(browser, address, sign), "within 2 s")


def main() -> None:
    binary = binary_argument(__doc__)
    row("First screen of", "Result", "Target")
    row("---", "---", "---")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        large_store(browser, Store(binary, Path(folder, "large")))
        long_sessions(browser, Store(binary, Path(folder, "long")))


if __name__ == "__main__":
    main()
