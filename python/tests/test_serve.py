import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import pytest

from serving import Serving

JOB = "/v1/sessions/job"
SECRET = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture
def api(project):
    with Serving(project, "--max-body", "64K") as running:
        yield running


def step(name, **rest):
    return {"event": "step_captured", "data": {"name": name}, **rest}


def test_the_api_gives_the_answers_of_the_command_line(project, api):
    lines = [
        step("load", mark="a", content={"rows": f"1,2 {SECRET}"}),
        step("clean", deps=["@a"]),
        step("sum"),
    ]
    load, clean, _ = api.ok(f"{JOB}/events", "\n".join(map(json.dumps, lines)))["hashes"]
    api.ok(f"{JOB}/verdicts", {"subject": "load", "verdict": "trusted", "by": "qa"})
    judged = api.ok(f"{JOB}/verdicts", {"subject": clean[:8], "verdict": "failed"})
    assert [it["to"] for it in judged["changed"]] == ["failed", "tainted"]
    assert api.ok(f"{JOB}/status?steps=true") == project.json("status", "--steps") | {
        "warnings": []
    }
    assert api.ok(f"{JOB}/events/load") == project.json("show", "load") | {"warnings": []}
    assert api.ok(f"{JOB}/metrics") == project.json("metrics") | {"warnings": []}
    assert api.ok(f"{JOB}/verification") == project.json("verify", "-s", "job")
    rows = api.ask(f"{JOB}/events/load/content/rows")
    assert SECRET.encode() not in rows.body and rows.headers["Agentlog-Masked"] == "true"

    refused = api.ask(f"{JOB}/forks", {"boundary": "sum"})
    assert refused.status == 422 and load[:12] in refused.body["error"]["hint"]
    forked = api.ok(f"{JOB}/forks", {"boundary": "load", "name": "again"})
    assert (forked["kept"], len(forked["redo"])) == ([load], 2)
    history = project.events()
    for start in range(8):
        for limit in range(1, 8):
            page = api.ok(f"/v1/sessions/again/events?from={start}&limit={limit}")
            assert page["events"] == history[start : start + limit]
            assert (page["next"], page["length"]) == (start + len(page["events"]), 6)
    api.ok(f"{JOB}/verdicts", {"subject": "load", "verdict": "failed"})
    assert "trust was withdrawn" in api.ok("/v1/sessions/again/status")["warnings"][0]


def test_a_bad_line_or_a_stale_head_is_refused_and_costs_other_writers_nothing(project, api):
    [head] = api.ok(f"{JOB}/events?expect_head=none", step("first"))["hashes"]
    assert api.ask(f"{JOB}/events?expect_head=none", step("x")).status == 409
    assert api.ask(f"{JOB}/events?expect_head=none", "").status == 409
    api.ok(f"{JOB}/events?expect_head={head}", step("second", mark="mine"))

    def write(number):
        middle = [
            step(f"{number}b"),
            step("x", deps=["0" * 64]),
            {"event": 5},
            step("x", deps=["@mine"]),
        ]
        return api.ask(
            f"{JOB}/events", [step(f"{number}a"), middle[number % 4], step(f"{number}c")]
        )

    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(write, range(200)))
    names = {it["hash"]: it["data"]["name"] for it in project.events()}
    for number, reply in enumerate(replies):
        kept = "a" if number % 4 else "abc"
        assert reply.status == (422 if number % 4 else 200)
        assert [names[it] for it in reply.body["hashes"]] == [f"{number}{it}" for it in kept]
    assert len(names) == 2 + 200 + 100


def test_only_a_known_token_host_and_origin_get_in(api):
    api.ok(f"{JOB}/events", step("a"))
    reader = f"Bearer {api.read_token}"
    for path in [
        "/v1/sessions",
        "/v1/openapi.json",
        f"{JOB}/follow",
        "/viewer/job/scene",
        "/nothing",
    ]:
        for token in [None, "Bearer " + "x" * 40, api.token, "Bearer "]:
            assert api.ask(path, Authorization=token).status == 401
    assert api.ask(f"{JOB}/status", Authorization=reader).status == 200
    for path in [
        f"{JOB}/events",
        f"{JOB}/verdicts",
        f"{JOB}/forks",
        "/v1/traces",
        "/viewer/job/verdicts",
        "/viewer/job/forks",
    ]:
        assert api.ask(path, {}, Authorization=reader).status == 403
    for host in ["example.com", "localhost.example.com", "example.com@localhost", ""]:
        assert api.ask("/", Host=host).status == 403
    for origin in ["http://example.com", "null", "http://127.0.0.1:1"]:
        assert api.ask(f"{JOB}/events", step("b"), Origin=origin).status == 403
    assert api.ok(JOB, Origin=api.url, Host=None)["events"] == 1
    assert api.ask(JOB, Host="localhost:9").status == api.ask(JOB, Host="[::1]:9").status == 200


def test_bad_requests_are_told_apart(api):
    line = json.dumps(step("a")).encode()
    api.ok(f"{JOB}/events", gzip.compress(line), Content_Encoding="gzip")
    for status, path, body, encoding in [
        (413, "events", line * 3000, None),
        (413, "events", iter([line] * 3000), None),
        (413, "events", gzip.compress(b" " * 10**7), "gzip"),
        (415, "events", gzip.compress(line), None),
        (415, "events", gzip.compress(gzip.compress(line)), "gzip"),
        (415, "events", line, "br"),
        (400, "events", line, "gzip"),
        (400, "events?limit=0", None, None),
        (400, "events?form=1", None, None),
        (400, "verdicts", {"subject": "a", "verdict": "fine"}, None),
        (400, "verdicts", {"subject": "a", "verdict": "failed", "upstream": True}, None),
        (400, "forks", {}, None),
        (404, "events/nothing", None, None),
        (404, "events/a/content/nothing", None, None),
        (405, "status", {}, None),
    ]:
        try:
            reply = api.ask(f"{JOB}/{path}", body, Content_Encoding=encoding)
        except ConnectionError:
            assert status == 413, "only a body that is too large is not read to its end"
            continue
        assert (reply.status, "message" in reply.body["error"]) == (status, True), path
    assert api.ask("/v1/sessions/jb/status").body["error"]["hint"] == "did you mean job?"
    assert api.ask("/v1/sessions/..%2Fx/events", line).status == 400
    assert api.ok(JOB)["events"] == 1


def message(stream):
    fields = dict(it.decode().strip().split(": ", 1) for it in iter(stream.readline, b"\n"))
    return int(fields["id"]), json.loads(fields["data"])["data"]["name"]


def test_a_follower_sees_every_writer_can_resume_and_does_not_hold_up_the_stop(project, api):
    api.ok(f"{JOB}/events", [step("a"), step("b")])
    stream = api.open(f"{JOB}/follow?from=1")
    assert message(stream) == (1, "b")
    project.agentlog("append", "-s", "job", input=json.dumps(step("c")))
    assert message(stream) == (2, "c")
    assert message(api.open(f"{JOB}/follow", Last_Event_ID="1")) == (2, "c")
    assert (api.stop(), stream.read(), api.log.read_text()) == (0, b"", "")


def test_overload_is_retryable_and_a_stop_finishes_what_is_under_way(project):
    line = json.dumps(step("slow")).encode()
    with Serving(project, "--max-requests", "1") as api:
        slow = api.connect()
        headers = {"Authorization": f"Bearer {api.token}", "Content-Length": str(len(line))}
        slow.request("POST", f"{JOB}/events", line[:5], headers | {"Expect": "100-continue"})
        assert b"100 Continue" in slow.sock.recv(100)
        busy = api.ask("/v1/sessions")
        assert (busy.status, busy.headers["Retry-After"]) == (503, "1")
        api.process.terminate()
        time.sleep(0.2)
        slow.send(line[5:])
        assert json.load(slow.getresponse())["hashes"] == [project.events()[0]["hash"]]
        assert api.stop() == 0


def write_until_it_dies(api, acknowledged, is_loaded):
    connection = api.connect()
    try:
        while True:
            line = step("x", content={"n": len(acknowledged)})
            acknowledged += api.ok(f"{JOB}/events", line, on=connection)["hashes"]
            if len(acknowledged) >= 300:
                is_loaded.set()
    except (OSError, HTTPException):
        is_loaded.set()


def test_every_acknowledged_event_survives_a_kill_under_load(project):
    everything = set()
    for _ in range(4):
        acknowledged, is_loaded = [], threading.Event()
        with Serving(project) as api, ThreadPoolExecutor(32) as pool:
            writers = [
                pool.submit(write_until_it_dies, api, acknowledged, is_loaded) for _ in range(32)
            ]
            is_loaded.wait(60)
            api.process.kill()
        assert len(acknowledged) >= 300 and not any(it.exception() for it in writers)
        everything.update(acknowledged)
        assert everything <= {it["hash"] for it in project.events()}
        project.agentlog("verify")


def span(number, parent, operation, trace=1, **attributes):
    attributes = {"gen_ai.operation.name": operation} | {
        k.replace("__", "."): v for k, v in attributes.items()
    }
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": operation,
        "startTimeUnixNano": str((1_800_000_000 + number) * 10**9),
        "endTimeUnixNano": str((1_800_000_000 + (number if parent else 99)) * 10**9 + 5),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


ROOT = span(1, 0, "invoke_agent", gen_ai__agent__name="planner", gen_ai__conversation__id="talk")
CHAT = span(2, 1, "chat", gen_ai__input__messages=f"a private question {SECRET}")
TOOL = span(3, 1, "execute_tool", gen_ai__tool__name="search")


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def stored(project):
    return b"".join(
        it.read_bytes() for it in (project.folder / ".agentlog").rglob("*") if it.is_file()
    )


@pytest.mark.parametrize("content", [False, True])
def test_children_first_retries_and_a_kill_give_the_log_of_an_import(project, content):
    project.write(".agentlog/config.toml", f"content = {json.dumps(content)}")
    with Serving(project) as api:
        for batch in [TOOL, CHAT, TOOL]:
            assert api.ok("/v1/traces", export(batch)) == {}
        api.process.kill()
    assert SECRET.encode() not in stored(project)
    assert (b"a private question" in stored(project)) == content
    assert "1 unfinished trace" in project.agentlog("sessions").stderr
    with Serving(project) as api:
        for batch in [[ROOT], [ROOT], [CHAT], [TOOL, CHAT, ROOT]]:
            api.ok("/v1/traces", export(*batch))
        assert [it["session_id"] for it in api.ok("/v1/sessions")["sessions"]] == ["talk"]
    assert not list(project.folder.glob(".agentlog/incoming/held/*"))
    project.write("trace.json", json.dumps(export(ROOT, CHAT, TOOL)))
    project.agentlog("--store", "other", "import", "trace.json")
    imported = map(
        json.loads, project.agentlog("--store", "other", "replay", "--json").stdout.splitlines()
    )

    def shape(events):
        return [
            (it["event"], it["data"], len(it.get("deps", [])), [*it.get("content", [])])
            for it in events
        ]

    assert shape(project.events()) == shape(imported)
    assert project.json("import", "trace.json")["sessions"][0]["new_events"] == 0
    assert ("a private" in project.agentlog("cat", "llm_called", code=None).stdout) == content
    project.agentlog("verify")


def test_no_span_waits_for_ever_and_a_late_one_is_flagged(project):
    with Serving(project, "--trace-wait", "100ms") as api:
        api.ok("/v1/traces", export(span(3, 1, "execute_tool", trace=2)))
        deadline = time.monotonic() + 30
        while not api.ok("/v1/sessions")["sessions"]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    with Serving(project) as api:
        api.ok("/v1/traces", export(ROOT, CHAT))
        assert api.ok("/v1/sessions/talk/status")["warnings"] == []
        partly = api.ok("/v1/traces", export(TOOL, {"name": "no ids"}, span(3, 1, "chat", trace=3)))
        assert partly["partialSuccess"]["rejectedSpans"] == "1"
        status = api.ok("/v1/sessions/talk/status?steps=true")
        assert status["steps"][-1]["name"] == "search" and "may not taint" in status["warnings"][0]
        for body, media in [
            ("[", "json"),
            ('{"resourceSpans":5}', "json"),
            (b"\xff\xff", "x-protobuf"),
        ]:
            assert api.ask("/v1/traces", body, Content_Type=f"application/{media}").status == 400
        assert api.ask("/v1/traces", "{}", Content_Type="text/plain").status == 415
    assert len(project.json("sessions")["sessions"]) == 3


def turn(number, parent=0):
    root = span(number * 10, parent, "invoke_agent", trace=number, gen_ai__conversation__id="talk")
    root["endTimeUnixNano"] = str((1_800_000_000 + number * 10 + 5) * 10**9)
    return root, span(
        number * 10 + 1, number * 10, "execute_tool", trace=number, gen_ai__tool__name=f"t{number}"
    )


def test_traces_that_wait_together_are_filed_in_order(project):
    with Serving(project) as api:
        for number in range(1, 7):
            api.ok("/v1/traces", export(*turn(number, parent=99)))
    assert [it for it in project.states() if it[1].isdigit()] == [
        "t1",
        "t2",
        "t3",
        "t4",
        "t5",
        "t6",
    ]
    assert project.agentlog("status").stderr.count("warning") == 0


@pytest.mark.parametrize("filings", [[turn(2), turn(1)], [turn(1)[1:], turn(1)[:1], turn(2)]])
def test_edges_that_could_not_be_made_are_warned_of(project, filings):
    for spans in filings:
        with Serving(project) as api:
            api.ok("/v1/traces", export(*spans))
    assert "may not taint" in project.agentlog("status", "-s", "talk").stderr
