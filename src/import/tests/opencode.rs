//! OpenCode's messages and parts, in the forms that are JSON.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, jsonl};
use crate::testing::Scratch;

pub(super) fn user(id: &str, time: u32, text: &str) -> Value {
    let info = json!({ "id": id, "role": "user", "time": { "created": time } });
    json!({ "info": info, "parts": [{ "type": "text", "text": text }] })
}

fn by_client(id: &str, time: u32, part: Value) -> Value {
    json!({ "info": user(id, time, "")["info"], "parts": [part] })
}

fn synthetic(text: &str) -> Value {
    json!({ "type": "text", "text": text, "synthetic": true })
}

/// A finished answer that has only these parts.
fn bare_answer(id: &str, time: u32, parts: &[Value]) -> Value {
    let time = json!({ "created": time, "completed": time + 5 });
    json!({ "info": { "id": id, "role": "assistant", "modelID": "m", "time": time }, "parts": parts })
}

fn finish(tokens: Value) -> Value {
    json!({ "type": "step-finish", "tokens": tokens })
}

/// An answer of 90 tokens of input, 10 from the cache and 20 of output.
pub(super) fn answer(id: &str, time: u32, parts: &[Value]) -> Value {
    let tokens = json!({ "input": 90, "output": 20, "cache": { "read": 10, "write": 0 } });
    bare_answer(id, time, &[&[json!({ "type": "step-start" })], parts, &[finish(tokens)]].concat())
}

pub(super) fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn tool(id: &str, name: &str, input: Value, mut state: Value) -> Value {
    state["input"] = input;
    json!({ "type": "tool", "tool": name, "callID": id, "state": state })
}

fn done(metadata: Value) -> Value {
    json!({ "status": "completed", "output": "out", "metadata": metadata })
}

fn failed(error: &str) -> Value {
    json!({ "status": "error", "error": error })
}

fn bash(id: &str, state: Value) -> Value {
    tool(id, "bash", json!({ "command": "make" }), state)
}

pub(super) fn task(id: &str, child: &str) -> Value {
    let input = json!({ "prompt": "look", "subagent_type": "general" });
    tool(id, "task", input, done(json!({ "sessionId": child })))
}

pub(super) fn export(id: &str, messages: &[Value]) -> Value {
    let info = json!({ "id": id, "directory": "/p", "version": "1.2.0", "time": { "created": 1 } });
    json!({ "info": info, "messages": messages })
}

pub(super) fn child(id: &str, parent: &str, messages: &[Value]) -> Value {
    let mut session = export(id, messages);
    session["info"]["parentID"] = parent.into();
    session
}

impl Scratch {
    fn import_export(&self, messages: &[Value]) -> super::ImportReport {
        self.import(self.input("a.json", format!("{:#}", export("ses_a", messages))))
    }

    /// The input, output and cache reads of all the store's sessions.
    pub(super) fn token_counts(&self) -> Value {
        let totals = self.totals();
        ["input", "output", "cache_read"].map(|name| totals["tokens"][name].clone()).into()
    }
}

#[test]
fn each_call_has_its_outcome() {
    let scratch = Scratch::new();
    let rejected = "Error: The user rejected permission to use this specific tool call";
    let mut aborted = done(json!({ "exit": null }));
    aborted["output"] = "\n\n<shell_metadata>\nUser aborted the command\n</shell_metadata>".into();
    let calls = [
        bash("ok", done(json!({ "exit": 0 }))),
        bash("code", done(json!({ "exit": 2 }))),
        bash("killed", done(json!({ "exit": null }))),
        bash("unknown", done(json!({}))),
        bash("aborted", aborted),
        bash("rejected", failed(rejected)),
        bash("corrected", failed(&format!("{rejected} with the following feedback: no"))),
        bash("rule", failed("The user has specified a rule which prevents you from using this")),
        tool("wrong", "invalid", json!({}), done(json!({}))),
        bash("open", json!({ "status": "running" })),
    ];
    scratch.import_export(&[user("u", 10, "go"), answer("a", 20, &calls)]);
    assert_snapshot!(scratch.outline("ses_a"), @r"
    u.u10 task_assigned <
    a.a20 llm_called < u.u10
    call:a.a20:ok bash Succeeded < a.a20
    call:a.a20:code bash Failed < a.a20 call:a.a20:ok
    call:a.a20:killed bash Failed < a.a20 call:a.a20:code
    call:a.a20:unknown bash Other < a.a20 call:a.a20:killed
    call:a.a20:aborted bash Failed < a.a20 call:a.a20:unknown
    call:a.a20:rejected bash Failed < a.a20 call:a.a20:aborted
    call:a.a20:corrected bash Failed < a.a20 call:a.a20:rejected
    call:a.a20:rule bash Failed < a.a20 call:a.a20:corrected
    call:a.a20:wrong invalid Failed < a.a20 call:a.a20:rule
    call:a.a20:open bash < a.a20 call:a.a20:rule
    ");
    assert_eq!(scratch.fields("ses_a", "decided_by"), json!(["person", "rule"]));
    let statuses = json!(["returned", "aborted", "denied", "denied", "denied"]);
    assert_eq!(scratch.fields("ses_a", "status"), statuses);
}

#[test]
fn an_edit_that_only_nearly_matched_is_given_as_the_whole_file() {
    let scratch = Scratch::new();
    let edit = json!({ "filePath": "a.txt", "oldString": "x  y", "newString": "z" });
    let write = json!({ "filePath": "b.txt", "content": "" });
    let calls = [
        tool("e", "edit", edit, done(json!({ "filediff": { "before": "x y\n", "after": "z\n" } }))),
        tool("w", "write", write, done(json!({ "exists": false }))),
    ];
    scratch.import_export(&[user("u", 10, "go"), answer("a", 20, &calls)]);
    let edit: Value = scratch.texts("ses_a", "input_normalized")[0].parse().unwrap();
    assert_eq!(edit["edits"][0]["old_string"], "x y\n");
    assert_eq!(scratch.texts("ses_a", "before"), ["x y\n"]);
    assert_eq!(scratch.texts("ses_a", "path"), ["/p/a.txt", "/p/b.txt"]);
    assert_eq!(scratch.fields("ses_a", "created_file"), json!([true]));
}

#[test]
fn reasoning_counts_once_and_zeros_are_not_recorded() {
    let scratch = Scratch::new();
    let steps = [
        json!({ "total": 130, "input": 100, "output": 30, "reasoning": 10 }),
        json!({ "total": 130, "input": 100, "output": 20, "reasoning": 10 }),
        json!({ "input": 100, "output": 30, "reasoning": 10 }),
        json!({ "input": 100, "output": 5, "reasoning": 25 }),
        json!({ "input": 0, "output": 0, "reasoning": 0 }),
    ];
    scratch.import_export(&[user("u", 10, "go"), bare_answer("a", 20, &steps.map(finish))]);
    let usage = json!({ "input": 100, "output": 30 });
    assert_eq!(scratch.fields("ses_a", "usage"), json!([usage, usage, usage, usage]));
    assert_eq!(scratch.outline("ses_a").lines().count(), 6);
}

#[test]
fn what_the_client_wrote_is_no_prompt() {
    let scratch = Scratch::new();
    let with_error = |mut message: Value, name: &str| {
        message["info"]["error"] = json!({ "name": name, "data": { "message": "why" } });
        message
    };
    let report = scratch.import_export(&[
        by_client("u1", 10, synthetic("The following tool was executed by the user")),
        bare_answer("a1", 20, &[bash("c", done(json!({})))]),
        user("u2", 30, "go"),
        with_error(bare_answer("a2", 40, &[]), "APIError"),
        user("u3", 42, "and this"),
        with_error(
            bare_answer("a3", 60, &[json!({ "type": "step-start" })]),
            "MessageAbortedError",
        ),
        by_client("u4", 70, json!({ "type": "compaction", "auto": true })),
        answer("a4", 80, &[text("so far"), json!({ "type": "hologram" })]),
        by_client("u5", 90, synthetic("Continue")),
    ]);
    assert_snapshot!(scratch.outline("ses_a"), @r"
    a1.a20 context_added <
    u2.u30 task_assigned < a1.a20
    a2.a40:error error_occurred < u2.u30
    u3.u42 task_assigned < a2.a40:error
    a3.a60 llm_called < u3.u42
    a3.a60:error context_added < a3.a60
    a4.a80 llm_called < a3.a60:error
    a4.a80:compaction checkpoint_saved < a4.a80
    a4.a80:compaction:summary context_added < a4.a80:compaction
    u5.u90 context_added < a4.a80:compaction:summary
    ");
    assert_eq!(scratch.fields("ses_a", "mid_turn"), json!([true]));
    assert_eq!(scratch.fields("ses_a", "trigger"), json!(["auto"]));
    assert_eq!(report.unknown_records["hologram"], 1);
}

#[test]
fn an_answer_grows_in_place_while_a_prompt_waits() {
    let (whole, grown) = (Scratch::new(), Scratch::new());
    let unfinished = |parts: &[Value]| {
        let mut message = answer("a1", 20, parts);
        message["info"]["time"]["completed"] = Value::Null;
        message["parts"].as_array_mut().unwrap().pop();
        message
    };
    let pending = tool("c", "bash", json!({}), json!({ "status": "pending" }));
    for parts in [
        &[text("I wi")][..],
        &[text("I will"), pending],
        &[text("I will"), bash("c", json!({ "status": "running" }))],
    ] {
        grown.import_export(&[user("u1", 10, "go"), unfinished(parts), user("u2", 22, "also")]);
    }
    let first = answer("a1", 20, &[text("I will"), bash("c", done(json!({ "exit": 0 })))]);
    let all = [user("u1", 10, "go"), first, user("u2", 22, "also"), answer("a2", 30, &[])];
    for scratch in [&whole, &grown] {
        scratch.import_export(&all);
        assert_eq!(scratch.import_export(&all).sessions[0].new_events, 0);
    }
    assert_eq!(grown.outline("ses_a"), whole.outline("ses_a"));
    assert_eq!(grown.token_counts(), json!([180, 40, 20]));
    assert_eq!(grown.texts("ses_a", "text"), ["I wi", "I will"]);
    assert_eq!(grown.texts("ses_a", "input"), [r#"{"command":"make"}"#]);
    assert_eq!(grown.gaps("ses_a"), [""; 0]);
}

#[test]
fn a_revert_is_a_rewind_even_if_the_model_repeats_its_ids() {
    let scratch = Scratch::new();
    let turn = |number: u32| {
        let call = bash("call_0", done(json!({ "exit": 0 })));
        let (prompt, reply) = (format!("u{number}"), format!("a{number}"));
        [user(&prompt, number * 20, "go"), answer(&reply, number * 20 + 10, &[call])]
    };
    scratch.import_export(&[turn(1), turn(2)].concat());
    scratch.import_export(&[turn(1), turn(3)].concat());
    assert_snapshot!(scratch.outline("ses_a"), @r"
    u1.u20 task_assigned <
    a1.a30 llm_called < u1.u20
    call:a1.a30:call_0 bash Succeeded < a1.a30
    u2.u40 task_assigned < call:a1.a30:call_0
    a2.a50 llm_called < u2.u40
    call:a2.a50:call_0 bash Succeeded < a2.a50
    u3.u60 task_assigned < call:a1.a30:call_0
    a3.a70 llm_called < u3.u60
    call:a3.a70:call_0 bash Succeeded < a3.a70
    ");
    assert_eq!(scratch.fields("ses_a", "rewind"), json!([true]));
    assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
}

#[test]
fn copied_history_counts_once_whichever_is_imported_first() {
    let history = |name: &str, time: u32| {
        let id = |number: u32| format!("{name}{number}");
        let call = bash("c", done(json!({ "exit": 0 })));
        let copied = [user(&id(1), 10, "go"), answer(&id(2), 20, &[call])];
        export(name, &[copied, [user(&id(3), time, "on"), answer(&id(4), time + 1, &[])]].concat())
    };
    let (original, mut fork) = (history("ses_a", 60), history("ses_b", 70));
    fork["info"]["time"]["created"] = 50.into();
    for order in [[&original, &fork], [&fork, &original]] {
        let scratch = Scratch::new();
        let reports = order.map(|it| scratch.import(scratch.input("a.json", it.to_string())));
        assert!(reports[1].sessions[0].parent.is_some());
        assert_eq!(scratch.token_counts(), json!([270, 60, 30]));
        let again = order.map(|it| scratch.import(scratch.input("a.json", it.to_string())));
        assert_eq!(again.map(|report| report.sessions[0].new_events), [0, 0]);
    }
}

#[test]
fn sessions_that_start_in_the_same_millisecond_are_no_forks() {
    let scratch = Scratch::new();
    for id in ["ses_a", "ses_b"] {
        let messages = [user(&format!("{id}1"), 10, "go"), answer(&format!("{id}2"), 20, &[])];
        scratch.input(&format!("{id}.json"), export(id, &messages).to_string());
    }
    assert!(scratch.import_all().sessions.iter().all(|session| session.parent.is_none()));
    assert_eq!(scratch.token_counts(), json!([180, 40, 20]));
}

#[test]
fn a_child_works_for_each_call_that_names_it_or_has_its_prompt() {
    let scratch = Scratch::new();
    let mut lost = task("lost", "");
    lost["state"] = json!({ "status": "error", "error": "no", "input": { "prompt": "other" }, "time": { "end": 49 } });
    let mut background = task("far", "ses_d");
    background["state"]["metadata"]["background"] = true.into();
    let parent = [
        user("u1", 10, "go"),
        answer("a1", 20, &[task("first", "ses_b")]),
        answer("a2", 30, &[task("again", "ses_b")]),
        answer("a3", 40, &[lost]),
        answer("a4", 50, &[background]),
        by_client("u2", 60, synthetic("<task id=\"ses_d\" state=\"completed\">found</task>")),
        answer("a5", 70, &[task("absent", "ses_e")]),
    ];
    let resumed = [user("b1", 21, "look"), answer("b2", 22, &[]), user("b3", 31, "look")];
    for session in [
        export("ses_a", &parent),
        child("ses_b", "ses_a", &resumed),
        child("ses_c", "ses_a", &[user("c1", 41, "other")]),
        child("ses_d", "ses_a", &[user("d1", 51, "look")]),
        child("ses_f", "ses_d", &[user("f1", 52, "unasked")]),
    ] {
        scratch.input(session["info"]["id"].as_str().unwrap(), session.to_string());
    }
    assert_eq!(scratch.import_all().sessions.len(), 1);
    assert_snapshot!(scratch.outline("ses_a"), @r"
    u1.u10 task_assigned <
    a1.a20 llm_called < u1.u10
    call:a1.a20:first task Succeeded < a1.a20
    call:a1.a20:first:agent general < call:a1.a20:first
    b1 task_assigned < call:a1.a20:first:agent
    b2 llm_called < b1
    call:a1.a20:first:returned result_received Succeeded < b2
    a2.a30 llm_called < call:a1.a20:first call:a1.a20:first:returned
    call:a2.a30:again task Succeeded < a2.a30
    b3 task_assigned < call:a1.a20:first:returned call:a2.a30:again
    call:a2.a30:again:returned result_received Succeeded < b3
    a3.a40 llm_called < call:a2.a30:again call:a2.a30:again:returned
    call:a3.a40:lost task Failed < a3.a40
    call:a3.a40:lost:agent agent_spawned < call:a3.a40:lost
    c1 task_assigned < call:a3.a40:lost:agent
    call:a3.a40:lost:returned result_received Failed < c1
    a4.a50 llm_called < call:a3.a40:lost call:a3.a40:lost:returned
    call:a4.a50:far task Succeeded < a4.a50
    call:a4.a50:far:agent general < call:a4.a50:far
    d1 task_assigned < call:a4.a50:far:agent
    agent:ses_f agent_spawned < d1
    f1 task_assigned < agent:ses_f
    call:a4.a50:far:returned result_received Succeeded < d1 f1
    a5.a70 llm_called < call:a4.a50:far call:a4.a50:far:returned
    call:a5.a70:absent task Succeeded < a5.a70
    call:a5.a70:absent:agent general < call:a5.a70:absent
    call:a5.a70:absent:returned result_received Succeeded < call:a5.a70:absent:agent
    ");
    let gaps = ["subagent_without_call ses_f", "subagent_not_found a5.a70:absent"];
    assert_eq!(scratch.gaps("ses_a"), gaps);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
}

#[test]
fn a_notice_may_come_before_an_export() {
    let session = export("ses_a", &[user("u", 10, "go"), answer("a", 20, &[])]);
    for notice in ["[plugin] ready\nExporting session: ses_a\n", "Exporting session: ses_a"] {
        let scratch = Scratch::new();
        let report = scratch.import(scratch.input("a.json", format!("{notice}{session:#}\n")));
        assert_eq!((report.warning_count, scratch.token_counts()), (0, json!([90, 20, 10])));
    }
}

#[test]
fn what_a_run_printed_counts_once_with_its_export() {
    let reply = answer("a", 20, &[bash("c", done(json!({ "exit": 0 })))]);
    let events = ["step_start", "tool_use", "step_finish"].iter().enumerate().map(|(at, name)| {
        let mut part = reply["parts"][at].clone();
        part["messageID"] = "a".into();
        json!({ "type": name, "timestamp": 21 + at, "sessionID": "ses_a", "part": part })
    });
    let printed = jsonl(&events.collect::<Vec<_>>());
    check_growth("ses_a", &printed);
    let scratch = Scratch::new();
    scratch.import_export(&[user("u", 10, "go"), reply]);
    assert_eq!(scratch.import(scratch.input("run.jsonl", printed)).sessions[0].new_steps, 0);
    assert_eq!(scratch.token_counts(), json!([90, 20, 10]));
}

#[test]
fn rows_grow_and_another_run_of_the_same_name_stays_apart() {
    let rows = |start: usize| {
        let reply = answer("a", 20, &[text("ok"), bash("c", done(json!({ "exit": 0 })))]);
        let parts = [&[text("go")][..], reply["parts"].as_array().unwrap()].concat();
        let rows = parts.into_iter().enumerate().map(|(at, mut part)| {
            part["_role"] = if at == 0 { "user" } else { "assistant" }.into();
            part["_model"] = (at == 0).then_some("m").into();
            part["_ts"] = (start + at).into();
            part
        });
        jsonl(&rows.collect::<Vec<_>>())
    };
    check_growth("t", &rows(100));
    let scratch = Scratch::new();
    scratch.input("one/t.jsonl", rows(100));
    scratch.input("two/t.jsonl", rows(200));
    assert_eq!(scratch.import_all().sessions.len(), 2);
    assert_eq!(scratch.fields("t", "model"), json!(["m"]));
}

#[test]
fn the_older_folder_is_read_with_its_children_and_past_a_damaged_file() {
    let scratch = Scratch::new();
    for session in [
        export("ses_a", &[user("u", 10, "go"), answer("a", 20, &[task("c", "ses_b")])]),
        child("ses_b", "ses_a", &[user("b1", 21, "look"), answer("b2", 22, &[])]),
    ] {
        let id = session["info"]["id"].as_str().unwrap();
        scratch.input(&format!("session/p/{id}.json"), format!("{:#}", session["info"]));
        for message in session["messages"].as_array().unwrap() {
            let name = message["info"]["id"].as_str().unwrap();
            scratch.input(&format!("message/{id}/{name}.json"), message["info"].to_string());
            for (number, part) in message["parts"].as_array().unwrap().iter().enumerate() {
                scratch.input(&format!("part/{name}/prt_{number}.json"), part.to_string());
            }
        }
    }
    scratch.input("part/a/prt_9.json", "{\"type\":");
    scratch.import(scratch.dir.path().join("in/session/p/ses_a.json"));
    assert_eq!(scratch.token_counts(), json!([180, 40, 20]));
    assert_eq!(scratch.gaps("ses_a"), ["record_skipped prt_9"]);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
}

#[test]
fn a_child_that_no_call_started_grows_too() {
    let scratch = Scratch::new();
    scratch.input("a.json", export("ses_a", &[user("u", 10, "go")]).to_string());
    for reply in [bare_answer("b", 20, &[text("so")]), answer("b", 20, &[text("so far")])] {
        scratch.input("b.json", child("ses_b", "ses_a", &[reply]).to_string());
        scratch.import_all();
    }
    assert_eq!(scratch.token_counts(), json!([90, 20, 10]));
    assert_eq!(scratch.gaps("ses_a"), ["subagent_without_call ses_b"]);
}

#[test]
fn an_earlier_export_adds_what_was_reverted_and_takes_no_later_child() {
    let scratch = Scratch::new();
    let later = [user("u2", 30, "instead"), answer("a2", 40, &[task("c", "ses_b")])];
    scratch.input("a.json", export("ses_a", &later).to_string());
    scratch.input("b.json", child("ses_b", "ses_a", &[user("b", 41, "look")]).to_string());
    let earlier = [user("u1", 10, "go"), answer("a1", 20, &[])];
    scratch.input("c.json", export("ses_a", &earlier).to_string());
    scratch.import_all();
    assert_eq!(scratch.texts("ses_a", "prompt"), ["go", "instead", "look"]);
    assert_eq!(scratch.gaps("ses_a"), [""; 0]);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
}

#[test]
fn a_repeated_message_counts_once_and_another_with_its_id_counts_too() {
    let scratch = Scratch::new();
    let messages = [20, 20, 30].map(|time| answer("a", time, &[bash("c", failed("no"))]));
    scratch.import_export(&messages);
    assert_eq!(scratch.import_export(&messages).sessions[0].new_events, 0);
    assert_eq!(scratch.token_counts(), json!([180, 40, 20]));
    assert_eq!(scratch.totals()["tools"]["total_calls"], 2);
}

#[test]
fn what_a_run_of_version_2_printed_has_its_outcomes_and_its_reasoning() {
    let mut created = done(json!({}));
    created["output"] = "Created file successfully: a".into();
    let calls = [
        ("write", created),
        ("shell", done(json!({ "exit": 1 }))),
        ("execute", done(json!({ "error": true }))),
        ("shell", failed("Permission denied: shell")),
        ("shell", failed("Permission denied: /root")),
        ("shell", failed("The user declined this tool call")),
        ("shell", failed("This non-interactive run cannot ask the user for permission, so")),
    ];
    let event = |kind, mut part: Value| {
        part["messageID"] = "a".into();
        json!({ "type": kind, "timestamp": 20, "sessionID": "ses_a", "part": part })
    };
    let mut events = vec![event("step_start", json!({ "type": "step-start" }))];
    for (number, (name, mut state)) in calls.into_iter().enumerate() {
        state["metadata"] = json!({ "metadata": state["metadata"], "providerCall": {} });
        let id = format!("c{number}");
        let part = json!({ "type": "tool", "partID": "p", "id": id, "tool": name, "state": state });
        events.push(event("tool_use", part));
    }
    events.push(event("step_finish", finish(json!({ "input": 1, "output": 5, "reasoning": 2 }))));
    let scratch = Scratch::new();
    scratch.import(scratch.input("run.jsonl", jsonl(&events)));
    assert!(scratch.outline("ses_a").contains("call:a:c1 shell Failed"));
    assert_eq!(scratch.totals()["tools"]["failed"], 6);
    assert_eq!(scratch.fields("ses_a", "created_file"), json!([true]));
    assert_eq!(scratch.fields("ses_a", "status"), json!(["denied", "denied", "denied"]));
    assert_eq!(scratch.fields("ses_a", "decided_by"), json!(["rule", "person"]));
    assert_eq!(scratch.token_counts(), json!([1, 7, null]));
}

#[test]
fn a_failed_turn_has_one_error_with_or_without_an_answer() {
    let flat = |kind, time: u32| {
        let (id, error) = (format!("m{time}"), json!({ "message": "no model" }));
        json!({ "id": id, "type": kind, "time": { "created": time }, "error": error })
    };
    let scratch = Scratch::new();
    let answered = [user("u", 10, "go"), flat("assistant", 11), flat("idle", 12)];
    scratch.import_export(&[&answered[..], &[user("v", 20, "go"), flat("idle", 21)]].concat());
    assert_eq!(scratch.fields("ses_a", "error_type"), json!(["api_error", "api_error"]));
}

#[test]
fn a_session_has_its_title_once_it_is_named() {
    let scratch = Scratch::new();
    let mut session = export("ses_a", &[user("u", 10, "go")]);
    for (title, expected) in [("New session - 2026", "go"), ("Refunds", "Refunds")] {
        session["info"]["title"] = title.into();
        scratch.import(scratch.input("a.json", session.to_string()));
        let history = scratch.open("ses_a").history;
        let description = crate::analysis::describe(&history, &mut scratch.store.content());
        assert_eq!(description.unwrap().title.unwrap(), expected);
    }
}
