//! What became of one job in a pass, and what that means for the jobs that need it.

use crate::event::Command;
use crate::review::plan::Job;
use crate::review::report::{JobReport, JobState};

/// A job, or one item of a job that fans out.
pub(super) struct JobInstance<'p> {
    pub(super) job: &'p Job,
    /// The item's index, if it is for one.
    pub(super) item: Option<usize>,
    /// `None` if the job was held back before its command was worked out.
    pub(super) command: Option<Command>,
    pub(super) status: JobStatus,
}

/// A job's state, and if it did not run, why.
pub(super) struct JobStatus {
    pub(super) state: JobState,
    pub(super) reason: String,
}

impl JobStatus {
    pub(super) fn new(state: JobState, reason: impl Into<String>) -> Self {
        Self { state, reason: reason.into() }
    }
}

impl JobInstance<'_> {
    pub(super) fn is(&self, state: JobState) -> bool {
        self.status.state == state
    }

    /// Whether `item` of `job` waits for this instance; or with no item, whether all of `job` does.
    ///
    /// Between two jobs that fan out over the same list, an item waits only for the same item.
    pub(super) fn is_needed_by(&self, job: &Job, item: Option<usize>) -> bool {
        let is_paired = self.item.is_some() && self.job.for_each == job.for_each;
        job.needs.contains(&self.job.name) && (!is_paired || self.item == item)
    }

    pub(super) fn into_report(self) -> JobReport {
        JobReport {
            name: self.job.name.clone(),
            command: self.command.map(|command| command.words().join(" ")).unwrap_or_default(),
            state: self.status.state,
            reason: self.status.reason,
        }
    }
}

/// Why a job that needs these instances cannot start, if it cannot.
///
/// It is skipped if all that it needs of some other job was skipped.
pub(super) fn held_back_by(
    needed: &[&JobInstance<'_>],
    is_drive_stopped: bool,
) -> Option<JobStatus> {
    if let Some(unready) =
        needed.iter().find(|need| need.is(JobState::NotTrusted) || need.is(JobState::Waiting))
    {
        return Some(JobStatus::new(JobState::Waiting, format!("it needs {}", unready.job.name)));
    }
    if is_drive_stopped {
        return Some(JobStatus::new(JobState::Waiting, "an earlier job is not trusted"));
    }
    let is_all_skipped = |job: &Job| {
        needed
            .iter()
            .filter(|need| need.job.name == job.name)
            .all(|need| need.is(JobState::Skipped))
    };
    let skipped = needed.iter().find(|need| is_all_skipped(need.job))?;
    Some(JobStatus::new(JobState::Skipped, format!("{} was skipped", skipped.job.name)))
}
