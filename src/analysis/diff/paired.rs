//! Pairs the steps of two sides.

use foldhash::HashSet;

use super::served::ignore_inputs_of_served_work;
use super::side::DiffSide;
use crate::error::Result;
use crate::fold::{ComparableStep, Comparison, Graph, ObservationKey, Seq, StepPair};
use crate::session::comparable_steps;
use crate::store::Content;

/// The steps of two sides, and how they correspond.
pub(super) struct PairedSides<'a> {
    pub(super) a: &'a DiffSide,
    pub(super) b: &'a DiffSide,
    steps_a: Vec<ComparableStep>,
    steps_b: Vec<ComparableStep>,
    pub(super) comparison: Comparison,
}

impl<'a> PairedSides<'a> {
    pub(super) fn read(a: &'a DiffSide, b: &'a DiffSide, content: &mut Content) -> Result<Self> {
        let steps_a = comparable_steps(&a.session, content, &a.steps())?;
        let steps_b = comparable_steps(&b.session, content, &b.steps())?;
        let mut comparison = Comparison::of(&steps_a, &steps_b);
        ignore_inputs_of_served_work(&mut comparison.pairs, [(a, &steps_a), (b, &steps_b)]);
        tracing::debug!(
            a = steps_a.len(),
            b = steps_b.len(),
            pairs = comparison.pairs.len(),
            "paired the steps"
        );
        Ok(Self { a, b, steps_a, steps_b, comparison })
    }

    /// The step of side A in `pair`, and that of side B.
    pub(super) fn steps_of(&self, pair: &StepPair) -> (&ComparableStep, &ComparableStep) {
        (&self.steps_a[pair.before], &self.steps_b[pair.after])
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = (&ComparableStep, &ComparableStep)> {
        self.comparison.pairs.iter().map(|pair| self.steps_of(pair))
    }

    /// Whether the steps of `pair` gave the same output. `None` if the record cannot tell.
    pub(super) fn has_same_output(&self, pair: &StepPair) -> Option<bool> {
        let (old, new) = self.steps_of(pair);
        if pair.outputs.iter().any(|key| !is_unhashed([old, new], key)) {
            return Some(false);
        }
        let is_known = old.hash == new.hash || (old.has_known_outputs && new.has_known_outputs);
        (is_known && pair.outputs.is_empty()).then_some(true)
    }

    /// The pairs whose steps are known to have given different outputs.
    pub(super) fn changed(&self) -> impl Iterator<Item = &StepPair> + Clone {
        self.comparison.changed().filter(|pair| self.has_same_output(pair) == Some(false))
    }

    /// How many events the two histories start with alike.
    pub(super) fn shared_events(&self) -> usize {
        let (a, b) = (self.a.session.hashes(), self.b.session.hashes());
        a.iter().zip(b).take_while(|(a, b)| a == b).count()
    }

    /// The steps that only side A has.
    pub(super) fn only_a(&self) -> Vec<&ComparableStep> {
        let reused = self.b.reused_steps();
        let partners =
            self.pairs().filter(|(_, new)| reused.contains(&new.step)).map(|(old, _)| old.step);
        let alone = self.comparison.only_before.iter().map(|position| &self.steps_a[*position]);
        unpaired(&self.a.session.graph, alone, &partners.collect())
    }

    /// The steps that only side B has.
    pub(super) fn only_b(&self) -> Vec<&ComparableStep> {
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
) -> Vec<&'a ComparableStep> {
    let enclosing = graph.enclosing();
    let is_explained = |step: Seq| {
        std::iter::successors(enclosing[step as usize], |outer| enclosing[*outer as usize])
            .any(|outer| partners_of_reused.contains(&outer))
    };
    alone.filter(|step| !graph.is_statement(step.step) && !is_explained(step.step)).collect()
}

/// Whether either step left the output `key` unhashed, so that its digest says nothing.
fn is_unhashed(steps: [&ComparableStep; 2], key: &ObservationKey) -> bool {
    let mut outputs = steps.into_iter().flat_map(|step| &step.record.outputs);
    outputs.any(|output| output.kind == key.kind && output.name == key.name && output.is_unhashed())
}
