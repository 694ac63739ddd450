use std::path::PathBuf;

use crate::cli::meter::Meter;
use crate::cli::{Context, JsonArg};
use crate::error::Result;
use crate::import::hook::record_lost;
use crate::import::{Imported, Progress, import};
use crate::text::counted;

const MAX_WARNINGS: usize = 20;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// Files, or folders to search
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Keep prompts, arguments and outputs, with secrets masked; this also fills in an earlier import
    #[arg(long)]
    content: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    let mut meter = Meter::new();
    let report = import(store, &args.paths, args.content, &mut |progress| match progress {
        Progress::Searching(files) => meter.show("looking at files", files, None),
        Progress::Importing { done, of } => meter.show("importing files", done, Some(of)),
    });
    drop(meter);
    let report = report?;
    record_lost(store)?;
    for problem in report.problems.iter().take(MAX_WARNINGS) {
        let line = problem.line.map_or(String::new(), |line| format!(" line {line}:"));
        out.warn(format_args!("{}:{line} {}", problem.file, problem.message));
    }
    if let Some(more @ 1..) = report.problem_count.checked_sub(MAX_WARNINGS as u64) {
        out.warn(format_args!(
            "{} like these; --json lists the first 1,000",
            counted(more, "more warning")
        ));
    }
    if args.format.json {
        out.json(&report)?;
        return out.fail_with(report.failures);
    }
    for imported in &report.sessions {
        writeln!(out, "{}  {}  {}", imported.session_id, imported.format, summary(imported))?;
    }
    if let [first, ..] = &report.skipped[..] {
        let count = counted(report.skipped.len(), "file");
        out.note(format_args!(
            "passed over {count} in no known format, such as {first}; --json lists them"
        ));
    }
    if report.sessions.iter().any(|imported| imported.new_events > 0) && !report.content_kept {
        out.note(
            "prompts, arguments and outputs were not kept; import again with --content to add them",
        );
    }
    match &report.sessions[..] {
        [] => {}
        [only] => {
            out.hint(format_args!("`agentlog replay -s {}` shows what happened", only.session_id))
        }
        _ => out.hint("`agentlog replay -s SESSION` shows what happened in one"),
    }
    out.fail_with(report.failures)
}

fn summary(imported: &Imported) -> String {
    let added = format!(
        "{} in {}",
        counted(imported.new_steps, "step"),
        counted(imported.new_events, "event")
    );
    let events = match &imported.parent {
        Some(parent) => format!("new fork of {parent}: {added}"),
        None if imported.created => format!("new session: {added}"),
        None if imported.new_events > 0 => format!("added {added}"),
        None => "no new events".to_owned(),
    };
    match imported.content_added {
        0 => events,
        count => format!("{events}; filled in {} of content", counted(count, "item")),
    }
}
