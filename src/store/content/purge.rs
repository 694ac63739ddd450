//! Erases content: first a tombstone for each item, and then a purge of its bytes.
//!
//! Other processes hold locations in the packs, so a pack is never changed in place. What it still
//! has to hold goes to a new pack, and then it is removed, which tells them to look again.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Content;
use super::pack::{PackRecord, RecordKind};
use super::pack_reader::PackReader;
use super::rewrite::PackRewrite;
use crate::error::Result;
use crate::event::{ContentId, Digest};

/// What the store knows of an item besides its bytes.
pub(crate) struct ItemMetadata {
    pub(crate) size: u64,
    /// `None` if the store has only the item's id.
    pub(crate) digest: Option<Digest>,
}

impl Content {
    /// Writes a tombstone for each item, given with its size, so that no restore or pull can add it
    /// again.
    pub(crate) fn write_tombstones(&mut self, items: &BTreeMap<ContentId, u64>) -> Result<()> {
        let mut batch = self.batch();
        items
            .iter()
            .try_for_each(|(id, size)| batch.put(PackRecord::tombstone(*id, *size), None))?;
        batch.commit()
    }

    /// Whether the item has a tombstone.
    pub(crate) fn is_erased(&mut self, id: ContentId) -> Result<bool> {
        Ok(self.records_of(id)?.iter().any(|(record, _)| record.kind == RecordKind::Erased))
    }

    /// Whether the packs hold the item's bytes. They are not checked.
    pub(crate) fn has_bytes(&mut self, id: ContentId) -> Result<bool> {
        Ok(self.records_of(id)?.iter().any(|(record, _)| record.kind == RecordKind::Bytes))
    }

    /// Every item that has been erased.
    pub(crate) fn tombstones(&self) -> Result<BTreeSet<ContentId>> {
        let mut ids = BTreeSet::new();
        self.walk_all(|_, record, _| {
            ids.extend((record.kind == RecordKind::Erased).then_some(record.id));
            Ok(())
        })?;
        Ok(ids)
    }

    /// The size and digest of an item; `None` if the store has no record of it.
    pub(crate) fn metadata(&mut self, id: ContentId) -> Result<Option<ItemMetadata>> {
        let records = self.records_of(id)?.into_iter().map(|(record, _)| record);
        Ok(records.max_by_key(PackRecord::has_salt).map(|record| ItemMetadata {
            size: record.size,
            digest: record.has_salt().then_some(record.digest),
        }))
    }

    /// Passes on the bytes of every item that is present.
    pub(crate) fn each_present(&mut self, mut each: impl FnMut(ContentId, &[u8])) -> Result<()> {
        let mut reader = PackReader::default();
        let mut bytes = Vec::new();
        self.walk_all(|file, record, at| {
            bytes.clear();
            if reader.unpack(file, &record, at, &mut bytes)? {
                each(record.id, &bytes);
            }
            Ok(())
        })
    }

    /// Removes the bytes, salts and digests of `items`. They must have tombstones already, or be
    /// named by no event.
    ///
    /// It also removes whatever in a pack is no record, since a torn write can hold them too.
    pub(crate) fn purge(&mut self, items: &BTreeMap<ContentId, u64>) -> Result<()> {
        let (files, dir) = (self.files.clone(), self.dir.clone());
        let _lock = files.lock(&self.lock)?;
        for name in files.list(&dir)?.iter().filter(|name| name.ends_with(".tmp")) {
            files.remove(&dir.join(name))?;
        }
        let numbers = self.pack_numbers()?;
        let mut next = numbers.last().map_or(1, |last| last + 1);
        for number in numbers {
            let old = self.pack(number)?;
            let rewrite = PackRewrite { old, erased: items };
            if !rewrite.is_needed()? {
                continue;
            }
            tracing::debug!(old = number, new = next, "rewriting a pack without the erased items");
            files.replace(&dir.join(Self::pack_name(next)), |new| rewrite.write_to(new))?;
            files.sync_dir(&dir)?;
            files.remove(&old.path)?;
            next += 1;
        }
        // One index holds the start of each digest, and those of searches hold the text itself.
        self.cache.remove_durably("content")?;
        files.sync_dir(&dir)?;
        self.forget_packs();
        Ok(())
    }
}
