use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::run::PythonArgs;
use crate::capture::scanner::Recorded;
use crate::cli::output::{BOLD, DOUBT, Output, Streamed};
use crate::cli::render::step::Steps;
use crate::cli::render::text::{clean, counted, number};
use crate::cli::scripts::{confirm, run_again};
use crate::cli::{Context, JsonArg, SessionArg, warnings};
use crate::error::{Error, Result};
use crate::event::{EventHash, SessionId};
use crate::fold::Seq;
use crate::resume::{Checkout, ForkRequest, Forked, Run, View, Written, check_out, fork, salvage};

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
    #[arg(long, value_name = "DIR", conflicts_with = "salvage")]
    checkout: Option<PathBuf>,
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
struct Report<'a, R, K, E> {
    session_id: &'a SessionId,
    parent: &'a SessionId,
    boundary: Option<EventHash>,
    forced: bool,
    redo: R,
    kept: K,
    effects: E,
    #[serde(skip_serializing_if = "Option::is_none")]
    checkout: Option<serde_json::Value>,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if !args.run && (args.python.pickle || args.python.python.is_some()) {
        return Err(Error::usage("--python and --pickle are for --run"));
    }
    args.checkout.as_deref().map_or(Ok(()), Checkout::require_unused)?;
    let (parent, forked, redo) =
        if args.salvage { run_salvage(args, context)? } else { run_fork(args, context)? };
    let Context { store, out } = context;
    let graph = &parent.graph;
    warnings::of_copied(out, &parent, &forked.inherited);
    let checkout = args.checkout.as_ref().map(|dir| check_out(store, &parent, &forked, dir));
    let (checkout, written) = checkout
        .transpose()
        .map_err(|error| {
            error.at(format_args!("{} was made, but not checked out", forked.session))
        })?
        .unzip();
    if args.format.json {
        let effect = |step| json!({ "hash": graph.hash(step), "name": graph.name(step), "kinds": graph.effects(step).names().collect::<Vec<_>>() });
        out.json(&Report {
            session_id: &forked.session,
            parent: parent.session(),
            boundary: forked.data.boundary,
            forced: forked.data.forced,
            redo: Streamed(forked.redo(&parent).map(|step| graph.hash(step))),
            kept: Streamed(forked.kept(&parent).map(|step| graph.hash(step))),
            effects: Streamed(forked.effects(&parent).map(effect)),
            checkout: written.as_ref().map(|written| {
let [files, masked] = [&written.files, &written.masked].map(|paths| paths.iter().map(|it| it.to_string_lossy()).collect::<Vec<_>>());
                let left_out = written
                    .left_out
                    .iter()
                    .map(|(path, reason)| json!({ "path": path, "reason": reason }));
                json!({ "files": files, "masked": masked, "left_out": left_out.collect::<Vec<_>>() })
            }),
        })?;
    } else {
        print(out, &mut Steps::new(store, &parent, out.paint), &forked)?;
        if let Some((checkout, written)) = checkout.as_ref().zip(written.as_ref()) {
            print_checkout(out, checkout, written)?;
        }
        if !args.run {
            out.hint(format_args!(
                "it is now the current session; `agentlog replay -s {}` shows what it starts from",
                forked.session
            ));
        }
    }
    run_again(context, &forked.session, redo, checkout.as_ref(), args.python.pickle)
}

/// It is settled before the fork is made, so that a refusal leaves nothing behind.
fn plan_redo(
    args: &Args,
    context: &mut Context<'_>,
    parent: &View,
    at: Option<Seq>,
) -> Result<Vec<Recorded>> {
    let boundary = at.map(|at| parent.graph.judgement_at(at).map_or(at, |(subject, _)| subject));
    let trust = args.keep_trusted.then(|| parent.trust()).transpose()?;
    let runs = Run::all(parent)?;
    let chosen = Run::to_redo(
        &runs,
        parent,
        boundary,
        &parent.graph.dropped_by_fork(boundary, trust.as_ref()),
    );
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

fn print_checkout(out: &mut Output, checkout: &Checkout, written: &Written) -> Result<()> {
    let dir = clean(&checkout.dir.display().to_string()).into_owned();
    writeln!(out, "\nChecked out: {} in {dir}", counted(written.files.len(), "file"))?;
    out.section(
        "A secret was masked in these; put it back, and rename them:",
        written.masked.iter(),
        MAX_EFFECTS,
        |path| Ok(clean(&path.display().to_string()).into()),
    )?;
    out.section("Not checked out:", written.left_out.iter(), MAX_EFFECTS, |(path, problem)| {
        Ok(format!("{} {problem}", clean(path)))
    })
}

fn run_fork(args: &Args, context: &mut Context<'_>) -> Result<(View, Forked, Vec<Recorded>)> {
    let (mut parent, at) = match &args.reference {
        Some(reference) => {
            context.resolve(&args.session, reference).map(|(view, seq)| (view, Some(seq)))?
        }
        None => (View::cached(&context.store, &context.session(&args.session)?)?, None),
    };
    let request = ForkRequest {
        at,
        name: args.name.clone(),
        keep_trusted: args.keep_trusted,
        force: args.force,
    };
    let redo = if args.run { plan_redo(args, context, &parent, at)? } else { Vec::new() };
    let forked = fork(&context.store, &mut parent, &request)?;
    Ok((parent, forked, redo))
}

fn run_salvage(args: &Args, context: &mut Context<'_>) -> Result<(View, Forked, Vec<Recorded>)> {
    let (prefix, forked, damage) =
        salvage(&context.store, &context.session(&args.session)?, args.name.clone())?;
    context.out.warn(format_args!("nothing from here on is in the fork: {damage}"));
    Ok((prefix, forked, Vec::new()))
}

fn print(out: &mut Output, steps: &mut Steps<'_>, forked: &Forked) -> Result<()> {
    let parent = steps.view;
    writeln!(out, "Forked {} as {}", parent.session(), out.paint.with(BOLD, &forked.session))?;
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
