//! What differs between two runs, sessions or forks.

mod code;
mod side;

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde::Serialize;

use self::code::{ChangedCode, changed_code};
pub(crate) use self::side::DiffSide;
use super::step_change::{ChangedStep, StepOutputs, UnpairedStep};
use crate::error::Result;
use crate::event::EventHash;
use crate::fold::{ComparableStep, Comparison, Graph, ObservationKey, Seq, State, StepPair};
use crate::session::comparable_steps;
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
}

/// Pairs the steps of two sides, and compares their code, data and trust.
pub(crate) fn diff(store: &Store, a: &DiffSide, b: &DiffSide) -> Result<Diff> {
    let content = &mut store.content();
    let paired = PairedSides::read(a, b, content)?;
    let changed = paired.comparison.changed();
    let first_divergence = changed.clone().find(|pair| pair.has_equal_inputs);
    let first_divergence =
        first_divergence.map(|pair| paired.detailed(pair, content)).transpose()?;
    let data = changed.enumerate().map(|(index, pair)| match index < MAX_DETAILED {
        true => paired.detailed(pair, content),
        false => Ok(paired.named(pair)),
    });
    let data = data.collect::<Result<Vec<_>>>()?;
    let hashes = a.session.hashes();
    let shared_events = hashes.iter().zip(b.session.hashes()).take_while(|(a, b)| a == b).count();
    Ok(Diff {
        shared_events,
        shared_head: hashes[..shared_events].last().copied(),
        unchanged: paired.comparison.pairs.len() - data.len(),
        first_divergence,
        trust: paired.changed_trust()?,
        code: changed_code(a, b, content)?,
        functions: paired.edited_functions(),
        data,
        only_a: paired.only_a(),
        only_b: paired.only_b(),
    })
}

/// The steps of two sides, and how they correspond.
struct PairedSides<'a> {
    a: &'a DiffSide,
    b: &'a DiffSide,
    steps_a: Vec<ComparableStep>,
    steps_b: Vec<ComparableStep>,
    comparison: Comparison,
}

impl<'a> PairedSides<'a> {
    fn read(a: &'a DiffSide, b: &'a DiffSide, content: &mut Content) -> Result<Self> {
        let steps_a = comparable_steps(&a.session, content, &a.steps())?;
        let steps_b = comparable_steps(&b.session, content, &b.steps())?;
        let comparison = Comparison::of(&steps_a, &steps_b);
        tracing::debug!(
            a = steps_a.len(),
            b = steps_b.len(),
            pairs = comparison.pairs.len(),
            "paired the steps"
        );
        Ok(Self { a, b, steps_a, steps_b, comparison })
    }

    /// The step of side A in `pair`, and that of side B.
    fn steps_of(&self, pair: &StepPair) -> (&ComparableStep, &ComparableStep) {
        (&self.steps_a[pair.before], &self.steps_b[pair.after])
    }

    fn pairs(&self) -> impl Iterator<Item = (&ComparableStep, &ComparableStep)> {
        self.comparison.pairs.iter().map(|pair| self.steps_of(pair))
    }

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
            (from != to).then(|| ChangedTrust {
                name: new.name.clone(),
                a: old.hash,
                b: new.hash,
                from,
                to,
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

    fn only_a(&self) -> Vec<UnpairedStep> {
        let reused = self.b.reused_steps();
        let partners =
            self.pairs().filter(|(_, new)| reused.contains(&new.step)).map(|(old, _)| old.step);
        let alone = self.comparison.only_before.iter().map(|position| &self.steps_a[*position]);
        unpaired(&self.a.session.graph, alone, &partners.collect())
    }

    fn only_b(&self) -> Vec<UnpairedStep> {
        let reused = self.a.reused_steps();
        let partners =
            self.pairs().filter(|(old, _)| reused.contains(&old.step)).map(|(_, new)| new.step);
        let alone = self.comparison.only_after.iter().map(|position| &self.steps_b[*position]);
        unpaired(&self.b.session.graph, alone, &partners.collect())
    }
}

/// Those of `alone`, one side's steps with no partner, that count as a difference.
///
/// A statement does not. Nor does a step inside one of `partners_of_reused`, since a reused step has
/// no parts to pair it with.
fn unpaired<'a>(
    graph: &Graph,
    alone: impl Iterator<Item = &'a ComparableStep>,
    partners_of_reused: &HashSet<Seq>,
) -> Vec<UnpairedStep> {
    let enclosing = graph.enclosing();
    let is_explained = |step: Seq| {
        std::iter::successors(enclosing[step as usize], |outer| enclosing[*outer as usize])
            .any(|outer| partners_of_reused.contains(&outer))
    };
    alone
        .filter(|step| !graph.is_statement(step.step) && !is_explained(step.step))
        .map(UnpairedStep::of)
        .collect()
}
