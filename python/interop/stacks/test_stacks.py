"""One support agent on each framework: fixing its last tool costs one model call, and no effect."""

import os
import shutil
from pathlib import Path

import pytest

from desk import TOOLS
from project import PYTHON

AGENTS = Path(__file__).parent / "agents"
STACKS = ["langgraph", "pydantic_ai", "openai_agents", "anthropic"]
# The second has the ticket and the mail in one turn, and the lookup ends after the refund begins.
PLANS = {
    "whole": [[name] for name in TOOLS],
    "stream": [["open_ticket", "send_mail"], ["look_up"], ["refund"]],
}


@pytest.fixture(autouse=True)
def agents(project):
    shutil.copytree(AGENTS, project.folder, dirs_exist_ok=True)
    (project.folder / "node_modules").symlink_to(os.environ["AGENTLOG_TEST_NODE_MODULES"])


def fix_and_continue(project, desk, agent, fix):
    assert set(TOOLS) == set(project.json("metrics")["tools"]["by_tool"])
    boundary = desk.boundary_before("refund")
    project.edit(*fix)
    project.edit(agent, "Be brief", "Be kind")
    done = project.agentlog("fork", boundary, "--continue")
    assert done.stdout.endswith("Refund: 100\n"), done.stderr
    assert (len(desk.requests), len(desk.mails)) == (1, 1), done.stderr
    assert desk.told == ["ticket 1", "mail 1", "40 60", "100"]
    assert "Be kind" in str(desk.requests[0])
    project.agentlog("verify")


@pytest.mark.parametrize(
    ("stack", "mode"), [*((it, mode) for it in STACKS for mode in PLANS), ("mcp", "whole")]
)
def test_a_python_agent_replays_and_is_continued(project, desk, stack, mode):
    agent, desk.plan = f"on_{stack}.py", PLANS[mode]
    first = project.agentlog("run", "--", PYTHON, agent, mode)
    assert first.stdout == "Refund: 60\n" and "degraded" not in first.stderr
    paid = len(desk.requests)
    assert project.json("metrics")["llm_calls"] == paid == len(desk.plan) + 1

    if stack == "mcp":
        # The server's code is no part of the record, but is today's code all the same.
        project.agentlog("replay", "--execute", "--current")
    else:
        project.agentlog("replay", "--execute")
        keyless = {name: it for name, it in project.env.items() if not name.endswith("_KEY")}
        project.agentlog("replay", "--execute", "--current", env=keyless)
        project.edit("shop.py", "[1:]", "[0:]")
        assert "total" in project.agentlog("replay", "--execute", "--current", code=1).stdout
        project.edit("shop.py", "[0:]", "[1:]")
    assert (len(desk.requests), len(desk.mails), desk.tickets()) == (paid, 1, 1)

    fix_and_continue(project, desk, agent, ("shop.py", "[1:]", ""))
    assert desk.tickets() == 1


@pytest.mark.parametrize("mode", PLANS)
@pytest.mark.parametrize("format", ["chat", "responses", "anthropic", "google"])
def test_an_agent_on_the_vercel_sdk_is_continued(project, desk, format, mode):
    desk.plan = PLANS[mode]
    first = project.agentlog("run", "--", "node", "on_vercel.mjs", format, mode)
    assert first.stdout == "Refund: 60\n", first.stderr
    fix_and_continue(project, desk, "on_vercel.mjs", ("on_vercel.mjs", ".slice(1)", ""))
    assert project.read("tickets.txt") == "x"


@pytest.mark.parametrize("format", ["chat", "responses", "anthropic", "google"])
def test_one_of_several_parallel_tools_is_redone_alone(project, desk, format):
    desk.plan = [["look_up"], ["open_ticket", "send_mail", "refund"]]
    project.agentlog("run", "--", "node", "on_vercel.mjs", format, "stream")
    boundary = desk.boundary_before("refund")
    project.edit("on_vercel.mjs", ".slice(1)", "")
    done = project.agentlog("fork", boundary, "--continue")
    assert done.stdout.endswith("Refund: 100\n"), done.stderr
    assert desk.told == ["40 60", "ticket 1", "mail 1", "100"]
    assert (len(desk.requests), len(desk.mails), project.read("tickets.txt")) == (1, 1, "x")


CLOUDS = {
    "bedrock": "anthropic.AnthropicBedrock(base_url=URL, aws_access_key='a', aws_secret_key='b', aws_region='r').messages",
    "vertex": "anthropic.AnthropicVertex(base_url=URL, region='r', project_id='p', access_token='t').messages",
    "azure": "openai.AzureOpenAI(azure_endpoint=URL, api_version='1', api_key='k').chat.completions",
}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_call_through_a_cloud_is_a_model_call(project, desk, cloud):
    project.scan(f"""
        import anthropic, openai
        URL, ASK = {desk.url!r}, [{{"role": "user", "content": "Why?"}}]
        {CLOUDS[cloud]}.create(model="anthropic.m", max_tokens=9, messages=ASK)""")
    call = project.step("anthropic.m")
    assert (call["event"], call["data"]["usage"]) == ("llm_called", {"input": 100, "output": 5})
    project.agentlog("run", "--continue")
    assert len(desk.requests) == 1


def test_a_run_of_pytest_replays(project, desk):
    project.write("test_agent.py", """
        def test_agent(capsys):
            import on_langgraph
            assert capsys.readouterr().out == "Refund: 60\\n"
        def test_total():
            import shop
            assert shop.total("1 2") == "2"
    """)  # fmt: skip
    project.run("-m", "pytest", "test_agent.py")
    project.agentlog("replay", "--execute")
    project.agentlog("replay", "--execute", "--current")
    project.edit("shop.py", "[1:]", "")
    project.agentlog("replay", "--execute", "--current", code=1)
    assert (len(desk.requests), len(desk.mails)) == (5, 1)


def test_a_write_that_aiosqlite_makes_on_its_own_thread_is_served(project, desk):
    project.scan("""
        import aiosqlite, asyncio, os
        async def main():
            async with aiosqlite.connect("shop.db") as db:
                await db.execute("create table if not exists tickets(note)")
                print((await db.execute("insert into tickets values (1)")).lastrowid)
                await db.commit()
            assert os.path.exists("fixed")
        asyncio.run(main())""", code=1)  # fmt: skip
    project.write("fixed", "")
    assert project.agentlog("run", "--continue").stdout.endswith("1\n") and desk.tickets() == 1
