//! `agentlog sessions`

use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM};
use crate::error::Result;
use crate::ops::sessions::{ListedSession, note_unfiled_traces, sessions};
use crate::text::{clean, number};

/// Past this depth a fork names its parent and is indented no further.
const MAX_INDENT: usize = 8;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let list = {
        let ops = &mut context.ops();
        note_unfiled_traces(ops)?;
        sessions(ops)?
    };
    let out = &mut *context.out;
    if args.format.json {
        out.json(&list)?;
        return out.fail_with(list.failures);
    }
    if let Some(none) = &list.if_empty {
        out.note(none);
        out.hint(none.advice().unwrap_or_default());
        return Ok(());
    }
    let (rows, failures) = (list.sessions, list.failures);
    let names: Vec<_> = rows.iter().map(name).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).max(9);
    writeln!(
        out,
        "{}",
        out.paint.with(
            DIM,
            format_args!(
                "{:width$}  {:>9}  {:16}  NOTES",
                "  SESSION", "EVENTS", "LAST EVENT (UTC)"
            )
        )
    )?;
    for (row, name) in rows.iter().zip(names) {
        let name = format!("{name:width$}");
        let name = if row.current { out.paint.with(BOLD, name) } else { name };
        let last = row.summary.last_at;
        let line = format!(
            "{name}  {:>9}  {} {:.5}  {}",
            number(row.summary.events),
            last.date(),
            last.time_of_day(),
            notes(row)
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    out.fail_with(failures)
}

/// The session's id, indented under its parent, with a star if it is the current one.
fn name(row: &ListedSession) -> String {
    let branch = match row.depth.min(MAX_INDENT) {
        0 => String::new(),
        depth => format!("{}└ ", "  ".repeat(depth - 1)),
    };
    format!("{} {branch}{}", if row.current { '*' } else { ' ' }, row.summary.session_id)
}

fn notes(row: &ListedSession) -> String {
    let summary = &row.summary;
    let fork = summary.parent.as_ref().map(|parent| {
        let of = if row.depth > MAX_INDENT { format!(" of {parent}") } else { String::new() };
        format!(
            "fork{of}{}",
            summary.boundary.map_or(String::new(), |hash| format!(" at {}", hash.short()))
        )
    });
    let notes = [
        fork,
        summary.source.as_ref().map(|source| format!("from {}", source.format)),
        row.prefix.then(|| "read-only start of a session kept elsewhere".to_owned()),
        row.archive.as_ref().map(|path| format!("in {path}")),
    ];
    clean(&notes.into_iter().flatten().collect::<Vec<_>>().join(", ")).into()
}
