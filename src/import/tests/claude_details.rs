//! What people said and decided in Claude Code, what is easy to miss, and the gaps that are noted.

use serde_json::{Value, json};

use super::check_growth;
use super::script::Script;
use crate::testing::Scratch;

const REFUSAL: &str =
    "The user doesn't want to proceed with this tool use. The tool use was rejected.";

fn calling(tool: &str, input: Value) -> Script {
    Script::new(None, 0).prompt("ask", "go").call("m1", 1, "c", tool, input)
}

fn imported(script: &Script) -> Scratch {
    let scratch = Scratch::new();
    scratch.import(scratch.input("s.jsonl", script.text()));
    scratch
}

#[test]
fn a_message_typed_meanwhile_is_one_step_that_the_next_response_follows() {
    let queued = || calling("Bash", json!({})).queue("enqueue", Some("stop")).result("c", false);
    let attachment = json!({ "type": "queued_command", "prompt": "stop", "commandMode": "prompt" });
    for script in [
        queued().queue("remove", None),
        queued()
            .queue("remove", None)
            .add("attachment", "a", Value::Null)
            .with("attachment", attachment),
        queued().queue("dequeue", None).prompt("again", "stop"),
    ] {
        let scratch = imported(&script.say("m2"));
        assert_eq!(scratch.texts("s", "prompt"), ["go", "stop"]);
        let graph = scratch.open("s").graph;
        let [.., message, response] = graph.live().collect::<Vec<_>>()[..] else { panic!() };
        assert!(graph.upstream(response).any(|(step, _)| step == message));
        assert_eq!(graph.name(message), "task_assigned");
    }
}

#[test]
fn a_refused_call_wrote_nothing_and_has_the_mode_in_force() {
    let script = Script::new(None, 0)
        .prompt("ask", "go")
        .with("permissionMode", "plan".into())
        .call("m1", 1, "c", "Write", json!({ "file_path": "/p/a" }))
        .result_saying("c", true, REFUSAL)
        .prompt("on", "now")
        .with("permissionMode", "acceptEdits".into())
        .call("m2", 1, "cat", "Bash", json!({}))
        .result_saying("cat", false, REFUSAL);
    let scratch = imported(&script);
    let graph = scratch.open("s").graph;
    let refused: Vec<_> = graph.live().filter(|step| graph.is_refused(*step)).collect();
    assert_eq!(refused.iter().map(|step| graph.name(*step)).collect::<Vec<_>>(), ["Write"]);
    assert_eq!((scratch.fields("s", "writes"), graph.has_failed(refused[0])), (json!([]), false));
    let calls = scratch.events("s").into_iter().filter(|event| event["event"] == "tool_called");
    let modes: Vec<_> = calls.map(|call| call["data"]["permission_mode"].clone()).collect();
    assert_eq!(modes, ["plan", "acceptEdits"]);
    check_growth("s", &script.text());
}

#[test]
fn injected_text_is_no_prompt_and_a_prompt_on_an_earlier_turn_is_a_rewind() {
    let script = Script::new(None, 0)
        .prompt("ask", "go")
        .say("m1")
        .prompt("note", "<task-notification>done</task-notification>")
        .prompt("wrong", "delete it")
        .say("m2")
        .prompt("right", "keep it")
        .with("parentUuid", "m1.1".into());
    let scratch = imported(&script);
    assert_eq!(scratch.texts("s", "prompt"), ["go", "delete it", "keep it"]);
    assert_eq!(scratch.fields("s", "rewind"), json!([true]));
}

#[test]
fn a_result_may_come_before_its_call() {
    let mut script = calling("Bash", json!({})).result("c", true);
    script.records.swap(1, 2);
    let scratch = imported(&script);
    assert!(scratch.outline("s").contains("c Bash Failed < m1"), "{}", scratch.outline("s"));
    assert_eq!(scratch.gaps("s"), [""; 0]);
}

#[test]
fn a_tool_of_the_server_is_network_access() {
    let call = json!({ "type": "server_tool_use", "id": "srv", "name": "web_fetch", "input": {} });
    let error = json!({ "type": "web_fetch_tool_result_error", "error_code": "unavailable" });
    let result = json!({ "type": "web_fetch_tool_result", "tool_use_id": "srv", "content": error });
    let scratch = imported(
        &Script::new(None, 0).prompt("ask", "go").block("m1", 1, call).block("m1", 2, result),
    );
    assert!(scratch.outline("s").contains("srv web_fetch Failed"), "{}", scratch.outline("s"));
    assert_eq!(scratch.fields("s", "effects"), json!([["network"]]));
}

#[test]
fn a_saved_result_is_a_gap_until_its_file_is_found() {
    let stub = "<persisted-output>\nOutput too large (60KB). Full output saved to: /h/p/s/tool-results/c.txt\n\nPreview:\nall\n</persisted-output>";
    let scratch = imported(&calling("Bash", json!({})).result_saying("c", false, stub));
    assert_eq!(scratch.gaps("s"), ["output_not_found c"]);
    scratch.input("s/tool-results/c.txt", "all of it");
    scratch.import(scratch.dir.path().join("in/s.jsonl"));
    assert_eq!(scratch.texts("s", "full_output"), ["all of it"]);
    assert_eq!(scratch.gaps("s"), [""; 0]);
}

#[test]
fn what_is_skipped_or_not_found_is_noted_once() {
    let script = calling("Task", json!({ "prompt": "look" }))
        .result("c", false)
        .with("toolUseResult", json!({ "agentId": "kid" }))
        .result("lost", false)
        .add("novel", "n", Value::Null);
    let scratch = Scratch::new();
    scratch.input("s.jsonl", script.text() + "not JSON\n" + &Script::new(None, 9).say("m9").text());
    assert!(scratch.import_all().sessions[0].new_events > 0);
    assert_eq!(scratch.import_all().sessions[0].new_events, 0);
    let mut causes: Vec<_> =
        scratch.gaps("s").iter().map(|gap| gap.split(' ').next().unwrap().to_owned()).collect();
    causes.sort();
    assert_eq!(
        causes,
        ["call_not_found", "record_not_understood", "record_skipped", "subagent_not_found"]
    );
}

#[test]
fn an_import_that_missed_something_is_completed_and_nothing_comes_twice() {
    let early = calling("Write", json!({})).result("c", true).say("m2");
    let scratch = imported(&early);
    let whole = Script::new(None, 0)
        .prompt("ask", "go")
        .with("permissionMode", "default".into())
        .call("m1", 1, "c", "Write", json!({}))
        .queue("enqueue", Some("stop"))
        .result_saying("c", true, REFUSAL)
        .queue("remove", None)
        .say("m2");
    scratch.input("s.jsonl", whole.text());
    assert_eq!([(); 2].map(|()| scratch.import_all().sessions[0].new_steps), [1, 0]);
    let graph = scratch.open("s").graph;
    assert_eq!(graph.live().filter(|step| graph.is_refused(*step)).count(), 1);
    assert!(scratch.gaps("s")[0].starts_with("added_late"), "{:?}", scratch.gaps("s"));
}

#[test]
fn the_tokens_of_every_iteration_count() {
    let usage = json!({ "input_tokens": 10, "output_tokens": 1, "iterations": [
        { "type": "message", "input_tokens": 10, "output_tokens": 1 },
        { "type": "advisor_message", "model": "big", "input_tokens": 500, "output_tokens": 70 },
    ]});
    let message = json!({ "id": "m1", "model": "m", "content": [{ "type": "text", "text": "hm" }], "usage": usage });
    let tokens =
        &imported(&Script::new(None, 0).prompt("ask", "go").add("assistant", "a", message))
            .totals()["tokens"];
    assert_eq!([&tokens["input"], &tokens["output"]], [510, 71]);
}

#[test]
fn the_step_after_a_workflow_follows_its_agents() {
    let scratch = Scratch::new();
    let agent = Script::new(Some("kid"), 3).prompt("kid.ask", "look").say("k1");
    scratch.input("s/subagents/workflows/wf_7/agent-kid.jsonl", agent.text());
    let parent = calling("Workflow", json!({}))
        .at(20)
        .result("c", false)
        .with("toolUseResult", json!({ "runId": "wf_7" }));
    scratch.import(scratch.input("s.jsonl", parent.say("m2").text()));
    let graph = scratch.open("s").graph;
    let upstream = graph.with_upstream(graph.live().next_back().into_iter());
    assert!(graph.live().all(|step| upstream[step as usize]), "{}", scratch.outline("s"));
    assert_eq!((scratch.totals()["llm_calls"].as_u64(), scratch.gaps("s")), (Some(3), vec![]));
}
