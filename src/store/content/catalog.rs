//! Finds and reads the records of an item, by the index and the records written since.

use std::collections::hash_map::Entry;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::pack::{self, Location, PackRecord, RecordKind};
use super::pack_reader::PackReader;
use super::recent::RecentRecords;
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, Digest};
use crate::store::cache::{self, Cache};
use crate::store::disk::{Files, Mode, OpenFile};
use crate::store::index::Index;

const INDEX: &str = "content/index";
/// Fewer recent keys than this are quicker to read again than to save.
const MIN_KEYS_TO_SAVE: u64 = if cfg!(test) { 8 } else { 1024 };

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
    packs: OpenPacks,
    reader: PackReader,
    /// `None` until the first look-up.
    index: Option<Index>,
    pub(super) recent: RecentRecords,
    /// The records of the items that were looked up since the packs were last read. To show an item
    /// takes several look-ups, and a path is named by many steps.
    looked_up: HashMap<ContentId, Vec<(PackRecord, Location)>>,
    /// How many records it has committed.
    committed: u64,
    /// The numbers of the packs at the last look. If one has gone, an erasure has moved its
    /// records.
    pub(super) numbers: Vec<u32>,
    pub(super) end: PacksEnd,
}

/// The packs that are open to read, by number.
#[derive(Default)]
struct OpenPacks(HashMap<u32, OpenFile>);

impl OpenPacks {
    fn get(&mut self, files: &Files, dir: &Path, number: u32) -> Result<&OpenFile> {
        const MAX_OPEN: usize = 64;
        if self.0.len() >= MAX_OPEN && !self.0.contains_key(&number) {
            self.0.clear();
        }
        Ok(match self.0.entry(number) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(files.open(&dir.join(Content::pack_name(number)), Mode::Read)?)
            }
        })
    }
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
            packs: OpenPacks::default(),
            reader: PackReader::default(),
            index: None,
            recent: RecentRecords::default(),
            looked_up: HashMap::default(),
            committed: 0,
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
        let best = self.best_record(item.id, item.size)?;
        match best.map(|best| best.kind) {
            Some(RecordKind::Erased) => return Ok((StoredItem::Erased, best)),
            Some(RecordKind::IdOnly | RecordKind::DigestOnly) => {
                return Ok((StoredItem::NotKept, best));
            }
            Some(RecordKind::Bytes) | None => {}
        }
        for (record, at) in
            self.records_of(item.id)?.into_iter().filter(|(it, _)| it.size == item.size)
        {
            let mut bytes = Vec::new();
            let pack = self.packs.get(&self.files, &self.dir, at.pack())?;
            if self.reader.unpack(pack, &record, at, &mut bytes)? {
                return Ok((StoredItem::Present(bytes), best));
            }
        }
        Ok((StoredItem::Missing, None))
    }

    /// The record that says most of the item with this `id` and `size`. Its bytes are not checked.
    pub(in crate::store) fn best_record(
        &mut self,
        id: ContentId,
        size: u64,
    ) -> Result<Option<PackRecord>> {
        let records = self.records_of(id)?.into_iter().map(|(record, _)| record);
        let records = records.filter(|record| record.is_tombstone() || record.size == size);
        Ok(records.max_by_key(|record| record.kind))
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
        self.look_up(id).or_else(|_| self.refresh().and_then(|()| self.look_up(id)))
    }

    /// The records of `id`, whose packs it leaves open.
    fn look_up(&mut self, id: ContentId) -> Result<Vec<(PackRecord, Location)>> {
        const MAX_REMEMBERED: usize = 2048;
        if let Some(records) = self.looked_up.get(&id).cloned() {
            records.iter().try_for_each(|(_, at)| self.pack(at.pack()).map(drop))?;
            return Ok(records);
        }
        let records = self.records(id.key(), |record| record.id == id)?;
        if self.looked_up.len() >= MAX_REMEMBERED {
            self.looked_up.clear();
        }
        self.looked_up.insert(id, records.clone());
        Ok(records)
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
        let mut locations = indexed.unwrap_or_default();
        locations.extend(self.recent.get(key));
        locations.sort_unstable();
        let mut records = Vec::new();
        for at in locations.into_iter().map(Location) {
            let record = PackRecord::read(self.pack(at.pack())?, at.offset())?;
            records.extend(
                record
                    .filter(|record| wanted(record) && record.is_genuine())
                    .map(|record| (record, at)),
            );
        }
        Ok(records)
    }

    /// Whether a record has its bytes, and they are intact.
    pub(super) fn is_intact(&mut self, record: &PackRecord, at: Location) -> Result<bool> {
        self.reader.is_intact(self.packs.get(&self.files, &self.dir, at.pack())?, record, at)
    }

    pub(super) fn cannot_compress(&self, cause: io::Error) -> Error {
        Error::io("compress", &self.dir, cause)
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
        self.packs.get(&self.files, &self.dir, number)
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
        self.recent = RecentRecords::default();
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
        self.save_index_past(self.many_recent_keys())
    }

    /// Drops all that has been read, so that the next look-up starts again.
    pub(super) fn forget_packs(&mut self) {
        self.packs = OpenPacks::default();
        self.reader.forget_blocks();
        self.recent = RecentRecords::default();
        self.numbers.clear();
        self.index = None;
    }

    /// Passes on every record with its pack and location, without the index. It needs no lock, since
    /// an erasure moves records only to later packs.
    pub(super) fn walk_all(
        &self,
        mut each: impl FnMut(&OpenFile, PackRecord, Location) -> Result<()>,
    ) -> Result<()> {
        let mut last = None;
        while let Some(number) =
            self.pack_numbers()?.into_iter().find(|number| Some(*number) > last)
        {
            if let Some(file) =
                self.files.open_if_present(&self.dir.join(Self::pack_name(number)))?
            {
                pack::walk(&file, 0, |record, offset| {
                    each(&file, record, Location::new(number, offset))
                })?;
            }
            last = Some(number);
        }
        Ok(())
    }

    /// Reads the headers of the records past `end` into `recent`.
    fn walk_new(&mut self) -> Result<()> {
        self.looked_up.clear();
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
                recent.add(&record, Location::new(number, offset));
                Ok(())
            })?;
            let is_clean = end.is_clean && (start.is_clean || !is_resumed);
            self.end = PacksEnd { at: Location::new(number, end.len), is_clean };
            Ok(())
        });
        self.recent = recent;
        walked
    }

    /// Counts the records of a commit, and keeps the recent ones within bounds. Needs the lock.
    pub(super) fn note_commit(&mut self, records: u64) {
        self.committed += records;
        self.looked_up.clear();
        // The commit stands, whatever becomes of the index.
        let _ = self.save_index_past(self.many_recent_keys().max(1 << 18));
    }

    fn indexed_keys(&self) -> u64 {
        self.index.as_ref().map_or(0, |index| index.header.count)
    }

    /// So many recent keys that their writers have failed to save the index, or are still at work.
    fn many_recent_keys(&self) -> u64 {
        (self.indexed_keys() / 8).max(MIN_KEYS_TO_SAVE)
    }

    /// How many recent keys are worth a save when this handle is dropped.
    ///
    /// Every handle reads the records past the index, and a save rewrites all of it. If each handle adds
    /// `k` records to `n`, the two costs together are least with a save at about the square root of `k * n`.
    fn keys_worth_saving(&self) -> u64 {
        (self.indexed_keys().saturating_mul(self.committed.max(16)).isqrt()).max(MIN_KEYS_TO_SAVE)
    }

    /// Adds the recent records to the index, if they have at least `keys` keys. Needs the lock.
    fn save_index_past(&mut self, keys: u64) -> Result<()> {
        let PacksEnd { at: end, is_clean } = self.end;
        if self.recent.len() < keys || !is_clean {
            return Ok(());
        }
        let generation = self.generation_through(end.pack())?;
        let extend =
            |old: Index| old.extended(&self.cache, INDEX, generation, end.0, self.recent.entries());
        match self.index.take().and_then(extend) {
            Some(index) => self.start_from(index),
            None => self.discard_damaged_index()?,
        }
        Ok(())
    }
}

impl Drop for Content {
    /// Saves the index if that is due, so that a small write after a bulk one stays quick.
    fn drop(&mut self) {
        let due = match self.committed {
            0 => self.many_recent_keys(),
            _ => self.keys_worth_saving(),
        };
        if self.recent.len() >= due
            && let Ok(_lock) = self.files.lock_shared(&self.lock)
        {
            // Without another look, it could put back the index that an erasure removed.
            let _ = self.walk_new().and_then(|()| self.save_index_past(due));
        }
    }
}
