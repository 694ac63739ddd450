//! Takes a planned repair into its fork and out again. Each step looks in the log for whether it is done.

use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::own::{RepairJudged, RepairOutcome, ReviewCost};
use crate::event::{Command, EventHash, Kind};
use crate::fold::TrustSummary;
use crate::review::journal::Journal;
use crate::review::ledger::{Attempt, AttemptState};
use crate::session::{ForkOptions, Run, fork};

/// Moves the journal to the session where the repairs have got to: into the fork of a planned one,
/// or out of that of an abandoned one. Returns whether it moved.
pub(in crate::review) fn move_to_latest_attempt(journal: &mut Journal<'_>) -> Result<bool> {
    let mut has_moved = false;
    while let Some(attempt) = journal.ledger.attempts.last().cloned() {
        let session_id = journal.session_id();
        // A plan is out of date once the parent has had another run.
        let is_plan_current = journal.ledger.last_run_at < attempt.planned_at;
        match attempt.state {
            AttemptState::Abandoned if attempt.fork == *session_id => {
                return_to_parent(journal, &attempt)?
            }
            AttemptState::Open if attempt.parent == *session_id && is_plan_current => {
                enter_fork(journal, &attempt)?
            }
            _ => break,
        }
        has_moved = true;
    }
    Ok(has_moved)
}

/// Leaves the fork of an abandoned repair, and tells the parent's log why, and what it cost.
fn return_to_parent(journal: &mut Journal<'_>, attempt: &Attempt) -> Result<()> {
    let reason = journal.text(attempt.reason)?;
    let spent = journal.ledger.spent();
    journal.switch_to(&attempt.parent)?;
    let as_parent_has_it = journal.ledger.attempts.last().filter(|last| last.fork == attempt.fork);
    if as_parent_has_it.is_some_and(|last| last.state == AttemptState::Open) {
        record_outcome(journal, attempt, RepairOutcome::Abandoned, reason, spent)?;
    }
    Ok(())
}

/// Forks at the last trusted boundary, keeping trusted work, unless the fork is there; and moves to it.
fn enter_fork(journal: &mut Journal<'_>, attempt: &Attempt) -> Result<()> {
    if journal.store.storage_of(&attempt.fork)?.is_none() {
        let at = TrustSummary::of(journal.graph(), &journal.trust).resume_from;
        let options =
            ForkOptions { at, name: Some(attempt.fork.clone()), keep_trusted: true, force: false };
        fork(journal.store, &mut journal.session, &options)?;
    }
    journal.switch_to(&attempt.fork)?;
    if !journal
        .ledger
        .attempts
        .iter()
        .any(|known| known.fork == attempt.fork && known.parent == attempt.parent)
    {
        return Err(Error::refused(format!(
            "a repair was planned in {}, which is now another session",
            attempt.fork
        ))
        .hint(format!("run the pipeline again in {}, and then review it", attempt.parent)));
    }
    Ok(())
}

/// The `data` of the `repair_applied` event that a repair's fork starts with.
#[derive(Serialize)]
struct RepairAppliedData<'a> {
    subject: EventHash,
    name: &'a str,
    by: &'a str,
    files: Vec<&'a str>,
}

/// Records in the attempt's fork that it has the repair, unless the fork says so already.
pub(in crate::review) fn record_repair_applied(
    journal: &mut Journal<'_>,
    attempt: &Attempt,
) -> Result<()> {
    if attempt.is_in_history {
        return Ok(());
    }
    let files = attempt.changes.iter().map(|change| change.path.as_str()).collect();
    let data =
        RepairAppliedData { subject: attempt.step, name: &attempt.name, by: &attempt.by, files };
    let content = vec![
        journal.payload("patch", journal.text(attempt.patch)?)?,
        journal.payload("summary", journal.text(attempt.summary)?)?,
    ];
    let draft = journal.draft_of_kind(Kind::RepairApplied, &data, content)?;
    journal.commit(&[draft]).map(drop)
}

/// Records that the attempt is kept or abandoned, with what the review has `spent` by now.
pub(super) fn record_outcome(
    journal: &mut Journal<'_>,
    attempt: &Attempt,
    outcome: RepairOutcome,
    reason: String,
    spent: ReviewCost,
) -> Result<()> {
    let judged =
        RepairJudged { fork: attempt.fork.clone(), name: attempt.name.clone(), outcome, spent };
    let content = vec![journal.payload("reason", reason)?];
    journal.record(&judged, content).map(drop)
}

/// Whether the attempt has made the last run of `command` stale.
pub(in crate::review) fn must_run_again(
    journal: &Journal<'_>,
    attempt: &Attempt,
    command: &Command,
) -> Result<bool> {
    let runs = journal.runs()?;
    Ok(journal
        .runs_of(&runs, command)
        .last()
        .is_some_and(|run| is_stale(journal, attempt, &runs, run)))
}

/// Whether `command` succeeded before the attempt, and no longer does.
pub(in crate::review) fn is_broken_by(
    journal: &Journal<'_>,
    attempt: &Attempt,
    command: &Command,
) -> Result<bool> {
    let runs = journal.runs()?;
    let runs = journal.runs_of(&runs, command);
    let last_before = runs.iter().rfind(|run| run.started < attempt.planned_at);
    Ok(last_before.is_some_and(|run| run.succeeded)
        && runs.last().is_some_and(|run| !run.succeeded))
}

/// Whether `run`, the last of its command, has to be made again for the attempt.
///
/// A run since the attempt does if it was cut short. An earlier one does if it lost steps in the
/// fork, loaded a repaired source, or read a file that a run since has changed.
pub(super) fn is_stale(journal: &Journal<'_>, attempt: &Attempt, runs: &[Run], run: &Run) -> bool {
    if run.started > attempt.planned_at {
        return run.finished.is_none() || run.interrupted;
    }
    let later_writes = || {
        runs.iter()
            .filter(|later| later.started > attempt.planned_at)
            .flat_map(|later| &later.writes)
    };
    let has_changed_input = run.reads.iter().any(|read| {
        let last_write = later_writes().rfind(|write| write.path == read.path);
        last_write.is_some_and(|write| write.content.is_none() || write.content != read.content)
    });
    has_changed_input
        || journal.has_lost_steps(run)
        || run.sources.iter().any(|module| attempt.changes_source(&module.path))
}
