//! Executes a session's recorded code on its recorded inputs, and compares each step.

use std::path::PathBuf;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::context::Context;
use crate::ops::observer::Observer;
use crate::ops::run::{ConfirmForeign, require_local_or_confirmed};
use crate::ops::warnings;
use crate::run::{RecordedCommand, ReplayedCode, Reproduction, reproduce};
use crate::session::{Run, SessionChoice};
use crate::text::{clip, counted};

/// The most files that are named in warnings of one kind.
const MAX_LISTED: usize = 10;

/// What to ask of [`execute`].
pub(crate) struct ExecuteRequest {
    pub(crate) session: SessionChoice,
    /// A run's id, or its start. By default, the latest run of each command is executed.
    pub(crate) run: Option<String>,
    /// The interpreter. By default the recorded one, if the run was made in this store.
    pub(crate) python: Option<PathBuf>,
    pub(crate) code: ReplayedCode,
}

/// Whether a session's runs gave the same results when they were executed again.
#[derive(Serialize)]
pub(crate) struct Execution {
    /// Whether every run did.
    pub(crate) reproduced: bool,
    pub(crate) runs: Vec<Reproduction>,
}

impl Execution {
    /// Refuses unless every run reproduced.
    pub(crate) fn require_reproduced(&self) -> Result<()> {
        match self.runs.iter().filter(|run| !run.reproduced).count() {
            0 => Ok(()),
            count => Err(Error::refused(format!("{} did not reproduce", counted(count, "run")))),
        }
    }
}

/// Executes runs again, each in a scratch folder. Nothing is added to the log.
///
/// `each` is given a run's result as soon as it is known.
pub(crate) fn execute(
    context: &mut Context<'_>,
    request: &ExecuteRequest,
    confirm: ConfirmForeign<'_>,
    each: &mut dyn FnMut(&Reproduction) -> Result<()>,
) -> Result<Execution> {
    let store = context.store_for_copying()?;
    let session = context.open_uncached(&request.session)?;
    warnings::of_trust(context.observer, &session);
    let runs = Run::all(&session)?;
    let chosen = runs_to_execute(&runs, request.run.as_deref(), session.id())?;
    let command_of = |run: &&Run| RecordedCommand::of(store, &session, run, request.python.clone());
    let commands = chosen.iter().map(command_of).collect::<Result<Vec<_>>>()?;
    require_local_or_confirmed(&commands, confirm)?;

    let mut results = Vec::new();
    for (run, command) in chosen.into_iter().zip(&commands) {
        context.observer.note(&format_args!(
            "executing the {} code of {} (`{}`) in a scratch folder",
            if request.code == ReplayedCode::Current { "current" } else { "recorded" },
            run.id,
            command.shell_line()
        ));
        let result = reproduce(store, &session, &runs, run, &command.python, request.code)?;
        warn_of_inexact_replay(context.observer, &result);
        each(&result)?;
        results.push(result);
    }
    Ok(Execution { reproduced: results.iter().all(|run| run.reproduced), runs: results })
}

/// The latest run of each command, among the scanned runs whose ids start with `id_prefix`.
fn runs_to_execute<'a>(
    runs: &'a [Run],
    id_prefix: Option<&str>,
    session_id: &SessionId,
) -> Result<Vec<&'a Run>> {
    let is_wanted = |run: &&Run| run.is_scanned() && run.id.starts_with(id_prefix.unwrap_or(""));
    let chosen = Run::latest(runs.iter().filter(is_wanted));
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    Err(match id_prefix {
        Some(id) => Error::refused(format!("session {session_id} has no run {}", clip(id, 60)))
            .hint("`agentlog replay --type run_started` lists its runs"),
        None => Error::refused(format!("session {session_id} has no run to execute"))
            .hint("only Python that `agentlog run` scanned can be executed; any other program would run its tools for real"),
    })
}

/// Warns of each way in which the replay did not have, or did not see, what the run did.
fn warn_of_inexact_replay(observer: &mut dyn Observer, result: &Reproduction) {
    for input in result.left_out.iter().take(MAX_LISTED) {
        observer.warn(&format_args!("the input {} {}", input.path, input.reason));
    }
    for name in result.masked.iter().take(MAX_LISTED) {
        observer.warn(&format_args!(
            "{name} had a secret masked, and was used with the mask in its place"
        ));
    }
    for fault in &result.faults {
        observer.warn(&format_args!("the recording is degraded: {fault}"));
    }
}
