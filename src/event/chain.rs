//! The hash chain: how each event of a log must follow the one before.

use super::envelope::Event;
use super::ids::{EventHash, SessionId};
use super::kind::Kind;

/// The end of a chain: what the next event's `seq` and `prev` must be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Chain {
    pub(crate) next_seq: u64,
    pub(crate) head: Option<EventHash>,
}

impl Chain {
    /// The end of the chain just before `event`.
    pub(crate) fn before(event: Event<'_>) -> Self {
        Self { next_seq: event.seq(), head: event.prev() }
    }

    /// The end of the chain whose last event is `event`.
    pub(crate) fn after(event: Event<'_>) -> Self {
        Self { next_seq: event.seq() + 1, head: Some(event.hash()) }
    }

    /// Checks that `event` can stand in the log of `session`: first in the file, or after `self`.
    pub(crate) fn check_next(
        self,
        event: Event<'_>,
        session: &SessionId,
        first_in_file: bool,
    ) -> Result<(), String> {
        let forked = event.kind() == Kind::SessionForked;
        // The first event of a fork follows its parent's log, which is checked on opening.
        let expected = if first_in_file && forked { Self::before(event) } else { self };
        if event.seq() != expected.next_seq {
            Err(format!(
                "seq is {} where {} was expected: an event was removed, repeated or moved",
                event.seq(),
                expected.next_seq
            ))
        } else if event.prev() != expected.head {
            Err("`prev` is not the hash of the event before: one of them was replaced".to_owned())
        } else if event.session_id() != session.as_str() {
            Err(format!("the event belongs to another session than {session}"))
        } else if forked && !(first_in_file && event.prev().is_some() && event.fork().is_some()) {
            Err("this session_forked is out of place, or does not name its parent".to_owned())
        } else if event.lacks_subject_or_verdict() {
            Err(format!("this {} lacks its subject or verdict", event.type_name()))
        } else {
            Ok(())
        }
    }
}
