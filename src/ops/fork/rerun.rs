//! Runs the recorded commands again in a new fork.

use std::path::{Path, PathBuf};

use super::answer::Fork;
use super::preview::ForkPreview;
use crate::checkout::CheckoutFolder;
use crate::error::{Error, Result};
use crate::event::{Command, SessionId, Target};
use crate::ops::context::Context;
use crate::ops::run::record_script;
use crate::run::{RecordedCommand, RunOptions, RunOutcome, ScriptRun};
use crate::session::{ForkOptions, OpenSession, Run};
use crate::store::Store;

/// How to run the recorded commands again.
#[derive(Clone, Debug, Default)]
pub(crate) struct RerunOptions {
    /// The interpreter. By default the recorded one, if the run was made in this store.
    pub(crate) python: Option<PathBuf>,
    /// Whether to reuse results that only pickle's protocol can rebuild.
    pub(crate) pickle: bool,
}

/// How far a fork that is run again has come.
pub(crate) enum RerunProgress<'a> {
    /// The fork is made and checked out. No command has started.
    Forked(&'a Fork),
    /// This command line is about to start, with the standard streams of this process.
    Starting(&'a str),
    /// That command has ended.
    Finished(&'a RunOutcome),
}

/// The commands that a fork of `parent` will have to run again. Refuses if there is none.
pub(super) fn commands_to_rerun(
    store: &Store,
    parent: &OpenSession,
    fork_options: &ForkOptions,
    options: &RerunOptions,
) -> Result<Vec<RecordedCommand>> {
    let preview = ForkPreview::of(store, parent, fork_options)?;
    let runs = Run::all(parent)?;
    let to_redo = Run::to_redo(&runs, parent, preview.boundary, &preview.dropped);
    if to_redo.is_empty() {
        return Err(Error::refused(
            "no command was recorded for these steps, so there is none to run",
        )
        .hint("--run is for what `agentlog run` recorded; fork without it"));
    }
    tracing::debug!(commands = to_redo.len(), "planned the commands to run again");
    let command_of = |run| RecordedCommand::of(store, parent, run, options.python.clone());
    to_redo.into_iter().map(command_of).collect()
}

/// Runs `commands` in order, recording them in `session_id`, and returns the last exit code.
///
/// It stops at the first that fails, since the later ones would build on it.
pub(super) fn rerun(
    context: &mut Context<'_>,
    session_id: &SessionId,
    commands: Vec<RecordedCommand>,
    checkout: Option<&CheckoutFolder>,
    options: &RerunOptions,
    report: &mut dyn FnMut(RerunProgress<'_>) -> Result<()>,
) -> Result<i32> {
    if checkout.is_some() {
        context.observer.note(
            &"an absolute path in the script, its arguments or PYTHONPATH still leads to your own files",
        );
    }
    for recorded in commands {
        report(RerunProgress::Starting(&recorded.shell_line()))?;
        let Command { folder, target, args } = recorded.command;
        let (folder, target) = match checkout {
            Some(checkout) => (checkout.path_of(&folder), target_in(checkout, &folder, target)),
            None => (context.store().project()?.join(&folder), target),
        };
        let script = ScriptRun {
            session: session_id.clone(),
            python: recorded.python,
            folder,
            target,
            args,
            options: RunOptions {
                agent: recorded.agent,
                pickle: options.pickle,
                ..RunOptions::default()
            },
        };
        let outcome = record_script(context, &script)?;
        report(RerunProgress::Finished(&outcome))?;
        if outcome.exit_code != 0 {
            return Ok(outcome.exit_code);
        }
    }
    Ok(0)
}

/// The checkout's copy of `target`, which was recorded with `folder` as its working folder.
///
/// A script's path stays as it is unless it leaves that folder, where it could lead to the user's
/// own copy.
fn target_in(checkout: &CheckoutFolder, folder: &str, target: Target) -> Target {
    let Target::Script(script) = &target else { return target };
    let copy = checkout.path_of(Path::new(folder).join(script));
    if copy == checkout.path_of(folder).join(script) {
        return target;
    }
    Target::Script(std::path::absolute(&copy).unwrap_or(copy).to_string_lossy().into())
}
