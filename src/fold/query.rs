//! Questions about a graph. Each `seq` must be below [`Graph::len`].

use std::collections::BTreeSet;

use super::edges::EdgeKind;
use super::graph::{DROPPED, Graph, REFUSED, RETIRED, STATEMENT};
use super::seq::Seq;
use crate::event::{Effects, EventHash, Kind, Outcome, Verdict};

impl Graph {
    /// The number of events folded.
    pub(crate) fn len(&self) -> Seq {
        self.nodes.len() as Seq
    }

    /// Every event's hash, in log order.
    pub(crate) fn hashes(&self) -> &[EventHash] {
        &self.hashes
    }

    pub(crate) fn hash(&self, seq: Seq) -> EventHash {
        self.hashes[seq as usize]
    }

    pub(crate) fn kind(&self, seq: Seq) -> Kind {
        Kind::from_number(self.nodes[seq as usize].kind)
    }

    /// Whether the event is a unit of work that can be judged, and no bookkeeping.
    pub(crate) fn is_step(&self, seq: Seq) -> bool {
        self.kind(seq).is_step()
    }

    pub(super) fn flags(&self, seq: Seq) -> u8 {
        self.nodes[seq as usize].flags
    }

    /// Whether it is a step that a fork has dropped.
    pub(crate) fn is_dropped(&self, seq: Seq) -> bool {
        self.flags(seq) & DROPPED != 0
    }

    /// Whether it is a step that no fork has dropped and no later run has retired.
    pub(crate) fn is_live(&self, seq: Seq) -> bool {
        self.flags(seq) & (DROPPED | RETIRED) == 0 && self.is_step(seq)
    }

    /// The live steps, in log order.
    pub(crate) fn live(&self) -> impl DoubleEndedIterator<Item = Seq> + Clone + '_ {
        (0..self.len()).filter(|seq| self.is_live(*seq))
    }

    /// A step's tool, agent type or `name`; failing those, its type.
    pub(crate) fn name(&self, step: Seq) -> &str {
        self.names.get(self.nodes[step as usize].name)
    }

    /// The id of the step's agent. Empty if it names none.
    pub(crate) fn agent(&self, step: Seq) -> &str {
        self.names.get(self.nodes[step as usize].agent)
    }

    /// The outcome, amendments included.
    pub(crate) fn outcome(&self, step: Seq) -> Option<Outcome> {
        let outcomes = [Outcome::Succeeded, Outcome::Failed, Outcome::Other];
        outcomes.into_iter().find(|outcome| *outcome as u8 == self.nodes[step as usize].outcome)
    }

    /// Whether it is only a statement between stages.
    pub(crate) fn is_statement(&self, step: Seq) -> bool {
        self.flags(step) & STATEMENT != 0
    }

    /// The steps that ran directly inside `step`, earliest first.
    pub(crate) fn parts(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.upstream(step).filter(|(_, kind)| *kind == EdgeKind::Part).map(|(part, _)| part)
    }

    /// The steps that ran inside `step`, at any depth.
    pub(crate) fn all_parts(&self, step: Seq) -> BTreeSet<Seq> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![step]);
        while let Some(outer) = pending.pop() {
            pending.extend(self.parts(outer).filter(|part| found.insert(*part)));
        }
        found
    }

    /// For each event, the step that it is a part of.
    pub(crate) fn enclosing(&self) -> Vec<Option<Seq>> {
        let mut enclosing = vec![None; self.nodes.len()];
        for step in 0..self.len() {
            self.parts(step).for_each(|part| enclosing[part as usize] = Some(step));
        }
        enclosing
    }

    /// The earlier step that the `same_as` of `step` names.
    pub(crate) fn same_as(&self, step: Seq) -> Option<Seq> {
        let at = self.same_as_links.binary_search_by_key(&step, |link| link.step).ok()?;
        Some(self.same_as_links[at].earlier)
    }

    /// What the step did to the outside world, amendments included. One that was refused did nothing.
    pub(crate) fn effects(&self, step: Seq) -> Effects {
        if self.is_refused(step) { Effects::default() } else { self.nodes[step as usize].effects }
    }

    /// Whether permission for the step was refused, so that it did not run.
    pub(crate) fn is_refused(&self, step: Seq) -> bool {
        self.flags(step) & REFUSED != 0
    }

    /// Whether the step is an error, or ran and reported that it failed.
    pub(crate) fn has_failed(&self, step: Seq) -> bool {
        self.kind(step) == Kind::ErrorOccurred
            || (self.outcome(step) == Some(Outcome::Failed) && !self.is_refused(step))
    }

    /// The steps directly upstream of `step`, earliest first.
    pub(crate) fn upstream(&self, step: Seq) -> impl Iterator<Item = (Seq, EdgeKind)> + '_ {
        self.edges.of(step)
    }

    /// The steps that have an edge to `step`, earliest first.
    pub(crate) fn directly_downstream(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        (step + 1..self.len())
            .filter(move |later| self.edges.targets_of(*later).binary_search(&step).is_ok())
    }

    /// For each event, whether it is one of `steps` or upstream of one.
    pub(crate) fn with_upstream(&self, steps: impl Iterator<Item = Seq>) -> Vec<bool> {
        self.edges.reached_from(steps)
    }

    /// The live steps that have `step` upstream, in log order.
    #[cfg(test)]
    pub(crate) fn live_downstream(&self, step: Seq) -> Vec<Seq> {
        let mut reached = vec![false; self.nodes.len()];
        reached[step as usize] = true;
        let mut reaches = |later: Seq| {
            let found =
                self.edges.targets_of(later).iter().any(|upstream| reached[*upstream as usize]);
            reached[later as usize] = found;
            found
        };
        (step + 1..self.len()).filter(|later| reaches(*later) && self.is_live(*later)).collect()
    }

    /// Whether `step` wrote the file or table that has the key `place`.
    pub(crate) fn has_written(&self, step: Seq, place: &[u8; 32]) -> bool {
        self.writes.iter().any(|write| write.step == step && write.place == *place)
    }

    /// The verdicts given on `step` itself, in log order.
    pub(crate) fn verdicts_on(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.verdicts.iter().filter(move |record| record.subject == step).map(|record| record.at)
    }

    /// The amendments of `step`, in log order.
    pub(crate) fn amendments_of(&self, step: Seq) -> impl Iterator<Item = Seq> + '_ {
        self.amendments
            .iter()
            .filter(move |amendment| amendment.subject == step)
            .map(|amendment| amendment.at)
    }

    /// The subject of the `step_amended` at `seq`.
    pub(crate) fn amended_at(&self, seq: Seq) -> Option<Seq> {
        let at = self.amendments.binary_search_by_key(&seq, |amendment| amendment.at).ok()?;
        Some(self.amendments[at].subject)
    }

    /// The subject and verdict of the `verdict_recorded` at `seq`.
    pub(crate) fn verdict_at(&self, seq: Seq) -> Option<(Seq, Verdict)> {
        let at = self.verdicts.binary_search_by_key(&seq, |record| record.at).ok()?;
        Some((self.verdicts[at].subject, self.verdicts[at].verdict()))
    }

    /// The subagents whose faults cannot reach their parents, nor their parents' them.
    pub(crate) fn unlinked_agents(&self) -> impl Iterator<Item = &str> {
        self.unlinked.iter().map(|agent| self.names.get(*agent))
    }

    /// The cause of each gap in the record, and what it is about. That is empty if it does not say.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = (&str, &str)> {
        self.gaps.iter().map(|gap| (self.names.get(gap.cause), self.names.get(gap.about)))
    }

    /// Each ancestor whose damage may have hidden a verdict, and how many events it could have judged.
    pub(crate) fn damaged_ancestors(&self) -> impl Iterator<Item = (&str, Seq)> {
        self.losses.iter().map(|loss| (self.names.get(loss.ancestor), loss.inherited))
    }

    /// Whether the session has ended, and has not been started again or forked since.
    pub(crate) fn has_ended(&self) -> bool {
        let mut kinds = (0..self.len()).rev().map(|seq| self.kind(seq));
        let milestones = [Kind::SessionStarted, Kind::SessionForked, Kind::SessionEnded];
        kinds.find(|kind| milestones.contains(kind)) == Some(Kind::SessionEnded)
    }
}
