//! `agentlog status`

use crate::analysis::UNSEEN_USES;
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{BOLD, Output};
use crate::cli::render::spread::print_spread;
use crate::error::Result;
use crate::fold::Reach;
use crate::ops::status::{Listing, Status, StatusRequest, status};
use crate::ops::steps::Step;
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
    let request = StatusRequest {
        session: args.session.choice()?,
        listing: args.steps.then_some(if args.all { Listing::All } else { Listing::Live }),
        require_trusted: args.require_trusted.clone(),
    };
    let (status, remarks) = context.call_holding_remarks(|ops| status(ops, &request))?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&status) } else { print(out, &status) };
    remarks.pass_on(out);
    out.conclude(printed, status.gate_failure)
}

fn print(out: &mut Output, status: &Status) -> Result<()> {
    print_heading(out, status)?;
    for step in status.steps.iter().flat_map(|listed| listed.steps.iter()) {
        let state = out.paint.state(step.state(), format_args!("{:11}", step.state()));
        let seen = if step.reach() == Some(Reach::Seen) { " (no sign of use)" } else { "" };
        let gone = if step.is_live() { "" } else { " (no longer live)" };
        writeln!(
            out,
            "  {}  {state}  {}{seen}{gone}",
            out.paint.hash(step.hash()),
            clip(step.name(), 80)
        )?;
    }
    print_causes(out, status)?;
    print_way_on(out, status)?;
    let lead = if status.has_fault_in_agents_run()? {
        "Or fix the cause, and continue from all that nobody distrusts:"
    } else if status.root_causes.is_empty() && status.ends_in_failed_agents_run()? {
        "To continue from the failure, with nothing paid or done twice:"
    } else {
        return Ok(());
    };
    let command = out.command(format_args!("run --continue -s {}", status.session_id));
    writeln!(out, "\n{lead}\n  {command}")
}

fn print_heading(out: &mut Output, status: &Status) -> Result<()> {
    let origin = status.fork().map_or(String::new(), |fork| {
        let at = fork.boundary.map_or(String::new(), |hash| format!(" at {}", hash.short()));
        format!(", a {}fork of {}{at}", if fork.forced { "forced " } else { "" }, fork.parent)
    });
    writeln!(out, "Session {}{origin}", out.paint.with(BOLD, &status.session_id))?;
    let counts = status.counts.iter().filter(|(_, count)| *count > 0);
    let total = counted(counts.clone().map(|(_, count)| count).sum::<u64>(), "live step");
    let each: Vec<_> = counts
        .map(|(state, count)| out.paint.state(state, format_args!("{} {state}", number(count))))
        .collect();
    writeln!(out, "{total}{}{}", if each.is_empty() { "" } else { ": " }, each.join(", "))
}

fn print_causes(out: &mut Output, status: &Status) -> Result<()> {
    let paint = out.paint;
    for spread in &status.spread {
        let root = spread.fault();
        writeln!(out, "\nRoot cause: {}", paint.step(&root)?)?;
        if let Some(verdict) = root.covering_verdict()? {
            writeln!(out, "  It was {}", paint.verdict(&verdict))?;
        }
        print_spread(out, spread)?;
        let places = spread.affected_places()?;
        if !places.is_empty() {
            writeln!(out, "  Among what it, or work that rests on it, changed:")?;
            out.list("    ", places.iter(), MAX_LISTED, |name| Ok(clip(name, 200)))?;
        }
        if spread.found.seen > 0 && !spread.found.contained {
            let (short, verdict, session) = (root.hash().short(), root.state(), &status.session_id);
            writeln!(out, "  {UNSEEN_USES}")?;
            writeln!(
                out,
                "  Look over those steps with --steps. If it did not spread to them, say so:"
            )?;
            let judge = format!("judge {short} {verdict} --contained -s {session}");
            writeln!(out, "    {}", out.command(judge))?;
        }
    }
    if let Some(more @ 1..) = status.root_causes.len().checked_sub(status.spread.len()) {
        writeln!(out, "\n… and {}; --json lists them all.", counted(more, "more root cause"))?;
    }
    if status.root_causes.is_empty() {
        writeln!(out, "\nNo live step has a verdict of failed or suspect.")?;
        let heading = "These reported a failure, and have no verdict yet:";
        let failures = status.unjudged_failures();
        out.section(heading, failures.iter(), MAX_LISTED, |step| paint.step(&step))?;
        if let Some(origin) = status.origin_of_last_failure() {
            writeln!(out, "\nThe work ends in a failure, at {}", paint.step(&origin)?)?;
        }
    }
    let heading = "Permission for these was refused:";
    out.section(heading, status.refusals().iter(), MAX_LISTED, |step| paint.step(&step))
}

/// The command that forks at `boundary`, or with none restarts, and loses no trusted step.
fn fork_command(out: &Output, status: &Status, boundary: Option<&Step>) -> String {
    let at = boundary.map_or("--restart".to_owned(), |step| step.hash().short());
    let keep = if status.has_trusted_after(boundary) { " --keep-trusted" } else { "" };
    out.command(format_args!("fork {at}{keep} -s {}", status.session_id))
}

fn print_way_on(out: &mut Output, status: &Status) -> Result<()> {
    let has_fault = !status.root_causes.is_empty();
    if let Some(boundary) = &status.resume_from {
        let label = if has_fault { "Fork from" } else { "Last trusted step" };
        writeln!(out, "\n{label}: {}", out.paint.step(boundary)?)?;
        writeln!(out, "  {}", fork_command(out, status, Some(boundary)))?;
    }
    match &status.boundary_candidate {
        Some(step) if has_fault || status.resume_from.is_none() => {
            print_candidate(out, status, step)
        }
        None if has_fault && status.resume_from.is_none() => {
            writeln!(out, "\nNo step before the fault is fit to be a boundary. To start again:")?;
            writeln!(out, "  {}", fork_command(out, status, None))
        }
        _ => Ok(()),
    }
}

/// Offers `step` as the boundary that one verdict would make.
fn print_candidate(out: &mut Output, status: &Status, step: &Step) -> Result<()> {
    let (session, has_fault) = (&status.session_id, !status.root_causes.is_empty());
    let lead = match (&status.resume_from, has_fault) {
        (Some(_), _) => {
            "A later boundary would keep more. The last step before the fault that could be one is"
        }
        (None, true) => {
            "There is no trusted boundary before the fault. The last step that could be one is"
        }
        (None, false) => "There is no trusted boundary yet. The last step that could be one is",
    };
    writeln!(out, "\n{lead}\n  {}", out.paint.step(step)?)?;
    if status.asked_for_root_cause(step) {
        writeln!(
            out,
            "That reply asked for the bad call. If asking was the mistake, judge it failed too."
        )?;
    }
    let and_fork = if has_fault { " and fork there" } else { "" };
    writeln!(out, "If it and all that led to it are right, trust them{and_fork}:")?;
    let judge = format!("judge {} trusted --upstream -s {session}", step.hash().short());
    writeln!(out, "  {}", out.command(judge))?;
    if has_fault {
        return writeln!(out, "  {}", fork_command(out, status, Some(step)));
    }
    out.hint(format_args!("`agentlog judge REF failed -s {session}` marks a step that went wrong"));
    Ok(())
}
