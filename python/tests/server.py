"""A server on loopback that speaks as OpenAI and Anthropic do, and counts what it is asked."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chat(text, stream):
    usage = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
    usage["prompt_tokens_details"] = {"cached_tokens": 10}
    head = {"id": "c", "created": 1, "model": "m"}
    if not stream:
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": text},
        }
        return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    chunks = [
        {**head, "choices": [{"index": 0, "delta": {"content": it}}]} for it in (text[:3], text[3:])
    ]
    return [*chunks, {**head, "choices": [], "usage": usage}, "[DONE]"]


def responses(text, stream):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    usage = {"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 10}}
    whole = {"id": "r", "object": "response", "model": "m", "output": [message], "usage": usage}
    delta = {"type": "response.output_text.delta", "delta": text}
    return [delta, {"type": "response.completed", "response": whole}] if stream else whole


def messages(text, stream):
    usage = {"input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 10}
    whole = {"id": "m", "type": "message", "role": "assistant", "model": "m", "usage": usage}
    if not stream:
        return {**whole, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    return [
        {
            "type": "message_start",
            "message": {**whole, "content": [], "usage": usage | {"output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 5},
        },
        {"type": "message_stop"},
    ]


MODELS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        """Each answer is new, so a repeated call shows in the script's output too."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.requests.append(self.path)
            text = f"answer {len(self.server.requests)}"
        if self.server.replies:
            status, answer = self.server.replies.pop()
            if isinstance(answer, list):
                return self.chunked(map(self.event, answer), "text/event-stream")
            return self.whole(json.dumps(answer).encode(), status, {})
        if self.server.failures:
            return self.whole(b"busy", self.server.failures.pop(), {"Retry-After-Ms": "1"})
        if self.path in MODELS:
            answer = MODELS[self.path](text, json.loads(body).get("stream"))
            if isinstance(answer, dict):
                return self.whole(
                    json.dumps(answer).encode(), 200, {"Content-Type": "application/json"}
                )
            return self.chunked(map(self.event, answer), "text/event-stream")
        if self.path == "/moved":
            return self.whole(b"", 302, {"Location": "/text"})
        if self.path == "/gzip":
            return self.whole(gzip.compress(text.encode()), 200, {"Content-Encoding": "gzip"})
        if self.path == "/chunks":
            return self.chunked([text[:3], text[3:]], "text/plain")
        return self.whole(text.encode(), 404 if self.path == "/absent" else 200, {})

    do_POST = do_PUT = do_GET

    @staticmethod
    def event(data):
        name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
        return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n"

    def whole(self, body, status, headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def chunked(self, parts, kind):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for part in [*(it.encode() for it in parts), b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.failures, self.lock = [], [], threading.Lock()
        self.replies = []  # Each is a status, and an object or the events of a stream.
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, address):
        """A client may hang up at the last event of a stream."""

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()
