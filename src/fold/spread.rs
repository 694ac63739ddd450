//! How far a fault spread: which later steps used it, and which only saw it.

use schemars::JsonSchema;
use serde::Serialize;

use super::edges::EdgeKind;
use super::evidence::{Evidence, StepLink};
use super::graph::Graph;
use super::seq::Seq;
use crate::event::Kind;

/// How a fault reached a step that it taints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    /// Evidence leads from the fault to the step, or the log has none either way.
    Used,
    /// The step only came later in a context that held the fault.
    Seen,
}

impl Reach {
    /// Its name in text and in JSON.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Seen => "seen",
        }
    }
}

/// The step is one of the faults.
const FAULT: u8 = 1;
/// The step ran inside a fault, so to use its work is to use that fault.
const INSIDE_FAULT: u8 = 2;
/// A fault is upstream of the step.
const DOWNSTREAM: u8 = 4;
/// The step is downstream of a fault, and used one.
const USED: u8 = 8;
/// The step is a faulty prompt, or part of the work that one asked for.
const INSTRUCTED: u8 = 16;

/// What some faults mean for each step of one graph. A method must be given that same graph.
#[derive(PartialEq, Eq, Debug)]
pub(crate) struct Spread {
    /// For each event, any of [`FAULT`] and the marks after it.
    marks: Vec<u8>,
    /// From this event on, a step that only saw a fault passes nothing on: a judge has cleared it.
    cleared_from: Seq,
}

impl Spread {
    /// The spread of the steps `faults`, whatever their verdicts.
    pub(crate) fn of(graph: &Graph, faults: impl Iterator<Item = Seq>) -> Self {
        Self::contained(graph, faults, [].into_iter(), Seq::MAX)
    }

    /// The spread of `faults` that the event `at` contained, when it `listed` these steps as users.
    pub(super) fn contained(
        graph: &Graph,
        faults: impl Iterator<Item = Seq>,
        listed: impl Iterator<Item = Seq>,
        at: Seq,
    ) -> Self {
        let mut spread = Self { marks: vec![0; graph.len() as usize], cleared_from: at };
        let mut first = graph.len();
        for fault in faults {
            first = first.min(fault);
            spread.marks[fault as usize] |= FAULT;
            if matches!(graph.kind(fault), Kind::TaskAssigned | Kind::AgentSpawned) {
                spread.marks[fault as usize] |= INSTRUCTED;
            }
            for part in graph.all_parts(fault) {
                spread.marks[part as usize] |= INSIDE_FAULT;
            }
        }
        listed.for_each(|step| spread.marks[step as usize] |= USED | DOWNSTREAM);
        for step in first..graph.len() {
            spread.marks[step as usize] |= spread.marks_from_links(graph, step);
        }
        spread
    }

    fn has(&self, step: Seq, marks: u8) -> bool {
        self.marks[step as usize] & marks != 0
    }

    /// The marks that `step` gets from the steps before it.
    fn marks_from_links(&self, graph: &Graph, step: Seq) -> u8 {
        if !graph.upstream(step).any(|(upstream, _)| self.has(upstream, FAULT | DOWNSTREAM)) {
            return 0;
        }
        let is_instructed = graph.upstream(step).any(|(to, _)| self.instructs(graph, to, step));
        let has_used = self.links_that_carry(graph, step).next().is_some();
        DOWNSTREAM | if is_instructed { INSTRUCTED } else { 0 } | if has_used { USED } else { 0 }
    }

    /// Whether `step`, which follows `earlier`, is part of the work that a faulty prompt asked for.
    ///
    /// That work ends at the agent's next prompt. A subagent's prompt is in the call that started it.
    fn instructs(&self, graph: &Graph, earlier: Seq, step: Seq) -> bool {
        match graph.kind(step) {
            Kind::AgentSpawned => {
                self.has(earlier, INSTRUCTED)
                    || (self.has(earlier, FAULT) && graph.kind(earlier) == Kind::ToolCalled)
            }
            Kind::TaskAssigned if graph.kind(earlier) != Kind::AgentSpawned => false,
            _ => self.has(earlier, INSTRUCTED),
        }
    }

    /// Whether `step` is work that the faulty response `earlier` asked for.
    fn asked_for(&self, graph: &Graph, earlier: Seq, step: Seq) -> bool {
        self.has(earlier, FAULT)
            && graph.kind(earlier) == Kind::LlmCalled
            && matches!(graph.kind(step), Kind::ToolCalled | Kind::StepCaptured)
    }

    /// The links of `step` by which it used a fault.
    pub(crate) fn links_that_carry(
        &self,
        graph: &Graph,
        step: Seq,
    ) -> impl Iterator<Item = StepLink> {
        graph.links(step).filter_map(move |link| match link.evidence {
            Evidence::Context => {
                let was_asked =
                    self.instructs(graph, link.to, step) || self.asked_for(graph, link.to, step);
                was_asked.then_some(StepLink { evidence: Evidence::Instruction, ..link })
            }
            Evidence::NotRecorded if step < self.cleared_from && self.has(link.to, DOWNSTREAM) => {
                Some(link)
            }
            _ => self.has(link.to, FAULT | INSIDE_FAULT | USED).then_some(link),
        })
    }

    /// How the faults reached `step`. `None` if none is upstream of it.
    pub(crate) fn reach(&self, step: Seq) -> Option<Reach> {
        let reach = if self.has(step, USED) { Reach::Used } else { Reach::Seen };
        self.has(step, DOWNSTREAM).then_some(reach)
    }

    /// The link from `step` that leads towards a fault: by use if it used one, and else by an edge.
    ///
    /// A link straight to a fault goes before one that only leads towards it, and the surer
    /// evidence before the less sure.
    pub(crate) fn next_link(&self, graph: &Graph, step: Seq) -> Option<StepLink> {
        let rank = |link: &StepLink| {
            let distance =
                [FAULT, USED, DOWNSTREAM].iter().position(|mark| self.has(link.to, *mark));
            let is_weak = link.evidence == Evidence::Text || link.evidence > Evidence::Part;
            (distance.unwrap_or(usize::MAX), is_weak)
        };
        let by_use = self.links_that_carry(graph, step).min_by_key(rank);
        let Some(link) = by_use.filter(|_| self.has(step, USED)) else {
            let is_on_way = |link: &StepLink| self.has(link.to, FAULT | DOWNSTREAM);
            let edges = graph.links_by_edges(step);
            return edges.filter(is_on_way).min_by_key(|link| !self.has(link.to, FAULT));
        };
        if self.has(link.to, FAULT | DOWNSTREAM) {
            return Some(link);
        }
        // It used a part of a fault, which is not downstream of that fault. The fault stands for it.
        let mut faults = (link.to..step).filter(|later| self.has(*later, FAULT));
        let around = faults.find(|fault| graph.all_parts(*fault).contains(&link.to))?;
        Some(StepLink { to: around, edge: EdgeKind::Read, ..link })
    }

    /// The links from `step` back to a fault, which is the last. Empty if none is upstream.
    pub(crate) fn path(&self, graph: &Graph, step: Seq) -> Vec<StepLink> {
        let onward = |link: &StepLink| {
            if self.has(link.to, FAULT) { None } else { self.next_link(graph, link.to) }
        };
        std::iter::successors(self.next_link(graph, step), onward).collect()
    }
}
