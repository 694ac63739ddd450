//! Gemini CLI's chats, as lines and as documents.

use serde_json::{Value, json};

use super::{check_growth, jsonl, time};
use crate::testing::Scratch;

const LINES: &str = include_str!("../../../tests/fixtures/seeds/imports/gemini-cli.jsonl");
const DOCUMENT: &str = include_str!("../../../tests/fixtures/seeds/imports/gemini-cli.json");
const CHAT: &str = "app/chats/session-1-s.jsonl";

fn head(id: &str, kind: &str, second: u32) -> Value {
    json!({ "sessionId": id, "projectHash": "00", "startTime": time(second), "kind": kind })
}

fn user(id: &str, second: u32, text: &str) -> Value {
    json!({ "id": id, "timestamp": time(second), "type": "user", "content": [{ "text": text }] })
}

fn in_place_of_model(id: &str, text: &str) -> Value {
    json!({ "id": id, "timestamp": time(9), "type": "gemini", "content": [{ "text": text }] })
}

fn model(id: &str, second: u32, calls: &[Value]) -> Value {
    json!({
        "id": id, "timestamp": time(second), "type": "gemini", "content": "Yes.", "model": "m",
        "tokens": { "input": 10, "output": 1 }, "toolCalls": calls,
    })
}

fn call(id: &str, name: &str, arguments: Value, status: &str, output: &str) -> Value {
    json!({
        "id": id, "name": name, "args": arguments, "status": status, "timestamp": time(8),
        "result": [{ "functionResponse": { "id": id, "response": { "output": output } } }],
    })
}

fn import(records: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    scratch.import(scratch.input(CHAT, jsonl(&[&[head("s", "main", 0)], records].concat())));
    scratch
}

#[test]
fn lines_give_each_step_once() {
    let scratch = Scratch::new();
    scratch.import(scratch.input(CHAT, LINES));
    let session = "gemini-lines";
    let expected = "\
env context_added <
u1 task_assigned < env
g1 llm_called < u1
call:e replace Succeeded < g1
call:s run_shell_command Failed < g1 call:e
g2 llm_called < call:e call:s
u2 task_assigned < g2
g3 llm_called < u2
u3 task_assigned < g2
i1 context_added < u3
sum checkpoint_saved < i1
sum:summary context_added < sum
u4 task_assigned < sum:summary
x1 error_occurred < u4
";
    assert_eq!(scratch.outline(session), expected);
    let tokens = &scratch.totals()["tokens"];
    assert_eq!([&tokens["input"], &tokens["cache_read"], &tokens["output"]], [276, 30, 60]);
    assert_eq!(scratch.texts(session, "prompt"), ["Fix it.", "Undo it.", "Test it.", "Go on."]);
    assert_eq!(scratch.fields(session, "rewind"), json!([true]));
    assert_eq!(scratch.fields(session, "exit_code"), json!([2]));
    assert_eq!(scratch.texts(session, "before"), ["one\n"]);
    assert_eq!(scratch.texts(session, "folder"), ["/app"]);
    assert_eq!(scratch.gaps(session), [""; 0]);
    check_growth(session, LINES);
}

#[test]
fn a_document_gives_the_same_kinds_of_step() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.json", DOCUMENT));
    let session = "gemini-document";
    let expected = "\
u1 task_assigned <
g1 llm_called < u1
call:r read_many_files Succeeded < g1
g1/2 llm_called < call:r
call:w write_file Failed < g1/2
u2 task_assigned < call:w
g2 llm_called < u2
call:d codebase_investigator Succeeded < g2
call:d:agent agent_spawned < call:d
call:d:returned result_received Succeeded < call:d:agent
";
    assert_eq!(scratch.outline(session), expected);
    assert_eq!(scratch.totals()["llm_calls"], 2);
    assert_eq!(scratch.texts(session, "prompt"), ["Read @b.txt", "Look."]);
    assert_eq!(scratch.texts(session, "thinking"), ["Plan\nRead first."]);
    assert_eq!(scratch.texts(session, "folder"), ["/app"]);
    assert_eq!(scratch.texts(session, "path")[0], "/app/a.txt");
    assert_eq!(scratch.fields(session, "decided_by"), json!(["person"]));
    assert_eq!(scratch.gaps(session), ["subagent_not_found d"]);
}

#[test]
fn a_document_that_is_rewritten_and_then_resumed_as_lines_loses_nothing() {
    let scratch = Scratch::new();
    let start = [user("u1", 1, "a"), model("g1", 2, &[])];
    for end in
        [[user("u2", 3, "b"), model("g2", 4, &[])], [user("u3", 5, "c"), model("g3", 6, &[])]]
    {
        let mut document = head("s", "main", 0);
        document["messages"] = [&start[..], &end[..]].concat().into();
        scratch.import(scratch.input("app/chats/session-1-s.json", format!("{document:#}")));
    }
    let lines = [head("s", "main", 0), user("u1", 1, "a"), user("u4", 7, "d")];
    scratch.import(scratch.input(CHAT, jsonl(&lines)));
    let expected = "\
u1 task_assigned <
g1 llm_called < u1
u2 task_assigned < g1
g2 llm_called < u2
u3 task_assigned < g1
g3 llm_called < u3
u4 task_assigned < g3
";
    assert_eq!(scratch.outline("s"), expected);
    assert_eq!(scratch.fields("s", "rewind"), json!([true]));
}

#[test]
fn a_history_that_is_replaced_is_not_counted_again() {
    let said = [user("u1", 1, "a"), model("g1", 2, &[])];
    let copies = [user("u2", 9, "a"), in_place_of_model("g2", "Yes.")];
    let answer = in_place_of_model("ack", "Got it. Thanks for the additional context!");
    let compressed = [&[user("sum", 9, "so far"), answer], &copies[..]].concat();
    let set = |messages: &[Value]| json!({ "$set": { "messages": messages } });
    let patch = json!({ "$patch": { "removeIds": ["u1", "g1"] } });
    for (records, context_types) in [
        (vec![set(&said)], json!([])),
        (vec![set(&compressed), set(&compressed)], json!(["compaction_summary"])),
        ([&copies[..], &[set(&copies)]].concat(), json!(["restored_history"])),
        ([&copies[..], &[patch]].concat(), json!(["restored_history"])),
    ] {
        let scratch = import(&[&said[..], &records, &[user("u3", 10, "b")]].concat());
        assert_eq!(scratch.texts("s", "prompt"), ["a", "b"]);
        assert_eq!(scratch.totals()["llm_calls"], 1);
        assert_eq!(scratch.fields("s", "context_type"), context_types);
    }
}

#[test]
fn a_call_ends_as_its_text_says() {
    let old_form = "Command: x\nOutput: \nError: (none)\nExit Code: 1\nSignal: (none)\n\
                    Background PIDs: (none)\nProcess Group PGID: 7";
    let printed = "Output: a\nExit Code: 1\nProcess Group PGID: 7";
    for (status, output, shown, outcome) in [
        ("success", old_form, "", json!([[false], []])),
        ("success", printed, "a", json!([[false], []])),
        ("success", printed, "a\nExit Code: 1\n", json!([[true], []])),
        ("success", "Output: (empty)\nSignal: 9", "", json!([[false], []])),
        ("success", "Command moved to background (PID: 7).", "", json!([[], ["returned"]])),
        ("cancelled", "[Operation Cancelled] User cancelled.", "", json!([[false], ["aborted"]])),
        ("error", "Tool execution denied by policy.", "", json!([[false], ["denied"]])),
        ("error", "Tool execution blocked: no", "", json!([[false], ["denied"]])),
    ] {
        let mut call = call("c", "run_shell_command", json!({ "command": "x" }), status, output);
        call["resultDisplay"] = shown.into();
        let scratch = import(&[model("g", 1, &[call])]);
        let fields = ["success", "status"].map(|field| scratch.fields("s", field));
        assert_eq!(json!(fields), outcome, "{output}");
    }
}

#[test]
fn an_edit_that_the_client_mended_is_what_it_did() {
    let arguments = json!({ "file_path": "/a", "old_string": "a  b", "new_string": "c" });
    let mut edit = call("c", "replace", arguments, "success", "Successfully modified file");
    edit["resultDisplay"] = json!({ "originalContent": "a b\n", "newContent": "c\n" });
    let inputs = import(&[model("g", 1, &[edit])]).texts("s", crate::event::NORMALIZED_INPUT);
    let edit = &serde_json::from_str::<Value>(&inputs[0]).unwrap()["edits"][0];
    assert_eq!([&edit["old_string"], &edit["new_string"]], ["a b\n", "c\n"]);
}

#[test]
fn a_file_that_the_client_deletes_during_the_import_leaves_no_gap() {
    let scratch = import(&[user("u", 1, "Go.")]);
    let reopened = scratch.input("app/chats/session-2-s.jsonl", jsonl(&[head("s", "main", 5)]));
    let folder = reopened.parent().unwrap().to_owned();
    // Both files have been looked at by the time that the second is counted.
    let mut delete = |progress| {
        if matches!(progress, crate::import::ImportProgress::Searching { files: 1 }) {
            std::fs::remove_file(&reopened).unwrap();
        }
    };
    let report = crate::import::import_paths(&scratch.store, &[folder], true, &mut delete).unwrap();
    assert_eq!(report.failures.len(), 1);
    assert_eq!(scratch.gaps("s"), [""; 0]);
}

#[test]
fn a_subagent_starts_once_whenever_its_call_is_written() {
    let task = json!({ "agent_name": "generalist", "prompt": "look" });
    let mut ended = call("d", "invoke_agent", task.clone(), "success", "found");
    ended["agentId"] = "sub".into();
    let scheduled =
        json!({ "id": "d", "name": "invoke_agent", "args": task, "status": "scheduled" });
    let subagent = jsonl(&[head("sub", "subagent", 3), user("u", 3, "look"), model("g", 4, &[])]);
    for (early_calls, early_gaps) in [(vec![scheduled], 0), (vec![], 1)] {
        let scratch = Scratch::new();
        scratch.input("app/chats/s/sub.jsonl", &subagent);
        let mut lines = vec![head("s", "main", 0), user("u", 1, "a"), model("g", 2, &early_calls)];
        scratch.import(scratch.input(CHAT, jsonl(&lines)));
        assert_eq!(scratch.gaps("s").len(), early_gaps);
        lines.extend([model("g", 2, std::slice::from_ref(&ended)), model("g2", 9, &[])]);
        scratch.import(scratch.input(CHAT, jsonl(&lines)));
        assert_eq!(scratch.gaps("s"), [""; 0]);
        let outline = scratch.outline("s");
        assert_eq!(outline.lines().count(), 8, "{outline}");
        assert!(outline.lines().last().unwrap().contains("call:d:returned"), "{outline}");
        assert_eq!(scratch.totals()["llm_calls"], 3);
    }
}

#[test]
fn what_is_not_known_is_kept_and_counted() {
    let scratch = import(&[json!({ "$move": 1 }), json!({ "id": "n", "type": "note" })]);
    assert_eq!(scratch.gaps("s"), ["record_not_understood $move", "record_not_understood note"]);
    assert_eq!(scratch.texts("s", "record").len(), 2);
}

#[test]
fn chats_that_share_an_id_are_told_apart() {
    let scratch = Scratch::new();
    let investigation = "Your task is to do a deep investigation of the codebase: look";
    let delegation =
        call("d", "codebase_investigator", json!({ "objective": "look" }), "success", "");
    for (id, second, messages) in [
        ("s", 0, [user("u1", 1, "a"), model("g1", 2, &[delegation])]),
        ("s", 3, [user("u2", 3, investigation), model("g2", 4, &[])]),
        ("a2a-server", 10, [user("u3", 10, "b"), model("g3", 11, &[])]),
        ("a2a-server", 20, [user("u4", 20, "c"), model("g4", 21, &[])]),
    ] {
        let mut document = head(id, "", second);
        document["messages"] = json!(messages);
        scratch.input(&format!("app/chats/session-{second}-{id}.json"), document.to_string());
    }
    assert_eq!(scratch.import_all().sessions.len(), 3);
    assert_eq!(scratch.fields("s", "agent_type"), json!(["codebase_investigator"]));
    assert_eq!(scratch.gaps("s"), [""; 0]);
}

#[test]
fn a_restored_history_follows_what_a_rewind_abandoned() {
    let scratch = import(&[
        user("u1", 1, "a"),
        model("g1", 2, &[]),
        json!({ "$rewindTo": "u1" }),
        user("u2", 3, "b"),
        model("g2", 4, &[]),
        user("u3", 9, "a"),
        in_place_of_model("g3", "Yes."),
        json!({ "$patch": { "removeIds": ["u2", "g2"] } }),
    ]);
    assert_eq!(scratch.outline("s").lines().last(), Some("u3 context_added < g1 g2"));
}

#[test]
fn sessions_that_were_joined_in_one_file_stay_apart() {
    let document = |id: &str| {
        let mut document = head(id, "main", 0);
        document["messages"] = json!([user("u", 1, id)]);
        document
    };
    let lines = |id| jsonl(&[head(id, "main", 0), user("u", 1, id)]);
    for text in [
        lines("a") + &lines("b"),
        format!("{}{}", document("a"), document("b")),
        format!("{:#}{:#}", document("a"), document("b")),
    ] {
        let scratch = Scratch::new();
        scratch.import(scratch.input("all.json", text));
        assert_eq!([scratch.texts("a", "prompt"), scratch.texts("b", "prompt")], [["a"], ["b"]]);
    }
}

#[test]
fn calls_that_a_notice_parted_from_their_response_are_no_model_call() {
    let notice = json!({ "id": "i", "type": "info", "content": "Request cancelled." });
    let stopped = call("c", "run_shell_command", json!({ "command": "ls" }), "cancelled", "");
    let calls = json!({ "id": "h", "type": "gemini", "content": "", "toolCalls": [stopped] });
    let scratch = import(&[user("u", 1, "Go"), model("g", 2, &[]), notice, calls]);
    let expected = "\
u task_assigned <
g llm_called < u
i context_added < g
call:c run_shell_command Failed < g i
";
    assert_eq!(scratch.outline("s"), expected);
}

#[test]
fn copies_are_no_prompts_while_they_are_being_written() {
    let copies =
        [user("e", 9, "<session_context>"), user("v", 9, "Go"), in_place_of_model("h", "")];
    let mut records = vec![head("s", "main", 0), user("u", 1, "Go"), model("g", 2, &[])];
    for copy in &copies {
        records.extend([copy.clone(), json!({ "$set": { "lastUpdated": time(9) } })]);
    }
    records.extend([json!({ "$set": { "messages": copies } }), user("w", 20, "More")]);
    assert_eq!(import(&records[1..]).texts("s", "prompt"), ["Go", "More"]);
    check_growth("s", &jsonl(&records));
}

#[test]
fn what_an_editor_adds_to_a_prompt_is_its_context() {
    let scratch = import(&[user("u", 1, "Go\nCurrent File Path:\n```css\na.css\n```")]);
    assert_eq!(scratch.texts("s", "prompt"), ["Go"]);
    assert_eq!(scratch.texts("s", "context"), ["Current File Path:\n```css\na.css\n```"]);
}
