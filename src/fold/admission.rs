//! Which verdicts the policies let count.
//!
//! Only `trusted` and `not_pipeline_step` are restricted: anyone may raise a doubt. Such a verdict
//! must satisfy the policy in force when it was given, and the latest. So a stricter policy reaches
//! back, and a looser one does not.

use super::graph::{Graph, Judgement};
use super::seq::Seq;
use crate::event::Policy;

/// The policies of a history, each with its place.
pub(super) struct Admission<'a> {
    graph: &'a Graph,
    policies: Vec<(Seq, Policy)>,
}

impl<'a> Admission<'a> {
    pub(super) fn of(graph: &'a Graph) -> Self {
        let parsed = graph
            .policies
            .iter()
            .filter_map(|it| Some((it.0, serde_json::from_str(graph.names.get(it.1)).ok()?)));
        Self { graph, policies: parsed.collect() }
    }

    /// Admits every verdict, whatever the policies of `graph` say.
    pub(super) fn of_everyone(graph: &'a Graph) -> Self {
        Self { graph, policies: Vec::new() }
    }

    /// Whether `judgement` counts for `step`, which need not be its subject.
    #[inline]
    pub(super) fn admits(&self, judgement: &Judgement, step: Seq) -> bool {
        self.policies.is_empty()
            || judgement.verdict().taints()
            || self.policies_allow(judgement, step)
    }

    /// Whether the policies admit the judge of `judgement`, leaving aside whose work it is about.
    pub(super) fn admits_judge(&self, judgement: &Judgement) -> bool {
        let [by, signer] = [judgement.by, judgement.signer].map(|name| self.graph.names.get(name));
        self.policies_over(judgement).all(|policy| policy.admits(by, signer))
    }

    fn policies_allow(&self, judgement: &Judgement, step: Seq) -> bool {
        let [by, signer] = [judgement.by, judgement.signer].map(|name| self.graph.names.get(name));
        self.policies_over(judgement).all(|policy| {
            policy.admits(by, signer)
                && !(policy.forbid_self_trust && self.graph.is_work_of(step, by))
        })
    }

    /// The policy that was in force when `judgement` was given, and the latest.
    fn policies_over(&self, judgement: &Judgement) -> impl Iterator<Item = &Policy> {
        let earlier = self.policies.partition_point(|(at, _)| *at < judgement.at);
        let in_force = self.policies[..earlier].last();
        in_force.into_iter().chain(self.policies.last()).map(|(_, policy)| policy)
    }
}

impl Graph {
    pub(crate) fn policy(&self) -> Option<Policy> {
        serde_json::from_str(self.names.get(self.policies.last()?.1)).ok()
    }

    pub(crate) fn is_work_of(&self, step: Seq, judge: &str) -> bool {
        judge.trim()
            == Some(self.agent(step)).filter(|agent| !agent.is_empty()).unwrap_or(Policy::LEAD)
    }

    pub(super) fn relies_on_signatures(&self) -> bool {
        self.policy().is_some_and(|policy| policy.relies_on_signatures())
    }

    /// The verdicts that a policy keeps from counting for their own subjects, in log order.
    pub(crate) fn barred_verdicts(&self) -> Vec<Seq> {
        let admission = Admission::of(self);
        let barred = self.judgements.iter().filter(|it| !admission.admits(it, it.subject));
        barred.map(|judgement| judgement.at).collect()
    }
}
