//! Keeps what a served step never looked at from counting as a difference.

use foldhash::{HashMap, HashSet};

use super::side::DiffSide;
use crate::fold::{ComparableStep, Seq, StepPair};

/// Removes from `pairs` the changed inputs that one side lacks only because a step was served.
///
/// A served step opens no file or database, so neither it nor the calls around it record those.
pub(super) fn ignore_inputs_of_served_work(
    pairs: &mut [StepPair],
    sides: [(&DiffSide, &[ComparableStep]); 2],
) {
    for (this, other) in [(0, 1), (1, 0)] {
        let step_on =
            |side: usize, pair: &StepPair| &sides[side].1[[pair.before, pair.after][side]];
        let reused = sides[this].0.reused_steps();
        if reused.is_empty() {
            continue;
        }
        let enclosing = sides[this].0.session.graph.enclosing();
        // For each step, the inputs of the partners of the served steps that it is or holds.
        let mut skipped = HashMap::<Seq, HashSet<(&str, &str)>>::default();
        for pair in pairs.iter().filter(|pair| reused.contains(&step_on(this, pair).step)) {
            let inputs =
                step_on(other, pair).record.inputs.iter().filter(|it| it.kind != "argument");
            let served = step_on(this, pair).step;
            for step in std::iter::successors(Some(served), |step| enclosing[*step as usize]) {
                let keys = inputs.clone().map(|input| (&*input.kind, &*input.name));
                skipped.entry(step).or_default().extend(keys);
            }
        }
        for pair in pairs.iter_mut() {
            let step = step_on(this, pair);
            let Some(skipped) = skipped.get_mut(&step.step) else { continue };
            for input in &step.record.inputs {
                skipped.remove(&(&*input.kind, &*input.name));
            }
            pair.changed_inputs.retain(|key| !skipped.contains(&(&*key.kind, &*key.name)));
        }
    }
}
