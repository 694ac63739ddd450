//! Serves the recording proxy for programs that `run` cannot start.

use super::context::Context;
use super::continuing::ContinueRequest;
use super::rerun::{ReportProgress, RerunProgress};
use super::run::RunSession;
use super::warnings;
use crate::error::Result;
use crate::run::{ProxyReady, ProxyRun, RunOptions, run_proxy};
use crate::session::Run;

/// What to ask of [`proxy`].
pub(crate) struct ProxyRequest {
    pub(crate) session: RunSession,
    /// 0 takes any that is free.
    pub(crate) port: u16,
    pub(crate) options: RunOptions,
    /// If set, it goes on from what the session's last proxy recorded.
    pub(crate) continuing: Option<ContinueRequest>,
}

/// Records model calls as one run until a signal comes, and returns an exit code.
pub(crate) fn proxy(
    context: &mut Context<'_>,
    request: &ProxyRequest,
    ready: ProxyReady<'_>,
    report: ReportProgress<'_>,
) -> Result<i32> {
    let store = context.store_for_copying()?;
    let session = request.session.id(store)?;
    let mut continuation = None;
    if let Some(continuing) = &request.continuing {
        let is_of_proxy = |run: &Run| run.is_proxied && !run.has_command();
        continuation = continuing.prepare(context, &session, is_of_proxy, report)?.map(|it| it.1);
        match &continuation {
            None => continuing.require_no_earlier_run_needed(&session)?,
            Some(_) if continuing.dry_run => return Ok(0),
            Some(_) => {}
        }
    }
    let run = ProxyRun { session, port: request.port, options: request.options.clone() };
    let warn_of_copied =
        |session: &_, copied: &_| warnings::of_copied(context.observer, session, copied);
    let outcome = run_proxy(store, &run, continuation, warn_of_copied, ready)?;
    report(RerunProgress::Finished(&outcome))?;
    Ok(outcome.exit_code)
}
