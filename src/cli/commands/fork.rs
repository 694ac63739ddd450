//! `agentlog fork`

use std::path::PathBuf;

use super::continuing::ContinueArgs;
use super::run::PythonArgs;
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::confirm::ask_to_execute;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DOUBT, Output};
use crate::cli::render::checkout::{print_checkout, print_handover};
use crate::cli::render::progress::ProgressPrinter;
use crate::cli::render::spread::print_spread;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::continuing::ContinueRequest;
use crate::ops::fork::{CheckoutRequest, Fork, ForkPoint, ForkRequest, fork, fork_and_run};
use crate::text::{counted, number};

const MAX_STEPS: usize = 5;
const MAX_EFFECTS: usize = 15;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
#[command(group = clap::ArgGroup::new("start").args(["run", "continue"]).conflicts_with("salvage"))]
pub(in crate::cli) struct Args {
    /// The boundary: a live trusted step, or the verdict that made it so
    #[arg(value_name = "REF", group = "place")]
    reference: Option<String>,
    #[command(flatten)]
    session: SessionArg,
    /// Name the new session [default: SESSION-fork-N]
    #[arg(long, value_name = "ID")]
    name: Option<SessionId>,
    /// Also keep later trusted steps, and all that is upstream of them
    #[arg(long)]
    keep_trusted: bool,
    /// Fork even if the step is not trusted, and record that
    #[arg(long, conflicts_with_all = ["restart", "salvage"])]
    force: bool,
    /// Start again with no boundary: keep no step, or with --keep-trusted only the trusted ones
    #[arg(long, group = "place")]
    restart: bool,
    /// Go on from the last valid event of a damaged log, which is left as it is
    #[arg(long, group = "place", conflicts_with = "keep_trusted")]
    salvage: bool,
    /// Write the sources and files, as they were at the boundary, into this new or empty folder
    ///
    /// For a session of Claude Code or Codex, it also gives the client a transcript that ends at the boundary, installs the hooks in the folder, and prints the command that resumes the agent.
    #[arg(long, value_name = "DIR", conflicts_with_all = ["salvage", "continue"])]
    checkout: Option<PathBuf>,
    /// With --checkout: the agent's transcript, if it is no longer where it was recorded from
    #[arg(long, value_name = "FILE", requires = "checkout")]
    transcript: Option<PathBuf>,
    /// With --checkout: make the folder a Git worktree of the commit that the agent's session started from
    #[arg(long, requires = "checkout", conflicts_with = "run")]
    worktree: bool,
    /// Then run the recorded command again, in the checkout if there is one
    ///
    /// The result is that of a plain run now, so a kept step may run again, with its effects.
    #[arg(long)]
    run: bool,
    #[command(flatten)]
    continuing: ContinueArgs,
    #[command(flatten)]
    python: PythonArgs,
    /// With --run or --continue: do not ask before running a command that came from another store
    #[arg(long, requires = "start")]
    yes: bool,
    #[command(flatten)]
    format: JsonArg,
}

impl Args {
    fn request(&self) -> Result<ForkRequest> {
        let at = match &self.reference {
            Some(reference) => ForkPoint::Boundary(reference.clone()),
            None if self.salvage => ForkPoint::Salvage,
            None => ForkPoint::Restart,
        };
        let checkout = |folder| CheckoutRequest {
            folder,
            transcript: self.transcript.clone(),
            worktree: self.worktree,
        };
        Ok(ForkRequest {
            name: self.name.clone(),
            keep_trusted: self.keep_trusted,
            force: self.force,
            checkout: self.checkout.clone().map(checkout),
            ..ForkRequest::new(self.session.choice()?, at)
        })
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let continuing = args.continuing.request();
    if args.run || continuing.is_some() {
        return fork_and_start(args, continuing.as_ref(), context);
    }
    if args.python.pickle || args.python.python.is_some() {
        return Err(Error::usage("--python is for --run or --continue, and --pickle for --run"));
    }
    let fork = fork(&mut context.ops(), &args.request()?)?;
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&fork);
    }
    print(out, &fork)?;
    if let (Some(handover), Some(checkout)) = (&fork.resume, &fork.checkout) {
        return print_handover(out, handover, &checkout.folder);
    }
    out.hint(format_args!(
        "it is now the current session; `agentlog replay -s {}` shows what it starts from",
        fork.session_id
    ));
    Ok(())
}

/// `fork --run` and `fork --continue`, whose exit code is that of the last command.
fn fork_and_start(
    args: &Args,
    continuing: Option<&ContinueRequest>,
    context: &mut Context<'_>,
) -> Result<()> {
    let (request, options) = (args.request()?, args.python.rerun_options());
    if args.format.json && !continuing.is_some_and(|request| request.dry_run) {
        return Err(Error::usage(
            "--json cannot go with --run or --continue, since the output is the program's",
        )
        .hint("--continue --dry-run takes it"));
    }
    let mut printer = ProgressPrinter::new(continuing, args.format.json);
    let exit_code = context.call_printing(|ops, out| {
        fork_and_run(
            ops,
            &request,
            (&options, continuing),
            &mut |danger| Ok(args.yes || ask_to_execute(danger)?),
            &mut |fork| print(&mut out.get(), fork),
            &mut |progress| printer.print(&mut out.get(), progress),
        )
    })?;
    printer.finish(context.out, exit_code)
}

fn print(out: &mut Output, fork: &Fork) -> Result<()> {
    print_heading(out, fork)?;
    for spread in fork.spread.iter().filter(|spread| spread.tells_use_from_sight()) {
        writeln!(out, "\nRoot cause: {}", out.paint.step(&spread.fault())?)?;
        print_spread(out, spread)?;
    }
    print_steps(out, fork)?;
    fork.checkout.as_ref().map_or(Ok(()), |checkout| print_checkout(out, checkout))
}

fn print_heading(out: &mut Output, fork: &Fork) -> Result<()> {
    let paint = out.paint;
    writeln!(out, "Forked {} as {}", fork.parent, paint.with(BOLD, &fork.session_id))?;
    match (&fork.boundary, fork.salvaged_events) {
        (Some(step), _) if fork.forced => {
            let forced = paint.with(DOUBT, "  (not trusted: forced)");
            writeln!(out, "Boundary: {}{forced}", paint.step(step)?)
        }
        (Some(step), _) => writeln!(out, "Boundary: {}", paint.step(step)?),
        (None, Some(events)) => writeln!(out, "Salvaged: the first {}", counted(events, "event")),
        (None, None) => writeln!(out, "Boundary: none, so it starts again"),
    }
}

fn print_steps(out: &mut Output, fork: &Fork) -> Result<()> {
    let paint = out.paint;
    let later = match fork.kept_after_boundary() {
        0 => String::new(),
        count => format!(", {} of them after the boundary", number(count as u64)),
    };
    writeln!(out, "\nKept: {}{later}", counted(fork.kept.len(), "step"))?;
    if fork.salvaged_events.is_none() {
        writeln!(out, "To redo: {}", counted(fork.redo.len(), "step"))?;
        out.list("  ", fork.redo.iter(), MAX_STEPS, |step| paint.step(&step))?;
    }
    let with_effects = fork.effects.steps();
    if !with_effects.is_empty() {
        let count = counted(with_effects.len(), "dropped step");
        writeln!(out, "\nNot undone: {count} acted on the outside world, or may have")?;
        out.list("  ", with_effects.iter(), MAX_EFFECTS, |step| {
            Ok(format!("{:8} {}", step.effect_kinds().join("+"), paint.step(&step)?))
        })?;
    }
    Ok(())
}
