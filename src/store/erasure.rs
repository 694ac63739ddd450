//! The store's side of an erasure: the note that one is under way, and the copies outside the packs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::disk::Lock;
use super::root::Store;
use crate::error::{Error, Result};
use crate::event::{ContentId, Digest, SessionId};

/// All that is needed to finish one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub(crate) by: String,
    pub(crate) reason: String,
    /// Each with its size.
    pub(crate) items: BTreeMap<ContentId, u64>,
    /// Sessions that get no event for it: every machine that has them would write another.
    #[serde(default)]
    pub(crate) shared: BTreeSet<SessionId>,
}

impl Store {
    fn erasure_note(&self) -> PathBuf {
        self.root.join("erasing.json")
    }

    pub(crate) fn lock_erasures(&self) -> Result<Lock> {
        self.create()?;
        self.files.lock(&self.root.join("locks").join("erase"))
    }

    pub(crate) fn is_erasing(&self) -> bool {
        self.files.exists(&self.erasure_note()).unwrap_or(false)
    }

    pub(crate) fn unfinished_erasure(&self) -> Result<Option<Erasure>> {
        let Some(file) = self.files.open_if_present(&self.erasure_note())? else { return Ok(None) };
        serde_json::from_slice(&file.read(0, file.len()? as usize)?).map(Some).map_err(|cause| {
            Error::damaged(format!("{}: {cause}", file.path.display()))
                .hint("remove that file, and give the erase command again")
        })
    }

    pub(crate) fn begin_erasure(&self, erasure: &Erasure) -> Result<()> {
        self.files.replace_durably(
            &self.erasure_note(),
            serde_json::json!(erasure).to_string().as_bytes(),
        )
    }

    pub(crate) fn end_erasure(&self) -> Result<()> {
        self.files.remove(&self.erasure_note())?;
        self.files.sync_dir(&self.root)
    }

    /// Removes what was made from these digests, and so would let a guess be tested.
    pub(crate) fn forget_digests(&self, digests: &[Digest]) -> Result<()> {
        self.files.remove(&self.root.join("cache").join("listings"))?;
        digests.iter().try_for_each(|digest| self.files.remove(&self.local_mark(&digest.0)?))
    }

    /// Every archive that the store holds, those of restored sessions included.
    pub(crate) fn shelved_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for shelf in self.shelves()? {
            let names = self.files.list(&shelf)?.into_iter();
            files.extend(
                names
                    .filter(|name| name.ends_with(".tar.gz") || name.ends_with(".tmp"))
                    .map(|name| shelf.join(name)),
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
        Ok(self.unpack(path)?.knows_any(items))
    }

    /// Writes the archive again, without what has been buried. A crash's leftover is removed.
    pub(crate) fn scrub_archive(
        &self,
        path: &Path,
        items: &BTreeMap<ContentId, u64>,
    ) -> Result<()> {
        if path.extension().is_some_and(|it| it == "tmp") {
            return self.files.remove(path);
        }
        let archive = self.unpack(path)?;
        if archive.knows_any(items) {
            self.archive(&archive.history()?, path, true)?;
            self.forget_unpacked();
        }
        Ok(())
    }
}
