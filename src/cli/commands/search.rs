//! `agentlog search`

use indexmap::IndexMap;

use crate::cli::args::{JsonArg, ScopeArgs, one_of};
use crate::cli::context::Context;
use crate::cli::output::{BAD, BOLD, DIM, DOUBT, HASH, Output, Paint};
use crate::error::Result;
use crate::event::ActionKind;
use crate::fold::State;
use crate::ops::search::{
    CallOutcome, Excerpt, Hit, Part, PatternOptions, SearchRequest, SearchResults, search,
};
use crate::text::{clean, clip, counted, number};

/// How many hits are printed as text, unless a limit is given.
const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The text to find, in any letter case; without it, every step that fits the other flags
    ///
    /// Text that starts with a hyphen goes last, after `--`.
    text: Option<String>,
    /// Read TEXT as a regular expression, in which ^ and $ match at each line
    #[arg(short = 'e', long)]
    regex: bool,
    /// Tell upper case from lower
    #[arg(long)]
    case_sensitive: bool,
    /// Look only in these parts of an event
    #[arg(long = "in", value_name = "PART", value_delimiter = ',', value_parser = one_of(&Part::ALL, Part::name))]
    parts: Vec<Part>,
    /// Only calls of these tools, or steps of these names
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Only steps that ended so
    #[arg(long, value_delimiter = ',', value_parser = one_of(&CallOutcome::ALL, CallOutcome::name))]
    outcome: Vec<CallOutcome>,
    /// Only steps in these trust states
    #[arg(long, value_delimiter = ',', value_parser = one_of(&State::ALL, State::name))]
    state: Vec<State>,
    /// Only steps that took these kinds of action, as `audit` lists them
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = one_of(&ActionKind::ALL, ActionKind::name))]
    action: Vec<ActionKind>,
    /// Give only the newest N hits, or all for 0 [default: 50, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    format: JsonArg,
    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let limit = args.limit.or((!args.format.json).then_some(DEFAULT_LIMIT));
    let request = SearchRequest {
        text: args.text.clone().unwrap_or_default(),
        options: PatternOptions { is_regex: args.regex, is_case_sensitive: args.case_sensitive },
        parts: args.parts.clone(),
        tools: args.tool.clone(),
        outcomes: args.outcome.clone(),
        states: args.state.clone(),
        actions: args.action.clone(),
        sessions: args.scope.filter()?,
        limit: limit.filter(|limit| *limit > 0),
    };
    let results = search(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    let printed = if args.format.json { out.json(&results) } else { print(out, &results) };
    out.conclude(printed, results.failures)
}

/// Prints the hits under their sessions, and then how many there are.
fn print(out: &mut Output, results: &SearchResults) -> Result<()> {
    let mut by_session = IndexMap::<_, Vec<_>>::new();
    for hit in &results.hits {
        by_session.entry(&hit.session_id).or_default().push(hit);
    }
    let paint = out.paint;
    for (session, hits) in by_session {
        let title = hits.first().and_then(|hit| hit.title.as_deref()).unwrap_or_default();
        writeln!(
            out,
            "{}",
            format!("{}  {}", paint.with(BOLD, session), clip(title, 70)).trim_end()
        )?;
        for hit in hits.into_iter().rev() {
            let Excerpt { before, matched, after } = &hit.excerpt;
            let plain = |text: &str| clean(&text.replace('\t', " ")).into_owned();
            let matched = paint.with(DOUBT.bold(), plain(matched));
            writeln!(
                out,
                "  {}\n      {}{matched}{}",
                heading(paint, hit),
                plain(before),
                plain(after)
            )?;
        }
        writeln!(out)?;
    }
    let searched = counted(results.sessions_searched, "session");
    if results.total == 0 {
        return writeln!(out, "No hit in {searched}");
    }
    let (total, sessions) = (counted(results.total, "hit"), number(results.sessions_with_hits));
    write!(out, "{total} in {sessions} of {searched}")?;
    match results.hits.len() as u64 {
        shown if shown < results.total => {
            writeln!(out, "; these are the newest {shown}, and --limit 0 gives all")
        }
        _ => writeln!(out),
    }
}

/// A hit's hash, time and name, with its outcome and state if those are out of the ordinary.
fn heading(paint: Paint, hit: &Hit) -> String {
    let time = (!hit.untimed).then(|| hit.timestamp.to_the_minute());
    let outcome = hit.outcome.filter(|it| matches!(it, CallOutcome::Failed | CallOutcome::Refused));
    let state = hit.state.filter(|state| *state != State::Unreviewed);
    let words = [
        Some(paint.with(HASH, hit.hash.short())),
        time.map(|time| paint.with(DIM, time)),
        Some(clip(&hit.name, 60)),
        outcome.map(|outcome| paint.with(BAD, outcome.name())),
        state.map(|state| paint.state(state, format_args!("[{state}]"))),
        Some(paint.with(DIM, format_args!("in {}", hit.part.name()))),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join("  ")
}
