//! Explains a verdict that is in the log and yet does not count.
//!
//! The rules are evaluated a second time, as if there were no policy, amendment or loss. Where that
//! gives a step another verdict, the verdict is followed from its subject to the step, to find
//! what stops it.

use std::cell::OnceCell;

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::graph::{Graph, VerdictRecord};
use super::rules::{Rules, VerdictSource};
use super::seq::Seq;
use super::trust::Trust;

/// A verdict that would decide a step, were it not for a policy or an amendment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DiscountedVerdict {
    /// Its `verdict_recorded`, which may be about another step.
    pub(crate) at: Seq,
    pub(crate) reason: DiscountReason,
}

/// Why a verdict does not count for a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DiscountReason {
    /// The policy in force when it was given, or the latest, does not admit its judge. A policy
    /// with `forbid_self_trust` admits no judge who gives no name.
    JudgeNotAdmitted,
    /// The policy has `forbid_self_trust`, and the judge did the work.
    SelfTrust,
    /// A later amendment gave a new outcome.
    NewOutcome,
    /// The policy relies on signatures, and the signature does not cover a later amendment.
    AmendedAfterSigning,
    /// The policy relies on signatures, under which a verdict does not pass through `same_as`.
    SignatureNotShared,
    /// An ancestor was damaged afterwards, so a later verdict may be lost.
    VerdictsLost,
}

impl Trust {
    /// For each of `steps`, the verdict that would decide it, and decide it otherwise, were it not
    /// for a policy or an amendment.
    ///
    /// That verdict may be the step's own, an enclosing step's, one given with `--upstream`, or one
    /// on a `same_as` step. A call can cost as much as [`Trust::of`], so ask about all steps at once.
    pub(crate) fn discounted(
        &self,
        graph: &Graph,
        steps: &[Seq],
    ) -> Vec<Option<DiscountedVerdict>> {
        if steps.is_empty() || !can_discount(graph) {
            return vec![None; steps.len()];
        }
        let finder = DiscountFinder::new(graph);
        let discounted = |&step: &Seq| {
            let differs = finder.unrestricted.verdict(step) != self.verdict(step);
            differs.then(|| finder.explain(step)).flatten()
        };
        steps.iter().map(discounted).collect()
    }
}

/// Whether the graph has a verdict, and a policy, a loss or an amendment after that verdict.
fn can_discount(graph: &Graph) -> bool {
    let Some(first_verdict) = graph.verdicts.first() else { return false };
    !graph.policies.is_empty()
        || !graph.losses.is_empty()
        || graph.amendments.last().is_some_and(|amendment| amendment.at > first_verdict.at)
}

/// The rules as they are, beside the trust that would hold with no policy and no amendment.
struct DiscountFinder<'a> {
    graph: &'a Graph,
    rules: Rules<'a>,
    unrestricted_rules: Rules<'a>,
    unrestricted: Trust,
    relies_on_signatures: bool,
    /// For each step, its last amendment that gave a new outcome.
    new_outcome_at: HashMap<Seq, Seq>,
    enclosing: OnceCell<Vec<Option<Seq>>>,
}

/// How a verdict would get from its subject to a step.
struct VerdictRoute {
    /// The steps for which it has to count on the way, starting with its subject.
    steps: Vec<Seq>,
    passes_through_same_as: bool,
}

impl<'a> DiscountFinder<'a> {
    fn new(graph: &'a Graph) -> Self {
        let unrestricted_rules = Rules::unrestricted(graph);
        let new_outcomes = graph.amendments.iter().filter(|amendment| amendment.has_new_outcome());
        Self {
            graph,
            rules: Rules::of(graph),
            unrestricted: Trust::under(&unrestricted_rules),
            unrestricted_rules,
            relies_on_signatures: graph.relies_on_signatures(),
            new_outcome_at: new_outcomes
                .map(|amendment| (amendment.subject, amendment.at))
                .collect(),
            enclosing: OnceCell::new(),
        }
    }

    /// The verdict that decides `step` when nothing is restricted, and what really stops it.
    fn explain(&self, step: Seq) -> Option<DiscountedVerdict> {
        let record = self.unrestricted.deciding_record(self.graph, step)?;
        let route = self.route(record, step)?;
        let is_unshared = self.relies_on_signatures && route.passes_through_same_as;
        let mut obstacles = route.steps.iter().map(|step| self.obstacle(record, *step));
        let at_subject = obstacles.next().flatten();
        let reason = at_subject
            .or(is_unshared.then_some(DiscountReason::SignatureNotShared))
            .or_else(|| obstacles.flatten().next())?;
        Some(DiscountedVerdict { at: record.at, reason })
    }

    /// Follows the unrestricted rules back from `step` to the subject of `record`.
    fn route(&self, record: &VerdictRecord, mut step: Seq) -> Option<VerdictRoute> {
        let mut route = VerdictRoute { steps: vec![step], passes_through_same_as: false };
        while step != record.subject {
            let source = self.unrestricted.verdict_source(step)?;
            // A step's own verdict was given on another step only if `same_as` joins the two.
            route.passes_through_same_as |=
                matches!(source, VerdictSource::Own | VerdictSource::SameAs);
            step = match source {
                VerdictSource::Own | VerdictSource::Upstream => record.subject,
                VerdictSource::Enclosing => self.nearest_judged_around(step)?,
                VerdictSource::SameAs => self.graph.same_as(step)?,
                VerdictSource::Statement => return None,
            };
            route.steps.push(step);
        }
        route.steps.reverse();
        Some(route)
    }

    /// The nearest step around `step` that has a verdict of its own, when nothing is restricted.
    fn nearest_judged_around(&self, step: Seq) -> Option<Seq> {
        let enclosing = self.enclosing.get_or_init(|| self.graph.enclosing());
        std::iter::successors(enclosing[step as usize], |outer| enclosing[*outer as usize])
            .find(|outer| self.unrestricted_rules.has_own_verdict(*outer))
    }

    /// The policy, loss or amendment that keeps `record` from counting for `step` itself, if any does.
    fn obstacle(&self, record: &VerdictRecord, step: Seq) -> Option<DiscountReason> {
        let admission = self.rules.admission();
        if !admission.admits(record, step) {
            return Some(match admission.admits_judge(record) {
                true => DiscountReason::SelfTrust,
                false => DiscountReason::JudgeNotAdmitted,
            });
        }
        if self.rules.may_be_overruled(record, step) {
            return Some(DiscountReason::VerdictsLost);
        }
        self.rules.is_cancelled(record, step).then(|| match self.new_outcome_at.get(&step) {
            Some(amended_at) if *amended_at > record.at => DiscountReason::NewOutcome,
            _ => DiscountReason::AmendedAfterSigning,
        })
    }
}
