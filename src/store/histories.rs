//! Opens the histories of many sessions, reading an ancestor that they share only once.

use std::path::PathBuf;
use std::sync::Arc;

use super::archive::Unpacked;
use super::history::History;
use super::log::Log;
use super::root::Store;
use super::segment::Ancestry;
use super::sessions::Residence;
use crate::error::Result;
use crate::event::SessionId;

/// For one pass over a store: it does not notice a change to an ancestor that it has met.
pub(crate) struct Histories<'a> {
    store: &'a Store,
    ancestry: Ancestry,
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

impl Store {
    pub(crate) fn history(&self, session: &SessionId) -> Result<History> {
        self.histories().open(session)
    }

    pub(super) fn history_under_lock(&self, session: &SessionId) -> Result<History> {
        self.history_given(session, &Ancestry::default())
    }

    pub(super) fn history_given(&self, session: &SessionId, known: &Ancestry) -> Result<History> {
        if let Residence::Archived(path) = self.require(session)? {
            return self.unpack_own(&path, session)?.history();
        }
        let log = Log::open(&self.files, &self.session_dir(session), session)?;
        let mut history = History::ending_in(&self.files, &log, session)?;
        history.add_ancestors(known, |parent, held| self.folder_of(parent, held))?;
        history.bind(self.cache(), &self.root.join("sessions"))?;
        Ok(history)
    }

    /// Where to read an ancestor. An archive that is already open holds all the rest.
    pub(super) fn folder_of(
        &self,
        session: &SessionId,
        held: &mut Vec<Arc<Unpacked>>,
    ) -> Result<Option<PathBuf>> {
        if held.is_empty() {
            match self.residence(session)? {
                None => return Ok(None),
                Some(Residence::Archived(path)) => held.push(self.unpack_own(&path, session)?),
                Some(_) => return Ok(Some(self.session_dir(session))),
            }
        }
        Ok(held.first().and_then(|archive| archive.folder_of(session)))
    }

    pub(crate) fn histories(&self) -> Histories<'_> {
        Histories { store: self, ancestry: Ancestry::default() }
    }
}
