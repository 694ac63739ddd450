"""Makes Claude Code sessions that are like the public ones of entireio/cli in sizes and repetition.

The shares and the medians below were counted in those. The text is the standard library's. What
repeats is what repeats there: an agent keeps to a few files, and each edit records its whole file.
"""

import base64
import json
import math
import random
import sysconfig
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workloads import timestamp

Json = dict[str, Any]
# A call's tool, its input, what the model is shown, and what the client records beside that.
Call = tuple[str, Json, str, Json]

PROJECT = "/home/dev/work/shop"
COMMANDS = (
    "git diff {path} | head -{count}",
    "git log --oneline -{count} -- {path}",
    'python -m pytest {path} -k "{word}" -x 2>&1 | tail -{count}',
    "cd {project} && ruff format {path} && ruff check {path} && python -m pytest -q -k {word}",
    'grep -rn "{word}" {project}/src --include="*.py" | head -{count}',
    "git add {path} && git commit -m \"$(cat <<'EOF'\n{prose}\nEOF\n)\"",
)


class Project:
    """The files that the sessions work on. Edits last from one session to the next."""

    def __init__(self) -> None:
        library = Path(sysconfig.get_path("stdlib"))
        sources = sorted(library.glob("*.py")) + sorted(library.glob("[a-e]*/*.py"))
        texts = (path.read_text(errors="replace") for path in sources)
        self.files = {
            f"{PROJECT}/src/{path.parent.name}/{path.name}": text.splitlines(keepends=True)
            for path, text in zip(sources, texts, strict=True)
            if 2_000 < len(text) < 75_000
        }
        self.paths = list(self.files)
        self.lines = [line for lines in self.files.values() for line in lines]
        comments = (line.strip(" #\n") for line in self.lines if line.lstrip().startswith("# "))
        self.prose = " ".join(comments)
        self.words = sorted({word for word in self.prose.split() if word.isalpha()})


class Session:
    """Makes the records of one session."""

    def __init__(self, project: Project, chance: random.Random) -> None:
        self.project, self.chance = project, chance
        self.id = self.new_id()
        self.parent: str | None = None
        self.count = 0
        self.open_files = chance.sample(project.paths, 6)

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def size(self, median: int, mean: int) -> int:
        spread = math.sqrt(2 * math.log(mean / median))
        return min(int(self.chance.lognormvariate(math.log(median), spread)), 30_000) + 1

    def prose(self, median: int, mean: int) -> str:
        start = self.chance.randrange(len(self.project.prose))
        return self.project.prose[start : start + self.size(median, mean)] or "Done."

    def code(self, median: int, mean: int) -> list[str]:
        start = self.chance.randrange(len(self.project.lines))
        return self.project.lines[start : start + self.size(median, mean) // 38 + 1]

    def path(self) -> str:
        if self.chance.random() < 0.08:
            self.open_files[self.chance.randrange(6)] = self.chance.choice(self.project.paths)
        return self.open_files[min(int(self.chance.expovariate(0.6)), 5)]

    def bash(self) -> Call:
        command = self.chance.choice(COMMANDS).format(
            path=self.path(),
            project=PROJECT,
            count=self.chance.randrange(5, 60),
            word=self.chance.choice(self.project.words),
            prose=self.prose(150, 250),
        )
        output = "".join(self.code(370, 1400))
        recorded = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        return "Bash", {"command": command, "description": self.prose(25, 30)}, output, recorded

    def read(self) -> Call:
        path = self.path()
        lines = self.project.files[path]
        count = self.size(2200, 7000) // 38 + 1
        start = self.chance.randrange(max(len(lines) - count, 1))
        part = lines[start : start + count]
        file = {"filePath": path, "content": "".join(part), "numLines": len(part)}
        file |= {"startLine": start + 1, "totalLines": len(lines)}
        asked = {"file_path": path, "offset": start + 1, "limit": count}
        shown = "".join(f"{number:6}→{line}" for number, line in enumerate(part, start + 1))
        return "Read", asked, shown, {"type": "text", "file": file}

    def edit(self) -> Call:
        path = self.path()
        lines = self.project.files[path]
        before, new = "".join(lines), self.code(400, 650)
        start = self.chance.randrange(max(len(lines) - len(new), 1))
        old = lines[start : start + len(new)]
        lines[start : start + len(new)] = new
        old_text, new_text = "".join(old), "".join(new)
        hunk = {"oldStart": start + 1, "oldLines": len(old), "newStart": start + 1}
        changed = ["-" + line.rstrip("\n") for line in old] + ["+" + it.rstrip("\n") for it in new]
        recorded = {
            "filePath": path,
            "oldString": old_text,
            "newString": new_text,
            "originalFile": before,
            "structuredPatch": [hunk | {"newLines": len(new), "lines": changed}],
            "userModified": False,
            "replaceAll": False,
        }
        asked = {"file_path": path, "old_string": old_text, "new_string": new_text}
        return "Edit", asked, f"The file {path} has been updated successfully.", recorded

    def grep(self) -> Call:
        found = enumerate(self.code(200, 750), self.chance.randrange(900))
        path = self.path().removeprefix(PROJECT + "/")
        output = "".join(f"{path}:{number}:{line}" for number, line in found)
        asked = {"pattern": self.chance.choice(self.project.words), "path": PROJECT + "/src"}
        return "Grep", asked, output, {"mode": "content", "filenames": [], "content": output}

    def write(self) -> Call:
        path = f"{PROJECT}/src/new/{self.chance.choice(self.project.words)}_{self.count}.py"
        text = "".join(self.code(4800, 6400))
        recorded = {"type": "create", "filePath": path, "content": text, "structuredPatch": []}
        shown = f"File created successfully at: {path}"
        return "Write", {"file_path": path, "content": text}, shown, recorded

    def record(self, kind: str, **fields: object) -> Json:
        self.count += 1
        place = {"cwd": PROJECT, "sessionId": self.id, "version": "2.1.17", "gitBranch": "main"}
        record = {"parentUuid": self.parent, "isSidechain": False, "userType": "external"} | place
        self.parent = self.new_id()
        stamp = {"uuid": self.parent, "timestamp": timestamp(self.count * 30)}
        return record | {"type": kind} | fields | stamp

    def response(self, blocks: list[Json]) -> Iterator[Json]:
        """One record for each block, as the client writes them."""
        written = self.chance.randrange(4000)
        usage = {
            "input_tokens": self.chance.randrange(12),
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": self.chance.randrange(20_000, 150_000),
            "cache_creation": {
                "ephemeral_5m_input_tokens": written,
                "ephemeral_1h_input_tokens": 0,
            },
            "output_tokens": self.chance.randrange(900),
            "service_tier": "standard",
        }
        name = self.chance.randbytes(12).hex()
        message = {"model": "claude-sonnet-4-5", "id": f"msg_{name}", "role": "assistant"}
        for block in blocks:
            body = message | {"content": [block], "stop_reason": None, "usage": usage}
            yield self.record("assistant", message=body, requestId=f"req_{name}")

    def turn(self) -> Iterator[Json]:
        """The records of one call, with what is said and reported around it."""
        chance = self.chance
        if chance.random() < 0.11 or self.count == 0:
            yield self.record("user", message={"role": "user", "content": self.prose(100, 840)})
        tools = (self.bash, self.read, self.edit, self.grep, self.write)
        name, asked, shown, recorded = chance.choices(tools, (32, 30, 21, 16, 1.2))[0]()
        call_id = "toolu_" + chance.randbytes(12).hex()
        blocks: list[Json] = []
        if chance.random() < 0.55:
            thought = self.prose(150, 450)
            signature = base64.b64encode(chance.randbytes(200 + len(thought))).decode()
            blocks.append({"type": "thinking", "thinking": thought, "signature": signature})
        if chance.random() < 0.45:
            blocks.append({"type": "text", "text": self.prose(100, 290)})
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": asked})
        yield from self.response(blocks)
        for seconds in range(int(chance.expovariate(0.25)) if name == "Bash" else 0):
            data = {"type": "bash_progress", "output": shown[:150], "fullOutput": shown[:150]}
            data |= {"elapsedTimeSeconds": str(seconds)}
            yield self.record("progress", data=data, parentToolUseID=call_id)
        result = {"tool_use_id": call_id, "type": "tool_result", "content": shown}
        message = {"role": "user", "content": [result]}
        yield self.record("user", message=message, toolUseResult=recorded)

    def save(self, folder: Path, calls: int) -> Path:
        path = folder / f"{self.id}.jsonl"
        with path.open("w") as file:
            for _ in range(calls):
                for record in self.turn():
                    file.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")
        return path


def write_sessions(folder: Path, count: int) -> list[Path]:
    """Sessions of one project, of which the median has about 60 calls."""
    folder.mkdir(parents=True)
    project, chance = Project(), random.Random(1)
    calls = (min(int(chance.gammavariate(1.2, 70)), 300) + 1 for _ in range(count))
    return [Session(project, chance).save(folder, each) for each in calls]


def write_long_session(folder: Path, calls: int) -> Path:
    folder.mkdir(parents=True)
    return Session(Project(), random.Random(2)).save(folder, calls)
