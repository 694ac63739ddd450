use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, import_paths, jsonl};
use crate::testing::Scratch;

const CHAT: &str = include_str!("../../../tests/fixtures/seeds/imports/messages-chat.jsonl");
const DOCUMENTS: &str =
    include_str!("../../../tests/fixtures/seeds/imports/messages-documents.jsonl");

fn say(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

#[test]
fn chat_messages_give_calls_with_no_outcome() {
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("t.jsonl", CHAT));
    assert_eq!((report.sessions[0].format, report.warning_count), ("messages", 0));
    assert_snapshot!(scratch.outline("t"), @"
    message1 context_added <
    message2 task_assigned < message1
    message3 llm_called < message2
    call:1 weather Other < message3
    call:2 weather Other < message3 call:1
    message6 llm_called < call:1 call:2
    call:3 notify Other < message6
    message8 llm_called < call:3
    ");
    assert_eq!(scratch.fields("t", "status"), json!(["returned", "returned", "returned"]));
    assert_eq!(
        scratch.fields("t", "usage"),
        json!([{ "input": 70, "output": 20, "cache_read": 30 }, { "input": 150, "output": 5 }])
    );
    assert_eq!(scratch.texts("t", "thinking"), ["look it up"]);
    check_growth("t", CHAT);
}

#[test]
fn each_document_is_a_session_and_only_the_vendors_tools_are_known() {
    let scratch = Scratch::new();
    let report = scratch.import(scratch.input("set.jsonl", DOCUMENTS));
    assert_eq!((report.sessions.len(), report.warning_count), (2, 0));
    assert_snapshot!(scratch.outline("set") + &scratch.outline("set-2"), @"
    system context_added <
    message1 task_assigned < system
    message2 llm_called < message1
    call:1 str_replace_based_edit_tool Succeeded < message2
    call:2 bash Failed < message2 call:1
    call:3 save Other < message2 call:2
    message3 context_added < call:1 call:2 call:3
    message1 task_assigned <
    message2 llm_called < message1
    call:1 web_search Succeeded < message2
    call:2 apply_patch Succeeded < message2 call:1
    message7 llm_called < call:1 call:2
    call:3 shell Failed < message7
    message9 llm_called < call:3
    call:4 notify Other < message9
    ");
    assert_eq!(scratch.fields("set", "acts_as"), json!(["write", "shell"]));
    assert_eq!(
        scratch.fields("set", "usage"),
        json!([{ "input": 10, "output": 2, "cache_read": 5 }])
    );
    assert_eq!(scratch.fields("set-2", "acts_as"), json!(["web_search", "patch", "shell"]));
    assert_eq!(scratch.fields("set-2", "exit_code"), json!([2]));
    assert_eq!(scratch.fields("set-2", "model"), json!(["gpt-5", "gpt-5", "gpt-5"]));
    assert_eq!(scratch.texts("set-2", "path"), ["/p/a.py"]);
    assert!(scratch.import_all().sessions.iter().all(|session| session.new_events == 0));
}

#[test]
fn runs_of_one_name_are_told_apart_by_any_difference() {
    let calling = |city| {
        let call = json!({ "id": "c", "function": { "name": "weather", "arguments": city } });
        json!({ "role": "assistant", "tool_calls": [call] })
    };
    let replies = [
        calling("Oslo"),
        calling("Rome"),
        say("assistant", "It is cold"),
        say("assistant", "Hot"),
        say("assistant", "It is cold today"),
    ];
    let scratch = Scratch::new();
    for (number, reply) in replies.iter().enumerate() {
        scratch
            .input(&format!("{number}/chat.json"), json!([say("user", "hi"), reply]).to_string());
    }
    assert_eq!(scratch.import_all().sessions.len(), replies.len());
    assert!(scratch.import_all().sessions.iter().all(|session| session.new_events == 0));
}

#[test]
fn results_with_no_id_answer_the_calls_in_order() {
    let calls = ["first", "second"].map(|id| json!({ "id": id, "function": { "name": id } }));
    let mut failure = say("tool", "broken");
    failure["is_error"] = true.into();
    let reply = json!({ "role": "assistant", "tool_calls": json!(calls).to_string() });
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&[reply, say("tool", "fine"), failure])));
    assert_snapshot!(scratch.outline("t"), @"
    message1 llm_called <
    call:1 first Other < message1
    call:2 second Failed < message1 call:1
    ");
}

#[test]
fn what_has_no_place_is_kept_and_noted() {
    let scratch = Scratch::new();
    let records =
        [say("user", "hi"), say("critic", "weak"), say("tool", "one"), say("tool", "two")];
    let report = scratch.import(scratch.input("t.jsonl", jsonl(&records)));
    assert_eq!(json!(report.unknown_records), json!({ "role/critic": 1 }));
    assert_eq!(scratch.texts("t", "text"), ["one", "two"]);
}

#[test]
fn messages_in_a_client_s_own_wrapping_are_not_claimed() {
    let scratch = Scratch::new();
    for record in [
        json!({ "role": "user", "name": "Ann" }),
        json!([{ "format": "own" }, { "role": "user", "content": "hi" }]),
        json!({ "type": "run_ended", "messages": [{ "role": "user", "content": "hi" }] }),
        json!({ "type": "part", "role": "user", "content": "hi" }),
        json!({ "messages": [{ "from": "Ann", "content": "hi" }] }),
    ] {
        let paths = [scratch.input("t.json", record.to_string())];
        let report = import_paths(&scratch.store, &paths, true, &mut drop).unwrap();
        assert!(report.sessions.is_empty() && report.failures.len() == 1, "{record}");
    }
}

#[test]
fn each_array_of_messages_is_a_session() {
    let runs = ["a", "b", "c"].map(|text| json!([say("user", text), say("assistant", "ok")]));
    let document = json!({ "history": runs[0] });
    for text in [
        jsonl(&runs),
        format!("{:#}", json!(runs)),
        jsonl(&[document, runs[1].clone(), runs[2].clone()]),
    ] {
        let scratch = Scratch::new();
        let report = scratch.import(scratch.input("t.json", &text));
        assert_eq!((report.sessions.len(), report.warning_count), (3, 0), "{text}");
        let prompts = ["t", "t-2", "t-3"].map(|session| scratch.texts(session, "prompt"));
        assert_eq!(prompts, [["a"], ["b"], ["c"]]);
        assert!(scratch.import_all().sessions.iter().all(|session| session.new_events == 0));
    }
}

#[test]
fn tokens_that_are_all_zero_are_not_recorded() {
    let mut reply = say("assistant", "ok");
    reply["usage"] = json!({ "prompt_tokens": 0, "completion_tokens": 0 });
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&[reply])));
    assert_eq!(scratch.fields("t", "usage"), json!([]));
}

#[test]
fn a_role_may_be_written_in_any_case() {
    let scratch = Scratch::new();
    scratch
        .import(scratch.input("t.jsonl", jsonl(&[say("User", "hi"), say("ASSISTANT ", "hello")])));
    assert_eq!(scratch.outline("t"), "message1 task_assigned <\nmessage2 llm_called < message1\n");
}
