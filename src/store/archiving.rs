//! The store's own `archive/<date>/<id>.tar.gz`: sessions that were moved there stay readable.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::archive::{Manifest, Unpacked, list_content, peek_manifest, write_entries};
use super::disk::parent_of;
use super::history::History;
use super::log::{self, CHECKPOINT};
use super::root::Store;
use super::sessions::Residence;
use super::summary::Summary;
use crate::error::{Error, Result};
use crate::event::{Draft, SessionId, Timestamp};

const EXTENSION: &str = ".tar.gz";

impl Store {
    /// Writes `history` to `path`, which is replaced only by an archive that has been verified.
    pub(crate) fn archive(
        &self,
        history: &History,
        path: &Path,
        with_content: bool,
    ) -> Result<Manifest> {
        history.require_head()?;
        let signed = self.signing_key()?.map(|key| self.sign(history, &key)).transpose()?;
        // One that was signed after this history was opened may cover more.
        let checkpoint = signed.or(history.checkpoint()?).filter(|it| it.size <= history.len());
        let mut content = self.content();
        let listed = list_content(history, &mut content, with_content)?;
        let summaries =
            history.segments().map(|segment| Summary::of(&history.open(segment)?, segment));
        let manifest = Manifest {
            format: Manifest::FORMAT,
            session_id: history.session().clone(),
            sessions: summaries.collect::<Result<_>>()?,
            content_items: listed.len() as u64,
            content_present: listed.iter().filter(|item| item.present).count() as u64,
        };
        self.files.replace(path, |file| {
            write_entries(file, history, &manifest, checkpoint.as_ref(), &listed, &mut content)?;
            file.sync()?;
            Unpacked::read(&self.files, &file.path, u64::MAX)
        })?;
        self.files.sync_dir(parent_of(path))?;
        Ok(manifest)
    }

    /// The dated folders, newest first.
    pub(super) fn shelves(&self) -> Result<Vec<PathBuf>> {
        let dir = self.root.join("archive");
        let dates = self.files.list(&dir)?.into_iter().rev();
        Ok(dates
            .filter(|name| name.len() == 10 && Timestamp::parse(name).is_some())
            .map(|date| dir.join(date))
            .collect())
    }

    pub(super) fn archived_sessions(&self) -> Result<Vec<SessionId>> {
        let mut sessions = Vec::new();
        for shelf in self.shelves()? {
            let names = self.files.list(&shelf)?;
            sessions
                .extend(names.iter().filter_map(|name| name.strip_suffix(EXTENSION)?.parse().ok()));
        }
        Ok(sessions)
    }

    pub(super) fn archive_of(&self, session: &SessionId) -> Result<Option<PathBuf>> {
        for path in self.shelves()?.iter().map(|shelf| shelf.join(format!("{session}{EXTENSION}")))
        {
            if self.files.exists(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    pub(super) fn archived_summary(&self, path: &Path, session: &SessionId) -> Result<Summary> {
        own_summary(&peek_manifest(&self.files, path)?, path, session).cloned()
    }

    pub(super) fn unpack_own(&self, path: &Path, session: &SessionId) -> Result<Arc<Unpacked>> {
        let mut last = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, unpacked)) = last.as_ref().filter(|(last, _)| last == path) {
            return Ok(unpacked.clone());
        }
        let unpacked = Arc::new(Unpacked::read(&self.files, path, u64::MAX)?);
        own_summary(&unpacked.manifest, path, session)?;
        *last = Some((path.to_owned(), unpacked.clone()));
        Ok(unpacked)
    }

    pub(super) fn unpack(&self, path: &Path) -> Result<Arc<Unpacked>> {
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
