//! The verdicts that follow from findings, and when the checks may give one.

use std::collections::{BTreeMap, BTreeSet};

use super::findings::{CHECKS, CheckStatus, FindingsByStage, StageFindings};
use crate::event::Verdict;
use crate::fold::Seq;
use crate::review::journal::{Journal, NewVerdict};
use crate::review::survey::{Stage, Survey};

fn is_judged_by_checks(journal: &Journal<'_>, step: Seq) -> bool {
    journal.judged_by(step).is_some_and(|by| by == CHECKS)
}

/// Whether the checks may give `step` a verdict: it has none, or only one of their own.
pub(super) fn may_judge(journal: &Journal<'_>, step: Seq) -> bool {
    journal.is_unjudged(step) || is_judged_by_checks(journal, step)
}

/// The verdicts that `findings` call for, and that the steps do not have yet.
///
/// With another reviewer to ask, only a failure is a verdict: a flag or a pass is evidence for it.
pub(super) fn verdicts_from(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    findings: &FindingsByStage,
    is_only_reviewer: bool,
) -> Vec<NewVerdict> {
    let mut verdicts = BTreeMap::<Seq, NewVerdict>::new();
    for stage in &survey.stages {
        let found = &findings[&stage.root];
        let Some(verdict) =
            found.verdict().filter(|verdict| is_only_reviewer || *verdict == Verdict::Failed)
        else {
            continue;
        };
        let new_verdict = |step, verdict, reason| NewVerdict {
            step,
            verdict,
            by: CHECKS.into(),
            reason,
            basis: found.recorded_at.map(|seq| journal.graph().hash(seq)),
            evidence: Vec::new(),
        };
        if verdict == Verdict::Trusted {
            if !holds_unchecked_stage(journal, survey, findings, stage) {
                let steps = steps_trusted_with(journal, stage)
                    .into_iter()
                    .filter(|step| may_judge(journal, *step));
                verdicts
                    .extend(steps.map(|step| (step, new_verdict(step, verdict, found.describe()))));
            }
            continue;
        }
        if !may_judge(journal, stage.root) && !is_failure_after_verdict(journal, stage.root, found)
        {
            continue;
        }
        let reason = found.describe_only(|status| status != CheckStatus::Passed);
        verdicts.insert(stage.root, new_verdict(stage.root, verdict, reason));
        if let Some(blame) = &found.blame
            && let Some(step) = journal.seq_of(blame.step)
            && (journal.own_verdict_at(step).is_none() || may_judge(journal, step))
            && !verdicts.get(&step).is_some_and(|new| new.verdict.is_fault())
        {
            let reason = format!("{} is {verdict}, and {}", stage.name(), blame.reason);
            verdicts.insert(
                step,
                NewVerdict {
                    evidence: vec![stage.root],
                    ..new_verdict(step, Verdict::Suspect, reason)
                },
            );
        }
    }
    for step in statements_no_longer_blamed(journal, survey, findings) {
        verdicts.entry(step).or_insert_with(|| NewVerdict {
            step,
            verdict: Verdict::NotPipelineStep,
            by: CHECKS.into(),
            reason: "no failed check goes back to it any more".into(),
            basis: None,
            evidence: Vec::new(),
        });
    }
    for step in unchecked_top_level_code(journal, survey, findings).filter(|_| is_only_reviewer) {
        verdicts.entry(step).or_insert_with(|| NewVerdict {
            step,
            verdict: Verdict::NotPipelineStep,
            by: CHECKS.into(),
            reason: "no check is for it, and all the others pass".into(),
            basis: None,
            evidence: Vec::new(),
        });
    }
    verdicts
        .into_values()
        .filter(|new| journal.trust.verdict(new.step) != Some(new.verdict))
        .collect()
}

/// The statements between stages that the checks once blamed, and that no failure now goes back to.
fn statements_no_longer_blamed(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    findings: &FindingsByStage,
) -> Vec<Seq> {
    let graph = journal.graph();
    // A failure that follows another is not traced, so while there is one, nothing is cleared.
    if findings.values().any(|found| {
        found.verdict().is_some_and(Verdict::is_fault) || found.has(CheckStatus::Unknown)
    }) {
        return Vec::new();
    }
    let steps = survey.pipelines.iter().flat_map(|pipeline| &pipeline.steps).copied();
    let is_blamed = |step: &Seq| {
        journal.is_faulty(*step)
            && is_judged_by_checks(journal, *step)
            && graph.is_statement(*step)
            && survey.stage_of(*step).is_none()
    };
    steps.filter(is_blamed).collect()
}

/// The statements and cells that are stages, hold no call and have no check, once every check passes.
///
/// Like statements between calls, they hold no review back. Nor are they trusted.
fn unchecked_top_level_code<'a>(
    journal: &'a Journal<'_>,
    survey: &'a Survey<'_>,
    findings: &'a FindingsByStage,
) -> impl Iterator<Item = Seq> + 'a {
    let verdicts = || findings.values().filter_map(StageFindings::verdict);
    let do_all_pass = verdicts().next().is_some()
        && verdicts().all(|verdict| verdict == Verdict::Trusted)
        && !findings.values().any(|found| found.has(CheckStatus::Unknown));
    let steps = survey.runs.iter().flat_map(|run| &run.steps);
    let is_unchecked = |stage: &&Stage| {
        findings[&stage.root].verdict().is_none()
            && may_judge(journal, stage.root)
            && stage.inside.iter().all(|step| journal.graph().is_statement(*step))
    };
    let code: BTreeSet<_> = steps.filter(|it| it.is_top_level_code).map(|it| it.seq).collect();
    let stages =
        survey.stages.iter().filter(move |stage| do_all_pass && code.contains(&stage.root));
    stages.filter(is_unchecked).map(|stage| stage.root)
}

/// Whether trust in `stage` would pass to a stage inside it whose own check could not be made.
fn holds_unchecked_stage(
    journal: &Journal<'_>,
    survey: &Survey<'_>,
    findings: &FindingsByStage,
    stage: &Stage,
) -> bool {
    survey.all_inside(stage).into_iter().any(|step| {
        findings.get(&step).is_some_and(|found| found.has(CheckStatus::Unknown))
            && journal.is_unjudged(step)
    })
}

/// Whether a check failed after someone cleared the stage. Only that overrules another's verdict.
fn is_failure_after_verdict(journal: &Journal<'_>, root: Seq, found: &StageFindings) -> bool {
    let verdict_at = journal.trust.deciding_verdict(journal.graph(), root);
    found.has(CheckStatus::Failed) && found.recorded_at > verdict_at && !journal.is_faulty(root)
}

/// The steps that are trusted when a stage is: itself, what led to it, and any part that only the
/// checks had doubted.
pub(in crate::review) fn steps_trusted_with(journal: &Journal<'_>, stage: &Stage) -> Vec<Seq> {
    let lead = stage.lead.iter().filter(|step| journal.trust.verdict(**step).is_none());
    let doubted = stage
        .inside
        .iter()
        .filter(|step| journal.is_faulty(**step) && is_judged_by_checks(journal, **step));
    lead.chain(doubted).copied().chain([stage.root]).collect()
}

/// Whether the checks once found fault with `stage`, and no failure now bears that out. Such a stage
/// is for the reviewer again.
pub(in crate::review) fn is_doubt_withdrawn(
    journal: &Journal<'_>,
    findings: &FindingsByStage,
    stage: &Stage,
) -> bool {
    let hash = journal.graph().hash(stage.root);
    let bears_it_out = |(root, found): (&Seq, &StageFindings)| {
        found.has(CheckStatus::Failed)
            && (*root == stage.root || found.blame.as_ref().is_some_and(|blame| blame.step == hash))
    };
    journal.is_faulty(stage.root)
        && is_judged_by_checks(journal, stage.root)
        && !findings.iter().any(bears_it_out)
}
