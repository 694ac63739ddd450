//! Cursor's agent transcripts, as lines and as text.

use serde_json::{Value, json};

use super::{check_growth, jsonl};
use crate::testing::Scratch;

const LINES: &str = include_str!("../../../tests/fixtures/seeds/imports/cursor.jsonl");
const TEXT: &str = include_str!("../../../tests/fixtures/seeds/imports/cursor.txt");
const TRANSCRIPT: &str = "my-app/agent-transcripts/s/s.jsonl";

fn message(role: &str, block: Value) -> Value {
    json!({ "role": role, "message": { "content": [block] } })
}

fn user(text: &str) -> Value {
    let text = format!("<user_query>\n{text}\n</user_query>");
    message("user", json!({ "type": "text", "text": text }))
}

fn answer(text: &str) -> Value {
    message("assistant", json!({ "type": "text", "text": text }))
}

fn task(prompt: &str) -> Value {
    message(
        "assistant",
        json!({ "type": "tool_use", "name": "Task", "input": { "prompt": prompt } }),
    )
}

#[test]
fn lines_claim_no_outcome_and_no_tokens() {
    let scratch = Scratch::new();
    scratch.import(scratch.input(TRANSCRIPT, LINES));
    let expected = "\
m1 task_assigned <
m2 llm_called < m1
call:m2.1 StrReplace Other < m2
call:m2.2 Shell Other < m2 call:m2.1
m3 llm_called < call:m2.1 call:m2.2
call:m3.1 ApplyPatch Other < m3
m4 llm_called < call:m3.1
m5 context_added < m4
end:m5 context_added < m5
";
    assert_eq!(scratch.outline("s"), expected);
    let totals = scratch.totals();
    assert_eq!([&totals["llm_calls"], &totals["tokens"]["input"]], [&Value::Null; 2]);
    assert_eq!(scratch.fields("s", "success"), json!([]));
    assert_eq!(scratch.texts("s", "prompt"), ["Fix it."]);
    assert_eq!(scratch.texts("s", "context"), ["<attached_files>b</attached_files>"]);
    assert_eq!(scratch.texts("s", "text")[..2], ["Fixing.", "Fixed."]);
    assert_eq!(scratch.texts("s", "folder"), ["/my/app"]);
    assert_eq!(scratch.texts("s", "path").last().unwrap(), "/my/app/b.txt");
    assert_eq!(scratch.fields("s", "context_type"), json!(["notification", "interruption"]));
    let events = scratch.events("s");
    let prompt = events.iter().find(|event| event["event"] == "task_assigned").unwrap();
    assert_eq!(prompt["timestamp"], super::time(0));
    check_growth("t", LINES);
}

#[test]
fn text_is_parted_only_at_its_own_headings() {
    for text in [TEXT.to_owned(), TEXT.replace('\n', "\r\n"), TEXT.replacen(':', ": ", 1)] {
        let scratch = Scratch::new();
        scratch.import(scratch.input("s.txt", text));
        let expected = "\
m1 task_assigned <
m2 llm_called < m1
call:m2.1 Read Other < m2
call:m2.2 Write Other < m2
m3 llm_called < call:m2.1 call:m2.2
call:m3.1 ApplyPatch Other < m3
m4 llm_called < call:m3.1
";
        assert_eq!(scratch.outline("s"), expected);
        assert_eq!(scratch.texts("s", "prompt"), ["Why does this fail?\n\nassistant:\npasted"]);
        assert_eq!(scratch.texts("s", "thinking"), ["Read first."]);
        assert_eq!(scratch.texts("s", "path").last().unwrap(), "/my/app/a.txt");
        let input: Value = serde_json::from_str(&scratch.texts("s", "input")[1]).unwrap();
        assert_eq!(input["contents"], "db:\n  name: x\n\nuser:\n  name: y");
    }
}

#[test]
fn an_edited_prompt_is_a_rewind_and_a_deleted_end_of_turn_is_none() {
    let scratch = Scratch::new();
    let failure = json!({ "type": "turn_ended", "status": "error", "error": "no" });
    for end in [vec![failure], vec![user("b"), answer("B")], vec![user("c"), answer("C")]] {
        let lines = [vec![user("a"), answer("A")], end].concat();
        scratch.import(scratch.input(TRANSCRIPT, jsonl(&lines)));
        assert_eq!(scratch.import_all().sessions[0].new_events, 0);
    }
    let expected = "\
m1 task_assigned <
m2 llm_called < m1
end:m2 error_occurred < m2
m3 task_assigned < m2 end:m2
m4 llm_called < m3
m3@2 task_assigned < m2
m4@2 llm_called < m3@2
";
    assert_eq!(scratch.outline("s"), expected);
    assert_eq!(scratch.fields("s", "rewind"), json!([true]));
}

#[test]
fn a_subagent_is_found_by_its_prompt() {
    let scratch = Scratch::new();
    let subagent = jsonl(&[user("look"), answer("seen"), user("again"), answer("same")]);
    scratch.input("my-app/agent-transcripts/s/subagents/sub.jsonl", subagent);
    let lines = [user("a"), task("look"), task("again"), task("lost"), answer("A")];
    scratch.import(scratch.input(TRANSCRIPT, jsonl(&lines)));
    let expected = "\
m1 task_assigned <
m2 llm_called < m1
call:m2.1 Task Other < m2
call:m2.1:agent agent_spawned < call:m2.1
sub/m1 task_assigned < call:m2.1:agent
sub/m2 llm_called < sub/m1
call:m2.1:returned result_received < sub/m2
m3 llm_called < call:m2.1 call:m2.1:returned
call:m3.1 Task Other < m3
sub/m3 task_assigned < call:m2.1:returned call:m3.1
sub/m4 llm_called < sub/m3
call:m3.1:returned result_received < sub/m4
m4 llm_called < call:m3.1 call:m3.1:returned
call:m4.1 Task Other < m4
call:m4.1:agent agent_spawned < call:m4.1
call:m4.1:returned result_received < call:m4.1:agent
m5 llm_called < call:m4.1 call:m4.1:returned
";
    assert_eq!(scratch.outline("s"), expected);
    assert_eq!(scratch.gaps("s"), ["subagent_not_found m4.1"]);
    // A rewind leaves the subagent's file behind.
    scratch.import(scratch.input(TRANSCRIPT, jsonl(&[user("b")])));
    assert_eq!(scratch.texts("s", "prompt"), ["a", "look", "again", "b"]);
}

#[test]
fn copies_of_one_name_stay_apart_and_unknown_records_are_kept() {
    let scratch = Scratch::new();
    scratch.input("1/full.jsonl", jsonl(&[user("a"), json!({ "type": "mode" })]));
    scratch
        .input("2/full.jsonl", jsonl(&[user("b"), message("assistant", json!({ "type": "x" }))]));
    let report = scratch.import_all();
    assert_eq!((report.sessions.len(), report.unknown_records.len()), (2, 2));
    assert_eq!(scratch.gaps("full"), ["record_not_understood mode"]);
}

#[test]
fn text_gives_what_was_written_with_its_last_line_end() {
    let scratch = Scratch::new();
    let write = "[Tool call] Write\n  path: /a\n  contents: x\n\n";
    let edit = "[Tool call] StrReplace\n  path: /a\n  old_string: x\n\n  new_string: y\n  replace_all: true\n";
    let calls = format!("{write}{edit}{write}\n[Tool result] Write");
    scratch.import(
        scratch
            .input("s.txt", format!("user:\n<user_query>Go</user_query>\n\nassistant:\n{calls}")),
    );
    let inputs = scratch.texts("s", "input_normalized");
    let inputs: Vec<Value> = inputs.iter().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!([&inputs[0]["content"], &inputs[2]["content"]], ["x\n", "x\n"]);
    let edit =
        json!({ "old_string": "x\n", "new_string": "y", "replace_all": true, "literal": true });
    assert_eq!(inputs[1]["edits"], json!([edit]));
}
