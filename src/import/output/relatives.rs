//! Finds the store's sessions by the ids that their sources use.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use crate::error::Result;
use crate::event::SessionId;
use crate::store::Store;

/// An index of imported sessions, which is read when it is first needed. All jobs share one.
#[derive(Default)]
pub(super) struct Relatives(Mutex<Option<Index>>);

/// The imported sessions of a store, by what relates them.
#[derive(Default)]
struct Index {
    /// The sessions that may hold copies of one another's history, by their family's id.
    families: HashMap<String, Vec<SessionId>>,
    /// Each fork, by its source's id. One that was handed to a client has an id that is not its name.
    forks: HashMap<String, SessionId>,
}

impl Relatives {
    /// The fork that its source calls `source_id`.
    pub(super) fn fork_called(&self, store: &Store, source_id: &str) -> Result<Option<SessionId>> {
        self.look_up(store, |index| index.forks.get(source_id).cloned())
    }

    /// The first `limit` sessions of a family.
    pub(super) fn family(
        &self,
        store: &Store,
        family: &str,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        self.look_up(store, |index| {
            index.families.get(family).into_iter().flatten().take(limit).cloned().collect()
        })
    }

    /// Adds a session that has just been imported. An index that is read later finds it in the store.
    pub(super) fn add_to_family(&self, family: String, session_id: SessionId) {
        if let Some(index) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            index.families.entry(family).or_default().push(session_id);
        }
    }

    fn look_up<T>(&self, store: &Store, query: impl FnOnce(&Index) -> T) -> Result<T> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let index = match &mut *slot {
            Some(index) => index,
            empty => empty.insert(Index::of(store)?),
        };
        Ok(query(index))
    }
}

impl Index {
    fn of(store: &Store) -> Result<Self> {
        let mut index = Self::default();
        for summary in store.summaries()?.0 {
            let Some(source) = summary.source else { continue };
            if summary.parent.is_some() {
                index.forks.insert(source.session_id, summary.session_id.clone());
            }
            if let Some(family) = source.family {
                index.families.entry(family).or_default().push(summary.session_id);
            }
        }
        Ok(index)
    }
}
