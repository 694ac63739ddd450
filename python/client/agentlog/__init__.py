"""Record an orchestrator's agents, judge their steps, and fork. It needs the `agentlog` command."""

from ._binary import AgentlogError
from ._recording import Agent, Call, Step
from ._session import Log, Session, State, Status, Verdict

__all__ = ["Agent", "AgentlogError", "Call", "Log", "Session", "State", "Status", "Step", "Verdict"]
