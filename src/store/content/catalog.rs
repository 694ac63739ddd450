//! Finds and reads the records of an item, by the index and the records written since.

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::HashMap;
use zstd::zstd_safe::{DCtx, DParameter};

use super::pack::{self, Location, PackRecord, RecordKind};
use crate::error::Result;
use crate::event::{ContentId, ContentRef, Digest};
use crate::store::cache::{self, Cache};
use crate::store::disk::{Files, Mode, OpenFile};
use crate::store::index::{Index, IndexEntry};

const INDEX: &str = "content/index";

/// What the store has of an item.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StoredItem {
    /// Its bytes, which match its id; or from [`Content::read`], those of its copy.
    Present(Vec<u8>),
    /// It was recorded without its bytes.
    NotKept,
    /// It was erased on purpose.
    Erased,
    /// Absent or corrupt. Only this is damage.
    Missing,
}

/// A store's content. Nothing is read until it is needed.
pub(crate) struct Content {
    pub(super) files: Files,
    pub(super) cache: Cache,
    pub(super) dir: PathBuf,
    /// The lock file that guards the packs.
    pub(super) lock: PathBuf,
    /// The packs that are open, by number.
    packs: HashMap<u32, OpenFile>,
    decoder: Option<DCtx<'static>>,
    /// `None` until the first look-up.
    index: Option<Index>,
    /// The records that the index does not cover, under the keys of their ids and digests.
    pub(super) recent: HashMap<u64, Vec<Location>>,
    /// The numbers of the packs at the last look. If one has gone, an erasure has moved its
    /// records.
    pub(super) numbers: Vec<u32>,
    pub(super) end: PacksEnd,
}

/// How far the packs have been read.
#[derive(Clone, Copy, Default)]
pub(super) struct PacksEnd {
    pub(super) at: Location,
    /// Whether a record may be put there, which it may not after a torn one.
    pub(super) is_clean: bool,
}

impl Content {
    /// The content whose packs are in `dir`, and which the lock file `lock` guards.
    pub(in crate::store) fn new(files: Files, cache: Cache, dir: PathBuf, lock: PathBuf) -> Self {
        Self {
            files,
            cache,
            dir,
            lock,
            packs: HashMap::default(),
            decoder: None,
            index: None,
            recent: HashMap::default(),
            numbers: Vec::new(),
            end: PacksEnd::default(),
        }
    }

    /// The item itself, checked against its id. Unlike [`Content::read`], it never gives a copy.
    pub(crate) fn read_original(&mut self, item: &ContentRef) -> Result<StoredItem> {
        self.read_with_record(item).map(|(stored, _)| stored)
    }

    /// Like [`Content::read_original`], with the record that says most of the item.
    pub(in crate::store) fn read_with_record(
        &mut self,
        item: &ContentRef,
    ) -> Result<(StoredItem, Option<PackRecord>)> {
        let mut records = self.records_of(item.id)?;
        if let Some((tombstone, _)) =
            records.iter().find(|(record, _)| record.kind == RecordKind::Erased)
        {
            return Ok((StoredItem::Erased, Some(*tombstone)));
        }
        records.retain(|(record, _)| record.size == item.size);
        let best = records.iter().map(|(record, _)| *record).max_by_key(|record| record.kind);
        if best.is_some_and(|best| best.kind < RecordKind::Bytes) {
            return Ok((StoredItem::NotKept, best));
        }
        for (record, at) in records {
            let mut bytes = Vec::new();
            if self.unpack(&record, at, &mut bytes)? {
                return Ok((StoredItem::Present(bytes), best));
            }
        }
        Ok((StoredItem::Missing, None))
    }

    /// Whether `id` names the bytes with this digest; `None` if the store lacks its salt.
    pub(crate) fn names(&mut self, id: ContentId, digest: Digest) -> Result<Option<bool>> {
        let mut records = self.records_of(id)?.into_iter().map(|(record, _)| record);
        Ok(records.find(PackRecord::has_salt).map(|record| record.digest == digest))
    }

    /// Every id that these bytes have here. After a restore, there can be more than one.
    pub(crate) fn ids_of(&mut self, digest: Digest) -> Result<Vec<ContentId>> {
        self.load()?;
        let records = self.records(digest.key(), |record| record.digest == digest)?;
        Ok(records.into_iter().map(|(record, _)| record.id).collect())
    }

    /// The bytes of `item` exactly as they were seen, or why they cannot be had: they are absent,
    /// or masking changed them. An erased item's copy does not count.
    pub(crate) fn exact(&mut self, item: &ContentRef) -> Result<Result<Vec<u8>, &'static str>> {
        Ok(match self.read_original(item)? {
            StoredItem::Present(_) if item.masked => Err("had a secret masked"),
            StoredItem::Present(bytes) => Ok(bytes),
            StoredItem::NotKept => Err("was not kept"),
            StoredItem::Erased => Err("was erased"),
            StoredItem::Missing => Err("is missing or corrupt"),
        })
    }

    /// Every record of the item `id`. If a pack cannot be read, an erasure may have replaced it, so
    /// it looks once more.
    pub(super) fn records_of(&mut self, id: ContentId) -> Result<Vec<(PackRecord, Location)>> {
        self.load()?;
        let look = |content: &mut Self| content.records(id.key(), |record| record.id == id);
        look(self).or_else(|_| self.refresh().and_then(|()| look(self)))
    }

    /// Takes in what other processes have added since the first look-up.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        let _lock = self.files.lock_shared(&self.lock)?;
        self.catch_up()
    }

    /// Reads the index and the records past it, unless that has been done.
    fn load(&mut self) -> Result<()> {
        if self.index.is_none() { self.refresh() } else { Ok(()) }
    }

    /// The genuine records under `key`, which is that of an id or a digest, that are `wanted`.
    pub(super) fn records(
        &mut self,
        key: u64,
        wanted: impl Fn(&PackRecord) -> bool,
    ) -> Result<Vec<(PackRecord, Location)>> {
        let indexed = self.index.as_mut().and_then(|index| index.get(key));
        if indexed.is_none() {
            self.discard_damaged_index()?;
        }
        let mut locations: Vec<_> = indexed.into_iter().flatten().map(Location).collect();
        locations.extend(self.recent.get(&key).into_iter().flatten());
        let mut records = Vec::new();
        for at in locations {
            let record = PackRecord::read(self.pack(at.pack())?, at.offset())?;
            records.extend(
                record
                    .filter(|record| wanted(record) && record.is_genuine())
                    .map(|record| (record, at)),
            );
        }
        Ok(records)
    }

    /// Writes the bytes of a record to `out`, and says whether it has any and they are intact.
    pub(super) fn unpack(
        &mut self,
        record: &PackRecord,
        at: Location,
        out: &mut impl std::io::Write,
    ) -> Result<bool> {
        if record.kind != RecordKind::Bytes {
            return Ok(false);
        }
        let mut decoder = self.decoder.take().unwrap_or_else(new_decoder);
        let intact = record.unpack(self.pack(at.pack())?, at.offset(), &mut decoder, out);
        self.decoder = Some(decoder);
        intact
    }

    pub(super) fn pack_name(number: u32) -> String {
        format!("{number:06}.pack")
    }

    /// The numbers of the packs on disk, in order.
    pub(super) fn pack_numbers(&self) -> Result<Vec<u32>> {
        let number = |name: &String| {
            let number = name.strip_suffix(".pack")?.parse().ok()?;
            (*name == Self::pack_name(number) && number < 1_000_000).then_some(number)
        };
        Ok(self.files.list(&self.dir)?.iter().filter_map(number).collect())
    }

    /// The pack with this number, opened to read.
    pub(super) fn pack(&mut self, number: u32) -> Result<&OpenFile> {
        const MAX_OPEN: usize = 64;
        if self.packs.len() >= MAX_OPEN && !self.packs.contains_key(&number) {
            self.packs.clear();
        }
        Ok(match self.packs.entry(number) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(self.files.open(&self.dir.join(Self::pack_name(number)), Mode::Read)?)
            }
        })
    }

    /// The name under which the cache keeps the generation of a pack.
    pub(super) fn generation_name(number: u32) -> String {
        format!("content/{number}")
    }

    /// One generation for the packs up to number `last`.
    pub(super) fn generation_through(&mut self, last: u32) -> Result<Digest> {
        let mut generations = Vec::new();
        for number in self.pack_numbers()?.into_iter().filter(|number| *number <= last) {
            let stat = self.pack(number)?.stat()?;
            generations.push(self.cache.generation(&Self::generation_name(number), stat));
        }
        Ok(cache::combine(&generations))
    }

    /// Removes the index from the cache, and reads the packs from their start instead.
    fn discard_damaged_index(&mut self) -> Result<()> {
        tracing::debug!("ignored the index of content: it is damaged");
        self.cache.remove(INDEX);
        self.start_from(Index::empty());
        self.walk_new()
    }

    /// Uses `index`, and counts all that it does not cover as unread.
    fn start_from(&mut self, index: Index) {
        self.end = PacksEnd { at: Location(index.header.covered), is_clean: true };
        self.index = Some(index);
        self.recent.clear();
    }

    /// Reads the records that are new, and at first the index too. Needs the lock, shared or not.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        if self.index.is_some() {
            return self.walk_new();
        }
        let mut index = Index::open(&self.cache, INDEX).unwrap_or_else(Index::empty);
        if index.header.generation
            != self.generation_through(Location(index.header.covered).pack())?
        {
            tracing::debug!("the index of content is absent, or a pack was edited or copied");
            index = Index::empty();
        }
        self.start_from(index);
        self.walk_new()?;
        self.save_index_if_due()
    }

    /// Drops all that has been read, so that the next look-up starts again.
    pub(super) fn forget_packs(&mut self) {
        self.packs.clear();
        self.recent.clear();
        self.numbers.clear();
        self.index = None;
    }

    /// Passes on every record with its pack and offset, without the index. It needs no lock, since
    /// an erasure moves records only to later packs.
    pub(super) fn walk_all(
        &self,
        mut each: impl FnMut(&OpenFile, PackRecord, u64) -> Result<()>,
    ) -> Result<()> {
        let mut last = None;
        while let Some(number) =
            self.pack_numbers()?.into_iter().find(|number| Some(*number) > last)
        {
            if let Some(file) =
                self.files.open_if_present(&self.dir.join(Self::pack_name(number)))?
            {
                pack::walk(&file, 0, |record, offset| each(&file, record, offset))?;
            }
            last = Some(number);
        }
        Ok(())
    }

    /// Reads the headers of the records past `end` into `recent`.
    fn walk_new(&mut self) -> Result<()> {
        let numbers = self.pack_numbers()?;
        if !numbers.starts_with(&self.numbers) {
            tracing::debug!("a pack has been removed, so all of them are read again");
            self.forget_packs();
            self.start_from(Index::empty());
        }
        self.numbers.clone_from(&numbers);
        let start = self.end;
        let mut recent = std::mem::take(&mut self.recent);
        let mut unread = numbers.into_iter().filter(|number| *number >= start.at.pack());
        let walked = unread.try_for_each(|number| {
            let is_resumed = number == start.at.pack();
            let from = if is_resumed { start.at.offset() } else { 0 };
            let end = pack::walk(self.pack(number)?, from, |record, offset| {
                add_to_recent(&mut recent, &record, Location::new(number, offset));
                Ok(())
            })?;
            let is_clean = end.is_clean && (start.is_clean || !is_resumed);
            self.end = PacksEnd { at: Location::new(number, end.len), is_clean };
            Ok(())
        });
        self.recent = recent;
        walked
    }

    /// Adds the recent records to the index, if there are enough of them. Needs the lock.
    ///
    /// Every process reads the records past the index, and a save rewrites all of it. Saving once
    /// they number about the square root of the whole keeps both costs small.
    fn save_index_if_due(&mut self) -> Result<()> {
        let indexed = self.index.as_ref().map_or(0, |index| index.header.count);
        let due = if cfg!(test) { 8 } else { (4 * indexed.isqrt()).max(1024) };
        let PacksEnd { at: end, is_clean } = self.end;
        if (self.recent.len() as u64) < due || !is_clean {
            return Ok(());
        }
        let generation = self.generation_through(end.pack())?;
        let Some(mut entries) = self.index.take().and_then(Index::into_entries) else {
            return self.discard_damaged_index();
        };
        for (&key, locations) in &self.recent {
            entries.extend(locations.iter().map(|at| IndexEntry { key, location: at.0 }));
        }
        self.start_from(Index::build(&self.cache, INDEX, generation, end.0, entries));
        Ok(())
    }
}

impl Drop for Content {
    /// Saves the index if that is due, so that a small write after a bulk one stays quick.
    fn drop(&mut self) {
        if !self.recent.is_empty()
            && let Ok(_lock) = self.files.lock_shared(&self.lock)
        {
            // Without another look, it could put back the index that an erasure removed.
            let _ = self.walk_new().and_then(|()| self.save_index_if_due());
        }
    }
}

/// Files a record's location under its id, and under its digest if it has one.
pub(super) fn add_to_recent(
    recent: &mut HashMap<u64, Vec<Location>>,
    record: &PackRecord,
    at: Location,
) {
    recent.entry(record.id.key()).or_default().push(at);
    if record.has_salt() {
        recent.entry(record.digest.key()).or_default().push(at);
    }
}

/// A decoder that refuses a frame which asks for more than 8 MiB of memory.
pub(super) fn new_decoder() -> DCtx<'static> {
    let mut decoder = DCtx::create();
    let _ = decoder.set_parameter(DParameter::WindowLogMax(23));
    decoder
}
