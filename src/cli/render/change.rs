//! How a step's outputs differ, in words.

use crate::analysis::ChangedStep;
use crate::cli::output::{BAD, GOOD, Output};
use crate::error::Result;
use crate::text::{clip, counted, listed, number};
use crate::value::DataChange;

const MAX_NAMES: usize = 8;

/// Each way in which the data differs, as a short phrase.
fn phrases(change: &DataChange) -> Vec<String> {
    let (row, member) = match change.kind.as_str() {
        "table" => ("row", "column"),
        "text" => ("line", ""),
        _ => ("item", "key"),
    };
    let mut phrases = Vec::new();
    phrases.extend(change.kind.contains('→').then(|| change.kind.clone()));
    if let Some([before, after]) = change.rows.filter(|[before, after]| before != after) {
        phrases.push(format!("{} → {}", number(before as u64), counted(after, row)));
    }
    let has_same_members =
        change.changed.is_empty() && change.added.is_empty() && change.removed.is_empty();
    match change.rows_removed.zip(change.rows_added) {
        Some((0, 0)) if has_same_members => {
            phrases.push(format!("the same {row}s, in another order or form"))
        }
        Some((gone, new)) if change.changed.is_empty() && gone + new > 0 => {
            phrases.push(format!("{} gone, {} new", counted(gone, row), number(new as u64)));
        }
        _ => {}
    }
    let changed = change.changed.iter().map(|column| match column.rows {
        Some(0) => format!("{} (type)", column.name),
        Some(rows) => format!("{} ({})", column.name, counted(rows, row)),
        None => column.name.clone(),
    });
    let changed = changed.collect();
    for (verb, list) in
        [("added", &change.added), ("removed", &change.removed), ("changed", &changed)]
    {
        let plural = if list.len() > 1 { "s" } else { "" };
        phrases.extend(
            (!list.is_empty())
                .then(|| format!("{member}{plural} {verb}: {}", listed(list.iter(), MAX_NAMES))),
        );
    }
    phrases
}

/// Prints a line for each output that differs, and below it both sides, where they are short enough
/// to help.
pub(in crate::cli) fn print(out: &mut Output, step: &ChangedStep, indent: &str) -> Result<()> {
    if !step.changed_inputs.is_empty() {
        writeln!(
            out,
            "{indent}its inputs differ: {}",
            listed(step.changed_inputs.iter(), MAX_NAMES)
        )?;
    }
    for difference in step.differences.iter().take(MAX_NAMES) {
        let is_table = difference.data.as_ref().is_some_and(|data| data.kind == "table");
        let sides = [("-", BAD, &difference.before), ("+", GOOD, &difference.after)];
        let is_shown = !is_table && difference.before != difference.after;
        let is_one_line =
            difference.data.as_ref().is_some_and(|data| data.rows == Some([1, 1]) && is_shown);
        let summary = difference
            .data
            .iter()
            .filter(|_| !is_one_line)
            .flat_map(phrases)
            .collect::<Vec<_>>()
            .join("; ");
        let summary =
            if summary.is_empty() { " differs".to_owned() } else { format!(": {summary}") };
        writeln!(out, "{indent}{}{summary}", clip(&difference.output, 100))?;
        for (sign, style, text) in sides.into_iter().filter(|_| is_shown) {
            if let Some(text) = text {
                writeln!(
                    out,
                    "{indent}  {}",
                    out.paint.with(style, format_args!("{sign} {}", clip(text, 160)))
                )?;
            }
        }
    }
    Ok(())
}
