"""An orchestrator finds that a subagent went wrong, and forks so as to redo only that part."""

import agentlog

ORDERS = [120, 80, -40, 60]


def fetch(session: agentlog.Session) -> agentlog.Step:
    with session.spawn("fetcher") as agent, agent.tool("query", {"table": "orders"}) as call:
        call.output = ORDERS
    assert agent.result
    return agent.result


def add_up(session: agentlog.Session, with_refunds: bool) -> tuple[agentlog.Step, int]:
    with session.spawn("analyst") as agent, agent.model("example-model", "Add these up") as call:
        total = sum(amount for amount in ORDERS if with_refunds or amount > 0)
        call.output = total
        call.tokens(input=40, output=5, estimated=True)
    return call, total


log = agentlog.Log(content=True)
with log.session("revenue", task="Total the orders", planned_agents=2) as session:
    session.decision("delegation", "fetch, then analyse", confidence="high")
    fetched = fetch(session)
    answer, total = add_up(session, with_refunds=False)
    session.checkpoint("report", {"total": total})

session.judge(fetched, "trusted", upstream=True)
session.judge(answer, "failed", reason="it left out a refund")
print(f"first try: {total}")

with session.fork(fetched) as fork:
    answer, total = add_up(fork, with_refunds=True)
    fork.judge(answer, "trusted", upstream=True)
print(f"{fork.id}: {total}, {fork.status().states[answer.hash]}")
