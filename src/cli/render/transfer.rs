//! What a push or a pull did.

use crate::cli::args::JsonArg;
use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::transfer::{TransferChange, TransferReport};
use crate::text::counted;

const MAX_LISTED: usize = 50;

/// Which way a transfer went.
#[derive(Clone, Copy)]
pub(in crate::cli) enum Direction {
    Push,
    Pull,
}

/// Prints the report with its warnings, and fails if any session could not be transferred.
pub(in crate::cli) fn print(
    out: &mut Output,
    report: TransferReport,
    direction: Direction,
    format: &JsonArg,
) -> Result<()> {
    for warning in &report.warnings {
        out.warn(warning);
    }
    let printed = if format.json { out.json(&report) } else { print_text(out, &report, direction) };
    out.conclude(printed, report.failures)
}

fn print_text(out: &mut Output, report: &TransferReport, direction: Direction) -> Result<()> {
    let (verb, receiver_is_ahead) = match direction {
        Direction::Push => ("sent", "the remote has more; pull it"),
        Direction::Pull => ("received", "this store has more; push it"),
    };
    let (unchanged, changed): (Vec<_>, Vec<_>) =
        report.sessions.iter().partition(|session| session.change == TransferChange::Unchanged);
    out.list("", changed.into_iter(), MAX_LISTED, |session| {
        let events = counted(session.new_events, "event");
        let change = match session.change {
            TransferChange::Created => &format!("new: {events} {verb}"),
            TransferChange::Extended | TransferChange::Unchanged => &format!("{events} {verb}"),
            TransferChange::Ahead => receiver_is_ahead,
            TransferChange::Diverged => "diverged",
        };
        Ok(format!("{}  {change}", session.session_id))
    })?;
    if !unchanged.is_empty() {
        writeln!(out, "Up to date: {}", counted(unchanged.len(), "session"))?;
    }
    if report.content_items > 0 {
        writeln!(out, "Content {verb}: {}", counted(report.content_items, "item"))?;
    }
    if report.content_erased > 0 {
        writeln!(out, "Content erased: {}", counted(report.content_erased, "item"))?;
    }
    Ok(())
}
