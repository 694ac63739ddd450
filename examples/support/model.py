"""A scripted model in the format of OpenAI's Chat Completions, so that the example needs no key.

It asks for one tool after another, and then tells the customer the last result. It listens on the
port that you give it, or else on that of `SCRIPTED_MODEL`, the address that the agent calls.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import urlsplit

PLAN = [
    ("open_ticket", {"customer": "c-17", "subject": "Broken mugs"}),
    ("send_mail", {"customer": "c-17", "text": "We are looking into it."}),
    ("look_up_order", {"customer": "c-17"}),
    ("compute_refund", {"quantity": 3, "price": 12}),
]


def reply_to(messages: list[dict[str, Any]]) -> dict[str, Any]:
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if len(results) == len(PLAN):
        return {"role": "assistant", "content": f"We will refund ${results[-1]}."}
    name, arguments = PLAN[len(results)]
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{len(results)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"index": 0, "message": reply_to(request["messages"])}
        usage = {"prompt_tokens": 200 * len(request["messages"]), "completion_tokens": 30}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    usual_port = urlsplit(os.environ.get("SCRIPTED_MODEL", "")).port or 8765
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else usual_port), Model)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
