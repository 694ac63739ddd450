//! What a push or a pull did.

use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind, Result};
use crate::event::{EventHash, SessionId};

/// The outcome of a push or a pull.
#[derive(Debug, Default, Serialize)]
pub(crate) struct TransferReport {
    /// Each fork comes after its parent.
    pub(crate) sessions: Vec<TransferredSession>,
    /// How many items of content were sent or received.
    pub(crate) content_items: u64,
    /// How many items were erased on the receiving side.
    pub(crate) content_erased: u64,
    pub(crate) warnings: Vec<String>,
    /// Why sessions were left as they are. The others were still transferred.
    #[serde(serialize_with = "serialize_messages")]
    pub(crate) failures: Vec<Error>,
}

/// What a transfer did to one session.
#[derive(Debug, Serialize)]
pub(crate) struct TransferredSession {
    pub(crate) session_id: SessionId,
    pub(crate) change: TransferChange,
    pub(crate) new_events: u64,
    /// Its last event on the receiving side.
    pub(crate) head: EventHash,
}

/// How a session on the receiving side changed, or why it did not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TransferChange {
    Created,
    Extended,
    Unchanged,
    /// The receiving side has more.
    Ahead,
    /// Each side has events that the other lacks.
    Diverged,
}

impl TransferReport {
    /// Lists an error among the failures, and returns whether `outcome` was a success.
    ///
    /// An I/O error is returned instead, since it would meet every other session too.
    pub(super) fn record_outcome(&mut self, outcome: Result<()>) -> Result<bool> {
        match outcome {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            Err(error) => {
                self.failures.push(error);
                Ok(false)
            }
        }
    }

    pub(super) fn add_session(&mut self, session: TransferredSession) {
        let TransferredSession { session_id, change, new_events, .. } = &session;
        tracing::debug!(session = %session_id, ?change, new_events, "transferred");
        self.sessions.push(session);
    }
}

/// The failure of a fork that is left out because its parent could not be transferred.
pub(super) fn parent_not_transferred(session: &SessionId, parent: &SessionId) -> Error {
    Error::refused(format!(
        "{session} was left out: its parent {parent}, whose verdicts it relies on, has to go first"
    ))
}

fn serialize_messages<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(Error::to_string))
}
