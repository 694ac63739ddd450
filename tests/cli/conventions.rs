//! What every command does alike: its help, its errors, its filters and its exit codes.

use std::fs;

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, project_file};

/// Commands that have `-s` and `--json`, and need a session. `load` is a step of [`pipeline`].
///
/// `replay` prints an object for each event, and so is asked for one.
const ON_SESSIONS: [&str; 23] = [
    "archive",
    "audit",
    "blame notes.txt",
    "cat load",
    "changes",
    "checkpoint --key acme.key",
    "context",
    "cost",
    "diagnose",
    "erase load --dry-run",
    "fork load --force",
    "graph",
    "hold --by ann --reason case",
    "judge load trusted",
    "metrics",
    "prove load",
    "push remote",
    "replay --until job@0",
    "search load",
    "show load",
    "status",
    "verify",
    "why load",
];

/// A sandbox with a key and a file, and no session.
fn empty() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.ok("key new acme");
    fs::write(sandbox.path("notes.txt"), "mine\n").unwrap();
    sandbox
}

fn pipeline() -> Sandbox {
    let sandbox = empty();
    sandbox.ok(&format!("append -s job '{}'", project_file("examples/pipeline.jsonl")));
    sandbox
}

/// The exit code, stdout and stderr of `line`.
fn outcome(sandbox: &Sandbox, line: &str) -> (i32, String, String) {
    let output = sandbox.call(line, b"");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Requires that `line` is refused with `message` and a hint, and in the same way with `--json`.
fn assert_refused(sandbox: &Sandbox, line: &str, message: &str) {
    let refusal = outcome(sandbox, line);
    let (code, stdout, stderr) = &refusal;
    assert_eq!((*code, stdout.as_str()), (1, ""), "{line}: {stderr}");
    assert!(stderr.starts_with(&format!("error: {message}")), "{line}: {stderr}");
    assert!(stderr.contains("\nhint: "), "{line}: {stderr}");
    assert_eq!(outcome(sandbox, &format!("{line} --json")), refusal, "{line}");
}

#[test]
fn the_help_leads_with_a_few_commands() {
    let sandbox = Sandbox::new();
    assert_snapshot!(sandbox.transcript(&["-h", "--help", "judge -h"]));
    assert_eq!(outcome(&sandbox, ""), (2, String::new(), sandbox.ok("-h")));
}

#[test]
fn a_slip_in_usage_names_a_way_forward() {
    assert_snapshot!(pipeline().transcript(&[
        "log",
        "init",
        "status job",
        "search --force",
        "export parquet",
        "remove --older-than 2026-01-31 --dry-run",
        "proxy --listen 0.0.0.0:80",
        "fork load --run --json",
        "metrics -s job --since 7d",
        "cost --project ./nowhere",
        "drive nowhere.toml",
    ]));
}

#[test]
fn every_answer_in_json_is_one_object() {
    let sandbox = pipeline();
    let of_store =
        ["sessions", "metrics --all", "diagnose --all", "remove --list", "erase --finish"];
    let of_session = ON_SESSIONS.map(|line| format!("{line} -s job"));
    for line in of_session.iter().map(String::as_str).chain(of_store) {
        assert!(sandbox.json(line).is_object(), "{line}");
    }
}

#[test]
fn keys_checkpoints_and_proofs_in_json_hold_their_text() {
    let sandbox = pipeline();
    let key = sandbox.json("key new other");
    assert_eq!(
        key,
        json!({ "public_key": sandbox.ok("key show other.key").trim(), "path": "other.key" })
    );
    assert_eq!(sandbox.json("key show other.key"), key);
    for line in ["checkpoint --key other.key", "prove load"] {
        let answer = sandbox.json(line);
        assert_eq!(
            (&answer["session_id"], &answer["text"]),
            (&json!("job"), &json!(sandbox.ok(line)))
        );
    }
    assert_eq!(sandbox.json("hold --by ann --reason case")["held"], true);
    assert_eq!(sandbox.json("hold --release --by ann --reason over")["held"], false);
}

#[test]
fn a_missing_store_session_or_step_is_refused_alike() {
    let (empty, pipeline) = (empty(), pipeline());
    for line in ON_SESSIONS {
        assert_refused(&empty, line, "there are no sessions in");
        assert_refused(&empty, &format!("{line} --store none"), "there are no sessions in none");
        assert_refused(&pipeline, &format!("{line} -s jbo"), "there is no session jbo");
        if line.contains(" load") && !line.starts_with("search") {
            let line = line.replace(" load", " laod");
            assert_refused(&pipeline, &line, "nothing in session job is called `laod`");
        }
    }
    assert_refused(&pipeline, "sessions -s jbo", "there is no session jbo");
    assert!(!empty.path("none").exists());
}

#[test]
fn a_command_that_goes_through_all_sessions_notes_that_there_are_none() {
    let sandbox = Sandbox::new();
    for line in [
        "sessions",
        "metrics --all",
        "diagnose --all",
        "archive --older-than 7d",
        "remove --older-than 7d --by ann --reason age",
    ] {
        for format in ["", "--json"] {
            let (code, _, stderr) = outcome(&sandbox, &format!("{line} {format} --store none"));
            assert!(
                code == 0 && stderr.contains("note: there are no sessions"),
                "{line}: {stderr}"
            );
        }
    }
    assert!(!sandbox.path("none").exists());
}

#[test]
fn every_command_with_filters_chooses_the_same_sessions() {
    let sandbox = pipeline();
    sandbox.ok(&format!("import --content '{}'", project_file("examples/revenue/revenue.jsonl")));
    let length = |list: &Value| json!(list.as_array().unwrap().len());
    for (filter, expected) in
        [("--since 2020-01", 2), ("--client claude", 1), ("--until 2020-01", 0)]
    {
        let answer = |command: &str| sandbox.json(&format!("{command} {filter}"));
        let counts = [
            length(&answer("sessions")["sessions"]),
            answer("search load")["sessions_searched"].clone(),
            answer("audit")["sessions"].clone(),
            answer("metrics")["sessions"].clone(),
            answer("diagnose")["sessions"].clone(),
        ];
        assert_eq!(json!(counts), json!(vec![expected; 5]), "{filter}");
        assert_eq!(answer("metrics")["cost"], answer("cost")["total"], "{filter}");
    }
    for command in
        ["sessions", "search load", "audit", "blame notes.txt", "cost", "metrics", "diagnose"]
    {
        let (code, _, stderr) = outcome(&sandbox, &format!("{command} --until 2020-01"));
        assert!(code == 0 && stderr.contains("note: no session matches"), "{command}: {stderr}");
    }
    assert_eq!(outcome(&sandbox, "metrics --until 2020-01 --fail-on critical").0, 1);
    assert_eq!(length(&sandbox.json("sessions -s job")["sessions"]), 1);
}

#[test]
fn a_fork_that_is_chosen_without_its_parent_counts_only_its_own_work() {
    let sandbox = Sandbox::new();
    let call = |day: &str| {
        let data = json!({ "tool_name": "fetch" });
        json!({ "event": "tool_called", "timestamp": format!("{day}T09:00:00Z"), "data": data })
    };
    sandbox.ok_with("append -s job", &call("2026-01-05").to_string());
    sandbox.ok("fork job@0 --force --name again");
    sandbox.ok_with("append -s again", &format!("{0}\n{0}", call("2026-03-05")));
    let counts = ["--all", "--since 2026-02", "--until 2026-02"]
        .map(|flags| sandbox.json(&format!("metrics {flags}"))["tools"]["total_calls"].clone());
    assert_eq!(counts, [3, 2, 1]);
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let sandbox = pipeline();
    // Enough output to overfill the buffer, so that the pipe is found closed part of the way through.
    let step = json!({ "event": "step_captured", "data": { "name": "load" } });
    sandbox.ok_with("append -s long", &format!("{step}\n").repeat(1500));
    sandbox.ok_with("append -s damaged", &format!("{step}\n"));
    fs::write(sandbox.log("damaged"), "not an event\n").unwrap();
    for (line, expected) in [
        ("replay -s long", 0),
        ("export csv -s long", 0),
        ("status -s long --steps", 0),
        ("status -s long --steps --require-trusted load", 1),
        ("diff job long --exit-code", 1),
        ("search load --json", 1),
        ("verify", 1),
    ] {
        assert_eq!(outcome(&sandbox, line).0, expected, "{line}");
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(line).stdout(writer).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(expected), "{line}: {stderr}");
        assert!(!stderr.contains("pipe"), "{line}: {stderr}");
    }
}

#[test]
fn cost_in_json_warns_of_calls_that_are_not_in_the_sum() {
    let sandbox = Sandbox::new();
    let usage = json!({ "input": 10, "output": 5 });
    let call = json!({ "event": "llm_called", "data": { "model": "own", "usage": usage } });
    sandbox.ok_with("append -s job", &call.to_string());
    let (_, _, stderr) = outcome(&sandbox, "cost --json");
    assert_eq!(stderr, "warning: `usd` leaves out 1 unpriced call; `unpriced` says why\n");
}

const STEP: &str = r#"{"event":"tool_called","data":{"tool_name":"load"},"content":{"input":"a"}}"#;

#[test]
fn no_output_replaces_a_private_key() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s a", STEP);
    sandbox.ok("key new acme");
    let key = std::fs::read(sandbox.path("acme.key")).unwrap();
    for command in ["archive", "export report", "export csv", "view"] {
        assert_eq!(sandbox.call(&format!("{command} -o acme.key"), b"").status.code(), Some(1));
        assert_eq!(std::fs::read(sandbox.path("acme.key")).unwrap(), key, "{command}");
    }
    let mistyped = sandbox.transcript(&["verify --public-key acne.pub"]);
    assert!(mistyped.contains("there is no file acne.pub"), "{mistyped}");
}

#[test]
fn the_command_in_a_report_makes_that_report_again() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s a", STEP);
    for line in ["export report", "export report --content"] {
        let report = sandbox.ok(line);
        let command = report.lines().find(|line| line.starts_with("agentlog export report"));
        assert_eq!(sandbox.ok(&command.unwrap()["agentlog ".len()..]), report);
    }
}

#[test]
fn a_command_that_stays_in_one_session_says_how_to_find_a_hash_of_another() {
    let sandbox = Sandbox::new();
    let hash = sandbox.ok_with("append -s a", STEP);
    sandbox.ok_with("append -s b", STEP);
    for command in ["status --require-trusted", "graph --to", "replay --from"] {
        let refusal = sandbox.transcript(&[&format!("{command} {}", &hash[..12])]);
        assert!(refusal.contains("looks in every session"), "{refusal}");
    }
}

#[test]
fn the_agent_with_no_id_is_lead_or_main() {
    let sandbox = Sandbox::new();
    sandbox.ok_with("append -s a", STEP);
    for name in ["lead", "main"] {
        assert!(sandbox.ok(&format!("replay --agent {name}")).contains("load"));
    }
}
