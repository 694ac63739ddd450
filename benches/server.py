"""Times the server's group commit, and prints a Markdown table."""

import json
import os
import selectors
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from timing import binary_argument, row, started
from workloads import tool_calls

SECONDS = 2.0
LINE = json.dumps(next(tool_calls(1)))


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


def main() -> None:
    binary = binary_argument(__doc__)
    row("Measure", "Result", "Target")
    row("---", "---", "---")
    with tempfile.TemporaryDirectory() as folder:
        group_commit(binary, Path(folder))


if __name__ == "__main__":
    main()
