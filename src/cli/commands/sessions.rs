use std::io::Write;

use serde::Serialize;

use crate::cli::output::{BOLD, DIM};
use crate::cli::render::text::{clean, number};
use crate::cli::{Context, JsonArg};
use crate::error::Result;
use crate::store::{Residence, Store, Summary};

/// Past this depth a fork names its parent and is indented no further.
const MAX_INDENT: usize = 8;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    format: JsonArg,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    depth: usize,
    current: bool,
    /// Only the start of a session from another store.
    prefix: bool,
    archive: Option<String>,
}

pub(super) fn run(args: &Args, Context { store, out }: &mut Context<'_>) -> Result<()> {
    let (mut summaries, failures) = store.summaries()?;
    summaries.sort_by_key(|summary| summary.first_at);
    let current = store.current()?;
    let mut rows = Vec::new();
    for (depth, summary) in Store::fork_trees(&summaries).into_iter().flatten() {
        let residence = store.require(&summary.session_id)?;
        let archive = match &residence {
            Residence::Archived(path) => {
                Some(path.strip_prefix(store.root()).unwrap_or(path).display().to_string())
            }
            _ => None,
        };
        let current = current.as_ref() == Some(&summary.session_id);
        rows.push(Row { summary, depth, current, prefix: residence == Residence::Prefix, archive });
    }
    if args.format.json {
        out.json(&serde_json::json!({ "sessions": rows }))?;
        return out.fail_with(failures);
    }
    if rows.is_empty() && failures.is_empty() {
        let none = store.no_sessions();
        out.note(&none);
        out.hint(none.advice().unwrap_or_default());
        return Ok(());
    }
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

fn name(row: &Row<'_>) -> String {
    let branch = match row.depth.min(MAX_INDENT) {
        0 => String::new(),
        depth => format!("{}└ ", "  ".repeat(depth - 1)),
    };
    format!("{} {branch}{}", if row.current { '*' } else { ' ' }, row.summary.session_id)
}

fn notes(row: &Row<'_>) -> String {
    let summary = row.summary;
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
