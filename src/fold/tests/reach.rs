//! Which steps used a fault, and what containing it changes.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{TestHistory, fork};
use crate::fold::{Evidence, Graph, Reach, ResumableFold, Seq, Trust};

/// A step of an agent that follows the one before it, and is known to have used those in `used`.
fn step(event: &str, name: &str, used: &[&str]) -> Value {
    let entry = |name: &&str| json!({ "step": format!("@{name}"), "text_in": "input" });
    let used: Vec<_> = used.iter().map(entry).collect();
    json!({ "event": event, "data": { "name": name, "used_steps": used } })
}

fn call(name: &str, used: &[&str]) -> Value {
    step("tool_called", name, used)
}

fn verdict(name: &str, verdict: &str) -> Value {
    let data = json!({ "subject": format!("@{name}"), "verdict": verdict });
    json!({ "event": "verdict_recorded", "data": data })
}

impl TestHistory {
    /// Each live step's reach, or else its state.
    fn reaches(&self) -> String {
        let trust = self.trust();
        let word = |step| trust.reach(step).map_or(trust.state(step).name(), Reach::name);
        self.graph.live().map(word).collect::<Vec<_>>().join(" ")
    }

    /// Judges a step failed, and has `by` contain that.
    fn contain(&mut self, name: &str, by: &str) {
        let at = self.add(&verdict(name, "failed"));
        let data =
            json!({ "verdict": self.graph.hash(at), "used": 0, "by": by, "changes_trust": true });
        self.add(&json!({ "event": "agentlog.contained", "data": data }));
    }
}

fn chores() -> TestHistory {
    TestHistory::of(&[
        call("look", &[]),
        call("notes", &[]),
        call("client", &["look"]),
        call("copy", &["client"]),
        call("last", &["notes"]),
    ])
}

#[test]
fn use_is_followed_through_any_number_of_steps_and_the_path_is_that_of_the_evidence() {
    let mut history = chores();
    history.add(&verdict("look", "failed"));
    assert_eq!(history.reaches(), "failed seen used used seen");
    let path = |step| history.trust().cause(&history.graph, step);
    assert_eq!(history.names(path(3).iter().map(|link| link.to)), ["client", "look"]);
    assert!(path(3).iter().all(|link| link.evidence == Evidence::Text));
    assert_eq!(path(4)[0].evidence, Evidence::Context);
}

#[test]
fn a_step_with_no_evidence_either_way_counts_as_used() {
    let mut history = chores();
    history.add(&json!({ "event": "tool_called", "data": { "name": "bare" } }));
    history.add(&call("after", &["bare"]));
    history.add(&verdict("look", "suspect"));
    assert!(history.reaches().ends_with("seen used used"));
}

#[test]
fn the_work_that_a_faulty_prompt_or_response_asked_for_used_it() {
    let mut history = TestHistory::of(&[
        step("task_assigned", "first", &[]),
        step("llm_called", "response", &[]),
        call("asked", &[]),
        step("llm_called", "next", &[]),
        step("task_assigned", "second", &[]),
        call("later", &[]),
    ]);
    let mut of_response = history.clone();
    history.add(&verdict("first", "failed"));
    assert_eq!(history.reaches(), "failed used used used seen seen");
    of_response.add(&verdict("response", "failed"));
    assert_eq!(of_response.reaches(), "unreviewed failed used seen seen seen");
}

#[test]
fn a_contained_fault_taints_its_users_also_later_ones_until_a_plain_verdict() {
    let mut history = chores();
    history.contain("look", "me");
    assert_eq!(history.reaches(), "failed unreviewed used used unreviewed");
    history.add(&call("late", &["copy"]));
    history.add(&json!({ "event": "tool_called", "deps": ["@last"], "data": { "name": "clean" } }));
    history
        .add(&json!({ "event": "tool_called", "deps": ["@client"], "data": { "name": "bare" } }));
    assert!(history.reaches().ends_with("unreviewed used unreviewed used"));
    history.add(&verdict("look", "failed"));
    assert!(history.reaches().starts_with("failed seen used used seen"));
}

#[test]
fn containing_one_fault_leaves_another_as_it_is() {
    let mut history = chores();
    history.add(&verdict("copy", "failed"));
    history.contain("look", "me");
    assert_eq!(history.reaches(), "failed unreviewed used failed seen");
    assert_eq!(history.summary().root_causes, [0]);
}

#[test]
fn a_containment_counts_only_if_the_policy_admits_it_and_no_verdict_may_be_lost() {
    let policy =
        json!({ "judges": ["lead", "auditor"], "forbid_self_trust": true, "changes_trust": true });
    for (by, notes) in [("auditor", "unreviewed"), ("stranger", "seen"), ("lead", "seen")] {
        let mut history = chores();
        history.add(&json!({ "event": "agentlog.policy", "data": policy }));
        history.contain("look", by);
        assert!(history.reaches().starts_with(&format!("failed {notes}")), "{by}");
        let loss = json!({ "ancestor": "p", "inherited": 5, "changes_trust": true });
        history.add(&json!({ "event": "agentlog.verdicts_lost", "data": loss }));
        assert!(history.reaches().starts_with("failed seen"), "{by}");
    }
}

#[test]
fn nobody_contains_their_own_fault_through_an_equal_step() {
    let mut history = chores();
    let twin = json!({ "name": "twin", "agent_id": "other", "same_as": "@look" });
    history.add(&json!({ "event": "tool_called", "deps": [], "data": twin }));
    let policy = json!({ "forbid_self_trust": true, "changes_trust": true });
    history.add(&json!({ "event": "agentlog.policy", "data": policy }));
    history.contain("twin", "lead");
    assert!(history.reaches().starts_with("failed seen"), "{}", history.reaches());
}

#[test]
fn a_fork_keeps_later_trusted_steps_without_a_contained_fault_or_its_users() {
    let mut history = chores();
    history.contain("look", "me");
    let mut trusted = verdict("last", "trusted");
    trusted["data"]["upstream"] = true.into();
    history.add(&trusted);
    history.add(&fork(None, true));
    assert_eq!(history.names(history.graph.live()), ["notes", "last"]);
    assert_eq!(history.reaches(), "trusted trusted");
}

proptest! {
    #![proptest_config(crate::testing::seeded(128))]

    #[test]
    fn containing_a_fault_clears_just_the_steps_that_only_saw_it(
        uses in prop::collection::vec(prop::option::of(prop::collection::vec(any::<prop::sample::Index>(), 0..3)), 2..20),
        fault in any::<prop::sample::Index>(),
    ) {
        let mut history = TestHistory::of(&[call("0", &[])]);
        for (number, used) in (1..).zip(&uses) {
            let names: Vec<_> = used.iter().flatten().map(|it| it.index(number).to_string()).collect();
            let mut line = call(&number.to_string(), &names.iter().map(String::as_str).collect::<Vec<_>>());
            if used.is_none() {
                line["data"]["used_steps"] = Value::Null;
            }
            history.add(&line);
        }
        let fault = fault.index(uses.len());
        let mut contained = history.clone();
        history.add(&verdict(&fault.to_string(), "failed"));
        contained.contain(&fault.to_string(), "me");
        prop_assert_eq!(history.reaches().replace("seen", "unreviewed"), contained.reaches());
        for (history, step) in [&history, &contained].into_iter().flat_map(|it| it.graph.live().map(move |step| (it, step))) {
            let cause = history.trust().cause(&history.graph, step).last().map(|link| link.to);
            prop_assert_eq!(cause, history.trust().reach(step).map(|_| fault as Seq));
        }
        let mut bytes = Vec::new();
        contained.graph.write_snapshot(&mut bytes).unwrap();
        let read = Graph::read_snapshot(&mut bytes.as_slice(), bytes.len() as u64).unwrap();
        prop_assert_eq!(Trust::of(&read).unwrap(), contained.trust());
    }
}
