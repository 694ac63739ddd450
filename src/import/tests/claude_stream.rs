use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, jsonl};
use crate::testing::Scratch;

const RUN: &str = include_str!("../../../tests/fixtures/seeds/imports/claude-stream.jsonl");

fn init(session: &str, id: &str) -> Value {
    json!({ "type": "system", "subtype": "init", "session_id": session, "uuid": id, "tools": [], "mcp_servers": [] })
}

/// A response that took 10 tokens of input, with a placeholder for its output.
fn reply(id: &str, parent: Option<&str>, block: Value) -> Value {
    let usage = json!({ "input_tokens": 10, "output_tokens": 1 });
    let message = json!({ "id": id, "model": "claude-x", "content": [block], "usage": usage });
    json!({ "type": "assistant", "uuid": format!("{id}-record"), "parent_tool_use_id": parent, "message": message })
}

fn tokens_of(calls: u64) -> Value {
    json!({ "claude-x": { "inputTokens": 10 * calls, "outputTokens": 20 * calls } })
}

/// A run of one response, whose running totals are those of `calls` responses.
fn run(id: &str, calls: u64) -> [Value; 3] {
    let usage = json!({ "input_tokens": 10, "output_tokens": 20 });
    let result = json!({ "type": "result", "uuid": format!("{id}-result"), "usage": usage, "modelUsage": tokens_of(calls) });
    [init("s", &format!("{id}-init")), reply(id, None, json!("ok")), result]
}

fn tokens(scratch: &Scratch) -> Value {
    let tokens = &scratch.totals()["tokens"];
    json!([tokens["input"], tokens["output"]])
}

#[test]
fn a_stream_gives_steps_outcomes_and_the_totals_of_its_result() {
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.jsonl", RUN));
    assert_eq!((report.sessions[0].format, report.warning_count), ("claude-stream", 0));
    assert_snapshot!(scratch.outline("s"), @"
    u2 task_assigned <
    m1 llm_called < u2
    call:edit Edit Succeeded < m1
    m2 llm_called < call:edit
    call:task Agent Succeeded < m2
    call:task:agent Explore < call:task
    u10 task_assigned < call:task:agent
    m3 llm_called < u10
    call:test Bash Failed < m3
    call:task:returned result_received Succeeded < call:test
    u14 checkpoint_saved < call:task call:task:returned
    u15 context_added < u14
    m4 llm_called < u15
    call:push Bash Failed < m4
    u18:error error_occurred < call:push
    u18:total:claude-haiku-4-5 turn_completed < u18:error
    u18:total:claude-sonnet-4-5[1m] turn_completed < u18:total:claude-haiku-4-5
    ");
    assert_eq!(tokens(&scratch), json!([57, 103]));
    assert_eq!(scratch.fields("s", "call_count"), json!([4]));
    assert_eq!(scratch.fields("s", "exit_code"), json!([2]));
    assert_eq!(scratch.fields("s", "status"), json!(["completed", "denied"]));
    assert_eq!(scratch.fields("s", "decided_by"), json!(["rule"]));
    assert_eq!(scratch.fields("s", "context_type"), json!(["compaction_summary"]));
    assert_eq!(scratch.fields("s", "acts_as"), json!(["delegate"]));
    assert_eq!(scratch.texts("s", "before"), ["x = 1\n"]);
    assert_eq!(scratch.texts("s", "path"), ["/p/a.py"]);
}

#[test]
fn an_array_gives_the_same_as_lines() {
    let (lines, array) = (Scratch::new(), Scratch::new());
    lines.import(lines.input("t.jsonl", RUN));
    array.import(array.input("t.json", format!("[{}]", RUN.trim().replace('\n', ","))));
    assert_eq!(array.outline("s"), lines.outline("s"));
}

#[test]
fn a_stream_that_grows_counts_each_token_once() {
    let scratch = Scratch::new();
    let lines: Vec<_> = RUN.split_inclusive('\n').collect();
    let report = scratch.import(scratch.input("t.jsonl", lines[..8].concat()));
    assert!(report.warnings[0].message.contains("has no result"));
    // Only the partial messages give a final count of output, and they cover one response.
    assert_eq!(tokens(&scratch), json!([20, 20]));
    for count in 9..=lines.len() {
        scratch.import(scratch.input("t.jsonl", lines[..count].concat()));
    }
    assert_eq!(tokens(&scratch), json!([57, 103]));
    assert_eq!(scratch.fields("s", "status"), json!(["completed", "denied"]));
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
}

#[test]
fn resumed_runs_count_once_whether_or_not_their_totals_run_on() {
    for totals in [[1, 2, 3], [1, 1, 1]] {
        let runs = [0, 1, 2].map(|it| jsonl(&run(&format!("m{it}"), totals[it])));
        let (apart, together, joined) = (Scratch::new(), Scratch::new(), Scratch::new());
        for (number, text) in runs.iter().enumerate() {
            apart.import(apart.input(&format!("{number}.jsonl"), text));
            together.input(&format!("{number}.jsonl"), text);
        }
        joined.input("all.jsonl", runs.concat());
        joined.input("copy.jsonl", &runs[0]);
        for scratch in [&apart, &together, &joined] {
            scratch.import_all();
            assert_eq!(tokens(scratch), json!([30, 60]), "{totals:?}");
            assert_eq!(scratch.outline("s"), apart.outline("s"));
        }
    }
}

#[test]
fn a_fork_counts_only_what_its_result_says_is_new() {
    let scratch = Scratch::new();
    let mut records = run("m", 9);
    records[2]["model_usage_since_last_result"] = tokens_of(1);
    scratch.import(scratch.input("t.jsonl", jsonl(&records)));
    assert_eq!(tokens(&scratch), json!([10, 20]));
}

#[test]
fn a_killed_run_keeps_its_input_tokens() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&run("a", 1)[..2]) + &jsonl(&run("b", 1))));
    assert_eq!(tokens(&scratch), json!([20, 20]));
}

#[test]
fn each_session_in_a_file_is_its_own_unless_its_transcript_is_there() {
    let scratch = Scratch::new();
    let mut other = run("b", 1);
    other[0]["session_id"] = "other".into();
    scratch.input("log.jsonl", jsonl(&run("a", 1)) + &jsonl(&other));
    let prompt =
        json!({ "type": "user", "sessionId": "s", "uuid": "u", "message": { "content": "hi" } });
    scratch.input("s.jsonl", jsonl(&[prompt]));
    let report = scratch.import_all();
    let sessions: Vec<_> = report.sessions.iter().map(|it| (&it.session_id, it.format)).collect();
    assert_eq!(json!(sessions), json!([["s", "claude-code"], ["other", "claude-stream"]]));
    assert!(report.warnings[0].message.starts_with("passed over: its transcript"));
    assert_eq!(tokens(&scratch), json!([10, 20]));
}

#[test]
fn a_subagent_in_the_background_ends_at_its_notice() {
    let call = |id| json!({ "type": "tool_use", "id": id, "name": "Agent", "input": {} });
    let launched = |id: &str| {
        let content = json!([{ "type": "tool_result", "tool_use_id": id, "content": "launched" }]);
        let details = json!({ "isAsync": true, "agentId": format!("{id}-agent") });
        json!({ "type": "user", "uuid": id, "message": { "content": content }, "tool_use_result": details })
    };
    let records = [
        init("s", "i"),
        reply("m1", None, call("seen")),
        launched("seen"),
        reply("m2", None, call("unseen")),
        launched("unseen"),
        reply("sub", Some("seen"), json!("found")),
        json!({ "type": "system", "subtype": "task_notification", "uuid": "n", "task_id": "seen-agent", "status": "completed" }),
        reply("m3", None, json!("done")),
        json!({ "type": "result", "uuid": "r", "modelUsage": tokens_of(6) }),
    ];
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&records)));
    assert_snapshot!(scratch.outline("s"), @"
    m1 llm_called <
    call:seen Agent Succeeded < m1
    call:seen:agent agent_spawned < call:seen
    m2 llm_called < call:seen
    call:unseen Agent Succeeded < m2
    call:unseen:agent agent_spawned < call:unseen
    sub llm_called < call:seen:agent
    n:returned result_received Succeeded < sub
    m3 llm_called < call:unseen n:returned
    r:total:claude-x turn_completed < m3
    ");
    assert_eq!(scratch.gaps("s"), ["subagent_not_found unseen"]);
}

#[test]
fn an_api_error_counts_once_and_unknown_records_are_kept() {
    let message = json!({ "id": "e", "model": "<synthetic>", "content": "API Error: 400" });
    let text = jsonl(&[
        init("s", "i"),
        json!({ "type": "system", "subtype": "novelty" }),
        json!({ "type": "assistant", "message": message, "error": "unknown" }),
        json!({ "type": "result", "subtype": "success", "is_error": true, "modelUsage": {} }),
    ]);
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.jsonl", &text));
    assert_eq!(json!(report.unknown_records), json!({ "system/novelty": 1 }));
    assert_eq!(scratch.fields("s", "error_type"), json!(["api_error"]));
    assert_eq!(tokens(&scratch), json!([null, null]));
}

#[test]
fn a_stream_can_be_cut_anywhere() {
    let mut records = run("m", 1);
    records[1]["timestamp"] = "2026-01-04T12:00:00Z".into();
    check_growth("s", &jsonl(&records));
}

#[test]
fn an_old_result_may_have_the_tokens_of_only_the_last_response() {
    for (calls, expected) in [(1, [30, 20]), (3, [30, 60])] {
        let replies = ["a", "b", "c"].map(|id| reply(id, None, json!("ok")));
        let usage = json!({ "input_tokens": 10 * calls, "output_tokens": 20 * calls });
        let result = json!({ "type": "result", "usage": usage });
        let scratch = Scratch::new();
        let records = [&[init("s", "i")], &replies[..], &[result]].concat();
        scratch.import(scratch.input("t.jsonl", jsonl(&records)));
        assert_eq!(tokens(&scratch), json!(expected));
    }
}

#[test]
fn the_parts_of_a_response_may_share_a_uuid() {
    let part = |id| reply("m", None, json!({ "type": "tool_use", "id": id, "name": "LS" }));
    let text = jsonl(&[init("s", "i"), part("a"), part("a"), part("b"), part("c")]);
    let scratch = Scratch::new();
    scratch.input("t.jsonl", &text);
    scratch.input("copy.jsonl", &text);
    scratch.import_all();
    assert_eq!(scratch.fields("s", "tool_name"), json!(["LS", "LS", "LS"]));
    assert_eq!(tokens(&scratch), json!([10, null]));
}

#[test]
fn the_zeros_of_a_gateway_are_not_recorded() {
    let zeros = json!({ "input_tokens": 0, "output_tokens": 0 });
    let event = |event| json!({ "type": "stream_event", "event": event });
    let [start, mut reply, mut result] = run("m", 0);
    (reply["message"]["usage"], result["usage"]) = (zeros.clone(), zeros.clone());
    let first = event(json!({ "type": "message_start", "message": { "id": "m" } }));
    let last = event(json!({ "type": "message_delta", "usage": zeros }));
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&[start, first, reply, last, result])));
    assert_eq!(tokens(&scratch), json!([null, null]));
}
