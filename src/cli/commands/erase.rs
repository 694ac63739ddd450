//! `agentlog erase`

use std::io::{self, BufRead, Read};

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::confirm::{ask, can_ask};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::{Error, Result};
use crate::event::ContentId;
use crate::ops::erase::{
    EraseMatchingRequest, EraseMode, EraseRequest, EraseTarget, Erased, TextSearch, erase,
    erase_matching, finish_erasure,
};
use crate::text::{clean, counted, size};

const MAX_LISTED: usize = 20;
const MAX_SPARED_LISTED: usize = 5;
/// How much of standard input is read for the text, which is more than any text may have.
const MAX_TEXT_BYTES: u64 = 4096;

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
    /// Erase this text, in any letter case, from every item of the store, and keep copies without it; `-` reads it from standard input
    #[arg(long, value_name = "TEXT", group = "what", conflicts_with_all = ["session", "with_quotes", "keep_shared"])]
    matching: Option<String>,
    /// With --matching: do not ask first on a terminal
    #[arg(long, requires = "matching")]
    yes: bool,
    /// Only finish an erasure or a removal that was cut short
    #[arg(long, group = "what", conflicts_with = "dry_run")]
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
    fn mode(&self) -> EraseMode {
        match (self.by.clone(), self.reason.clone()) {
            (Some(by), Some(reason)) if !self.dry_run => EraseMode::Erase { by, reason },
            _ => EraseMode::DryRun,
        }
    }

    fn request(&self) -> Result<EraseRequest> {
        let target = match self.reference.clone() {
            Some(reference) => EraseTarget::Event { reference, name: self.name.clone() },
            None if self.all => EraseTarget::Session,
            None => EraseTarget::Items(self.id.clone()),
        };
        Ok(EraseRequest {
            session: self.session.choice()?,
            target,
            with_quotes: self.with_quotes,
            keep_shared: self.keep_shared,
            mode: self.mode(),
        })
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if args.finish {
        return run_finish(args, context);
    }
    let erased = match &args.matching {
        Some(text) => run_matching(args, text, context)?,
        None => erase(&mut context.ops(), &args.request()?)?,
    };
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&erased) } else { print(out, &erased) };
    out.conclude(printed, erased.problems)
}

/// Erases a text. On a terminal it first shows what would go, and asks.
fn run_matching(args: &Args, text: &str, context: &mut Context<'_>) -> Result<Erased> {
    let text = if text == "-" { read_text()? } else { text.to_owned() };
    let mut request = EraseMatchingRequest { text, mode: EraseMode::DryRun };
    if !args.dry_run && !args.yes && !args.format.json && can_ask() {
        let planned = erase_matching(&mut context.ops(), &request)?;
        if !planned.problems.is_empty() {
            return Ok(planned);
        }
        print(context.out, &planned)?;
        context.out.flush()?;
        if !ask("Erase it for good?")? {
            return Err(Error::refused("nothing was erased"));
        }
    }
    request.mode = args.mode();
    erase_matching(&mut context.ops(), &request)
}

/// The first line of standard input.
fn read_text() -> Result<String> {
    let mut line = String::new();
    (io::stdin().lock().take(MAX_TEXT_BYTES).read_line(&mut line))
        .map_err(|cause| Error::io("read", "standard input".as_ref(), cause))?;
    Ok(line.trim_end_matches(['\r', '\n']).to_owned())
}

fn run_finish(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let finished = finish_erasure(&mut context.ops())?;
    let outcome = if finished.stays_unfinished {
        "The erasure is not finished."
    } else if finished.was_under_way {
        "The erasure is finished."
    } else {
        "No erasure was under way."
    };
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&finished) } else { writeln!(out, "{outcome}") };
    out.conclude(printed, finished.problems)
}

fn print(out: &mut Output, answer: &Erased) -> Result<()> {
    let plan = &answer.plan;
    if plan.items.is_empty() && answer.matching.is_some() {
        writeln!(out, "The text is in no item of content that could be searched.")?;
    } else if plan.items.is_empty() {
        writeln!(out, "There is nothing left to erase.")?;
    } else {
        let verb = if answer.erased { "Erased" } else { "Would erase" };
        let items = counted(plan.items.len(), "item");
        writeln!(out, "{verb} {items} of content, {}", size(plan.items.values().sum()))?;
    }
    if let Some(search) = &answer.matching {
        print_copies(out, search)?;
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
    if let Some(search) = &answer.matching {
        print_remains(out, search, answer.erased)?;
    }
    out.section("Out of reach, and may hold a copy:", plan.out_of_reach.iter(), MAX_LISTED, text)?;
    if plan.quotes_not_searched {
        out.warn(
            "past the limit of 1,000 items, no search is made for others that repeat their text",
        );
    }
    if !plan.items.is_empty() {
        out.note("a remote loses it at the next push, and other stores at their next pull. It cannot reach backups, the files and transcripts that the content came from, or what was sent to a model");
    }
    if !plan.items.is_empty() && answer.matching.is_some() {
        out.note("`push --all` takes the copies to a remote. The text is not remembered, so whatever is recorded or imported later can hold it again");
    }
    Ok(())
}

/// Says what becomes of the items that hold the text.
fn print_copies(out: &mut Output, search: &TextSearch) -> Result<()> {
    for (items, outcome) in [
        (&search.copied, "kept as a copy, with _ERASED_ in place of the text"),
        (&search.not_copied, "no copy: binary, not sound without the text, or named by no event"),
        (&search.digests, "no copy: digests that would let a guess be tested"),
    ] {
        if !items.is_empty() {
            writeln!(out, "  {}: {outcome}", counted(items.len(), "item"))?;
        }
    }
    Ok(())
}

/// Says where the text stays, and where it could not be looked for.
fn print_remains(out: &mut Output, search: &TextSearch, is_done: bool) -> Result<()> {
    let text = |line: &String| Ok(clean(line).into_owned());
    let heading = if is_done { "Also taken out of:" } else { "Would also be taken out of:" };
    out.section(heading, search.cleaned_files.iter(), MAX_SPARED_LISTED, text)?;
    out.section(
        "The text remains in the ids of these sessions, which cannot change:",
        search.remains_in_session_ids.iter(),
        MAX_LISTED,
        |session| Ok(session.to_string()),
    )?;
    out.section(
        "The text remains in these events of the log, which cannot change:",
        search.remains_in_events.iter(),
        MAX_LISTED,
        |event| {
            let fields = event.fields.join(", ");
            Ok(format!("{}  {}  {}", event.session_id, event.hash.short(), clean(&fields)))
        },
    )?;
    out.section(
        "The text remains in these files of the store, which are yours to edit or delete:",
        search.remains_in_files.iter(),
        MAX_LISTED,
        text,
    )?;
    out.section(
        "These items hold an image or other binary data, which could show the text; `--id` erases them:",
        search.partly_searched.iter(),
        MAX_SPARED_LISTED,
        |id| Ok(id.to_string()),
    )?;
    out.section(
        "These sessions are damaged, and their logs were searched only up to the damage:",
        search.damaged_sessions.iter(),
        MAX_LISTED,
        |session| Ok(session.to_string()),
    )?;
    if search.without_bytes > 0 {
        out.warn(format_args!(
            "{} could not be searched, as the bytes were not kept or are missing. A digest that stays lets a guess at a whole item be tested; `erase --all -s SESSION` takes those",
            counted(search.without_bytes, "item")
        ));
    }
    Ok(())
}
