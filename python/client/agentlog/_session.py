"""A store, and a session in it."""

import json
import os
import secrets
import time
from dataclasses import dataclass
from types import TracebackType
from typing import Literal

from ._binary import AgentlogError, Appender, Binary, installed
from ._recording import Agent, Step, present

Verdict = Literal["trusted", "failed", "suspect", "superseded", "not_pipeline_step"]
State = Verdict | Literal["tainted", "unreviewed", "provisional"]


@dataclass(frozen=True)
class Status:
    #: Of each live step, by hash, in log order.
    states: dict[str, State]
    root_causes: list[Step]
    #: The last trusted step before the first root cause.
    resume_from: Step | None
    #: Reasons to doubt the states, such as trust that an ancestor has withdrawn.
    warnings: list[str]


class Log:
    """A store: by default, the one that the `agentlog` command would use.

    Prompts, inputs, outputs and error messages are left out unless `content` is true.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        content: bool = False,
        binary: str | os.PathLike[str] | None = None,
    ) -> None:
        options = [] if store is None else [f"--store={os.path.abspath(store)}"]
        program = installed() if binary is None else os.fspath(binary)
        self._binary, self._keeps_content = Binary([program, *options]), content

    def session(
        self,
        id: str | None = None,
        *,
        task: str | None = None,
        complexity: str | None = None,
        planned_agents: int | None = None,
    ) -> "Session":
        """A new session, or one to go on with. `task` is a short label, and goes into the log."""
        plan = present(
            task_description=task, complexity_assessment=complexity, planned_agents=planned_agents
        )
        fresh = f"sess_{time.strftime('%Y%m%d', time.gmtime())}_{secrets.token_hex(4)}"
        return Session(self, id or fresh, plan, is_new=not id)


class Session(Agent):
    """Also its lead agent. As a context manager, it records its start, and how it ended."""

    def __init__(self, log: Log, id: str, plan: dict[str, object], is_new: bool = False) -> None:
        super().__init__(Appender(log._binary, id), log._keeps_content, None)
        self.id, self._log, self._plan, self._is_caught_up = id, log, plan, is_new

    def __enter__(self) -> "Session":
        self._append("session_started", self._plan, {})
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            return self.end()
        self.error(error, recoverable=False)
        return self.end("failed" if isinstance(error, Exception | SystemExit) else "aborted")

    def end(
        self, status: Literal["completed", "partial", "failed", "aborted"] = "completed"
    ) -> None:
        """Returns once `metrics.json` and `summary.md` are written."""
        self._append("session_ended", {"status": status}, {})
        self._appender.close()

    def judge(
        self,
        step: Step,
        verdict: Verdict,
        *,
        upstream: bool = False,
        by: str | None = None,
        reason: str | None = None,
    ) -> None:
        """With `upstream`, `trusted` also covers each step upstream that has no verdict."""
        data = present(subject=step.hash, verdict=verdict, upstream=upstream or None, by=by)
        self._append("verdict_recorded", data, {"reason": reason})

    def status(self) -> Status:
        output, remarks = self._run("status", "--steps")
        found = json.loads(output)
        return Status(
            states={it["hash"]: it["state"] for it in found["steps"]},
            root_causes=[Step(it) for it in found["root_causes"]],
            resume_from=Step(found["resume_from"]) if found["resume_from"] else None,
            warnings=[it[9:] for it in remarks.splitlines() if it.startswith("warning: ")],
        )

    def fork(
        self, boundary: Step, *, name: str | None = None, keep_trusted: bool = False
    ) -> "Session":
        """A new session that keeps the work up to `boundary`, which must be trusted."""
        options = [f"--name={name}"] * bool(name) + ["--keep-trusted"] * keep_trusted
        output, _ = self._run("fork", *options, "--", boundary.hash)
        return Session(self._log, json.loads(output)["session_id"], self._plan)

    def _run(self, command: str, *words: str) -> tuple[str, str]:
        return self._log._binary.call(command, f"--session={self.id}", "--json", *words)

    def _frontier(self) -> list[str]:
        """In a session that has steps already, the next follows the last of each agent."""
        with self._appender.lock:
            if not self._is_caught_up:
                self._follows += self._last_steps()
                self._is_caught_up = True
            return self._follows

    def _last_steps(self) -> list[str]:
        try:
            live = self.status().states
        except AgentlogError as error:
            if str(error).startswith(("there is no session", "there are no sessions")):
                return []
            raise
        events = map(json.loads, self._run("replay")[0].split("\n")[:-1])
        steps = (it for it in events if it["hash"] in live)
        return list({it.get("data", {}).get("agent_id"): it["hash"] for it in steps}.values())
