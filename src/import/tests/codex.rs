use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{check_growth, jsonl, time};
use crate::testing::Scratch;

fn record(kind: &str, payload: Value) -> Value {
    json!({ "type": kind, "payload": payload })
}

fn header(id: &str, mut more: Value) -> Value {
    (more["id"], more["cwd"]) = (id.into(), "/p".into());
    record("session_meta", more)
}

fn message(role: &str, text: &str) -> Value {
    record(
        "response_item",
        json!({ "type": "message", "role": role, "content": [{ "type": "input_text", "text": text }] }),
    )
}

fn call(id: &str, tool: &str, input: &str) -> Value {
    record(
        "response_item",
        json!({ "type": "custom_tool_call", "status": "completed", "call_id": id, "name": tool, "input": input }),
    )
}

fn output(id: &str, text: &str) -> Value {
    record(
        "response_item",
        json!({ "type": "custom_tool_call_output", "call_id": id, "output": text }),
    )
}

fn tokens(calls: u32) -> Value {
    json!({ "input_tokens": 100 * calls, "cached_input_tokens": 30 * calls, "output_tokens": 10 * calls, "reasoning_output_tokens": 4 * calls })
}

/// The row after call number `calls` of a thread; every call costs the same.
fn usage(calls: u32) -> Value {
    record(
        "event_msg",
        json!({ "type": "token_count", "info": { "total_token_usage": tokens(calls), "last_token_usage": tokens(1) } }),
    )
}

fn rollout(start: u32, records: &[Value]) -> String {
    let timed = |(second, record): (u32, &Value)| {
        let mut record = record.clone();
        (record["timestamp"], record["ordinal"]) = (time(second).into(), (second - start).into());
        record
    };
    jsonl(&(start..).zip(records).map(timed).collect::<Vec<_>>())
}

fn exchange(prompt: &str, calls: u32) -> [Value; 3] {
    [message("user", prompt), message("assistant", &format!("answer to {prompt}")), usage(calls)]
}

fn working_session() -> String {
    let patch = |action| format!("*** Begin Patch\n*** {action} File: a.py\n+x\n*** End Patch");
    rollout(
        0,
        &[
            header("s", json!({})),
            message("user", "<environment_context>…"),
            message("user", "fix it"),
            record("event_msg", json!({ "type": "user_message", "message": "fix it" })),
            record("event_msg", json!({ "type": "token_count", "info": null })),
            message("assistant", "patching"),
            call("add", "apply_patch", &patch("Add")),
            usage(1),
            output("add", r#"{"output":"done","metadata":{"exit_code":0}}"#),
            usage(1),
            call("run", "exec_command", "pytest"),
            call("wait", "exec_command", "serve"),
            record(
                "token_usage_record",
                json!({ "usage": tokens(1), "thread_token_usage": tokens(2) }),
            ),
            output("run", "Process exited with code 1\nOutput:\nExit code: 0"),
            output("wait", "Process running with session ID 4\nOutput:\nExit code: 1"),
            usage(2),
            record("compacted", json!({ "replacement_history": [message("user", "fix it")] })),
            usage(2),
            call("edit", "exec", &format!("tools.apply_patch({})", json!(patch("Update")))),
            output("edit", "Script failed\nOutput:\n"),
            usage(3),
        ],
    )
}

#[test]
fn calls_usage_and_failures_are_each_counted_once() {
    let scratch = Scratch::new();
    let packed = zstd::encode_all(working_session().as_bytes(), 1).unwrap();
    assert_eq!(scratch.import(scratch.input("t.jsonl.zst", packed)).warning_count, 0);
    assert_snapshot!(scratch.outline("s"), @"
    context#1 context_added <
    prompt#1 task_assigned < context#1
    response#1 llm_called < prompt#1
    add apply_patch Succeeded < response#1
    run:response llm_called < add
    run exec_command Failed < run:response
    wait exec_command Other < run:response run
    compacted#1 checkpoint_saved < run wait
    edit:response llm_called < compacted#1
    edit exec Failed < add edit:response
    ");
    let totals = scratch.totals();
    assert_eq!(
        ["/llm_calls", "/tokens/input", "/tokens/cache_read", "/tools/failed"]
            .map(|at| totals.pointer(at).unwrap()),
        [3, 210, 90, 2]
    );
}

#[test]
fn a_growing_file_ends_as_one_import_would() {
    check_growth("s", &working_session());
}

#[test]
fn the_old_shape_has_steps_but_no_counted_calls() {
    let items = [
        message("user", "go"),
        call("c", "shell", "ls"),
        output("c", "Exit code: 0"),
        message("assistant", "done"),
    ];
    let mut lines = vec![
        json!({ "id": "s", "timestamp": time(0), "instructions": null }),
        json!({ "record_type": "state" }),
    ];
    lines.extend(items.map(|item| item["payload"].clone()));
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", jsonl(&lines)));
    assert_snapshot!(scratch.outline("s"), @"
    prompt#1 task_assigned <
    c:response llm_called < prompt#1
    c shell Succeeded < c:response
    response#1 llm_called < c
    ");
    assert_eq!(
        [&scratch.totals()["llm_calls"], &scratch.totals()["tokens"]["input"]],
        [&Value::Null; 2]
    );
}

#[test]
fn forks_share_their_parents_history_and_siblings_do_not_match() {
    let parent = [&[header("p", json!({}))][..], &exchange("one", 1), &exchange("two", 2)].concat();
    let fork = |id: &str, of: &str, copied: &[Value], prompt: &str, calls| {
        [&[header(id, json!({ "forked_from_id": of }))][..], copied, &exchange(prompt, calls)]
            .concat()
    };
    let child = fork("a", "p", &parent[..4], "other", 7);
    let scratch = Scratch::new();
    scratch.input("p.jsonl", rollout(0, &parent));
    scratch.input("a.jsonl", rollout(20, &child));
    scratch.input("b.jsonl", rollout(40, &fork("b", "p", &parent[..4], "sibling", 7)));
    scratch.input("0.jsonl", rollout(60, &fork("grandchild", "a", &child, "deeper", 8)));
    let by_reference =
        header("c", json!({ "history_base": { "thread_id": "p", "end_ordinal_exclusive": 4 } }));
    scratch.input("c.jsonl", rollout(80, &[&[by_reference][..], &exchange("no copy", 9)].concat()));
    scratch.import_all();
    assert_eq!(scratch.totals()["llm_calls"], 6);
    assert_snapshot!(["grandchild", "c"].map(|session| scratch.outline(session)).join("\n"), @"
    prompt#1 task_assigned <
    response#1 llm_called < prompt#1
    prompt#2~a task_assigned < response#1
    response#2~a llm_called < prompt#2~a
    prompt#3~grandchild task_assigned < response#2~a
    response#3~grandchild llm_called < prompt#3~grandchild

    prompt#1 task_assigned <
    response#1 llm_called < prompt#1
    prompt#1~c task_assigned < response#1
    response#1~c llm_called < prompt#1~c
    ");
    assert!(scratch.import_all().sessions.iter().all(|imported| imported.new_events == 0));

    let reversed = Scratch::new();
    reversed.import(reversed.input("a.jsonl", rollout(20, &child)));
    reversed.import(reversed.input("p.jsonl", rollout(0, &parent)));
    assert_eq!(reversed.totals()["llm_calls"], 3);
}

#[test]
fn a_subagent_joins_its_parents_session_without_its_replayed_history() {
    let start = [
        header("p", json!({})),
        message("user", "go"),
        call("spawn", "spawn_agent", "{}"),
        usage(1),
        output("spawn", "kid"),
    ];
    let mut parent =
        rollout(0, &[&start[..], &[call("wait", "wait_agent", "{}"), usage(2)]].concat());
    parent += &rollout(50, &[output("wait", "42"), message("assistant", "it is 42"), usage(3)]);
    let source =
        json!({ "source": { "subagent": { "thread_spawn": { "parent_thread_id": "p" } } } });
    let finished = record("event_msg", json!({ "type": "task_complete" }));
    let child = rollout(
        10,
        &[&[header("kid", source)][..], &start[..4], &exchange("look", 5), &[finished]].concat(),
    );
    let scratch = Scratch::new();
    scratch.input("p.jsonl", &parent);
    scratch.input("kid.jsonl", &child);
    assert_eq!(scratch.import_all().warning_count, 0);
    assert_snapshot!(scratch.outline("p"), @"
    prompt#1 task_assigned <
    spawn:response llm_called < prompt#1
    spawn spawn_agent Other < spawn:response
    wait:response llm_called < spawn
    wait wait_agent Other < wait:response
    agent:kid agent_spawned < spawn wait
    prompt#2~kid task_assigned < wait agent:kid
    response#1~kid llm_called < prompt#2~kid
    result#1~kid result_received Succeeded < response#1~kid
    wait:report context_added < wait result#1~kid
    response#1 llm_called < wait:report
    ");
    assert_eq!([&scratch.totals()["llm_calls"], &scratch.totals()["agents"]["succeeded"]], [4, 1]);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);

    let apart = Scratch::new();
    apart.import(apart.input("p.jsonl", parent));
    apart.import(apart.input("kid.jsonl", child));
    assert_eq!(apart.open("p").graph.unlinked_agents().collect::<Vec<_>>(), ["kid"]);
}

#[test]
fn an_output_before_its_call_is_imported_once() {
    let scratch = Scratch::new();
    scratch.input(
        "t.jsonl",
        rollout(0, &[header("s", json!({})), output("c", "early"), call("c", "shell", "ls")]),
    );
    assert_eq!([(); 2].map(|()| scratch.import_all().sessions[0].new_steps), [2, 0]);
    assert_eq!(scratch.texts("s", "output"), ["early"]);
}

#[test]
fn an_old_usage_row_does_not_take_later_output() {
    let records = [
        &[header("s", json!({}))][..],
        &exchange("one", 1),
        &exchange("two", 2),
        &[usage(1), message("assistant", "more")],
    ];
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", rollout(0, &records.concat())));
    assert_eq!(scratch.texts("s", "text"), ["answer to one", "answer to two", "more"]);
}

#[test]
fn a_mended_line_is_not_lost() {
    let good =
        rollout(0, &[header("s", json!({})), message("user", "first"), message("user", "second")]);
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.jsonl", good.replace("\"first\"", "\"first")));
    scratch.import(scratch.input("t.jsonl", &good));
    assert!(scratch.texts("s", "prompt").contains(&"first".to_owned()));
}

fn imported(records: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    let all = [&[header("s", json!({})), message("user", "go")], records].concat();
    scratch.import(scratch.input("t.jsonl", rollout(0, &all)));
    scratch
}

#[test]
fn a_rejected_patch_is_denied_and_wrote_nothing() {
    let scratch = imported(&[
        record("turn_context", json!({ "approval_policy": "untrusted" })),
        call("c", "apply_patch", "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"),
        output("c", "patch rejected by user"),
    ]);
    assert_eq!(scratch.fields("s", "status"), json!(["denied"]));
    assert_eq!(scratch.fields("s", "writes"), json!([]));
    assert_eq!(scratch.fields("s", "permission_mode"), json!(["untrusted"]));
}

#[test]
fn a_patch_that_deletes_or_moves_a_file_leaves_it_absent() {
    let patch =
        "*** Begin Patch\n*** Delete File: a\n*** Update File: b\n*** Move to: c\n*** End Patch";
    let scratch = imported(&[
        call("c", "apply_patch", patch),
        output("c", "Success. Updated the following files:\nD a\nM c"),
    ]);
    let writes = &scratch.fields("s", "writes")[0];
    assert_eq!([0, 1, 2].map(|at| writes[at]["absent"] == true), [true, true, false]);
}

#[test]
fn a_rollback_is_a_rewind_and_an_api_error_is_a_step() {
    let event = |payload| record("event_msg", payload);
    let scratch = imported(&[
        message("assistant", "one"),
        message("user", "<skill>\nnot the user's\n</skill>"),
        message("user", "delete it"),
        message("assistant", "two"),
        event(json!({ "type": "thread_rolled_back", "num_turns": 1 })),
        message("user", "keep it"),
        event(json!({ "type": "error", "message": "overloaded" })),
    ]);
    assert_eq!(scratch.texts("s", "prompt"), ["go", "delete it", "keep it"]);
    assert_eq!(scratch.fields("s", "rewind"), json!([true]));
    assert_eq!(scratch.texts("s", "message"), ["overloaded"]);
    let graph = scratch.open("s").graph;
    let upstream = graph.with_upstream(graph.live().next_back().into_iter());
    assert_eq!(graph.live().filter(|step| !upstream[*step as usize]).count(), 2);
}

#[test]
fn a_script_fails_if_a_command_in_it_does() {
    let command = |code: i32| {
        let item = json!({ "type": "CommandExecution", "id": format!("e{code}"), "exit_code": code, "status": "completed" });
        record("event_msg", json!({ "type": "item_completed", "item": item }))
    };
    let scratch = imported(&[
        call("c", "exec", "await tools.exec_command({})"),
        command(2),
        command(0),
        output("c", "Script completed\nWall time 0.1 seconds\nOutput:\n"),
    ]);
    assert!(scratch.outline("s").contains("c exec Failed"), "{}", scratch.outline("s"));
}
