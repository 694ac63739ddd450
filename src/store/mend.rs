//! Mends a damaged log from another copy of it.
//!
//! A log's `head` is a hash that commits to every byte up to it. So a copy proves itself if, with
//! whatever the damaged file has past that copy's end, it is valid and reaches that hash.

use std::path::{Path, PathBuf};

use super::disk::OpenFile;
use super::log::{self, Log};
use super::root::Store;
use super::segment::Segment;
use super::sessions::SessionStorage;
use super::system::now;
use crate::error::{ErrorKind, Result};
use crate::event::SessionId;

impl Store {
    /// Mends the log of `session`, if it is damaged and the copy that `fill` writes proves itself.
    ///
    /// Returns a warning that tells the user what was done, or `None` if nothing was.
    pub(crate) fn mend_log(
        &self,
        session: &SessionId,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<Option<String>> {
        let _lock = self.lock_session(session)?;
        let dir = self.session_dir(session);
        let is_in_folder = matches!(
            self.storage_of(session)?,
            Some(SessionStorage::Live | SessionStorage::Prefix)
        );
        if !is_in_folder || self.sound_log(&dir, session)?.is_some() {
            return Ok(None);
        }
        let staging = self.staging_dir(session)?;
        let mended = self.stage_copy(&dir, &staging, fill).and_then(|()| {
            match self.sound_log(&staging, session)? {
                Some(log) if !log.tail.head_lost => self.replace_log(session, &staging).map(Some),
                _ => Ok(None),
            }
        });
        self.files.remove(&staging)?;
        Ok(mended?.map(|kept| {
            tracing::info!(%session, "mended the log");
            format!(
                "the log of {session} was damaged or cut short, and is now mended up to its own head; it is kept as it was in {}",
                kept.display()
            )
        }))
    }

    /// The log in `dir`, once all of it has been read. `None` if it is damaged.
    pub(super) fn sound_log(&self, dir: &Path, session: &SessionId) -> Result<Option<Log>> {
        match Log::open(&self.files, dir, session).and_then(|log| log.check(session).map(|()| log))
        {
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
            checked => checked.map(Some),
        }
    }

    /// Fills `staging` with the copy, the rest of the log in `dir`, and that log's head.
    fn stage_copy(
        &self,
        dir: &Path,
        staging: &Path,
        fill: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        self.files.create_dir(staging)?;
        let copy = self.files.create(&staging.join(log::EVENTS))?;
        let mut len = 0;
        fill(&mut |bytes| {
            copy.write_at(len, bytes)?;
            len += bytes.len() as u64;
            Ok(())
        })?;
        if let Some(damaged) = self.files.open_if_present(&dir.join(log::EVENTS))? {
            copy_from(&damaged, len, &copy)?;
        }
        let head = self.files.read_small(&dir.join(log::HEAD), 128)?.unwrap_or_default();
        self.files.write_synced(&staging.join(log::HEAD), &head)?;
        copy.sync()
    }

    /// Puts the log in `staging` in the session's folder. Returns where the damaged one is kept.
    fn replace_log(&self, session: &SessionId, staging: &Path) -> Result<PathBuf> {
        let dir = self.session_dir(session);
        let kept = self.files.create(&dir.join(format!("damaged-{}.bin", now().millis())))?;
        if let Some(damaged) = self.files.open_if_present(&dir.join(log::EVENTS))? {
            copy_from(&damaged, 0, &kept)?;
        }
        kept.sync()?;
        self.files.sync_dir(&dir)?;
        self.files.rename(&staging.join(log::EVENTS), &dir.join(log::EVENTS))?;
        self.files.sync_dir(&dir)?;
        self.cache().remove(&Segment::cache_name(session, ""));
        Log::open(&self.files, &dir, session)?.recover()?;
        Ok(kept.path)
    }
}

/// Copies the bytes of `from` that lie at `offset` or later to the same places in `to`.
fn copy_from(from: &OpenFile, offset: u64, to: &OpenFile) -> Result<()> {
    from.blocks(offset, from.len()?, |at, block| to.write_at(at, block))
}
