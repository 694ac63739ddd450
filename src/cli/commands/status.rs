use std::io::Write;

use crate::cli::output::{BOLD, Output};
use crate::cli::render::step::Steps;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::event::{Kind, Outcome};
use crate::fold::{Seq, Standing, State, Trust};
use crate::governance::require_trusted;
use crate::ops::status::{Listing, counts, status};
use crate::ops::warnings;
use crate::session::{Inheritance, View};
use crate::store::Store;
use crate::text::{clip, counted, number};

const MAX_LISTED: usize = 5;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// List every live step with its state
    #[arg(long)]
    steps: bool,
    /// With --steps, list the steps that are no longer live too
    #[arg(long, requires = "steps")]
    all: bool,
    /// Check every event, and exit with 1 unless this step is a trusted boundary under the policy
    #[arg(long, value_name = "REF")]
    require_trusted: Option<String>,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let session = context.session(&args.session)?;
    let Context { store, out } = context;
    let view = match args.require_trusted {
        Some(_) => View::checked(store.history(&session)?)?,
        None => View::cached(store, &session)?,
    };
    // The step must be in this very session: in another, it may well be trusted.
    let gate = args
        .require_trusted
        .as_deref()
        .map(|text| require_trusted(store, &view, view.require(text)?));
    // A closed pipe must not pass for a gate that held.
    let printed = print(args, store, out, &view);
    gate.unwrap_or(Ok(())).and(printed)
}

fn print(args: &Args, store: &Store, out: &mut Output, view: &View) -> Result<()> {
    let (graph, trust) = (&view.graph, view.trust()?);
    let standing = Standing::of(graph, &trust);
    let inheritance = Inheritance::of(store, view, &trust)?;
    let listing = if args.all { Listing::All } else { Listing::Live };
    if args.format.json {
        out.json(&status(view, &trust, &standing, &inheritance, args.steps.then_some(listing)))?;
    } else {
        let mut steps = Steps::new(store, view, out.paint);
        print_heading(out, view, &trust)?;
        for step in listing.steps(graph).filter(|_| args.steps) {
            let state =
                out.paint.state(trust.state(step), format_args!("{:11}", trust.state(step)));
            let gone = if graph.is_live(step) { "" } else { " (no longer live)" };
            writeln!(
                out,
                "  {}  {state}  {}{gone}",
                steps.short(step),
                clip(graph.name(step), 80)
            )?;
        }
        print_causes(out, &mut steps, &trust, &standing)?;
        print_way_on(out, &mut steps, &trust, &standing)?;
    }
    warnings::of_trust(out, view, &inheritance);
    warnings::of_policy(out, store, view, &trust)
}

fn print_heading(out: &mut Output, view: &View, trust: &Trust) -> Result<()> {
    let origin = view.history.own().fork.as_ref().map_or(String::new(), |fork| {
        let at = fork.boundary.map_or(String::new(), |hash| format!(" at {}", hash.short()));
        format!(", a {}fork of {}{at}", if fork.forced { "forced " } else { "" }, fork.parent)
    });
    writeln!(out, "Session {}{origin}", out.paint.with(BOLD, view.session()))?;
    let counts = counts(&view.graph, trust).filter(|(_, count)| *count > 0);
    let total = counted(counts.clone().map(|(_, count)| count).sum::<u64>(), "live step");
    let each: Vec<_> = counts
        .map(|(state, count)| out.paint.state(state, format_args!("{} {state}", number(count))))
        .collect();
    Ok(writeln!(out, "{total}{}{}", if each.is_empty() { "" } else { ": " }, each.join(", "))?)
}

fn print_causes(
    out: &mut Output,
    steps: &mut Steps<'_>,
    trust: &Trust,
    standing: &Standing,
) -> Result<()> {
    let graph = &steps.view.graph;
    for root in standing.root_causes.iter().copied().take(MAX_LISTED) {
        writeln!(out, "\nRoot cause: {}", steps.describe(root)?)?;
        if let Some((_, Some(verdict))) = trust.ground(graph, root) {
            writeln!(out, "  It was {}", steps.verdict(verdict)?)?;
        }
        let mut tainted = graph.live_downstream(root);
        tainted.retain(|step| trust.state(*step) == State::Tainted);
        match tainted.len() {
            0 => writeln!(out, "  It taints no other step.")?,
            count => writeln!(out, "  It taints {}:", counted(count, "step"))?,
        }
        out.list("    ", tainted.into_iter(), MAX_LISTED, |step| steps.describe(step))?;
    }
    if let Some(more @ 1..) = standing.root_causes.len().checked_sub(MAX_LISTED) {
        writeln!(out, "\n… and {}; --json lists them all.", counted(more, "more root cause"))?;
    }
    if standing.root_causes.is_empty() {
        writeln!(out, "\nNo live step has been judged failed or suspect.")?;
        let went_wrong = |step: &Seq| {
            graph.outcome(*step) == Some(Outcome::Failed) && trust.verdict(*step).is_none()
        };
        let heading = "These reported a failure, and have no verdict yet:";
        out.section(heading, graph.live().filter(went_wrong), MAX_LISTED, |step| {
            steps.describe(step)
        })?;
    }
    Ok(())
}

fn print_way_on(
    out: &mut Output,
    steps: &mut Steps<'_>,
    trust: &Trust,
    standing: &Standing,
) -> Result<()> {
    let (graph, session) = (&steps.view.graph, steps.view.session());
    let has_fault = !standing.root_causes.is_empty();
    let fork = |out: &Output, step: Seq| {
        let later_trusted =
            graph.live().any(|later| later > step && trust.state(later) == State::Trusted);
        let keep = if later_trusted { " --keep-trusted" } else { "" };
        out.command(format_args!("fork {}{keep} -s {session}", graph.hash(step).short()))
    };
    if let Some(boundary) = standing.resume_from {
        writeln!(
            out,
            "\n{}: {}",
            if has_fault { "Resume from" } else { "Last trusted step" },
            steps.describe(boundary)?
        )?;
        writeln!(out, "  {}", fork(out, boundary))?;
    }
    match standing.candidate.filter(|_| has_fault || standing.resume_from.is_none()) {
        Some(step) => {
            let lead = match (standing.resume_from, has_fault) {
                (Some(_), _) => {
                    "A later boundary would keep more. The last step before the fault is"
                }
                (None, true) => {
                    "There is no trusted boundary yet. The last step before the fault is"
                }
                (None, false) => {
                    "There is no trusted boundary yet. The last step that could be one is"
                }
            };
            writeln!(out, "\n{lead}\n  {}", steps.describe(step)?)?;
            let asked = |root: &Seq| {
                graph.kind(*root) == Kind::ToolCalled
                    && graph.upstream(*root).any(|(up, _)| up == step)
            };
            if graph.kind(step) == Kind::LlmCalled && standing.root_causes.iter().any(asked) {
                writeln!(
                    out,
                    "That response asked for the bad call. If asking was the mistake, judge it failed too."
                )?;
            }
            writeln!(
                out,
                "If it and all that led to it are right, trust them{}:",
                if has_fault { " and fork there" } else { "" }
            )?;
            let judge =
                format!("judge {} trusted --upstream -s {session}", graph.hash(step).short());
            writeln!(out, "  {}", out.command(judge))?;
            if has_fault {
                writeln!(out, "  {}", fork(out, step))?;
            } else {
                out.hint(format_args!(
                    "`agentlog judge REF failed -s {session}` marks a step that went wrong"
                ));
            }
        }
        None if has_fault && standing.resume_from.is_none() => {
            let keep = if graph.live().any(|step| trust.state(step) == State::Trusted) {
                " --keep-trusted"
            } else {
                ""
            };
            writeln!(out, "\nNo step before the fault can be a boundary. To start again:")?;
            writeln!(out, "  {}", out.command(format_args!("fork --restart{keep} -s {session}")))?;
        }
        None => {}
    }
    Ok(())
}
