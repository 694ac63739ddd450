//! What `claude -p --verbose` prints as `stream-json`, or as `json`, which is an array of the same.
//!
//! Each record names its session. A file can hold several, and a session can span several files,
//! one for each time that it was resumed.
//!
//! [`reader`] tells a conversation what the records say. [`calls`] adds tool calls and subagents,
//! and [`totals`] the tokens.

mod calls;
mod known_calls;
mod reader;
mod record_types;
mod totals;

use std::path::Path;

use indexmap::IndexMap;

use self::reader::StreamReader;
use self::record_types::{is_progress, record_type};
use crate::error::Result;
use crate::import::file::{FileGroup, Format, TranscriptFile, session_id_for};
use crate::import::importer::Importer;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::location::ProjectHint;
use crate::import::output::destination::Destination;
use crate::import::report::{ImportReport, Omission};

static FORMAT: Format = Format { has_all_text: true, ..Format::with_file_tools("claude-stream") };

/// The importer of what `claude -p` prints.
pub(in crate::import::formats) struct ClaudeStream;

/// What the files hold of one session.
struct SessionRecords {
    file: TranscriptFile,
    records: Vec<JsonRecord>,
    /// The lines among them that could not be read.
    omissions: Vec<Omission>,
}

impl Importer for ClaudeStream {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn detect(&self, path: &Path, record: &RawObject<'_>) -> Option<TranscriptFile> {
        let session = record.name("session_id")?;
        let is_start = record_type(record) == "system/init"
            && (record.has("claude_code_version")
                || (record.has("tools") && record.has("mcp_servers")));
        // Other clients print such a record too, so it counts only if nothing better is found.
        let is_reply = record.has("parent_tool_use_id")
            && record.object("message").name("model").is_some_and(|name| name.contains("claude"));
        (is_start || is_reply).then(|| TranscriptFile {
            client_version: record.name("claude_code_version"),
            project: record.string("cwd").map(ProjectHint::Folder),
            is_tentative: !is_start,
            ..TranscriptFile::new(path, &FORMAT, Some(session), record)
        })
    }

    fn import(
        &self,
        destination: &Destination<'_>,
        group: &FileGroup,
        report: &mut ImportReport,
    ) -> Result<()> {
        let mut files: Vec<_> = group.transcripts().collect();
        files.sort_by_cached_key(|file| first_time(&file.path));
        let mut sessions = IndexMap::new();
        // What was read before a failure is kept.
        let outcome = files.iter().try_for_each(|file| read_file(file, &mut sessions, report));
        destination.claim(sessions.keys());
        sessions.into_values().try_for_each(|it| import_session(destination, it, report))?;
        outcome
    }
}

/// The time of the first of a file's opening records that has one.
fn first_time(path: &Path) -> Option<i64> {
    const MAX_RECORDS: usize = 50;
    let mut reader = TranscriptReader::open(path).ok()?;
    let records = std::iter::from_fn(|| reader.next(&mut ImportReport::default()).ok()?);
    records.take(MAX_RECORDS).find_map(|record| Some(reader::time_of(&record.fields())?.millis()))
}

/// Adds each record of `file` to its session, which is that of the one before if it names none.
fn read_file(
    file: &TranscriptFile,
    sessions: &mut IndexMap<String, SessionRecords>,
    report: &mut ImportReport,
) -> Result<()> {
    let mut reader = TranscriptReader::open(&file.path)?;
    let mut id = file.session.clone();
    loop {
        let record = reader.next(report)?;
        let fields = record.as_ref().map(JsonRecord::fields).unwrap_or_default();
        let omissions = std::mem::take(&mut report.omissions);
        // A line that was cut short belongs to the run before it.
        let owner = sessions.contains_key(&id).then(|| id.clone());
        id = fields.name("session_id").unwrap_or(id);
        let session = sessions.entry(id.clone()).or_insert_with(|| SessionRecords {
            file: TranscriptFile { session: id.clone(), ..file.clone() },
            records: Vec::new(),
            omissions: Vec::new(),
        });
        if session.records.is_empty() {
            let version = fields.name("claude_code_version");
            session.file.client_version = version.or(session.file.client_version.take());
        }
        let (is_end, is_kept) = (record.is_none(), !is_progress(&fields));
        session.records.extend(record.filter(|_| is_kept));
        if let Some(session) = sessions.get_mut(owner.as_ref().unwrap_or(&id)) {
            session.omissions.extend(omissions);
        }
        if is_end {
            return Ok(());
        }
    }
}

fn import_session(
    destination: &Destination<'_>,
    session: SessionRecords,
    report: &mut ImportReport,
) -> Result<()> {
    let SessionRecords { mut file, records, omissions } = session;
    // A stream and its session's transcript record the same calls, which would count twice.
    if destination.has_imported(&file.session, &super::files::FORMAT) {
        let transcript = session_id_for(&file.session);
        let message =
            format!("passed over: its transcript, which records more, is session {transcript}");
        report.warn(&file.path, None, message);
        return Ok(());
    }
    report.omissions = omissions;
    file.started = records.iter().find_map(|record| reader::time_of(&record.fields()));
    let mut sink = destination.open_sink(&file, report)?;
    let conversation = StreamReader::read(&records, &sink, report);
    let outcome =
        conversation.write_to(&mut sink, report).and_then(|()| sink.fill_completed_lines(report));
    outcome.and(sink.finish(report))
}
