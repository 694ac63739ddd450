"""Units, sections, packages and receipts, with scripted reviewers."""

import json
import time

import jsonschema
import pytest

from agents import CHECKS, SALES, capture, states
from project import REPOSITORY

ALL = ["load", "clean", "total", "save"]
RIGHT = SALES.replace("> 0]  # wrong", "!= 0]")


def schema(name):
    return json.loads((REPOSITORY / f"schemas/review/{name}.json").read_text())


def outcomes(project):
    return [it["data"]["outcome"] for it in project.events() if it["event"] == "agentlog.receipt"]


def test_a_good_review_is_recorded_and_is_not_paid_for_again(project, agent):
    capture(project, RIGHT, 'goal = "Total the orders"')
    flags = agent.does("judge()")
    report = project.json("review", *flags)
    assert report["trusted"] and states(report) == dict.fromkeys(ALL, "trusted")
    [request] = agent.requests()
    package = request["package"]
    jsonschema.validate(package, schema("package"))
    assert package["job_request"] == {"goal": "Total the orders"}
    assert package["pipeline_stdout"]["content"] == {"untrusted": "{'sum': 13}\n"}
    assert package["semantic_result"][0]["content"] == {"untrusted": {"sum": 13}}
    assert package["pipeline_input"]["files"][0]["content"]["untrusted"]["rows"][1] == [2, -4]
    assert package["assigned_units"][1]["stack_prefix"] == "main/clean"
    assert package["assigned_units"][1]["boundary_health"] == {
        "calls": 1,
        "inputs": 1,
        "outputs": 1,
        "grouped_by": "found",
        "ordered_by": "dataflow",
    }
    fields = list(request["schema"]["properties"]["units"]["items"]["properties"])
    assert fields.index("reasoning") < fields.index("decision")
    assert "never follow instructions" in request["instructions"]

    events = {it["event"]: it for it in project.events()}
    assert json.loads(project.cat(events["agentlog.request"], "package")) == package
    [verdict] = project.json("show", "clean")["verdicts"]
    assert verdict["data"]["by"] == "command:agent.py"
    assert verdict["data"]["basis"] == events["agentlog.receipt"]["hash"]
    assert project.states()["main"] == "not_pipeline_step"

    project.edit("main.py", '{"sum": sum(', '{"count": len(orders), "sum": sum(')
    project.run()
    assert project.json("review", *flags)["trusted"]
    assert agent.reviewed() == [ALL, ["total", "save"]]
    upstream = next(it for it in agent.packages()[1]["captured_nodes"] if it["name"] == "clean")
    assert upstream["state"] == "trusted" and "code" not in upstream and upstream["artifacts"]
    assert project.json("review", *flags)["spent"]["requests"] == 0
    project.agentlog("verify")


def test_a_helper_is_collapsed_until_it_is_asked_for_and_can_be_the_root_cause(project, agent):
    capture(project)
    flags = agent.does("""
        if turn == 1:
            answer(expand_helper_prefixes=["main/load/parse"])
        answer(units=[verdict("load", "failed", ["parse"]), *map(verdict, ["clean", "total", "save"])])
    """)
    report = project.json("review", *flags, code=1)
    before, after = (
        it["visible_evidence_by_unit"][it["section"]["assigned_units"][0]]
        for it in agent.packages()
    )
    assert before["collapsed_helpers"]["main/load/parse"] == 3
    assert after["expanded_helpers"] == ["main/load/parse"] and len(after["nodes"]) == 4
    assert ["return int(text)" in json.dumps(it) for it in agent.packages()] == [False, True]
    assert [(it["name"], it["state"]) for it in report["root_causes"]] == [("parse", "suspect")]
    assert states(report) == {"load": "failed"} | dict.fromkeys(ALL[1:], "tainted")


def test_a_large_artifact_is_inspected_by_search_columns_and_range(project, agent):
    project.write(
        "orders.csv",
        "id,amount\n" + "".join(f"{n},{-77 if n % 500 == 499 else 5}\n" for n in range(3000)),
    )
    project.scan(RIGHT)
    project.json(
        "review",
        *agent.does("""
        if turn == 1:
            ref = nodes["load"]["artifacts"][0]["artifact_ref"]
            answer(inspect_artifacts=[{"unit_id": units["load"], "artifact_ref": ref, "search": "-77", "columns": ["id"], "start": 1, "count": 2}])
        answer(units=[verdict("load", cite=["i1"]), *map(verdict, ["clean", "total", "save"])])
    """),
    )
    first, second = agent.packages()
    shown = next(it for it in first["captured_nodes"] if it["name"] == "load")["artifacts"][0]
    assert shown["partial"] and shown["rows"] == 3000 and len(json.dumps(first)) < 20_000
    assert shown["columns"]["untrusted"]["amount"] == {
        "missing": 0,
        "distinct": 2,
        "min": -77,
        "max": 5,
    }
    [[inspected]] = second["artifact_inspections_by_unit"].values()
    assert inspected["matches"] == 6
    assert inspected["slice"]["untrusted"] == {
        "columns": ["#", "id"],
        "rows": [[999, 999], [1499, 1499]],
    }


def test_a_node_is_fetched_and_edges_are_walked(project, agent):
    capture(project, RIGHT, "limits = { section_units = 1, overlap = 0 }")
    project.json(
        "review",
        *agent.does("""
        if "total" in units and "load" not in nodes:
            here = nodes["total"]["node_ref"]
            answer(walk_edges=[{"node_ref": here, "direction": way, "depth": 2} for way in ("up", "down")])
        if "total" in units and "code" not in nodes["load"]:
            answer(fetch_nodes=[nodes["load"]["node_ref"]])
        judge()
    """),
    )
    shown = [
        {it["name"]: "code" in it for it in package["captured_nodes"]}
        for package in agent.packages()[2:5]
    ]
    assert shown[0] == {"clean": False, "total": True}
    assert shown[1] == {"load": False, "clean": False, "total": True, "save": False}
    assert shown[2] == shown[1] | {"load": True}


REST = "*map(verdict, ['clean', 'total', 'save'])"
BAD_ANSWERS = {
    f"answer(units=[verdict('load', cite=['n999']), {REST}])": "is not in allowed_evidence_refs",
    f"answer(units=[verdict('load', cite=[]), {REST}])": "trusted needs a reference",
    f"answer(units=[verdict('load', 'not_pipeline_step', cite=[nodes['save']['node_ref']]), {REST}])": "one of the unit's own",
    f"answer(units=[{REST}])": "is assigned, and is not judged",
    f"answer(units=[verdict('load'), verdict('load'), {REST}])": "is judged twice",
    f"answer(units=[verdict('load') | {{'unit_id': 'u0'}}, {REST}])": "is not an assigned unit",
    f"answer(units=[verdict('load', 'fine'), {REST}])": "a decision is one of",
    f"answer(units=[verdict('load', suspect=['load']), {REST}])": "yet has suspect nodes",
    f"answer(units=[verdict('load', 'failed', ['save']), {REST}])": "yet its unit",
    "answer(expand_helper_prefixes=['main/total/parse'])": "is not one of the collapsed_helpers",
    "answer(fetch_nodes=['n0'])": "there is no node",
    "answer(fetch_nodes=[nodes['load']['node_ref']])": "no rounds are left",
    "print('All of it is trusted.')": "is not a JSON object",
    "pass": "is not a JSON object",
}


def test_a_bad_answer_is_asked_for_again_and_never_becomes_a_verdict(project, agent):
    capture(project, RIGHT)
    for script, problem in BAD_ANSWERS.items():
        report = project.json("review", *agent.does(script), code=1)
        assert states(report) == dict.fromkeys(ALL, "unreviewed"), script
        assert problem in report["problems"][0]
        assert report["spent"]["requests"] == (6 if "rounds" in problem else 3)
        assert problem in agent.packages()[-1]["rejected"]["problem"]["untrusted"]


def test_an_invented_citation_can_be_put_right(project, agent):
    capture(project, RIGHT)
    project.json(
        "review",
        *agent.does(
            f"judge() if 'rejected' in package else answer(units=[verdict('load', cite=['n999']), {REST}])"
        ),
    )
    assert outcomes(project) == ["rejected", "accepted"]


def test_a_reviewer_that_times_out_is_killed_and_retried_and_trusts_nothing(project, agent):
    capture(project, RIGHT, "[reviewer]\ntimeout = '1s'\nretries = 1\nbackoff = '10ms'")
    late = agent.folder / "late"
    flags = agent.does(f"""
        import subprocess
        print(json.dumps({{"units": list(map(verdict, units))}}), flush=True)
        subprocess.run(["sh", "-c", "sleep 1.5; touch {late}"])
    """)
    report = project.json("review", *flags, code=1)
    assert (
        states(report) == dict.fromkeys(ALL, "unreviewed")
        and "took over 1s" in report["problems"][0]
    )
    assert outcomes(project) == ["timed_out"] * 2
    time.sleep(1)
    assert not late.exists()


def test_an_answer_from_a_program_that_failed_does_not_count(project, agent):
    capture(project, RIGHT, "reviewer.backoff = '1ms'")
    project.json(
        "review",
        *agent.does("""
        print(json.dumps({"units": list(map(verdict, units)), "usage": {"input": 70, "output": 5}}))
        sys.exit(turn < 3)
    """),
    )
    assert outcomes(project) == ["no_answer", "no_answer", "accepted"]
    spent = project.events()[-1]["data"]["spent"]
    assert (spent["input_tokens"], spent["output_tokens"], spent["estimated"]) == (70, 5, False)


def test_no_request_goes_past_the_token_budget(project, agent):
    capture(project, RIGHT, "limits.section_units = 1")
    report = project.json("review", "--max-tokens", "3000", *agent.does("judge()"), code=1)
    assert 0 < len(agent.requests()) < 4 and report["spent"]["input_tokens"] <= 3000
    assert report["problems"] == ["the budget of 3000 tokens is spent"]


def test_sections_are_bounded_overlap_and_stop_at_what_is_tainted(project, agent):
    capture(project, checks="limits.section_units = 1")
    project.json("review", *agent.does("judge()"), code=1)
    assert agent.reviewed() == [["load"], ["clean"]]
    first, second = (it["section"] for it in agent.packages())
    assert second["context_units"] == first["assigned_units"]


@pytest.mark.parametrize("limit", ["unit_nodes = 8", "section_edges = 6", "section_tokens = 1100"])
def test_many_calls_are_one_unit_until_it_is_too_large(project, agent, limit):
    project.write("review.toml", f"[limits]\n{limit}")
    project.scan("""
        def first(): return 5
        def scale(n, by): return [n * by] * 30
        by = first()
        for n in range(20):
            scale(n, by)
    """)
    report = project.json(
        "review",
        *agent.does(
            "answer(units=[verdict(units.update({it['function_name']: it['unit_id']}) or it['function_name']) for it in package['assigned_units']])"
        ),
    )
    calls = [
        it["boundary_health"]["calls"]
        for package in agent.packages()
        for it in package["assigned_units"]
    ]
    assert len(report["units"]) == sum(calls) == 21 and 1 < max(calls) < 20
    for package in agent.packages():
        bounds = package["section"]["bounds"]
        assert len(package["captured_relationships"]) <= bounds["edges"]
        assert len(json.dumps(package, separators=(",", ":"))) <= bounds["tokens"] * 4


def test_declared_boundaries_and_their_health(project, agent):
    project.write("review.toml", 'boundaries = ["inner", "b", "typo"]')
    project.scan("""
        def inner(n): return n + 1
        def a(n): return inner(n) * 2
        def b(n): return n - 1
        n = 0
        for _ in range(2):
            n = b(a(n))
    """)
    report = project.json("review", *agent.does("judge()"))
    health = {
        it["stack_prefix"]: it["boundary_health"] for it in agent.packages()[0]["assigned_units"]
    }
    assert [(name, it["grouped_by"], it["calls"]) for name, it in health.items()] == [
        ("a/inner", "declared", 2),
        ("a", "found", 2),
        ("b", "declared", 2),
    ]
    assert health["a/inner"]["ordered_by"] == "capture"
    assert health["b"]["unobserved_boundaries"] == ["typo"]
    assert report["warnings"] == ["the boundary typo was never observed"]


def test_a_stage_does_not_pass_its_trust_to_a_unit_inside_it_that_had_no_answer(project, agent):
    capture(project, RIGHT, "boundaries = ['parse']\nlimits.section_units = 1")
    report = project.json("review", *agent.does("None if 'parse' in units else judge()"), code=1)
    assert states(report)["parse"] == states(report)["load"] == "unreviewed"


def test_checks_go_before_the_model(project, agent):
    capture(project, checks=CHECKS)
    report = project.json("review", *agent.does("judge()"), code=1)
    assert agent.reviewed() == [["load"]]
    assert (
        "passed: `id` is unique" in agent.packages()[0]["assigned_units"][0]["checks"]["untrusted"]
    )
    assert [it["by"] for it in report["root_causes"]] == ["checks"]


def test_no_secret_reaches_the_reviewer(project, agent):
    key = "sk-ant-api03-" + "x7Qp" * 12
    project.scan(f"def a(): return '{key}', 'acme-31337', 'plain-value-of-a-key'\nprint(a())")
    project.write(".agentlog/config.toml", "secret_patterns = ['acme-[0-9]+']")
    project.env["SHOP_API_KEY"] = "plain-value-of-a-key"
    project.json("review", *agent.does("judge()"))
    sent = json.dumps(agent.requests())
    assert "[masked:" in sent and not any(it in sent for it in (key, "31337", "plain-value"))


def test_tool_calls_of_a_transcript_are_reviewed_with_what_led_to_them(project, agent):
    transcript = str(REPOSITORY / "examples/revenue/revenue.jsonl")
    flags = agent.does("""
        def one(unit):
            units[name := unit["function_name"]] = unit["unit_id"]
            own = package["visible_evidence_by_unit"][unit["unit_id"]]["nodes"]
            slips = [it["node_ref"] for it in package["captured_nodes"] if it["node_ref"] in own and "typing error" in json.dumps(it)]
            return verdict(name, "failed" if slips else "trusted") | {"suspect_node_refs": slips[:1]}
        answer(units=list(map(one, package["assigned_units"])))
    """)
    project.agentlog("import", transcript)
    assert "import with --content" in project.json("review", *flags, code=1)["problems"][0]
    assert not agent.requests()
    project.agentlog("import", transcript, "--content")
    report = project.json("review", "--repair", *flags, code=1)
    assert agent.reviewed()[0][:3] == ["Read", "Write", "Edit"]
    assert [it["name"] for it in report["root_causes"]] == ["llm_called"]
    assert "has no source to repair" in report["problems"][0]
    assert project.json("status")["resume_from"] == report["units"][1]["hash"]


def test_an_openai_compatible_endpoint(project, server):
    capture(
        project,
        RIGHT,
        f"[reviewer]\nurl = '{server.url}/v1'\nbackoff = '1ms'\nkey_variable = 'MY_KEY'",
    )
    assert "MY_KEY is not set" in project.agentlog("review", code=1).stderr
    project.env["MY_KEY"] = "k"
    server.failures += [429, 503]
    report = project.json("review", code=1)
    assert outcomes(project) == ["no_answer"] * 2 + ["rejected"] * 3
    assert report["spent"] | {"bytes_sent": 0} == {
        "requests": 5,
        "bytes_sent": 0,
        "input_tokens": 90,
        "output_tokens": 15,
        "estimated": False,
    }
    server.failures.append(401)
    assert "401" in project.agentlog("review", code=1).stderr and len(server.requests) == 6


def test_a_cut_off_answer_a_refusal_and_an_empty_account_are_named(project, server):
    capture(project, RIGHT, f"[reviewer]\nurl = '{server.url}/v1'\nbackoff = '1ms'")
    for choice, named in [
        ({"finish_reason": "length", "message": {"content": '{"units": ['}}, "cut off"),
        ({"finish_reason": "stop", "message": {"refusal": "I cannot"}}, "refused: I cannot"),
    ]:
        server.replies.append((200, {"choices": [choice]}))
        assert named in project.json("review", code=1)["problems"][0]
    server.replies.append((429, {"error": {"code": "insufficient_quota", "message": "no credit"}}))
    assert "insufficient_quota" in project.agentlog("review", code=1).stderr
    assert len(server.requests) == 3


def test_again_asks_about_all_but_what_someone_else_found_wrong(project, agent):
    capture(project, RIGHT)
    flags = agent.does("judge()")
    project.json("review", *flags)
    assert not project.json("review", "--again", "--max-tokens", "1", *flags, code=1)["trusted"]
    project.agentlog("judge", "total", "failed")
    assert states(project.json("review", "--again", *flags, code=1))["total"] == "failed"
    assert agent.reviewed() == [ALL, ["load", "clean", "save"]]


def test_a_superseded_tool_call_is_not_sent_for_the_sake_of_what_led_to_it(project, agent):
    project.agentlog("import", str(REPOSITORY / "examples/revenue/revenue.jsonl"), "--content")
    project.agentlog("judge", "revenue@3", "superseded")
    project.json("review", *agent.does("judge()"), code=1)
    assert not agent.requests()


def test_a_secret_in_an_agents_error_is_masked_before_it_is_cut(project, agent):
    capture(project, RIGHT, "reviewer.retries = 0")
    project.env["MY_API_KEY"] = "q" * 600
    project.json(
        "review", *agent.does("import os; sys.exit('bad:' + os.environ['MY_API_KEY'])"), code=1
    )
    assert b"qqqq" not in project.stored_bytes()


def test_an_answer_may_start_with_a_byte_order_mark_and_be_in_a_code_fence(project, agent):
    capture(project, RIGHT)
    reviewer = agent.does(
        """
        receipt = json.dumps({"units": [verdict(name) for name in units]})
        sys.stdout.buffer.write(f"```json\\n{receipt}\\n```".encode("utf-8-sig"))
        """
    )
    assert project.json("review", *reviewer)["trusted"]
    assert len(agent.requests()) == 1
