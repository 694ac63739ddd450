//! The output of `codex exec --json`: one stream a run, with no times, prompts or model calls.
//!
//! A session is a thread, which can have several runs. Each key starts with the number of its run.

use std::path::Path;

use foldhash::HashSet;

use super::codex::{self, usage_of};
use super::common::counter::Counter;
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{Kind, Usage};
use crate::import::file::{FileGroup, Format, TranscriptFile, session_id_for};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::TranscriptReader;
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::ledger::Ledger;
use crate::import::output::sink::SessionSink;
use crate::import::report::ImportReport;

static FORMAT: Format = Format { has_all_text: true, ..Format::named("codex-exec") };

/// The type of the step that ends a turn, and carries the turn's tokens.
const TURN_COMPLETED: &str = "turn_completed";

/// The importer of what `codex exec --json` prints.
pub(super) struct CodexExec;

impl Importer for CodexExec {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let kind = record.kind();
        let is_stream = kind == "thread.started"
            || kind == "turn.started"
            || (kind.starts_with("item.") && record.has("item"));
        is_stream.then(|| TranscriptFile::new(path, &FORMAT, record.name("thread_id"), record))
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let file = group.first();
        destination.claim([&file.session]);
        // A stream and its thread's rollout record the same calls, which would count twice.
        if destination.has_imported(&file.session, &codex::FORMAT) {
            let rollout = session_id_for(&file.session);
            let message = format!(
                "passed over: its thread's rollout, which records more, is session {rollout}"
            );
            report.warn(&file.path, None, message);
            return Ok(());
        }
        destination.import_session(group, read, report)
    }
}

fn read(group: &FileGroup, sink: &mut SessionSink<'_>, report: &mut ImportReport) -> Result<()> {
    for file in group.transcripts() {
        let runs = run_of_each_stream(&file.path, sink)?;
        let mut thread_total = total_usage(sink.ledger());
        for_each_event(&file.path, report, |stream, mut event, report| {
            let run = runs.get(stream.index).copied().unwrap_or(stream.index + 1);
            event.key = format!("{run}:{}", event.key);
            event.subject = event.subject.map(|subject| format!("{run}:{subject}"));
            if let Some(total) = stream.total_usage
                && event.type_name == TURN_COMPLETED
                && sink.entry(&event.key).is_none()
            {
                // A file can hold the runs of several threads, each with its own running total.
                let before = if stream.thread.as_ref().is_none_or(|id| *id == file.session) {
                    std::mem::replace(&mut thread_total, total)
                } else {
                    Usage::default()
                };
                event = event.set("usage", increase(before, total));
            }
            let unknown = event.string("record_type").filter(|kind| *kind != "todo_list");
            if let Some(kind) = unknown {
                let origin = Origin { record: &event.place(), time: event.time };
                sink.warn_of_gap(origin, GapCause::RecordNotUnderstood, kind, report)?;
            }
            sink.emit(event, report).map(drop)
        })?;
    }
    Ok(())
}

/// The sum of the tokens of all the session's steps.
fn total_usage(ledger: &Ledger) -> Usage {
    Usage::from_buckets(std::array::from_fn(|bucket| {
        let counts = ledger.entries.iter().filter_map(|entry| entry.usage()?.buckets()[bucket]);
        counts.reduce(u64::saturating_add)
    }))
}

/// How much a running total has grown. One that went down has started again, and counts whole.
fn increase(before: Usage, total: Usage) -> Usage {
    let before = before.buckets().map(Option::unwrap_or_default);
    let now = total.buckets();
    if now.iter().zip(before).any(|(now, before)| now.unwrap_or(0) < before) {
        return total;
    }
    Usage::from_buckets(std::array::from_fn(|bucket| Some(now[bucket]? - before[bucket])))
}

/// How a stream compares with the runs that the session holds.
#[derive(Clone)]
struct StreamOverlap {
    /// How many events the stream has.
    events: usize,
    /// For each run, how many of those events it has too.
    shared_with_run: Vec<usize>,
}

/// For each stream of the file, the number of the run that it is, whether old or new.
///
/// Item ids restart in every run of a thread. So a stream is a run that was imported before only if
/// one of the two is the start of the other, content and all.
fn run_of_each_stream(path: &Path, sink: &mut SessionSink<'_>) -> Result<Vec<usize>> {
    let sizes = size_of_each_run(sink.ledger());
    let mut streams = Vec::new();
    let mut seen = HashSet::default();
    for_each_event(path, &mut ImportReport::default(), |stream, event, _| {
        streams.resize_with(stream.index + 1, || StreamOverlap {
            events: 0,
            shared_with_run: vec![0; sizes.len()],
        });
        if seen.insert((stream.index, event.key.clone())) {
            let overlap = &mut streams[stream.index];
            overlap.events += 1;
            for (run, shared) in overlap.shared_with_run.iter_mut().enumerate() {
                *shared += usize::from(sink.holds_same(&format!("{run}:{}", event.key), &event)?);
            }
        }
        Ok(())
    })?;
    let mut new_runs = sizes.len().max(1)..;
    let mut runs = Vec::new();
    for stream in streams {
        let is_same = |run: &usize| {
            sizes[*run] > 0 && stream.shared_with_run[*run] >= stream.events.min(sizes[*run])
        };
        let old_run = (0..sizes.len()).filter(is_same).find(|run| !runs.contains(run));
        runs.extend(old_run.or_else(|| new_runs.next()));
    }
    Ok(runs)
}

/// How many keys the session has in each run, by the run's number.
fn size_of_each_run(ledger: &Ledger) -> Vec<usize> {
    let mut sizes = Vec::new();
    let runs = ledger.by_key().filter_map(|(key, _)| key.split_once(':')?.0.parse::<u16>().ok());
    for run in runs.map(usize::from) {
        sizes.resize(sizes.len().max(run + 1), 0);
        sizes[run] += 1;
    }
    sizes
}

/// Gives `each` every event of the file, with the stream that it is in.
fn for_each_event(
    path: &Path,
    report: &mut ImportReport,
    mut each: impl FnMut(&Stream, ParsedEvent, &mut ImportReport) -> Result<()>,
) -> Result<()> {
    let mut reader = TranscriptReader::open(path)?;
    let mut stream = Stream::default();
    while let Some(record) = reader.next(report)? {
        let fields = record.fields();
        if fields.kind() == "thread.started" {
            let index = stream.index + usize::from(stream.has_events);
            stream = Stream { index, thread: fields.name("thread_id"), ..Stream::default() };
        }
        for event in stream.parse_record(Origin { record: &record, time: fields.time() }, &fields) {
            stream.has_events = true;
            each(&stream, event, report)?;
        }
    }
    Ok(())
}

/// What has been read of the output of one run.
#[derive(Default)]
struct Stream {
    /// Its position among the streams of the file that have events.
    index: usize,
    has_events: bool,
    thread: Option<String>,
    /// The thread's running total at the end of the last turn.
    total_usage: Option<Usage>,
    record_types: Counter,
    /// The keys of the tool calls that have started.
    calls: HashSet<String>,
}

impl Stream {
    fn parse_record(&mut self, origin: Origin<'_>, record: &RawObject<'_>) -> Vec<ParsedEvent> {
        let kind = record.kind();
        let key = format!("{kind}#{}", self.record_types.next(&kind));
        let error = |message| origin.event(Kind::ErrorOccurred, &key).content("message", message);
        let event = match kind.as_str() {
            "thread.started" | "turn.started" | "item.updated" => return Vec::new(),
            "item.started" | "item.completed" => {
                let is_completed = kind == "item.completed";
                return self.parse_item(origin, &record.object("item"), key, is_completed);
            }
            "turn.completed" => {
                self.total_usage = usage_of(&record.object("usage"));
                let [input, output, ..] =
                    self.total_usage.unwrap_or_default().buckets().map(Option::unwrap_or_default);
                origin.custom(TURN_COMPLETED, format!("{key}:{input}-{output}"))
            }
            "turn.failed" => error(record.object("error").text("message"))
                .set("error_type", "turn_failed")
                .set("recoverable", false),
            "error" => error(record.text("message")).set("error_type", "client_error"),
            _ => origin.source_record(&kind, &key),
        };
        vec![event]
    }

    /// The events for an item that has started or completed. Only a tool call has any at its start.
    fn parse_item(
        &mut self,
        origin: Origin<'_>,
        item: &RawObject<'_>,
        fallback_key: String,
        is_completed: bool,
    ) -> Vec<ParsedEvent> {
        let kind = item.kind();
        let key = item.name("id").unwrap_or(fallback_key);
        let input = match kind.as_str() {
            "command_execution" => item.text("command"),
            "file_change" => item.get("changes").map(|list| list.json().to_owned()),
            "web_search" => item.text("query"),
            "collab_tool_call" => item.text("prompt"),
            "mcp_tool_call" => item.text("arguments"),
            _ if is_completed => return vec![message_event(origin, item, key)],
            _ => return Vec::new(),
        };
        let changes = item.items("changes").into_iter();
        let paths: Vec<_> = changes.filter_map(|change| change.object().string("path")).collect();
        let mut events = Vec::new();
        let is_new_call = self.calls.insert(key.clone());
        if is_new_call {
            let call = origin.event(Kind::ToolCalled, &key).set("tool_name", tool_name(item));
            events.push(call.content("input", input.clone()).files("reads", &paths, &paths));
        }
        if is_completed {
            let result =
                with_outcome(origin.amendment(&key, format!("{key}:result")), item, &paths);
            // A search that has only started does not yet show its query.
            let late_input = input.filter(|_| !is_new_call && kind == "web_search");
            events.push(result.content("input", late_input));
        }
        events
    }
}

fn tool_name(item: &RawObject<'_>) -> String {
    let kind = item.kind();
    if kind != "mcp_tool_call" {
        return kind;
    }
    let [server, tool] = ["server", "tool"].map(|part| item.name(part).unwrap_or_default());
    format!("{server}.{tool}")
}

/// The event for a completed item that is no tool call.
fn message_event(origin: Origin<'_>, item: &RawObject<'_>, key: String) -> ParsedEvent {
    let response = |name| {
        origin.event(Kind::LlmCalled, &key).set("inferred", true).content(name, item.text("text"))
    };
    match item.kind().as_str() {
        "agent_message" => response("text"),
        "reasoning" => response("thinking"),
        "error" => origin
            .event(Kind::ErrorOccurred, key)
            .set("error_type", "client_warning")
            .set("recoverable", true)
            .content("message", item.text("message")),
        kind => origin.source_record(kind, key),
    }
}

/// Adds to `result` how the completed tool call `item` went. `paths` are the files that it changes.
fn with_outcome(result: ParsedEvent, item: &RawObject<'_>, paths: &[String]) -> ParsedEvent {
    let status = item.name("status");
    let exit_code = item.integer("exit_code");
    let output = item
        .text("aggregated_output")
        .or_else(|| item.object("result").text("content"))
        .or_else(|| item.object("error").text("message"));
    let result = result.content("output", output).set("exit_code", exit_code);
    if status.as_deref() == Some("declined") {
        result.denied()
    } else if status.as_deref() == Some("failed") {
        result.set("success", false).set("status", status)
    } else if item.kind() == "command_execution" && exit_code.is_none() {
        // The client reports a command that it gave up on as completed, with no exit code.
        result.set("status", "abandoned")
    } else {
        result.set("success", exit_code.is_none_or(|code| code == 0)).files("writes", paths, paths)
    }
}
