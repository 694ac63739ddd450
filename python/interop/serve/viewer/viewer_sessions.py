"""Small sessions to view."""

import itertools
import json
import os

from claude import Claude
from project import PYTHON

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected. To tell you how to proceed, the user said:\nKeep the build."
LONG_FOLDER = "/".join(["services", *["a-rather-long-folder-name"] * 8])
BEFORE = "def refund(quantity, price):\n    return quantity + price\n"

PIPELINE = """\
import json

def load():
    return [1200.5, 830.25, -410.0]

def clean(rows):
    return [abs(row) for row in rows]

def total(rows):
    with open("total.json", "w") as file:
        json.dump({"total": sum(rows)}, file)

total(clean(load()))
"""


class Transcript(Claude):
    """A transcript whose records are a minute apart, from shortly before midnight."""

    def __init__(self, project, session, day):
        super().__init__(project, session)
        self.numbers = (f"{session}-{number}" for number in itertools.count())
        self.times = (
            f"2026-03-{day + minute // 1440:02}T{minute // 60 % 24:02}:{minute % 60:02}:00Z"
            for minute in itertools.count(23 * 60 + 54)
        )

    def write(self, kind, content, message=None, **more):
        if kind == "assistant":
            usage = {"input_tokens": 100_000, "output_tokens": 1000}
            message = {"id": f"m{next(self.numbers)}", "model": "claude-sonnet-4-5", "usage": usage}
        super().write(kind, content, message, timestamp=next(self.times), **more)

    def say(self, text):
        self.write("assistant", [{"type": "text", "text": text}])

    def use(self, tool, given, output="done", details=None, is_error=False):
        id = f"call-{next(self.numbers)}"
        self.ask((id, tool, given))
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": is_error}
        self.write("user", [result], toolUseResult=details)

    def import_it(self):
        self.project.agentlog("import", str(self.transcript), "--content")


def import_refunds(project):
    agent, path = Transcript(project, "refunds", 9), str(project.folder / "refund.py")
    agent.write("user", "Mend the refunds")
    agent.say("I will **read** it first:\n\n- the `refund` function")
    edit = {"file_path": path, "old_string": "quantity + price", "new_string": "quantity * price"}
    agent.use("Edit", edit, details={"originalFile": BEFORE})
    project.write("refund.py", BEFORE.replace("+", "*"))
    agent.use("Read", {"file_path": f"{project.folder}/{LONG_FOLDER}/ledger.py"})
    agent.say("Now the tests.")
    log = "".join(f"case {number} passed\n" for number in range(3000))
    agent.use("Bash", {"command": "make test"}, f"{log}the very last line")
    agent.use("Bash", {"command": "git status"})
    agent.use("Bash", {"command": "git push origin main"})
    agent.use("Bash", {"command": "make lint"}, "Exit code 2\nno rule", is_error=True)
    agent.use(
        "Task",
        {"prompt": "Check the ledger"},
        "It is fine",
        {"agentId": "a17", "status": "completed"},
    )
    agent.use("Bash", {"command": "rm -r build"}, REFUSAL, is_error=True)
    agent.say("The refunds are right now.")
    agent.import_it()


def import_long_chat(project, turns):
    agent = Transcript(project, "chat", 1)
    for turn in range(turns):
        agent.write("user", f"Question {turn}")
        agent.use("Bash", {"command": f"echo {turn}"})
        agent.say(f"Answer {turn}")
    agent.import_it()
    return agent


def import_untimed(project):
    call = {"id": "c", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Where is my parcel?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "in transit"},
        {"role": "assistant", "content": "It is in transit."},
    ]
    project.write("parcel.json", json.dumps(messages))
    project.agentlog("import", "parcel.json", "--content")


def record_agent_with_code(project, command="python3 pipeline.py"):
    project.env["PATH"] = os.pathsep.join([os.path.dirname(PYTHON), project.env["PATH"]])
    project.agentlog("hook", "install", "claude-code", "--scan", "--content")
    agent = Claude(project)
    agent.start()
    agent.prompt("Add up the sales, and report")
    agent.write_file("source", "pipeline.py", PIPELINE)
    agent.run("run", command)
    agent.read_file("read", "total.json")
    agent.write_file("notes", "NOTES.md", "Water the plants.\n")
    agent.write_file("report", "report.md", "Sales came to 2,440.75.\n")
