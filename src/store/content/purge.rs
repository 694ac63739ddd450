//! Takes content out for good.
//!
//! Other processes hold places in the packs, so a pack is never changed in place. What it still has
//! to hold goes to a new pack, and then it is removed, which tells them to look again.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{Content, new_decoder};
use super::pack::{self, Knowledge, Record};
use crate::error::Result;
use crate::event::{ContentId, Digest};

impl Content {
    /// From here on the items count as erased, and nothing brings them back.
    pub(crate) fn bury(&mut self, items: &BTreeMap<ContentId, u64>) -> Result<()> {
        let mut batch = self.batch();
        items.iter().try_for_each(|(id, size)| batch.put(Record::tombstone(*id, *size), None))?;
        batch.commit()
    }

    pub(crate) fn is_erased(&mut self, id: ContentId) -> Result<bool> {
        Ok(self.records_of(id)?.iter().any(|(record, _)| record.knowledge == Knowledge::Erased))
    }

    /// Every item that has been erased.
    pub(crate) fn tombstones(&self) -> Result<BTreeSet<ContentId>> {
        let mut ids = BTreeSet::new();
        self.walk_all(|_, record, _| {
            ids.extend((record.knowledge == Knowledge::Erased).then_some(record.id));
            Ok(())
        })?;
        Ok(ids)
    }

    /// Its size, and its digest if that is known. `None` if the store has never heard of it.
    pub(crate) fn describe(&mut self, id: ContentId) -> Result<Option<(u64, Option<Digest>)>> {
        let best =
            self.records_of(id)?.into_iter().map(|(record, _)| record).max_by_key(Record::has_salt);
        Ok(best.map(|record| (record.size, record.has_salt().then_some(record.digest))))
    }

    /// Passes on the bytes of every item that is present.
    pub(crate) fn each_present(&mut self, mut each: impl FnMut(ContentId, &[u8])) -> Result<()> {
        let (mut decoder, mut bytes) = (new_decoder(), Vec::new());
        self.walk_all(|file, record, offset| {
            bytes.clear();
            if record.knowledge == Knowledge::Bytes
                && record.unpack(file, offset, &mut decoder, &mut bytes)?
            {
                each(record.id, &bytes);
            }
            Ok(())
        })
    }

    /// Removes the bytes, salts and digests of buried items, and whatever in a pack is no record:
    /// a torn write can hold them too.
    pub(crate) fn purge(&mut self, items: &BTreeMap<ContentId, u64>) -> Result<()> {
        let _lock = self.files.lock(&self.lock)?;
        for name in self.files.list(&self.dir)?.iter().filter(|name| name.ends_with(".tmp")) {
            self.files.remove(&self.dir.join(name))?;
        }
        let numbers = self.pack_numbers()?;
        let mut next = numbers.last().map_or(1, |last| last + 1);
        for number in numbers {
            let (files, dir) = (self.files.clone(), self.dir.clone());
            let (old, mut staying) = (self.pack(number)?, Vec::<(u64, u64)>::new());
            let (len, _) = pack::walk(old, 0, |record, offset| {
                let end = offset + pack::HEADER_BYTES as u64 + record.stored;
                match staying.last_mut() {
                    _ if record.knowledge != Knowledge::Erased
                        && items.contains_key(&record.id) => {}
                    Some(last) if last.1 == offset => last.1 = end,
                    _ => staying.push((offset, end)),
                }
                Ok(())
            })?;
            if staying == [(0, len)] || len == 0 {
                continue;
            }
            files.replace(&dir.join(Self::pack_name(next)), |new| {
                let mut written = 0;
                for (start, end) in &staying {
                    old.blocks(*start, *end, |at, block| {
                        new.write_at(written + at - start, block)
                    })?;
                    written += end - start;
                }
                new.sync()
            })?;
            files.sync_dir(&dir)?;
            files.remove(&old.path)?;
            next += 1;
        }
        // The index holds the start of each digest.
        self.cache.remove("content");
        self.files.sync_dir(&self.dir)?;
        self.forget_packs();
        Ok(())
    }
}
