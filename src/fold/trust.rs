//! The verdict and state of every step of a graph, and what lies behind them.

use super::evidence::StepLink;
use super::graph::{ContainmentRecord, Graph, VerdictRecord};
use super::rules::{
    CONTAINED, FAULT_UPSTREAM, INSIDE_BAD, INSIDE_BAD_UPSTREAM, Rules, StepTrust, TAINT_UPSTREAM,
    UNJUDGED_UPSTREAM, VerdictNumber, VerdictSource,
};
use super::seq::Seq;
use super::spread::{Reach, Spread};
use super::state::State;
use crate::error::{Error, Result};
use crate::event::Verdict;

/// The verdict and state of every step of one graph.
///
/// A method that takes a graph must be given that same one.
#[derive(PartialEq, Eq, Debug)]
pub(crate) struct Trust {
    /// For each event, what the rules made of it.
    steps: Vec<StepTrust>,
    /// For each event, the recorded verdict that decided it.
    deciding: Vec<VerdictNumber>,
    /// The spread of all the faults that are not contained. `None` where that is plain: there is no
    /// such fault, or no step says what it only saw.
    spread: Option<Spread>,
    /// The spread of each fault that is contained.
    contained: Vec<Spread>,
}

impl Trust {
    /// Works out the trust of `graph`. Refuses if it holds a rule that this version does not know.
    pub(crate) fn of(graph: &Graph) -> Result<Self> {
        if let Some(rule) = graph.unknown_rules.first() {
            return Err(Error::refused(format!(
                "event {} changes trust in a way that this version does not know",
                graph.hash(*rule).short()
            ))
            .hint("upgrade agentlog; `verify` and `replay --all --json` still work"));
        }
        Ok(Self::under(&Rules::of(graph)))
    }

    /// Applies `rules` to every step of their graph.
    pub(super) fn under(rules: &Rules<'_>) -> Self {
        let (steps, deciding) = rules.evaluate();
        let mut trust = Self { steps, deciding, spread: None, contained: Vec::new() };
        let graph = rules.graph();
        if graph.verdicts.iter().any(|record| record.verdict().taints())
            && graph.has_evidence_of_use()
        {
            trust.spread = Some(trust.spread_of_uncontained(graph));
        }
        rules.containments().for_each(|containment| trust.taint_users(graph, containment));
        trust
    }

    fn spread_of_uncontained(&self, graph: &Graph) -> Spread {
        let is_fault = |step: &Seq| self.verdict(*step).is_some_and(Verdict::taints);
        Spread::of(
            graph,
            (0..graph.len()).filter(is_fault).filter(|step| !self.is_contained(*step)),
        )
    }

    /// Taints the steps that used the fault of `containment`, if its verdict still decides any step.
    fn taint_users(&mut self, graph: &Graph, containment: &ContainmentRecord) {
        let is_its_fault = |step: &Seq| {
            self.deciding[*step as usize] == containment.verdict && self.is_contained(*step)
        };
        let faults: Vec<_> = (0..graph.len()).filter(is_its_fault).collect();
        let Some(verdict) = faults.first().and_then(|fault| self.verdict(*fault)) else { return };
        let at = containment.approval.at;
        let listed = graph.contained_steps.iter().filter(|listed| listed.listed_at == at);
        let spread = Spread::contained(graph, faults.into_iter(), listed.map(|it| it.step), at);
        let marks = TAINT_UPSTREAM | if verdict.is_fault() { FAULT_UPSTREAM } else { 0 };
        for step in (0..graph.len()).filter(|step| spread.reach(*step) == Some(Reach::Used)) {
            self.steps[step as usize].marks |= marks;
        }
        self.contained.push(spread);
    }

    /// Whether the step is a fault that taints only what used it.
    pub(crate) fn is_contained(&self, step: Seq) -> bool {
        self.steps[step as usize].marks & CONTAINED != 0
    }

    /// How a fault reached the step, if it is tainted.
    pub(crate) fn reach(&self, step: Seq) -> Option<Reach> {
        let is_only_seen = || self.spread.is_some() && self.spread_that_was_used(step).is_none();
        (self.state(step) == State::Tainted)
            .then(|| if is_only_seen() { Reach::Seen } else { Reach::Used })
    }

    fn spread_that_was_used(&self, step: Seq) -> Option<&Spread> {
        let mut spreads = self.spread.iter().chain(&self.contained);
        spreads.find(|spread| spread.reach(step) == Some(Reach::Used))
    }

    /// The step's verdict, by whichever rule it has one.
    pub(crate) fn verdict(&self, step: Seq) -> Option<Verdict> {
        self.steps[step as usize].verdict
    }

    /// The step's state, by the table in `docs/trust.md`.
    pub(crate) fn state(&self, step: Seq) -> State {
        let StepTrust { verdict, marks, .. } = self.steps[step as usize];
        match verdict {
            Some(Verdict::Failed) => State::Failed,
            Some(Verdict::Suspect) => State::Suspect,
            Some(Verdict::Superseded) => State::Superseded,
            Some(Verdict::NotPipelineStep) => State::NotPipelineStep,
            _ if marks & TAINT_UPSTREAM != 0 => State::Tainted,
            None => State::Unreviewed,
            _ if marks & UNJUDGED_UPSTREAM != 0 => State::Provisional,
            Some(Verdict::Trusted) => State::Trusted,
        }
    }

    /// Whether something upstream is failed, suspect or superseded. The step is then tainted,
    /// unless its state is a verdict of its own.
    pub(crate) fn is_downstream_of_fault(&self, step: Seq) -> bool {
        self.steps[step as usize].marks & TAINT_UPSTREAM != 0
    }

    /// The rule that gave the step its verdict, if it has one.
    pub(crate) fn verdict_source(&self, step: Seq) -> Option<VerdictSource> {
        self.steps[step as usize].source
    }

    /// Whether the step's verdict was given on it, or on one that is joined to it by `same_as`.
    pub(crate) fn has_own_verdict(&self, step: Seq) -> bool {
        self.verdict_source(step) == Some(VerdictSource::Own)
    }

    /// The `verdict_recorded` that the step's verdict goes back to. A statement may need none.
    pub(crate) fn deciding_verdict(&self, graph: &Graph, step: Seq) -> Option<Seq> {
        self.deciding_record(graph, step).map(|record| record.at)
    }

    /// The graph's record of the [`Trust::deciding_verdict`].
    pub(super) fn deciding_record<'a>(
        &self,
        graph: &'a Graph,
        step: Seq,
    ) -> Option<&'a VerdictRecord> {
        graph.verdict_numbered(self.deciding[step as usize])
    }

    /// Whether the step's own verdict is `trusted` for its upstream too.
    pub(super) fn covers_upstream(&self, graph: &Graph, step: Seq) -> bool {
        self.verdict_source(step) == Some(VerdictSource::Own)
            && self.deciding_record(graph, step).is_some_and(VerdictRecord::covers_upstream)
    }

    /// Whether it is `failed` or `suspect`, with no such step upstream.
    pub(super) fn is_first_fault(&self, step: Seq) -> bool {
        let StepTrust { verdict, marks, .. } = self.steps[step as usize];
        verdict.is_some_and(Verdict::is_fault) && marks & FAULT_UPSTREAM == 0
    }

    /// Whether to suggest judging it `trusted` with its upstream: that would make it a boundary, and
    /// it neither failed nor was refused.
    pub(crate) fn could_be_boundary(&self, graph: &Graph, step: Seq) -> bool {
        matches!(self.state(step), State::Unreviewed | State::Provisional)
            && !graph.has_failed(step)
            && !graph.is_refused(step)
            && self.steps[step as usize].marks & (INSIDE_BAD | INSIDE_BAD_UPSTREAM) == 0
    }

    /// The path upstream to what makes `step` tainted or provisional, or to the fault that a step
    /// which needs no verdict rests on. Empty for any other step.
    ///
    /// Each link starts at the step of the one before, and the last leads to the cause. If the step
    /// used a fault, the path is that of the evidence.
    pub(crate) fn cause(&self, graph: &Graph, step: Seq) -> Vec<StepLink> {
        match self.state(step) {
            State::Provisional => self.path_to_unjudged(graph, step),
            State::Tainted | State::NotPipelineStep if self.is_downstream_of_fault(step) => {
                match self.spread_that_was_used(step).or(self.spread.as_ref()) {
                    Some(spread) => spread.path(graph, step),
                    None => self.spread_of_uncontained(graph).path(graph, step),
                }
            }
            _ => Vec::new(),
        }
    }

    fn path_to_unjudged(&self, graph: &Graph, step: Seq) -> Vec<StepLink> {
        let is_cause = |link: &StepLink| self.verdict(link.to).is_none();
        let leads_on =
            |link: &StepLink| self.steps[link.to as usize].marks & UNJUDGED_UPSTREAM != 0;
        // An edge straight to a cause goes before one that only leads towards a cause.
        let next_edge = |step: Seq| {
            let edges = || graph.links_by_edges(step);
            edges().find(is_cause).or_else(|| edges().find(leads_on))
        };
        let onward = |link: &StepLink| if is_cause(link) { None } else { next_edge(link.to) };
        std::iter::successors(next_edge(step), onward).collect()
    }
}
