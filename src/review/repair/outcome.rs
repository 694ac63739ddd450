//! Decides whether a repair made things better, by the stages of its fork beside those of its parent.

use std::collections::BTreeMap;

use super::attempt::record_outcome;
use crate::error::Result;
use crate::event::Command;
use crate::event::own::RepairOutcome;
use crate::fold::{Seq, State};
use crate::review::checks::{self, CheckStatus};
use crate::review::evidence::Evidence;
use crate::review::journal::Journal;
use crate::review::ledger::{Attempt, AttemptState};
use crate::review::options::Progress;
use crate::review::plan::Plan;
use crate::review::problems::run_problem;
use crate::review::survey::Survey;

/// Keeps or abandons the attempt whose fork the journal is in, and records which.
///
/// It stays open while the stage that it repaired has no verdict.
pub(in crate::review) fn keep_or_abandon(
    journal: &mut Journal<'_>,
    attempt: &Attempt,
    plan: &Plan,
    scope: Option<&[Command]>,
    progress: Progress<'_>,
) -> Result<AttemptState> {
    let parent = Journal::open(journal.store, &attempt.parent)?;
    let parent_survey = Survey::of(&parent, plan, scope)?;
    let fork_survey = Survey::of(journal, plan, scope)?;
    let (before, after) =
        (Evidence::new(&parent, &parent_survey), Evidence::new(journal, &fork_survey));
    let (outcome, word, reason) = match assess(attempt, plan, &before, &after)? {
        Assessment::Better(reason) => (RepairOutcome::Kept, "kept", reason),
        Assessment::NoBetter(reason) => (RepairOutcome::Abandoned, "abandoned", reason),
        Assessment::Undecided => return Ok(AttemptState::Open),
    };
    tracing::debug!(fork = %attempt.fork, ?outcome, "a repair is judged");
    progress(&format!("{} is {word}: {}", attempt.fork, reason.lines().next().unwrap_or_default()));
    let spent = journal.ledger.spent();
    record_outcome(journal, attempt, outcome, reason, spent)?;
    Ok(outcome.into())
}

/// How a fork compares with its parent, and why.
enum Assessment {
    Better(String),
    NoBetter(String),
    Undecided,
}

/// What a stage is known by in both the parent and the fork.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StageKey {
    command: String,
    /// A statement's name is its line, which a repair may move, so all statements have one name here.
    name: String,
}

/// How all the calls of one stage were judged.
#[derive(Default)]
struct StageTally {
    /// How many findings or verdicts are against it.
    faults: usize,
    /// The reason given for the first faulty call.
    first_reason: Option<String>,
    is_judged: bool,
    /// Whether any call is other than trusted.
    is_in_doubt: bool,
}

/// One stage of a command that ran again.
struct StageChange<'a> {
    name: &'a str,
    before: &'a StageTally,
    /// `None` if the repaired run has no such stage.
    after: Option<&'a StageTally>,
}

impl StageChange<'_> {
    fn faults_after(&self) -> usize {
        self.after.map_or(0, |after| after.faults)
    }

    fn is_improved(&self) -> bool {
        self.faults_after() < self.before.faults && self.after.is_none_or(|after| after.is_judged)
    }

    fn is_newly_wrong(&self) -> bool {
        self.before.is_judged && self.before.faults == 0 && self.faults_after() > 0
    }

    /// Says that the stage `is_wrong`, and on further lines, why.
    fn no_better(&self, is_wrong: &str) -> Assessment {
        let reason = self.after.and_then(|after| after.first_reason.as_deref()).unwrap_or_default();
        Assessment::NoBetter(format!("{} {is_wrong}\n{reason}", self.name))
    }
}

fn assess(
    attempt: &Attempt,
    plan: &Plan,
    before: &Evidence<'_>,
    after: &Evidence<'_>,
) -> Result<Assessment> {
    let survey = after.survey;
    let mut rerun_commands = Vec::new();
    for (index, pipeline) in survey.pipelines.iter().enumerate() {
        if survey.run(index).is_some_and(|run| run.started > attempt.planned_at) {
            if let Some(problem) = problem_of_rerun(attempt, after, index)? {
                return Ok(Assessment::NoBetter(problem));
            }
            rerun_commands.push(pipeline.label());
        }
    }
    if let Some(problem) = newly_unmatched_check(plan, before, after)? {
        return Ok(Assessment::NoBetter(problem));
    }

    let (tallies_before, tallies_after) = (tally_stages(before)?, tally_stages(after)?);
    let changes: Vec<_> = (tallies_before.iter())
        .filter(|(key, _)| rerun_commands.contains(&key.command))
        .map(|(key, before)| StageChange { name: &key.name, before, after: tallies_after.get(key) })
        .collect();
    let improved: Vec<_> = changes.iter().filter(|change| change.is_improved()).collect();
    let newly_wrong = || changes.iter().filter(|change| change.is_newly_wrong());
    // A stage that the fault had tainted may show a fault of its own once its input is right. That
    // counts against the repair only where such stages outnumber the improved ones.
    if let Some(worse) = newly_wrong()
        .find(|change| !change.before.is_in_doubt)
        .or_else(|| newly_wrong().nth(improved.len()))
    {
        return Ok(worse.no_better("was right, and is now wrong"));
    }
    if let Some(change) = improved.first() {
        return Ok(Assessment::Better(match change.faults_after() {
            0 => format!("{} is no longer wrong", change.name),
            _ => format!("less is wrong with {}", change.name),
        }));
    }
    let root_causes = survey.root_causes(after.journal);
    if has_fault_moved_to_other_helpers(attempt, before, after, &root_causes) {
        return Ok(Assessment::Better("the fault is now in another helper".into()));
    }
    Ok(match (changes.iter().find(|change| change.before.faults > 0), root_causes.first()) {
        (Some(change), _) if change.faults_after() > 0 => change.no_better("is still wrong"),
        (Some(_), _) => Assessment::Undecided,
        (None, _) if rerun_commands.is_empty() => Assessment::Undecided,
        (None, Some(cause)) => {
            Assessment::NoBetter(format!("{} is still wrong", after.journal.graph().name(*cause)))
        }
        (None, None) => Assessment::Better("no fault is left".into()),
    })
}

/// What is wrong with a pipeline that ran after the attempt: it used to succeed and no longer does,
/// or it did not load the repair.
fn problem_of_rerun(
    attempt: &Attempt,
    after: &Evidence<'_>,
    pipeline: usize,
) -> Result<Option<String>> {
    let survey = after.survey;
    let Some(run) = survey.run(pipeline) else { return Ok(None) };
    let previous = survey
        .runs
        .iter()
        .rfind(|other| other.command_key == run.command_key && other.started < attempt.planned_at);
    if previous.is_some_and(|previous| previous.succeeded)
        && let Some(problem) = run_problem(after.journal, survey, pipeline)?
    {
        return Ok(Some(problem));
    }
    let unrepaired = run.sources.iter().find(|loaded| {
        attempt
            .changes
            .iter()
            .any(|change| change.path == loaded.path && change.before == loaded.text)
    });
    Ok(unrepaired.map(|loaded| format!("the run loaded {} without the repair", loaded.path)))
}

/// A check that the repair has left with nothing to check, although every run reached its end.
fn newly_unmatched_check(
    plan: &Plan,
    before: &Evidence<'_>,
    after: &Evidence<'_>,
) -> Result<Option<String>> {
    for pipeline in 0..after.survey.pipelines.len() {
        if run_problem(after.journal, after.survey, pipeline)?.is_some() {
            return Ok(None);
        }
    }
    let unmatched_before = checks::unmatched_checks(before, plan)?;
    Ok(checks::unmatched_checks(after, plan)?
        .into_iter()
        .find(|problem| !unmatched_before.contains(problem)))
}

fn tally_stages(evidence: &Evidence<'_>) -> Result<BTreeMap<StageKey, StageTally>> {
    let (journal, survey) = (evidence.journal, evidence.survey);
    let mut tallies = BTreeMap::<_, StageTally>::new();
    for stage in survey.stages.iter().filter(|stage| survey.pipelines[stage.pipeline].is_current) {
        // A statement is named after its line, which a repair may move.
        let name =
            if evidence.step(stage.root)?.is_statement { "a statement" } else { stage.name() };
        let key = StageKey { command: survey.pipelines[stage.pipeline].label(), name: name.into() };
        let tally = tallies.entry(key).or_default();
        let outermost_fault = stage.steps().filter(|step| journal.is_faulty(*step)).last();
        if let Some(step) = outermost_fault {
            let findings = checks::recorded_findings(journal, stage.root)?;
            tally.faults +=
                (findings.count(CheckStatus::Failed) + findings.count(CheckStatus::Flagged)).max(1);
            if tally.first_reason.is_none() {
                tally.first_reason = Some(journal.reason_for(step)?);
            }
        }
        tally.is_judged |= !journal.is_unjudged(stage.root) || outermost_fault.is_some();
        tally.is_in_doubt |= journal.trust.state(stage.root) != State::Trusted;
    }
    Ok(tallies)
}

/// Whether the attempt repaired a helper, and every root cause is now some other helper.
fn has_fault_moved_to_other_helpers(
    attempt: &Attempt,
    before: &Evidence<'_>,
    after: &Evidence<'_>,
    root_causes: &[Seq],
) -> bool {
    let is_inside_stage = |survey: &Survey<'_>, step: Seq| {
        survey.stage_of(step).is_some_and(|stage| stage.root != step)
    };
    let repaired_a_helper = (before.journal.seq_of(attempt.step)).is_some_and(|step| {
        is_inside_stage(before.survey, step) && !before.journal.graph().is_statement(step)
    });
    let is_other_helper = |step: &Seq| {
        is_inside_stage(after.survey, *step) && after.journal.graph().name(*step) != attempt.name
    };
    repaired_a_helper && !root_causes.is_empty() && root_causes.iter().all(is_other_helper)
}
