//! The part of one log file that belongs to a history.

use std::path::PathBuf;

use foldhash::HashMap;

use super::disk::Handle;
use super::scan::{self, Position};
use crate::error::Result;
use crate::event::{Chain, Digest, EventHash, SessionForked, SessionId};

/// The part of one session's log that belongs to a history.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) session: SessionId,
    /// How many bytes of the file belong.
    pub(crate) size: u64,
    pub(crate) start: Chain,
    pub(crate) end: Chain,
    pub(crate) fork: Option<SessionForked>,
    pub(super) path: PathBuf,
    /// `None` where the file is not the store's own, and so is never cached.
    pub(super) stamp: Option<Digest>,
}

impl Segment {
    /// Reads the first line; `end` is taken on trust.
    pub(super) fn new(file: &Handle, session: &SessionId, end: Position) -> Result<Self> {
        let damage = |cause: &str| scan::damage(file, session, 0, cause);
        let first = scan::event_at(file, 0)?.map_err(damage)?;
        let first = first.get();
        Chain::default().check_next(first, session, true).map_err(|cause| damage(&cause))?;
        Ok(Self {
            session: session.clone(),
            size: end.offset,
            start: Chain::before(first),
            end: end.chain,
            fork: first.fork(),
            path: file.path.clone(),
            stamp: None,
        })
    }

    pub(crate) fn events(&self) -> u64 {
        self.end.next_seq.saturating_sub(self.start.next_seq)
    }

    pub(super) fn cache_name(session: &SessionId, what: &str) -> String {
        format!("sessions/{session}/{what}")
    }
}

/// Inherited parts of logs that have been checked against their forks, by their last event.
#[derive(Default)]
pub(super) struct Ancestry(pub(super) HashMap<Option<EventHash>, Segment>);

impl Ancestry {
    /// What a fork that starts at `start` inherits from its parent's own log.
    pub(super) fn parent(&self, fork: &SessionForked, start: Chain) -> Option<&Segment> {
        let known = self.0.get(&start.head)?;
        (known.session == fork.parent && known.size == fork.parent_size && known.end == start)
            .then_some(known)
    }
}
