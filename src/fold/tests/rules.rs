//! The edges that the fold adds, and the rules that the model does not cover.

use serde_json::{Value, json};

use super::State::{Failed, Provisional, Tainted, Trusted, Unreviewed};
use super::{TestHistory, Trust, fork, step_with};
use crate::event::{Effects, Verdict};
use crate::fold::Fold;
use crate::testing::{step, verdict};

fn independent(name: &str, data: Value, content: Value) -> Value {
    let mut line = step_with(name, data);
    (line["deps"], line["content"]) = (json!([]), content);
    line
}

fn amend(subject: &str, mut data: Value) -> Value {
    data["subject"] = subject.into();
    json!({ "event": "step_amended", "data": data })
}

#[test]
fn a_spawn_follows_the_last_live_step_of_each_agent_it_waits_for() {
    let by = |name, agent| step_with(name, json!({ "agent_id": agent }));
    let mut history =
        TestHistory::of(&[by("a1", "a"), by("b1", "b"), by("a2", "a"), by("b2", "b")]);
    history.add(&fork(Some(history.marks["a2"]), false));
    history.add(&json!({ "event": "agent_spawned", "data": { "agent_id": "c", "dependencies": ["a", "b", "nobody"] } }));
    assert_eq!(history.last_follows(), ["b1", "a2"]);
}

#[test]
fn a_read_follows_the_last_live_write_of_that_content_there() {
    let access = |name, field: &str, path, text: Option<&str>| {
        let entry = json!({ "path": path, "content": text.map(|_| "bytes") });
        independent(
            name,
            json!({ field: [entry] }),
            json!(text.map(|text| json!({ "bytes": text }))),
        )
    };
    let mut history = TestHistory::of(&[
        access("old", "writes", "a.csv", Some("1")),
        access("new", "writes", "a.csv", Some("2")),
        access("elsewhere", "writes", "b.csv", Some("1")),
        independent("table", json!({ "writes": [{ "table": "a.csv" }] }), Value::Null),
    ]);
    let follows = |history: &mut TestHistory, text| {
        history.add(&access("reader", "reads", "a.csv", text));
        history.last_follows().concat()
    };
    assert_eq!(follows(&mut history, Some("1")), "old");
    assert_eq!(follows(&mut history, None), "new");
    assert_eq!(follows(&mut history, Some("edited by hand")), "");
    history.add(&amend("@elsewhere", json!({ "writes": ["a.csv"] })));
    assert_eq!(
        follows(&mut history, Some("1")),
        "elsewhere",
        "an unstated write could be any content"
    );
    history.add(&fork(Some(history.marks["old"]), false));
    assert_eq!(follows(&mut history, None), "old");
}

#[test]
fn a_successful_run_retires_earlier_runs_of_its_command() {
    let run = |id: &str, key: &str, success: bool| {
        [
            json!({ "event": "run_started", "data": { "run_id": id, "command_key": key } }),
            step_with(id, json!({ "run_id": id })),
            json!({ "event": "run_finished", "data": { "run_id": id, "success": success } }),
        ]
    };
    let mut history = TestHistory::of(
        &[run("first", "x", true), run("other", "y", true), run("broken", "x", false)].concat(),
    );
    assert_eq!(history.names(history.graph.live()), ["first", "other", "broken"]);
    history.add(&verdict("@first", Verdict::Failed, false));
    for line in run("fixed", "x", true) {
        history.add(&line);
    }
    assert_eq!(history.names(history.graph.live()), ["other", "fixed"]);
    assert_eq!(
        history.names(history.summary().root_causes.into_iter()),
        ["first"],
        "a live step rests on it"
    );
}

#[test]
fn only_a_new_outcome_cancels_trust() {
    let mut history =
        TestHistory::of(&[step("a"), step_with("b", json!({ "success": true })), step("c")]);
    history.add(&verdict("@c", Verdict::Trusted, true));
    history.add(&amend("@b", json!({ "usage": { "output": 5 } })));
    history.add(&amend("@b", json!({ "success": true })));
    assert_eq!(history.states(), [Trusted, Trusted, Trusted]);
    history.add(&amend("@b", json!({ "exit_code": 1 })));
    assert_eq!(history.states(), [Trusted, Unreviewed, Provisional]);
    history.add(&verdict("@b", Verdict::Failed, false));
    history.add(&amend("@b", json!({ "status": "completed" })));
    assert_eq!(history.states(), [Trusted, Failed, Tainted]);
}

#[test]
fn a_cancelled_verdict_is_as_if_never_given() {
    let mut history = TestHistory::of(&[
        step("a"),
        step("c"),
        independent("b", json!({ "same_as": "@a" }), Value::Null),
    ]);
    history.add(&verdict("@c", Verdict::Trusted, true));
    history.add(&verdict("@a", Verdict::Failed, false));
    history.add(&verdict("@b", Verdict::Trusted, false));
    history.add(&amend("@b", json!({ "success": false })));
    assert_eq!(history.states(), [Failed, Tainted, Failed]);
}

#[test]
fn an_unknown_rule_stops_trust_but_not_the_fold() {
    let mut history = TestHistory::of(&[step("a"), json!({ "event": "agentlog.note" })]);
    assert_eq!(history.states(), [Unreviewed]);
    history.add(&json!({ "event": "agentlog.quorum", "data": { "changes_trust": true } }));
    assert!(Trust::of(&history.graph).unwrap_err().to_string().contains("does not know"));
}

#[test]
fn unknown_types_are_steps_whatever_their_data() {
    let odd = json!({ "event": "mine", "data": { "name": 7, "agent_id": [], "reads": 3, "same_as": "him", "glue": "yes" } });
    let history = TestHistory::of(&[step("a"), odd]);
    assert_eq!(history.names(history.graph.live()), ["a", "mine"]);
    assert_eq!((history.last_follows(), history.states()), (vec!["a"], vec![Unreviewed; 2]));
}

#[test]
fn a_reference_to_no_step_is_damage() {
    let mut history = TestHistory::of(&[step("a")]);
    let event = history.seal(&json!({ "event": "mine", "deps": ["ab".repeat(32)] }));
    assert!(history.graph.step(event.get()).unwrap_err().to_string().contains("no earlier step"));
}

#[test]
fn effects_are_stated_or_implied_by_the_tool() {
    let effects = |data: Value| {
        let history = TestHistory::of(&[json!({ "event": "tool_called", "data": data })]);
        Effects::names(history.graph.effects(0)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(effects(json!({ "tool_name": "Read" })), "");
    assert_eq!(effects(json!({ "tool_name": "Bash" })), "command");
    assert_eq!(effects(json!({ "tool_name": "mcp__mail__send_the_weekly_message" })), "unknown");
    assert_eq!(effects(json!({ "tool_name": "Bash", "effects": [] })), "");
    assert_eq!(
        effects(json!({ "effects": ["network"], "writes": [{ "table": "t" }] })),
        "network database"
    );
}

/// A frame of even three bytes for each step would overflow this stack.
#[test]
fn a_long_chain_needs_no_stack() {
    const STEPS: u32 = 50_000;
    let job = || {
        let mut history = TestHistory::of(&[step("first")]);
        let line = json!({ "event": "mine" });
        for _ in 1..STEPS {
            history.add(&line);
        }
        history.add(&verdict(history.graph.hash(STEPS - 1), Verdict::Trusted, true));
        history.add(&fork(None, true));
        assert_eq!(history.states(), vec![Trusted; STEPS as usize]);
        history.add(&verdict("@first", Verdict::Failed, false));
        assert_eq!(history.trust().cause(&history.graph, STEPS - 1).len(), STEPS as usize - 1);
        assert_eq!(history.graph.live_downstream(0).len(), STEPS as usize - 1);
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(job).unwrap().join().unwrap();
}
