//! `agentlog run`

use std::path::PathBuf;

use super::continuing::ContinueArgs;
use crate::cli::args::{SessionArg, variable};
use crate::cli::confirm::{ask, ask_to_execute, can_ask};
use crate::cli::context::Context;
use crate::cli::output;
use crate::cli::render::progress::ProgressPrinter;
use crate::error::{Error, Result};
use crate::event::Target;
use crate::ops::continuing::{continue_command, continue_last_run, has_misplaced_continue};
use crate::ops::rerun::{RerunOptions, RerunProgress};
use crate::ops::run::{self, RunRequest, RunSession};
use crate::run::{CommandLine, RunOptions};

#[derive(clap::Args)]
#[command(
    override_usage = "agentlog run [OPTIONS] SCRIPT [ARG]...\n       agentlog run [OPTIONS] -m MODULE [ARG]...\n       agentlog run [OPTIONS] -- COMMAND [ARG]...\n       agentlog run --continue [OPTIONS]"
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    #[command(flatten)]
    python: PythonArgs,
    /// Run every step, and reuse none
    #[arg(long, conflicts_with = "continue")]
    fresh: bool,
    #[command(flatten)]
    continuing: ContinueArgs,
    /// With --continue: do not ask before running a command that came from another store
    #[arg(long, requires = "continue")]
    yes: bool,
    /// With --dry-run: print JSON
    #[arg(long, requires = "dry_run")]
    json: bool,
    /// Run a module, as `python -m` does
    #[arg(short = 'm', value_name = "MODULE", num_args = 1.., allow_hyphen_values = true, conflicts_with = "script")]
    module: Vec<String>,
    /// The script, or any other command, and its arguments
    #[arg(value_name = "SCRIPT", trailing_var_arg = true, required_unless_present_any = ["module", "continue"])]
    script: Vec<String>,
}

// The flags of every command that records a new run.
#[derive(clap::Args)]
pub(super) struct RecordingArgs {
    #[command(flatten)]
    session: SessionArg,
    /// Start a new session, even if the current one is open
    #[arg(long, conflicts_with_all = ["session", "continue"])]
    new: bool,
    /// Record the steps as this agent's [default: $AGENTLOG_AGENT]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Keep no values, files, output or code; such steps cannot be reused, continued or replayed
    #[arg(long, conflicts_with = "continue")]
    no_content: bool,
}

impl RecordingArgs {
    pub(super) fn session(&self) -> Result<RunSession> {
        Ok(match self.session.choice()?.named() {
            _ if self.new => RunSession::New,
            Some(id) => RunSession::Named(id.clone()),
            None => RunSession::Current,
        })
    }

    pub(super) fn options(&self) -> RunOptions {
        let of_environment = || Some(variable("AGENTLOG_AGENT")?.to_string_lossy().into());
        RunOptions {
            agent: self.agent.clone().or_else(of_environment),
            no_content: self.no_content,
            warn: Some(output::warn),
            ..RunOptions::default()
        }
    }
}

// The flags of every command that runs Python.
#[derive(clap::Args)]
pub(super) struct PythonArgs {
    /// Use this interpreter [default: that of the active environment, or python3]
    #[arg(long, value_name = "EXE")]
    pub(super) python: Option<PathBuf>,
    /// Also reuse results that only pickle's protocol can rebuild
    ///
    /// A continue never does: it runs such a function again, with its effects served.
    #[arg(long)]
    pub(super) pickle: bool,
}

impl PythonArgs {
    pub(super) fn rerun_options(&self) -> RerunOptions {
        RerunOptions { python: self.python.clone(), pickle: self.pickle, warn: Some(output::warn) }
    }
}

impl Args {
    /// `None` if it names no command.
    fn request(&self) -> Result<Option<RunRequest>> {
        let mut words = self.module.iter().chain(&self.script).cloned();
        let Some(first) = words.next() else { return Ok(None) };
        let command = match self.module.is_empty() {
            true => CommandLine::read(first, words.collect()),
            false => {
                CommandLine { target: Target::Module(first), args: words.collect(), python: None }
            }
        };
        Ok(Some(RunRequest {
            session: self.recording.session()?,
            command,
            python: self.python.python.clone(),
            options: RunOptions {
                fresh: self.fresh,
                pickle: self.python.pickle,
                ..self.recording.options()
            },
        }))
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (request, continuing) = (args.request()?, args.continuing.request());
    let mut printer = ProgressPrinter::new(continuing.as_ref(), args.json);
    let session = args.recording.session.choice()?;
    let exit_code = context.call_printing(|ops, out| {
        let report = &mut |progress: RerunProgress<'_>| match progress {
            // Standard output is the program's alone.
            RerunProgress::Starting(_) => Ok(()),
            progress => printer.print(&mut out.get(), progress),
        };
        match (&request, &continuing) {
            (Some(request), None) => {
                if has_misplaced_continue(ops, request)? {
                    confirm_start_from_top()?;
                }
                let outcome = run::run(ops, request)?;
                report(RerunProgress::Finished(&outcome)).map(|()| outcome.exit_code)
            }
            (Some(request), Some(continuing)) => continue_command(ops, request, continuing, report),
            (None, Some(continuing)) => {
                let confirm = &mut |danger: &str| Ok(args.yes || ask_to_execute(danger)?);
                continue_last_run(
                    ops,
                    (&session, continuing),
                    &args.python.rerun_options(),
                    confirm,
                    report,
                )
            }
            (None, None) => Err(Error::usage("name a script")),
        }
    })?;
    printer.finish(context.out, exit_code)
}

/// Warns that `--continue` goes to the program, and on a terminal asks whether that is meant. It does
/// not refuse by itself, since a program may have such a flag.
fn confirm_start_from_top() -> Result<()> {
    output::warn(
        "--continue stands after the program, so it goes to the program, which starts from the top and repeats its effects",
    );
    if can_ask() && !ask("Start from the top?")? {
        return Err(Error::refused("nothing was run")
            .hint("`agentlog run --continue` goes on from the failure"));
    }
    Ok(())
}
