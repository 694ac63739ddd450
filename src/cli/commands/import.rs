//! `agentlog import`

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;

use crate::cli::args::JsonArg;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::ops::import::{
    DiscoverySummary, ImportReport, ImportRequest, ImportSource, ImportWatch, ImportedSession,
    import,
};
use crate::text::{clean, counted, number};

const MAX_PRINTED_WARNINGS: usize = 20;
const MAX_PRINTED_TYPES: usize = 5;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").args(["paths", "discover"]).required(true))]
pub(in crate::cli) struct Args {
    /// Files, or folders to search
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Find this project's transcripts wherever each known agent keeps them
    #[arg(long)]
    discover: bool,
    /// With --discover, find those of all your projects
    #[arg(long, conflicts_with = "paths")]
    all: bool,
    /// Keep importing as the transcripts grow, until stopped
    #[arg(long)]
    watch: bool,
    /// Keep prompts, arguments and outputs, with secrets masked; this also fills in an earlier import
    #[arg(long)]
    content: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let source = match (args.discover, args.all) {
        (true, true) => ImportSource::User,
        (true, false) => ImportSource::Project,
        (false, _) => ImportSource::Paths(args.paths.clone()),
    };
    let request = ImportRequest { source, keep_content: args.content };
    if args.watch {
        return watch(args, &request, context);
    }
    let report = import(&mut context.ops(), &request)?;
    let printed = print_report(args, context.out, &report);
    context.out.conclude(printed, report.failures)
}

/// Prints what the first search finds, and from then on only what is new.
fn watch(args: &Args, request: &ImportRequest, context: &mut Context<'_>) -> Result<()> {
    let mut watch = ImportWatch::default();
    // A file is read from its start whenever it grows, and gives the same remarks again.
    let mut remarks = HashSet::new();
    let mut is_first = true;
    loop {
        let mut report = match is_first {
            true => watch.next(&mut context.ops(), request)?,
            false => watch.next(&mut context.ops_for_programs(), request)?,
        };
        let out = &mut *context.out;
        report.failures.retain(|failure| remarks.insert(failure.to_string()));
        report.failures.iter().for_each(|failure| out.error(failure));
        let count = report.warnings.len();
        report.warnings.retain(|warning| remarks.insert(format!("{warning:?}")));
        report.warning_count -= (count - report.warnings.len()) as u64;
        if std::mem::take(&mut is_first) {
            print_report(args, out, &report)?;
            out.note("watching for more; Ctrl-C stops");
        } else {
            report.sessions.retain(ImportedSession::has_gained);
            print_warnings(out, &report);
            match args.format.json {
                true if report.sessions.is_empty() && report.warnings.is_empty() => {}
                true => out.json(&report)?,
                false => {
                    report.sessions.iter().try_for_each(|session| print_session(out, session))?
                }
            }
        }
        out.flush()?;
    }
}

fn print_report(args: &Args, out: &mut Output, report: &ImportReport) -> Result<()> {
    print_warnings(out, report);
    if args.format.json {
        return out.json(report);
    }
    match &report.discovered {
        Some(found) => print_discovered(out, found, &report.sessions)?,
        None => report.sessions.iter().try_for_each(|session| print_session(out, session))?,
    }
    print_notes(out, report);
    Ok(())
}

/// Prints a line for each agent that was found, and says what was left out.
fn print_discovered(
    out: &mut Output,
    found: &DiscoverySummary,
    sessions: &[ImportedSession],
) -> Result<()> {
    let width = found.agents.iter().map(|agent| agent.format.len()).max().unwrap_or(0);
    for agent in &found.agents {
        let gained = sessions.iter().filter(|it| it.format == agent.format && it.has_gained());
        let (new, grown): (Vec<_>, Vec<_>) = gained.partition(|session| session.created);
        let counts = [
            (new.len() as u64, "new"),
            (grown.len() as u64, "added to"),
            (agent.failed, "not imported"),
        ];
        let news = counts.iter().filter(|(count, _)| *count > 0);
        let news: Vec<_> = news.map(|(count, what)| format!("{} {what}", number(*count))).collect();
        let news = if news.is_empty() { "nothing new".to_owned() } else { news.join(", ") };
        let mut place =
            agent.locations.first().map(|first| clean(first).into_owned()).unwrap_or_default();
        if let more @ 1.. = agent.locations.len().saturating_sub(1) {
            place += &format!(" and {}", counted(more, "more place"));
        }
        let count = counted(agent.sessions, "session");
        writeln!(out, "{:width$}  {count} in {place}: {news}", agent.format)?;
    }
    match &found.project {
        Some(project) if found.agents.is_empty() => {
            out.note(format_args!("found no session that began in {project}"));
        }
        None if found.agents.is_empty() => out.note("found no session of any known agent"),
        _ => {}
    }
    for (count, which) in [
        (found.in_other_projects, "of other projects; --all imports those too"),
        (found.in_unknown_projects, "of no known project; --all imports those too"),
        (found.removed, "removed from this store; to bring one back, name its file"),
    ] {
        if count > 0 {
            out.note(format_args!("left out {} {which}", counted(count, "session")));
        }
    }
    Ok(())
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

fn print_session(out: &mut Output, session: &ImportedSession) -> Result<()> {
    writeln!(out, "{}  {}  {}", session.session_id, session.format, summary(session))
}

/// Says what was passed over or not kept, and what to do next.
fn print_notes(out: &mut Output, report: &ImportReport) {
    if let Some(first) = report.skipped_files.first() {
        out.note(format_args!(
            "passed over {} in no known format, such as {}; --json lists them",
            counted(report.skipped_files.len(), "file"),
            first.display()
        ));
    }
    for listed in &report.unsupported {
        let Some(first) = listed.files.first() else { continue };
        out.note(format_args!(
            "passed over {}, such as {}: {} is not supported{}",
            counted(listed.files.len(), "file"),
            first.display(),
            listed.format.name,
            listed.format.hint.map_or(String::new(), |hint| format!("; {hint}")),
        ));
    }
    print_unknown_records(out, report);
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
        _ if report.discovered.is_some() => out.hint("`agentlog sessions` lists them"),
        _ => out.hint("`agentlog replay -s SESSION` shows what happened in one"),
    }
}

/// Says how many records were not understood, and names the commonest of their types.
fn print_unknown_records(out: &mut Output, report: &ImportReport) {
    let mut types: Vec<_> = report.unknown_records.iter().collect();
    types.sort_by_key(|(_, count)| Reverse(**count));
    let named = types.iter().take(MAX_PRINTED_TYPES);
    let mut list: Vec<_> =
        named.map(|(name, count)| format!("{} ({count})", clean(name))).collect();
    if let more @ 1.. = types.len().saturating_sub(MAX_PRINTED_TYPES) {
        list.push(format!("and {}", counted(more, "more type")));
    }
    if let total @ 1.. = report.unknown_records.values().sum::<u64>() {
        let records = counted(total, "record");
        out.note(format_args!("kept {records} of unknown type: {}", list.join(", ")));
    }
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
