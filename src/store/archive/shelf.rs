//! The store's own `archive/<date>/<id>.tar.gz`: sessions that were moved there stay readable.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::Manifest;
use super::unpack::{self, Unpacked};
use crate::error::{Error, Result};
use crate::event::{Draft, SessionId, Timestamp};
use crate::store::checkpoints::CHECKPOINT;
use crate::store::disk::parent_of;
use crate::store::history::History;
use crate::store::log;
use crate::store::root::Store;
use crate::store::sessions::{Residence, Summary};

const EXTENSION: &str = ".tar.gz";

impl Store {
    /// The dated folders, newest first.
    pub(in crate::store) fn shelves(&self) -> Result<Vec<PathBuf>> {
        let dir = self.root.join("archive");
        let dates = self.files.list(&dir)?.into_iter().rev();
        Ok(dates
            .filter(|name| name.len() == 10 && Timestamp::parse(name).is_some())
            .map(|date| dir.join(date))
            .collect())
    }

    pub(in crate::store) fn archived_sessions(&self) -> Result<Vec<SessionId>> {
        let mut sessions = Vec::new();
        for shelf in self.shelves()? {
            let names = self.files.list(&shelf)?;
            sessions
                .extend(names.iter().filter_map(|name| name.strip_suffix(EXTENSION)?.parse().ok()));
        }
        Ok(sessions)
    }

    pub(in crate::store) fn archive_of(&self, session: &SessionId) -> Result<Option<PathBuf>> {
        for path in self.shelves()?.iter().map(|shelf| shelf.join(format!("{session}{EXTENSION}")))
        {
            if self.files.exists(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub(in crate::store) fn archived_summary(
        &self,
        path: &Path,
        session: &SessionId,
    ) -> Result<Summary> {
        own_summary(&unpack::peek_manifest(&self.files, path)?, path, session).cloned()
    }

    pub(in crate::store) fn unpack_own(
        &self,
        path: &Path,
        session: &SessionId,
    ) -> Result<Arc<Unpacked>> {
        let mut last = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, unpacked)) = last.as_ref().filter(|(last, _)| last == path) {
            return Ok(unpacked.clone());
        }
        let unpacked = Arc::new(Unpacked::read(&self.files, path, u64::MAX)?);
        own_summary(&unpacked.manifest, path, session)?;
        *last = Some((path.to_owned(), unpacked.clone()));
        Ok(unpacked)
    }

    pub(in crate::store) fn unpack(&self, path: &Path) -> Result<Arc<Unpacked>> {
        Unpacked::read(&self.files, path, u64::MAX).map(Arc::new)
    }

    pub(crate) fn forget_unpacked(&self) {
        self.unpacked.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// An archived session is brought back for this, and then returned to its shelf. A crash between
    /// leaves it in the store, whole.
    pub(crate) fn append_even_if_archived(
        &self,
        session: &SessionId,
        drafts: &[Draft],
    ) -> Result<()> {
        let append = || self.writer(session).append(drafts)?.all().map(drop);
        let Residence::Archived(path) = self.require(session)? else { return append() };
        let archive = self.unpack_own(&path, session)?;
        self.restore(&archive)?;
        append()?;
        let date = parent_of(&path).file_name().and_then(|date| Timestamp::parse(date.to_str()?));
        self.shelve(
            &self.history(session)?,
            date.unwrap_or(Timestamp::EPOCH),
            archive.has_content(),
        )
        .map(drop)
    }

    /// Moves a session to today's shelf, unless it has grown since `history` was opened.
    pub(crate) fn shelve(
        &self,
        history: &History,
        today: Timestamp,
        with_content: bool,
    ) -> Result<Option<PathBuf>> {
        let session = history.session();
        let _lock = self.lock_session(session)?;
        let now = self.history_under_lock(session)?;
        if now.head() != history.head() || self.require_writable(session).is_err() {
            return Ok(None);
        }
        // The newest shelf is the one that is read, so a clock set back must not hide this copy.
        let shelf = self.root.join("archive").join(today.date());
        let path = shelf
            .join(format!("{session}{EXTENSION}"))
            .max(self.archive_of(session)?.unwrap_or_default());
        self.files.create_dir_durably(&self.root.join("archive"))?;
        self.files.create_dir_durably(&shelf)?;
        self.archive(&now, &path, with_content)?;
        self.forget_unpacked();
        if now.leftovers != log::Leftovers::default() {
            log::Log::open(&self.files, &self.session_dir(session), session)?.recover()?;
        }
        // Torn bytes that were set aside, and anything a user put there, are in no archive.
        let dir = self.session_dir(session);
        for name in self
            .files
            .list(&dir)?
            .iter()
            .filter(|name| ![log::EVENTS, log::HEAD, CHECKPOINT].contains(&name.as_str()))
        {
            self.files.rename(&dir.join(name), &shelf.join(format!("{session}+{name}")))?;
        }
        self.files.sync_dir(&shelf)?;
        self.remove_session(session)?;
        Ok(Some(path))
    }
}

fn own_summary<'a>(
    manifest: &'a Manifest,
    path: &Path,
    session: &SessionId,
) -> Result<&'a Summary> {
    let own = manifest.sessions.last().filter(|own| own.session_id == *session);
    own.ok_or_else(|| Error::damaged(format!("{} does not hold session {session}", path.display())))
}
