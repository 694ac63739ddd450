"""A support agent with four tools. Two have effects, and the last one has a bug."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from typing import Any
from urllib.request import Request, urlopen

MODEL = os.environ.get("SCRIPTED_MODEL", "http://127.0.0.1:8765/v1")


def open_ticket(customer: str, subject: str) -> int | None:
    with closing(sqlite3.connect("tickets.db")) as db, db:
        db.execute("create table if not exists tickets (customer, subject)")
        return db.execute("insert into tickets values (?, ?)", (customer, subject)).lastrowid


def send_mail(customer: str, text: str) -> str:
    with open("outbox.txt", "a") as outbox:
        outbox.write(f"To {customer}: {text}\n")
    return "sent"


def look_up_order(customer: str) -> dict[str, Any]:
    return {"customer": customer, "item": "mug", "quantity": 3, "price": 12}


def compute_refund(quantity: int, price: int) -> int:
    return quantity + price


TOOLS: dict[str, Callable[..., object]] = {
    tool.__name__: tool for tool in (open_ticket, send_mail, look_up_order, compute_refund)
}


def main() -> None:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": f"You are a support agent. It is {datetime.now()}."},
        {"role": "user", "content": "I am customer c-17, and my mugs arrived broken."},
    ]
    while True:
        body = json.dumps({"model": "scripted", "messages": messages}).encode()
        request = Request(f"{MODEL}/chat/completions", body, {"Content-Type": "application/json"})
        with urlopen(request) as response:
            reply = json.load(response)["choices"][0]["message"]
        if not reply.get("tool_calls"):
            return print(reply["content"])
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            content = json.dumps(result)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": content})


if __name__ == "__main__":
    main()
