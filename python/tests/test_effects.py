"""Each way in which a script reaches out is served to a continue, or stops it before it repeats."""

import socketserver
import sqlite3
import threading
from contextlib import closing

import pytest

# `act` changes a global, so it cannot be served whole, and each effect in it is served by itself.
SCRIPT = """
import os
URL, seen = {url!r}, []
def act():
    seen.append(1)
{body}
print(act())
assert os.path.exists("fixed")
print(act())
"""


def script(server, body):
    indented = "\n".join(f"    {line.strip()}" for line in body.strip().splitlines())
    return SCRIPT.format(url=server.url + "/text", body=indented.replace("|", "    "))


def crash_and_continue(project, text, *flags, code=0):
    """Returns the first line that the first run printed, and how the continue ended."""
    first = project.scan(text, code=1)
    project.write("fixed", "")
    return first.stdout, project.agentlog("run", "--continue", *flags, code=code)


REQUESTS = {
    "urllib": "import urllib.request; return urllib.request.urlopen(URL, b'x').read().decode()",
    "http.client": """import http.client
        link = http.client.HTTPConnection(URL.split("/")[2]); link.request("POST", "/text", b"x")
        return link.getresponse().read().decode()""",
    "urllib3": "import urllib3; return urllib3.request('POST', URL, body=b'x').data.decode()",
    "requests": "import requests; return requests.post(URL, files={'a': b'x'}).text",
    "httpx": "import httpx; return httpx.put(URL, json=1).text",
    "aiohttp": """import aiohttp, asyncio
        async def send():
        |async with aiohttp.request("POST", URL.replace("text", "chunks"), json=1) as reply: return await reply.text()
        return asyncio.run(send())""",
    "check_output": "import subprocess; return subprocess.check_output(['curl', '-sd', 'x', URL], text=True)",
    "shell with input": "import subprocess; return subprocess.run(f'curl -sd @- {URL}', shell=True, input=b'x', capture_output=True).stdout.decode()",
    "asyncio's commands": """import asyncio
        async def send():
        |child = await asyncio.create_subprocess_exec("curl", "-sd", "x", URL, stdout=-1)
        |return (await child.communicate())[0].decode()
        return asyncio.run(send())""",
}  # fmt: skip


@pytest.mark.parametrize("way", REQUESTS)
def test_a_request_is_served_to_a_continue_and_to_todays_code(project, server, way):
    _, done = crash_and_continue(project, script(server, REQUESTS[way]))
    assert (done.stdout, len(server.requests)) == ("answer 1\nanswer 2\n", 2)
    project.agentlog("replay", "--execute", "--current")
    assert len(server.requests) == 2


def test_a_command_that_failed_and_ended_the_run_may_have_had_an_effect(project):
    project.scan(
        "import subprocess\ndef deploy(): subprocess.run('echo >> log; test -e fixed', shell=True, check=True)\ndeploy()",
        code=1,
    )
    project.write("fixed", "")
    assert "deploy (run echo" in project.agentlog("run", "--continue", code=1).stderr
    project.agentlog("run", "--continue", "--allow-repeat", "deploy")
    project.agentlog("run", "--continue")
    assert project.read("log") == "\n\n"


@pytest.mark.parametrize(("status", "code"), [(400, 0), (429, 0), (500, 1)])
def test_a_request_that_was_refused_is_tried_again_and_any_other_failure_is_in_doubt(
    project, server, status, code
):
    server.failures = [status]
    crash_and_continue(project, script(server, REQUESTS["urllib"]), code=code)
    assert len(server.requests) == (1 if code else 3)


WRITES = {
    "commit": "cursor = db.execute('insert into t values (?)', [7]); db.commit(); return cursor.lastrowid",
    "with": "with db: db.executemany('insert into t values (?)', iter([[7]])); return db.execute('select last_insert_rowid()').fetchone()[0]",
    "autocommit": "db.isolation_level = None; return db.execute('insert into t values (7)').lastrowid",
    "begin and returning": """db.isolation_level, db.row_factory = None, sqlite3.Row; db.execute('begin')
        [row] = db.execute('insert into t values (7) returning rowid as n'); db.execute('commit'); return row['n']""",
    "script": "db.executescript('insert into t values (7);'); return len(seen)",
    "after a rollback": "db.execute('insert into t values (0)'); db.rollback(); db.execute('insert into t values (7)'); db.commit(); return len(seen)",
    "sqlalchemy": """import sqlalchemy as sa
        with sa.create_engine('sqlite:///a.db').begin() as link: return link.execute(sa.text('insert into t values (7)')).lastrowid""",
}  # fmt: skip
OPEN = (
    "import sqlite3; db = sqlite3.connect('a.db'); db.execute('create table if not exists t(n)')\n"
)


def rows(project):
    with closing(sqlite3.connect(project.folder / "a.db")) as db:
        return [n for [n] in db.execute("select n from t")]


@pytest.mark.parametrize("way", WRITES)
def test_a_transaction_is_served(project, server, way):
    _, done = crash_and_continue(project, script(server, OPEN + WRITES[way]))
    assert (done.stdout, rows(project)) == ("1\n2\n", [7, 7])


def test_a_write_that_was_never_committed_is_made_again(project):
    text = f"{OPEN}import os\ndef add(n): db.execute('insert into t values (?)', [n])\n"
    crash_and_continue(
        project, text + "add(1); db.commit(); add(2)\nassert os.path.exists('fixed')\ndb.commit()"
    )
    assert rows(project) == [1, 2]


def test_a_script_may_not_remove_what_kept_effects_wrote(project, server):
    reset = "if os.path.exists('a.db'): os.remove('a.db')\nprint(act())\nassert"
    text = script(server, OPEN + WRITES["commit"]).replace("print(act())\nassert", reset)
    _, done = crash_and_continue(project, text, code=1)
    assert "about to empty or remove a.db" in done.stderr and rows(project) == [7]


@pytest.mark.parametrize(
    "body",
    ["open('log', 'a').write('x\\n')", "import pathlib\nwith pathlib.Path('log').open(mode='a') as file: print('x', file=file)"],
)  # fmt: skip
def test_an_append_is_served(project, server, body):
    crash_and_continue(project, script(server, body))
    assert project.read("log") == "x\nx\n"


def test_appends_to_a_file_that_the_script_starts_afresh_are_made_again(project):
    text = (
        "import os\ndef add(n): open('log', 'a').write(n)\nopen('log', 'w').write('>')\nadd('1')\n"
    )
    crash_and_continue(project, text + "assert os.path.exists('fixed')\nadd('2')")
    assert project.read("log") == ">12"


class MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.lower().startswith(b"data"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mails.append(b"".join(iter(self.rfile.readline, b".\r\n")))
            self.wfile.write(b"221 bye\r\n" if line.lower().startswith(b"quit") else b"250 ok\r\n")


def test_mail_is_served(project, server):
    with socketserver.TCPServer(("127.0.0.1", 0), MailHandler) as mailer:
        mailer.mails = []
        threading.Thread(target=mailer.serve_forever, args=[0.02], daemon=True).start()
        body = f"""import email.message, email.utils, smtplib
            mail = email.message.EmailMessage(); mail["Message-ID"] = email.utils.make_msgid(domain="localhost")
            mail.add_attachment("hello")
            with smtplib.SMTP(*{mailer.server_address}, "localhost") as link: return link.send_message(mail, "a@localhost", "b@localhost")"""
        _, done = crash_and_continue(project, script(server, body))
        mailer.shutdown()
    assert (done.stdout, len(mailer.mails)) == ("{}\n{}\n", 2)
    project.agentlog("replay", "--execute", "--current")


NOT_SERVED = {
    "send to 127.0.0.1": """import socket; link = socket.create_connection(("127.0.0.1", int(URL.split(":")[2][:-5])))
        link.sendall(b"POST /text HTTP/1.1\\r\\n\\r\\n"); return link.recv(4)""",
    "run curl": "return os.popen(f'curl -sd x {URL}').read()",
    "write a.duckdb": "import duckdb\nwith duckdb.connect('a.duckdb') as db: db.execute('create or replace table t as select 1')",
    "append to log": "import os; file = os.open('log', os.O_WRONLY + os.O_APPEND + os.O_CREAT); os.write(file, b'x'); os.close(file)",
}  # fmt: skip


@pytest.mark.parametrize("effect", NOT_SERVED)
def test_what_cannot_be_served_stops_a_continue_unless_its_whole_call_is(project, server, effect):
    text = script(server, NOT_SERVED[effect])
    _, refused = crash_and_continue(project, text, code=1)
    assert f"act ({effect}" in refused.stderr and refused.stdout == ""
    project.agentlog("run", "--continue", "--allow-repeat", "act")

    (project.folder / "fixed").unlink()
    project.write("main.py", text.replace("seen.append(1)", "pass"))
    project.run("--new", "main.py", code=1)
    project.write("fixed", "")
    assert "Served 1 from the log" in project.agentlog("run", "--continue").stderr


def test_threads_may_reach_their_effects_in_another_order(project, server):
    text = f"""
        import os, threading, time, urllib.request
        def send(name, delay):
            time.sleep(delay)
            if name == "kept" or os.path.exists("fixed"): urllib.request.urlopen({server.url!r} + "/" + name, b"x").read()
            else: os._exit(1)
        delays = {{"kept": 0.3, "new": 0}} if os.path.exists("fixed") else {{"kept": 0, "new": 0.5}}
        threads = [threading.Thread(target=send, args=it) for it in delays.items()]
        for thread in threads: thread.start()
        for thread in threads: thread.join()"""
    crash_and_continue(project, text)
    assert server.requests == ["/kept", "/new"]
