//! What differs between two runs, sessions or forks.

mod code;
mod fates;
mod paired;
mod rows;
mod served;
mod side;

use std::collections::BTreeSet;

use serde::Serialize;

use self::code::{ChangedCode, changed_code};
pub(crate) use self::fates::{Fates, OutputChange};
use self::paired::PairedSides;
pub(crate) use self::rows::{Positions, RowChanges};
pub(crate) use self::side::DiffSide;
use super::step_change::{ChangedStep, StepOutputs, UnpairedStep};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::{ObservationKey, State, StepPair};
use crate::store::{Content, Store};

/// Only so many changed steps have their data read and compared; the rest are only named.
const MAX_DETAILED: usize = 100;

/// How side B differs from side A.
#[derive(Serialize)]
pub(crate) struct Diff {
    /// How many events the two histories start with alike.
    pub(crate) shared_events: usize,
    /// The last of those.
    pub(crate) shared_head: Option<EventHash>,
    /// How many paired steps gave the same output.
    pub(crate) unchanged: usize,
    /// How many have an output that was not recorded, such as a generator, and so may differ.
    pub(crate) not_compared: usize,
    /// The first step whose inputs were equal and whose output differs.
    pub(crate) first_divergence: Option<ChangedStep>,
    /// The source files that differ.
    pub(crate) code: Vec<ChangedCode>,
    /// The functions whose code differs.
    pub(crate) functions: BTreeSet<String>,
    /// The paired steps whose outputs differ.
    pub(crate) data: Vec<ChangedStep>,
    /// The paired steps whose states differ.
    pub(crate) trust: Vec<ChangedTrust>,
    pub(crate) only_a: Vec<UnpairedStep>,
    pub(crate) only_b: Vec<UnpairedStep>,
}

impl Diff {
    /// Whether the sides differ in code, data or steps. A verdict is no difference in the work.
    pub(crate) fn has_difference(&self) -> bool {
        !(self.code.is_empty()
            && self.data.is_empty()
            && self.only_a.is_empty()
            && self.only_b.is_empty())
    }
}

/// A pair of steps that are in different states.
#[derive(Serialize)]
pub(crate) struct ChangedTrust {
    pub(crate) name: String,
    /// Its hash on side A.
    pub(crate) a: Option<EventHash>,
    /// Its hash on side B.
    pub(crate) b: Option<EventHash>,
    /// Its state on side A.
    pub(crate) from: State,
    /// Its state on side B.
    pub(crate) to: State,
    /// Whether both are statements, and neither is at fault. A statement needs no verdict, so it is
    /// no news that only one of the two was trusted.
    #[serde(skip)]
    pub(crate) is_same_in_effect: bool,
}

/// Pairs the steps of two sides, and compares their code, data and trust.
pub(crate) fn diff(store: &Store, a: &DiffSide, b: &DiffSide) -> Result<Diff> {
    let content = &mut store.content();
    let paired = PairedSides::read(a, b, content)?;
    let changed = paired.changed();
    let first_divergence = changed.clone().find(|pair| pair.has_equal_inputs);
    let first_divergence =
        first_divergence.map(|pair| paired.detailed(pair, content)).transpose()?;
    let data = changed.enumerate().map(|(index, pair)| match index < MAX_DETAILED {
        true => paired.detailed(pair, content),
        false => Ok(paired.named(pair)),
    });
    let data = data.collect::<Result<Vec<_>>>()?;
    let shared_events = paired.shared_events();
    let pairs = &paired.comparison.pairs;
    let not_compared = pairs.iter().filter(|pair| paired.has_same_output(pair).is_none()).count();
    Ok(Diff {
        shared_events,
        shared_head: a.session.hashes()[..shared_events].last().copied(),
        unchanged: pairs.len() - data.len() - not_compared,
        not_compared,
        first_divergence,
        trust: paired.changed_trust()?,
        code: changed_code(a, b, content)?,
        functions: paired.edited_functions(),
        data,
        only_a: paired.only_a().into_iter().map(UnpairedStep::of).collect(),
        only_b: paired.only_b().into_iter().map(UnpairedStep::of).collect(),
    })
}

impl PairedSides<'_> {
    /// Reads the outputs of both steps of `pair`, and says how they differ.
    fn detailed(&self, pair: &StepPair, content: &mut Content) -> Result<ChangedStep> {
        let (old, new) = self.steps_of(pair);
        let before = StepOutputs::of(&self.a.session, content, old.step)?;
        let after = StepOutputs::of(&self.b.session, content, new.step)?;
        Ok(ChangedStep::new(pair, old, new, [before, after]))
    }

    /// Names the outputs of `pair` that differ, without reading them.
    fn named(&self, pair: &StepPair) -> ChangedStep {
        let (old, new) = self.steps_of(pair);
        ChangedStep::new(pair, old, new, Default::default())
    }

    fn changed_trust(&self) -> Result<Vec<ChangedTrust>> {
        let (trust_a, trust_b) = (self.a.session.trust()?, self.b.session.trust()?);
        let changed = self.pairs().filter_map(|(old, new)| {
            let (from, to) = (trust_a.state(old.step), trust_b.state(new.step));
            let is_sound = |state| {
                matches!(state, State::Trusted | State::Provisional | State::NotPipelineStep)
            };
            let is_same_in_effect = old.hash != new.hash
                && self.a.session.graph.is_statement(old.step)
                && self.b.session.graph.is_statement(new.step)
                && is_sound(from)
                && is_sound(to);
            (from != to).then(|| ChangedTrust {
                name: new.name.clone(),
                a: old.hash,
                b: new.hash,
                from,
                to,
                is_same_in_effect,
            })
        });
        Ok(changed.collect())
    }

    /// The functions that both steps of some pair ran, with different code.
    fn edited_functions(&self) -> BTreeSet<String> {
        let mut functions = BTreeSet::new();
        for pair in &self.comparison.pairs {
            let (old, new) = self.steps_of(pair);
            for ObservationKey { kind, name } in &pair.changed_inputs {
                if kind == "code" && name != "statement" && old.ran_code(name) && new.ran_code(name)
                {
                    functions.insert(name.trim_start_matches("__main__:").replace(':', "."));
                }
            }
        }
        functions
    }
}
