import asyncio
import os
import sys
from datetime import datetime

from agents.mcp import MCPServerStdio

from agents import Agent, Runner, set_tracing_disabled

set_tracing_disabled(True)


async def main():
    command = {"command": sys.executable, "args": ["tool_server.py"], "env": dict(os.environ)}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        prompt = f"Be brief. It is {datetime.now()}."
        agent = Agent("desk", instructions=prompt, model="m", mcp_servers=[server])
        print((await Runner.run(agent, "Refund order 7")).final_output)


asyncio.run(main())
