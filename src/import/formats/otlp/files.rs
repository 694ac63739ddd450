//! Imports files of exported spans.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;

use super::sessions::{FORMAT, append_spans, describe, session_of};
use super::span::{self, Span, SpansByTrace};
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile, session_id_for};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::TranscriptReader;
use crate::import::output::destination::Destination;
use crate::import::output::ledger::{GAP_PREFIX, Ledger};
use crate::import::report::ImportReport;

/// The spans of a trace are put in order together, as far as they lie within this many bytes.
const WINDOW_BYTES: usize = 256 << 20;

/// The importer of OTLP/JSON.
pub(in crate::import::formats) struct Otlp;

impl Importer for Otlp {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let resources = span::resources(record)?.items();
        let mut scopes = resources.iter().flat_map(|resource| span::scopes(&resource.object()));
        let first_span =
            scopes.find_map(|scope| Some(scope.object().items("spans").first()?.object()));
        let is_tentative = first_span.is_none();
        let first_span = first_span.unwrap_or_default();
        let started = span::timestamp(span::start_nanos(&first_span));
        Some(TranscriptFile {
            is_tentative,
            ..describe(path, span::trace_id(&first_span), started)
        })
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let mut window = SpansByTrace::new();
        let mut window_bytes = 0;
        for file in group.transcripts() {
            let mut reader = TranscriptReader::open(&file.path)?;
            while let Some(export) = reader.next(report)? {
                for _ in 0..span::collect_spans(&export, &mut window) {
                    report.skip(&export.file, Some(export.line), "skipped a span with no ids");
                }
                window_bytes += export.json.len();
                if window_bytes >= WINDOW_BYTES {
                    destination.claim_every_session();
                    import_traces(destination, group.first(), std::mem::take(&mut window), report)?;
                    window_bytes = 0;
                }
            }
        }
        import_traces(destination, group.first(), window, report)
    }
}

/// Appends each trace to its session.
fn import_traces(
    destination: &Destination<'_>,
    file: &TranscriptFile,
    traces: SpansByTrace,
    report: &mut ImportReport,
) -> Result<()> {
    let sessions: Vec<_> = traces.iter().map(|(trace, spans)| session_of(trace, spans)).collect();
    destination.claim(traces.keys().chain(&sessions));
    let mut spans_by_session = BTreeMap::<_, Vec<_>>::new();
    for ((trace, spans), mut session) in traces.into_iter().zip(sessions) {
        // Its first spans may have been imported before any that names a conversation.
        if session != trace && destination.has_imported(&trace, &FORMAT) {
            if repeats_earlier_import(destination, &trace, &spans)? {
                let message = format!(
                    "session {trace} is only the start of a trace that is now whole in {session}; totals count it once"
                );
                report.warn(&file.path, None, message);
            } else {
                let message = format!(
                    "trace {trace} was begun apart from its conversation, so a fault in it will not taint {session}; import both parts at once to join them"
                );
                report.warn(&file.path, None, message);
                session = trace;
            }
        }
        spans_by_session.entry(session).or_default().extend(spans);
    }
    // A line that could not be read may have held spans of any of them.
    let omissions = std::mem::take(&mut report.omissions);
    for (session, spans) in spans_by_session {
        report.omissions.clone_from(&omissions);
        let file = TranscriptFile { session, ..file.clone() };
        append_spans(destination, &file, spans, |_, _| None, report)?;
    }
    Ok(())
}

/// Whether `spans` include every span of the session that is named after their trace.
fn repeats_earlier_import(
    destination: &Destination<'_>,
    trace: &str,
    spans: &[Span],
) -> Result<bool> {
    let earlier = Ledger::of(&destination.store.history(&session_id_for(trace))?)?;
    let ids: HashSet<_> = spans.iter().map(|span| span.id.as_str()).collect();
    let mut of_spans = earlier.by_key().filter(|(key, _)| !key.starts_with(GAP_PREFIX));
    Ok(of_spans.all(|(key, _)| key.split(':').nth(1).is_some_and(|id| ids.contains(id))))
}
