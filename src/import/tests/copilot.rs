use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, jsonl};
use crate::testing::Scratch;

const RECENT: &str = include_str!("../../../tests/fixtures/seeds/imports/copilot-cli.jsonl");
const WITH_TOTALS: &str =
    include_str!("../../../tests/fixtures/seeds/imports/copilot-cli-totals.jsonl");

fn event(id: &str, kind: &str, data: Value) -> Value {
    json!({ "type": kind, "data": data, "id": id, "timestamp": super::time(0) })
}

fn start(session: &str) -> Value {
    event("00000000-0000-4000-8000-000000000000", "session.start", json!({ "sessionId": session }))
}

/// A prompt, and an answer that has only its output tokens.
fn exchange(name: &str) -> Vec<Value> {
    let answer = json!({ "model": "gpt-5", "content": "Done", "outputTokens": 20 });
    vec![
        event(name, "user.message", json!({ "content": name })),
        event(&format!("{name}-answer"), "assistant.message", answer),
    ]
}

/// The end of a process, in a version whose totals go on from the previous ones.
fn shutdown(id: &str, calls: u64) -> Vec<Value> {
    let usage = json!({ "inputTokens": 100 * calls, "outputTokens": 20 * calls });
    let metrics = json!({ "gpt-5": { "requests": { "count": calls }, "usage": usage } });
    vec![event(
        id,
        "session.shutdown",
        json!({ "eventsFileSizeBytes": 1, "modelMetrics": metrics }),
    )]
}

fn file(session: &str, parts: &[Vec<Value>]) -> String {
    jsonl(&[start(session)]) + &jsonl(&parts.concat())
}

/// The store's model calls, input and output.
fn counts(scratch: &Scratch) -> Value {
    let totals = scratch.totals();
    json!([totals["llm_calls"], totals["tokens"]["input"], totals["tokens"]["output"]])
}

#[test]
fn a_session_with_the_tokens_of_each_call() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("events.jsonl", RECENT));
    assert_snapshot!(scratch.outline("s"), @"
    e1 task_assigned <
    e2 context_added < e1
    e3 llm_called < e2
    call:c1:e4 create Succeeded < e3
    call:c2:e4 bash Failed < e3 call:c1:e4
    call:c3:e4 bash Failed < e3 call:c2:e4
    e10 llm_called < call:c1:e4 call:c2:e4 call:c3:e4
    call:c4:e11 task Succeeded < e10
    call:c4:e11:agent explore < call:c4:e11
    e14 task_assigned < call:c4:e11:agent
    e15 llm_called < e14
    call:c1:e16 view Succeeded < call:c1:e4 e15
    e18 result_received Succeeded < call:c1:e16
    e19 context_added < call:c4:e11 e18
    call:c5:e20 read_agent Succeeded < e10 e19
    e22 context_added < e19 call:c5:e20
    e23 context_added < e22
    e24 context_added < e23
    e25:usage llm_called < e24
    e25 checkpoint_saved < e25:usage
    e25:summary context_added < e25
    e26 context_added < e25:summary
    e27 error_occurred < e26
    ");
    assert_eq!(counts(&scratch), json!([4, 340, 80]));
    assert_eq!(scratch.fields("s", "decided_by"), json!(["person"]));
    assert_eq!(scratch.fields("s", "exit_code"), json!([2]));
    assert_eq!(scratch.texts("s", "context"), ["Be brief"]);
    assert_eq!(scratch.texts("s", "path"), ["/p/a.txt", "/p/a.txt"]);
    assert_eq!(scratch.gaps("s"), [""; 0]);
    check_growth("s", RECENT);
}

#[test]
fn older_totals_start_from_zero_and_add_what_no_message_has() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("s.jsonl", WITH_TOTALS));
    assert_snapshot!(scratch.outline("s"), @"
    e1 task_assigned <
    e2 llm_called < e1
    call:c1:e2 task Succeeded < e2
    call:c1:e2:agent task < call:c1:e2
    call:c2:e4 str_replace_editor Succeeded < call:c1:e2:agent
    call:c1:e2:returned result_received Succeeded < call:c2:e4
    e8 llm_called < call:c1:e2 call:c1:e2:returned
    e9:total1 turn_completed < e8
    e11 task_assigned < e9:total1
    e12 llm_called < e11
    e13:total1 turn_completed < e12
    ");
    assert_eq!(counts(&scratch), json!([3, 340, 80]));
    assert_eq!(scratch.fields("s", "call_count"), json!([1, 0]));
    assert_eq!(scratch.fields("s", "completed_calls"), json!([2, 1]));
    check_growth("s", WITH_TOTALS);
}

#[test]
fn totals_that_go_on_count_each_token_once() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", file("s", &[exchange("a")])));
    assert_eq!(counts(&scratch), json!([1, null, 20]));
    let text = file("s", &[exchange("a"), shutdown("x", 1), exchange("b"), shutdown("y", 2)]);
    scratch.import(scratch.input("t.jsonl", &text));
    assert_eq!(counts(&scratch), json!([2, 200, 40]));
    check_growth("s", &text);
}

#[test]
fn a_cost_is_exact_once_a_total_has_the_input_of_each_call() {
    let cost = |parts: &[Vec<Value>]| {
        let scratch = Scratch::new();
        scratch.import(scratch.input("t.jsonl", file("s", parts)));
        let cost = &json!(crate::analysis::assess_store(&scratch.store).unwrap())["cost"];
        json!([cost["calls"], cost["undercounted_calls"]])
    };
    assert_eq!(cost(&[exchange("a"), exchange("b")]), json!([2, 2]));
    assert_eq!(cost(&[exchange("a"), exchange("b"), shutdown("x", 1)]), json!([2, 1]));
    assert_eq!(cost(&[exchange("a"), exchange("b"), shutdown("x", 2)]), json!([2, 0]));
}

#[test]
fn a_rewind_deletes_events_and_their_part_of_the_totals() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", file("s", &[exchange("a"), exchange("b")])));
    let note = vec![event("note", "session.info", json!({ "infoType": "rewind" }))];
    let rewound = file("s", &[exchange("a"), note, exchange("c"), shutdown("x", 1)]);
    scratch.import(scratch.input("t.jsonl", &rewound));
    assert_snapshot!(scratch.outline("s"), @"
    a task_assigned <
    a-answer llm_called < a
    b task_assigned < a-answer
    b-answer llm_called < b
    c task_assigned < a-answer
    c-answer llm_called < c
    x:total1 turn_completed < c-answer
    ");
    assert_eq!(counts(&scratch), json!([3, 100, 60]));

    let at_once = Scratch::new();
    at_once.import(at_once.input("t.jsonl", &rewound));
    for scratch in [scratch, at_once] {
        assert_eq!(scratch.fields("s", "rewind"), json!([true]));
    }
}

#[test]
fn a_copy_of_a_session_is_a_fork() {
    let scratch = Scratch::new();
    scratch.input("a.jsonl", file("a", &[exchange("one"), shutdown("x", 1), exchange("two")]));
    let copy = [exchange("one"), shutdown("x", 1), exchange("three"), shutdown("y", 2)];
    scratch.input("b.jsonl", file("b", &copy));
    let report = scratch.import_all();
    assert_eq!(json!(report.sessions[1].parent), "a");
    assert_eq!(counts(&scratch), json!([3, 200, 60]));
}

#[test]
fn the_parts_of_one_answer_are_one_call() {
    let part = |id: &str, output: u64| {
        let data = json!({ "content": id, "apiCallId": "same", "outputTokens": output });
        event(id, "assistant.message", data)
    };
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", file("s", &[vec![part("a", 0), part("b", 20)]])));
    assert_eq!(counts(&scratch), json!([1, null, 20]));
    assert_eq!(scratch.texts("s", "text_2"), ["b"]);
}

#[test]
fn joined_files_are_taken_apart_and_unknown_events_kept() {
    let other = jsonl(&[
        event("start", "session.start", json!({ "sessionId": "other" })),
        event("new", "session.novelty", json!({})),
    ]);
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", [RECENT, &other, RECENT].concat()));
    assert_eq!(counts(&scratch), json!([4, 340, 80]));
    assert_eq!(scratch.gaps("other"), ["record_not_understood session.novelty"]);
}

#[test]
fn a_file_without_its_start_is_named_by_its_folder() {
    let scratch = Scratch::new();
    scratch.input("named/events.jsonl", jsonl(&exchange("a")));
    let of_editor = json!({ "sessionId": "editor", "vscodeVersion": "1.100.0" });
    scratch.input("editor.jsonl", jsonl(&[event("start", "session.start", of_editor)]));
    assert_eq!(scratch.import_all().sessions.len(), 1);
    assert_eq!(scratch.texts("named", "prompt"), ["a"]);
}

#[test]
fn a_prompt_is_only_what_a_person_typed() {
    let scratch = Scratch::new();
    let message = |id, data| event(id, "user.message", data);
    let messages = vec![
        message("a", json!({ "content": "Go\n\n<current_datetime>2025</current_datetime>" })),
        message("b", json!({ "content": "", "transformedContent": "Keep working." })),
        message("c", json!({ "content": "", "transformedContent": "x", "attachments": [{}] })),
    ];
    scratch.import(scratch.input("events.jsonl", file("s", &[messages])));
    assert_eq!(
        scratch.outline("s"),
        "a task_assigned <\nb context_added < a\nc task_assigned < b\n"
    );
    assert_eq!(scratch.texts("s", "prompt"), ["Go"]);
}

#[test]
fn powershell_is_not_taken_for_bash() {
    let scratch = Scratch::new();
    let call =
        json!({ "toolCallId": "c", "toolName": "powershell", "arguments": { "command": "ri a" } });
    let events = vec![event("a", "tool.execution_start", call)];
    scratch.import(scratch.input("events.jsonl", file("s", &[events])));
    assert_eq!(scratch.fields("s", "acts_as"), json!(["powershell"]));
}
