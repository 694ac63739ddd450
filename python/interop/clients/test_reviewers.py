"""Codex and Claude Code as reviewer and repairer."""

import json

import pytest

from agents import CLEAN, capture, states
from model import texts

NO_REQUESTS = {
    "expand_helper_prefixes": [],
    "inspect_artifacts": [],
    "fetch_nodes": [],
    "walk_edges": [],
}
each_client = pytest.mark.parametrize("client", ["codex", "claude"])


def receipt(request):
    text = next(it for it in texts(request) if '"allowed_evidence_refs":' in it)
    package = json.loads(text[text.index('{"allowed_evidence_refs"') :])
    if "repair" in package:
        return NO_REQUESTS | {
            "replacement_source": CLEAN,
            "change_summary": "keep refunds",
            "suspect_node_refs": [],
        }
    nodes, units = {it["node_ref"]: it for it in package["captured_nodes"]}, []
    for unit, visible in package["visible_evidence_by_unit"].items():
        [node] = visible["nodes"]
        decision = "failed" if "wrong" in nodes[node]["code"]["untrusted"] else "trusted"
        units.append(
            {
                "unit_id": unit,
                "decision": decision,
                "reasoning": "scripted",
                "criteria": [],
                "evidence_refs": [node],
                "suspect_node_refs": [],
            }
        )
    return NO_REQUESTS | {"units": units}


def in_its_form(request):
    if "input" in request:
        return {"text": json.dumps(receipt(request))}
    return {"tool": "StructuredOutput", "input": receipt(request)}


@each_client
def test_it_reviews_and_repairs(project, model, client):
    capture(project)
    project.write("AGENTS.md", "project instructions")
    project.write("CLAUDE.md", "project instructions")
    model.script = in_its_form
    report = project.json("review", "--reviewer", client, "--repair", "--apply")
    assert [(it["by"], it["outcome"]) for it in report["repairs"]] == [(client, "kept")]
    assert project.read("totals.json") == '{"sum": 13}'
    assert report["spent"] | {"bytes_sent": 0} == {
        "requests": 3,
        "bytes_sent": 0,
        "input_tokens": 300,
        "output_tokens": 60,
        "estimated": False,
    }
    for request in model.requests:
        sent = json.dumps(request)
        assert sent.count('allowed_evidence_refs\\":') == 1 and "project instructions" not in sent
        assert "walk_edges" in json.dumps(request.get("text") or request["tools"])
        assert not any(tool in sent for tool in ("# `exec_command`", '"Bash"', '"Read"'))


@each_client
@pytest.mark.parametrize(
    "reply",
    [
        {"text": "It is all trusted."},
        {"status": 400},
        {"tool": "StructuredOutput", "input": {"units": 1}},
    ],
    ids=["prose", "error", "misfit"],
)
def test_what_is_no_receipt_trusts_nothing(project, model, client, reply):
    capture(
        project, checks="reviewer = { retries = 0, timeout = '60s' }\nlimits.receipt_retries = 0"
    )
    model.script = lambda request: (
        {"text": "{}"} if client == "codex" and len(model.requests) > 1 else reply
    )
    report = project.json("review", "--reviewer", client, code=1)
    assert set(states(report).values()) == {"unreviewed"}
    assert ("scripted error" if "status" in reply else "gave no valid answer") in report[
        "problems"
    ][0]
