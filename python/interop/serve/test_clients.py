"""The server and the MCP tools, through the clients that their standards publish."""

import asyncio
import json

import jsonschema
import openapi_spec_validator
import pytest
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from project import BINARY
from serving import Serving


@pytest.mark.parametrize(
    ("processor", "compression"),
    [(SimpleSpanProcessor, Compression.NoCompression), (BatchSpanProcessor, Compression.Gzip)],
)
def test_traces_from_the_opentelemetry_sdk(project, processor, compression):
    project.write(".agentlog/config.toml", "content = true")
    with Serving(project) as api:
        headers = {"Authorization": f"Bearer {api.token}"}
        provider = TracerProvider()
        provider.add_span_processor(
            processor(
                OTLPSpanExporter(f"{api.url}/v1/traces", headers=headers, compression=compression)
            )
        )

        def span(operation, attributes):
            attributes = {
                f"gen_ai.{k}": v for k, v in (attributes | {"operation.name": operation}).items()
            }
            return provider.get_tracer("test").start_as_current_span(
                operation, attributes=attributes
            )

        for _ in range(2):
            with span("invoke_agent", {"agent.name": "planner", "conversation.id": "talk"}):
                with span(
                    "chat",
                    {"request.model": "m", "usage.input_tokens": 70, "usage.output_tokens": 5},
                ):
                    pass
                with span(
                    "execute_tool", {"tool.name": "search", "tool.call.result": "é none"}
                ) as tool:
                    tool.set_status(StatusCode.ERROR, "no results")
        provider.shutdown()
        metrics = api.ok("/v1/sessions/talk/metrics")
    assert (metrics["tokens"]["input"], metrics["tokens"]["output"]) == (140, 10)
    assert (metrics["agents"]["spawned"], metrics["tools"]["failed"]) == (2, 2)
    assert project.agentlog("cat", "search", "output").stdout == "é none"
    project.agentlog("judge", project.json("status", "--steps")["steps"][1]["hash"], "failed")
    assert [it["state"] for it in project.json("status", "--steps")["steps"]] == [
        "unreviewed",
        "failed",
    ] + ["tainted"] * 6


def test_every_route_answers_as_the_description_says(demo):
    bodies = {
        "appendEvents": {"event": "decision_made"},
        "judge": {"subject": "define_segments", "verdict": "suspect"},
        "trustRun": {"run": "segment.py", "except": ["define_segments"]},
        "fork": {"boundary": "load_accounts"},
        "receiveTraces": {"resourceSpans": []},
        "eraseMatching": {"matching": "A004", "dry_run": True},
    }
    queries = {
        "getStatus": "?steps=true",
        "search": "?text=headcount",
        "blame": "?file=notes.txt",
        "getAgentTrace": "?subject=notes.txt",
        "why": "?subject=out/segments.json",
    }
    demo.write("notes.txt", "typed by a person")
    with Serving(demo) as api:
        description = api.ok("/v1/openapi.json")
        openapi_spec_validator.validate(description)

        def check(value, content):
            jsonschema.validate(
                value,
                content["application/json"]["schema"] | {"components": description["components"]},
            )

        for route, operations in description["paths"].items():
            path = route.format(session="market", reference="size_accounts", name="code")
            for operation in (operations[it] for it in ("get", "post") if it in operations):
                body = bodies.get(operation["operationId"])
                response = api.open(path + queries.get(operation["operationId"], ""), body)
                content = operation["responses"][str(response.status)]["content"]
                assert response.headers["Content-Type"].split(";")[0] in content
                if response.headers["Content-Type"] == "application/json":
                    check(json.load(response), content)
                if body:
                    check(body, operation["requestBody"]["content"])
                refusal = api.ask(path, body, Authorization=None)
                check(refusal.body, description["components"]["responses"]["NoToken"]["content"])


def with_client(project, words, use):
    async def run():
        server = StdioServerParameters(command=BINARY, args=["mcp", *words], env=project.env)
        async with stdio_client(server) as streams, ClientSession(*streams) as client:
            await client.initialize()
            await use(client)

    asyncio.run(run())


def test_every_tool_from_the_official_mcp_client(demo):
    async def use(client):
        tools = {it.name: it for it in (await client.list_tools()).tools}
        called = set()

        async def call(tool, **arguments):
            called.add(tool)
            jsonschema.validate(arguments, tools[tool].input_schema)
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result.content
            assert len(result.content[0].text.encode()) <= 24_000
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        assert "size_accounts" in (await call("context"))["open_problems"][0]
        status = await call("status", start=0)
        assert [status["names"][it] for it in status["root_causes"]] == ["size_accounts"]
        assert (len(status["steps"]), status["next_start"]) == (50, 50)
        assert (await call("lineage", subject="define_segments"))["path"][-1][
            "name"
        ] == "size_accounts"
        assert (await call("lineage", subject="out/segments.json"))["file"] == "out/segments.json"
        assert (await call("expand"))["steps"][0]["name"] == "load_accounts"
        helpers = await call("expand", step="size_accounts", start=50)
        assert (helpers["total"], helpers["next_start"], helpers["steps"][0]["name"]) == (
            100,
            None,
            "headcount",
        )
        assert "result" in (await call("inspect", step="size_accounts"))["content"]
        assert (await call("sessions"))["sessions"][0]["session_id"] == "market"
        assert (await call("search", text="def headcount"))["hits"]
        assert (await call("audit"))["passed"] is None
        blamed = await call("blame", file=str(demo.folder / "notes.txt"), lines="1")
        assert blamed["lines"][0]["hash"] is None
        assert (await call("why", subject="out/segments.json"))["file"] == "out/segments.json"
        assert (await call("cost"))["total"]["usd"] == 0
        assert (await call("changes"))["session_id"] == "market"
        assert (await call("diagnose"))["review_first"]["name"] == "size_accounts"
        rows = await call(
            "inspect",
            step="load_accounts",
            item="data/accounts.csv",
            search="A004",
            columns=["account"],
        )
        assert (rows["matching"], rows["rows"]) == (1, [[3, "A004"]])
        diff = await call("diff", a="market", b="market-fork-1")
        assert "headcount" in diff["functions"] and "truncated" in diff
        verdict = await call(
            "judge", step="headcount", verdict="failed", reason="it stops at a comma"
        )
        assert demo.json("show", verdict["hash"], "-s", "market")["event"]["data"]["by"] == "scout"
        assert (await call("trust_run", run="segment.py"))["left"]
        fork = await call("fork", boundary=status["resume_from"], name="again")
        assert (await call("status", session=fork["session_id"]))["root_causes"] == []
        assert called == set(tools)

        for tool, arguments, words in [
            ("fork", {"boundary": "define_segments"}, "not a trusted boundary"),
            (
                "judge",
                {"step": "main", "verdict": "trusted", "by": "someone else"},
                "unknown field",
            ),
            ("inspect", {"step": "size_acounts"}, "did you mean `size_accounts`"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and words in result.content[0].text

    demo.write("notes.txt", "typed by a person")
    with_client(demo, ["-s", "market", "--agent", "scout"], use)


def test_a_read_only_mcp_server_changes_nothing(demo):
    async def use(client):
        assert all(it.annotations.read_only_hint for it in (await client.list_tools()).tools)
        with pytest.raises(MCPError, match="read-only"):
            await client.call_tool("judge", {"step": "main", "verdict": "failed"})

    before = demo.events()
    with_client(demo, ["--read-only"], use)
    assert demo.events() == before
