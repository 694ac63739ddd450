//! Runs a Python script under the scanner, and records its steps in a session.

use std::path::PathBuf;

use super::context::Context;
use super::warnings;
use crate::error::{Error, Result};
use crate::event::{SessionId, Target};
use crate::run::{
    RecordedCommand, RunOptions, RunOutcome, ScriptRun, interpreter, run_script, session_for_run,
};
use crate::store::new_session_id;

/// What to ask of [`run`].
pub(crate) struct RunRequest {
    pub(crate) session: RunSession,
    /// The script or module, which starts in the current folder.
    pub(crate) target: Target,
    pub(crate) args: Vec<String>,
    /// The interpreter. By default, that of the active environment or the first on the `PATH`.
    pub(crate) python: Option<PathBuf>,
    pub(crate) options: RunOptions,
}

/// The session that a run is recorded in.
pub(crate) enum RunSession {
    /// The current session if it can take a run, and otherwise a new one.
    Current,
    New,
    /// This session, which is created if need be.
    Named(SessionId),
}

/// Asks the user whether to execute commands that were recorded in another store.
///
/// It is given a sentence that names them and the danger, and returns whether to go ahead.
pub(crate) type ConfirmForeign<'a> = &'a mut dyn FnMut(&str) -> Result<bool>;

/// Runs a script, reusing the session's trusted steps. A script that fails is no error here.
pub(crate) fn run(context: &mut Context<'_>, request: &RunRequest) -> Result<RunOutcome> {
    let store = context.store_for_copying()?;
    let session = match &request.session {
        RunSession::Current => session_for_run(store)?,
        RunSession::New => new_session_id()?,
        RunSession::Named(id) => id.clone(),
    };
    let script = ScriptRun {
        session,
        python: interpreter(request.python.clone()),
        folder: ".".into(),
        target: request.target.clone(),
        args: request.args.clone(),
        options: request.options.clone(),
    };
    record_script(context, &script)
}

/// Runs and records `script`, first warning of any trust that the session's ancestors withdrew.
pub(super) fn record_script(context: &mut Context<'_>, script: &ScriptRun) -> Result<RunOutcome> {
    run_script(context.store_for_copying()?, script, |session, inheritance| {
        warnings::of_copied(context.observer, session, inheritance);
    })
}

/// Refuses unless every one of `commands` was recorded in this store, or the user agrees.
pub(super) fn require_local_or_confirmed(
    commands: &[RecordedCommand],
    confirm: ConfirmForeign<'_>,
) -> Result<()> {
    let foreign = commands.iter().filter(|command| !command.is_local);
    let foreign: Vec<_> = foreign.map(|command| format!("`{}`", command.shell_line())).collect();
    if foreign.is_empty() {
        return Ok(());
    }
    let danger = format!(
        "{} was not recorded in this store, and would run with all your rights",
        foreign.join(" and ")
    );
    if confirm(&danger)? {
        return Ok(());
    }
    Err(Error::refused(format!("nothing was executed: {danger}"))
        .hint("read its source with `agentlog replay --full`; if you trust it, add --yes"))
}
