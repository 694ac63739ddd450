//! Where a history stands: what went wrong first, and where to go on from.

use super::graph::Graph;
use super::seq::Seq;
use super::state::State;
use super::trust::Trust;

/// A history's root causes, and the steps that a fork could start from.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TrustSummary {
    /// The `failed` or `suspect` steps, live or upstream of a live one, with none such upstream.
    pub(crate) root_causes: Vec<Seq>,
    /// The last live trusted step before the first root cause.
    pub(crate) resume_from: Option<Seq>,
    /// A step before the first root cause, and later than `resume_from`, that only lacks a verdict
    /// to be the boundary.
    pub(crate) candidate: Option<Seq>,
}

impl TrustSummary {
    /// Summarises `trust`, which is that of `graph`.
    pub(crate) fn of(graph: &Graph, trust: &Trust) -> Self {
        let mut root_causes: Vec<_> =
            (0..graph.len()).filter(|step| trust.is_first_fault(*step)).collect();
        if root_causes.iter().any(|step| !graph.is_live(*step)) {
            let relevant = graph.with_upstream(graph.live());
            root_causes.retain(|step| relevant[*step as usize]);
        }
        let end = root_causes.first().copied().unwrap_or(graph.len());
        let mut before = (0..end).rev().filter(|step| graph.is_live(*step));
        let resume_from = before.clone().find(|step| trust.state(*step) == State::Trusted);
        let candidate = before.find(|step| trust.could_be_boundary(graph, *step));
        Self { root_causes, resume_from, candidate: candidate.filter(|at| Some(*at) > resume_from) }
    }
}
