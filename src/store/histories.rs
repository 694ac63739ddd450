//! Opens the histories of many sessions, reading an ancestor that they share only once.

use foldhash::HashMap;

use super::history::{History, Segment};
use super::root::Store;
use crate::error::Result;
use crate::event::{Chain, EventHash, SessionForked, SessionId};

/// Inherited parts of logs that have been checked against their forks, by their last event.
#[derive(Default)]
pub(super) struct Ancestry(HashMap<Option<EventHash>, Segment>);

impl Ancestry {
    /// What a fork that starts at `start` inherits from its parent's own log.
    pub(super) fn parent(&self, fork: &SessionForked, start: Chain) -> Option<&Segment> {
        let known = self.0.get(&start.head)?;
        (known.session == fork.parent && known.size == fork.parent_size && known.end == start)
            .then_some(known)
    }
}

/// For one pass over a store: it does not notice a change to an ancestor that it has met.
pub(crate) struct Histories<'a> {
    store: &'a Store,
    ancestry: Ancestry,
}

impl Store {
    pub(crate) fn histories(&self) -> Histories<'_> {
        Histories { store: self, ancestry: Ancestry::default() }
    }
}

impl Histories<'_> {
    pub(crate) fn open(&mut self, session: &SessionId) -> Result<History> {
        // The lock keeps a commit that may yet be rolled back out of sight.
        let _lock = self.store.files.lock_shared(&self.store.lock_path(session))?;
        let history = self.store.history_given(session, &self.ancestry)?;
        // The copy of an archived log lasts only as long as its history, and has no stamp.
        for segment in history.ancestors().iter().filter(|it| it.stamp.is_some()) {
            self.ancestry.0.entry(segment.end.head).or_insert_with(|| segment.clone());
        }
        Ok(history)
    }
}
