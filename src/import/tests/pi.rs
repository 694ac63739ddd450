use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, jsonl, time};
use crate::testing::Scratch;

const TREE: &str = include_str!("../../../tests/fixtures/seeds/imports/pi.jsonl");
const VERSION_1: &str = include_str!("../../../tests/fixtures/seeds/imports/pi-v1.jsonl");

fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn entry(id: &str, parent: &str, second: u32, message: Value) -> Value {
    json!({ "type": "message", "id": id, "parentId": parent, "timestamp": time(second), "message": message })
}

/// The first exchange of [`TREE`], and then another whose call has an id that the original has too.
fn fork(id: &str, second: u32) -> String {
    let mut copy = records(TREE)[..5].to_vec();
    copy[0]["id"] = id.into();
    copy[0]["parentSession"] = r"C:\sessions\2026-01-04T12-00-00-000Z_s.jsonl".into();
    let call = json!({ "type": "toolCall", "id": "c1", "name": "ls", "arguments": {} });
    let answer = json!({ "role": "assistant", "content": [call], "usage": { "output": 1 } });
    copy.push(entry("b1", "a3", second, json!({ "role": "user", "content": "Otherwise" })));
    copy.push(entry("b2", "b1", second + 1, answer));
    jsonl(&copy)
}

#[test]
fn a_tree_of_entries() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", TREE));
    // The keys have times in milliseconds, which all start alike.
    assert_snapshot!(scratch.outline("s").replace("17675280", ""), @"
    user:01000 task_assigned <
    assistant:02000 llm_called < user:01000
    call:c1:02000 write Succeeded < assistant:02000
    call:c2:02000 bash Failed < assistant:02000 call:c1:02000
    user:05000 task_assigned < call:c1:02000 call:c2:02000
    assistant:06000 llm_called < user:05000
    call:c1:06000 subagent Succeeded < assistant:06000
    call:c1:06000:agent scout < call:c1:06000
    subagent:c1:06000.1.1 task_assigned < call:c1:06000:agent
    subagent:c1:06000.1.2 llm_called < subagent:c1:06000.1.1
    call:c1:c1:06000.1.2 read Succeeded < subagent:c1:06000.1.2
    call:c1:06000:returned result_received Succeeded < call:c1:c1:06000.1.2
    assistant:08000:end context_added < call:c1:06000 call:c1:06000:returned
    branch_summary:09000:usage llm_called < call:c1:02000 call:c2:02000 assistant:08000:end
    branch_summary:09000 context_added < branch_summary:09000:usage
    user:10000 task_assigned < branch_summary:09000
    assistant:11000 llm_called < user:10000
    call:c1:11000 codemode Succeeded < assistant:11000
    call:n:12000 edit Succeeded < call:c1:02000 assistant:11000 call:c1:11000
    bashExecution:13000 context_added < call:c1:11000 call:n:12000
    custom_message:15000 context_added < bashExecution:13000
    compaction:16000:usage llm_called < custom_message:15000
    compaction:16000 checkpoint_saved < compaction:16000:usage
    compaction:16000:summary context_added < compaction:16000
    assistant:17000:end error_occurred < compaction:16000:summary
    ");
    let totals = scratch.totals();
    assert_eq!(totals["llm_calls"], 6);
    assert_eq!([&totals["tokens"]["input"], &totals["tokens"]["output"]], [510, 120]);
    assert_eq!(scratch.fields("s", "rewind"), json!([true]));
    assert_eq!(scratch.fields("s", "exit_code"), json!([2]));
    assert_eq!(scratch.texts("s", "path"), ["/p/a.txt", "~/b.txt", "/p/a.txt"]);
    assert_eq!(scratch.gaps("s"), [""; 0]);
    check_growth("s", TREE);
}

#[test]
fn a_file_that_pi_has_migrated_adds_only_what_is_new() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", VERSION_1));
    let mut migrated = records(VERSION_1);
    migrated[0]["version"] = 3.into();
    for (number, entry) in migrated.iter_mut().enumerate().skip(1) {
        entry["id"] = number.to_string().into();
        entry["parentId"] = json!((number > 1).then(|| (number - 1).to_string()));
    }
    migrated.push(entry("5", "4", 30, json!({ "role": "user", "content": "More" })));
    let report = scratch.import(scratch.input("t.jsonl", jsonl(&migrated)));
    assert_eq!(report.sessions[0].new_events, 1);
    assert_snapshot!(scratch.outline("s").replace("17675280", ""), @"
    user:01000 task_assigned <
    assistant:02000 llm_called < user:01000
    call:c1:02000 edit Succeeded < assistant:02000
    assistant:04000 llm_called < call:c1:02000
    user:30000 task_assigned < assistant:04000
    ");
}

#[test]
fn copied_history_counts_once() {
    let scratch = Scratch::new();
    scratch.input("a.jsonl", fork("f", 40));
    scratch.input("b.jsonl", TREE);
    assert_eq!(json!(scratch.import_all().sessions[1].parent), "s");
    assert_eq!(scratch.totals()["tokens"]["output"], 121);
    assert_eq!(scratch.totals()["tools"]["total_calls"], 7);

    let without_original = Scratch::new();
    without_original.input("a.jsonl", fork("f", 40));
    without_original.input("b.jsonl", fork("g", 50));
    assert_eq!(json!(without_original.import_all().sessions[1].parent), "f");
    assert_eq!(without_original.totals()["tokens"]["output"], 22);
}

#[test]
fn a_lost_entry_breaks_no_edge_and_unknown_ones_are_kept() {
    let mut entries = records(TREE)[1..2].to_vec();
    entries.push(json!({ "type": "novelty", "id": "b", "parentId": "lost", "timestamp": time(2) }));
    entries.push(entry("c", "b", 3, json!({ "role": "stranger" })));
    entries.push(entry("d", "c", 4, json!({ "role": "assistant", "content": [] })));
    let scratch = Scratch::new();
    scratch.import(scratch.input("2026-01-04T12-00-00-000Z_named.jsonl", jsonl(&entries)));
    assert_snapshot!(scratch.outline("named").replace("17675280", ""), @"
    user:01000 task_assigned <
    assistant:04000 llm_called < user:01000
    ");
    let gaps = ["record_not_understood novelty", "record_not_understood message/stranger"];
    assert_eq!(scratch.gaps("named"), gaps);
    assert_eq!(scratch.totals()["tokens"]["total"], Value::Null);
}

#[test]
fn a_given_name_is_the_title() {
    let scratch = Scratch::new();
    let name = json!({ "type": "session_info", "id": "n", "parentId": "a3", "name": "Refunds" });
    scratch.import(scratch.input("t.jsonl", jsonl(&[&records(TREE)[..5], &[name]].concat())));
    let history = scratch.open("s").history;
    let description = crate::analysis::describe(&history, &mut scratch.store.content()).unwrap();
    assert_eq!(description.title.unwrap(), "Refunds");
}

fn header(id: &str, second: u32) -> Value {
    json!({ "type": "session", "version": 3, "id": id, "timestamp": time(second), "cwd": "/p" })
}

#[test]
fn a_subagent_with_a_file_of_its_own_is_joined_to_its_call() {
    const PARENT: &str = "2026-01-04T12-00-00-000Z_s";
    let said = |role, text| json!({ "role": role, "content": text, "usage": { "output": 1 } });
    let call = |id, task| {
        let arguments = json!({ "agent": task, "task": task });
        json!({ "type": "toolCall", "id": id, "name": "subagent", "arguments": arguments })
    };
    let calls = json!({ "role": "assistant", "content": [call("a", "scout"), call("b", "fix")] });
    let result = json!({ "role": "toolResult", "toolCallId": "b", "isError": false });
    let parent = [
        header("s", 0),
        entry("1", "0", 1, calls),
        entry("2", "1", 5, result),
        entry("3", "2", 6, said("assistant", "Done")),
    ];
    let mut task = entry("1", "0", 3, said("user", "Task: fix"));
    task["parentId"] = Value::Null;
    let child = jsonl(&[header("k", 2), task, entry("2", "1", 4, said("assistant", "Fixed"))]);
    for lengths in [&[4][..], &[2, 3, 4]] {
        let scratch = Scratch::new();
        scratch.input(&format!("{PARENT}/r/run-0/session.jsonl"), &child);
        for length in lengths {
            scratch.import(scratch.input(&format!("{PARENT}.jsonl"), jsonl(&parent[..*length])));
        }
        let expected = "\
assistant:01000 llm_called <
call:a:01000 subagent < assistant:01000
call:b:01000 subagent Succeeded < assistant:01000
call:b:01000:agent fix < call:b:01000
user:03000/k task_assigned < call:b:01000:agent
assistant:04000/k llm_called < user:03000/k
call:b:01000:returned result_received Succeeded < assistant:04000/k
assistant:06000 llm_called < call:a:01000 call:b:01000 call:b:01000:returned
";
        assert_eq!(scratch.outline("s").replace("17675280", ""), expected);
        assert_eq!(scratch.totals()["tokens"]["output"], 2);
        assert_eq!(scratch.gaps("s"), [""; 0]);
        assert_eq!(scratch.import_all().sessions.len(), 1);
    }
}

#[test]
fn the_text_of_a_skill_is_the_context_of_its_command() {
    let scratch = Scratch::new();
    let skill = "<skill name=\"tidy\" location=\"/s\">\nBe neat.\n</skill>";
    let prompt = json!({ "role": "user", "content": format!("{skill}\n\nthe docs") });
    scratch.import(scratch.input("t.jsonl", jsonl(&[header("s", 0), entry("1", "0", 1, prompt)])));
    assert_eq!(scratch.texts("s", "prompt"), ["/skill:tidy the docs"]);
    assert_eq!(scratch.texts("s", "context"), [skill]);
}
