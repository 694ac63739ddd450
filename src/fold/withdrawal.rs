//! Finds trust that an ancestor withdrew from an inherited step after the fork was made.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::edges::EdgeKind;
use super::graph::Graph;
use super::lookup::HashIndex;
use super::seq::Seq;
use super::traits::Fold;
use super::trust::Trust;
use crate::error::Result;
use crate::event::own::{OwnData, PolicyChanged};
use crate::event::{Event, EventHash, Json, Kind, OwnedEvent, Policy, Verdict, signer_of};

/// A verdict or a new outcome, recorded in an ancestor, that the fork should hear of.
#[derive(Clone, Debug)]
pub(crate) struct Withdrawal {
    /// The inherited step.
    pub(crate) subject: Seq,
    /// The ancestor's verdict or amendment.
    pub(crate) event: OwnedEvent,
}

impl Withdrawal {
    /// The event to cite: the original, if this one is itself a copy.
    pub(crate) fn origin(&self) -> EventHash {
        self.event.get().facts().copied_from.unwrap_or(self.event.get().hash())
    }

    /// Its verdict. `None` for a new outcome.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        self.event.get().verdict()
    }
}

impl Graph {
    /// Folds in `withdrawal` as the next event, as if it had been copied into this history.
    pub(crate) fn withdraw(&mut self, withdrawal: &Withdrawal) -> Result<()> {
        self.step_as_copy(withdrawal.event.get(), withdrawal.subject)
    }

    /// Whether this history holds a copy of `withdrawal`.
    pub(crate) fn has_copy_of(&self, withdrawal: &Withdrawal) -> bool {
        self.copied.contains(&withdrawal.origin())
    }
}

/// What an ancestor's later verdict or amendment is about. A later one on the same topic replaces
/// it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WithdrawalTopic {
    /// The outcome of one step.
    Outcome(Seq),
    /// The verdict of a `same_as` group, named by its first step.
    Group(Seq),
    /// `superseded`, which holds for one step only.
    Superseded(Seq),
}

/// A fold over what each ancestor recorded after the fork left it, which finds the withdrawals.
pub(crate) struct Withdrawals<'a> {
    /// The fork's graph, whose trust is `trust`.
    graph: &'a Graph,
    trust: &'a Trust,
    index: HashIndex,
    originals: HashMap<Seq, Seq>,
    /// The ancestor's later steps that are `same_as` an inherited step.
    later_equivalents: HashMap<EventHash, Seq>,
    /// This ancestor's verdicts and amendments on inherited steps, in order.
    candidates: Vec<(WithdrawalTopic, Withdrawal)>,
    /// The fork's policy and the ancestors' later ones, any of which may bar a verdict.
    policies: Vec<Policy>,
    /// The candidates of the finished ancestors that lower trust.
    found: Vec<Withdrawal>,
}

impl Fold for Withdrawals<'_> {
    fn step(&mut self, event: Event<'_>) -> Result<()> {
        self.take_in(event);
        Ok(())
    }
}

impl<'a> Withdrawals<'a> {
    pub(crate) fn new(graph: &'a Graph, trust: &'a Trust) -> Self {
        Self {
            graph,
            trust,
            index: HashIndex::default(),
            originals: graph.originals(),
            later_equivalents: HashMap::default(),
            candidates: Vec::new(),
            policies: graph.policy().into_iter().collect(),
            found: Vec::new(),
        }
    }

    /// Notes `event`, if it is a policy or bears on an inherited step.
    pub(crate) fn take_in(&mut self, event: Event<'_>) {
        if event.type_name() == PolicyChanged::TYPE {
            self.policies.extend(Policy::of(event));
        }
        let facts = event.facts();
        let Some(hash) = (if event.kind().is_step() { facts.same_as } else { facts.subject })
        else {
            return;
        };
        let equivalent = self.later_equivalents.get(&hash).copied();
        let Some(subject) = equivalent.or_else(|| self.index.find(self.graph.hashes(), &hash))
        else {
            return;
        };
        let topic = match (event.kind(), event.verdict()) {
            (kind, _) if kind.is_step() => {
                self.later_equivalents.insert(event.hash(), subject);
                return;
            }
            (Kind::StepAmended, _)
                if equivalent.is_none()
                    && (self.graph.is_new_outcome(subject, &facts)
                        || self.relies_on_signatures()) =>
            {
                WithdrawalTopic::Outcome(subject)
            }
            (_, Some(Verdict::Superseded)) if equivalent.is_none() => {
                WithdrawalTopic::Superseded(subject)
            }
            (_, Some(verdict)) if verdict != Verdict::Superseded => {
                WithdrawalTopic::Group(self.original(subject))
            }
            _ => return,
        };
        self.candidates.push((topic, Withdrawal { subject, event: event.to_owned() }));
    }

    fn relies_on_signatures(&self) -> bool {
        self.policies.iter().any(Policy::relies_on_signatures)
    }

    /// Whether every policy admits `candidate`. A verdict that may be barred must not hide the
    /// doubt before it.
    fn counts(&self, candidate: &Withdrawal) -> bool {
        let event = candidate.event.get();
        let by = event.data().get_str("by").unwrap_or_default();
        let admits = |policy: &Policy| {
            let signer = signer_of(event).map(|key| key.to_string()).unwrap_or_default();
            let is_on_equivalent =
                event.facts().subject != Some(self.graph.hash(candidate.subject));
            policy.admits(&by, &signer)
                && !(policy.forbid_self_trust && self.graph.is_work_of(candidate.subject, &by))
                && !(policy.relies_on_signatures() && is_on_equivalent)
        };
        candidate.verdict().is_none_or(Verdict::taints) || self.policies.iter().all(admits)
    }

    /// Keeps the latest candidate on each topic, if it lowers trust. Call it after the last event
    /// of each ancestor.
    pub(crate) fn end_ancestor(&mut self) {
        let mut latest = BTreeMap::new();
        for (topic, candidate) in std::mem::take(&mut self.candidates) {
            // A copy has lost its signature, and narrows the trust all the same.
            let is_copy = candidate.origin() != candidate.event.get().hash();
            if self.counts(&candidate) || (is_copy && !latest.contains_key(&topic)) {
                if let WithdrawalTopic::Group(_) = topic {
                    latest.remove(&WithdrawalTopic::Superseded(candidate.subject));
                }
                latest.insert(topic, candidate);
            }
        }
        let lowering: Vec<_> =
            latest.into_values().filter(|candidate| self.lowers_trust(candidate)).collect();
        self.found.extend(lowering);
        self.later_equivalents.clear();
    }

    /// The withdrawals that bear on a live step and have not been copied, in the order to copy them.
    pub(crate) fn finish(mut self) -> Vec<Withdrawal> {
        let mut found = self.take_all();
        if !found.is_empty() {
            let groups = self.groups_relied_on();
            found.retain(|withdrawal| groups.contains(&self.original(withdrawal.subject)));
        }
        found
    }

    /// Like [`Withdrawals::finish`], with those on steps that only a fork may still rely on.
    pub(crate) fn take_all(&mut self) -> Vec<Withdrawal> {
        let mut cited: HashSet<_> = self.graph.copied.iter().copied().collect();
        let mut found = std::mem::take(&mut self.found);
        found.retain(|withdrawal| cited.insert(withdrawal.origin()));
        // The more severe goes later, so that nothing copied can undo another.
        found.sort_by_key(|withdrawal| match withdrawal.verdict() {
            Some(verdict) if verdict.taints() => 2,
            None => 1,
            Some(_) => 0,
        });
        found
    }

    /// The groups of the steps in use, and of dropped steps that enclose or vouch for one of those.
    fn groups_relied_on(&self) -> HashSet<Seq> {
        let graph = self.graph;
        let mut relied_on = graph.with_upstream(graph.live());
        let mut groups = HashSet::default();
        for step in 0..graph.len() {
            let is_part =
                |(part, edge): (Seq, _)| edge == EdgeKind::Part && relied_on[part as usize];
            if relied_on[step as usize] || graph.upstream(step).any(is_part) {
                relied_on[step as usize] = true;
                groups.insert(self.original(step));
                if let Some(record) = self.trust.deciding_record(graph, step) {
                    groups.insert(self.original(record.subject));
                }
            }
        }
        groups
    }

    /// The first step of the `same_as` group that `step` is in.
    fn original(&self, step: Seq) -> Seq {
        *self.originals.get(&step).unwrap_or(&step)
    }

    /// Whether copying `candidate` would leave the fork with less trust than it has.
    fn lowers_trust(&self, candidate: &Withdrawal) -> bool {
        let current = self.trust.verdict(candidate.subject);
        match candidate.verdict() {
            Some(verdict) if verdict.taints() => {
                current != Some(verdict) || self.trust.is_contained(candidate.subject)
            }
            Some(Verdict::Trusted) => {
                let covers =
                    candidate.event.get().data().get("upstream").is_some_and(Json::is_true);
                !covers && self.trust.covers_upstream(self.graph, candidate.subject)
            }
            _ => current == Some(Verdict::Trusted),
        }
    }
}
