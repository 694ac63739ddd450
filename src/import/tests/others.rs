//! `codex exec --json`, traces, and what is no transcript at all.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, import_paths, jsonl, time};
use crate::testing::Scratch;

fn exec_run(command: &str, exit_code: Value, input_tokens: u32) -> String {
    let item = |phase: &str, item: Value| json!({ "type": format!("item.{phase}"), "item": item });
    jsonl(&[
        json!({ "type": "thread.started", "thread_id": "s" }),
        item(
            "completed",
            json!({ "id": "item_0", "type": "error", "message": "the same warning in every run" }),
        ),
        item(
            "started",
            json!({ "id": "item_1", "type": "command_execution", "command": command, "status": "in_progress" }),
        ),
        item(
            "completed",
            json!({ "id": "item_1", "type": "command_execution", "command": command, "exit_code": exit_code, "status": "completed" }),
        ),
        item(
            "completed",
            json!({ "id": "item_2", "type": "mcp_tool_call", "server": "mail", "tool": "send", "status": "declined" }),
        ),
        json!({ "type": "turn.completed", "usage": { "input_tokens": input_tokens, "cached_input_tokens": 5, "output_tokens": 1 } }),
    ])
}

#[test]
fn each_run_of_a_thread_is_kept_and_its_total_counted_once() {
    let (first, second) = (exec_run("make", 0.into(), 100), exec_run("serve", Value::Null, 250));
    let (apart, joined) = (Scratch::new(), Scratch::new());
    apart.input("1.jsonl", &first);
    apart.input("2.jsonl", &second);
    joined.input("both.jsonl", first + &second);
    for scratch in [&apart, &apart, &joined, &joined] {
        scratch.import_all();
        assert_eq!(
            (&scratch.totals()["tokens"]["input"], &scratch.totals()["llm_calls"]),
            (&json!(245), &Value::Null)
        );
    }
    assert_eq!(apart.outline("s"), joined.outline("s"));
    assert_snapshot!(apart.outline("s"), @"
    1:item_0 error_occurred <
    1:item_1 command_execution Succeeded < 1:item_0
    1:item_2 mail.send Failed < 1:item_1
    1:turn.completed#1:95-1 turn_completed < 1:item_2
    2:item_0 error_occurred < 1:turn.completed#1:95-1
    2:item_1 command_execution Other < 2:item_0
    2:item_2 mail.send Failed < 2:item_1
    2:turn.completed#1:245-1 turn_completed < 2:item_2
    ");
}

#[test]
fn a_repeated_line_does_not_make_a_stream_new() {
    let (scratch, run) = (Scratch::new(), exec_run("make", 0.into(), 9));
    scratch.input(
        "t.jsonl",
        format!("{run}{}\n", run.lines().nth(1).unwrap().replace("same", "last")),
    );
    assert_eq!([(); 2].map(|()| scratch.import_all().sessions[0].new_steps), [4, 0]);
}

#[test]
fn a_growing_stream_ends_as_one_import_would() {
    let scratch = Scratch::new();
    // A stream that has only begun makes no session.
    assert!(
        scratch
            .import(scratch.input("t.jsonl", exec_run("make", 0.into(), 9).lines().next().unwrap()))
            .sessions
            .is_empty()
    );
    check_growth("s", &exec_run("make", 1.into(), 100));
}

fn trace(events: &[(&str, Value)]) -> String {
    let line = |(second, (event, data)): (u32, &(&str, Value))| json!({ "event": event, "timestamp": time(second / 2), "session_id": "s", "data": data });
    jsonl(&(0..).zip(events).map(line).collect::<Vec<_>>())
}

fn orchestrated() -> String {
    trace(&[
        ("session_started", json!({})),
        ("decision_made", json!({ "choice": "delegate" })),
        (
            "agent_spawned",
            json!({ "agent_id": "a1", "agent_type": "coder", "parent_agent": "lead" }),
        ),
        ("agent_spawned", json!({ "agent_id": "a2", "agent_type": "tester" })),
        ("tool_called", json!({ "agent_id": "a1", "tool_name": "edit" })),
        ("tool_called", json!({ "agent_id": "a1", "tool_name": "edit" })),
        ("error_occurred", json!({ "agent": "coder" })),
        ("result_received", json!({ "agent_id": "a1", "status": "success" })),
        ("checkpoint_saved", json!({})),
        ("session_ended", json!({})),
    ])
}

#[test]
fn a_trace_links_each_agent_to_the_lead() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("events.jsonl", orchestrated()));
    let session = scratch.open("s");
    let downstream = |step| {
        session
            .graph
            .live_downstream(step)
            .iter()
            .map(|step| session.graph.name(*step))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        downstream(2),
        [
            "coder",
            "tester",
            "edit",
            "edit",
            "error_occurred",
            "result_received",
            "checkpoint_saved"
        ]
    );
    assert_eq!(downstream(6), ["error_occurred", "result_received", "checkpoint_saved"]);
    assert_eq!(downstream(4), [""; 0]);
    check_growth("s", &orchestrated());
}

#[test]
fn text_in_a_trace_is_content_and_tells_lines_apart() {
    let data = |command| json!({ "tool_name": "bash", "tool_input": { "a": command }, "note": "word ".repeat(9), "exit_code": 0, "big": 1e30 });
    let scratch = Scratch::new();
    scratch.input("one.jsonl", trace(&[("tool_called", data("one"))]));
    scratch.input("two.jsonl", trace(&[("tool_called", data("two"))]));
    scratch.import_all();
    scratch.import_all();
    assert_eq!(scratch.texts("s", "tool_input"), [r#"{"a":"one"}"#, r#"{"a":"two"}"#]);
    let fields: Vec<_> =
        scratch.events("s")[1]["data"].as_object().unwrap().keys().cloned().collect();
    assert_eq!(fields, ["exit_code", "source_ids", "tool_name"]);
}

#[test]
fn an_invalid_trace_line_is_reported_and_the_rest_imported() {
    let mut text = trace(&[
        ("tool_called", json!({})),
        ("tool_called", json!({ "success": "yes" })),
        ("session_forked", json!({})),
    ]);
    text += "{\"event\":\"x\",\"timestamp\":\"01/02/2026\"}\n{\"event\":\"x\",\"deps\":[]}\n{\"event\":\"x\",\"session_id\":\"../other\"}\n";
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.jsonl", text));
    assert_eq!(
        report.warnings.iter().map(|warning| warning.line.unwrap()).collect::<Vec<_>>(),
        [2, 3, 4, 5]
    );
    assert_eq!(
        report.sessions.iter().map(|imported| imported.new_steps).collect::<Vec<_>>(),
        [1, 1]
    );
    assert!(report.sessions[1].session_id.as_str().starts_with("other-"));
}

#[test]
fn a_session_of_that_name_from_elsewhere_is_left_alone() {
    let scratch = Scratch::new();
    let appended = scratch.append("s", &crate::testing::steps(1));
    assert_eq!(
        scratch.import(scratch.input("t.jsonl", orchestrated())).sessions[0].session_id.as_str(),
        "s.trace-events"
    );
    assert_eq!(scratch.hashes("s").unwrap(), appended);
}

#[test]
fn what_is_no_transcript_creates_nothing() {
    let scratch = Scratch::new();
    for (name, bytes, cause) in [
        ("empty.jsonl", &b""[..], "is empty"),
        ("metrics.json", b"{\n\"session_id\": \"s\"\n}", "is not a transcript in a known format"),
        ("picture.png", b"\x89PNG\r\n\0\xff", "or is cut short"),
        ("cut.zst", b"\x28\xb5\x2f\xfd\0", "cannot decompress"),
    ] {
        let report =
            import_paths(&scratch.store, &[scratch.input(name, bytes)], true, &mut drop).unwrap();
        assert!(report.failures[0].to_string().contains(cause), "{:?}", report.failures);
    }
    assert!(!scratch.store.root().exists());
    scratch.input("t.jsonl", orchestrated());
    assert_eq!(scratch.import_all().skipped_files.len(), 4);
}
