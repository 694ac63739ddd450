"""What a scripted reviewer is written with. It runs as the agent, and not in the tests' process."""

import json
import sys
from pathlib import Path

request = json.load(sys.stdin)
task, package = request["task"], request["package"]
units = {it["function_name"]: it["unit_id"] for it in package.get("assigned_units", ())}
nodes = {it["name"]: it for it in package.get("captured_nodes", ())}

log = Path(sys.argv[0]).with_name("requests.jsonl")
with log.open("a") as file:
    print(json.dumps(request), file=file)
turn = sum(json.loads(it)["task"] == task for it in log.read_text().splitlines())


def verdict(name, decision="trusted", suspect=(), cite=None):
    visible = package["visible_evidence_by_unit"].get(units[name])
    own = visible["nodes"] if visible else package["allowed_evidence_refs"]
    return {
        "unit_id": units[name],
        "decision": decision,
        "reasoning": f"{name} looks {decision}",
        "criteria": ["it does what its name says"],
        "evidence_refs": own[:1] if cite is None else cite,
        "suspect_node_refs": [nodes[it]["node_ref"] for it in suspect],
    }


def answer(**receipt):
    print(json.dumps(receipt))
    sys.exit()


def code_of(name):
    if "pipeline_source" not in package:
        return next(
            it["code"]["untrusted"]
            for it in package["captured_nodes"]
            if it["name"] == name and "code" in it
        )
    source = "".join(it["content"]["untrusted"] for it in package["pipeline_source"])
    return source.partition(f"def {name}(")[2].partition("\ndef ")[0]


def judge(**decisions):
    """A unit that is not named fails if its own code says `wrong`."""
    marked = {
        name: "failed" if "wrong" in code_of(name) else "trusted"
        for name in units
        if name not in decisions
    }
    answer(units=[verdict(name, decision) for name, decision in (marked | decisions).items()])


def replace(source):
    answer(replacement_source=source, change_summary=f"attempt {turn}")
