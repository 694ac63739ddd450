//! Appends the events for one call of a hook: from the transcript, or else from the call's input.

use std::path::Path;

use super::input::HookInput;
use crate::error::{Error, Result};
use crate::event::own::{Gap, GapCause};
use crate::event::{Kind, Masker, SessionId, Timestamp};
use crate::import::client::Client;
use crate::import::file::TranscriptFile;
use crate::import::formats::{self, is_refusal};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::{JsonRecord, TranscriptReader};
use crate::import::output::destination::Destination;
use crate::import::output::event::{Origin, ParsedEvent};
use crate::import::output::lifecycle::{HookMoment, session_started};
use crate::import::output::progress::{Progress, Remembered};
use crate::import::output::sink::SessionSink;
use crate::import::plan::jobs_for;
use crate::import::report::ImportReport;
use crate::store::disk::Lock;
use crate::store::{HookJob, Store};

/// Records one call of a hook. No other import runs while it exists.
pub(super) struct CallRecorder<'a> {
    destination: Destination<'a>,
    client: Client,
    /// Describes the session, for events that do not come from its transcript.
    stand_in_file: TranscriptFile,
    /// The origin of those events.
    stand_in_record: JsonRecord,
    called_at: Timestamp,
    _lock: Lock,
}

impl<'a> CallRecorder<'a> {
    /// Waits for any other import, and returns a recorder for the call that has this `job`.
    pub(super) fn new(
        store: &'a Store,
        client: Client,
        masker: Masker,
        keep_content: bool,
        job: &HookJob,
    ) -> Result<Self> {
        let path = Path::new("the hook's input");
        let session = Some(job.session.to_string());
        Ok(Self {
            _lock: store.lock_imports()?,
            destination: Destination::new(store, masker, keep_content),
            client,
            stand_in_file: TranscriptFile::new(
                path,
                client.format(),
                session,
                &RawObject::default(),
            ),
            stand_in_record: JsonRecord::placeholder(path),
            called_at: job.time(),
        })
    }

    /// Records what is new, and returns the session, unless too little is known yet to choose one.
    ///
    /// A transcript that cannot be imported is noted as a gap.
    pub(super) fn record(&mut self, input: &HookInput) -> Result<Option<SessionId>> {
        let is_end = input.is_session_end();
        self.destination.hook_moment = Some(HookMoment {
            time: self.called_at,
            is_idle: is_end || input.event == "Stop",
            is_end,
            ended_call: input.tool_use_id.clone().filter(|_| input.event.starts_with("Post")),
            folder: input.cwd.clone(),
        });
        let recorded = match input.transcript() {
            Some(path) => self.import_transcript(path, input),
            None => self.record_input(input),
        };
        recorded.or_else(|error| {
            self.note_gap(GapCause::TranscriptUnreadable, Some(&error))?;
            Ok(None)
        })
    }

    fn import_transcript(&mut self, path: &Path, input: &HookInput) -> Result<Option<SessionId>> {
        if !input.is_session_end()
            && let Some(session_id) = self.import_new_part(path, &input.session_id)?
        {
            return Ok(Some(session_id));
        }
        let transcript = match formats::identify(path)? {
            Some(file) if file.is_tentative => return Ok(None),
            Some(file) if file.format == self.client.format() => file,
            None if has_no_conversation_yet(path)? => return Ok(None),
            _ => return Err(Error::refused("the transcript is not in the client's format")),
        };
        let mut report = ImportReport::default();
        for job in jobs_for(self.client.files_to_import(transcript), &mut report) {
            job.importer.import(&self.destination, &job.files, &mut report)?;
        }
        Ok(report.sessions.pop().map(|session| session.session_id))
    }

    /// Imports what the files have gained since an earlier hook. `None` if all has to be read.
    fn import_new_part(&self, path: &Path, session: &str) -> Result<Option<SessionId>> {
        let destination = &self.destination;
        let Some(progress) =
            Progress::load(destination.store, &destination.hook_source(session, Some(path)))
        else {
            return Ok(None);
        };
        let session_id = progress.session_id.clone();
        let mut report = ImportReport::default();
        let Some(transcript) = self.client.describe_known(path, session)? else { return Ok(None) };
        let jobs = jobs_for(self.client.files_to_import(transcript), &mut report);
        let [job] = &jobs[..] else { return Ok(None) };
        if job.files.transcripts().count() != 1 {
            return Ok(None);
        }
        let read = |sink: &mut SessionSink<'_>, report: &mut ImportReport| {
            destination.read_group(sink, &job.files, self.client.reader(), report)
        };
        let is_done = destination.fill_from(progress, self.client.format(), &read, &mut report)?;
        Ok(is_done.then_some(session_id))
    }

    /// Records what the hook's own input says, for a session that has no transcript.
    fn record_input(&self, input: &HookInput) -> Result<Option<SessionId>> {
        let events = self.events_of_input(&RawObject::in_text(&input.json));
        let file = &self.stand_in_file;
        if events.is_empty() && !self.destination.has_imported(&file.session, file.format) {
            return Ok(None);
        }
        let mut all = vec![
            session_started(&self.stand_in_record, Some(self.called_at)),
            self.gap(GapCause::NoTranscript),
        ];
        all.extend(events);
        let moment = self.destination.hook_moment.as_ref();
        all.extend(moment.and_then(|moment| moment.session_ended(&self.stand_in_record, None)));
        self.append(all).map(Some)
    }

    /// The events that a hook's input tells of, with the keys that a transcript would give them.
    fn events_of_input(&self, input: &RawObject<'_>) -> Vec<ParsedEvent> {
        let origin = self.origin();
        let agent = input.name("agent_id").unwrap_or_default();
        let events = match input.name("hook_event_name").unwrap_or_default().as_str() {
            // A transcript that is only late would hold the prompt under another key.
            "UserPromptSubmit" if input.get("transcript_path").is_none() => {
                let step = origin.event(Kind::TaskAssigned, format!("prompt:{}", self.called_at));
                vec![step.content("prompt", input.text("prompt"))]
            }
            "PreToolUse" => tool_call(origin, input).into_iter().collect(),
            // Codex calls this hook whether or not the tool worked.
            "PostToolUse" => {
                finished_call(origin, input, (self.client == Client::ClaudeCode).then_some(true))
            }
            "PostToolUseFailure" => finished_call(origin, input, Some(false)),
            // Only a call that did not run reaches its batch with no outcome.
            "PostToolBatch" => {
                let calls = input.items("tool_calls").into_iter();
                calls.flat_map(|call| finished_call(origin, &call.object(), Some(false))).collect()
            }
            "SubagentStart" => {
                let step = origin.event(Kind::AgentSpawned, format!("agent:{agent}"));
                vec![step.set("agent_type", input.name("agent_type"))]
            }
            "SubagentStop" => {
                let step = origin.event(Kind::ResultReceived, format!("agent:{agent}:stopped"));
                vec![step.content("output", input.text("last_assistant_message"))]
            }
            "StopFailure" => {
                let step = origin.event(Kind::ErrorOccurred, format!("error:{}", self.called_at));
                vec![step.set("error_type", "api_error")]
            }
            _ => Vec::new(),
        };
        let with_circumstances = |event: ParsedEvent| {
            let mode = input.name("permission_mode").filter(|_| event.kind() == Kind::ToolCalled);
            if event.is_step() {
                event.set("agent_id", &agent).set("permission_mode", mode)
            } else {
                event
            }
        };
        events.into_iter().map(with_circumstances).collect()
    }

    /// Records that the session lacks something, with the message of the `error` that was met.
    ///
    /// Each cause is noted once in a session, since one that lasts would otherwise fill the log.
    pub(super) fn note_gap(&self, cause: GapCause, error: Option<&Error>) -> Result<()> {
        tracing::debug!(cause = cause.name(), "noting a gap");
        self.append(vec![self.gap(cause).content("message", error.map(Error::to_string))]).map(drop)
    }

    fn gap(&self, cause: GapCause) -> ParsedEvent {
        let key = format!("gap:{}:{}", self.stand_in_file.session, cause.name());
        self.origin().own(key, &Gap { cause, about: String::new() })
    }

    fn origin(&self) -> Origin<'_> {
        Origin { record: &self.stand_in_record, time: Some(self.called_at) }
    }

    /// Appends those of `events` that are new to the session, and returns its id.
    fn append(&self, events: Vec<ParsedEvent>) -> Result<SessionId> {
        let (destination, file) = (&self.destination, &self.stand_in_file);
        let report = &mut ImportReport::default();
        let session_id = destination.choose_session(file, report)?;
        let source = destination.hook_source(&file.session, None);
        let fill = |sink: &mut SessionSink<'_>, report: &mut ImportReport| {
            emit_in_order(&events, sink, report)
        };
        let progress = Progress::load(destination.store, &source);
        let is_done = match progress.filter(|progress| progress.session_id == session_id) {
            Some(progress) => destination.fill_from(progress, file.format, &fill, report)?,
            None => false,
        };
        if !is_done {
            destination.fill_from_start(source, &session_id, file, &fill, report)?;
        }
        Ok(session_id)
    }
}

/// Gives `sink` the events of a hook's input, each step after the one before.
fn emit_in_order(
    events: &[ParsedEvent],
    sink: &mut SessionSink<'_>,
    report: &mut ImportReport,
) -> Result<()> {
    /// How many of the latest entries the next hook is told of. It may bring the result of any.
    const RECENT: usize = 128;
    // The input does not say what used what, so a step follows all that has no follower yet.
    sink.follow_last_steps();
    let mut previous_step = Vec::new();
    for mut event in events.iter().cloned() {
        if event.is_step() {
            event.deps = Some(std::mem::replace(&mut previous_step, vec![event.key.clone()]));
        }
        sink.emit(event, report)?;
    }
    let keys = sink.ledger().recent_or_unfollowed_keys(RECENT).cloned().collect();
    sink.leave_reader_state(&true, Remembered { keys, ..Remembered::default() });
    Ok(())
}

/// The step for the tool call that `call` describes. `None` if it has no id.
fn tool_call(origin: Origin<'_>, call: &RawObject<'_>) -> Option<ParsedEvent> {
    let step = origin
        .event(Kind::ToolCalled, call.name("tool_use_id")?)
        .set("tool_name", call.name("tool_name"))
        .in_folder(call.string("cwd"))
        .content("input", call.get("tool_input").map(|input| input.json().to_owned()));
    Some(step)
}

/// The step for a tool call that has come back, and the amendment that holds its result.
fn finished_call(
    origin: Origin<'_>,
    call: &RawObject<'_>,
    success: Option<bool>,
) -> Vec<ParsedEvent> {
    let Some(step) = tool_call(origin, call) else { return Vec::new() };
    let output = call.text("tool_response").or_else(|| call.text("error"));
    let is_denied = success != Some(true) && output.as_deref().is_some_and(is_refusal);
    let result = origin
        .amendment(&step.key, format!("{}:result", step.key))
        .returned(success)
        .set("duration_ms", call.count("duration_ms"))
        .content("output", output);
    vec![step, if is_denied { result.denied() } else { result }]
}

/// Whether the transcript is empty, or has only the records that Claude Code writes before a prompt.
fn has_no_conversation_yet(path: &Path) -> Result<bool> {
    let (mut transcript, mut report) = (TranscriptReader::open(path)?, ImportReport::default());
    while let Some(record) = transcript.next(&mut report)? {
        if !["summary", "file-history-snapshot"].contains(&record.fields().kind().as_str()) {
            return Ok(false);
        }
    }
    Ok(report.warning_count == 0)
}
