//! Imports a session while its client is still running it.

use std::path::Path;

use super::item::{Item, Origin};
use super::raw::Object;
use super::survey::{self, Format, Survey};
use super::target::Importer;
use super::transcript::Entry;
use super::{ImportReport, codex, import_group};
use crate::error::{Error, Result};
use crate::event::{GAP, Kind, Masker, SessionId, Timestamp};
use crate::store::disk::Lock;
use crate::store::{Store, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Client {
    ClaudeCode,
    Codex,
}

impl Client {
    pub(crate) const ALL: [Self; 2] = [Self::ClaudeCode, Self::Codex];

    pub(super) fn format(self) -> Format {
        match self {
            Self::ClaudeCode => Format::ClaudeCode,
            Self::Codex => Format::Codex,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.format().name()
    }
}

/// Why a session lacks something.
#[derive(Clone, Copy)]
pub(crate) enum Gap {
    NoTranscript,
    Transcript,
    Files,
    Stopped,
}

/// The moment of a session at which a hook was called.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) time: Timestamp,
    /// Whether the agent is between turns, so that its files agree with one another.
    pub(super) is_idle: bool,
    pub(super) is_end: bool,
}

impl Moment {
    pub(super) fn opening(entry: &Entry, started: Option<Timestamp>) -> Item {
        Origin { entry, time: started }.step(Kind::SessionStarted, "session:started")
    }

    pub(super) fn closing(self, entry: &Entry, status: Option<&str>) -> Option<Item> {
        let origin = Origin { entry, time: Some(self.time) };
        let key = format!("session:ended:{}", self.time);
        self.is_end.then(|| origin.step(Kind::SessionEnded, key).set("status", status))
    }
}

/// How a session ends if this is the last thing that its lead agent does.
pub(super) fn status_after(item: &Item) -> Option<&'static str> {
    let is = |field: &str, value: &str| item.data.get(field).is_some_and(|it| it == value);
    match Kind::of(&item.event) {
        _ if item.data.contains_key("agent_id") => None,
        _ if is("context_type", "interruption") || is("error_type", "turn_aborted") => {
            Some("aborted")
        }
        Kind::TaskAssigned => Some("aborted"),
        Kind::ErrorOccurred => Some("failed"),
        Kind::ToolCalled if !is("tool_name", "StructuredOutput") => Some("partial"),
        Kind::ToolCalled | Kind::LlmCalled => Some("completed"),
        _ => None,
    }
}

pub(crate) struct Live<'a> {
    importer: Importer<'a>,
    /// Stands in where there is no transcript to survey.
    unseen: Survey,
    time: Timestamp,
    _lock: Lock,
}

impl<'a> Live<'a> {
    pub(crate) fn new(
        store: &'a Store,
        client: Client,
        masker: Masker,
        keep_content: bool,
        ticket: &Ticket,
    ) -> Result<Self> {
        let session = Some(ticket.session.to_string());
        Ok(Self {
            _lock: store.lock_imports()?,
            importer: Importer::new(store, masker, keep_content),
            unseen: Survey::new(
                "the hook's input".as_ref(),
                client.format(),
                session,
                &Object::default(),
            ),
            time: ticket.time(),
        })
    }

    /// Returns the session, unless the transcript has not yet said enough to choose one.
    pub(crate) fn transcript(&mut self, path: &Path, event: &str) -> Result<Option<SessionId>> {
        let is_end = event == "SessionEnd";
        self.importer.moment =
            Some(Moment { time: self.time, is_idle: is_end || event == "Stop", is_end });
        let own = match Survey::of(path)? {
            Some(survey) if survey.format == self.unseen.format && !survey.tentative => survey,
            Some(survey) if survey.tentative => return Ok(None),
            None if path.metadata().is_ok_and(|file| file.len() == 0) => return Ok(None),
            _ => return Err(Error::refused("the transcript is not in the client's format")),
        };
        let mut report = ImportReport::default();
        let files =
            if own.format == Format::Codex { codex::with_relatives(own) } else { vec![own] };
        for group in survey::grouped(files, &mut report) {
            import_group(&mut self.importer, &group, &mut report)?;
        }
        if report.warnings.iter().any(|problem| problem.message.starts_with("skipped")) {
            self.gap(Gap::Transcript, None)?;
        }
        Ok(report.sessions.pop().map(|imported| imported.session_id))
    }

    /// Records what the hook's own input says, under the ids that a transcript would give.
    pub(crate) fn without_transcript(&mut self, input: &str) -> Result<Option<SessionId>> {
        let (entry, notice) = (Entry::blank(&self.unseen.path), Object::in_text(input));
        let origin = Origin { entry: &entry, time: Some(self.time) };
        let event = notice.name("hook_event_name").unwrap_or_default();
        let agent = notice.name("agent_id");
        let of_agent = |what: &str| format!("agent:{}{what}", agent.as_deref().unwrap_or_default());
        let mut items = match event.as_str() {
            // A transcript that is only late would hold the prompt under another id.
            "UserPromptSubmit" if notice.get("transcript_path").is_none() => {
                let step = origin.step(Kind::TaskAssigned, format!("prompt:{}", self.time));
                vec![step.content("prompt", notice.text("prompt"))]
            }
            "PreToolUse" => call(origin, &notice, None),
            "PostToolUse" => call(
                origin,
                &notice,
                Some((self.unseen.format == Format::ClaudeCode).then_some(true)),
            ),
            "PostToolUseFailure" => call(origin, &notice, Some(Some(false))),
            // Only a call that was refused reaches its batch with no outcome.
            "PostToolBatch" => {
                let calls = notice.items("tool_calls").into_iter();
                calls.flat_map(|it| call(origin, &it.object(), Some(Some(false)))).collect()
            }
            "SubagentStart" => {
                let step = origin.step(Kind::AgentSpawned, of_agent(""));
                vec![step.set("agent_type", notice.name("agent_type"))]
            }
            "SubagentStop" => {
                let step = origin.step(Kind::ResultReceived, of_agent(":stopped"));
                vec![step.content("output", notice.text("last_assistant_message"))]
            }
            "StopFailure" => {
                vec![
                    origin
                        .step(Kind::ErrorOccurred, format!("error:{}", self.time))
                        .set("error_type", "api_error"),
                ]
            }
            _ => Vec::new(),
        };
        items = items
            .into_iter()
            .map(|it| if it.is_step() { it.set("agent_id", &agent) } else { it })
            .collect();
        let is_known = self.importer.has_imported(&self.unseen.session, self.unseen.format);
        if items.is_empty() && !is_known {
            return Ok(None);
        }
        let moment = Moment { time: self.time, is_idle: true, is_end: event == "SessionEnd" };
        let opening =
            [Moment::opening(&entry, Some(self.time)), self.gap_item(&entry, Gap::NoTranscript)];
        self.write(opening.into_iter().chain(items).chain(moment.closing(&entry, None)).collect())
            .map(Some)
    }

    pub(crate) fn gap(&mut self, gap: Gap, error: Option<&Error>) -> Result<()> {
        let item = self.gap_item(&Entry::blank(&self.unseen.path), gap);
        self.write(vec![item.content("message", error.map(ToString::to_string))]).map(drop)
    }

    /// Each cause is noted once: one that lasts would otherwise fill the log.
    fn gap_item(&self, entry: &Entry, gap: Gap) -> Item {
        let cause =
            ["no_transcript", "transcript_unreadable", "files_not_recorded", "recorder_stopped"]
                [gap as usize];
        let key = format!("gap:{}:{cause}", self.unseen.session);
        Origin { entry, time: Some(self.time) }.custom(GAP, key).set("cause", cause)
    }

    fn write(&mut self, items: Vec<Item>) -> Result<SessionId> {
        let mut report = ImportReport::default();
        let session = self.importer.session_for(&self.unseen, &mut report)?;
        let mut sink = self.importer.sink(&session, &self.unseen)?;
        // The input does not say what used what, so a step follows all that has no follower yet.
        sink.follow_loose_ends();
        let mut last = Vec::new();
        for mut item in items {
            if item.is_step() {
                item.deps = Some(std::mem::replace(&mut last, vec![item.key.clone()]));
            }
            sink.emit(item, &mut report)?;
        }
        sink.finish(&mut report).map(|()| session)
    }
}

/// With `result`, the call has come back; inside it is whether it worked, if that is known.
fn call(origin: Origin<'_>, call: &Object<'_>, result: Option<Option<bool>>) -> Vec<Item> {
    let Some(key) = call.name("tool_use_id") else { return Vec::new() };
    let step = origin.step(Kind::ToolCalled, &key).set("tool_name", call.name("tool_name"));
    let step = step.content("input", call.get("tool_input").map(|input| input.json().to_owned()));
    let outcome = result.map(|success| {
        let outcome = origin.amendment(&key, format!("{key}:result")).returned(success);
        let output = call.text("tool_response").or_else(|| call.text("error"));
        outcome.set("duration_ms", call.count("duration_ms")).content("output", output)
    });
    [step].into_iter().chain(outcome).collect()
}
