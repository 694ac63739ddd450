//! Verdicts that do not count, and the reason given for each.

use serde_json::{Value, json};

use super::{TestHistory, step_with};
use crate::event::{Policy, Verdict};
use crate::fold::DiscountReason::{
    AmendedAfterSigning, JudgeNotAdmitted, NewOutcome, SelfTrust, SignatureNotShared,
};
use crate::fold::{DiscountReason, Seq, State};
use crate::testing::{step, verdict};

/// A judge with a `+` in its name is a key, so a policy that lists it relies on signatures.
const KEY: &str = "carol+key";

fn judged_by(judge: &str, subject: &str, given: Verdict, upstream: bool) -> Value {
    let mut line = verdict(subject, given, upstream);
    line["data"]["by"] = judge.into();
    line
}

fn trusted_by(judge: &str, subject: &str) -> Value {
    judged_by(judge, subject, Verdict::Trusted, false)
}

fn admitting(judges: &[&str]) -> Policy {
    let judges = judges.iter().map(|judge| (*judge).to_owned()).collect();
    Policy { judges: Some(judges), forbid_self_trust: false }
}

fn amend(subject: &str, mut data: Value) -> Value {
    data["subject"] = subject.into();
    json!({ "event": "step_amended", "data": data })
}

fn with_links(mut line: Value, field: &str, steps: &[&str]) -> Value {
    line[field] = json!(steps);
    line
}

/// For each live step, the verdict that does not count for it and why.
fn discounted(history: &TestHistory) -> Vec<Option<(Seq, DiscountReason)>> {
    let steps: Vec<_> = history.graph.live().collect();
    let all = history.trust().discounted(&history.graph, &steps);
    all.into_iter().map(|found| found.map(|verdict| (verdict.at, verdict.reason))).collect()
}

#[test]
fn nothing_is_discounted_unless_it_would_change_the_verdict() {
    let mut history = TestHistory::of(&[step("a"), step("b"), trusted_by("alice", "@a")]);
    assert_eq!(discounted(&history), [None, None]);
    history.graph.adopt(&admitting(&["alice"]));
    history.add(&trusted_by("mallory", "@a"));
    assert_eq!(discounted(&history), [None, None]);
}

#[test]
fn a_barred_trusted_after_a_failed_is_discounted() {
    let mut history =
        TestHistory::of(&[step("a"), step("b"), verdict("@a", Verdict::Failed, false)]);
    history.graph.adopt(&admitting(&["alice"]));
    let at = history.add(&trusted_by("mallory", "@a"));
    assert_eq!(history.states(), [State::Failed, State::Tainted]);
    assert_eq!(discounted(&history), [Some((at, JudgeNotAdmitted)), None]);
}

#[test]
fn a_barred_verdict_is_discounted_for_its_upstream_and_stays_so_under_a_looser_policy() {
    let mut history = TestHistory::of(&[step("a"), step("b")]);
    history.graph.adopt(&admitting(&["alice"]));
    history.add(&step("c"));
    let at = history.add(&judged_by("mallory", "@b", Verdict::Trusted, true));
    let expected = [Some((at, JudgeNotAdmitted)), Some((at, JudgeNotAdmitted)), None];
    assert_eq!(discounted(&history), expected);
    history.graph.adopt(&Policy::default());
    assert_eq!(discounted(&history), expected);
}

#[test]
fn self_trust_is_discounted_for_the_judges_own_steps_only() {
    let by = |name, agent| step_with(name, json!({ "agent_id": agent }));
    let last = with_links(by("last", "bob"), "deps", &["@hers", "@his"]);
    let mut history = TestHistory::of(&[by("hers", "alice"), by("his", "bob"), last]);
    history.graph.adopt(&Policy { judges: None, forbid_self_trust: true });
    let at = history.add(&judged_by("alice", "@last", Verdict::Trusted, true));
    assert_eq!(discounted(&history), [Some((at, SelfTrust)), None, None]);
}

#[test]
fn a_new_outcome_discounts_trust_in_a_step_and_in_its_parts() {
    let mut history =
        TestHistory::of(&[step("part"), with_links(step("whole"), "parts", &["@part"])]);
    let at = history.add(&trusted_by("alice", "@whole"));
    history.add(&amend("@whole", json!({ "usage": { "output": 5 } })));
    assert_eq!(discounted(&history), [None, None]);
    history.add(&amend("@whole", json!({ "exit_code": 1 })));
    assert_eq!(discounted(&history), [Some((at, NewOutcome)); 2]);
}

#[test]
fn under_signatures_any_later_amendment_discounts_trust() {
    let mut history = TestHistory::of(&[step("a")]);
    history.graph.adopt(&admitting(&["alice", KEY]));
    let at = history.add(&trusted_by("alice", "@a"));
    history.add(&amend("@a", json!({ "usage": { "output": 5 } })));
    assert_eq!(discounted(&history), [Some((at, AmendedAfterSigning))]);
    history.add(&amend("@a", json!({ "exit_code": 1 })));
    history.add(&amend("@a", json!({ "usage": { "output": 6 } })));
    assert_eq!(discounted(&history), [Some((at, NewOutcome))]);
}

#[test]
fn under_signatures_a_verdict_does_not_pass_through_same_as() {
    let copy =
        |name, original| with_links(step_with(name, json!({ "same_as": original })), "deps", &[]);
    let mut history = TestHistory::of(&[
        step("first"),
        step("second"),
        copy("first again", "@first"),
        step("part"),
        with_links(copy("second again", "@second"), "parts", &["@part"]),
    ]);
    history.graph.adopt(&admitting(&["alice", KEY]));
    let at = history.add(&judged_by("alice", "@second", Verdict::Trusted, true));
    let unshared = Some((at, SignatureNotShared));
    assert_eq!(discounted(&history), [None, None, unshared, unshared, unshared]);
}
