"""Measures what it costs to record an agent, beside the same agent alone."""

import http.client
import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from timing import binary_argument, ratio, row

AGENT = Path(__file__).parent / "scripts/tool_loop.py"
CALLS = 132


class Model(BaseHTTPRequestHandler):
    """Asks for a tool until the conversation has had as many calls as the path says."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        done = self.rfile.read(int(self.headers["Content-Length"])).count(b'"assistant"')
        message: dict[str, Any] = {"role": "assistant", "content": "Done."}
        if done + 1 < int(self.path.split("/")[1]):
            function = {"name": "look_up", "arguments": json.dumps({"order": done})}
            message["tool_calls"] = [{"id": f"c{done}", "type": "function", "function": function}]
        body = json.dumps({"choices": [{"index": 0, "message": message}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class Bench:
    def __init__(self, binary: Path, folder: Path, model: str) -> None:
        self.binary, self.folder, self.model = binary, folder, model
        self.stores, self.store = itertools.count(), folder

    def environment(self, calls: int) -> dict[str, str]:
        """With a new store, so that all of its content has to be written."""
        self.store = self.folder / f"store-{next(self.stores)}"
        own = {"OPENAI_BASE_URL": f"{self.model}/{calls}", "OPENAI_API_KEY": "not-a-key"}
        return {**os.environ, **own, "AGENTLOG_STORE": str(self.store)}

    def cpu(self, calls: int, *recorder: object) -> float:
        """The CPU time of the agent and of whatever records it."""

        def used() -> float:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

        before, words = used(), [*map(str, recorder), sys.executable, str(AGENT)]
        environment = self.environment(calls)
        subprocess.run(words, cwd=self.folder, env=environment, capture_output=True, check=True)
        return used() - before

    def recording(self) -> None:
        recorders = [(), (self.binary, "run", "--"), (self.binary, "run", "--", "env")]
        rounds = [[self.cpu(CALLS, *recorder) for recorder in recorders] for _ in range(15)]
        plain, scanned, proxied = map(statistics.median, zip(*rounds, strict=True))
        ratio(f"CPU of {CALLS} model calls, scanned / plain", scanned, plain, "at most 1.25")
        ratio("the same, through the proxy / plain", proxied, plain, "at most 1.25")

    def growth(self) -> None:
        def stored(calls: int) -> int:
            self.cpu(calls, self.binary, "run", "--")
            files = [*self.store.glob("content/*"), *self.store.glob("sessions/*/*")]
            return sum(file.stat().st_size for file in files)

        short, long = stored(CALLS), stored(4 * CALLS)
        sizes = f"{long / short:.1f} ({long // 1000:,} kB / {short // 1000:,} kB)"
        row("the store, at four times the calls", sizes, "at most 4")

    def latency(self) -> None:
        """A reply that asks for a tool also waits for its intent to be durable."""
        for what, calls in (("an answer", 1), ("a tool call, with its durable write", 9)):
            environment, words = self.environment(calls), [str(self.binary), "proxy"]
            pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            with subprocess.Popen(words, cwd=self.folder, env=environment, **pipes) as proxy:
                assert proxy.stdout
                proxied = proxy.stdout.readline().strip().partition("=")[2]
                through, direct = median_times(proxied, environment["OPENAI_BASE_URL"])
                proxy.terminate()
            added = f"{(through - direct) * 1000:.2f} ms (direct: {direct * 1000:.2f} ms)"
            row(f"the proxy adds to {what}", added, "under 2 ms" if calls == 1 else "")


def median_times(*bases: str) -> list[float]:
    """The time of a call of 20 kB to each address. They take turns."""
    links = [(http.client.HTTPConnection(it.netloc), it.path) for it in map(urlsplit, bases)]
    times: list[list[float]] = [[] for _ in links]
    for number, (index, (link, path)) in itertools.product(range(500), enumerate(links)):
        turns = [{"role": "user", "content": f"Question {number}. " * 1500}]
        body, start = json.dumps({"model": "m", "messages": turns}).encode(), time.perf_counter()
        link.request("POST", f"{path}/chat/completions", body)
        link.getresponse().read()
        times[index].append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def main() -> None:
    binary = binary_argument(__doc__)
    row("Measure", "Result", "Target")
    row("---", "---", "---")
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(binary, Path(folder), f"http://127.0.0.1:{model.server_port}")
        bench.recording()
        bench.growth()
        bench.latency()


if __name__ == "__main__":
    main()
