"""What `status`, `why`, `diagnose` and the audit report say is what the log supports."""

import json

from claude import Claude


def test_after_a_crash_status_names_the_step_that_raised_and_does_not_offer_it(project):
    project.scan(
        """
        def good(): return 1
        def broken(x): raise ValueError(x)
        def main(): broken(good())
        main()
        """,
        code=1,
    )
    assert project.json("status")["boundary_candidate"] == project.step("good")["hash"]
    text = project.agentlog("status").stdout
    assert f"ends in a failure, at {project.step('broken')['hash'][:12]}" in text


def test_a_file_leads_through_a_statement_to_the_step_that_failed(project):
    project.scan("""
        import pathlib
        def compute(): return 60
        x = compute()
        pathlib.Path("answer.txt").write_text(str(x))
    """)
    project.agentlog("judge", "compute", "failed")
    assert project.json("why", "answer.txt")["producer"]["path"][-1]["name"] == "compute"
    assert "answer.txt" in project.agentlog("status").stdout


def test_a_file_that_was_removed_is_not_said_to_be_produced(project):
    project.write("old.txt", "x")
    project.agentlog("hook", "install", "claude-code", "--content")
    claude = Claude(project)
    claude.prompt("tidy up")
    claude.bash("a", "rm old.txt")
    assert "old.txt was removed by" in project.agentlog("why", "old.txt").stdout
    assert len(json.loads(project.agentlog("export", "prov").stdout)["wasInvalidatedBy"]) == 1
    assert '"lifecycleStateChange":"DROP"' in project.agentlog("export", "openlineage").stdout


def test_gaps_refusals_and_rewinds_are_reported_as_such(project):
    claude = Claude(project)
    claude.write("user", "go")
    claude.ask(("a", "Bash", {"command": "git push"}))
    refusal = "The user doesn't want to proceed with this tool use."
    result = {"type": "tool_result", "tool_use_id": "a", "content": refusal, "is_error": True}
    claude.write("user", [result])
    turn = claude.parent
    claude.write("user", "then force it")
    claude.ask(("b", "Bash", {}))
    claude.parent = turn
    claude.write("user", "leave it")
    claude.write("novel", "?")
    project.agentlog("import", str(claude.transcript))

    parts = project.agentlog("export", "report").stdout.split("\n## ")[1:]
    report = dict(part.split("\n", 1) for part in parts)
    assert "No step reported a failure" in report["What failed"]
    assert "permission for Bash" in report["What was refused"]
    assert "was rewound" in report["What was repaired or forced"]
    gaps = report["Gaps in the record"]
    assert "(novel)" in gaps and "for 1 tool call, the record does not say" in gaps
    status = project.agentlog("status")
    assert "Permission for these was refused" in status.stdout and "(novel)" in status.stderr
    diagnosis = project.json("diagnose")
    assert (diagnosis["failures"], diagnosis["findings"][0]["kind"]) == (0, "refusals")
    assert "(novel)" in json.dumps(project.json("context")["open_problems"])
