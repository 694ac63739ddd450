"""An agent, and the steps that it records."""

import itertools
import json
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from ._binary import Appender


@dataclass
class Step:
    """A step that is in the log."""

    hash: str


@dataclass
class Call(Step):
    """A call under way. What is set on it is recorded when its block ends."""

    output: object = None
    #: Set it to False for a call that failed without raising.
    success: bool = True
    _usage: dict[str, object] | None = field(default=None, repr=False)

    def tokens(
        self,
        input: int | None = None,
        output: int | None = None,
        *,
        cache_read: int | None = None,
        cache_write: int | None = None,
        estimated: bool = False,
    ) -> None:
        """The four counts must not overlap, so `input` is without what was cached."""
        self._usage = present(
            input=input,
            output=output,
            cache_read=cache_read,
            cache_write=cache_write,
            estimated=estimated or None,
        )


def present(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def as_text(value: object) -> str:
    try:
        return value if isinstance(value, str) else json.dumps(value, default=repr)
    except (TypeError, ValueError):
        return repr(value)


def millis_since(start: float) -> float:
    return round((time.perf_counter() - start) * 1000, 1)


class Agent:
    """Each of its steps follows its previous one, and the results of the agents that it spawned."""

    def __init__(self, appender: Appender, keeps_content: bool, id: str | None) -> None:
        self._appender, self._keeps_content, self._id = appender, keeps_content, id
        self._follows: list[str] = []
        #: Its `result_received`, once its block has ended.
        self.result: Step | None = None

    def tool(
        self, name: str, input: object = None, *, uses: Iterable[Step] = ()
    ) -> AbstractContextManager[Call]:
        """Records a tool call at once, and its time and outcome when the block ends."""
        return self._call("tool_called", {"tool_name": name}, input, "output", uses)

    def model(
        self, name: str, input: object = None, *, uses: Iterable[Step] = ()
    ) -> AbstractContextManager[Call]:
        """Like `tool`, for a call to a model."""
        return self._call("llm_called", {"model": name}, input, "text", uses)

    @contextmanager
    def spawn(
        self,
        agent_type: str,
        prompt: object = None,
        *,
        model: str | None = None,
        complexity: str | None = None,
        uses: Iterable[Step] = (),
    ) -> Iterator["Agent"]:
        """Starts a subagent, whose result is recorded when the block ends."""
        child = Agent(self._appender, self._keeps_content, f"agent-{secrets.token_hex(4)}")
        child._follows = list(self._frontier())
        data = present(
            agent_type=agent_type, model=model, complexity=complexity, parent_agent=self._id
        )
        child._step("agent_spawned", data, uses, prompt=prompt)
        start, status = time.perf_counter(), "failed"
        try:
            yield child
            status = "completed"
        except BaseException as error:
            child.error(error)
            raise
        finally:
            with self._appender.lock:
                outcome = present(status=status, duration_ms=millis_since(start))
                child.result = child._step("result_received", outcome)
                self._frontier().append(child.result.hash)

    def decision(
        self,
        decision_type: str,
        choice: str | float | bool,
        *,
        confidence: str | float | None = None,
        alternatives: int | None = None,
        reasoning: str | None = None,
    ) -> Step:
        """`choice` is a short label, and goes into the log itself; `reasoning` is content."""
        data = present(
            decision_type=decision_type,
            choice=choice,
            confidence=confidence,
            alternatives_considered=alternatives,
            reasoning_length=None if reasoning is None else len(reasoning),
        )
        return self._step("decision_made", data, reasoning=reasoning)

    def checkpoint(self, checkpoint_type: str, state: object = None) -> Step:
        return self._step("checkpoint_saved", {"checkpoint_type": checkpoint_type}, state=state)

    def iteration(self, number: int, *, gaps: int | None = None) -> Step:
        return self._step("iteration_started", present(iteration_number=number, gaps_count=gaps))

    def error(self, error: BaseException, *, recoverable: bool | None = None) -> Step:
        """Its type goes into the log; its message is content."""
        data = present(error_type=type(error).__name__, recoverable=recoverable)
        return self._step("error_occurred", data, message=str(error))

    def _frontier(self) -> list[str]:
        return self._follows

    def _append(
        self, event: str, data: dict[str, object], content: dict[str, object], **more: Any
    ) -> str:
        kept = {
            name: as_text(value)
            for name, value in present(**content).items()
            if self._keeps_content
        }
        return self._appender.append(present(event=event, data=data, content=kept or None, **more))

    def _step(
        self, event: str, data: dict[str, object], uses: Iterable[Step] = (), **content: object
    ) -> Step:
        with self._appender.lock:
            deps = list(dict.fromkeys(itertools.chain(self._frontier(), (it.hash for it in uses))))
            step = Step(self._append(event, data | present(agent_id=self._id), content, deps=deps))
            self._follows = [step.hash]
            return step

    @contextmanager
    def _call(
        self, event: str, data: dict[str, object], input: object, answer: str, uses: Iterable[Step]
    ) -> Iterator[Call]:
        call = Call(self._step(event, data, uses, input=input).hash)
        start, raised = time.perf_counter(), None
        try:
            yield call
        except BaseException as error:
            raised = error
            raise
        finally:
            outcome = present(
                subject=call.hash,
                success=call.success and raised is None,
                duration_ms=millis_since(start),
                usage=call._usage,
                error_type=None if raised is None else type(raised).__name__,
            )
            message = None if raised is None else str(raised)
            self._append("step_amended", outcome, {answer: call.output, "message": message})
