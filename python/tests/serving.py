"""A running `agentlog serve`, and plain requests to it."""

import http.client
import json
import subprocess
from collections import namedtuple

from project import BINARY

Reply = namedtuple("Reply", "status body headers")


class Serving:
    def __init__(self, project, *words):
        self.log = project.folder / "serve.log"
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [BINARY, "serve", "--listen", "0", "--json", *words],
                cwd=project.folder,
                env=project.env,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        started = json.loads(self.process.stdout.readline())
        self.url, self.token, self.read_token = (
            started["url"],
            started["token"],
            started["read_token"],
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.terminate()
        self.process.communicate(timeout=30)
        return self.process.returncode

    def connect(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)

    def open(self, path, body=None, on=None, **headers):
        """A GET, or with a body a POST. A header of None is left out."""
        given = {
            "Authorization": f"Bearer {self.token}",
            "Content_Type": "application/json",
        } | headers
        headers = {name.replace("_", "-"): it for name, it in given.items() if it is not None}
        if isinstance(body, dict | list):
            body = json.dumps(body)
        connection = on or self.connect()
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.connection = connection
        return response

    def ask(self, path, body=None, **options):
        response = self.open(path, body, **options)
        raw, is_json = response.read(), response.headers["Content-Type"] == "application/json"
        return Reply(response.status, json.loads(raw) if is_json else raw, response.headers)

    def ok(self, path, body=None, **options):
        reply = self.ask(path, body, **options)
        assert reply.status == 200, reply.body
        return reply.body
