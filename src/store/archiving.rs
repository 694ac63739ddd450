//! Archives sessions: to any file, or to the store's own `archive/<date>/<id>.tar.gz`. A session
//! that was moved there stays readable.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::archive::{ContentList, Manifest, UnpackedArchive, peek_manifest, write_entries};
use super::disk::parent_of;
use super::history::History;
use super::log::{self, CHECKPOINT, Log};
use super::root::Store;
use super::sessions::SessionStorage;
use super::summary::SessionSummary;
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
        let checkpoint =
            signed.or(history.checkpoint()?).filter(|signed| signed.size <= history.len());
        let list = ContentList::of(history, self.content(), with_content)?;
        let summaries =
            history.segments().map(|segment| SessionSummary::of(&history.open(segment)?, segment));
        let manifest = Manifest {
            format: Manifest::FORMAT,
            session_id: history.session().clone(),
            sessions: summaries.collect::<Result<_>>()?,
            content_items: list.len(),
            content_present: list.present,
        };
        // The note has to outlast the temporary file, which `replace` renames or removes.
        let mut note = None;
        self.files.replace(path, |file| {
            note = with_content.then(|| self.note_temporary_copy(&file.path));
            write_entries(file, history, &manifest, checkpoint.as_ref(), list)?;
            file.sync()?;
            UnpackedArchive::check(&self.files, &file.path)
        })?;
        self.files.sync_dir(parent_of(path))?;
        Ok(manifest)
    }

    /// The dated folders under `archive`, newest first.
    pub(super) fn archive_dirs(&self) -> Result<Vec<PathBuf>> {
        let dir = self.root.join("archive");
        let dates = self.files.list(&dir)?.into_iter().rev();
        Ok(dates
            .filter(|name| name.len() == 10 && Timestamp::parse(name).is_some())
            .map(|date| dir.join(date))
            .collect())
    }

    /// The session of each archive in those folders.
    pub(super) fn archived_sessions(&self) -> Result<Vec<SessionId>> {
        let mut sessions = Vec::new();
        for dated_dir in self.archive_dirs()? {
            let names = self.files.list(&dated_dir)?;
            sessions
                .extend(names.iter().filter_map(|name| name.strip_suffix(EXTENSION)?.parse().ok()));
        }
        Ok(sessions)
    }

    /// The newest archive of `session` in those folders.
    pub(super) fn archive_of(&self, session: &SessionId) -> Result<Option<PathBuf>> {
        for dated_dir in self.archive_dirs()? {
            let path = dated_dir.join(format!("{session}{EXTENSION}"));
            if self.files.exists(&path)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// The summary of `session` in the manifest of its archive, which is not unpacked.
    pub(super) fn archived_summary(
        &self,
        path: &Path,
        session: &SessionId,
    ) -> Result<SessionSummary> {
        own_summary(&peek_manifest(&self.files, path)?, path, session).cloned()
    }

    /// Unpacks the archive of `session` at `path`, unless it is the one that was last unpacked.
    pub(super) fn unpack_archived(
        &self,
        path: &Path,
        session: &SessionId,
    ) -> Result<Arc<UnpackedArchive>> {
        let mut last = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(unpacked) = last.as_ref().filter(|last| last.path == path) {
            return Ok(unpacked.clone());
        }
        let unpacked = Arc::new(self.unpack(path)?);
        own_summary(&unpacked.manifest, path, session)?;
        *last = Some(unpacked.clone());
        Ok(unpacked)
    }

    pub(super) fn unpack(&self, path: &Path) -> Result<UnpackedArchive> {
        UnpackedArchive::read(&self.files, path, u64::MAX)
    }

    /// Drops the archive that was last unpacked, since its file may have been replaced.
    pub(crate) fn forget_unpacked(&self) {
        self.unpacked.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Appends `drafts` to a session. If it is archived, it is restored for this and then archived
    /// again; a crash between leaves it in the store, whole.
    pub(crate) fn append_even_if_archived(
        &self,
        session: &SessionId,
        drafts: &[Draft],
    ) -> Result<()> {
        let append = || self.writer(session).append(drafts)?.all().map(drop);
        let SessionStorage::Archived(path) = self.require(session)? else { return append() };
        let archive = self.unpack_archived(&path, session)?;
        self.restore(&archive)?;
        append()?;
        let date = parent_of(&path).file_name().and_then(|date| Timestamp::parse(date.to_str()?));
        self.move_to_archive(
            &self.history(session)?,
            date.unwrap_or(Timestamp::EPOCH),
            archive.has_content(),
        )
        .map(drop)
    }

    /// Moves a session to an archive in the folder for `today`, and returns that archive's path.
    /// `None` if the session is read-only, or has grown since `history` was opened.
    pub(crate) fn move_to_archive(
        &self,
        history: &History,
        today: Timestamp,
        with_content: bool,
    ) -> Result<Option<PathBuf>> {
        let session = history.session();
        let _lock = self.lock_session(session)?;
        let current = self.history_under_lock(session)?;
        if current.head() != history.head() || self.require_writable(session).is_err() {
            return Ok(None);
        }
        // The newest folder is the one that is read, so a clock set back must not hide this copy.
        let dated_dir = self.root.join("archive").join(today.date());
        let path = dated_dir
            .join(format!("{session}{EXTENSION}"))
            .max(self.archive_of(session)?.unwrap_or_default());
        self.files.create_dir_durably(&self.root.join("archive"))?;
        self.files.create_dir_durably(&dated_dir)?;
        self.archive(&current, &path, with_content)?;
        self.forget_unpacked();
        if !current.tail.is_clean() {
            Log::open(&self.files, &self.session_dir(session), session)?.recover()?;
        }
        // Torn bytes that were set aside, and anything a user put there, are in no archive.
        let dir = self.session_dir(session);
        let mut unarchived = self.files.list(&dir)?;
        unarchived.retain(|name| ![log::EVENTS, log::HEAD, CHECKPOINT].contains(&name.as_str()));
        for name in &unarchived {
            self.files.rename(&dir.join(name), &dated_dir.join(format!("{session}+{name}")))?;
        }
        self.files.sync_dir(&dated_dir)?;
        self.remove_session(session)?;
        tracing::debug!(%session, path = %path.display(), "moved the session to an archive");
        Ok(Some(path))
    }
}

/// The last summary in `manifest`, which must be that of `session`.
fn own_summary<'a>(
    manifest: &'a Manifest,
    path: &Path,
    session: &SessionId,
) -> Result<&'a SessionSummary> {
    let own = manifest.sessions.last().filter(|own| own.session_id == *session);
    own.ok_or_else(|| Error::damaged(format!("{} does not hold session {session}", path.display())))
}
