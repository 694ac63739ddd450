//! Starts recorded commands again, to run them anew or to continue them.

use std::path::{Path, PathBuf};

use super::context::Context;
use super::run::record_script;
use crate::checkout::CheckoutFolder;
use crate::error::Result;
use crate::event::{Command, SessionId, Target};
use crate::run::{Continuation, ContinuePlan, RecordedCommand, RunOptions, RunOutcome, ScriptRun};

/// How to start the recorded commands.
#[derive(Clone, Debug, Default)]
pub(crate) struct RerunOptions {
    /// The interpreter. By default the recorded one, if the run was made in this store.
    pub(crate) python: Option<PathBuf>,
    /// Whether to reuse results that only pickle's protocol can rebuild.
    pub(crate) pickle: bool,
    /// Tells the user, from any thread, that the store has failed while a command runs on.
    pub(crate) warn: Option<fn(&str)>,
}

/// How far the commands have come.
pub(crate) enum RerunProgress<'a> {
    /// This is what a continue will do. Nothing has been changed yet.
    Planned(&'a ContinuePlan),
    /// This command line is about to start, with the standard streams of this process.
    Starting(&'a str),
    /// That command has ended.
    Finished(&'a RunOutcome),
}

/// Hears how far the commands have come.
pub(crate) type ReportProgress<'a> = &'a mut dyn FnMut(RerunProgress<'_>) -> Result<()>;

/// Runs `commands` in order, recording them in `session_id`, and returns the last exit code.
///
/// It stops at the first that fails, since the later ones would build on it.
pub(super) fn rerun(
    context: &mut Context<'_>,
    session_id: &SessionId,
    commands: Vec<(RecordedCommand, Option<Continuation>)>,
    checkout: Option<&CheckoutFolder>,
    options: &RerunOptions,
    report: ReportProgress<'_>,
) -> Result<i32> {
    if checkout.is_some() {
        context.observer.note(
            &"an absolute path in the script, its arguments or PYTHONPATH still leads to your own files",
        );
    }
    for (recorded, continuation) in commands {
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
                python_flags: recorded.python_flags,
                warn: options.warn,
                ..RunOptions::default()
            },
        };
        let outcome = record_script(context, script, continuation)?;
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
