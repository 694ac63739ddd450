//! Decides which session a trace belongs to, and appends its spans there.

use std::path::Path;

use super::conventions::Role;
use super::span::Span;
use super::steps::events_of;
use super::tree::SpanTree;
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::{Format, TranscriptFile};
use crate::import::input::json::RawObject;
use crate::import::output::destination::Destination;
use crate::import::output::event::ParsedEvent;
use crate::import::output::ledger::Ledger;
use crate::import::report::ImportReport;

pub(super) static FORMAT: Format = Format::named("otlp");

/// Describes the spans at `path` that belong to `session`.
pub(super) fn describe(
    path: &Path,
    session: Option<String>,
    started: Option<Timestamp>,
) -> TranscriptFile {
    TranscriptFile {
        started,
        // One span can reach two sessions, if its trace names a conversation only later.
        family: Some(FORMAT.name.to_owned()),
        ..TranscriptFile::new(path, &FORMAT, session, &RawObject::default())
    }
}

/// The source's id for the session of a trace: its conversation's, or else its own.
///
/// Traces with no agent in them share one session for each service.
pub(super) fn session_of(trace: &str, spans: &[Span]) -> String {
    let named = spans.iter().filter_map(|span| Some((span.start, span.conversation.as_ref()?)));
    if let Some((_, conversation)) = named.min() {
        return conversation.clone();
    }
    if spans.iter().any(|span| span.role != Role::Unrelated || span.usage.is_some()) {
        return trace.to_owned();
    }
    let service = spans.iter().find_map(|span| span.service.as_deref());
    format!("otlp-{}", service.unwrap_or("spans"))
}

/// Appends the events of `spans` to the session of `file`.
///
/// `find_gap` is given what the log has and what is about to join it, and may return an event to
/// put before the others.
pub(super) fn append_spans(
    destination: &Destination<'_>,
    file: &TranscriptFile,
    spans: Vec<Span>,
    find_gap: impl FnOnce(&Ledger, &[ParsedEvent]) -> Option<ParsedEvent>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut sink = destination.open_sink(file, report)?;
    sink.follow_last_steps();
    let mut events = events_of(&SpanTree::of(spans, sink.ledger()));
    if let Some(gap) = find_gap(sink.ledger(), &events) {
        events.insert(0, gap);
    }
    let outcome = sink.emit_all(events, report);
    outcome.and(sink.finish(report))
}
