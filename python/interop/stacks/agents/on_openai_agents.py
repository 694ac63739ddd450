import asyncio
import sys
from datetime import datetime

import shop

from agents import Agent, RunContextWrapper, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)


@function_tool
async def open_ticket(context: RunContextWrapper[dict], note: str) -> str:
    return shop.insert_ticket(note)


@function_tool(name_override="send_mail")
def mail(note: str) -> str:
    return shop.post_mail(note)


@function_tool
async def look_up(context: RunContextWrapper[dict], note: str) -> str:
    await asyncio.sleep(0.05)
    return context.context["amounts"]


@function_tool
def refund(note: str) -> str:
    return shop.total(note)


async def main():
    tools, customer = [open_ticket, mail, look_up, refund], {"amounts": "40 60"}
    agent = Agent("desk", instructions=f"Be brief. It is {datetime.now()}.", model="m", tools=tools)
    if "stream" in sys.argv:
        result = Runner.run_streamed(agent, "Refund order 7", context=customer)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, "Refund order 7", context=customer)
    print(result.final_output)


asyncio.run(main())
