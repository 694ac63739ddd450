//! `agentlog erase`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::{Error, Result};
use crate::event::ContentId;
use crate::ops::erase::{EraseMode, EraseRequest, EraseTarget, Erased, erase, finish_erasure};
use crate::text::{clean, counted, size};

const MAX_LISTED: usize = 20;
const MAX_SPARED_LISTED: usize = 5;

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
    /// Only finish an erasure or a removal that was cut short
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

impl Args {
    fn request(&self) -> Result<EraseRequest> {
        let target = match self.reference.clone() {
            Some(reference) => EraseTarget::Event { reference, name: self.name.clone() },
            None if self.all => EraseTarget::Session,
            None => EraseTarget::Items(self.id.clone()),
        };
        let mode = match (self.by.clone(), self.reason.clone()) {
            (Some(by), Some(reason)) if !self.dry_run => EraseMode::Erase { by, reason },
            _ => EraseMode::DryRun,
        };
        Ok(EraseRequest {
            session: self.session.choice()?,
            target,
            with_quotes: self.with_quotes,
            keep_shared: self.keep_shared,
            mode,
        })
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.finish {
        return run_finish(context);
    }
    let erased = erase(&mut context.ops(), &args.request()?)?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&erased) } else { print(out, &erased) };
    // A problem decides the exit code even if nobody is reading the output.
    out.fail_with(erased.problems).and(printed)
}

fn run_finish(context: &mut Context<'_>) -> Result<()> {
    let finished = finish_erasure(&mut context.ops())?;
    let outcome = if finished.was_under_way {
        "The erasure is finished."
    } else {
        "No erasure was under way."
    };
    writeln!(context.out, "{outcome}")?;
    context.out.fail_with(finished.problems)
}

fn print(out: &mut Output, answer: &Erased) -> Result<()> {
    let plan = &answer.plan;
    if plan.items.is_empty() {
        writeln!(out, "There is nothing left to erase.")?;
    } else {
        let verb = if answer.erased { "Erased" } else { "Would erase" };
        let items = counted(plan.items.len(), "item");
        writeln!(out, "{verb} {items} of content, {}", size(plan.items.values().sum()))?;
    }
    out.section("From:", plan.sessions.iter(), MAX_LISTED, |session| {
        let (items, events) = (counted(session.items, "item"), counted(session.events, "event"));
        Ok(format!("{}  {items} in {events}", session.session_id))
    })?;
    let text = |line: &String| Ok(clean(line).into_owned());
    let id = |id: &ContentId| Ok(id.to_string());
    out.section("And from these archives:", plan.archives.iter(), MAX_LISTED, text)?;
    out.section("It is blocked:", plan.blockers.iter(), MAX_LISTED, text)?;
    out.section("Spared, as other sessions use them:", plan.shared.iter(), MAX_SPARED_LISTED, id)?;
    out.section(
        "These items repeat the text, and stay; `--with-quotes` or `--id` erases them:",
        plan.quoted_in.iter(),
        MAX_LISTED,
        id,
    )?;
    out.section("Out of reach, and may hold a copy:", plan.out_of_reach.iter(), MAX_LISTED, text)?;
    if plan.quotes_not_searched {
        out.warn(
            "past the limit of 1,000 items, no search is made for others that repeat their text",
        );
    }
    if !plan.items.is_empty() {
        out.note("a remote loses it at the next push, and other stores at their next pull. It cannot reach backups, the files and transcripts that the content came from, or what was sent to a model");
    }
    Ok(())
}
