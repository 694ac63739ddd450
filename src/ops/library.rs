//! The library's public face: a thin layer over what the commands use.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::analysis::close_session;
use crate::error::{Error, Result};
use crate::event::{Drafter, EventHash, Kind, SessionId, Verdict};
use crate::fold::{Seq, Standing, State};
use crate::governance::verify_session;
use crate::session;
use crate::session::{ForkOptions, Judgement, OpenSession, SessionWriter};
use crate::store::disk::Files;
use crate::store::{self, Store};

/// The hash of an event. It prints and parses as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hash(EventHash);

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self)
    }
}

/// An event to append. It is checked, and its secrets are masked, as `agentlog append` does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Event(Value);

impl Event {
    /// An event of a type such as `tool_called`, or of a type of your own.
    pub fn new(event_type: &str) -> Self {
        Self(json!({ "event": event_type }))
    }

    /// Sets a field of `data`, which goes into the log itself.
    pub fn data(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["data"][field] = value.into();
        self
    }

    /// Adds an item of content, which is stored apart from the log.
    pub fn content(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0["content"][name] = value.into();
        self
    }

    /// States the steps that it used. Without this, it follows its agent's previous step.
    pub fn after(mut self, steps: impl IntoIterator<Item = Hash>) -> Self {
        self.0["deps"] = steps.into_iter().map(|step| step.to_string()).collect();
        self
    }
}

/// A store. Any number of threads and processes may use one at once.
#[derive(Clone)]
pub struct Log(Arc<Store>);

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Log").field(&self.0.root()).finish()
    }
}

impl Log {
    /// Opens the store in `folder`, which the first write creates.
    pub fn open(folder: impl Into<PathBuf>) -> Result<Self> {
        Store::open(folder.into(), Files::os()).map(|store| Self(Arc::new(store)))
    }

    /// The session called `id`, which its first event creates.
    pub fn session(&self, id: &str) -> Result<Session> {
        Ok(Session { log: self.clone(), id: id.parse()? })
    }
}

/// One session of a [`Log`].
#[derive(Clone, Debug)]
pub struct Session {
    log: Log,
    id: SessionId,
}

/// A live step, and how far it can be trusted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Its event's hash.
    pub hash: Hash,
    /// Its name, its tool's, or else its event's type.
    pub name: String,
    /// Its trust state.
    pub state: State,
}

/// Where a session stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The live steps, in log order.
    pub steps: Vec<Step>,
    /// The failed or suspect steps that have no such step upstream.
    pub root_causes: Vec<Hash>,
    /// The last trusted step before the first root cause.
    pub resume_from: Option<Hash>,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// Returns once the event is durable. A `session_ended` also writes the session's reports.
    pub fn append(&self, event: &Event) -> Result<Hash> {
        let store = &self.log.0;
        let (draft, _) =
            Drafter::new(store.config()?.masker).input(&event.0.to_string(), store::now())?;
        let has_ended = draft.kind == Kind::SessionEnded;
        let hash = SessionWriter::new(store, &self.id).append(&[draft])?.all()?[0];
        if has_ended {
            // An error would say that the event was not stored, and the reports can be made again.
            let _ = close_session(store, &self.id);
        }
        Ok(Hash(hash))
    }

    /// Records a verdict on a step, and returns the verdict's own hash.
    pub fn judge(&self, step: Hash, verdict: Verdict) -> Result<Hash> {
        let (mut view, step) = self.find(step)?;
        let judgement = Judgement { verdict, upstream: false, by: None, reason: None, key: None };
        session::judge(&self.log.0, &mut view, step, &judgement).map(|judged| Hash(judged.hash))
    }

    /// The states allow for the policy in the settings, and for trust that an ancestor has withdrawn.
    pub fn status(&self) -> Result<Status> {
        let session = OpenSession::open(&self.log.0, &self.id)?;
        session.require_settings()?;
        let (graph, trust) = (&session.graph, session.trust()?);
        let (standing, hash) = (Standing::of(graph, &trust), |step| Hash(graph.hash(step)));
        let step = |step| Step {
            hash: hash(step),
            name: graph.name(step).to_owned(),
            state: trust.state(step),
        };
        Ok(Status {
            steps: graph.live().map(step).collect(),
            root_causes: standing.root_causes.into_iter().map(hash).collect(),
            resume_from: standing.resume_from.map(hash),
        })
    }

    /// Starts a session that keeps the work up to `boundary`. Refuses a step that is not trusted.
    pub fn fork(&self, boundary: Hash) -> Result<Self> {
        let (mut view, at) = self.find(boundary)?;
        let request = ForkOptions { at: Some(at), name: None, keep_trusted: false, force: false };
        let forked = session::fork(&self.log.0, &mut view, &request)?;
        Ok(Self { log: self.log.clone(), id: forked.session })
    }

    /// Checks every byte of the history and its content, and returns the head's hash.
    pub fn verify(&self) -> Result<Hash> {
        let verified = verify_session(&self.log.0, &self.id, None)?;
        verified.damage.into_iter().next().map_or(Ok(()), Err)?;
        let head = verified.sessions.first().map(|session| Hash(session.head));
        head.ok_or_else(|| Error::damaged(format!("session {} could not be read", self.id)))
    }

    /// Checks the history, and gives `each` its stored lines in order, dropped steps included.
    pub fn replay(&self, mut each: impl FnMut(&str)) -> Result<()> {
        let history = self.log.0.history(&self.id)?;
        history.scan(|event| {
            each(event.line());
            Ok(())
        })?;
        history.require_head()
    }

    fn find(&self, event: Hash) -> Result<(OpenSession, Seq)> {
        let (view, text) = (OpenSession::open(&self.log.0, &self.id)?, event.to_string());
        let seq = view.require(&text)?;
        Ok((view, seq))
    }
}
