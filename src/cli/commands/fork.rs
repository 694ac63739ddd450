use std::io::Write;

use serde::Serialize;
use serde_json::json;

use crate::cli::output::{BOLD, DOUBT, Output, Streamed};
use crate::cli::render::step::Steps;
use crate::cli::render::text::{counted, number};
use crate::cli::{Context, JsonArg, SessionArg, warnings};
use crate::error::Result;
use crate::event::{EventHash, SessionId};
use crate::resume::{ForkRequest, Forked, View, fork, salvage};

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
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let (parent, forked) =
        if args.salvage { run_salvage(args, context)? } else { run_fork(args, context)? };
    let Context { store, out } = context;
    let graph = &parent.graph;
    warnings::of_copied(out, &parent, &forked.inherited);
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
        })?;
    } else {
        print(out, &mut Steps::new(store, &parent, out.paint), &forked)?;
        out.hint(format_args!(
            "it is now the current session; `agentlog replay -s {}` shows what it starts from",
            forked.session
        ));
    }
    Ok(())
}

fn run_fork(args: &Args, context: &mut Context<'_>) -> Result<(View, Forked)> {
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
    let forked = fork(&context.store, &mut parent, &request)?;
    Ok((parent, forked))
}

fn run_salvage(args: &Args, context: &mut Context<'_>) -> Result<(View, Forked)> {
    let (prefix, forked, damage) =
        salvage(&context.store, &context.session(&args.session)?, args.name.clone())?;
    context.out.warn(format_args!("nothing from here on is in the fork: {damage}"));
    Ok((prefix, forked))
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
