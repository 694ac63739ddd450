//! Opens the history of a session, wherever its log and those of its ancestors are.

use std::path::PathBuf;
use std::sync::Arc;

use super::archive::UnpackedArchive;
use super::history::History;
use super::log::Log;
use super::root::Store;
use super::segment::CheckedAncestors;
use super::sessions::SessionStorage;
use crate::error::Result;
use crate::event::SessionId;

/// Opens the histories of many sessions, and reads an ancestor that they share only once.
///
/// It is for one pass over a store, since it does not notice a change to an ancestor that it has met.
pub(crate) struct Histories<'a> {
    store: &'a Store,
    ancestors: CheckedAncestors,
}

impl Histories<'_> {
    pub(crate) fn open(&mut self, session: &SessionId) -> Result<History> {
        // The lock keeps a commit that may yet be rolled back out of sight.
        let _lock = self.store.files.lock_shared(&self.store.lock_path(session))?;
        let history = self.store.open_history(session, &self.ancestors)?;
        for segment in history.ancestors() {
            // The copy of an archived log has no generation, and lasts only as long as its history.
            if segment.generation.is_some() {
                self.ancestors.insert(segment);
            }
        }
        Ok(history)
    }
}

impl Store {
    /// Opens the history of one session. It waits for any commit that is under way.
    pub(crate) fn history(&self, session: &SessionId) -> Result<History> {
        self.histories().open(session)
    }

    pub(crate) fn histories(&self) -> Histories<'_> {
        Histories { store: self, ancestors: CheckedAncestors::default() }
    }

    /// Like [`Store::history`], for a caller that holds the session's lock.
    pub(super) fn history_under_lock(&self, session: &SessionId) -> Result<History> {
        self.open_history(session, &CheckedAncestors::default())
    }

    fn open_history(&self, session: &SessionId, known: &CheckedAncestors) -> Result<History> {
        if let SessionStorage::Archived(path) = self.require(session)? {
            return self.unpack_archived(&path, session)?.history();
        }
        let log = Log::open(&self.files, &self.session_dir(session), session)?;
        let mut history = History::ending_in(&self.files, &log, session)?;
        self.add_ancestors(&mut history, known)?;
        history.attach_cache(self.cache(), &self.root.join("sessions"))?;
        Ok(history)
    }

    /// Adds the ancestors of `history` from this store, unpacking an archive if one is archived.
    pub(super) fn add_ancestors(
        &self,
        history: &mut History,
        known: &CheckedAncestors,
    ) -> Result<()> {
        let mut archive = None;
        history.add_ancestors(known, |parent| self.folder_of(parent, &mut archive))?;
        history.archive_dir = archive.map(|archive| archive.dir.clone());
        Ok(())
    }

    /// The folder in which to read the log of `session`; `None` if it is missing.
    ///
    /// An archived session is unpacked into `archive`, which the caller must keep while it reads.
    /// Once that is set, only it is searched, since an archive holds all of its session's ancestors.
    pub(super) fn folder_of(
        &self,
        session: &SessionId,
        archive: &mut Option<Arc<UnpackedArchive>>,
    ) -> Result<Option<PathBuf>> {
        if let Some(archive) = archive {
            return Ok(archive.folder_of(session));
        }
        Ok(match self.storage_of(session)? {
            None => None,
            Some(SessionStorage::Archived(path)) => {
                archive.insert(self.unpack_archived(&path, session)?).folder_of(session)
            }
            Some(SessionStorage::Live | SessionStorage::Prefix) => Some(self.session_dir(session)),
        })
    }
}
