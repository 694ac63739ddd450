//! Follows a failed check back through the data, to the step that it goes back to.
//!
//! A [`symptom`] is one rule that a table breaks. Its [`trail`] leads through each earlier table that
//! breaks the rule in the same way, and [`culprit`] chooses one step of that trail. Unlike the
//! baseline, this needs no earlier run.

mod columns;
mod culprit;
mod lost_keys;
mod symptom;
mod trail;

use self::culprit::find_culprit;
pub(super) use self::symptom::Symptom;
use self::trail::{Culprit, Tracer};
use super::findings::Blame;
use crate::error::Result;
use crate::fold::Seq;
use crate::review::evidence::Evidence;
use crate::review::survey::Stage;

/// How many of the rules that one stage breaks are followed.
const MAX_SYMPTOMS: usize = 8;

/// The earliest other step that the `symptoms` of `stage` go back to, if the data shows one.
pub(super) fn trace_failure(
    evidence: &Evidence<'_>,
    stage: &Stage,
    mut symptoms: Vec<Symptom>,
) -> Result<Option<Blame>> {
    symptoms.sort_by_key(|symptom| symptom.vagueness());
    let mut earliest = None::<Culprit>;
    for symptom in symptoms.into_iter().take(MAX_SYMPTOMS) {
        if earliest.is_some() && symptom.vagueness() > 0 {
            break;
        }
        let trail = Tracer::new(evidence).follow(stage.root, symptom)?;
        let culprit = find_culprit(evidence, stage, &trail)?.filter(|it| it.step != stage.root);
        earliest = earliest.into_iter().chain(culprit).min_by_key(|culprit| culprit.step);
    }
    let Some(culprit) = earliest else { return Ok(None) };
    let step = function_around(evidence, stage, culprit.step)?;
    let graph = evidence.journal.graph();
    let place = if step == culprit.step {
        String::new()
    } else {
        format!(" (at {})", graph.name(culprit.step))
    };
    let blame = Blame { step: graph.hash(step), reason: culprit.reason + &place };
    Ok((step != stage.root).then_some(blame))
}

/// For a statement of a function that does work of its own, the call of that function, which a
/// repair can then change as a whole. For any other step, the step itself.
fn function_around(evidence: &Evidence<'_>, stage: &Stage, step: Seq) -> Result<Seq> {
    let survey = evidence.survey;
    let is_in_stage = |outer: &Seq| *outer == stage.root || survey.stage_of(*outer).is_some();
    Ok(match survey.parent(step).filter(is_in_stage) {
        Some(outer) if evidence.step(step)?.is_statement && !evidence.step(outer)?.is_statement => {
            outer
        }
        _ => step,
    })
}
