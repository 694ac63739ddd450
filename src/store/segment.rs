//! The part of one log file that belongs to a history.

use std::path::PathBuf;

use foldhash::HashMap;

use super::disk::OpenFile;
use super::scan::{self, Position};
use crate::error::Result;
use crate::event::{Chain, Digest, EventHash, SessionForked, SessionId};

/// The part of one session's log that belongs to a history.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) session: SessionId,
    /// How many bytes of the file belong.
    pub(crate) size: u64,
    /// The chain just before its first event.
    pub(crate) start: Chain,
    /// The chain just after its last event.
    pub(crate) end: Chain,
    /// The data of its first event, if the session is a fork.
    pub(crate) fork: Option<SessionForked>,
    pub(super) path: PathBuf,
    /// The file's generation in the cache. `None` if the file is not the store's own, and so is
    /// never cached.
    pub(super) generation: Option<Digest>,
}

impl Segment {
    /// The start of the log in `file`, up to `end`. It checks the first line, and takes `end` on
    /// trust.
    pub(super) fn new(file: &OpenFile, session: &SessionId, end: Position) -> Result<Self> {
        let first = scan::require_event_at(file, session, 0)?;
        let first = first.get();
        Chain::default()
            .check_next(first, session, true)
            .map_err(|cause| scan::damage(file, session, 0, &cause))?;
        Ok(Self {
            session: session.clone(),
            size: end.offset,
            start: Chain::before(first),
            end: end.chain,
            fork: first.fork(),
            path: file.path.clone(),
            generation: None,
        })
    }

    /// The number of events in it.
    pub(crate) fn events(&self) -> u64 {
        self.end.next_seq.saturating_sub(self.start.next_seq)
    }

    /// The name in the cache of one of a session's files.
    pub(super) fn cache_name(session: &SessionId, what: &str) -> String {
        format!("sessions/{session}/{what}")
    }
}

/// Inherited segments that have been checked against their forks, by the hash of their last event.
#[derive(Default)]
pub(super) struct CheckedAncestors(HashMap<Option<EventHash>, Segment>);

impl CheckedAncestors {
    pub(super) fn insert(&mut self, segment: &Segment) {
        self.0.entry(segment.end.head).or_insert_with(|| segment.clone());
    }

    /// What a fork that starts at `start` inherits from its parent's own log.
    pub(super) fn parent(&self, fork: &SessionForked, start: Chain) -> Option<&Segment> {
        let known = self.0.get(&start.head)?;
        (known.session == fork.parent && known.size == fork.parent_size && known.end == start)
            .then_some(known)
    }
}
