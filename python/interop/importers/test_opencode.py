"""OpenCode writes its database, its export and the events of a run, and each is imported."""

import contextlib
import json
import subprocess
import urllib.request

import pytest
from installed import tokens_of

SWITCHES = (
    "DISABLE_AUTOUPDATE DISABLE_DEFAULT_PLUGINS DISABLE_LSP_DOWNLOAD DISABLE_MODELS_FETCH PURE"
)


class OpenCode:
    def __init__(self, machine):
        self.machine = machine
        self.database = machine.home / ".local/share/opencode/opencode.db"
        [self.program, *_] = sorted(machine.package("").glob("opencode-*/bin/opencode"))
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{machine.model.url}/v1", "apiKey": "dummy"},
            "models": {"scripted": {"limit": {"context": 100_000, "output": 1000}}},
        }
        config = {
            "model": "local/scripted",
            "provider": {"local": provider},
            "permission": {"bash": {"*": "allow", "rm *": "deny", "ls *": "ask"}},
            # The call that names a session is not recorded, and would take a reply of the script.
            "agent": {"title": {"disable": True}},
        }
        self.env = {f"OPENCODE_{name}": "1" for name in SWITCHES.split()}
        self.env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}

    def run(self, *words, code=0):
        return self.machine.run(self.program, *words, env=self.env, code=code)

    @contextlib.contextmanager
    def serving(self):
        """Gives a function that posts to the running client."""
        project = self.machine.project
        words = [self.program, "serve", "--hostname", "127.0.0.1", "--port", "0"]
        options = {"cwd": project.folder, "env": project.env | self.env, "text": True}
        with subprocess.Popen(words, stdout=subprocess.PIPE, **options) as server:
            try:
                url = next(line for line in server.stdout if "listening" in line).split()[-1]
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

                def post(path, **body):
                    headers = {"Content-Type": "application/json"}
                    request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
                    return json.load(opener.open(request, timeout=120))

                yield post
            finally:
                server.terminate()


@pytest.fixture
def opencode(machine):
    return OpenCode(machine)


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


def tokens(metrics):
    return {name: metrics["tokens"][name] for name in tokens_of(1)}


def test_a_session_counts_once_in_all_its_forms(machine, opencode):
    project = machine.project
    machine.play(
        call("write", filePath="a.txt", content="one\n"),
        call("edit", filePath="a.txt", oldString="one", newString="two"),
        call("bash", command="cat absent.txt"),
        call("bash", command="rm a.txt"),
        call("task", description="look", prompt="Read a.txt.", subagent_type="general"),
        call("read", filePath="a.txt"),
        {"text": "It says two."},
        call("bash", command="ls -l"),
    )
    printed = opencode.run("run", "--format", "json", "begin").stdout
    session = json.loads(printed.splitlines()[0])["sessionID"]
    assert project.read("a.txt") == "two\n"
    machine.import_all(opencode.database)
    machine.play({"status": 400})
    opencode.run("run", "--session", session, "again", code=None)

    files = {it: it.read_bytes() for it in opencode.database.parent.glob("opencode.db*")}
    metrics = machine.import_all(opencode.database)
    assert {it: it.read_bytes() for it in opencode.database.parent.glob("opencode.db*")} == files
    assert metrics["llm_calls"] == 8 == len(machine.model.requests) - 1
    assert tokens(metrics) == tokens_of(8)
    assert (metrics["errors"], metrics["agents"]["succeeded"]) == (1, 1)
    prompts = [project.cat(it, "prompt") for it in machine.steps("task_assigned")]
    assert [it.strip() for it in prompts] == ["begin", "Read a.txt.", "again"]
    calls = [it["data"] for it in machine.steps("tool_called")]
    assert [(it["tool_name"], it["success"], it.get("status")) for it in calls] == [
        ("write", True, None),
        ("edit", True, None),
        ("bash", False, None),
        ("bash", False, "denied"),
        ("task", True, None),
        ("read", True, None),
        ("bash", False, "denied"),
    ]

    exported = opencode.run("export", session)
    for text in [exported.stderr + exported.stdout, printed]:
        (machine.home / "saved.json").write_text(text)
        assert machine.import_all(machine.home / "saved.json") == metrics
    machine.check_discovery("opencode")
    machine.check_questions("a.txt")


def test_a_running_client_is_followed_through_a_revert_a_compaction_and_a_fork(machine, opencode):
    project = machine.project
    machine.play()
    with opencode.serving() as post:

        def say(session, text):
            return post(f"/session/{session}/message", parts=[{"type": "text", "text": text}])

        session = post("/session")["id"]
        say(session, "first")
        post(f"/session/{session}/shell", agent="build", command="uname")
        undone = say(session, "second")["info"]["parentID"]
        machine.import_all(opencode.database)
        post(f"/session/{session}/revert", messageID=undone)
        say(session, "instead")
        post(f"/session/{session}/summarize", providerID="local", modelID="scripted")
        assert machine.import_all(opencode.database)["checkpoints"] == 1
        rewinds = [it["data"].get("rewind") for it in machine.steps("task_assigned")]
        assert rewinds == [None, None, True]
        contexts = [it["data"]["context_type"] for it in machine.steps("context_added")]
        assert contexts == ["shell_command", "compaction_summary"]

        fork = post(f"/session/{session}/fork")["id"]
        say(fork, "elsewhere")
        report = project.json("import", "--content", opencode.database)
    parents = {it["session_id"]: it.get("parent") for it in report["sessions"]}
    assert parents == {session: None, fork: session}
    assert tokens(project.json("metrics", "--all")) == tokens_of(len(machine.model.requests))


def test_version_2_goes_on_with_a_session_of_version_1_and_forks_it(machine, opencode):
    project = machine.project
    machine.play(call("bash", command="uname"))
    printed = opencode.run("run", "--format", "json", "begin").stdout
    session = json.loads(printed.splitlines()[0])["sessionID"]
    machine.import_all(opencode.database)

    [opencode.program, *_] = sorted(machine.package("@opencode").glob("cli-*/bin/opencode"))
    machine.play(
        call("write", path="a.txt", content="one\n"),
        call("edit", path="a.txt", oldString="one", newString="two"),
        call("shell", command="cat absent.txt"),
        call("shell", command="rm a.txt"),
        call("subagent", description="look", prompt="Read a.txt.", agent="general"),
        call("read", path="a.txt"),
        {"text": "It says two."},
        call("execute", code="throw new Error('no')"),
    )
    # Without --standalone it would leave a service running.
    again = ["run", "--standalone", "--session", session]
    printed = opencode.run(*again, "--format", "json", "again").stdout
    metrics = machine.import_all(opencode.database)
    assert tokens(metrics) == tokens_of(len(machine.model.requests))
    assert metrics["agents"]["succeeded"] == 1
    calls = [it["data"] for it in machine.steps("tool_called")]
    assert [(it["tool_name"], it["success"], it.get("decided_by")) for it in calls] == [
        ("bash", True, None),
        ("write", True, None),
        ("edit", True, None),
        ("shell", False, None),
        ("shell", False, "rule"),
        ("subagent", True, None),
        ("read", True, None),
        ("execute", False, None),
    ]
    for text in [opencode.run("session", "export", "--standalone", session).stdout, printed]:
        (machine.home / "saved.json").write_text(text)
        assert machine.import_all(machine.home / "saved.json") == metrics
    machine.check_discovery("opencode")
    machine.check_questions("a.txt")

    opencode.run(*again, "--fork", "elsewhere")
    report = project.json("import", "--content", opencode.database)
    assert report["problems"] == []
    assert {it.get("parent") for it in report["sessions"]} == {None, session}
    assert tokens(project.json("metrics", "--all")) == tokens_of(len(machine.model.requests))
