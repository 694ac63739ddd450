//! Pairs the steps of two runs or histories, and says where they part.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::seq::Seq;
use crate::event::{Event, EventHash, Json, Observation, Record};

/// An item of content whose name starts with one of these is an input.
const INPUT_PREFIXES: [&str; 6] = ["input", "prompt", "path", "code", "url", "request"];
/// Items of content that can differ between two steps which did the same.
const IGNORED_OUTPUTS: [&str; 6] = ["record", "restore", "identity", "draws", "stderr", "head"];

/// A step as the digests of its inputs and outputs: all that is needed to pair and compare it.
///
/// It need not be in any log, since a replay compares steps that it does not record.
pub(crate) struct ComparableStep {
    /// Its `seq`, or for a step that is in no log, any number of its own.
    pub(crate) step: Seq,
    /// `None` for a step that is in no log.
    pub(crate) hash: Option<EventHash>,
    pub(crate) name: String,
    /// Equal for steps that are called from the same place in their runs.
    call_site: String,
    pub(crate) record: Record,
    /// Whether it is a statement or a cell, and no call.
    pub(crate) is_statement: bool,
    /// Whether it ran inside no other.
    pub(crate) is_top: bool,
    /// Whether its record lists all that it read. If not, what is upstream counts as input too.
    lists_all_inputs: bool,
    /// Whether what it gave is recorded, so that it can be said to have given the same.
    pub(crate) has_known_outputs: bool,
    /// The steps directly upstream of it.
    pub(crate) upstream: Vec<Seq>,
}

impl ComparableStep {
    /// A step that the scanner captured, and so has a record of its own.
    pub(crate) fn scanned(
        step: Seq,
        name: &str,
        stack: &[&str],
        is_statement: bool,
        record: Record,
    ) -> Self {
        // A statement's name is its line, which any edit above it changes.
        let code = record.statement_code();
        let is_statement = is_statement || code.is_some();
        Self {
            step,
            hash: None,
            name: name.to_owned(),
            call_site: format!("{stack:?} {}", code.unwrap_or(name)),
            record,
            is_statement,
            is_top: stack.len() <= usize::from(!is_statement),
            lists_all_inputs: !is_statement,
            has_known_outputs: true,
            upstream: Vec::new(),
        }
    }

    /// Any other step, from its event and its amendments.
    pub(crate) fn from_events(step: Seq, name: &str, agent: &str, events: &[Event<'_>]) -> Self {
        let is_statement = events.first().is_some_and(|event| event.facts().glue);
        let record = record_of(events);
        let is_given = |output: &Observation| output.kind == "content" && output.name != "command";
        Self {
            call_site: format!("{agent} {name}"),
            lists_all_inputs: false,
            has_known_outputs: record.outputs.iter().any(is_given),
            ..Self::scanned(step, name, &[], is_statement, record)
        }
    }

    /// For each argument: where the call was made, the argument's name, and its digest.
    fn argument_keys(&self) -> impl Iterator<Item = [&str; 3]> {
        let arguments = self.record.inputs.iter().filter(|input| input.kind == "argument");
        arguments.map(|argument| [&*self.call_site, &argument.name, &argument.digest])
    }

    /// Whether it ran the code of the function `name`.
    pub(crate) fn ran_code(&self, name: &str) -> bool {
        self.record.inputs.iter().any(|input| input.kind == "code" && input.name == name)
    }
}

/// A record made of a step's outcome and the ids of its content, which are equal for equal bytes.
fn record_of(events: &[Event<'_>]) -> Record {
    let mut record = Record::default();
    for event in events {
        let reads = event.data().get("reads").into_iter().flat_map(Json::items);
        let items_read: Vec<_> = reads.filter_map(|read| read.get_str("content")).collect();
        for (name, item) in event.content() {
            let is_input = INPUT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || items_read.contains(&name);
            if is_input || !IGNORED_OUTPUTS.contains(&&*name) {
                let list = if is_input { &mut record.inputs } else { &mut record.outputs };
                let digest = item.id.to_string();
                list.push(Observation { kind: "content".into(), name: name.into(), digest });
            }
        }
        if let Some(outcome) = event.facts().outcome() {
            let digest = format!("{outcome:?}");
            record.outputs.push(Observation {
                kind: "outcome".into(),
                name: String::new(),
                digest,
            });
        }
    }
    record.outputs.sort();
    // A process is known by its command, and its end from its start by having parts.
    let command = events.first().and_then(|event| {
        Some((event.content_named("command")?.id, event.parts().next().is_some()))
    });
    record.key = format!("{:?} {command:?}", record.inputs);
    record
}

/// Names one input or output of a step, whatever its digest.
#[derive(PartialEq, Eq)]
pub(crate) struct ObservationKey {
    /// Such as `argument`, `code`, `file` or `result`.
    pub(crate) kind: String,
    /// Empty where a step has only one of that kind.
    pub(crate) name: String,
}

/// Two steps that correspond, one on each side, and how they differ.
pub(crate) struct StepPair {
    /// The position of the one in the first list that was compared.
    pub(crate) before: usize,
    /// The position of the other in the second.
    pub(crate) after: usize,
    /// The inputs that differ, or that only one of the two has.
    pub(crate) changed_inputs: Vec<ObservationKey>,
    /// The outputs that differ, or that only one of the two has.
    pub(crate) outputs: Vec<ObservationKey>,
    /// Whether they were given the same, so that a difference in their outputs starts here.
    pub(crate) has_equal_inputs: bool,
}

/// How the steps of two sides correspond.
#[derive(Default)]
pub(crate) struct Comparison {
    /// In the order of the second side.
    pub(crate) pairs: Vec<StepPair>,
    /// The positions of the first side's steps that have no partner.
    pub(crate) only_before: Vec<usize>,
    /// The positions of the second side's steps that have no partner.
    pub(crate) only_after: Vec<usize>,
}

impl Comparison {
    /// Pairs the steps of `before` with those of `after`, and compares each pair.
    pub(crate) fn of(before: &[ComparableStep], after: &[ComparableStep]) -> Self {
        let Pairing { partners, is_taken } = Pairing::of(before, after);
        let mut comparison = Self::default();
        let mut has_same_outputs = HashMap::default();
        for (position, (new, partner)) in after.iter().zip(partners).enumerate() {
            let Some(partner) = partner else {
                has_same_outputs.insert(new.step, false);
                comparison.only_after.push(position);
                continue;
            };
            let old = &before[partner];
            let changed_inputs = differing(&old.record.inputs, &new.record.inputs);
            let outputs = differing(&old.record.outputs, &new.record.outputs);
            let is_upstream_same =
                new.upstream.iter().all(|step| has_same_outputs.get(step) != Some(&false));
            has_same_outputs.insert(new.step, outputs.is_empty());
            comparison.pairs.push(StepPair {
                before: partner,
                after: position,
                has_equal_inputs: changed_inputs.is_empty()
                    && (new.lists_all_inputs || is_upstream_same),
                changed_inputs,
                outputs,
            });
        }
        comparison.only_before =
            (0..before.len()).filter(|position| !is_taken[*position]).collect();
        comparison
    }

    /// The pairs whose outputs differ.
    pub(crate) fn changed(&self) -> impl Iterator<Item = &StepPair> + Clone {
        self.pairs.iter().filter(|pair| !pair.outputs.is_empty())
    }
}

/// The keys on which steps are paired, from the surest to the loosest.
///
/// Threads end in any order, so equal arguments count for more than the order of calls.
const SURE_KEYS: [PairingKey; 2] = [
    // The very same event.
    |step| step.hash.map(|hash| hash.to_string()),
    // The same call, with the same arguments.
    |step| Some(format!("{} {}", step.call_site, step.record.key)),
];
const LOOSE_KEYS: [PairingKey; 2] = [
    // The same call.
    |step| Some(step.call_site.clone()),
    // An edited statement on the same line.
    |step| (step.is_statement && step.name.contains(':')).then(|| step.name.clone()),
];

type PairingKey = fn(&ComparableStep) -> Option<String>;

/// Which step of the first side goes with each step of the second.
struct Pairing {
    /// For each step of the second side, its partner's position in the first.
    partners: Vec<Option<usize>>,
    /// For each step of the first side, whether it is a partner.
    is_taken: Vec<bool>,
}

impl Pairing {
    /// Tries each way in turn on the steps that are left.
    fn of(before: &[ComparableStep], after: &[ComparableStep]) -> Self {
        let mut pairing =
            Self { partners: vec![None; after.len()], is_taken: vec![false; before.len()] };
        SURE_KEYS.into_iter().for_each(|key| pairing.pair_by_key(before, after, key));
        pairing.pair_by_one_argument(before, after);
        LOOSE_KEYS.into_iter().for_each(|key| pairing.pair_by_key(before, after, key));
        pairing
    }

    /// Steps with equal keys are paired in order.
    fn pair_by_key(
        &mut self,
        before: &[ComparableStep],
        after: &[ComparableStep],
        key_of: PairingKey,
    ) {
        let mut waiting = HashMap::<_, VecDeque<_>>::default();
        for (position, step) in before.iter().enumerate() {
            if !self.is_taken[position]
                && let Some(key) = key_of(step)
            {
                waiting.entry(key).or_default().push_back(position);
            }
        }
        for (step, partner) in after.iter().zip(&mut self.partners) {
            if partner.is_none()
                && let Some(position) =
                    key_of(step).and_then(|key| waiting.get_mut(&key)?.pop_front())
            {
                *partner = Some(position);
                self.is_taken[position] = true;
            }
        }
    }

    /// Pairs two calls that have an argument which no other call from that place has, as the items of a fan-out do.
    fn pair_by_one_argument(&mut self, before: &[ComparableStep], after: &[ComparableStep]) {
        let mut calls = HashMap::<_, [Vec<usize>; 2]>::default();
        for (side, steps) in [before, after].into_iter().enumerate() {
            for (position, step) in steps.iter().enumerate() {
                step.argument_keys()
                    .for_each(|key| calls.entry(key).or_default()[side].push(position));
            }
        }
        for (step, partner) in
            after.iter().zip(&mut self.partners).filter(|(_, partner)| partner.is_none())
        {
            *partner = step.argument_keys().find_map(|key| {
                match calls[&key].each_ref().map(Vec::as_slice) {
                    [[old], [_]] if !self.is_taken[*old] => Some(*old),
                    _ => None,
                }
            });
            partner.iter().for_each(|position| self.is_taken[*position] = true);
        }
    }
}

/// The inputs or outputs that are not alike on both sides, in order of kind and name.
fn differing(before: &[Observation], after: &[Observation]) -> Vec<ObservationKey> {
    let [before, after] = [before, after].map(|side| side.iter().collect::<BTreeSet<_>>());
    let mut keys: Vec<_> = before
        .symmetric_difference(&after)
        .map(|Observation { kind, name, .. }| ObservationKey {
            kind: kind.clone(),
            name: name.clone(),
        })
        .collect();
    keys.dedup();
    keys
}
