//! `agentlog remove`

use std::time::Duration;

use crate::cli::args::{JsonArg, parse_duration};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::remove::{
    RemovalRecord, RemovalScope, RemoveRequest, Removed, SessionsToRemove, removals, remove,
};
use crate::text::{clean, counted, size};

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(in crate::cli) struct Args {
    /// Remove this session
    #[arg(short, long, value_name = "SESSION", group = "what")]
    session: Option<SessionId>,
    /// Remove every session in which nothing was recorded for this long, such as 180d, unless it has to stay
    #[arg(long, value_name = "AGE", group = "what", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// List the sessions that were removed, with who did it and why
    #[arg(long, group = "what", conflicts_with_all = ["by", "reason", "dry_run", "force"])]
    list: bool,
    /// With -s, remove its forks too
    #[arg(long, conflicts_with_all = ["older_than", "list"])]
    with_forks: bool,
    /// Remove a damaged session too, although its damage could hide a legal hold
    #[arg(long)]
    force: bool,
    /// Who removes
    #[arg(long, value_name = "NAME", required_unless_present_any = ["dry_run", "list"])]
    by: Option<String>,
    /// Why; it is kept for good, so it must hold no personal data
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["dry_run", "list"])]
    reason: Option<String>,
    /// Show what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: JsonArg,
}

impl Args {
    fn request(&self) -> Result<RemoveRequest> {
        let sessions = match (self.session.clone(), self.older_than) {
            (Some(session), _) => SessionsToRemove::Named { session, with_forks: self.with_forks },
            (None, Some(age)) => SessionsToRemove::OlderThan(age),
            (None, None) => return Err(Error::usage("give -s or --older-than")),
        };
        Ok(RemoveRequest {
            scope: RemovalScope { sessions, even_if_damaged: self.force },
            by_and_reason: self.by.clone().zip(self.reason.clone()).filter(|_| !self.dry_run),
        })
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.list {
        let records = removals(&mut context.ops())?;
        let out = &mut *context.out;
        return match args.format.json {
            true => out.json(&serde_json::json!({ "removals": records })),
            false => print_records(out, &records),
        };
    }
    let removed = remove(&mut context.ops(), &args.request()?)?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&removed) } else { print(out, &removed) };
    out.conclude(printed, removed.refusal)
}

fn print(out: &mut Output, answer: &Removed) -> Result<()> {
    let plan = &answer.plan;
    if !plan.sessions.is_empty() {
        let verb = if answer.removed { "Removed" } else { "Would remove" };
        let (sessions, items) =
            (counted(plan.sessions.len(), "session"), counted(plan.items, "item"));
        writeln!(out, "{verb} {sessions}, and {items} of content, {}", size(plan.bytes))?;
        out.list("  ", plan.sessions.iter(), MAX_LISTED, |session| Ok(session.to_string()))?;
    } else if plan.kept.is_empty() {
        writeln!(
            out,
            "No session is that old. The age of an imported one counts from its import."
        )?;
    }
    if plan.shared_items > 0 {
        writeln!(
            out,
            "\nUsed by other sessions, and kept: {}",
            counted(plan.shared_items, "item")
        )?;
    }
    out.section("These have to stay:", plan.kept.iter(), MAX_LISTED, |(session, reason)| {
        Ok(format!("{session}  {reason}"))
    })?;
    let heading = "Out of reach, and may hold a copy:";
    out.section(
        heading,
        plan.out_of_reach.iter(),
        MAX_LISTED,
        |path| Ok(clean(path).into_owned()),
    )?;
    if !plan.sessions.is_empty() {
        out.note(
            "a remote keeps its copy; only `agentlog erase` and a push take content from there",
        );
    }
    Ok(())
}

fn print_records(out: &mut Output, records: &[RemovalRecord]) -> Result<()> {
    if records.is_empty() {
        writeln!(out, "No session has been removed.")?;
    }
    for RemovalRecord { session_id, head, events, removed_at, by, reason } in records {
        let head = head.map_or(String::new(), |head| format!(" up to {}", head.short()));
        let (events, by, reason) = (counted(*events, "event"), clean(by), clean(reason));
        writeln!(out, "{}  {session_id}  {events}{head}, by {by}: {reason}", removed_at.date())?;
    }
    Ok(())
}
