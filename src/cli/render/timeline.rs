//! The rows that `replay` prints: one for each event, with its content below it.

use super::steps::state_word;
use crate::cli::output::{BAD, BOLD, DIM, GOOD, Output, Paint};
use crate::error::Result;
use crate::event::Outcome;
use crate::ops::replay::{HOW_TO_KEEP, Liveness, Omissions, PreviewBody, RowOutcome, TimelineRow};
use crate::text::{clip, counted, size};

const STATE_WIDTH: usize = 11;
/// The width of the hash, time and state columns, with the gaps after them.
const MARGIN: usize = 12 + 2 + 8 + 2 + STATE_WIDTH + 2;
/// Rows that are nested deeper than this are indented no further.
const MAX_DEPTH: usize = 8;

/// Prints a row, under its date if it starts a day.
pub(in crate::cli) fn print_row(out: &mut Output, row: &TimelineRow<'_>) -> Result<()> {
    let paint = out.paint;
    if let Some(time) = row.timestamp.filter(|_| row.starts_day) {
        writeln!(out, "{}", paint.with(BOLD, format_args!("{} (UTC)", time.date())))?;
    }
    let time = row.timestamp.as_ref().map_or("--:--:--", |time| time.time_of_day());
    let state = match row.step {
        Some(step) => {
            let word = state_word(step.is_statement, step.state);
            paint.state(step.state, format_args!("{word:STATE_WIDTH$}"))
        }
        None => " ".repeat(STATE_WIDTH),
    };
    let indent = paint.with(DIM, "│ ".repeat(row.depth.min(MAX_DEPTH)));
    writeln!(out, "{}  {time}  {state}  {indent}{}", paint.hash(row.hash), headline(paint, row))?;

    let rule = paint.with(DIM, '┆');
    for preview in &row.content.previews {
        let mut label = preview.label.as_str();
        // Only the first line stands under the label.
        let mut print_line = |line: &str| {
            let label = std::mem::take(&mut label);
            let padding = " ".repeat((MARGIN - 1).saturating_sub(label.chars().count()));
            let label = paint.with(DIM, padding + label);
            writeln!(out, "{label} {indent}{rule} {line}")
        };
        match &preview.body {
            PreviewBody::Lines(lines) => lines.iter().try_for_each(|line| print_line(line))?,
            PreviewBody::Erased => print_line(&paint.with(DIM, "erased"))?,
            PreviewBody::Missing => print_line(&paint.with(BAD, "missing or corrupt"))?,
        }
    }
    Ok(())
}

/// A row's agent, title, outcome and details, on one line.
fn headline(paint: Paint, row: &TimelineRow<'_>) -> String {
    let mut line = match row.agent {
        "" => String::new(),
        agent => paint.with(DIM, format_args!("[{}] ", clip(agent, 24))),
    };
    match row.step {
        Some(_) => line += &paint.with(BOLD, &row.title),
        None => line += &row.title,
    }
    let mut add = |phrase: &str| line.extend([" · ", phrase]);
    match &row.outcome {
        Some(RowOutcome::Known { outcome, text }) => match outcome {
            Outcome::Succeeded => add(&paint.with(GOOD, text)),
            Outcome::Failed => add(&paint.with(BAD, text)),
            Outcome::Other => add(text),
        },
        Some(RowOutcome::Unrecorded) => add(&paint.with(DIM, "no outcome recorded")),
        None => {}
    }
    match row.step.map(|step| step.liveness) {
        Some(Liveness::DroppedByFork) => add("dropped by a fork"),
        Some(Liveness::RetiredByLaterRun) => add("retired by a later run"),
        Some(Liveness::Live) | None => {}
    }
    for detail in &row.details {
        add(&paint.with(DIM, detail));
    }
    if let Some(count) = row.content.erased_items {
        add(&counted(count, "item"));
    }
    if !row.content.not_kept.is_empty() {
        let items = row.content.not_kept.iter();
        let items: Vec<_> =
            items.map(|item| format!("{} {}", item.label, size(item.size))).collect();
        line += &paint.with(DIM, format_args!(" · not kept: {}", items.join(", ")));
    }
    line
}

/// Says what the rows did not show, and how to see it.
pub(in crate::cli) fn print_omissions(out: &mut Output, omissions: &Omissions) -> Result<()> {
    if omissions.not_kept > 0 {
        let count = counted(omissions.not_kept, "item");
        writeln!(out, "\nContent was not kept ({count}). To see it, {HOW_TO_KEEP}.")?;
    }
    if omissions.shortened {
        out.hint(
            "long content is shortened; --full shows all of it, and `agentlog cat REF NAME` one item",
        );
    }
    Ok(())
}
