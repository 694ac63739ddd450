//! `agentlog archive`

use std::path::PathBuf;
use std::time::Duration;

use crate::cli::args::{JsonArg, SessionArg, parse_duration};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::governance::{OldSession, RetentionDecision};
use crate::ops::archive::{ArchiveOldRequest, ArchiveRequest, Archived, archive, archive_old};
use crate::text::{clean, counted, shell_word};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Write to this file [default: SESSION.tar.gz]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave out prompts, outputs and all other content, and the salts that would let it be guessed
    #[arg(long)]
    no_content: bool,
    /// Move every ended session whose last event is this old, such as 7d, to the store's archive
    #[arg(long, value_name = "AGE", value_parser = parse_duration, conflicts_with_all = ["session", "output"])]
    older_than: Option<Duration>,
    /// With --older-than, also move sessions that never recorded their end, as transcripts do not
    #[arg(long, requires = "older_than")]
    unended: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if let Some(age) = args.older_than {
        return run_on_old_sessions(args, age, context);
    }
    let request = ArchiveRequest {
        session: args.session.choice()?,
        path: args.output.clone(),
        without_content: args.no_content,
    };
    let archived = archive(&mut context.ops(), &request)?;
    if args.format.json { context.out.json(&archived) } else { print(context.out, &archived) }
}

fn print(out: &mut Output, archived: &Archived) -> Result<()> {
    let name = archived.path.display().to_string();
    writeln!(
        out,
        "Wrote {}: {} from {}, and {} of content",
        clean(&name),
        counted(archived.events, "event"),
        counted(archived.manifest.sessions.len(), "session"),
        counted(archived.manifest.content_present, "item")
    )?;
    writeln!(out, "Head: {}", archived.head)?;
    out.hint(format_args!(
        "send the head by another route; `agentlog verify {} --expect HEAD` then shows that this is that history",
        shell_word(&name)
    ));
    Ok(())
}

fn run_on_old_sessions(args: &Args, age: Duration, context: &mut Context<'_>) -> Result<()> {
    let request = ArchiveOldRequest {
        older_than: age,
        include_unended: args.unended,
        without_content: args.no_content,
    };
    let outcome = archive_old(&mut context.ops(), &request)?;
    let printed = match args.format.json {
        true => context.out.json(&outcome),
        false => print_old_sessions(context.out, &outcome.sessions, &request),
    };
    context.out.conclude(printed, outcome.failures)
}

fn print_old_sessions(
    out: &mut Output,
    sessions: &[OldSession],
    request: &ArchiveOldRequest,
) -> Result<()> {
    if sessions.is_empty() {
        writeln!(out, "No session is that old.")?;
    }
    for session in sessions {
        let decision = match &session.decision {
            RetentionDecision::Moved { path } => &format!("moved to {}", clean(path)),
            RetentionDecision::NotEnded => "kept: it has not ended",
            RetentionDecision::NeededByFork => "kept: a fork that stays needs it",
            RetentionDecision::InUse => "kept: it was written to meanwhile",
        };
        writeln!(out, "{}  {decision}", session.session_id)?;
    }
    if request.without_content {
        out.note("the archives hold no content, but the store still does, as other sessions may share it");
    }
    let has_moved =
        |session: &OldSession| matches!(session.decision, RetentionDecision::Moved { .. });
    if !request.without_content && sessions.iter().any(has_moved) {
        out.note("each archive has its own copy of the content, so the store has grown; `agentlog remove` frees space");
    }
    if sessions.iter().any(|session| session.decision == RetentionDecision::NotEnded) {
        out.hint("--unended also moves sessions that never recorded their end");
    }
    Ok(())
}
