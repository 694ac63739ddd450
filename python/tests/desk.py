"""A support desk on loopback: a scripted model in each vendor's format, and a mailer.

The model asks for the tools of `plan`, one turn after another, and then says the last result. It
refuses a conversation in which a call lacks its result, as the real ones do.
"""

import json
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = ["open_ticket", "send_mail", "look_up", "refund"]


def words(content):
    if isinstance(content, list):
        return "".join(it.get("text", "") for it in content)
    return content or ""


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class Chat:
    @staticmethod
    def read(body):
        """The ids of the calls, the results by their ids, and the user's words."""
        turns = body["messages"]
        calls = [it["id"] for turn in turns for it in turn.get("tool_calls") or ()]
        results = [
            (it["tool_call_id"], words(it["content"])) for it in turns if it["role"] == "tool"
        ]
        return calls, results, [words(it["content"]) for it in turns if it["role"] == "user"]

    @staticmethod
    def reply(text, calls, is_stream):
        head = {"id": "c", "created": 1, "model": "m", "object": "chat.completion"}
        usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 105}
        end = "tool_calls" if calls else "stop"

        def call(id, name, arguments):
            return {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }

        if not is_stream:
            message = {"role": "assistant", "content": text or None}
            message |= (
                {"tool_calls": [call(id, n, json.dumps(a)) for id, n, a in calls]} if calls else {}
            )
            return head | {
                "usage": usage,
                "choices": [{"index": 0, "message": message, "finish_reason": end}],
            }
        deltas = [{"role": "assistant"}, *({"content": it} for it in halves(text) if it)]
        for index, (id, name, arguments) in enumerate(calls):
            deltas.append({"tool_calls": [call(id, name, "") | {"index": index}]})
            for piece in halves(json.dumps(arguments)):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [{"index": 0, "delta": it}]} for it in deltas]
        chunks.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": end}]})
        return [*chunks, head | {"choices": [], "usage": usage}, "[DONE]"]


class Responses:
    @staticmethod
    def read(body):
        items = body["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        calls = [it["call_id"] for it in items if it.get("type") == "function_call"]
        calls += [
            it["id"][3:]
            for it in items
            if it.get("type") == "item_reference" and it["id"][:3] == "fc_"
        ]
        results = [
            (it["call_id"], words(it["output"]))
            for it in items
            if it.get("type") == "function_call_output"
        ]
        return calls, results, [words(it["content"]) for it in items if it.get("role") == "user"]

    @staticmethod
    def reply(text, calls, is_stream):
        output = [
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(arguments), "status": "completed"}
            for id, name, arguments in calls
        ] or [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
               "content": [{"type": "output_text", "text": text, "annotations": []}]}]  # fmt: skip
        usage = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}
        usage |= {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        whole = {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": "m",
            "status": "completed",
        }
        whole |= {
            "output": output,
            "usage": usage,
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
        }
        if not is_stream:
            return whole
        events = [
            {
                "type": "response.created",
                "response": whole | {"output": [], "status": "in_progress"},
            }
        ]
        for index, item in enumerate(output):
            place = {"output_index": index, "item_id": item["id"]}
            empty = {"arguments": ""} if calls else {"content": []}
            events.append({"type": "response.output_item.added", "item": item | empty} | place)
            if calls:
                kind, said = "function_call_arguments", item["arguments"]
            else:
                kind, said, place = "output_text", text, place | {"content_index": 0}
                part = {"type": "output_text", "text": "", "annotations": []}
                events.append({"type": "response.content_part.added", "part": part} | place)
            events += [
                {"type": f"response.{kind}.delta", "delta": it} | place for it in halves(said)
            ]
            events.append({"type": "response.output_item.done", "item": item} | place)
        events.append({"type": "response.completed", "response": whole})
        return [it | {"sequence_number": number} for number, it in enumerate(events)]


class Messages:
    @staticmethod
    def read(body):
        turns = [
            (
                it["role"],
                it["content"]
                if isinstance(it["content"], list)
                else [{"type": "text", "text": it["content"]}],
            )
            for it in body["messages"]
        ]
        blocks = [(role, it) for role, content in turns for it in content]
        calls = [it["id"] for _, it in blocks if it["type"] == "tool_use"]
        results = [
            (it["tool_use_id"], words(it["content"]))
            for _, it in blocks
            if it["type"] == "tool_result"
        ]
        return (
            calls,
            results,
            [it["text"] for role, it in blocks if (role, it["type"]) == ("user", "text")],
        )

    @staticmethod
    def reply(text, calls, is_stream):
        content = [
            {"type": "tool_use", "id": id, "name": name, "input": it} for id, name, it in calls
        ]
        content = content or [{"type": "text", "text": text}]
        whole = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": content,
        }
        whole |= {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
        whole["usage"] = {"input_tokens": 100, "output_tokens": 5}
        if not is_stream:
            return whole
        events = [
            {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
        ]
        for index, block in enumerate(content):
            start = block | ({"input": {}} if calls else {"text": ""})
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            for piece in halves(json.dumps(block["input"]) if calls else text):
                delta = (
                    {"type": "input_json_delta", "partial_json": piece}
                    if calls
                    else {"type": "text_delta", "text": piece}
                )
                events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        end = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return [
            *events,
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}},
            {"type": "message_stop"},
        ]


class Gemini:
    @staticmethod
    def read(body):
        parts = [(turn.get("role"), it) for turn in body["contents"] for it in turn["parts"]]
        calls = [it["functionCall"]["name"] for _, it in parts if "functionCall" in it]
        answers = [it["functionResponse"] for _, it in parts if "functionResponse" in it]
        results = [
            (it["name"], it["response"].get("content") or it["response"]["output"])
            for it in answers
        ]
        return calls, results, [it["text"] for role, it in parts if role == "user" and "text" in it]

    @staticmethod
    def reply(text, calls, is_stream):
        def holding(parts, **end):
            usage = {"promptTokenCount": 100, "candidatesTokenCount": 5, "totalTokenCount": 105}
            return {
                "candidates": [{"content": {"role": "model", "parts": parts}, **end}],
                "usageMetadata": usage,
            }

        parts = [{"functionCall": {"name": name, "args": it}} for _, name, it in calls]
        parts = parts or [{"text": it} for it in halves(text)]
        if not is_stream:
            return holding(parts, finishReason="STOP")
        return [*(holding([it]) for it in parts[:-1]), holding(parts[-1:], finishReason="STOP")]


FORMATS = {
    "/completions": Chat,
    "/responses": Responses,
    "/messages": Messages,
    "Predict": Messages,
}
FORMATS |= {"/invoke": Messages, "enerateContent": Gemini}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        desk, path = self.server, self.path.partition("?")[0]
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        if path.endswith("/mail"):
            desk.mails.append(json.loads(sent)["body"])
            desk.on_mail()
            return self.whole(200, {"id": f"mail {len(desk.mails)}"})
        [format] = [it for end, it in FORMATS.items() if path.endswith(end)] or [None]
        if format is None:
            return self.whole(200, {"echo": self.path})
        body = json.loads(sent)
        desk.requests.append(body)
        desk.keys.add(self.headers.get("Authorization") or self.headers.get("X-Api-Key"))
        calls, results, prompts = format.read(body)
        if sorted(calls) != sorted(id for id, _ in results):
            return self.whole(400, {"error": {"message": f"the calls {calls} got {results}"}})
        desk.told = [text for _, text in results]
        if status := desk.failures.pop(len(results), None):
            return self.whole(
                status, {"error": {"message": f"busy, {self.headers.get('Authorization')}"}}
            )
        text, asked = desk.next_turn(prompts, desk.told)
        reply = format.reply(text, asked, body.get("stream") or "stream" in path)
        return self.whole(200, reply) if isinstance(reply, dict) else self.stream(reply)

    def whole(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, it in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "Retry-After-Ms": 1,
        }.items():
            self.send_header(name, it)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            name = (
                f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            )
            data = (
                f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            )
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.server.between_events()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


class Desk(ThreadingHTTPServer):
    """Points the programs of `project` at itself."""

    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), Handler)
        self.project, self.url = project, f"http://127.0.0.1:{self.server_port}"
        self.plan = [[name] for name in TOOLS]
        # For a prompt that is to have another plan, as a subagent's is.
        self.plans = {}
        self.requests, self.mails, self.told, self.keys = [], [], [], set()
        # The status to answer once, by the number of results in the request.
        self.failures = {}
        self.on_mail = self.between_events = lambda: None
        project.env |= {"OPENAI_BASE_URL": f"{self.url}/v1", "MAIL_URL": f"{self.url}/mail"}
        project.env |= dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], self.url)
        project.env |= dict.fromkeys(
            ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "not-a-real-key"
        )
        for name in ("OPENAI_API_BASE", "GEMINI_BASE_URL"):
            project.env.pop(name, None)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def next_turn(self, prompts, results):
        """Each call is given the last result, and an id that no other has had."""
        done, last = 0, (results or prompts)[-1]
        for names in self.plans.get(prompts[0], self.plan):
            if done == len(results):
                return "", [
                    (f"call_{time.monotonic_ns()}_{at}", it, {"note": last})
                    for at, it in enumerate(names)
                ]
            done += len(names)
        return f"Refund: {last}", []

    def tickets(self):
        with closing(sqlite3.connect(self.project.folder / "shop.db")) as db:
            is_made = db.execute("select count(*) from sqlite_master").fetchone()[0]
            return db.execute("select count(*) from tickets").fetchone()[0] if is_made else 0

    def boundary_before(self, name):
        """Judges the step `name` failed, and all before it trusted."""
        self.project.agentlog("judge", name, "failed")
        boundary = self.project.json("status")["boundary_candidate"]
        self.project.agentlog("judge", boundary, "trusted", "--upstream")
        self.requests.clear()
        return boundary

    def continue_after_each_kill(self, killer, command):
        """Kills a run at each of its events in turn, and continues it. No effect may happen twice.

        Returns, for each event, the tool that the continue named, or None if it finished the job.
        """
        project, named = self.project, []
        while True:
            shutil.rmtree(project.folder / ".agentlog", ignore_errors=True)
            (project.folder / "shop.db").unlink(missing_ok=True)
            self.mails.clear()
            env = project.env | {"LD_PRELOAD": killer, "KILL_AT_EVENT": str(len(named) + 1)}
            if project.agentlog("run", "--", *command, env=env, code=None).returncode == 0:
                return named
            done = project.agentlog("run", "--continue", "--", *command, code=None)
            if done.returncode == 0:
                assert (done.stdout, self.tickets(), len(self.mails)) == ("Refund: 60\n", 1, 1)
                named.append(None)
            else:
                assert (
                    "may have happened" in done.stderr and max(self.tickets(), len(self.mails)) <= 1
                )
                [name] = [it for it in TOOLS if it in done.stderr]
                named.append(name)

    def handle_error(self, request, address):
        """A client may hang up, or be killed, at any moment."""

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()
