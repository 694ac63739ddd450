//! Runs a script or a program, and records its steps in a session.

use std::path::PathBuf;

use super::context::Context;
use super::warnings;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::import::hook::enclosing_session;
use crate::run::{
    AgentCall, CommandLine, Continuation, RecordedCommand, RunOptions, RunOutcome, ScriptRun,
    interpreter, run_script, session_for_run,
};
use crate::store::{Store, new_session_id};

/// What to ask of [`run`].
pub(crate) struct RunRequest {
    pub(crate) session: RunSession,
    /// It starts in the current folder.
    pub(crate) command: CommandLine,
    /// The interpreter, unless `command` names one. By default, that of the active environment or
    /// the first on the `PATH`.
    pub(crate) python: Option<PathBuf>,
    pub(crate) options: RunOptions,
}

impl RunRequest {
    /// The run to make in `session`.
    pub(super) fn in_session(&self, session: SessionId) -> ScriptRun {
        let (python, python_flags) = self.command.python.clone().unzip();
        ScriptRun {
            session,
            python: interpreter(python.or(self.python.clone())),
            folder: ".".into(),
            target: self.command.target.clone(),
            args: self.command.args.clone(),
            options: RunOptions { python_flags, ..self.options.clone() },
        }
    }
}

/// The session that a run is recorded in.
pub(crate) enum RunSession {
    /// That of the recorded agent which started this process. Otherwise the current session if it can
    /// take a run, or else a new one.
    Current,
    New,
    /// This session, which is created if need be.
    Named(SessionId),
}

impl RunSession {
    pub(super) fn id(&self, store: &Store) -> Result<SessionId> {
        match self {
            Self::Current => enclosing_session(store)?.map_or_else(|| session_for_run(store), Ok),
            Self::New => new_session_id(),
            Self::Named(id) => Ok(id.clone()),
        }
    }
}

/// Asks the user whether to execute commands that were recorded in another store.
///
/// It is given a sentence that names them and the danger, and returns whether to go ahead.
pub(crate) type ConfirmForeign<'a> = &'a mut dyn FnMut(&str) -> Result<bool>;

/// Runs a command, reusing the session's trusted steps. A command that fails is no error here.
pub(crate) fn run(context: &mut Context<'_>, request: &RunRequest) -> Result<RunOutcome> {
    let session = request.session.id(context.store_for_copying()?)?;
    record_script(context, request.in_session(session), None)
}

/// Runs and records `script`, first warning of any trust that the session's ancestors withdrew.
///
/// If the session's own agent started this process, the run is a part of that call.
pub(super) fn record_script(
    context: &mut Context<'_>,
    mut script: ScriptRun,
    continuation: Option<Continuation>,
) -> Result<RunOutcome> {
    let store = context.store_for_copying()?;
    let is_agents = store.exists()?
        && store.storage_of(&script.session)?.is_some()
        && store.summary(&script.session)?.source.is_some();
    if is_agents && enclosing_session(store)?.as_ref() == Some(&script.session) {
        script.options.call = Some(AgentCall::find(store, &script.session, std::process::id())?);
    }
    run_script(store, &script, continuation, |session, inheritance| {
        warnings::of_copied(context.observer, session, inheritance);
    })
}

/// Refuses unless every one of `commands` was recorded in this store, or the user agrees.
pub(super) fn require_local_or_confirmed<'a>(
    commands: impl IntoIterator<Item = &'a RecordedCommand>,
    confirm: ConfirmForeign<'_>,
) -> Result<()> {
    let foreign = commands.into_iter().filter(|command| !command.is_local);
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
