"""HTTP and model calls, with the real libraries, against a server on loopback."""

import pytest

HTTP = {
    "urllib": """
        import urllib.request, urllib.error
        def get(path):
            try: return urllib.request.urlopen(URL + path).read()
            except urllib.error.HTTPError as error: return error.code
        def post(): return urllib.request.urlopen(URL + "/text", b"body").status""",
    "requests": """
        import requests
        session = requests.Session()
        def get(path): return b"".join(session.get(URL + path, stream=True).iter_content(2))
        def post(): return requests.post(URL + "/text", files={"a": b"body"}).text""",
    "httpx": """
        import asyncio, httpx
        client = httpx.Client(base_url=URL, follow_redirects=True)
        def get(path): return client.get(path).text
        async def send():
            async with httpx.AsyncClient() as client: return (await client.post(URL + "/text", json=1)).text
        def post(): return asyncio.run(send())""",
}
FETCH = """
        def stage(): return [get(it) for it in PATHS], post(), 1
        print(stage())"""


@pytest.mark.parametrize("library", HTTP)
def test_requests_are_steps_and_are_served_to_a_step_that_runs_again(library, project, server):
    paths = ["/text", "/text", "/chunks", "/moved", "/absent", *["/gzip"] * (library != "urllib")]
    head = f"        URL, PATHS = {server.url!r}, {paths}"
    first = project.scan(head + HTTP[library] + FETCH)
    made = len(server.requests)
    calls = [it for it in project.steps() if it["event"] == "tool_called"]
    assert len(calls) == made == len(paths) + 2
    assert [it["data"]["effects"] for it in calls[-2:]] == [[], ["network"]]
    assert project.cat(calls[0], "response") == "answer 1"

    project.trust_all()
    assert project.run().stdout == first.stdout
    assert project.step("stage")["data"]["recording"] == ["network"]
    project.edit("main.py", "post(), 1", "post(), 1 + 0")
    project.edit("main.py", "def get(path):", "def get(path, edited=True):")
    project.edit("main.py", "def post():", "def post(edited=True):")
    assert project.run().stdout == first.stdout
    assert len(server.requests) == made
    assert "every step reproduced" in project.agentlog("replay", "--execute").stdout
    assert len(server.requests) == made

    assert f"Repeated {made} model or network calls" in project.run("--fresh", "main.py").stderr
    assert len(server.requests) == 2 * made


OPENAI = "import asyncio, openai\nclient = openai.{}OpenAI(base_url=URL + '/v1', api_key='not-a-real-key')\n"
ANTHROPIC = (
    "import anthropic\nclient = anthropic.Anthropic(base_url=URL, api_key='not-a-real-key')\n"
)
CHAT = "model='m', messages=[{'role': 'user', 'content': 'Why?'}]"
MODELS = {
    "openai": OPENAI.format("") + f"""
def plain(): return client.chat.completions.create({CHAT})
def streamed():
    chunks = client.chat.completions.create({CHAT}, stream=True)
    return "".join(it.choices[0].delta.content for it in chunks if it.choices)
print(plain().choices[0].message.content, streamed())""",
    "openai responses": OPENAI.format("") + """
def plain(): return client.responses.create(model="m", input="Why?").output_text
def streamed():
    return "".join(getattr(it, "delta", "") for it in client.responses.create(model="m", input="Why?", stream=True))
print(plain(), streamed())""",
    "openai async": OPENAI.format("Async") + f"""
async def plain(): return (await client.chat.completions.create({CHAT})).choices[0].message.content
async def streamed():
    chunks = await client.chat.completions.create({CHAT}, stream=True)
    return "".join([it.choices[0].delta.content async for it in chunks if it.choices])
async def both(): print(await plain(), await streamed())
asyncio.run(both())""",
    "anthropic": ANTHROPIC + f"""
def plain(): return client.messages.create({CHAT}, max_tokens=9).content[0].text
def streamed():
    with client.messages.stream({CHAT}, max_tokens=9) as stream: return "".join(stream.text_stream)
print(plain(), streamed())""",
}  # fmt: skip


@pytest.mark.parametrize("sdk", MODELS)
def test_model_calls_have_their_model_and_tokens_and_are_paid_for_once(sdk, project, server):
    assert project.scan(f"URL = {server.url!r}\n{MODELS[sdk]}").stdout == "answer 1 answer 2\n"
    calls = [it for it in project.steps() if it["event"] == "llm_called"]
    for call, around, text in zip(
        calls, ("plain", "streamed"), ("answer 1", "answer 2"), strict=True
    ):
        assert call["data"]["model"] == "m"
        assert call["data"]["usage"] == {"input": 20, "output": 5, "cache_read": 10}
        assert project.cat(call, "text") == text
        assert call["hash"] in project.step(around)["parts"]
    project.trust_all()
    again = project.run()
    assert (again.stdout, len(server.requests)) == ("answer 1 answer 2\n", 2)
    assert "and 70 tokens" in again.stderr
    assert "a recording (model" in again.stderr
    assert project.step("plain")["data"].get("reused", False) == ("async" not in sdk)
    assert project.json("metrics")["llm_calls"] == 2
    assert "every step reproduced" in project.agentlog("replay", "--execute").stdout


PIPELINE = OPENAI.format("") + """
def ask(text):
    return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}]).choices[0].message.content
def plan(): return ask("What are the parts?")
def research(parts): return [ask(f"{parts}: part {n}") for n in range(3)]
def report(findings):
    summary = ask(f"Sum up {findings}")
    return summary + len(findings)
def main():
    parts = plan()
    findings = research(parts)
    print(report(findings))
main()
"""  # fmt: skip


def test_a_pipeline_that_fails_late_is_forked_and_fixed_with_no_repeated_model_call(
    project, server
):
    project.write("main.py", f"URL = {server.url!r}\n{PIPELINE}")
    assert "failed in report" in project.run(code=1).stderr
    assert len(server.requests) == 5
    project.agentlog("judge", "report", "failed")
    project.agentlog("judge", "ask", "trusted", "--upstream")
    project.edit("main.py", "summary + len(findings)", "f'{summary} of {len(findings)}'")

    done = project.agentlog("fork", project.json("status")["resume_from"], "--run")
    assert done.stdout.endswith("answer 5 of 3\n")
    assert len(server.requests) == 5
    assert "Reused 3" in done.stderr
    assert "175 tokens" in done.stderr
    assert "the code of `report` changed" in done.stderr


def test_a_call_that_a_fork_dropped_is_repeated_and_reported(project, server):
    project.write("main.py", f"URL = {server.url!r}\n{PIPELINE}")
    project.run(code=1)
    project.agentlog("judge", "plan", "trusted")
    done = project.agentlog("fork", "plan", "--run", code=1)
    assert len(server.requests) == 5 + 4
    assert "Repeated 4 model or network calls:\n  m ×3  a fork dropped it" in done.stderr
    assert "the user's message differs" in done.stderr


def test_a_failed_attempt_is_not_served_and_does_not_shift_the_others(project, server):
    server.failures = [500]
    project.write(
        "main.py", f"URL = {server.url!r}\n{PIPELINE}".replace("main()\n", "print(plan())\n")
    )
    assert project.run().stdout == "answer 2\n"
    project.trust_all()
    project.edit("main.py", "def ask(text):", "def ask(text, edited=True):")
    assert project.run().stdout == "answer 2\n"
    assert len(server.requests) == 2


def test_a_server_inside_the_script_can_answer_while_its_client_waits(project):
    done = project.scan("""
        import http.server, threading, time, urllib.request
        def body(): return b"late"
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200), self.send_header("Content-Length", 4), self.end_headers()
                time.sleep(0.2)
                self.wfile.write(body())
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        reply = urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}")
        print(reply.read())""")
    assert done.stdout == "b'late'\n"


def test_a_socket_cannot_be_recorded_so_its_step_runs_again(project, server):
    project.scan(f"""
        import socket
        def stage():
            connection = socket.create_connection(("127.0.0.1", {server.server_port}))
            connection.sendall(b"GET /text HTTP/1.1\\r\\n\\r\\n")
            return connection.recv(12)
        stage()""")
    project.trust_all()
    assert "used the network in a way that cannot be recorded" in project.run().stderr
    assert (
        "a replay may not use the network" in project.agentlog("replay", "--execute", code=1).stdout
    )
    assert len(server.requests) == 2


ASK = """
        import json, urllib.error, urllib.request
        def ask():
            body = json.dumps({"model": "m"}).encode()
            try: return urllib.request.urlopen(URL + "/v1/messages", body).read()
            except urllib.error.HTTPError: return None
        def stage(): return ATTEMPTS
        print(stage())"""
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error"}}
FAILED = {"type": "response.failed", "response": {"error": {"code": "server_error"}}}


@pytest.mark.parametrize(
    "reply", [(401, {}), (403, {}), (429, {}), (503, {}), (200, [OVERLOADED]), (200, [FAILED])]
)
def test_a_reply_that_is_no_answer_is_a_failure_and_is_never_served(project, server, reply):
    server.replies.append(reply)
    project.scan(f"        URL = {server.url!r}" + ASK.replace("ATTEMPTS", "ask()"))
    assert project.step("m")["data"]["success"] is False
    project.trust_all()
    assert "answer 2" in project.run().stdout
    assert "a request in it got" in project.step("stage")["data"]["ran_again"]


def test_a_step_whose_retry_was_answered_is_reused(project, server):
    server.replies.append((429, {}))
    project.scan(f"        URL = {server.url!r}" + ASK.replace("ATTEMPTS", "ask() or ask()"))
    project.trust_all()
    project.run()
    assert project.step("stage")["data"]["reused"] and len(server.requests) == 2


def test_a_request_on_an_open_connection_is_recorded_and_made_again(project, server):
    project.scan(f"""
        import http.client, socket, urllib3
        link = http.client.HTTPConnection("127.0.0.1", {server.server_port})
        link.connect()
        pool = urllib3.HTTPConnectionPool("127.0.0.1", {server.server_port})
        pool.request("GET", "/text")
        raw = socket.create_connection(("127.0.0.1", {server.server_port}))
        def direct():
            link.request("POST", "/text", b"one")
            return link.getresponse().read()
        def pooled(): return pool.request("POST", "/text", body=b"two").data
        def by_hand():
            raw.sendall(b"GET /text HTTP/1.1\\r\\n\\r\\n")
            return raw.recv(12)
        direct(), pooled(), by_hand()
    """)
    posts = project.steps("POST 127.0.0.1")
    assert [project.cat(post, "request") for post in posts] == ["one", "two"]
    assert project.cat(posts[1], "response") == "answer 3"
    for name in ("direct", "pooled", "by_hand"):
        assert "network" in project.step(name)["data"]["effects"]
    project.trust_all()
    project.run()
    assert len(server.requests) == 8
