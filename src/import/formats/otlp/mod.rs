//! OpenTelemetry traces in OTLP/JSON, by the GenAI and OpenInference conventions.

mod conventions;
mod receiver;
mod span;
mod steps;
mod tree;

use std::collections::BTreeMap;
use std::path::Path;

use self::conventions::Role;
pub(crate) use self::receiver::{TraceFiling, file_waiting_traces, receive_traces};
use self::span::Span;
use super::ImportReport;
use super::item::Item;
use super::ledger::Ledger;
use super::raw::Object;
use super::survey::{Format, Group, Survey};
use super::target::Importer;
use super::transcript::{Entry, Transcript};
use crate::error::Result;

/// The spans of a trace are put in order together, as far as they lie within this many bytes.
const WINDOW_BYTES: usize = 256 << 20;

type Traces = BTreeMap<String, Vec<Span>>;

pub(super) fn detect(path: &Path, record: &Object<'_>) -> Option<Survey> {
    let resources = span::resources(record)?.items();
    let mut scopes = resources.iter().flat_map(|resource| span::scopes(&resource.object()));
    let first = scopes.find_map(|scope| Some(scope.object().items("spans").first()?.object()));
    let tentative = first.is_none();
    let first = first.unwrap_or_default();
    Some(Survey {
        started: span::time(span::start(&first)),
        // One span can reach two sessions, if its trace names a conversation only later.
        family: Some(Format::Otlp.name().to_owned()),
        tentative,
        ..Survey::new(path, Format::Otlp, span::trace_id(&first), record)
    })
}

pub(super) fn import(
    importer: &mut Importer<'_>,
    group: &Group,
    report: &mut ImportReport,
) -> Result<()> {
    let (mut window, mut bytes) = (Traces::new(), 0);
    for file in group.transcripts() {
        let mut transcript = Transcript::open(&file.path)?;
        while let Some(entry) = transcript.next(report)? {
            bytes += entry.json.len();
            take_spans(&entry, &mut window, report);
            if bytes >= WINDOW_BYTES {
                importer.claim(None);
                import_traces(importer, group.first(), std::mem::take(&mut window), report)?;
                bytes = 0;
            }
        }
    }
    import_traces(importer, group.first(), window, report)
}

fn take_spans(export: &Entry, traces: &mut Traces, report: &mut ImportReport) {
    for span in span::spans(export) {
        match span {
            Some(span) => traces.entry(span.trace.clone()).or_default().push(span),
            None => report.skip(&export.file, Some(export.line), "skipped a span with no ids"),
        }
    }
}

fn import_traces(
    importer: &Importer<'_>,
    file: &Survey,
    traces: Traces,
    report: &mut ImportReport,
) -> Result<()> {
    let homes: Vec<_> = traces.iter().map(|(trace, spans)| session_of(trace, spans)).collect();
    importer.claim(Some(traces.keys().chain(&homes).map(String::as_str).collect()));
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for ((trace, spans), home) in traces.into_iter().zip(homes) {
        // Its first spans may have come before any that names a conversation.
        let mut session = home;
        if session != trace && importer.has_imported(&trace, Format::Otlp) {
            let message = if repeats_all(importer, file, &trace, &spans)? {
                format!(
                    "session {trace} is only the start of a trace that is now whole in {session}; totals count it once"
                )
            } else {
                let conversation = std::mem::replace(&mut session, trace.clone());
                format!(
                    "trace {trace} was begun apart from its conversation, so a fault in it will not taint {conversation}; import both parts at once to join them"
                )
            };
            report.warn(&file.path, None, message);
        }
        sessions.entry(session).or_default().extend(spans);
    }
    for (session, spans) in sessions {
        import_spans(importer, &Survey { session, ..file.clone() }, spans, |_, _| None, report)?;
    }
    Ok(())
}

/// `gap` may add a note, given what the log has and what is about to join it.
fn import_spans(
    importer: &Importer<'_>,
    survey: &Survey,
    spans: Vec<Span>,
    gap: impl FnOnce(&Ledger, &[Item]) -> Option<Item>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut sink = importer.sink(&importer.session_for(survey, report)?, survey)?;
    sink.follow_loose_ends();
    let mut items = steps::items(&tree::Tree::of(spans, sink.ledger()));
    items.splice(..0, gap(sink.ledger(), &items));
    sink.emit_all(items, report).and(sink.finish(report))
}

fn repeats_all(
    importer: &Importer<'_>,
    file: &Survey,
    trace: &str,
    spans: &[Span],
) -> Result<bool> {
    let earlier = importer.trial(&importer.store.history(&super::session_named(trace))?, file)?;
    let ids: foldhash::HashSet<_> = spans.iter().map(|span| span.id.as_str()).collect();
    Ok(earlier
        .ledger()
        .by_key
        .keys()
        .all(|key| key.split(':').nth(1).is_some_and(|id| ids.contains(id))))
}

/// Its conversation, or else the trace itself. Traces with no agent in them share their service's.
fn session_of(trace: &str, spans: &[Span]) -> String {
    let named = spans.iter().filter_map(|span| Some((span.start, span.conversation.as_ref()?)));
    match named.min() {
        Some((_, conversation)) => conversation.clone(),
        None if spans.iter().any(|it| it.role != Role::Unrelated || it.usage.is_some()) => {
            trace.to_owned()
        }
        None => {
            let service = spans.iter().find_map(|span| span.service.as_deref());
            format!("otlp-{}", service.unwrap_or("spans"))
        }
    }
}
