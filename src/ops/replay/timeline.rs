//! Streams a session's events in order, and goes on with new ones if it is asked to follow.

use std::ops::Range;
use std::time::Duration;

use super::filter::{AgentStatements, EventFilter};
use super::row::{Omissions, RowBuilder, TimelineRow};
use crate::error::{Error, Result};
use crate::fold::Seq;
use crate::ops::context::Context;
use crate::ops::warnings;
use crate::session::{HOW_TO_KEEP, OpenSession, SessionChoice};
use crate::store::Cursor;
use crate::text::counted;

/// How often a timeline that follows a session looks for new events.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// What to ask of [`replay`].
pub(crate) struct ReplayRequest {
    pub(crate) session: SessionChoice,
    pub(crate) filter: EventFilter,
    /// The REF of the first event to show.
    pub(crate) from: Option<String>,
    /// The REF of the last event to show. States are still those of the whole history.
    pub(crate) until: Option<String>,
    /// Whether to go on with events as they are appended, until the callback fails.
    pub(crate) follow: bool,
    pub(crate) format: TimelineFormat,
}

/// How a timeline gives its events.
#[derive(Clone, Copy)]
pub(crate) enum TimelineFormat {
    /// As rows for people, whose long content is shortened unless it is asked for in `full`.
    Rows { full: bool },
    /// As the lines of the log.
    StoredLines,
}

/// The next piece of a timeline.
pub(crate) enum TimelineUpdate<'a> {
    Row(&'a TimelineRow<'a>),
    StoredLine(&'a str),
    /// Every event that the session had at the start has been given, with this left out of the rows.
    EndOfHistory(&'a Omissions),
    /// There is nothing new for now, and the timeline is about to wait.
    Waiting,
}

/// Gives `each` the events of a session's history that match, in order.
///
/// The states come from the cached graph, so that the first rows need not wait for the whole log.
/// Every byte of the log is checked on the way, and damage ends the timeline. After the last of them, it fails if content that a row should have shown is damaged.
pub(crate) fn replay(
    context: &mut Context<'_>,
    request: &ReplayRequest,
    each: &mut dyn FnMut(TimelineUpdate<'_>) -> Result<()>,
) -> Result<()> {
    let store = context.store();
    let mut session = context.open(&request.session)?;
    let range = requested_range(&session, request)?;
    if session.history.tail.torn_bytes > 0 {
        context
            .observer
            .warn(&"the log ends in an interrupted write, which was never acknowledged");
    }
    // Stored lines can be shown even where this version cannot tell the states.
    if session.trust().is_ok() {
        warnings::of_trust(context.observer, &session);
    }
    let rows = match request.format {
        TimelineFormat::Rows { full } => Some(RowBuilder::new(store.content(), full)),
        TimelineFormat::StoredLines => None,
    };
    let mut reader = TimelineReader {
        filter: &request.filter,
        range,
        rows,
        statements: AgentStatements::default(),
        cursor: Cursor::default(),
    };

    let shown = reader.read_new(&session, each)?;
    tracing::debug!(session = %session.id(), shown, "replayed the history");
    if shown == 0 && !request.follow {
        request.filter.explain_no_match(&session.graph, context.observer);
    }
    let omissions = reader.rows.as_ref().map(RowBuilder::omissions).unwrap_or_default();
    each(TimelineUpdate::EndOfHistory(&omissions))?;
    if reader.statements.hidden > 0 {
        let count = counted(reader.statements.hidden, "statement");
        context.observer.hint(&format_args!("--all shows {count} between the agent's calls"));
    }
    if omissions.missing > 0 {
        let count = counted(omissions.missing, "item");
        return Err(
            Error::damaged(format!("content is missing or corrupt ({count})")).hint(HOW_TO_KEEP)
        );
    }
    if !request.follow {
        return Ok(());
    }
    loop {
        each(TimelineUpdate::Waiting)?;
        std::thread::sleep(POLL_INTERVAL);
        let history = store.history(session.id())?;
        if history.head() != session.history.head() {
            session.advance_to(history)?;
            reader.rows.as_mut().map_or(Ok(()), RowBuilder::refresh_content)?;
            reader.read_new(&session, each)?;
        }
    }
}

/// The events from the request's `from` to its `until`.
fn requested_range(session: &OpenSession, request: &ReplayRequest) -> Result<Range<Seq>> {
    let find = |reference: Option<&str>| reference.map(|text| session.require(text)).transpose();
    let start = find(request.from.as_deref())?.unwrap_or(0);
    let end = find(request.until.as_deref())?.map_or(Seq::MAX, |last| last + 1);
    if start >= end {
        return Err(Error::usage("--from names a later event than --until"));
    }
    Ok(start..end)
}

/// Reads a history that may grow, and remembers how far it has come.
struct TimelineReader<'a> {
    filter: &'a EventFilter,
    range: Range<Seq>,
    /// `None` if stored lines are wanted.
    rows: Option<RowBuilder>,
    statements: AgentStatements,
    cursor: Cursor,
}

impl TimelineReader<'_> {
    /// Gives `each` the matching events since the last call, and returns how many there were.
    fn read_new(
        &mut self,
        session: &OpenSession,
        each: &mut dyn FnMut(TimelineUpdate<'_>) -> Result<()>,
    ) -> Result<u64> {
        let Self { filter, range, rows, statements, cursor } = self;
        let graph = &session.graph;
        let mut shown = 0;
        if let Some(rows) = rows {
            let trust = session.trust()?;
            session.history.scan_from(cursor, |event| {
                rows.track_agents(event);
                statements.track(event);
                if range.contains(&(event.seq() as Seq))
                    && filter.shows_row(graph, &trust, event)
                    && !statements.hides(filter, &trust, event)
                {
                    shown += 1;
                    each(TimelineUpdate::Row(&rows.row(graph, &trust, event)?))?;
                }
                Ok(())
            })?;
        } else {
            let trust = (!filter.states.is_empty()).then(|| session.trust()).transpose()?;
            session.history.scan_from(cursor, |event| {
                if range.contains(&(event.seq() as Seq))
                    && filter.shows_line(graph, trust.as_deref(), event)
                {
                    shown += 1;
                    each(TimelineUpdate::StoredLine(event.line()))?;
                }
                Ok(())
            })?;
        }
        Ok(shown)
    }
}
