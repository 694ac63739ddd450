//! Runs the jobs of a plan, each once the jobs that it needs are trusted.

use std::path::PathBuf;

use super::context::Context;
use super::review::{ExecutionOptions, PlanOverrides, RepairOptions, with_progress};
use super::warnings;
use crate::error::Result;
use crate::review::{Plan, ReviewLoop, ReviewReport, drive_jobs, prepare_drive};
use crate::run::session_for_run;
use crate::session::SessionChoice;
use crate::store::new_session_id;

/// What to ask of [`drive`].
pub(crate) struct DriveRequest {
    /// The plan that lists the jobs.
    pub(crate) plan: PathBuf,
    /// The session to record in, which is created if need be.
    pub(crate) session: SessionChoice,
    /// Whether to start a new session, whatever `session` says.
    pub(crate) new_session: bool,
    /// Whether to run the jobs that do not need one which is not trusted.
    pub(crate) keep_going: bool,
    pub(crate) overrides: PlanOverrides,
    pub(crate) execution: ExecutionOptions,
    pub(crate) repair: RepairOptions,
}

/// Runs and reviews each job in order. It goes on with a drive that stopped short.
pub(crate) fn drive(context: &mut Context<'_>, request: &DriveRequest) -> Result<ReviewReport> {
    let store = context.store();
    let plan = request.overrides.applied_to(Plan::load(store, Some(&request.plan))?);
    let options = request.repair.added_to(request.execution.to_review_options())?;
    let session_id = match request.session.named() {
        _ if request.new_session => new_session_id()?,
        Some(named) => named.clone(),
        None => session_for_run(store)?,
    };
    prepare_drive(store, &session_id, &plan).map_err(|error| error.at(request.plan.display()))?;
    let (report, session) = with_progress(context.observer, |progress| {
        let mut review = ReviewLoop::open(store, &session_id, &plan, &options, progress)?;
        Ok((drive_jobs(&mut review, request.keep_going)?, review.into_session()))
    })?;
    warnings::of_trust(context.observer, &session);
    Ok(report)
}
