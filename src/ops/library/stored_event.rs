//! An event as it is read back, with its typed data and its content.

use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use super::hash::Hash;
use crate::error::{Error, Result};
use crate::event::{Event, EventHash, Kind, Outcome, Timestamp, Verdict};
use crate::ops::events;

/// An event of a session's history, which has been checked against its hash.
///
/// It says only what was recorded in it. A later `step_amended` event can add to a step, as the
/// result of a tool call does.
#[derive(Clone, Debug)]
pub struct StoredEvent(pub(super) events::StoredEvent);

/// An event's type, with the main fields of its `data`. A field that was not recorded is `None`.
///
/// [`StoredEvent::data_as`] reads any other field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are those of `docs/events.md`, under the same names")]
pub enum EventData {
    /// A session began.
    #[non_exhaustive]
    SessionStarted { task_description: Option<String> },
    /// A session ended.
    #[non_exhaustive]
    SessionEnded { status: Option<String> },
    /// A fork began, at the step `boundary` of the session `parent`.
    #[non_exhaustive]
    SessionForked { parent: String, boundary: Option<Hash>, forced: bool },
    /// A step: an agent started another.
    #[non_exhaustive]
    AgentSpawned { agent_type: Option<String>, model: Option<String>, parent_agent: Option<String> },
    /// A step: a task was given to an agent.
    #[non_exhaustive]
    TaskAssigned { task_id: Option<String>, agent: Option<String> },
    /// A step: a model was called.
    #[non_exhaustive]
    LlmCalled { model: Option<String> },
    /// A step: a tool was called.
    #[non_exhaustive]
    ToolCalled { tool_name: Option<String> },
    /// A step: an agent returned its result.
    #[non_exhaustive]
    ResultReceived {},
    /// A step: a choice was made.
    #[non_exhaustive]
    DecisionMade { decision_type: Option<String> },
    /// A step: an agent saved its state.
    #[non_exhaustive]
    CheckpointSaved { checkpoint_type: Option<String>, location: Option<String> },
    /// A step: something went wrong.
    #[non_exhaustive]
    ErrorOccurred { error_type: Option<String> },
    /// A step: another round of the work began.
    #[non_exhaustive]
    IterationStarted { iteration_number: Option<u64> },
    /// A step: a call or a statement of a program ran.
    #[non_exhaustive]
    StepCaptured { name: Option<String> },
    /// More became known of the step `subject`, such as its outcome.
    #[non_exhaustive]
    StepAmended { subject: Hash },
    /// A run of a program began.
    #[non_exhaustive]
    RunStarted { run_id: Option<String> },
    /// A run of a program ended.
    #[non_exhaustive]
    RunFinished { run_id: Option<String> },
    /// The step `subject` was judged. Whether that counts is for [`Session::why`](crate::Session::why) to say.
    #[non_exhaustive]
    VerdictRecorded { subject: Hash, verdict: Verdict, by: Option<String> },
    /// The step `subject` was repaired.
    #[non_exhaustive]
    RepairApplied { subject: Option<Hash>, by: Option<String> },
    /// Content was erased.
    #[non_exhaustive]
    ContentErased { by: Option<String>, reason: Option<String> },
    /// A type of your own, or agentlog's own bookkeeping. [`StoredEvent::event_type`] names it.
    Other,
}

/// The tokens that a step used, in buckets that do not overlap. `None` was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tokens {
    /// Input that was neither read from a cache nor written to one.
    pub input: Option<u64>,
    /// Output.
    pub output: Option<u64>,
    /// Input that was read from a cache.
    pub cache_read: Option<u64>,
    /// Input that was written to a cache.
    pub cache_write: Option<u64>,
    /// Whether the counts are estimates.
    pub estimated: bool,
}

/// An item of an event's content.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Content {
    /// Text is UTF-8, and any other value is JSON, unless it is a file's own bytes.
    pub bytes: Vec<u8>,
    /// Whether a secret in it was masked, so that these are not the exact bytes.
    pub masked: bool,
    /// Whether it was erased, and these are the bytes of its copy without the text.
    pub copy: bool,
}

impl StoredEvent {
    fn get(&self) -> Event<'_> {
        self.0.get()
    }

    /// Its hash.
    pub fn hash(&self) -> Hash {
        Hash(self.get().hash())
    }

    /// Its position in the history, from 0.
    pub fn seq(&self) -> u64 {
        self.get().seq()
    }

    /// Its type, such as `tool_called`.
    pub fn event_type(&self) -> &str {
        self.get().type_name()
    }

    /// Whether it is a step, and so can be judged.
    pub fn is_step(&self) -> bool {
        self.get().kind().is_step()
    }

    /// The session that recorded it, which in a fork may be an ancestor.
    pub fn session_id(&self) -> &str {
        self.get().session_id()
    }

    /// When it happened, as its writer said.
    pub fn timestamp(&self) -> SystemTime {
        system_time(self.get().timestamp())
    }

    /// The agent that it belongs to. The lead agent has no id.
    pub fn agent_id(&self) -> Option<String> {
        self.get().facts().agent_id.map(Into::into)
    }

    /// Whether it worked, if it records a success or a failure.
    pub fn succeeded(&self) -> Option<bool> {
        match self.get().facts().outcome()? {
            Outcome::Succeeded => Some(true),
            Outcome::Failed => Some(false),
            Outcome::Other => None,
        }
    }

    /// How long it took.
    pub fn duration(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.get().facts().duration_ms? / 1000.0).ok()
    }

    /// The tokens that it used.
    pub fn tokens(&self) -> Option<Tokens> {
        self.get().facts().usage.map(|usage| Tokens {
            input: usage.input,
            output: usage.output,
            cache_read: usage.cache_read,
            cache_write: usage.cache_write,
            estimated: usage.estimated,
        })
    }

    /// The names of its items of content, for [`Session::content`](crate::Session::content).
    pub fn content_names(&self) -> Vec<String> {
        self.get().content().map(|(name, _)| name.into()).collect()
    }

    /// Its stored line of JSON, without the newline.
    pub fn line(&self) -> &str {
        self.get().line()
    }

    /// Its `data` as a type of your own, or as a [`serde_json::Value`].
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let session = agentlog::Log::open(folder.path())?.session("job")?;
    /// #[derive(serde::Deserialize)]
    /// struct Scored {
    ///     score: f64,
    /// }
    ///
    /// let hash = session.append(&agentlog::Event::new("scored").data("score", 0.5))?;
    /// assert_eq!(session.event(hash)?.data_as::<Scored>()?.score, 0.5);
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn data_as<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(self.get().data().text()).map_err(|cause| {
            let event = self.get().hash().short();
            Error::refused(format!("the data of {event} has another shape: {cause}"))
                .caused_by(cause)
        })
    }

    /// Its type, with the main fields of its `data`.
    pub fn data(&self) -> EventData {
        known_data(self.get()).unwrap_or(EventData::Other)
    }
}

/// `None` for a type that has no variant, or an event that lacks a field which its type requires.
fn known_data(event: Event<'_>) -> Option<EventData> {
    let data = event.data();
    let text = |field| data.get_str(field).map(String::from);
    let subject = text("subject").and_then(|hash| EventHash::from_hex(&hash)).map(Hash);
    Some(match event.kind() {
        Kind::SessionStarted => {
            EventData::SessionStarted { task_description: text("task_description") }
        }
        Kind::SessionEnded => EventData::SessionEnded { status: text("status") },
        Kind::SessionForked => {
            let fork = event.fork()?;
            let (parent, boundary) = (fork.parent.to_string(), fork.boundary.map(Hash));
            EventData::SessionForked { parent, boundary, forced: fork.forced }
        }
        Kind::AgentSpawned => EventData::AgentSpawned {
            agent_type: text("agent_type"),
            model: text("model"),
            parent_agent: text("parent_agent"),
        },
        Kind::TaskAssigned => {
            EventData::TaskAssigned { task_id: text("task_id"), agent: text("agent") }
        }
        Kind::LlmCalled => EventData::LlmCalled { model: text("model") },
        Kind::ToolCalled => EventData::ToolCalled { tool_name: text("tool_name") },
        Kind::ResultReceived => EventData::ResultReceived {},
        Kind::DecisionMade => EventData::DecisionMade { decision_type: text("decision_type") },
        Kind::CheckpointSaved => EventData::CheckpointSaved {
            checkpoint_type: text("checkpoint_type"),
            location: text("location"),
        },
        Kind::ErrorOccurred => EventData::ErrorOccurred { error_type: text("error_type") },
        Kind::IterationStarted => EventData::IterationStarted {
            iteration_number: data.get("iteration_number").and_then(|number| number.as_u64()),
        },
        Kind::StepCaptured => EventData::StepCaptured { name: text("name") },
        Kind::StepAmended => EventData::StepAmended { subject: subject? },
        Kind::RunStarted => EventData::RunStarted { run_id: text("run_id") },
        Kind::RunFinished => EventData::RunFinished { run_id: text("run_id") },
        Kind::VerdictRecorded => EventData::VerdictRecorded {
            subject: subject?,
            verdict: event.verdict()?,
            by: text("by"),
        },
        Kind::RepairApplied => EventData::RepairApplied { subject, by: text("by") },
        Kind::ContentErased => EventData::ContentErased { by: text("by"), reason: text("reason") },
        _ => return None,
    })
}

pub(super) fn system_time(timestamp: Timestamp) -> SystemTime {
    let distance = Duration::from_millis(timestamp.millis().unsigned_abs());
    let time = match timestamp.millis() {
        0.. => SystemTime::UNIX_EPOCH.checked_add(distance),
        _ => SystemTime::UNIX_EPOCH.checked_sub(distance),
    };
    // Only a platform whose clock starts after the year 0 can fail to hold it.
    time.unwrap_or(SystemTime::UNIX_EPOCH)
}
