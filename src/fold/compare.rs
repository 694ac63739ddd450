//! Pairs the steps of two runs or histories, and says where they part.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::seq::Seq;
use crate::event::{Entry, Event, EventHash, Json, Record};

/// One step, as far as comparing goes.
pub(crate) struct Trace {
    /// Its `seq`, or for a step that is in no log, any number of its own.
    pub(crate) step: Seq,
    pub(crate) hash: Option<EventHash>,
    pub(crate) name: String,
    /// The same for steps that stand at the same place in their runs.
    place: String,
    pub(crate) record: Record,
    pub(crate) glue: bool,
    /// Whether it ran inside no other.
    pub(crate) is_top: bool,
    /// Whether its record lists all that it read. If not, what is upstream counts as input too.
    is_complete: bool,
    pub(crate) upstream: Vec<Seq>,
}

impl Trace {
    /// A step that the scanner captured.
    pub(crate) fn scanned(
        step: Seq,
        name: &str,
        stack: &[&str],
        glue: bool,
        record: Record,
    ) -> Self {
        // A statement's name is its line, which any edit above it changes.
        let code = record.inputs.iter().find(|(_, name, _)| glue && name == "statement");
        let place = format!("{stack:?} {}", code.map_or(name, |(_, _, digest)| digest));
        let (name, upstream) = (name.to_owned(), Vec::new());
        Self {
            step,
            hash: None,
            name,
            place,
            record,
            glue,
            is_top: stack.len() <= usize::from(!glue),
            is_complete: !glue,
            upstream,
        }
    }

    /// Any other step, by the ids of its content, which are equal for equal bytes.
    pub(crate) fn plain(step: Seq, name: &str, agent: &str, events: &[Event<'_>]) -> Self {
        let mut record = Record::default();
        for event in events {
            let reads = event.data().get("reads").into_iter().flat_map(Json::items);
            let read: Vec<_> = reads.filter_map(|it| it.get_str("content")).collect();
            for (name, item) in event.content() {
                let is_input = ["input", "prompt", "path", "code", "url", "request"]
                    .iter()
                    .any(|it| name.starts_with(it));
                let list = if is_input || read.contains(&name) {
                    &mut record.inputs
                } else {
                    &mut record.outputs
                };
                list.push(("content".to_owned(), name.into(), item.id.to_string()));
            }
            let outcome = event.facts().outcome();
            record
                .outputs
                .extend(outcome.map(|it| ("outcome".to_owned(), String::new(), format!("{it:?}"))));
        }
        record.outputs.retain(|(_, name, _)| {
            !["record", "restore", "draws", "stderr", "head"].contains(&name.as_str())
        });
        record.outputs.sort();
        record.key = format!("{:?}", record.inputs);
        let glue = events.first().is_some_and(|event| event.facts().glue);
        Self {
            place: format!("{agent} {name}"),
            is_complete: false,
            ..Self::scanned(step, name, &[], glue, record)
        }
    }
}

/// A step of each side, by their places in the lists that were compared.
pub(crate) struct Pair {
    pub(crate) before: usize,
    pub(crate) after: usize,
    /// The kind and name of each input and output that differs.
    pub(crate) inputs: Vec<(String, String)>,
    pub(crate) outputs: Vec<(String, String)>,
    pub(crate) has_equal_inputs: bool,
}

#[derive(Default)]
pub(crate) struct Comparison {
    /// In the order of the second side.
    pub(crate) pairs: Vec<Pair>,
    pub(crate) only_before: Vec<usize>,
    pub(crate) only_after: Vec<usize>,
}

fn differing(before: &[Entry], after: &[Entry]) -> Vec<(String, String)> {
    let [before, after] =
        [before, after].map(|it| it.iter().collect::<std::collections::BTreeSet<_>>());
    let mut found: Vec<_> =
        before.symmetric_difference(&after).map(|it| (it.0.clone(), it.1.clone())).collect();
    found.dedup();
    found
}

impl Comparison {
    /// Threads end in any order, so steps are paired by their arguments first, and then in order.
    pub(crate) fn of(before: &[Trace], after: &[Trace]) -> Self {
        let (mut partners, mut taken) = (vec![None; after.len()], vec![false; before.len()]);
        let criteria: [fn(&Trace) -> Option<String>; 4] = [
            |it| it.hash.map(|hash| hash.to_string()),
            |it| Some(format!("{} {}", it.place, it.record.key)),
            |it| Some(it.place.clone()),
            |it| (it.glue && it.name.contains(':')).then(|| it.name.clone()),
        ];
        for criterion in criteria {
            let mut waiting = HashMap::<_, VecDeque<_>>::default();
            for (at, trace) in before.iter().enumerate().filter(|(at, _)| !taken[*at]) {
                criterion(trace)
                    .into_iter()
                    .for_each(|key| waiting.entry(key).or_default().push_back(at));
            }
            for (trace, partner) in after.iter().zip(&mut partners).filter(|(_, it)| it.is_none()) {
                *partner = criterion(trace).and_then(|key| waiting.get_mut(&key)?.pop_front());
                partner.iter().for_each(|at| taken[*at] = true);
            }
        }
        let mut comparison = Self::default();
        let mut is_same = HashMap::default();
        for (at, (new, partner)) in after.iter().zip(partners).enumerate() {
            let Some(partner) = partner else {
                is_same.insert(new.step, false);
                comparison.only_after.push(at);
                continue;
            };
            let old = &before[partner];
            let inputs = differing(&old.record.inputs, &new.record.inputs);
            let outputs = differing(&old.record.outputs, &new.record.outputs);
            let is_fed_alike = new.upstream.iter().all(|it| is_same.get(it) != Some(&false));
            is_same.insert(new.step, outputs.is_empty());
            let has_equal_inputs = inputs.is_empty() && (new.is_complete || is_fed_alike);
            comparison.pairs.push(Pair {
                before: partner,
                after: at,
                inputs,
                outputs,
                has_equal_inputs,
            });
        }
        comparison.only_before = (0..before.len()).filter(|at| !taken[*at]).collect();
        comparison
    }

    pub(crate) fn changed(&self) -> impl Iterator<Item = &Pair> + Clone {
        self.pairs.iter().filter(|pair| !pair.outputs.is_empty())
    }
}
