//! A *drive*: runs the jobs of a plan in one session, each only once the jobs that it needs are trusted.

mod author;
mod instance;
mod pass;

use self::pass::run_pass;
use super::checks;
use super::evidence::Evidence;
use super::plan::{Job, Plan};
use super::report::{JobState, ReviewReport};
use super::review_loop::ReviewLoop;
use crate::error::{Error, Result};
use crate::event::own::{DriveFinished, DriveStarted};
use crate::event::{Drafter, SessionId, Target};
use crate::session::SessionWriter;
use crate::store::{self, Store};

/// Refuses a plan that cannot be driven, and creates the session if it is not there.
pub(crate) fn prepare_drive(store: &Store, session_id: &SessionId, plan: &Plan) -> Result<()> {
    if plan.jobs.is_empty() {
        return Err(Error::refused("there is no [[job]] in it").hint("docs/jobs.md has an example"));
    }
    let lacks_script = |job: &&Job| match job.target() {
        Target::Script(script) => !job.author && !plan.folder.join(script).exists(),
        Target::Module(_) | Target::Program(_) => false,
    };
    if let Some(job) = plan.jobs.iter().find(lacks_script) {
        return Err(Error::refused(format!("the script of the job {} is not there", job.name))
            .hint(
                "paths start from the file's own folder; with `author = true`, an agent writes it",
            ));
    }
    if store.storage_of(session_id)?.is_none() {
        let draft =
            Drafter::new(store.config()?.masker).own_event(&DriveStarted {}, store::now())?;
        SessionWriter::new(store, session_id).append(&[draft])?.all()?;
    }
    Ok(())
}

/// Runs and reviews each job of the review's plan, and closes the review.
///
/// A drive that stopped short is taken up where it was. Once one has reached the end, the next runs
/// every job again, and the scanner decides what can be reused.
pub(crate) fn drive_jobs(review: &mut ReviewLoop<'_>, keep_going: bool) -> Result<ReviewReport> {
    begin_or_resume(review)?;
    let instances = loop {
        if let Some(instances) = run_pass(review, keep_going)? {
            break instances;
        }
    };
    let mut report = review.report()?;
    report.jobs = instances.into_iter().map(|instance| instance.into_report()).collect();
    report.trusted &=
        report.jobs.iter().all(|job| matches!(job.state, JobState::Trusted | JobState::Skipped));
    if report.trusted {
        // Only now that every job has run can a check of the whole plan be said to have no stage.
        let unmatched = checks::unmatched_checks(
            &Evidence::new(&review.journal, &review.survey()?),
            review.plan,
        )?;
        report.trusted = unmatched.is_empty();
        report.problems.extend(unmatched);
    }
    let report = review.finish(report)?;
    // With a repair still to apply, `drive --apply` is the rest of this drive.
    if report.trusted && report.unapplied.is_empty() {
        review.journal.record(&DriveFinished { jobs: report.jobs.len() }, Vec::new())?;
    }
    Ok(report)
}

/// Opens a drive and a review unless the log has them open, and finishes a repair that was cut short.
fn begin_or_resume(review: &mut ReviewLoop<'_>) -> Result<()> {
    review.require_source_of_repairs()?;
    let follows_repairs = review.options.follows_repairs();
    if follows_repairs {
        review.move_to_latest_attempt()?;
    }
    if review.journal.ledger.open_drive_at.is_none() {
        review.journal.record(&DriveStarted {}, Vec::new())?;
    }
    review.begin_unless_open()?;
    if follows_repairs && let Some(attempt) = review.journal.open_attempt() {
        review.scope = serde_json::from_str(&review.journal.text(attempt.scope)?).ok();
        review.judge_and_repair()?;
    }
    Ok(())
}
