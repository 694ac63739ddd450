//! Takes up a session's last run where it ended, with its kept steps served from the log.

use std::path::PathBuf;

use serde_json::value::RawValue;

use super::context::Context;
use super::observer::Observer;
use super::rerun::{ReportProgress, RerunOptions, RerunProgress, rerun};
use super::run::{ConfirmForeign, RunRequest, record_script, require_local_or_confirmed};
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{SessionId, Target};
use crate::run::{Continuation, ContinueOptions, GivenResult, RecordedCommand, command_in};
use crate::session::{OpenSession, Run, SessionChoice};
use crate::store::{Store, read_text};

/// The most bytes of JSON that a step can be given as its result.
const MAX_GIVEN_BYTES: usize = 16 << 20;

/// What the user says about a continue.
#[derive(Clone, Debug, Default)]
pub(crate) struct ContinueRequest {
    /// Steps, each with the file that holds its result as JSON.
    pub(crate) set: Vec<(String, PathBuf)>,
    /// Who sets those results.
    pub(crate) by: String,
    /// The names of the steps whose effects may happen again.
    pub(crate) allow_repeat: Vec<String>,
    /// Whether only to say what would be done.
    pub(crate) dry_run: bool,
}

impl ContinueRequest {
    /// Reads the files that it names.
    pub(super) fn options(&self) -> Result<ContinueOptions> {
        let given = |(step, file): &(String, PathBuf)| {
            let text = read_text(file, MAX_GIVEN_BYTES)?;
            let json: &RawValue = serde_json::from_str(&text).map_err(|cause| {
                Error::refused(format!("{} is not JSON: {cause}", file.display()))
                    .hint("a text has to be in double quotes, as in \"sent\"")
            })?;
            Ok(GivenResult { step: step.clone(), json: json.get().to_owned(), by: self.by.clone() })
        };
        let set = self.set.iter().map(given).collect::<Result<_>>()?;
        Ok(ContinueOptions { set, allow_repeat: self.allow_repeat.clone() })
    }

    /// Reports the plan of `continuation`, and refuses if it would repeat what is not allowed.
    pub(super) fn review(
        &self,
        observer: &mut dyn Observer,
        continuation: &Continuation,
        report: ReportProgress<'_>,
    ) -> Result<()> {
        let allowed = continuation.plan.require_allowed();
        if !self.dry_run {
            allowed.clone()?;
        }
        report(RerunProgress::Planned(&continuation.plan))?;
        continuation.plan.warnings.iter().for_each(|warning| observer.warn(warning));
        allowed.err().iter().for_each(|refusal| observer.warn_of(refusal));
        Ok(())
    }

    /// Prepares to continue the last run in `session_id` that `is_candidate` accepts.
    ///
    /// `None` if there is no such session or run.
    pub(super) fn prepare(
        &self,
        context: &mut Context<'_>,
        session_id: &SessionId,
        is_candidate: impl Fn(&Run) -> bool,
        report: ReportProgress<'_>,
    ) -> Result<Option<(OpenSession, Continuation)>> {
        let store = context.store_for_copying()?;
        let Some(session) = open_if_present(store, session_id)? else { return Ok(None) };
        warnings::of_trust(context.observer, &session);
        let continuation =
            Continuation::prepare((store, &session), is_candidate, None, &self.options()?)?;
        let Some(continuation) = continuation else { return Ok(None) };
        self.review(context.observer, &continuation, report)?;
        Ok(Some((session, continuation)))
    }

    /// Refuses to start afresh if the user has said something that only a continue could honour.
    pub(super) fn require_no_earlier_run_needed(&self, session_id: &SessionId) -> Result<()> {
        if self.set.is_empty() && !self.dry_run {
            Ok(())
        } else {
            Err(nothing_to_continue(session_id))
        }
    }
}

/// Opens a session, unless it or the store has not been created yet.
fn open_if_present(store: &Store, session_id: &SessionId) -> Result<Option<OpenSession>> {
    let is_present = store.exists()? && store.storage_of(session_id)?.is_some();
    is_present.then(|| OpenSession::open(store, session_id)).transpose()
}

fn nothing_to_continue(session_id: &SessionId) -> Error {
    Error::refused(format!("session {session_id} has no run to continue")).hint(
        "record one with `agentlog run`; `agentlog run --continue -- COMMAND` starts it if need be",
    )
}

/// Continues the last run of a session, and returns its exit code.
pub(crate) fn continue_last_run(
    context: &mut Context<'_>,
    (session, request): (&SessionChoice, &ContinueRequest),
    options: &RerunOptions,
    confirm: ConfirmForeign<'_>,
    report: ReportProgress<'_>,
) -> Result<i32> {
    let session_id = context.session_id(session)?;
    let prepared = request.prepare(context, &session_id, Run::has_command, report)?;
    let (session, continuation) = prepared.ok_or_else(|| nothing_to_continue(&session_id))?;
    if request.dry_run {
        return Ok(0);
    }
    let command =
        RecordedCommand::of(context.store(), &session, &continuation.run, options.python.clone())?;
    require_local_or_confirmed([&command], confirm)?;
    drop(session);
    rerun(context, &session_id, vec![(command, Some(continuation))], None, options, report)
}

/// Continues the last run of the command in `run`, or starts it if the session has none.
///
/// So whatever restarts a program after a crash can give the same line each time.
pub(crate) fn continue_command(
    context: &mut Context<'_>,
    run: &RunRequest,
    request: &ContinueRequest,
    report: ReportProgress<'_>,
) -> Result<i32> {
    let store = context.store_for_copying()?;
    let script = run.in_session(run.session.id(store)?);
    let is_same = |earlier: &Run| {
        is_run_of(store, earlier, &run.command.target, &run.command.args).unwrap_or(false)
    };
    let prepared = request.prepare(context, &script.session, is_same, report)?;
    if prepared.is_none() {
        request.require_no_earlier_run_needed(&script.session)?;
        context
            .observer
            .note(&"there is no earlier run of this command, so it starts from the top");
    } else if request.dry_run {
        return Ok(0);
    }
    let outcome = record_script(context, script, prepared.map(|(_, continuation)| continuation))?;
    report(RerunProgress::Finished(&outcome))?;
    Ok(outcome.exit_code)
}

/// Whether `request` is the session's last run, which failed, with `--continue` among the program's
/// own arguments. It would then start from the top, which the user may well not mean.
pub(crate) fn has_misplaced_continue(
    context: &mut Context<'_>,
    request: &RunRequest,
) -> Result<bool> {
    let args = &request.command.args;
    let Some(flag) = args.iter().position(|arg| arg == "--continue") else { return Ok(false) };
    let store = context.store();
    let Some(session) = open_if_present(store, &request.session.id(store)?)? else {
        return Ok(false);
    };
    let last = Run::all(&session)?.pop();
    let is_same = |run: &Run| is_run_of(store, run, &request.command.target, &args[..flag]);
    Ok(last.is_some_and(|run| !run.succeeded && is_same(&run).unwrap_or(false)))
}

/// Whether `earlier` ran `target` with `args`, in the current folder.
fn is_run_of(store: &Store, earlier: &Run, target: &Target, args: &[String]) -> Result<bool> {
    let here =
        std::fs::canonicalize(".").map_err(|cause| Error::io("find", ".".as_ref(), cause))?;
    Ok(earlier.command(&mut store.content())?
        == command_in(&store.project()?, &here, target.clone(), args.to_vec())?)
}
