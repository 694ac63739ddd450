"""How a push treats S3's answers and AWS's settings, against a bucket on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest


class Bucket(BaseHTTPRequestHandler):
    """Answers the first write of each object with 409, as S3 does when another is under way."""

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", "Sun, 04 Jan 2026 12:00:00 GMT")
        self.end_headers()
        self.wfile.write(body)

    def do_PUT(self):
        key = unquote(self.path).removeprefix("/logs/")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if key in self.server.objects:
            return self.answer(412)
        if key not in self.server.conflicts:
            self.server.conflicts.add(key)
            return self.answer(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
        self.server.objects[key] = body
        return self.answer(200)

    def do_GET(self):
        url = urlsplit(self.path)
        if not url.query:
            body = self.server.objects.get(unquote(url.path).removeprefix("/logs/"))
            return self.answer(404) if body is None else self.answer(200, body)
        prefix = parse_qs(url.query).get("prefix", [""])[0]
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(body)}</Size>"
            "<LastModified>2026-01-04T12:00:00.000Z</LastModified></Contents>"
            for key, body in sorted(self.server.objects.items())
            if key.startswith(prefix)
        )
        return self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>".encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def bucket(project):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.conflicts = {}, set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        project.env = {k: v for k, v in project.env.items() if not k.startswith("AWS_")}
        project.env |= {"AWS_ENDPOINT": address, "AWS_METADATA_ENDPOINT": address}
        project.env |= {"AWS_ALLOW_HTTP": "true", "HOME": str(project.folder)}
        project.agentlog("append", "-s", "job", input='{"event":"said","content":{"text":"hi"}}')
        yield server
        server.shutdown()


def test_a_write_that_meets_a_conflict_is_tried_again(project, bucket):
    project.env |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
    assert project.json("push", "s3://logs/team")["sessions"][0]["change"] == "created"
    assert {"content", "sessions"} <= {key.split("/")[1] for key in bucket.objects}
    assert set(bucket.objects) == bucket.conflicts


def test_a_profile_is_refused_and_no_other_identity_is_used(project, bucket):
    project.env["AWS_PROFILE"] = "audit"
    error = project.agentlog("push", "s3://logs/team", code=1).stderr
    assert "`audit`" in error and "AWS_ACCESS_KEY_ID" in error and not bucket.conflicts
