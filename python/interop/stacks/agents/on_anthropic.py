import asyncio
import os
import sys
from datetime import datetime

import aiohttp
import anthropic
import shop


async def open_ticket(note):
    return await asyncio.to_thread(shop.insert_ticket, note)


async def send_mail(note):
    async with aiohttp.request("POST", os.environ["MAIL_URL"], json={"body": note}) as reply:
        return (await reply.json())["id"]


async def look_up(note):
    await asyncio.sleep(0.05)
    return "40 60"


async def refund(note):
    return shop.total(note)


TOOLS = {it.__name__: it for it in (open_ticket, send_mail, look_up, refund)}


async def ask(client, messages):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in TOOLS]
    request = {"model": "m", "max_tokens": 99, "messages": messages, "tools": tools}
    request["system"] = f"Be brief. It is {datetime.now()}."
    if "stream" not in sys.argv:
        return await client.messages.create(**request)
    async with client.messages.stream(**request) as stream:
        return await stream.get_final_message()


async def use(block):
    result = await TOOLS[block.name](**block.input)
    return {"type": "tool_result", "tool_use_id": block.id, "content": result}


async def main():
    client, messages = anthropic.AsyncAnthropic(), [{"role": "user", "content": "Refund order 7"}]
    while (reply := await ask(client, messages)).stop_reason == "tool_use":
        messages.append({"role": "assistant", "content": reply.content})
        results = await asyncio.gather(*map(use, reply.content))
        messages.append({"role": "user", "content": results})
    print(reply.content[0].text)


asyncio.run(main())
