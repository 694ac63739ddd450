//! Verdicts that follow from other verdicts, so that nobody has to be asked for them.

use foldhash::HashMap;

use super::checks::CHECKS;
use super::journal::{Journal, NewVerdict};
use super::survey::{Stage, Survey};
use crate::error::Result;
use crate::event::Verdict;
use crate::fold::{Seq, State};

/// A step that a fork dropped, and that has a verdict of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct JudgedDroppedStep {
    verdict_at: Seq,
    step: Seq,
}

/// The verdicts of dropped steps, for the steps that have taken their place unchanged.
///
/// A fork drops a tainted step, so the same step in the next run is not linked to it, and has no
/// verdict. If the two have the same record, what was said of one holds for the other. That saves a
/// review, and keeps a fault that is not yet repaired from being forgotten.
pub(super) fn carried_verdicts(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
) -> Result<Vec<NewVerdict>> {
    let graph = journal.graph();
    let run_steps: HashMap<_, _> =
        survey.runs.iter().flat_map(|run| &run.steps).map(|step| (step.seq, step)).collect();
    let record_of = |step: Seq| {
        let record = run_steps.get(&step)?.record?;
        (!record.masked).then_some(record.id)
    };
    let mut dropped: Vec<_> = (run_steps.keys().copied())
        .filter(|step| graph.is_dropped(*step))
        .filter_map(|step| {
            Some(JudgedDroppedStep { verdict_at: journal.own_verdict_at(step)?, step })
        })
        .collect();
    dropped.sort_unstable();
    let last_judged_by_record: HashMap<_, _> =
        dropped.into_iter().filter_map(|old| Some((record_of(old.step)?, old))).collect();
    let predecessor = |step: Seq| last_judged_by_record.get(&record_of(step)?);

    let mut carried = Vec::new();
    for &step in survey.pipelines.iter().flat_map(|pipeline| &pipeline.steps) {
        let Some(old) = predecessor(step) else { continue };
        if journal.own_verdict_at(step).is_some() || graph.is_dropped(step) {
            continue;
        }
        let (Some(verdict), Some(by)) =
            (journal.trust.verdict(old.step), journal.judged_by(old.step))
        else {
            continue;
        };
        // A helper was doubted for what its stage gave, so the doubt goes once that is different.
        let is_stale_doubt = verdict == Verdict::Suspect
            && survey.stage_of(step).is_some_and(|stage| predecessor(stage.root).is_none());
        // What cannot be reused may have done something that its record does not show.
        let may_differ = !verdict.taints() && run_steps[&step].not_reusable.is_some();
        let is_entry =
            survey.pipelines.iter().any(|pipeline| pipeline.entry_functions.contains(&step));
        if by == CHECKS
            || verdict == Verdict::Superseded
            || is_stale_doubt
            || may_differ
            || is_entry
        {
            continue;
        }
        carried.push(NewVerdict {
            step,
            verdict,
            by: by.into(),
            reason: journal.reason_for(old.step)?,
            basis: Some(graph.hash(old.verdict_at)),
            evidence: vec![old.step],
        });
    }
    tracing::debug!(verdicts = carried.len(), "carried over from dropped steps");
    Ok(carried)
}

/// `not_pipeline_step` for each function, such as `main`, that only holds stages which have passed.
///
/// It is not trusted, as that would pass to its statements, which nobody has judged.
pub(super) fn entry_function_verdicts(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
) -> Vec<NewVerdict> {
    let has_passed = |stage: &Stage| {
        matches!(
            journal.trust.state(stage.root),
            State::Trusted | State::NotPipelineStep | State::Provisional
        )
    };
    let mut verdicts = Vec::new();
    for (index, pipeline) in survey.pipelines.iter().enumerate() {
        let is_complete =
            survey.run(index).is_some_and(|run| run.succeeded && !journal.has_lost_steps(run));
        if !is_complete || !survey.stages_in(index).all(has_passed) {
            continue;
        }
        let unjudged =
            pipeline.entry_functions.iter().filter(|step| journal.trust.verdict(**step).is_none());
        verdicts.extend(unjudged.map(|&step| NewVerdict {
            step,
            verdict: Verdict::NotPipelineStep,
            by: "review".into(),
            reason: "it only holds the stages, which have their own verdicts".into(),
            basis: None,
            evidence: Vec::new(),
        }));
    }
    verdicts
}
