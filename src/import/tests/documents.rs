use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{import_paths, jsonl};
use crate::import::ImportProgress;
use crate::testing::Scratch;

fn trajectory(steps: Value) -> Value {
    json!({ "schema_version": "ATIF-v1.7", "session_id": "s", "agent": { "name": "a" }, "steps": steps })
}

fn answer(text: &str) -> Value {
    let metrics = json!({ "prompt_tokens": 100, "cached_tokens": 30, "completion_tokens": 10 });
    json!({ "source": "agent", "message": text, "metrics": metrics })
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn delegating(reference: Value) -> Value {
    let call = json!({ "tool_call_id": "c", "function_name": "delegate", "arguments": {} });
    let result = json!({ "source_call_id": "c", "subagent_trajectory_ref": [reference] });
    let step = json!({ "tool_calls": [call], "observation": { "results": [result] } });
    trajectory(json!([with(answer("go"), step), answer("done")]))
}

fn counts(scratch: &Scratch) -> Value {
    let totals = scratch.totals();
    let tokens = &totals["tokens"];
    json!([totals["llm_calls"], tokens["input"], tokens["cache_read"], tokens["output"]])
}

#[test]
fn results_pair_with_their_calls_and_only_a_stated_failure_counts() {
    let call =
        |id, tool| json!({ "tool_call_id": id, "function_name": tool, "arguments": { "x": 1 } });
    let results = json!([
        { "source_call_id": "b", "content": "no", "extra": { "tool_result_is_error": true } },
        { "source_call_id": "a", "content": [{ "type": "text", "text": "yes" }] },
        { "content": "the screen" },
    ]);
    let acting = json!({ "tool_calls": [call("a", "read"), call("b", "run")], "observation": { "results": results } });
    let steps = json!([
        { "source": "user", "message": "go" },
        with(answer("acting"), acting),
        { "source": "system", "message": "", "extra": { "context_management": { "type": "compaction" } } },
        { "source": "agent", "message": "scripted", "llm_call_count": 0 },
        with(answer("thrice"), json!({ "llm_call_count": 3 })),
    ]);
    let scratch = Scratch::new();
    scratch.import(scratch.input("t.json", format!("{:#}", trajectory(steps))));
    assert_snapshot!(scratch.outline("s"), @"
    1.1 task_assigned <
    1.2 llm_called < 1.1
    1.2:call1 read Other < 1.2
    1.2:call2 run Failed < 1.2
    1.2:result3 context_added < 1.2:call1 1.2:call2
    1.3 checkpoint_saved < 1.2:result3
    1.4 action_dispatched < 1.3
    1.5 llm_called < 1.4
    ");
    assert_eq!(scratch.texts("s", "output"), ["yes", "no"]);
    assert_eq!(counts(&scratch), json!([4, 140, 60, 20]));
}

#[test]
fn a_continuation_is_read_once_and_its_copied_context_is_not_counted() {
    let first =
        with(trajectory(json!([answer("one")])), json!({ "continued_trajectory_ref": "a.json" }));
    let copied = with(answer("one"), json!({ "is_copied_context": true }));
    let more = json!({ "final_metrics": { "total_prompt_tokens": 9999 }, "continued_trajectory_ref": "b.json" });
    let scratch = Scratch::new();
    scratch.import(scratch.input("b.json", first.to_string()));
    scratch.input("a.json", with(trajectory(json!([copied, answer("two")])), more).to_string());
    // The two refer to each other, so either could be taken for the first.
    scratch.import(scratch.dir.path().join("in/b.json"));
    assert_snapshot!(scratch.outline("s"), @"
    1.1 llm_called <
    2.1 context_added < 1.1
    2.2 llm_called < 2.1
    ");
    assert_eq!(counts(&scratch), json!([2, 140, 60, 20]));
}

#[test]
fn a_subagent_is_linked_both_ways_whether_embedded_or_in_a_file() {
    let child = with(trajectory(json!([answer("child")])), json!({ "trajectory_id": "t" }));
    let (embedded, filed) = (Scratch::new(), Scratch::new());
    let parent = delegating(json!({ "trajectory_id": "t" }));
    embedded.input("t.json", with(parent, json!({ "subagent_trajectories": [child] })).to_string());
    filed.input("t.json", delegating(json!({ "trajectory_path": "sub/c.json" })).to_string());
    filed.input("sub/c.json", child.to_string());
    for scratch in [&embedded, &filed] {
        let report = scratch.import_all();
        assert_eq!((report.sessions.len(), report.warning_count), (1, 0));
        assert_eq!(counts(scratch), json!([3, 210, 90, 30]));
    }
    assert_eq!(embedded.outline("s"), filed.outline("s"));
    assert_snapshot!(filed.outline("s"), @"
    1.1 llm_called <
    1.1:call1 delegate Other < 1.1
    agent-1.1.1.1 a < 1.1:call1
    agent-1.1.1.1/1.1 llm_called < agent-1.1.1.1
    agent-1.1.1.1:result result_received < agent-1.1.1.1/1.1
    1.2 llm_called < 1.1:call1 agent-1.1.1.1:result
    ");
}

#[test]
fn a_reference_never_leads_out_of_its_folder_and_a_late_subagent_is_marked() {
    let scratch = Scratch::new();
    let outside = scratch.input("outside.json", trajectory(json!([answer("private")])).to_string());
    for (folder, path) in [("up", "../outside.json"), ("absolute", outside.to_str().unwrap())] {
        let parent = delegating(json!({ "trajectory_path": path }));
        let report = scratch.import(scratch.input(&format!("{folder}/t.json"), parent.to_string()));
        assert!(report.warnings[0].message.contains("is not in the trajectory's folder"));
    }
    assert_eq!(scratch.texts("s", "text"), ["go", "done"]);
    scratch.input("absolute/outside.json", trajectory(json!([answer("late")])).to_string());
    scratch.import(scratch.dir.path().join("in/absolute"));
    assert_eq!(scratch.open("s").graph.unlinked_agents().count(), 1);
}

#[test]
fn runs_that_share_an_id_stay_apart_and_one_that_grew_is_extended() {
    let run = |texts: &[&str]| trajectory(texts.iter().map(|text| answer(text)).collect());
    let scratch = Scratch::new();
    scratch.import(
        scratch.input("t.jsonl", jsonl(&[run(&["a", "b"]), run(&["a", "c"]), run(&["a", "d"])])),
    );
    let grown = [run(&["a", "d", "f"]), run(&["a", "c"]), run(&["a", "b", "e"])];
    let report = scratch.import(scratch.input("t.jsonl", jsonl(&grown)));
    assert_eq!(
        report.sessions.iter().map(|session| session.new_steps).collect::<Vec<_>>(),
        [1, 0, 1]
    );
    assert_eq!(scratch.store.sessions().unwrap().len(), 3);
    assert_eq!(scratch.texts("s", "text"), ["a", "b", "e"]);
}

#[test]
fn the_nan_that_python_writes_is_no_number_and_an_unknown_source_is_reported() {
    let steps =
        json!([with(answer("NaN"), json!({ "source": "Agent", "cost": 7 })), { "source": "tool" }]);
    let scratch = Scratch::new();
    let report = scratch
        .import(scratch.input("t.json", trajectory(steps).to_string().replace(":7", ":NaN")));
    assert!(matches!(&report.warnings[..], [only] if only.message.contains("no known `source`")));
    assert_eq!(
        (counts(&scratch), &scratch.texts("s", "text")[0][..]),
        (json!([1, 70, 30, 10]), "NaN")
    );
}

fn swe(actions: &[&str], sent: u32) -> Value {
    let step =
        |action: &&str| json!({ "action": action, "observation": "seen", "response": "why" });
    let answer = |action, name| {
        let calls = json!([{ "id": "same", "function": { "name": name } }]);
        json!({ "role": "assistant", "action": action, "tool_calls": calls })
    };
    json!({
        "trajectory": actions.iter().map(step).collect::<Vec<_>>(),
        "history": [{ "role": "user", "content": "fix" }, answer("bad", "refused"), answer("ls -l", "bash"), answer("x", "y"), answer("x", "y")],
        "info": { "exit_status": (actions.len() > 1).then_some("submitted (exit_cost)"), "model_stats": { "tokens_sent": sent, "tokens_received": 0 } },
    })
}

#[test]
fn a_swe_agent_step_is_two_calls_and_the_runs_tokens_count_once() {
    let scratch = Scratch::new();
    scratch.import(scratch.input("s.traj", swe(&["ls -l"], 0).to_string()));
    assert_eq!(counts(&scratch), json!([1, null, null, null]));
    for sent in [50, 80] {
        scratch.import(
            scratch
                .input("s.traj", swe(&["ls -l", "./private/run.sh", "edit 1:2"], sent).to_string()),
        );
    }
    assert_snapshot!(scratch.outline("s"), @"
    opening1 task_assigned <
    step1 llm_called < opening1
    step1:call bash Other < step1
    step2 llm_called < step1:call
    step2:call bash Other < step2
    step3 llm_called < step2:call
    step3:call edit Other < step3
    ");
    assert_eq!(counts(&scratch), json!([3, 80, null, 0]));
    assert_eq!(scratch.totals()["tools"]["failed"], json!(null));
    let summary = std::fs::read_to_string(scratch.path("sessions/s/summary.md")).unwrap();
    assert!(summary.contains("- Status: PARTIAL") && summary.contains("- Tokens: 80"), "{summary}");
}

#[test]
fn mini_swe_agent_is_read_bare_or_wrapped() {
    let say = |role, text| json!({ "role": role, "content": text });
    let bare = json!([
        say("user", "fix"),
        say("assistant", "look\n```bash\ncat x\n```"),
        say("user", "<returncode>1</returncode>")
    ]);
    let usage = json!({ "prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": { "cached_tokens": 4 } });
    let extra = json!({ "actions": [{ "command": "a" }, { "command": "b" }], "response": { "usage": usage }, "timestamp": 1767528000.5 });
    let result = |code| with(say("tool", "out"), json!({ "extra": { "returncode": code } }));
    let messages =
        json!([with(say("assistant", "two"), json!({ "extra": extra })), result(0), result(2)]);
    let scratch = Scratch::new();
    scratch.input("bare.traj.json", format!("{bare:#}"));
    scratch.input(
        "new.traj.json",
        json!({ "trajectory_format": "mini-swe-agent-1.1", "messages": messages }).to_string(),
    );
    scratch.input(
        "chat.json",
        json!([say("user", "hi"), say("assistant", "```bash\nls\n```")]).to_string(),
    );
    let formats: Vec<_> = scratch.import_all().sessions.iter().map(|it| it.format).collect();
    assert_eq!(formats, ["mini-swe-agent", "mini-swe-agent", "messages"]);
    assert_snapshot!(scratch.outline("bare") + &scratch.outline("new"), @"
    message1 task_assigned <
    message2 llm_called < message1
    message2:call1 bash Failed < message2
    message1 llm_called <
    message1:call1 bash Succeeded < message1
    message1:call2 bash Failed < message1:call1
    ");
    assert_eq!(scratch.texts("bare", "input"), ["cat x"]);
    assert_eq!(scratch.events("new")[1]["timestamp"], "2026-01-04T12:00:00.500Z");
    assert_eq!(counts(&scratch), json!([3, 5, 4, 2]));
}

#[test]
fn a_folder_is_imported_past_its_bad_files_with_progress() {
    let scratch = Scratch::new();
    let good = |id: &str| {
        format!("{:#}", with(trajectory(json!([answer(id)])), json!({ "session_id": id })))
    };
    scratch.input("a.json", good("a"));
    scratch.input("b.json", &good("b")[..90]);
    scratch.input("c.json.zst", b"\x28\xb5\x2f\xfd\0");
    scratch.input("d.json", good("d"));
    let mut seen = Vec::new();
    let mut progress = |progress| {
        if let ImportProgress::Importing { done, total } = progress {
            seen.push((done, total));
        }
    };
    let report =
        import_paths(&scratch.store, &[scratch.dir.path().join("in")], false, &mut progress)
            .unwrap();
    assert_eq!(
        (report.sessions.len(), report.skipped_files.len(), seen),
        (2, 2, vec![(1, 2), (2, 2)])
    );
    let warned: Vec<_> =
        report.warnings.iter().map(|warning| warning.file.file_name().unwrap()).collect();
    assert_eq!(warned, ["b.json", "c.json.zst"]);
}

#[test]
fn a_run_that_has_no_steps_yet_is_one_session() {
    let scratch = Scratch::new();
    for steps in [json!([]), json!([]), json!([answer("done")])] {
        scratch.import(scratch.input("t.json", trajectory(steps).to_string()));
    }
    assert_eq!((scratch.store.sessions().unwrap().len(), scratch.states("s").len()), (1, 1));
}
