use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use crate::cli::meter::reading;
use crate::cli::output::Output;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{Error, Result};
use crate::event::{ContentId, SessionId};
use crate::governance::{Plan, Selection, erase, finish_erasure, items_of_event, items_of_session};
use crate::import::file_waiting_traces;
use crate::text::{clean, counted, size};

const MAX_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(in crate::cli) struct Args {
    /// Erase the content of this event
    #[arg(value_name = "REF", group = "what")]
    reference: Option<String>,
    /// Erase only its item of this name
    name: Option<String>,
    /// Erase the item with this id, as `agentlog show --json` gives it; can be repeated
    #[arg(long, value_name = "ID", group = "what", value_parser = parse_id)]
    id: Vec<ContentId>,
    /// Erase all the content of the session's own events
    #[arg(long, group = "what", requires = "session")]
    all: bool,
    /// Only finish an erasure that was cut short
    #[arg(long, group = "what", conflicts_with_all = ["dry_run", "json"])]
    finish: bool,
    #[command(flatten)]
    session: SessionArg,
    /// Who erases
    #[arg(long, value_name = "NAME", required_unless_present_any = ["dry_run", "finish"])]
    by: Option<String>,
    /// Why; it goes into the log itself, so it must hold no personal data
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["dry_run", "finish"])]
    reason: Option<String>,
    /// Also erase the items that repeat the text of these
    #[arg(long)]
    with_quotes: bool,
    /// Spare the items that other sessions use too, its own forks aside
    #[arg(long, conflicts_with = "id")]
    keep_shared: bool,
    /// Show what would go, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: JsonArg,
}

fn parse_id(text: &str) -> Result<ContentId> {
    ContentId::from_hex(text).ok_or_else(|| Error::usage("an id is 64 lower-case hex digits"))
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let finished = (!args.dry_run).then(|| finish_erasure(&context.store)).transpose()?.flatten();
    if args.finish {
        writeln!(
            context.out,
            "{}",
            if finished.is_some() {
                "The erasure is finished."
            } else {
                "No erasure was under way."
            }
        )?;
        return context.out.fail_with(finished.unwrap_or_default());
    }
    // Spans that are waiting may hold the content too, and only a log can have it erased.
    if !args.dry_run {
        let filed = file_waiting_traces(&context.store, Duration::ZERO)?;
        filed.failures.iter().for_each(|failure| context.out.warn(failure));
    }
    let (ids, owner) = selected(args, context)?;
    let Context { store, out, .. } = context;
    let selection = Selection {
        ids,
        with_quotes: args.with_quotes,
        only_of: owner.filter(|_| args.keep_shared),
    };
    let (plan, mut problems) = (
        reading("looking for the content", None, || Plan::of(store, &selection))?,
        finished.unwrap_or_default(),
    );
    if let (Some(by), Some(reason), false) = (&args.by, &args.reason, args.dry_run) {
        problems.extend(reading("erasing", None, || erase(store, &plan, by, reason))?);
    }
    let printed = match args.format.json {
        true => {
            let mut report = json!(plan);
            report["erased"] = (!args.dry_run).into();
            out.json(&report)
        }
        false => print(out, &plan, args.dry_run),
    };
    problems.extend(
        (!plan.blockers.is_empty()).then(|| Error::refused("this erasure would be refused")),
    );
    out.fail_with(problems).and(printed)
}

fn selected(
    args: &Args,
    context: &mut Context<'_>,
) -> Result<(BTreeSet<ContentId>, Option<SessionId>)> {
    if let Some(reference) = &args.reference {
        let (view, seq) = context.resolve(&args.session, reference)?;
        let writer = view.event(seq)?.get().session_id().parse()?;
        return Ok((items_of_event(&view, seq, args.name.as_deref())?, Some(writer)));
    }
    if args.all {
        let session = context.session(&args.session)?;
        return Ok((items_of_session(&context.store.history(&session)?)?, Some(session)));
    }
    let mut content = context.store.content();
    for id in &args.id {
        content
            .describe(*id)?
            .ok_or_else(|| Error::refused(format!("the store has no content {id}")))?;
    }
    Ok((args.id.iter().copied().collect(), None))
}

fn print(out: &mut Output, plan: &Plan, is_dry: bool) -> Result<()> {
    let (verb, bytes) = (if is_dry { "Would erase" } else { "Erased" }, plan.items.values().sum());
    match plan.items.len() {
        0 => writeln!(out, "There is nothing left to erase.")?,
        count => writeln!(out, "{verb} {} of content, {}", counted(count, "item"), size(bytes))?,
    }
    out.section("From:", plan.sessions.iter(), MAX_LISTED, |it| {
        Ok(format!(
            "{}  {} in {}",
            it.session_id,
            counted(it.items, "item"),
            counted(it.events, "event")
        ))
    })?;
    let line = |text: &String| Ok(clean(text).into_owned());
    out.section("And from these archives:", plan.archives.iter(), MAX_LISTED, line)?;
    out.section("It is blocked:", plan.blockers.iter(), MAX_LISTED, line)?;
    out.section("Spared, as other sessions use them:", plan.shared.iter(), 5, |id| {
        Ok(id.to_string())
    })?;
    out.section(
        "These items repeat the text, and stay; `--with-quotes` or `--id` erases them:",
        plan.quoted_in.iter(),
        MAX_LISTED,
        |id| Ok(id.to_string()),
    )?;
    out.section("Out of reach, and may hold a copy:", plan.out_of_reach.iter(), MAX_LISTED, line)?;
    if !plan.items.is_empty() {
        out.note("a remote loses it at the next push, and other stores at their next pull. It cannot reach backups, the files and transcripts that the content came from, or what was sent to a model");
    }
    Ok(())
}
