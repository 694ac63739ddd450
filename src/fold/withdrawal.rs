//! Finds trust that an ancestor withdrew from an inherited step after the fork was made.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::edges::EdgeKind;
use super::graph::Graph;
use super::lookup::HashIndex;
use super::seq::Seq;
use super::trust::Trust;
use crate::error::Result;
use crate::event::{Event, EventHash, Json, Kind, OwnedEvent, Policy, Verdict, signer_of};

/// A verdict or a new outcome, recorded in an ancestor, that the fork should hear of.
#[derive(Clone, Debug)]
pub(crate) struct Withdrawal {
    /// The inherited step.
    pub(crate) subject: Seq,
    pub(crate) event: OwnedEvent,
}

impl Withdrawal {
    /// The event to cite: the original, if this one is itself a copy.
    pub(crate) fn origin(&self) -> EventHash {
        self.event.get().facts().copied_from.unwrap_or(self.event.get().hash())
    }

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

/// What an ancestor's later word is about. A later word on the same topic replaces it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    /// The outcome of one step.
    Outcome(Seq),
    /// The verdict of a `same_as` group, named by its first step.
    Group(Seq),
    /// `superseded`, which holds for one step only.
    Superseded(Seq),
}

/// A fold over what each ancestor recorded after the fork left it.
pub(crate) struct Withdrawals<'a> {
    graph: &'a Graph,
    trust: &'a Trust,
    index: HashIndex,
    originals: HashMap<Seq, Seq>,
    /// The ancestor's later steps that are `same_as` an inherited step.
    later_twins: HashMap<EventHash, Seq>,
    /// What the ancestor said, in order, and the policies that it may have to satisfy.
    words: Vec<(Topic, Withdrawal)>,
    policies: Vec<Policy>,
    found: Vec<Withdrawal>,
}

impl<'a> Withdrawals<'a> {
    pub(crate) fn new(graph: &'a Graph, trust: &'a Trust) -> Self {
        Self {
            graph,
            trust,
            index: HashIndex::default(),
            originals: graph.originals(),
            later_twins: HashMap::default(),
            words: Vec::new(),
            policies: graph.policy().into_iter().collect(),
            found: Vec::new(),
        }
    }

    pub(crate) fn step(&mut self, event: Event<'_>) {
        if event.type_name() == Policy::EVENT {
            self.policies.extend(Policy::of(event));
        }
        let facts = event.facts();
        let Some(hash) = (if event.kind().is_step() { facts.same_as } else { facts.subject })
        else {
            return;
        };
        let twin = self.later_twins.get(&hash).copied();
        let Some(subject) = twin.or_else(|| self.index.find(self.graph.hashes(), &hash)) else {
            return;
        };
        let topic = match (event.kind(), event.verdict()) {
            (kind, _) if kind.is_step() => {
                self.later_twins.insert(event.hash(), subject);
                return;
            }
            (Kind::StepAmended, _)
                if twin.is_none()
                    && (self.graph.is_new_outcome(subject, &facts) || self.is_strict()) =>
            {
                Topic::Outcome(subject)
            }
            (_, Some(Verdict::Superseded)) if twin.is_none() => Topic::Superseded(subject),
            (_, Some(verdict)) if verdict != Verdict::Superseded => {
                Topic::Group(self.original(subject))
            }
            _ => return,
        };
        self.words.push((topic, Withdrawal { subject, event: event.to_owned() }));
    }

    fn is_strict(&self) -> bool {
        self.policies.iter().any(Policy::relies_on_signatures)
    }

    /// A verdict that may be barred must not hide the doubt before it.
    fn counts(&self, word: &Withdrawal) -> bool {
        let event = word.event.get();
        let by = event.data().get_str("by").unwrap_or_default();
        let admits = |policy: &Policy| {
            let signer = signer_of(event).map(|key| key.to_string()).unwrap_or_default();
            let is_on_twin = event.facts().subject != Some(self.graph.hash(word.subject));
            policy.admits(&by, &signer)
                && !(policy.forbid_self_trust && self.graph.is_work_of(word.subject, &by))
                && !(policy.relies_on_signatures() && is_on_twin)
        };
        word.verdict().is_none_or(Verdict::taints) || self.policies.iter().all(admits)
    }

    /// Call after the last event of each ancestor.
    pub(crate) fn end_ancestor(&mut self) {
        let mut latest = BTreeMap::new();
        for (topic, word) in std::mem::take(&mut self.words) {
            // A copy has lost its signature, and narrows the trust all the same.
            let is_copy = word.origin() != word.event.get().hash();
            if self.counts(&word) || (is_copy && !latest.contains_key(&topic)) {
                if let Topic::Group(_) = topic {
                    latest.remove(&Topic::Superseded(word.subject));
                }
                latest.insert(topic, word);
            }
        }
        let lowering: Vec<_> =
            latest.into_values().filter(|word| self.lowers_trust(word)).collect();
        self.found.extend(lowering);
        self.later_twins.clear();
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
        // The worse a word is, the later it goes, so that nothing copied can undo another.
        found.sort_by_key(|word| word.verdict().map_or(1, |it| if it.taints() { 2 } else { 0 }));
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
                let voucher =
                    self.trust.ground(graph, step).and_then(|(_, at)| graph.judgement_at(at?));
                groups.extend(
                    [step]
                        .into_iter()
                        .chain(voucher.map(|(subject, _)| subject))
                        .map(|it| self.original(it)),
                );
            }
        }
        groups
    }

    fn original(&self, step: Seq) -> Seq {
        *self.originals.get(&step).unwrap_or(&step)
    }

    fn lowers_trust(&self, word: &Withdrawal) -> bool {
        let held = self.trust.verdict(word.subject);
        match word.verdict() {
            Some(verdict) if verdict.taints() => held != Some(verdict),
            Some(Verdict::Trusted) => {
                let covers = word.event.get().data().get("upstream").is_some_and(Json::is_true);
                !covers && self.trust.covers_upstream(self.graph, word.subject)
            }
            _ => held == Some(Verdict::Trusted),
        }
    }
}
