//! The verdict and state of every step of a graph, and what lies behind them.

use super::edges::EdgeKind;
use super::graph::{Graph, VerdictRecord};
use super::rules::{
    FAULT_UPSTREAM, INSIDE_BAD, INSIDE_BAD_UPSTREAM, Rules, StepTrust, TAINT_UPSTREAM,
    UNJUDGED_UPSTREAM, VerdictNumber, VerdictSource,
};
use super::seq::Seq;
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
        Self { steps, deciding }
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
    /// Each entry is a step and its edge from the entry before. The last is the cause.
    pub(crate) fn cause(&self, graph: &Graph, step: Seq) -> Vec<(Seq, EdgeKind)> {
        let mark = match self.state(step) {
            State::Tainted => TAINT_UPSTREAM,
            State::NotPipelineStep if self.is_downstream_of_fault(step) => TAINT_UPSTREAM,
            State::Provisional => UNJUDGED_UPSTREAM,
            _ => return Vec::new(),
        };
        let trust_of = |step: Seq| self.steps[step as usize];
        let is_cause = |step| StepTrust { marks: 0, ..trust_of(step) }.passed_down() & mark != 0;
        // An edge straight to a cause goes before one that only leads towards a cause.
        let next_edge = |step: Seq| {
            let to_cause = graph.upstream(step).find(|(upstream, _)| is_cause(*upstream));
            let is_marked = |upstream: Seq| trust_of(upstream).marks & mark != 0;
            to_cause.or_else(|| graph.upstream(step).find(|(upstream, _)| is_marked(*upstream)))
        };
        let mut path = Vec::new();
        let mut here = step;
        while let Some((upstream, kind)) = next_edge(here) {
            path.push((upstream, kind));
            here = upstream;
            if is_cause(here) {
                break;
            }
        }
        path
    }
}
