//! `agentlog import`

use std::path::PathBuf;

use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::import::{ImportReport, ImportRequest, ImportedSession, import};
use crate::text::counted;

const MAX_PRINTED_WARNINGS: usize = 20;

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

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = ImportRequest { paths: args.paths.clone(), keep_content: args.content };
    let report = import(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    print_warnings(out, &report);
    if args.format.json {
        out.json(&report)?;
    } else {
        print_sessions(out, &report)?;
    }
    out.fail_with(report.failures)
}

fn print_warnings(out: &mut Output, report: &ImportReport) {
    for warning in report.warnings.iter().take(MAX_PRINTED_WARNINGS) {
        let line = warning.line.map_or(String::new(), |line| format!(" line {line}:"));
        out.warn(format_args!("{}:{line} {}", warning.file.display(), warning.message));
    }
    if let Some(more @ 1..) = report.warning_count.checked_sub(MAX_PRINTED_WARNINGS as u64) {
        let more = counted(more, "more warning");
        out.warn(format_args!("{more} like these; --json lists the first 1,000"));
    }
}

fn print_sessions(out: &mut Output, report: &ImportReport) -> Result<()> {
    for session in &report.sessions {
        writeln!(out, "{}  {}  {}", session.session_id, session.format, summary(session))?;
    }
    if let Some(first) = report.skipped_files.first() {
        out.note(format_args!(
            "passed over {} in no known format, such as {}; --json lists them",
            counted(report.skipped_files.len(), "file"),
            first.display()
        ));
    }
    if report.sessions.iter().any(|session| session.new_events > 0) && !report.content_kept {
        out.note(
            "prompts, arguments and outputs were not kept; import again with --content to add them",
        );
    }
    match &report.sessions[..] {
        [] => {}
        [only] => {
            out.hint(format_args!("`agentlog replay -s {}` shows what happened", only.session_id));
        }
        _ => out.hint("`agentlog replay -s SESSION` shows what happened in one"),
    }
    Ok(())
}

/// What a session gained, in a few words.
fn summary(session: &ImportedSession) -> String {
    let steps = counted(session.new_steps, "step");
    let added = format!("{steps} in {}", counted(session.new_events, "event"));
    let events = match &session.parent {
        Some(parent) => format!("new fork of {parent}: {added}"),
        None if session.created => format!("new session: {added}"),
        None if session.new_events > 0 => format!("added {added}"),
        None => "no new events".to_owned(),
    };
    match session.content_added {
        0 => events,
        count => format!("{events}; filled in {} of content", counted(count, "item")),
    }
}
