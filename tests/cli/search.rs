//! `agentlog search`, and the list of sessions.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::transcript::Transcript;

fn billing() -> Transcript {
    Transcript::new("billing", "/srv/shop")
        .on("2026-10-02")
        .prompt("Rename the billing\nmodule")
        .call("Read", json!({ "file_path": "src/billing.py" }), "def invoice(): ...")
        .with("gitBranch", "rename")
        .failed_shell("pytest -k \"billing\"", "Exit code 1\nFAILED test_invoice")
        .shell("git push --force origin rename", "done")
        .reply("The invoice code has its new name.")
}

fn store() -> Sandbox {
    let sandbox = Sandbox::new();
    billing().import(&sandbox, "--content");
    Transcript::new("typo", "/srv/shop-docs")
        .on("2026-09-01")
        .prompt("Fix the typo")
        .shell("grep -r invoce .", "README.md: an invoce")
        .import(&sandbox, "--content");
    sandbox
}

/// Each hit of a search, as its session, name and part.
fn hits(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let found = sandbox.json(&format!("search {arguments}"));
    let words = |hit: &Value| {
        ["session_id", "name", "part"].map(|field| hit[field].as_str().unwrap()).join(" ")
    };
    found["hits"].as_array().unwrap().iter().map(words).collect()
}

fn listed(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let list = sandbox.json(&format!("sessions {arguments}"));
    list["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["session_id"].as_str().unwrap().into())
        .collect()
}

#[test]
fn hits_are_shown_in_context_under_their_sessions() {
    insta::assert_snapshot!(store().transcript(&[
        "search invoice",
        "search -- --force",
        "search invoice --limit 1",
        "search nowhere",
        "search -e 'a('",
        "search",
        "search x --since 01/02/2026",
    ]));
}

#[test]
fn each_filter_narrows_the_hits() {
    let sandbox = store();
    let (read, test, push) = ("billing Read output", "billing Bash output", "billing Bash command");
    for (arguments, expected) in [
        ("-e 'invoi?ce' --in output", &[test, read, "typo Bash output"][..]),
        ("-e 'invoi?ce' --in output --project shop", &[test, read]),
        ("-e 'invoi?ce' --in output --until 2026-09", &["typo Bash output"]),
        ("-e 'invoi?ce' --in output --branch rename --tool read", &[read]),
        ("invoice --outcome failed", &[test]),
        ("--outcome failed", &["billing Bash command"]),
        ("-e '^git push'", &[push]),
        ("--action force_push", &[push]),
        ("rename --action delete,install", &[]),
        ("'t -k \"billing\"'", &["billing Bash command"]),
        ("shop/src/billing.py", &["billing Read path"]),
        ("FAILED --case-sensitive", &[test]),
        ("Failed --case-sensitive", &[]),
        ("invoice --client codex", &[]),
        ("invoice -s typo", &[]),
    ] {
        assert_eq!(hits(&sandbox, arguments), expected, "{arguments}");
    }
    sandbox.ok("judge Read failed -s billing");
    assert_eq!(hits(&sandbox, "invoice --state failed"), [read]);
    assert_eq!(hits(&sandbox, "invoice --state tainted --in output"), [test]);
}

#[test]
fn a_step_that_forks_share_is_found_once() {
    let sandbox = store();
    sandbox.ok("fork Read -s billing --force --name again");
    assert_eq!(hits(&sandbox, "'def invoice'"), ["billing Read output"]);
    assert_eq!(hits(&sandbox, "'def invoice' -s again"), ["again Read output"]);
}

#[test]
fn a_result_that_came_later_counts_for_its_call() {
    let sandbox = Sandbox::new();
    let call =
        sandbox.ok_with("append -s s", r#"{"event":"tool_called","data":{"tool_name":"ping"}}"#);
    assert_eq!(hits(&sandbox, "timeout"), [""; 0]);
    let data = json!({ "subject": call.trim(), "success": false });
    let result =
        json!({ "event": "step_amended", "data": data, "content": { "output": "timeout" } });
    sandbox.ok_with("append -s s", &result.to_string());
    let hit = &sandbox.json("search timeout")["hits"][0];
    assert_eq!((&hit["hash"], &hit["outcome"]), (&json!(call.trim()), &json!("failed")));
}

#[test]
fn the_index_follows_content_that_is_added_or_erased() {
    let sandbox = Sandbox::new();
    billing().import(&sandbox, "");
    let before = sandbox.json("search invoice");
    assert_eq!(before["total"], 0);
    assert!(before["not_searched"]["not_kept"].as_u64() > Some(0));

    billing().import(&sandbox, "--content");
    let whole = sandbox.json("search invoice");
    assert_eq!((&whole["total"], &whole["not_searched"]["not_kept"]), (&json!(3), &json!(0)));
    let index = sandbox.path(".agentlog/cache/content/search/billing");
    assert!(index.exists());
    assert_eq!(sandbox.json("search invoice"), whole);
    fs::write(&index, b"spoilt").unwrap();
    assert_eq!(sandbox.json("search invoice"), whole);

    sandbox.ok("erase Read output --by dpo --reason request");
    assert!(!index.exists());
    let after = sandbox.json("search invoice");
    assert_eq!((&after["total"], &after["not_searched"]["erased"]), (&json!(2), &json!(1)));
    sandbox.ok("remove -s billing --by dpo --reason request");
    assert!(!index.exists());
}

#[test]
fn an_index_does_not_hide_a_changed_log() {
    let sandbox = store();
    assert_eq!(hits(&sandbox, "invoce").len(), 1);
    let log = fs::read_to_string(sandbox.log("billing")).unwrap();
    fs::write(sandbox.log("billing"), log.replace("\"Read\"", "\"Grep\"")).unwrap();
    let output = sandbox.call("search invoce --json", b"");
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(!output.status.success());
    assert_eq!((&found["total"], found["unreadable"].as_array().unwrap().len()), (&json!(1), 1));
}

#[test]
fn sessions_are_listed_and_chosen_by_what_they_were() {
    let sandbox = store();
    let row = &sandbox.json("sessions")["sessions"][0];
    let described =
        ["title", "project", "branch", "branches", "client", "started_at"].map(|field| &row[field]);
    assert_eq!(
        json!(described),
        json!([
            "Rename the billing module",
            "/srv/shop",
            "rename",
            ["main", "rename"],
            "claude-code",
            "2026-10-02T10:00:00.000Z"
        ])
    );
    for (arguments, expected) in [
        ("--title TYPO", &["typo"][..]),
        ("--project /srv", &["billing", "typo"]),
        ("--project shop", &["billing"]),
        ("--min-cost 0.01", &["billing"]),
        ("--branch main --since 2026-10-02", &["billing"]),
        ("--client 'Claude Code' --until 2026/10/1", &["typo"]),
    ] {
        assert_eq!(listed(&sandbox, arguments), expected, "{arguments}");
    }
}

#[test]
fn a_title_is_the_given_name_or_else_what_was_first_asked() {
    let sandbox = Sandbox::new();
    let command =
        |name: &str| format!("<command-name>{name}</command-name><command-args>12</command-args>");
    let start = |id| Transcript::new(id, "/srv").prompt(&command("/clear"));
    start("a").prompt(&command("/review")).import(&sandbox, "--content");
    let title = json!({ "type": "custom-title", "customTitle": "Refunds" });
    start("b").prompt("Go on").record(title).import(&sandbox, "--content");
    Transcript::new("c", "/opt").prompt("Not kept").import(&sandbox, "");
    let list = sandbox.json("sessions");
    let titles: Vec<_> =
        list["sessions"].as_array().unwrap().iter().map(|row| &row["title"]).collect();
    assert_eq!(json!(titles), json!(["/review 12", "Refunds", null]));
    let filtered = sandbox.transcript(&["sessions --project opt"]);
    assert!(filtered.contains("left out 1 session for which"), "{filtered}");
}
