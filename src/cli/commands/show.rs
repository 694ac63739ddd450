//! `agentlog show`

use crate::analysis::{outcome_text, preview};
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{DIM, Output};
use crate::error::Result;
use crate::ops::HOW_TO_KEEP;
use crate::ops::show::{ItemState, ShowRequest, ShownEvent, ShownItem, show};
use crate::ops::steps::Step;
use crate::text::{clean, counted, size};

const MAX_LINKS: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The event
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    session: SessionArg,
    /// Print content whole
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request =
        ShowRequest { session: args.session.choice()?, reference: args.reference.clone() };
    let shown = show(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    if args.format.json {
        return out.json(&shown);
    }
    print_facts(out, &shown)?;
    print_links(out, "follows", shown.upstream.iter().map(|link| link.step.clone()))?;
    print_links(out, "leads to", shown.downstream.iter())?;
    print_content(out, &shown, args.full)
}

/// Prints `lines` beside one label.
fn field(out: &mut Output, label: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let mut label = Some(label);
    for line in lines {
        writeln!(
            out,
            "{} {line}",
            out.paint.with(DIM, format_args!("{:10}", label.take().unwrap_or_default()))
        )?;
    }
    Ok(())
}

fn print_facts(out: &mut Output, shown: &ShownEvent) -> Result<()> {
    let (event, paint) = (shown.event.get(), out.paint);
    let untimed = if event.facts().untimed { " (a stand-in: the source gave no time)" } else { "" };
    let position = format!("{}@{}", event.session_id(), event.seq());
    field(out, "hash", [event.hash().to_string()])?;
    field(out, "event", [format!("{} at {position}", clean(event.type_name()))])?;
    field(out, "time", [format!("{}{untimed}", event.timestamp())])?;
    field(out, "task", event.task_id().map(|task| clean(&task).into()))?;
    if let Some(step) = shown.step() {
        let gone = match (step.is_live(), step.is_dropped()) {
            (true, _) => "",
            (_, true) => ", dropped by a fork",
            _ => ", retired by a later run",
        };
        field(out, "state", [format!("{}{gone}", paint.state(step.state(), step.state()))])?;
        let mut latest_first = shown.with_amendments().rev().map(|event| event.get().facts());
        let outcome = latest_first.find_map(|facts| Some(outcome_text(facts.outcome()?, &facts)));
        field(out, "outcome", outcome)?;
    }
    for (index, event) in shown.with_amendments().map(|event| event.get()).enumerate() {
        if index > 0 {
            field(
                out,
                "amended",
                [format!("by {} at {}", event.hash().short(), event.timestamp())],
            )?;
        }
        let members = event.data().members();
        let lines = members.map(|(key, value)| format!("{}: {}", clean(key), clean(value.text())));
        field(out, "data", lines)?;
    }
    field(out, "verdicts", shown.recorded_verdicts()?.iter().map(|verdict| paint.verdict(verdict)))
}

fn print_links(
    out: &mut Output,
    label: &str,
    steps: impl ExactSizeIterator<Item = Step>,
) -> Result<()> {
    let left_out = steps.len().saturating_sub(MAX_LINKS);
    let lines = steps.take(MAX_LINKS).map(|step| out.paint.step_with_state(&step));
    let mut lines = lines.collect::<Result<Vec<_>>>()?;
    if left_out > 0 {
        lines.push(format!("… {}", counted(left_out, "more step")));
    }
    field(out, label, lines)
}

fn print_content(out: &mut Output, shown: &ShownEvent, full: bool) -> Result<()> {
    let (mut could_be_added, mut is_shortened) = (false, false);
    for item in shown.items() {
        let ShownItem { name, summary, bytes } = item?;
        let masked = if summary.masked { ", secrets masked" } else { "" };
        let state = match summary.state {
            ItemState::Present => "present",
            ItemState::NotKept => "not kept",
            ItemState::Erased if summary.copy.is_some() => {
                "erased; this is a copy without the text"
            }
            ItemState::Erased => "erased",
            ItemState::Missing => "missing",
        };
        let heading = format!("{} ({}, {state}{masked})", clean(&name), size(summary.size));
        field(out, "content", [heading])?;
        could_be_added |= matches!(summary.state, ItemState::NotKept | ItemState::Missing);
        if let Some(bytes) = bytes {
            let (lines, is_cut) = preview::lines(&name, &bytes, full);
            is_shortened |= is_cut;
            field(out, "", lines.into_iter().map(|line| format!("┆ {line}")))?;
        }
    }
    if could_be_added {
        out.hint(format_args!("to see its content, {HOW_TO_KEEP}"));
    }
    if is_shortened {
        out.hint("long content is shortened; --full shows all of it");
    }
    Ok(())
}
