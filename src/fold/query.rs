//! Questions about a graph. Each `seq` must be below [`Graph::len`].

use super::edges::EdgeKind;
use super::graph::{DROPPED, GLUE, Graph, RETIRED};
use super::seq::Seq;
use crate::event::{Effects, EventHash, Kind, Outcome, Verdict};

impl Graph {
    /// The number of events folded.
    pub(crate) fn len(&self) -> Seq {
        self.nodes.len() as Seq
    }

    pub(crate) fn hashes(&self) -> &[EventHash] {
        &self.hashes
    }

    pub(crate) fn hash(&self, seq: Seq) -> EventHash {
        self.hashes[seq as usize]
    }

    pub(crate) fn kind(&self, seq: Seq) -> Kind {
        Kind::from_number(self.nodes[seq as usize].kind)
    }

    pub(crate) fn is_step(&self, seq: Seq) -> bool {
        self.kind(seq).is_step()
    }

    pub(super) fn flags(&self, seq: Seq) -> u8 {
        self.nodes[seq as usize].flags
    }

    pub(crate) fn is_dropped(&self, seq: Seq) -> bool {
        self.flags(seq) & DROPPED != 0
    }

    /// Whether it is a step that no fork has dropped and no later run has retired.
    pub(crate) fn is_live(&self, seq: Seq) -> bool {
        self.flags(seq) & (DROPPED | RETIRED) == 0 && self.is_step(seq)
    }

    pub(crate) fn live(&self) -> impl DoubleEndedIterator<Item = Seq> + Clone + '_ {
        (0..self.len()).filter(|seq| self.is_live(*seq))
    }

    /// A step's tool, agent type or `name`; failing those, its type.
    pub(crate) fn name(&self, step: Seq) -> &str {
        self.names.get(self.nodes[step as usize].name)
    }

    /// Empty if the step names no agent.
    pub(crate) fn agent(&self, step: Seq) -> &str {
        self.names.get(self.nodes[step as usize].agent)
    }

    /// The outcome, amendments included.
    pub(crate) fn outcome(&self, step: Seq) -> Option<Outcome> {
        let outcomes = [Outcome::Succeeded, Outcome::Failed, Outcome::Other];
        outcomes.into_iter().find(|outcome| *outcome as u8 == self.nodes[step as usize].outcome)
    }

    /// Whether it is only a statement between stages.
    pub(crate) fn is_glue(&self, step: Seq) -> bool {
        self.flags(step) & GLUE != 0
    }

    /// The steps that ran directly inside `step`, earliest first.
    pub(crate) fn parts(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.upstream(step).filter(|(_, kind)| *kind == EdgeKind::Part).map(|(part, _)| part)
    }

    /// For each event, the step that it is a part of.
    pub(crate) fn enclosing(&self) -> Vec<Option<Seq>> {
        let mut around = vec![None; self.nodes.len()];
        for step in 0..self.len() {
            self.parts(step).for_each(|part| around[part as usize] = Some(step));
        }
        around
    }

    pub(crate) fn same_as(&self, step: Seq) -> Option<Seq> {
        self.twins.binary_search_by_key(&step, |pair| pair.0).ok().map(|at| self.twins[at].1)
    }

    pub(crate) fn effects(&self, step: Seq) -> Effects {
        self.nodes[step as usize].effects
    }

    /// The steps directly upstream of `step`, earliest first.
    pub(crate) fn upstream(&self, step: Seq) -> impl Iterator<Item = (Seq, EdgeKind)> + '_ {
        self.edges.of(step)
    }

    pub(crate) fn directly_downstream(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        (step + 1..self.len())
            .filter(move |later| self.edges.targets_of(*later).binary_search(&step).is_ok())
    }

    /// For each event, whether it is one of `steps` or upstream of one.
    pub(crate) fn with_upstream(&self, steps: impl Iterator<Item = Seq>) -> Vec<bool> {
        self.edges.reached_from(steps)
    }

    /// The live steps that have `step` upstream, in log order.
    pub(crate) fn live_downstream(&self, step: Seq) -> Vec<Seq> {
        let mut reached = vec![false; self.nodes.len()];
        reached[step as usize] = true;
        let mut reaches = |later: Seq| {
            let found = self.edges.targets_of(later).iter().any(|up| reached[*up as usize]);
            reached[later as usize] = found;
            found
        };
        (step + 1..self.len()).filter(|later| reaches(*later) && self.is_live(*later)).collect()
    }

    /// The verdicts given on `step` itself, in log order.
    pub(crate) fn verdicts_on(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.judgements.iter().filter(move |given| given.subject == step).map(|given| given.at)
    }

    pub(crate) fn amendments_of(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.amendments.iter().filter(move |change| change.subject == step).map(|change| change.at)
    }

    /// The subject of the `step_amended` at `seq`.
    pub(crate) fn amended_at(&self, seq: Seq) -> Option<Seq> {
        let at = self.amendments.binary_search_by_key(&seq, |change| change.at).ok()?;
        Some(self.amendments[at].subject)
    }

    /// The subject and verdict of the `verdict_recorded` at `seq`.
    pub(crate) fn judgement_at(&self, seq: Seq) -> Option<(Seq, Verdict)> {
        let at = self.judgements.binary_search_by_key(&seq, |given| given.at).ok()?;
        Some((self.judgements[at].subject, self.judgements[at].verdict()))
    }

    /// The subagents whose faults cannot reach their parents, nor their parents' them.
    pub(crate) fn unlinked_agents(&self) -> impl Iterator<Item = &str> {
        self.unlinked.iter().map(|agent| self.names.get(*agent))
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = &str> {
        self.gaps.iter().map(|cause| self.names.get(*cause))
    }

    /// Whether the session has ended, and has not been started again or forked since.
    pub(crate) fn has_ended(&self) -> bool {
        let mut kinds = (0..self.len()).rev().map(|seq| self.kind(seq));
        let turning = [Kind::SessionStarted, Kind::SessionForked, Kind::SessionEnded];
        kinds.find(|kind| turning.contains(kind)) == Some(Kind::SessionEnded)
    }
}
