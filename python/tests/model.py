"""A scripted model on loopback, in the streaming forms that agents' clients ask for."""

import itertools
import json
import re
import threading
import time
from http.server import ThreadingHTTPServer

from server import Handler

#: What each reply is said to take, in every form.
TOKENS = {"input": 90, "cache_read": 10, "output": 20}


def responses(reply, number):
    if isinstance(reply.get("input"), str):
        item = {
            "type": "custom_tool_call",
            "call_id": f"call_{number}",
            "name": reply["tool"],
            "input": reply["input"],
        }
    elif "tool" in reply:
        item = {
            "type": "function_call",
            "call_id": f"call_{number}",
            "name": reply["tool"],
            "arguments": json.dumps(reply["input"]),
        }
    else:
        item = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": reply["text"]}],
        }
    usage = {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 10},
        "output_tokens": 20,
        "total_tokens": 120,
    }
    return [
        {"type": "response.created", "response": {"id": f"resp_{number}"}},
        {
            "type": "response.output_item.done",
            "output_index": 0,
            "item": item | {"id": f"item_{number}"},
        },
        {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
    ]


def messages(reply, number):
    if "tool" in reply:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": reply["tool"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply["text"]}
    usage = {"input_tokens": 90, "cache_read_input_tokens": 10, "output_tokens": 1}
    message = {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    stop = "tool_use" if "tool" in reply else "end_turn"
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def completions(reply, number):
    if "tool" in reply:
        function = {"name": reply["tool"], "arguments": json.dumps(reply["input"])}
        call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
        delta, stop = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    else:
        delta, stop = {"role": "assistant", "content": reply["text"]}, "stop"
    head = {"id": f"chat_{number}", "object": "chat.completion.chunk", "model": "scripted"}
    head["created"] = 1
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    usage["prompt_tokens_details"] = {"cached_tokens": 10}
    return [
        head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}]},
        head | {"choices": [], "usage": usage},
        "[DONE]",
    ]


def gemini(reply, number):
    if "tool" in reply:
        part = {"functionCall": {"name": reply["tool"], "args": reply["input"]}}
    else:
        part = {"text": reply["text"]}
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 10, "totalTokenCount": 120}
    usage |= {"candidatesTokenCount": 15, "thoughtsTokenCount": 5}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"responseId": f"resp_{number}", "candidates": [candidate], "usageMetadata": usage}]


#: The forms, by the last part of their paths.
FORMS = {
    "responses": responses,
    "messages": messages,
    "completions": completions,
    "streamGenerateContent": gemini,
    "generateContent": gemini,
}


class ModelHandler(Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        form = FORMS.get(re.split("[/:]", self.path.partition("?")[0])[-1])
        if form is None or not body:
            return self.whole(b"{}", 404, {})
        self.server.requests.append(request := json.loads(body))
        reply = self.server.script(request)
        time.sleep(reply.get("delay", 0))
        if "status" in reply:
            error = {
                "type": "error",
                "error": {"type": "invalid_request_error", "message": "scripted error"},
            }
            return self.whole(
                json.dumps(error).encode(), reply["status"], {"Content-Type": "application/json"}
            )
        events = form(reply, next(self.server.numbers))
        # Gemini CLI asks for the summary of a conversation in one piece.
        if ":generateContent" in self.path:
            return self.whole(json.dumps(*events).encode(), 200, {})
        return self.chunked(map(self.event, events), "text/event-stream")

    do_GET = do_POST


class Model(ThreadingHTTPServer):
    """`script` takes a request, and gives `{text}`, `{tool, input}` or `{status}`, with any `delay`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.url, self.requests, self.script = f"http://127.0.0.1:{self.server_port}", [], None
        self.numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, address):
        """A client may hang up at the last event of a stream."""

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()


def texts(request):
    """What the user has said, in either client's form."""
    for message in request.get("input") or request["messages"]:
        content = message.get("content") if message.get("role") == "user" else ()
        yield from [content] if isinstance(content, str) else (it.get("text", "") for it in content)
