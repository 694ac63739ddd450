use std::path::PathBuf;

use serde::Serialize;

use super::run::PythonArgs;
use crate::checkout::{Checkout, check_out, check_out_workspace};
use crate::cli::output::{BOLD, DOUBT, Output};
use crate::cli::render::checkout::{print_checkout, print_handover, written_json};
use crate::cli::render::step::Steps;
use crate::cli::scripts::{confirm, run_again};
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::event::{Kind, SessionId};
use crate::fold::Seq;
use crate::import::{Cut, Handover, client_of, cut_transcript, hand_over};
use crate::ops::{changes, warnings};
use crate::run::Recorded;
use crate::session::{ForkOptions, Forked, OpenSession, Run, fork, salvage, steps_dropped_by_fork};
use crate::text::{counted, number};

const MAX_STEPS: usize = 5;
const MAX_EFFECTS: usize = 15;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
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
    #[arg(long, value_name = "DIR", conflicts_with = "salvage")]
    checkout: Option<PathBuf>,
    /// With --checkout: the agent's transcript, if it is no longer where it was recorded from
    #[arg(long, value_name = "FILE", requires = "checkout")]
    transcript: Option<PathBuf>,
    /// Then run the recorded command again, in the checkout if there is one
    #[arg(long, conflicts_with_all = ["json", "salvage"])]
    run: bool,
    #[command(flatten)]
    python: PythonArgs,
    /// With --run: do not ask before running a command that came from another store
    #[arg(long, requires = "run")]
    yes: bool,
    #[command(flatten)]
    format: JsonArg,
}

#[derive(Serialize)]
struct Report<'a, F> {
    #[serde(flatten)]
    fork: F,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkout: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resume: Option<&'a Handover>,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if !args.run && (args.python.pickle || args.python.python.is_some()) {
        return Err(Error::usage("--python and --pickle are for --run"));
    }
    args.checkout.as_deref().map_or(Ok(()), Checkout::require_unused)?;
    let (parent, forked, Sequel { redo, cut }) =
        if args.salvage { run_salvage(args, context)? } else { run_fork(args, context)? };
    let Context { store, out, .. } = context;
    warnings::of_fork(*out, &parent, &forked);
    let unfinished =
        |error: Error| error.at(format_args!("{} was made, but not checked out", forked.session));
    let mut handover = None;
    let checkout = args.checkout.as_ref().map(|dir| {
        if client_of(store, &parent).is_none() || args.run {
            return check_out(store, &parent, &forked, dir);
        }
        let kept: Vec<_> = forked.kept(&parent).collect();
        let folder = cut.as_ref().and_then(|cut| cut.folder.as_deref());
        let checkout = check_out_workspace(store, &parent, &kept, folder, dir)?;
        handover =
            cut.as_ref().map(|cut| hand_over(store, &forked.session, cut, dir)).transpose()?;
        Ok(checkout)
    });
    let (checkout, written) = checkout.transpose().map_err(unfinished)?.unzip();
    args.checkout.iter().for_each(|dir| store.note_copy(&forked.session, dir));
    if args.format.json {
        out.json(&Report {
            fork: changes::forked(&parent, &forked),
            checkout: written.as_ref().map(written_json),
            resume: handover.as_ref(),
        })?;
    } else {
        print(out, &mut Steps::new(store, &parent, out.paint), &forked)?;
        if let Some((checkout, written)) = checkout.as_ref().zip(written.as_ref()) {
            print_checkout(out, checkout, written)?;
        }
        if let Some((handover, dir)) = handover.as_ref().zip(args.checkout.as_ref()) {
            print_handover(out, handover, dir)?;
        } else if !args.run {
            out.hint(format_args!(
                "it is now the current session; `agentlog replay -s {}` shows what it starts from",
                forked.session
            ));
        }
    }
    run_again(context, &forked.session, redo, checkout.as_ref(), args.python.pickle)
}

/// How the work goes on. It is settled before the fork is made, so that a refusal leaves nothing behind.
#[derive(Default)]
struct Sequel {
    redo: Vec<Recorded>,
    cut: Option<Cut>,
}

fn plan(
    args: &Args,
    context: &mut Context<'_>,
    parent: &OpenSession,
    at: Option<Seq>,
) -> Result<Sequel> {
    if !args.run && args.checkout.is_none() {
        return Ok(Sequel::default());
    }
    let boundary = at.map(|at| parent.graph.judgement_at(at).map_or(at, |(subject, _)| subject));
    let dropped = steps_dropped_by_fork(&context.store, parent, boundary, args.keep_trusted)?;
    if args.run {
        return Ok(Sequel {
            redo: plan_redo(args, context, parent, boundary, &dropped)?,
            cut: None,
        });
    }
    let kept: Vec<_> =
        parent.graph.live().filter(|step| dropped.binary_search(step).is_err()).collect();
    let is_agents = args.transcript.is_some() || client_of(&context.store, parent).is_some();
    if !is_agents || kept.is_empty() {
        return Ok(Sequel::default());
    }
    let cut = match cut_transcript(&context.store, parent, &kept, args.transcript.as_deref()) {
        Err(error) if args.transcript.is_none() => {
            context.out.warn(format_args!("the agent cannot be resumed: {error}"));
            error.advice().into_iter().for_each(|advice| context.out.hint(advice));
            None
        }
        cut => Some(cut?),
    };
    if cut.is_some()
        && boundary.is_some_and(|step| {
            !parent.graph.agent(step).is_empty() && parent.graph.kind(step) != Kind::ResultReceived
        })
    {
        context.out.warn("a subagent cannot be resumed midway: the agent will see the call that started it, with no result");
    }
    Ok(Sequel { redo: Vec::new(), cut })
}

fn plan_redo(
    args: &Args,
    context: &mut Context<'_>,
    parent: &OpenSession,
    boundary: Option<Seq>,
    dropped: &[Seq],
) -> Result<Vec<Recorded>> {
    let runs = Run::all(parent)?;
    let chosen = Run::to_redo(&runs, parent, boundary, dropped);
    if chosen.is_empty() {
        return Err(Error::refused(
            "no command was recorded for these steps, so there is none to run",
        )
        .hint("--run is for what `agentlog run` recorded; fork without it"));
    }
    let commands = chosen
        .iter()
        .map(|run| Recorded::of(&context.store, parent, run, args.python.python.clone()));
    let commands = commands.collect::<Result<Vec<_>>>()?;
    confirm(context.out, &commands, args.yes).map(|()| commands)
}

fn run_fork(args: &Args, context: &mut Context<'_>) -> Result<(OpenSession, Forked, Sequel)> {
    let (mut parent, at) = match &args.reference {
        Some(reference) => {
            context.resolve(&args.session, reference).map(|(view, seq)| (view, Some(seq)))?
        }
        None => (OpenSession::open(&context.store, &context.session(&args.session)?)?, None),
    };
    let request = ForkOptions {
        at,
        name: args.name.clone(),
        keep_trusted: args.keep_trusted,
        force: args.force,
    };
    let sequel = plan(args, context, &parent, at)?;
    let forked = fork(&context.store, &mut parent, &request)?;
    Ok((parent, forked, sequel))
}

fn run_salvage(args: &Args, context: &mut Context<'_>) -> Result<(OpenSession, Forked, Sequel)> {
    let (prefix, forked, damage) =
        salvage(&context.store, &context.session(&args.session)?, args.name.clone())?;
    context.out.warn(format_args!("nothing from here on is in the fork: {damage}"));
    Ok((prefix, forked, Sequel::default()))
}

fn print(out: &mut Output, steps: &mut Steps<'_>, forked: &Forked) -> Result<()> {
    let parent = steps.view;
    writeln!(out, "Forked {} as {}", parent.id(), out.paint.with(BOLD, &forked.session))?;
    match forked.boundary {
        Some(step) => {
            let forced = if forked.data.forced {
                out.paint.with(DOUBT, "  (not trusted: forced)")
            } else {
                String::new()
            };
            writeln!(out, "Boundary: {}{forced}", steps.describe(step)?)?;
        }
        None if forked.data.salvage => {
            writeln!(out, "Salvaged: the first {}", counted(parent.history.len(), "event"))?
        }
        None => writeln!(out, "Boundary: none, so it starts again")?,
    }
    let (kept, later) = forked.kept(parent).fold((0_u64, 0), |(all, later), step| {
        (all + 1, later + u64::from(Some(step) > forked.boundary))
    });
    let later = if later > 0 && forked.boundary.is_some() {
        format!(", {} of them after the boundary", number(later))
    } else {
        String::new()
    };
    writeln!(out, "\nKept: {}{later}", counted(kept, "step"))?;
    if !forked.data.salvage {
        writeln!(out, "To redo: {}", counted(forked.redo(parent).count(), "step"))?;
        out.list("  ", forked.redo(parent), MAX_STEPS, |step| steps.describe(step))?;
    }
    if let count @ 1.. = forked.effects(parent).count() {
        writeln!(
            out,
            "\nNot undone: {} acted on the outside world, or may have",
            counted(count, "dropped step")
        )?;
        out.list("  ", forked.effects(parent), MAX_EFFECTS, |step| {
            let kinds: Vec<_> = parent.graph.effects(step).names().collect();
            Ok(format!("{:8} {}", kinds.join("+"), steps.describe(step)?))
        })?;
    }
    Ok(())
}
