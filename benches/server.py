"""Times the server's group commit, and the viewer's first screen, and prints a Markdown table."""

import json
import os
import selectors
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import sync_playwright

from timing import binary_argument, row
from workloads import tool_calls, write_lines

SECONDS = 2.0
LINE = json.dumps(next(tool_calls(1)))


@contextmanager
def started(*command: object) -> Iterator[str]:
    """Gives the first line that it prints."""
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().decode() if process.stdout else ""
        finally:
            process.terminate()


def appends_a_second(url: str, token: str, clients: int) -> float:
    """Each client sends one event, and waits for its hash before it sends the next."""
    request = (
        f"POST /v1/sessions/load/events HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: Bearer {token}\r\nContent-Length: {len(LINE)}\r\n\r\n{LINE}"
    ).encode()
    with ExitStack() as stack, selectors.DefaultSelector() as waiting:
        start, count = time.perf_counter(), 0
        for _ in range(clients):
            client = stack.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(url).port))
            )
            waiting.register(client, selectors.EVENT_READ, client)
            client.sendall(request)
        while (elapsed := time.perf_counter() - start) < SECONDS:
            for key, _ in waiting.select():
                reply = key.data.recv(4096)
                if not (reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"}")):
                    raise RuntimeError(reply)
                count += 1
                key.data.sendall(request)
    return count / elapsed


def syncs_a_second(path: Path) -> float:
    with path.open("ab", buffering=0) as file:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < SECONDS:
            file.write(LINE.encode())
            os.fdatasync(file.fileno())
            count += 1
    return count / elapsed


def group_commit(binary: Path, folder: Path) -> None:
    with started(binary, "--store", folder / "store", "serve", "--listen", 0, "--json") as line:
        url, token = (json.loads(line)[it] for it in ("url", "token"))
        rounds = [
            (
                appends_a_second(url, token, 64),
                appends_a_second(url, token, 1),
                syncs_a_second(folder / "plain"),
            )
            for _ in range(3)
        ]
    many, one, plain = map(max, zip(*rounds, strict=True))
    for what, theirs in [("a loop that only writes and syncs", plain), ("1 client", one)]:
        result = f"{many / theirs:.1f} ({many:,.0f} / {theirs:,.0f} a second)"
        row(f"single events from 64 clients / {what}", result, "at least 3")


def first_screen(binary: Path, folder: Path) -> None:
    command = [str(binary), "--store", str(folder / "store")]

    def run(*words: object) -> str:
        return subprocess.check_output(
            [*command, *map(str, words)], stderr=subprocess.DEVNULL, text=True
        )

    hashes = run(
        "append", "-s", "large", write_lines(folder / "calls", tool_calls(100_000))
    ).split()
    run("judge", hashes[50_000], "failed")
    run("view", "-o", folder / "large.html")
    with started(*command, "view", "--no-open") as link, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for what, address, sign in [
            ("the graph", link.strip(), ".box.failed"),
            ("the timeline", f"{link.strip()}&view=timeline", ".events .link"),
            ("the exported file", (folder / "large.html").as_uri(), ".box.failed"),
        ]:
            times = []
            for _ in range(5):
                with browser.new_page() as page:
                    start = time.perf_counter()
                    page.goto(address, wait_until="commit")
                    page.wait_for_function(f"() => document.querySelector('{sign}') !== null")
                    page.evaluate(
                        "new Promise((it) => requestAnimationFrame(() => setTimeout(it)))"
                    )
                    times.append(time.perf_counter() - start)
            row(
                f"first screen of 100,000 events: {what}", f"{sorted(times)[2]:.2f} s", "within 2 s"
            )


def main() -> None:
    binary = binary_argument(__doc__)
    row("Measure", "Result", "Target")
    row("---", "---", "---")
    with tempfile.TemporaryDirectory() as folder:
        group_commit(binary, Path(folder))
        first_screen(binary, Path(folder))


if __name__ == "__main__":
    main()
