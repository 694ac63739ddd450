import asyncio
import sys
from dataclasses import dataclass, field
from datetime import datetime

import shop
from pydantic_ai import Agent, RunContext


@dataclass
class Customer:
    amounts: str
    tickets: list[str] = field(default_factory=list)


agent = Agent("anthropic:m" if "stream" in sys.argv else "openai-chat:m", deps_type=Customer)


@agent.instructions
def prompt() -> str:
    return f"Be brief. It is {datetime.now()}."


@agent.tool
async def open_ticket(context: RunContext[Customer], note: str) -> str:
    context.deps.tickets.append(shop.insert_ticket(note))
    return context.deps.tickets[-1]


@agent.tool_plain
def send_mail(note: str) -> str:
    return shop.post_mail(note)


@agent.tool
def look_up(context: RunContext[Customer], note: str) -> str:
    return context.deps.amounts


@agent.tool_plain
async def refund(note: str) -> str:
    return shop.total(note)


async def main():
    customer = Customer("40 60")
    if "stream" in sys.argv:
        async with agent.run_stream("Refund order 7", deps=customer) as result:
            answer = await result.get_output()
    else:
        answer = (await agent.run("Refund order 7", deps=customer)).output
    assert customer.tickets == ["ticket 1"], "the agent's own memory was not rebuilt"
    print(answer)


asyncio.run(main())
