//! The five rules of `docs/trust.md`, which give each step its verdict.

use foldhash::HashMap;
use serde::Serialize;

use super::admission::Admission;
use super::edges::EdgeKind;
use super::graph::{GLUE, Graph, Judgement, MENTIONED, Pair};
use super::seq::Seq;
use crate::event::Verdict;

/// The rule that gave a step its verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ground {
    Own,
    Enclosing,
    Upstream,
    SameAs,
    Glue,
}

/// One more than a position in the graph's judgements, so that 0 is none and the latest is greatest.
pub(super) type Given = u32;

pub(super) const TAINT_UPSTREAM: u8 = 1;
pub(super) const FAULT_UPSTREAM: u8 = 2;
pub(super) const UNJUDGED_UPSTREAM: u8 = 4;
/// It has no verdict and lies inside a bad step, where `--upstream` does not reach.
pub(super) const SEALED_OFF: u8 = 8;
pub(super) const SEALED_OFF_UPSTREAM: u8 = 16;

#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub(super) struct Judged {
    pub(super) verdict: Option<Verdict>,
    pub(super) ground: Option<Ground>,
    pub(super) marks: u8,
}

impl Judged {
    /// The marks that this step gives to every step downstream.
    pub(super) fn passed_down(self) -> u8 {
        let own = match self.verdict {
            None if self.marks & SEALED_OFF != 0 => UNJUDGED_UPSTREAM | SEALED_OFF_UPSTREAM,
            None => UNJUDGED_UPSTREAM,
            Some(verdict) if verdict.is_fault() => TAINT_UPSTREAM | FAULT_UPSTREAM,
            Some(verdict) if verdict.taints() => TAINT_UPSTREAM,
            Some(_) => 0,
        };
        own | self.marks & !SEALED_OFF
    }
}

pub(super) fn judgement(graph: &Graph, given: Given) -> Option<&Judgement> {
    graph.judgements.get(given.checked_sub(1)? as usize)
}

impl Graph {
    /// For each step with a `same_as`, the first step of the group that it joins.
    pub(super) fn originals(&self) -> HashMap<Seq, Seq> {
        let mut originals = HashMap::default();
        for Pair(step, twin) in &self.twins {
            originals.insert(*step, *originals.get(twin).unwrap_or(twin));
        }
        originals
    }
}

/// The sparse facts that the rules ask about.
pub(super) struct Rules<'a> {
    pub(super) graph: &'a Graph,
    pub(super) admission: Admission<'a>,
    pub(super) same_as: HashMap<Seq, Seq>,
    originals: HashMap<Seq, Seq>,
    /// For each `same_as` group, its latest `trusted`, `not_pipeline_step` and fault. They are kept
    /// apart, since one of the first two may not count for every step of the group.
    latest_in_group: HashMap<Seq, [Given; 3]>,
    /// Likewise for the verdicts that count only for their subjects.
    unshared: HashMap<Seq, [Given; 3]>,
    pub(super) outcome_changed_at: HashMap<Seq, Seq>,
}

impl<'a> Rules<'a> {
    pub(super) fn of(graph: &'a Graph) -> Self {
        // A signature covers neither what is added to its step, nor a step that claims to be the same.
        let is_strict = graph.relies_on_signatures();
        let outcomes = graph.amendments.iter().filter(|it| it.new_outcome != 0 || is_strict);
        let outcome_changed_at = outcomes.map(|change| (change.subject, change.at)).collect();
        Self::new(graph, Admission::of(graph), outcome_changed_at, is_strict)
    }

    /// The rules as they would be if the history had no policy and no amendment.
    pub(super) fn unrestricted(graph: &'a Graph) -> Self {
        Self::new(graph, Admission::of_everyone(graph), HashMap::default(), false)
    }

    fn new(
        graph: &'a Graph,
        admission: Admission<'a>,
        outcome_changed_at: HashMap<Seq, Seq>,
        is_strict: bool,
    ) -> Self {
        let twins = graph.twins.iter().filter(|_| !is_strict);
        let mut rules = Self {
            graph,
            admission,
            same_as: twins.map(|Pair(step, twin)| (*step, *twin)).collect(),
            originals: graph.originals(),
            latest_in_group: HashMap::default(),
            unshared: HashMap::default(),
            outcome_changed_at,
        };
        for (given, Judgement { subject, .. }) in (1..).zip(&graph.judgements) {
            let group = *rules.originals.get(subject).unwrap_or(subject);
            let Some(verdict) = rules.standing(given, *subject) else { continue };
            let class = usize::from(verdict != Verdict::Trusted) + usize::from(verdict.taints());
            match verdict == Verdict::Superseded || (is_strict && !verdict.taints()) {
                true => rules.unshared.entry(*subject).or_default()[class] = given,
                false => rules.latest_in_group.entry(group).or_default()[class] = given,
            }
        }
        rules
    }

    /// The verdict `given`, unless a policy bars it, or it is a `trusted` older than the outcome of `step`.
    fn standing(&self, given: Given, step: Seq) -> Option<Verdict> {
        let judgement =
            judgement(self.graph, given).filter(|it| self.admission.admits(it, step))?;
        let outdated = self.outcome_changed_at.get(&step).is_some_and(|at| *at > judgement.at);
        Some(judgement.verdict()).filter(|verdict| !(outdated && *verdict == Verdict::Trusted))
    }

    /// Rule 1.
    #[inline]
    pub(super) fn own(&self, step: Seq) -> Given {
        if self.graph.flags(step) & MENTIONED == 0 { 0 } else { self.latest_on(step) }
    }

    #[cold]
    fn latest_on(&self, step: Seq) -> Given {
        let original = self.originals.get(&step).unwrap_or(&step);
        let shared = self.latest_in_group.get(original).into_iter();
        let all = shared.chain(self.unshared.get(&step)).flatten().copied();
        all.filter(|given| self.standing(*given, step).is_some()).max().unwrap_or(0)
    }

    /// For each step, the verdicts that rules 2 and 3 would hand it. The first list may be empty.
    pub(super) fn inherited(&self) -> (Vec<Given>, Vec<Given>) {
        let count = self.graph.nodes.len();
        let (mut around, mut covered) = (Vec::new(), vec![0; count]);
        for step in (0..self.graph.len()).rev() {
            let own = self.own(step);
            let covers = judgement(self.graph, own)
                .is_some_and(|given| given.subject == step && given.covers_upstream());
            let cover = covered[step as usize].max(if covers { own } else { 0 });
            let inside = if own == 0 { around.get(step as usize).map_or(0, |a| *a) } else { own };
            if cover == 0 && inside == 0 {
                continue;
            }
            for (upstream, kind) in self.graph.upstream(step) {
                covered[upstream as usize] = covered[upstream as usize].max(cover);
                if kind == EdgeKind::Part {
                    around.resize(count, 0);
                    around[upstream as usize] = inside;
                }
            }
        }
        (around, covered)
    }

    /// Applies the five rules in order.
    pub(super) fn verdict(
        &self,
        step: Seq,
        around: Given,
        cover: Given,
        twin: Option<Given>,
    ) -> (Judged, Given) {
        let inside_bad =
            judgement(self.graph, around).is_some_and(|given| given.verdict().taints());
        let offers = [
            (Ground::Own, self.own(step)),
            (Ground::Enclosing, around),
            (Ground::Upstream, cover),
            (Ground::SameAs, twin.unwrap_or(0)),
        ];
        // Most steps of a long log are offered nothing.
        if offers.iter().any(|(_, given)| *given != 0) {
            for (ground, given) in
                offers.into_iter().take(if inside_bad { 1 } else { offers.len() })
            {
                if let Some(verdict) = self.standing(given, step) {
                    return (
                        Judged { verdict: Some(verdict), ground: Some(ground), marks: 0 },
                        given,
                    );
                }
            }
        }
        let judged = if self.graph.flags(step) & GLUE != 0 {
            Judged { verdict: Some(Verdict::NotPipelineStep), ground: Some(Ground::Glue), marks: 0 }
        } else {
            Judged { marks: if inside_bad { SEALED_OFF } else { 0 }, ..Judged::default() }
        };
        (judged, 0)
    }
}
