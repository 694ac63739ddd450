//! Which verdicts the policies let count.
//!
//! Only `trusted` and `not_pipeline_step` are restricted: anyone may raise a doubt. Such a verdict
//! must satisfy the policy in force when it was given, and the latest. So a stricter policy reaches
//! back, and a looser one does not.

use super::graph::{Graph, VerdictRecord};
use super::seq::Seq;
use crate::event::Policy;

/// Tells which of a graph's verdicts its policies let count.
pub(super) struct Admission<'a> {
    graph: &'a Graph,
    /// Each policy after the event from which it is in force, in log order.
    policies: Vec<(Seq, Policy)>,
}

impl<'a> Admission<'a> {
    /// Admits what the policies of `graph` do.
    pub(super) fn of(graph: &'a Graph) -> Self {
        let parsed = graph.policies.iter().filter_map(|policy| {
            Some((policy.at, serde_json::from_str(graph.names.get(policy.json)).ok()?))
        });
        Self { graph, policies: parsed.collect() }
    }

    /// Admits every verdict, whatever the policies of `graph` say.
    pub(super) fn of_everyone(graph: &'a Graph) -> Self {
        Self { graph, policies: Vec::new() }
    }

    /// Whether `record` counts for `step`, which need not be its subject.
    #[inline]
    pub(super) fn admits(&self, record: &VerdictRecord, step: Seq) -> bool {
        self.policies.is_empty() || record.verdict().taints() || self.policies_allow(record, step)
    }

    /// Whether the policies admit the judge of `record`, leaving aside whose work it is about.
    pub(super) fn admits_judge(&self, record: &VerdictRecord) -> bool {
        let [by, signer] = [record.by, record.signer].map(|name| self.graph.names.get(name));
        self.policies_over(record).all(|policy| policy.admits(by, signer))
    }

    fn policies_allow(&self, record: &VerdictRecord, step: Seq) -> bool {
        let [by, signer] = [record.by, record.signer].map(|name| self.graph.names.get(name));
        self.policies_over(record).all(|policy| {
            policy.admits(by, signer)
                && !(policy.forbid_self_trust && self.graph.is_work_of(step, by))
        })
    }

    /// The policy that was in force when `record` was given, and the latest.
    fn policies_over(&self, record: &VerdictRecord) -> impl Iterator<Item = &Policy> {
        let earlier = self.policies.partition_point(|(at, _)| *at < record.at);
        let in_force = self.policies[..earlier].last();
        in_force.into_iter().chain(self.policies.last()).map(|(_, policy)| policy)
    }
}

impl Graph {
    /// The latest policy.
    pub(crate) fn policy(&self) -> Option<Policy> {
        serde_json::from_str(self.names.get(self.policies.last()?.json)).ok()
    }

    /// Whether `judge` is the name of the agent that did `step`.
    pub(crate) fn is_work_of(&self, step: Seq, judge: &str) -> bool {
        let agent = self.agent(step);
        judge.trim() == if agent.is_empty() { Policy::LEAD } else { agent }
    }

    /// Whether the latest policy lists a key among its judges.
    pub(super) fn relies_on_signatures(&self) -> bool {
        self.policy().is_some_and(|policy| policy.relies_on_signatures())
    }

    /// The verdicts and containments that a policy keeps from counting for their own subjects, in log order.
    pub(crate) fn barred_verdicts(&self) -> Vec<Seq> {
        let admission = Admission::of(self);
        let containments = self.containments.iter().map(|record| &record.approval);
        let all = self.verdicts.iter().chain(containments);
        let barred = all.filter(|record| !admission.admits(record, record.subject));
        let mut barred: Vec<_> = barred.map(|record| record.at).collect();
        barred.sort_unstable();
        barred
    }
}
