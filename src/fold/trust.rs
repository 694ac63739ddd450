//! The verdict and state of every step, in one pass down the log and one pass up.
//!
//! The numbered rules are those of `docs/trust.md`.

use super::edges::EdgeKind;
use super::graph::{Graph, Judgement};
use super::rules::{
    FAULT_UPSTREAM, Given, Ground, Judged, Rules, SEALED_OFF, SEALED_OFF_UPSTREAM, TAINT_UPSTREAM,
    UNJUDGED_UPSTREAM, judgement,
};
use super::seq::Seq;
use super::state::State;
use crate::error::{Error, Result};
use crate::event::Verdict;

#[derive(PartialEq, Eq, Debug)]
pub(crate) struct Trust {
    steps: Vec<Judged>,
    given: Vec<Given>,
}

impl Trust {
    /// Refuses if the history holds a rule that this version does not know.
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
        let graph = rules.graph;
        let (around, mut given) = rules.inherited();
        let mut steps = vec![Judged::default(); graph.nodes.len()];
        for step in (0..graph.len()).filter(|seq| graph.is_step(*seq)) {
            let at = step as usize;
            let around = around.get(at).copied().unwrap_or(0);
            let twin = rules.same_as.get(&step).map(|twin| *twin as usize);
            let twin = twin.filter(|twin| steps[*twin].verdict == Some(Verdict::Trusted));
            let (mut judged, by) = rules.verdict(step, around, given[at], twin.map(|at| given[at]));
            for upstream in graph.edges.targets_of(step) {
                judged.marks |= steps[*upstream as usize].passed_down();
            }
            (steps[at], given[at]) = (judged, by);
        }
        Self { steps, given }
    }

    pub(crate) fn verdict(&self, step: Seq) -> Option<Verdict> {
        self.steps[step as usize].verdict
    }

    pub(crate) fn state(&self, step: Seq) -> State {
        let Judged { verdict, marks, .. } = self.steps[step as usize];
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

    /// Whether it would be tainted, were it not for a verdict that goes before that.
    pub(crate) fn is_downstream_of_fault(&self, step: Seq) -> bool {
        self.steps[step as usize].marks & TAINT_UPSTREAM != 0
    }

    /// The rule behind the step's verdict, and the `verdict_recorded` that it goes back to.
    pub(crate) fn ground(&self, graph: &Graph, step: Seq) -> Option<(Ground, Option<Seq>)> {
        let recorded = judgement(graph, self.given[step as usize]).map(|given| given.at);
        self.steps[step as usize].ground.map(|ground| (ground, recorded))
    }

    /// The recorded verdict that gave the step its verdict, by whichever rule.
    pub(super) fn deciding_judgement<'a>(
        &self,
        graph: &'a Graph,
        step: Seq,
    ) -> Option<&'a Judgement> {
        judgement(graph, self.given[step as usize])
    }

    /// Whether the step's own verdict is `trusted` for its upstream too.
    pub(super) fn covers_upstream(&self, graph: &Graph, step: Seq) -> bool {
        let own = self.steps[step as usize].ground == Some(Ground::Own);
        own && judgement(graph, self.given[step as usize]).is_some_and(Judgement::covers_upstream)
    }

    /// Whether it is `failed` or `suspect`, with no such step upstream.
    pub(super) fn is_first_fault(&self, step: Seq) -> bool {
        let Judged { verdict, marks, .. } = self.steps[step as usize];
        verdict.is_some_and(Verdict::is_fault) && marks & FAULT_UPSTREAM == 0
    }

    /// Whether judging it `trusted` with its upstream would make it a boundary.
    pub(crate) fn could_be_boundary(&self, step: Seq) -> bool {
        matches!(self.state(step), State::Unreviewed | State::Provisional)
            && self.steps[step as usize].marks & (SEALED_OFF | SEALED_OFF_UPSTREAM) == 0
    }

    /// The path upstream to what makes `step` tainted or provisional; empty for any other state.
    ///
    /// Each entry is a step and its edge from the entry before. The last is the cause.
    pub(crate) fn cause(&self, graph: &Graph, step: Seq) -> Vec<(Seq, EdgeKind)> {
        let mark = match self.state(step) {
            State::Tainted => TAINT_UPSTREAM,
            State::Provisional => UNJUDGED_UPSTREAM,
            _ => return Vec::new(),
        };
        let judged = |step: Seq| self.steps[step as usize];
        let is_cause = |step| Judged { marks: 0, ..judged(step) }.passed_down() & mark != 0;
        let mut path = Vec::new();
        let mut here = step;
        while let Some(next) = (graph.upstream(here).find(|(up, _)| is_cause(*up)))
            .or_else(|| graph.upstream(here).find(|(up, _)| judged(*up).marks & mark != 0))
        {
            path.push(next);
            here = next.0;
            if is_cause(here) {
                break;
            }
        }
        path
    }
}
