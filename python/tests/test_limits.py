"""An input past its limit is refused, quickly and in bounded memory, and changes nothing."""

import http.client
import json
import resource
from urllib.parse import urlsplit

import pyarrow
import pytest

from project import PYTHON
from serving import Serving
from test_proxy import proxy

GIB = 1 << 30
# The cap counts address space, which the allocator reserves a gibibyte at a time.
MAX_MEMORY, MAX_CPU_SECONDS = 2 * GIB, 60
# Twice the cap, so that a command which read all of it would die.
HUGE = 2 * MAX_MEMORY


def cap(process=0):
    resource.prlimit(process, resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    resource.prlimit(process, resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


def write_sparse(path, start=b""):
    """A huge file that takes no room on the disk: `start`, and then zeros."""
    with path.open("wb") as file:
        file.write(start)
        file.truncate(HUGE)


def bomb(codec, start=b" "):
    """A few megabytes that unpack to `start` and a huge run of one letter."""
    start, run = (pyarrow.compress(it, codec, asbytes=True) for it in (start, b"a" * (16 << 20)))
    return start + run * (HUGE >> 24)


@pytest.fixture
def recorded(project):
    """A project with one scanned run, whose log has to be the same when the test ends."""
    project.scan("def double(x):\n    return 2 * x\nprint(double(21))\n")
    write_sparse(project.folder / "huge")
    before = project.events()
    yield project
    assert project.events() == before
    project.agentlog("verify")


def refusal(project, words, **options):
    done = project.agentlog(*words, code=None, preexec_fn=cap, **options)
    assert done.returncode in (1, 2), (done.returncode, done.stderr[-2000:])
    assert len(done.stderr) < 2000
    return done.stderr


@pytest.mark.parametrize(
    "command, limit",
    [
        ("append huge", "128 MiB"),
        ("run --continue --set double=huge", "16 MiB"),
        ("review --plan huge", "64 KiB"),
        ("drive huge", "64 KiB"),
        ("review --patch huge", "4 MiB"),
        ("blame huge", "16 MiB"),
        ("key show huge", "1 KiB"),
        ("checkpoint --key huge", "1 KiB"),
        ("verify --public-key huge", "1 KiB"),
        ("verify --public-key own.pub --checkpoint huge", "64 KiB"),
        ("verify --public-key own.pub --proof huge", "2 MiB"),
        ("prove --since huge", "64 KiB"),
        ("serve --listen 0 --token-file huge", "1 KiB"),
        ("verify huge", "archive"),
        ("restore huge", "archive"),
    ],
)
def test_a_huge_file_is_refused(recorded, command, limit):
    recorded.write("own.pub", recorded.agentlog("key", "new", "own").stdout)
    assert limit in refusal(recorded, command.split())


@pytest.mark.parametrize(
    "command, limit",
    [
        ("append", "128 MiB"),
        ("erase --matching - --by dpo --reason asked --yes", "200 characters"),
    ],
)
def test_an_endless_input_is_refused(recorded, command, limit):
    with open("/dev/zero") as endless:
        assert limit in refusal(recorded, command.split(), input=None, stdin=endless)


@pytest.mark.parametrize("command", ["append", "import"])
def test_a_file_that_unpacks_to_a_huge_line_is_refused(recorded, command):
    (recorded.folder / "bomb.json.zst").write_bytes(bomb("zstd", b'{"steps": ["'))
    assert "128 MiB" in refusal(recorded, [command, "bomb.json.zst"])


@pytest.mark.parametrize(
    "start", [b'{\n  "steps": [\n', b"# aider chat started at 2026-01-01 10:00:00\n"]
)
def test_a_huge_document_is_not_imported(recorded, start):
    write_sparse(recorded.folder / "document", start)
    assert "128 MiB" in refusal(recorded, ["import", "document"])


def test_a_long_search_is_refused(recorded):
    assert "2000 characters" in refusal(recorded, ["search", "a" * 2001])
    assert "expression" in refusal(recorded, ["search", "--regex", "((a{999}){999}){999}"])


def test_huge_settings_are_refused(project):
    project.agentlog("append", input='{"event": "note"}')
    write_sparse(project.folder / ".agentlog/config.toml")
    assert "64 KiB" in refusal(project, ["append"], input='{"event": "note"}')


def test_a_hook_with_an_endless_input_lets_the_agent_go_on(recorded):
    with open("/dev/zero") as endless:
        words = ["hook", "record", "claude-code", "--project", "."]
        done = recorded.agentlog(*words, input=None, stdin=endless, preexec_fn=cap)
    assert "128 MiB" in json.loads(done.stdout)["systemMessage"]


def test_the_mcp_server_refuses_a_long_message_and_serves_on(recorded):
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "a" * (16 << 20)}},
        {"id": 3, "method": "tools/call", "params": {"name": "status"}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **it}) + "\n" for it in messages)
    done = recorded.agentlog("mcp", input=lines, preexec_fn=cap)
    replies = {it["id"]: it for it in map(json.loads, done.stdout.splitlines())}
    assert replies[2]["error"]["code"] == -32600
    assert not replies[3]["result"]["isError"]


def test_the_proxy_does_not_start_beside_a_huge_env_file(project):
    write_sparse(project.folder / ".env")
    assert "1 MiB" in refusal(project, ["run", "--", "env", PYTHON, "-c", "print(1)"])


def status_of_endless_post(url, headers):
    """Sends a body that never ends, and gives the status with which the server interrupts it."""
    address = urlsplit(url)
    link = http.client.HTTPConnection(address.netloc, timeout=MAX_CPU_SECONDS)
    chunks = (b" " * (1 << 20) for _ in range(HUGE >> 20))
    with pytest.raises(ConnectionError):
        link.request("POST", address.path, chunks, {"Content-Type": "application/json", **headers})
    return link.getresponse().status


def test_the_server_refuses_huge_bodies_and_serves_on(recorded):
    with Serving(recorded) as server:
        cap(server.process.pid)
        token = {"Authorization": f"Bearer {server.token}"}
        assert status_of_endless_post(server.url + "/v1/traces", token) == 413
        assert server.ask("/v1/traces", bomb("gzip"), Content_Encoding="gzip").status == 413
        assert server.ok("/v1/sessions")


def test_the_proxy_refuses_a_huge_request(project, desk):
    with proxy(project, preexec_fn=cap) as variables:
        url = variables["OPENAI_BASE_URL"] + "/chat/completions"
        assert status_of_endless_post(url, {}) == 413
