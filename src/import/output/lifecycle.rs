//! The events that open and close a session that hooks record. A transcript has none of its own.

use std::path::PathBuf;

use super::event::{Origin, ParsedEvent};
use crate::checkout::Repository;
use crate::event::{Kind, Timestamp};
use crate::import::input::transcript::JsonRecord;

/// The point in a running session at which a hook was called.
#[derive(Clone)]
pub(in crate::import) struct HookMoment {
    pub(in crate::import) time: Timestamp,
    /// Whether the agent is between turns, so that its files agree with one another.
    pub(in crate::import) is_idle: bool,
    /// Whether the session is ending.
    pub(in crate::import) is_end: bool,
    /// The id of the tool call that has just ended, if that is why the hook was called.
    pub(in crate::import) ended_call: Option<String>,
    /// The folder in which the agent is working, if the hook says.
    pub(in crate::import) folder: Option<PathBuf>,
}

/// How a session ended.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::import) enum EndStatus {
    Completed,
    Partial,
    Failed,
    Aborted,
}

/// The event that opens a session. It has a fixed key, so it is recorded once.
pub(in crate::import) fn session_started(
    record: &JsonRecord,
    time: Option<Timestamp>,
) -> ParsedEvent {
    Origin { record, time }.event(Kind::SessionStarted, "session:started")
}

impl HookMoment {
    /// The Git commit that the agent's folder was at when its session `started`, or else is at now.
    pub(super) fn commit_at_start(&self, started: Option<Timestamp>) -> Option<String> {
        Repository::around(self.folder.as_deref()?)?.commit_at(started.unwrap_or(self.time))
    }

    /// The event that closes the session, if it is ending.
    pub(in crate::import) fn session_ended(
        &self,
        record: &JsonRecord,
        status: Option<EndStatus>,
    ) -> Option<ParsedEvent> {
        let origin = Origin { record, time: Some(self.time) };
        let key = format!("session:ended:{}", self.time);
        self.is_end.then(|| origin.event(Kind::SessionEnded, key).set("status", status))
    }
}

impl EndStatus {
    /// How a session ends if `event` is the last thing in it. `None` if the event says nothing of that.
    pub(super) fn after(event: &ParsedEvent) -> Option<Self> {
        let is = |field: &str, value: &str| event.string(field) == Some(value);
        if event.data.contains_key("agent_id") {
            return None;
        }
        if is("context_type", "interruption") || is("error_type", "turn_aborted") {
            return Some(Self::Aborted);
        }
        match event.kind() {
            Kind::TaskAssigned => Some(Self::Aborted),
            Kind::ErrorOccurred => Some(Self::Failed),
            Kind::ToolCalled if !is("tool_name", "StructuredOutput") => Some(Self::Partial),
            Kind::ToolCalled | Kind::LlmCalled => Some(Self::Completed),
            _ => None,
        }
    }
}
