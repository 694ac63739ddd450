//! Imports trajectories: whole runs in one JSON document, which is rewritten as the run grows.
//!
//! Their ids are often absent or shared, so a run joins a session only if it continues that session.

use serde_json::json;

use crate::error::Result;
use crate::event::{Digest, Kind};
use crate::import::file::TranscriptFile;
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::destination::Destination;
use crate::import::output::event::ParsedEvent;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

/// Makes the events of a document, in order. It is given the record and the record's fields.
type ParseDocument = fn(&JsonRecord, &RawObject<'_>, &mut ImportReport) -> Vec<ParsedEvent>;

/// Imports each document of `file`, which may hold several, in an array or one a line.
pub(in crate::import::formats) fn import_documents(
    importer: &dyn Importer,
    parse: ParseDocument,
    destination: &Destination<'_>,
    file: &TranscriptFile,
    report: &mut ImportReport,
) -> Result<()> {
    let mut reader = TranscriptReader::open(&file.path)?;
    let mut is_first = true;
    while let Some(record) = reader.next(report)? {
        let is_only = is_first && reader.peek(report)?.is_none();
        is_first = false;
        let document = record.fields();
        let run = if is_only {
            destination.claim([&file.session]);
            Some(file.clone())
        } else {
            destination.claim_every_session();
            importer.detect(&file.path, &document)
        };
        match run {
            Some(run) => import_run(destination, run, parse(&record, &document, report), report)?,
            None => report.skip(&file.path, Some(record.line), "skipped: it is no trajectory"),
        }
    }
    Ok(())
}

/// Imports the events of one run.
pub(in crate::import::formats) fn import_run(
    destination: &Destination<'_>,
    file: TranscriptFile,
    events: Vec<ParsedEvent>,
    report: &mut ImportReport,
) -> Result<()> {
    let goes_on = |sink: &mut SessionSink<'_>| continues_session(sink, &events);
    let mut sink = open_session_of_run(destination, file, &events, goes_on, report)?;
    let outcome = sink.emit_all(events, report).and_then(|()| sink.fill_found_parts(report));
    outcome.and(sink.finish(report))
}

/// Opens a sink on a session that has no steps, or that the run with these `events` `goes_on` from.
///
/// If the session with the run's id holds a different run, the id is given a suffix until that is not so.
pub(in crate::import::formats) fn open_session_of_run<'a>(
    destination: &Destination<'a>,
    mut file: TranscriptFile,
    events: &[ParsedEvent],
    goes_on: impl Fn(&mut SessionSink<'_>) -> Result<bool>,
    report: &mut ImportReport,
) -> Result<SessionSink<'a>> {
    file.started = events.iter().find_map(|event| event.time);
    let own_id = file.session.clone();
    let mut attempts = 0;
    loop {
        let mut sink = destination.open_sink(&file, report)?;
        if !sink.ledger().entries.iter().any(|entry| entry.is_step) || goes_on(&mut sink)? {
            return Ok(sink);
        }
        attempts += 1;
        file.session = match attempts {
            1 => format!("{own_id}-{}", digest_of_start(events)),
            _ => format!("{own_id}-{}-{attempts}", digest_of_start(events)),
        };
    }
}

/// Whether the session shares a step with `events` and contradicts none of them.
fn continues_session(sink: &mut SessionSink<'_>, events: &[ParsedEvent]) -> Result<bool> {
    let mut shares_a_step = false;
    for event in events.iter().filter(|event| event.is_step_or_amendment()) {
        if sink.entry(&event.key).is_some() {
            if !sink.holds_same(&event.key, event)? {
                return Ok(false);
            }
            shares_a_step = true;
        }
    }
    Ok(shares_a_step)
}

/// Six hex digits that tell most runs apart, by their events up to the first model call.
///
/// It hashes only what the log shows anyway, so a session's name lets nobody test a guess at content.
fn digest_of_start(events: &[ParsedEvent]) -> String {
    let first_call = events.iter().position(|event| event.kind() == Kind::LlmCalled);
    let start = events.iter().take(first_call.map_or(1, |index| index + 1));
    let public_facts = |event: &ParsedEvent| {
        let sizes: Vec<_> = event.content.iter().map(|item| item.text.len()).collect();
        json!([event.time, event.data, sizes])
    };
    let facts: Vec<_> = start.map(public_facts).collect();
    Digest::of(json!(facts).to_string().as_bytes()).to_string()[..6].to_owned()
}
