//! The sessions of Cline's SDK.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::testing::Scratch;

fn message(number: u64, role: &str, content: Value) -> Value {
    json!({ "id": format!("m{number}"), "role": role, "content": content, "ts": 1767528000000 + number })
}

fn prompt(number: u64, text: &str) -> Value {
    let text = format!("<user_input mode=\"act\">{text}</user_input>");
    message(number, "user", json!([{ "type": "text", "text": text }]))
}

fn with(mut message: Value, field: &str, value: Value) -> Value {
    message[field] = value;
    message
}

fn response(number: u64, block: Value) -> Value {
    let metrics = json!({ "inputTokens": 100, "outputTokens": 20, "cacheReadTokens": 10, "cacheWriteTokens": 5 });
    let message = with(message(number, "assistant", json!([block])), "metrics", metrics);
    with(message, "modelInfo", json!({ "id": "small", "provider": "any" }))
}

fn says(number: u64, text: &str) -> Value {
    response(number, json!({ "type": "text", "text": text }))
}

fn calls(number: u64, name: &str, input: Value) -> Value {
    response(
        number,
        json!({ "type": "tool_use", "id": format!("c{number}"), "name": name, "input": input }),
    )
}

/// The result of the call in the message before.
fn returns(number: u64, content: Value) -> Value {
    let is_error = content.as_str().is_some_and(|text| text.starts_with("{\"error\""));
    let id = format!("c{}", number - 1);
    let block = json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error });
    message(number, "user", json!([block]))
}

fn save(scratch: &Scratch, id: &str, messages: &[Value]) -> PathBuf {
    let (session, name, agent) =
        id.split_once("__").map_or((id, id, "lead"), |(a, b)| (a, b, "subagent"));
    let document = json!({ "version": 1, "updated_at": "", "agent": agent, "sessionId": id, "messages": messages });
    scratch.input(&format!("{session}/{name}.messages.json"), format!("{document:#}"))
}

fn work() -> Vec<Value> {
    let created =
        json!({ "query": "edit:a", "result": "File created successfully at: a", "success": true });
    let failed = json!({ "query": "b", "result": "no", "error": "Command exited with code 3", "success": false });
    vec![
        prompt(1, "go"),
        with(message(2, "user", json!("Carry on.")), "metadata", json!({ "userRunSpan": 0 })),
        calls(3, "editor", json!({ "path": "a", "new_text": "x\n" })),
        returns(4, json!(created.to_string())),
        calls(5, "run_commands", json!({ "commands": ["a", "b"] })),
        returns(6, json!([{ "query": "a", "result": "yes", "success": true }, failed])),
        calls(7, "read_files", json!({ "files": [{ "path": "a" }] })),
        returns(8, json!(json!({ "error": "Tool \"read_files\" was denied by user" }).to_string())),
        with(
            message(9, "assistant", json!("overloaded")),
            "metadata",
            json!({ "displayRole": "error" }),
        ),
    ]
}

#[test]
fn a_session_has_its_steps_outcomes_and_tokens() {
    let scratch = Scratch::new();
    save(&scratch, "s", &work());
    let manifest = json!({ "session_id": "s", "messages_path": "elsewhere", "cwd": "/project" });
    let report = scratch.import(scratch.input("s/s.json", manifest.to_string()));
    assert_eq!(report.sessions.len(), 1);
    assert_eq!(
        scratch.outline("s"),
        "\
message:m1 task_assigned <
message:m2 context_added < message:m1
message:m3 llm_called < message:m2
call:c3 editor Succeeded < message:m3
message:m5 llm_called < call:c3
call:c5 run_commands Failed < message:m5
message:m7 llm_called < call:c5
call:c7 read_files Failed < call:c3 message:m7
message:m9 error_occurred < call:c7
"
    );
    assert_eq!(scratch.texts("s", "prompt"), ["go"]);
    assert_eq!(scratch.texts("s", "path")[0], "/project/a");
    assert_eq!(scratch.texts("s", "output")[1], "a\nyes\n\nb\nno");
    let usage = json!({ "input": 85, "output": 20, "cache_read": 10, "cache_write": 5 });
    assert_eq!(scratch.fields("s", "usage"), json!([usage, usage, usage]));
    assert_eq!(scratch.fields("s", "exit_code"), json!([3]));
    assert_eq!(scratch.fields("s", "decided_by"), json!(["person"]));
    assert_eq!(scratch.fields("s", "created_file"), json!([true]));
}

#[test]
fn a_rewritten_document_adds_only_what_is_new() {
    let (whole, grown, messages) = (Scratch::new(), Scratch::new(), work());
    whole.import(save(&whole, "s", &messages));
    for count in 0..=messages.len() {
        grown.import(save(&grown, "s", &messages[..count]));
    }
    assert_eq!(grown.outline("s"), whole.outline("s"));
    assert_eq!(grown.totals(), whole.totals());
    grown.import(save(&grown, "s", &[&messages[..4], &[prompt(20, "another way")]].concat()));
    assert_eq!(grown.fields("s", "rewind"), json!([true]));
}

#[test]
fn a_restored_session_is_a_fork_and_counts_no_token_twice() {
    let scratch = Scratch::new();
    save(&scratch, "s", &work());
    save(&scratch, "t", &[&work()[..4], &[prompt(20, "again"), says(21, "done")]].concat());
    let report = scratch.import_all();
    assert_eq!(report.sessions[1].parent.as_ref().unwrap().as_str(), "s");
    assert_eq!(scratch.totals()["tokens"]["output"], 80);
}

#[test]
fn a_subagent_is_joined_to_the_call_with_its_task() {
    let scratch = Scratch::new();
    save(&scratch, "s__kid", &[message(3, "user", json!("look")), says(4, "found")]);
    let messages = [
        prompt(1, "go"),
        calls(2, "own_reviewer", json!({ "prompt": "look" })),
        with(returns(3, json!("found")), "id", json!("m5")),
        calls(6, "spawn_agent", json!({ "task": "lost" })),
        returns(7, json!("gone")),
    ];
    scratch.import(save(&scratch, "s", &messages));
    assert_eq!(
        scratch.outline("s"),
        "\
message:m1 task_assigned <
message:m2 llm_called < message:m1
call:c2 own_reviewer Succeeded < message:m2
call:c2:agent subagent < call:c2
message:m3 task_assigned < call:c2:agent
message:m4 llm_called < message:m3
call:c2:returned result_received Succeeded < message:m4
message:m6 llm_called < call:c2 call:c2:returned
call:c6 spawn_agent Succeeded < message:m6
call:c6:agent agent_spawned < call:c6
call:c6:returned result_received Succeeded < call:c6:agent
"
    );
    assert_eq!(scratch.gaps("s"), ["subagent_not_found c6"]);
}

#[test]
fn the_tokens_of_a_whole_turn_cover_each_of_its_responses() {
    let scratch = Scratch::new();
    let first = with(says(2, "thinking"), "metrics", Value::Null);
    scratch.import(save(&scratch, "s", &[prompt(1, "go"), first, says(3, "done")]));
    assert_eq!(scratch.fields("s", "call_count"), json!([2]));
    assert_eq!(scratch.totals()["tokens"]["output"], 20);
}

#[test]
fn a_compaction_comes_from_the_file_beside_the_document() {
    let scratch = Scratch::new();
    let summary = json!({ "role": "user", "content": "", "metadata": { "summary": "in short" } });
    let state = json!({ "source_message_count": 2, "messages": [summary] });
    scratch.input("s/s.compaction.json", state.to_string());
    scratch.import(save(&scratch, "s", &[prompt(1, "go"), says(2, "long"), prompt(3, "more")]));
    assert_eq!(scratch.texts("s", "text"), ["long", "in short"]);
    assert_eq!(scratch.fields("s", "checkpoint_type"), json!(["compaction"]));
}

#[test]
fn an_unknown_block_is_kept_and_counted() {
    let scratch = Scratch::new();
    let report = scratch.import(save(&scratch, "s", &[response(1, json!({ "type": "hologram" }))]));
    assert_eq!(report.unknown_records.values().sum::<u64>(), 1);
    assert!(scratch.texts("s", "record")[0].contains("hologram"));
}
