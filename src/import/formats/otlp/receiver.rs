//! Takes spans as an exporter sends them: a few at a time, children first, and some twice.
//!
//! A step must follow the steps it used, so a span waits in the store, masked and durable, until its
//! trace is whole. The trace is then *filed*: appended to its session, as an import would append it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::sessions::{append_spans, describe, session_of};
use super::span::{self, Span, SpansByTrace};
use crate::error::{Error, Result};
use crate::event::own::{Gap, GapCause};
use crate::event::{Digest, Drafter};
use crate::import::input::transcript::JsonRecord;
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::ledger::Ledger;
use crate::import::report::{ImportReport, ImportWarning};
use crate::store::{self, Store};

/// What went wrong while traces were filed.
#[derive(Default)]
pub(crate) struct TraceFiling {
    /// Warnings about the traces that were filed.
    pub(crate) problems: Vec<ImportWarning>,
    /// Why some traces could not be filed. Their spans go on waiting.
    pub(crate) failures: Vec<Error>,
}

/// What is stored about the part of a trace that has been filed, for spans that are resent or late.
#[derive(Default, Serialize, Deserialize)]
struct FiledPart {
    /// The source's id for the session that it went to.
    session: Option<String>,
    /// The ids of its spans.
    spans: BTreeSet<String>,
}

/// A trace that has spans waiting in the store.
struct WaitingTrace {
    /// The digest of its id, under which it is stored.
    key: Digest,
    spans: Vec<Span>,
    filed: FiledPart,
}

impl FiledPart {
    fn load(store: &Store, key: Digest) -> Result<Self> {
        let json = store.incoming().filed(key)?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }
}

impl WaitingTrace {
    /// Reads the waiting spans of the trace `key`, apart from any that have been `filed`.
    fn load(store: &Store, key: Digest, filed: FiledPart) -> Result<Self> {
        let mut spans = Vec::new();
        for (path, json) in store.incoming().read(key)? {
            let batch: Vec<Span> = serde_json::from_slice(&json).map_err(|cause| {
                Error::damaged(format!("{}: {cause}", path.display())).caused_by(cause)
            })?;
            spans.extend(batch);
        }
        spans.retain(|span| !filed.spans.contains(&span.id));
        Ok(Self { key, spans, filed })
    }

    /// Whether the parent of every span has arrived.
    fn is_whole(&self) -> bool {
        let arrived: BTreeSet<_> =
            self.spans.iter().map(|span| &span.id).chain(&self.filed.spans).collect();
        self.spans.iter().flat_map(|span| &span.parent).all(|parent| arrived.contains(parent))
    }

    /// Whether a span has arrived after its parent was filed.
    fn has_late_span(&self) -> bool {
        self.spans
            .iter()
            .flat_map(|span| &span.parent)
            .any(|parent| self.filed.spans.contains(parent))
    }
}

/// Stores the spans of the export `json`, and files each trace that is now whole.
///
/// Also returns how many spans were rejected for lack of ids. The rest are durable, even if some
/// could not be filed.
pub(crate) fn receive_traces(store: &Store, json: &str) -> Result<(u64, TraceFiling)> {
    let mut traces = SpansByTrace::new();
    let rejected = span::collect_spans(&checked_export(json)?, &mut traces);
    tracing::debug!(traces = traces.len(), rejected, "received spans");
    let config = store.config()?;
    let drafter = Drafter::new(config.masker);
    let _lock = store.lock_imports()?;
    let mut filing = TraceFiling::default();
    let mut whole = Vec::new();
    for (id, mut spans) in traces {
        let key = Digest::of(id.as_bytes());
        let filed = FiledPart::load(store, key)?;
        spans.retain(|span| !filed.spans.contains(&span.id));
        if spans.is_empty() {
            continue;
        }
        spans.iter_mut().try_for_each(|span| span.mask(&drafter, config.content))?;
        let is_root =
            |span: &Span| span.parent.as_ref().is_none_or(|parent| filed.spans.contains(parent));
        let batch = serde_json::to_vec(&spans).map_err(Error::encoding)?;
        // A long trace is not read again and again while its root is still to come.
        let has_root = store.incoming().hold(key, &batch, spans.iter().any(is_root))?;
        if has_root {
            match WaitingTrace::load(store, key, filed) {
                Ok(trace) if trace.is_whole() => whole.push(trace),
                Ok(_) => {}
                Err(error) => filing.failures.push(error),
            }
        }
    }
    file_traces(store, whole, &mut filing)?;
    Ok((rejected, filing))
}

/// Refuses `json` unless it is an OTLP export, or the empty object that stands for one with no spans.
fn checked_export(json: &str) -> Result<JsonRecord> {
    serde_json::from_str::<IgnoredAny>(json).map_err(|cause| {
        Error::refused(format!("the body is not valid JSON: {cause}")).caused_by(cause)
    })?;
    let export = JsonRecord { json: json.trim_start().to_owned(), ..JsonRecord::default() };
    let is_empty = json.split_whitespace().flat_map(str::chars).eq("{}".chars());
    if !is_empty && !span::is_well_formed(&export.fields()) {
        return Err(Error::refused(
            "the body is no OTLP export: it needs lists of `resourceSpans`, `scopeSpans` and `spans`",
        ));
    }
    Ok(export)
}

/// Files the traces that have gained nothing for `idle`, whether or not they are whole.
pub(crate) fn file_waiting_traces(store: &Store, idle: Duration) -> Result<TraceFiling> {
    let mut filing = TraceFiling::default();
    if store.incoming().waiting(idle)?.is_empty() {
        return Ok(filing);
    }
    let _lock = store.lock_imports()?;
    // They are filed together, so that those of one conversation are put in order.
    let mut due = Vec::new();
    for key in store.incoming().waiting(idle)? {
        match FiledPart::load(store, key).and_then(|filed| WaitingTrace::load(store, key, filed)) {
            Ok(trace) => due.push(trace),
            Err(error) => filing.failures.push(error),
        }
    }
    file_traces(store, due, &mut filing)?;
    Ok(filing)
}

/// Files each trace in its session. One that cannot be filed goes on waiting.
fn file_traces(store: &Store, traces: Vec<WaitingTrace>, filing: &mut TraceFiling) -> Result<()> {
    let config = store.config()?;
    // A session that arrives over the network does not become the current one.
    let mut background_store = store.reopen();
    background_store.keep_current();
    let destination = Destination::new(&background_store, config.masker, config.content);
    let mut traces_by_session = BTreeMap::<_, Vec<_>>::new();
    for mut trace in traces {
        let Some(first) = trace.spans.first() else {
            store.incoming().release(trace.key)?;
            continue;
        };
        let session =
            trace.filed.session.get_or_insert_with(|| session_of(&first.trace, &trace.spans));
        traces_by_session.entry(session.clone()).or_default().push(trace);
    }
    let mut report = ImportReport::default();
    for (session, traces) in traces_by_session {
        if let Err(error) = file_in_session(&destination, &session, traces, &mut report) {
            filing.failures.push(error.at("spans are waiting to be filed"));
        }
    }
    filing.problems = report.warnings;
    Ok(())
}

/// Appends `traces` to the session that their source calls `session`, and ends their wait.
fn file_in_session(
    destination: &Destination<'_>,
    session: &str,
    mut traces: Vec<WaitingTrace>,
    report: &mut ImportReport,
) -> Result<()> {
    let store = destination.store;
    let has_late_span = traces.iter().any(WaitingTrace::has_late_span);
    let mut spans = Vec::new();
    for trace in &mut traces {
        note_if_apart_from_conversation(destination, session, trace, report)?;
        trace.filed.spans.extend(trace.spans.iter().map(|span| span.id.clone()));
        spans.append(&mut trace.spans);
    }
    let started = spans.iter().filter_map(|span| span::timestamp(span.start)).min();
    let file = describe(store.root(), Some(session.to_owned()), started);
    let find_gap = |ledger: &Ledger, events: &[ParsedEvent]| {
        let mut new_steps =
            events.iter().filter(|event| event.is_step() && ledger.get(&event.key).is_none());
        let late_step = new_steps.find(|step| {
            has_late_span || (step.time.is_some() && step.time < ledger.latest_time)
        })?;
        Some(gap_at(&late_step.key, GapCause::SpansOutOfOrder))
    };
    append_spans(destination, &file, spans, find_gap, report)?;
    for trace in traces {
        let filed = serde_json::to_vec(&trace.filed).map_err(Error::encoding)?;
        store.incoming().note_filed(trace.key, &filed)?;
        store.incoming().release(trace.key)?;
    }
    Ok(())
}

/// Notes a gap in the conversation that `trace` names, if the trace has a `session` of its own.
fn note_if_apart_from_conversation(
    destination: &Destination<'_>,
    session: &str,
    trace: &WaitingTrace,
    report: &mut ImportReport,
) -> Result<()> {
    match trace.spans.iter().find_map(|span| Some((span, span.conversation.as_ref()?))) {
        Some((span, conversation)) if span.trace == session && conversation != session => {
            let file =
                describe(destination.store.root(), Some(conversation.clone()), Some(store::now()));
            let gap = gap_at(&span.key(), GapCause::TraceFiledApart);
            append_spans(destination, &file, Vec::new(), |_, _| Some(gap), report)
        }
        _ => Ok(()),
    }
}

/// The event for a gap that the step with this `key` has revealed.
fn gap_at(key: &str, cause: GapCause) -> ParsedEvent {
    Origin { record: &JsonRecord::default(), time: None }
        .own(format!("{key}:gap"), &Gap { cause, about: String::new() })
}
