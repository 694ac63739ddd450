//! The store's side of an erasure: the record that one is under way, and the copies outside the
//! packs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::{Content, StagedCopies};
use super::disk::Lock;
use super::root::Store;
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, SessionId};

/// An erasure that has begun, with all that is needed to finish it after a crash.
#[derive(Serialize, Deserialize)]
pub(crate) struct PendingErasure {
    /// Who asked for it.
    pub(crate) by: String,
    pub(crate) reason: String,
    /// The items to erase, each with its size.
    pub(crate) items: BTreeMap<ContentId, u64>,
    /// The copy of each of those items that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) copies: BTreeMap<ContentId, ContentRef>,
    /// Sessions that get no event for it, since every machine that has them would write another.
    #[serde(default)]
    pub(crate) shared: BTreeSet<SessionId>,
}

impl Store {
    fn erasure_path(&self) -> PathBuf {
        self.root.join("erasing.json")
    }

    fn staged_copies_path(&self) -> PathBuf {
        self.root.join("erasing.pack")
    }

    /// Starts the file of copies for the erasure that is about to begin. Needs the lock.
    pub(crate) fn stage_copies(&self) -> Result<StagedCopies> {
        self.files.create(&self.staged_copies_path()).map(StagedCopies::new)
    }

    /// Whether there is a file of copies, which a crash may have left with no erasure.
    pub(crate) fn has_staged_copies(&self) -> bool {
        self.files.exists(&self.staged_copies_path()).unwrap_or(false)
    }

    /// Durably moves the copies of `erasure` from their file to the packs. It can be done twice.
    pub(crate) fn store_copies(
        &self,
        content: &mut Content,
        erasure: &PendingErasure,
    ) -> Result<()> {
        let wanted = erasure.copies.values().map(|copy| copy.id).collect();
        content.add_staged(&self.staged_copies_path(), &wanted)?;
        self.discard_staged_copies()
    }

    /// Durably removes the file of copies, if there is one. Needs the lock.
    pub(crate) fn discard_staged_copies(&self) -> Result<()> {
        if !self.has_staged_copies() {
            return Ok(());
        }
        self.files.remove(&self.staged_copies_path())?;
        self.files.sync_dir(&self.root)
    }

    /// Removes the whole cache, since any file of it could hold a text that is being erased.
    pub(crate) fn forget_cache(&self) -> Result<()> {
        self.files.remove(&self.root.join("cache"))
    }

    /// Waits until no other process is erasing.
    pub(crate) fn lock_erasures(&self) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join("erase"))
    }

    /// Whether an erasure has begun and not ended.
    pub(crate) fn is_erasing(&self) -> bool {
        self.files.exists(&self.erasure_path()).unwrap_or(false)
    }

    /// The erasure that has begun and not ended, if there is one.
    pub(crate) fn unfinished_erasure(&self) -> Result<Option<PendingErasure>> {
        self.read_json(self.erasure_path())
    }

    /// Durably records `erasure`, before anything is erased.
    pub(crate) fn begin_erasure(&self, erasure: &PendingErasure) -> Result<()> {
        let json = serde_json::to_vec(erasure).map_err(Error::encoding)?;
        self.files.replace_durably(&self.erasure_path(), &json)
    }

    /// Removes the record that [`Store::begin_erasure`] made.
    pub(crate) fn end_erasure(&self) -> Result<()> {
        self.files.remove(&self.erasure_path())?;
        self.files.sync_dir(&self.root)
    }

    /// Removes what was made from `items` outside the packs: all that would let a guess be tested,
    /// and half-written copies.
    pub(crate) fn forget_derived(
        &self,
        content: &mut Content,
        items: &BTreeMap<ContentId, u64>,
    ) -> Result<()> {
        for folder in ["listings", super::hook_progress::FOLDER, super::seen_files::FOLDER] {
            self.files.remove(&self.root.join("cache").join(folder))?;
        }
        for id in items.keys() {
            if let Some(digest) = content.metadata(*id)?.and_then(|item| item.digest) {
                self.files.remove(&self.local_marker_path(&digest.0)?)?;
            }
        }
        self.remove_half_written_copies()
    }

    /// Every archive that the store holds, including those of restored sessions and any that a
    /// crash left half written.
    pub(crate) fn archive_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for dated_dir in self.archive_dirs()? {
            let names = self.files.list(&dated_dir)?.into_iter();
            files.extend(
                names
                    .filter(|name| name.ends_with(".tar.gz") || name.ends_with(".tmp"))
                    .map(|name| dated_dir.join(name)),
            );
        }
        Ok(files)
    }

    /// Whether the archive holds the bytes or the salt of any of `items`.
    pub(crate) fn archive_holds(
        &self,
        path: &Path,
        items: &BTreeMap<ContentId, u64>,
    ) -> Result<bool> {
        Ok(self.unpack(path)?.has_salt_of_any(items))
    }

    /// Passes on the bytes of each item in the archive at `path` that `is_wanted`.
    pub(crate) fn each_archived_item(
        &self,
        path: &Path,
        is_wanted: impl Fn(ContentId) -> bool,
        mut each: impl FnMut(&[u8]),
    ) -> Result<()> {
        let archive = self.unpack(path)?;
        for id in archive.items().filter(|id| is_wanted(*id)) {
            archive.bytes_of(id)?.inspect(|bytes| each(bytes));
        }
        Ok(())
    }

    /// Writes the archive again if it holds any of `items`, which must have tombstones by now. A
    /// half-written archive is removed.
    pub(crate) fn scrub_archive(
        &self,
        path: &Path,
        items: &BTreeMap<ContentId, u64>,
    ) -> Result<()> {
        if path.extension().is_some_and(|extension| extension == "tmp") {
            return self.files.remove(path);
        }
        let archive = self.unpack(path)?;
        if archive.has_salt_of_any(items) {
            self.archive(&archive.history()?, path, true)?;
            self.forget_unpacked();
        }
        Ok(())
    }
}
