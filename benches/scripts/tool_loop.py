"""An agent on the OpenAI SDK that uses a tool until its model has had enough."""

import json
from typing import Any

import openai

TOOL = {"name": "look_up", "parameters": {"type": "object", "properties": {"order": {}}}}


def look_up(order: int) -> str:
    return json.dumps([{"order": order, "line": line, "price": line * 7} for line in range(20)])


def main() -> None:
    client: Any = openai.OpenAI()
    tools = [{"type": "function", "function": TOOL}]
    messages: list[Any] = [{"role": "user", "content": "Check every order."}]
    while True:
        reply = client.chat.completions.create(model="m", messages=messages, tools=tools)
        message = reply.choices[0].message
        if not message.tool_calls:
            return print(message.content)
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


main()
