//! `agentlog sessions`

use crate::cli::args::{JsonArg, ScopeArgs};
use crate::cli::context::Context;
use crate::cli::output::{BOLD, DIM, Output};
use crate::error::{Error, Result};
use crate::ops::sessions::{ListedSession, SessionsRequest, note_unfiled_traces, sessions};
use crate::text::paths::last_part;
use crate::text::{clean, clip, counted};

/// Past this depth a fork names its parent and is indented no further.
const MAX_INDENT: usize = 8;

#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.help("Only this session [default: the whole store]")))]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Only sessions whose title holds this text
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Only sessions that cost at least this many dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    min_cost: Option<f64>,
}

fn parse_dollars(text: &str) -> Result<f64> {
    let amount =
        text.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite());
    amount.ok_or_else(|| Error::usage("write an amount such as 2.50"))
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = SessionsRequest {
        latest: None,
        filter: args.scope.filter()?,
        title: args.title.clone(),
        min_cost: args.min_cost,
    };
    let list = {
        let ops = &mut context.ops();
        note_unfiled_traces(ops)?;
        sessions(ops, &request)?
    };
    let out = &mut *context.out;
    if let Some(none) = &list.if_empty {
        out.note(none);
        out.hint(none.advice().unwrap_or_default());
    } else if list.sessions.is_empty() {
        out.note("no session matches");
    }
    let printed = if args.format.json { out.json(&list) } else { print(out, &list.sessions) };
    out.conclude(printed, list.failures)
}

fn print(out: &mut Output, rows: &[ListedSession]) -> Result<()> {
    let paint = out.paint;
    for (depth, row) in in_order_of_work(rows) {
        let indent = "  ".repeat(depth.min(MAX_INDENT));
        let line_to_parent = indent.get(2..).map_or(String::new(), |rest| format!("{rest}└ "));
        let name = paint.with(BOLD, &row.summary.session_id);
        let title = row
            .description
            .title
            .as_ref()
            .map_or(String::new(), |it| format!("  {}", clip(it, 80)));
        writeln!(out, "{} {line_to_parent}{name}{title}", if row.current { '*' } else { ' ' })?;
        writeln!(out, "    {indent}{}", paint.with(DIM, details(row, depth)))?;
    }
    Ok(())
}

/// The rows by the time of their work, which for an import is not when their log began.
///
/// Each comes with its depth under the rows that are listed, and a fork stays under its parent.
fn in_order_of_work(rows: &[ListedSession]) -> Vec<(usize, &ListedSession)> {
    let (mut trees, mut ancestors) = (Vec::<Vec<_>>::new(), Vec::new());
    for row in rows {
        let parent = ancestors.iter().position(|id| Some(*id) == row.summary.parent.as_ref());
        ancestors.truncate(parent.map_or(0, |position| position + 1));
        match trees.last_mut().filter(|_| parent.is_some()) {
            Some(tree) => tree.push((ancestors.len(), row)),
            None => trees.push(vec![(0, row)]),
        }
        ancestors.push(&row.summary.session_id);
    }
    trees.sort_by_key(|tree| {
        tree.first().map(|(_, root)| root.description.started_at.unwrap_or(root.summary.first_at))
    });
    trees.concat()
}

/// A row's second line: its dates, client, project, branch, cost and size, and how it is stored.
fn details(row: &ListedSession, depth: usize) -> String {
    let (summary, description) = (&row.summary, &row.description);
    let fork = summary.parent.as_ref().map(|parent| {
        let is_under_it = (1..=MAX_INDENT).contains(&depth);
        let of = if is_under_it { String::new() } else { format!(" of {parent}") };
        let at = summary.boundary.map_or(String::new(), |hash| format!(" at {}", hash.short()));
        format!("fork{of}{at}")
    });
    let details = [
        Some(dates(row)),
        description.client.clone(),
        description.project.as_deref().map(|path| format!("in {}", end_of_path(path))),
        description.branch.as_ref().map(|branch| format!("on {}", clip(branch, 40))),
        row.cost.filter(|cost| cost.calls > 0).map(|cost| cost.short_text()),
        Some(counted(summary.events, "event")),
        fork,
        row.prefix.then(|| "read-only start of a session kept elsewhere".to_owned()),
        row.archive.as_ref().map(|path| format!("moved to {path}")),
    ];
    clean(&details.into_iter().flatten().collect::<Vec<_>>().join(", ")).into()
}

/// When its work began and ended, in UTC, or else when it was recorded.
fn dates(row: &ListedSession) -> String {
    let Some(first) = row.description.started_at else {
        return format!("recorded {}", row.summary.first_at.date());
    };
    let last = row.description.ended_at.unwrap_or(first);
    match first.date() == last.date() {
        true => format!("{} UTC", first.to_the_minute()),
        false => format!("{} to {}", first.date(), last.date()),
    }
}

/// As many of the last folders of `path` as fit in a row. The very last says little if it is a worktree's.
fn end_of_path(path: &str) -> String {
    const WIDTH: usize = 30;
    let starts = [0].into_iter().chain(path.match_indices(['/', '\\']).map(|(at, _)| at + 1));
    match starts.map(|start| &path[start..]).find(|end| end.chars().count() <= WIDTH) {
        Some(end) if end == path => end.to_owned(),
        Some(end) if !end.is_empty() => format!("…/{end}"),
        _ => clip(last_part(path), WIDTH),
    }
}
