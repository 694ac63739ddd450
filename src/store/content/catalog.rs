//! Finds and reads the records of an item, by the index and the records written since.

use std::collections::hash_map::Entry;
use std::path::PathBuf;

use foldhash::HashMap;
use zstd::zstd_safe::{DCtx, DParameter};

use super::pack::{self, Knowledge, Record};
use crate::error::Result;
use crate::event::{ContentId, ContentRef, Digest};
use crate::store::cache::{self, Cache};
use crate::store::disk::{Files, Handle, Mode};
use crate::store::index::Index;
use crate::store::root::Store;

const INDEX: &str = "content/index";

/// What the store has of an item.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    Present(Vec<u8>),
    NotKept,
    Erased,
    /// Absent or corrupt. Only this is damage.
    Missing,
}

/// Where a record starts: a pack's number and an offset in it, in an order-keeping word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location(pub(super) u64);

impl Location {
    const OFFSET_BITS: u32 = 40;

    pub(super) fn new(pack: u32, offset: u64) -> Self {
        Self(u64::from(pack) << Self::OFFSET_BITS | offset)
    }

    pub(super) fn pack(self) -> u32 {
        (self.0 >> Self::OFFSET_BITS) as u32
    }

    pub(super) fn offset(self) -> u64 {
        self.0 & ((1 << Self::OFFSET_BITS) - 1)
    }
}

/// A store's content. Nothing is read until it is needed.
pub(crate) struct Content {
    pub(super) files: Files,
    pub(super) cache: Cache,
    pub(super) dir: PathBuf,
    pub(super) lock: PathBuf,
    packs: HashMap<u32, Handle>,
    decoder: Option<DCtx<'static>>,
    /// `None` until the first look-up.
    index: Option<Index>,
    /// The records that the index does not cover, under the keys of their ids and digests.
    pub(super) recent: HashMap<u64, Vec<Location>>,
    /// The packs that there were at the last look. If one has gone, an erasure has moved its records.
    pub(super) numbers: Vec<u32>,
    /// How far the packs have been read, and whether a record may be put there.
    pub(super) end: (Location, bool),
}

impl Store {
    pub(crate) fn content(&self) -> Content {
        Content {
            files: self.files.clone(),
            cache: self.cache(),
            dir: self.root.join("content"),
            lock: self.root.join("locks").join("content"),
            packs: HashMap::default(),
            decoder: None,
            index: None,
            recent: HashMap::default(),
            numbers: Vec::new(),
            end: Default::default(),
        }
    }
}

impl Content {
    /// The item, checked against its id.
    pub(crate) fn read(&mut self, item: &ContentRef) -> Result<Stored> {
        Ok(self.read_with_record(item)?.0)
    }

    pub(in crate::store) fn read_with_record(
        &mut self,
        item: &ContentRef,
    ) -> Result<(Stored, Option<Record>)> {
        let mut records = self.records_of(item.id)?;
        if let Some((tombstone, _)) =
            records.iter().find(|(it, _)| it.knowledge == Knowledge::Erased)
        {
            return Ok((Stored::Erased, Some(*tombstone)));
        }
        records.retain(|(record, _)| record.size == item.size);
        let best = records.iter().map(|(record, _)| *record).max_by_key(|record| record.knowledge);
        if best.is_some_and(|best| best.knowledge < Knowledge::Bytes) {
            return Ok((Stored::NotKept, best));
        }
        for (record, at) in records {
            let mut bytes = Vec::new();
            if self.unpack(&record, at, &mut bytes)? {
                return Ok((Stored::Present(bytes), best));
            }
        }
        Ok((Stored::Missing, None))
    }

    /// Whether `id` names the bytes with this digest; `None` if the store lacks its salt.
    pub(crate) fn names(&mut self, id: ContentId, digest: Digest) -> Result<Option<bool>> {
        let mut records = self.records_of(id)?.into_iter().map(|(record, _)| record);
        Ok(records.find(Record::has_salt).map(|it| it.digest == digest))
    }

    /// Every id that these bytes have here. After a restore, there can be more than one.
    pub(crate) fn ids_of(&mut self, digest: Digest) -> Result<Vec<ContentId>> {
        self.load()?;
        let records = self.records(digest.key(), |record| record.digest == digest)?;
        Ok(records.into_iter().map(|(record, _)| record.id).collect())
    }

    /// The item's very bytes: not if they are absent, or were changed by masking.
    pub(crate) fn exact(&mut self, item: &ContentRef) -> Result<Result<Vec<u8>, &'static str>> {
        Ok(match self.read(item)? {
            Stored::Present(_) if item.masked => Err("had a secret masked"),
            Stored::Present(bytes) => Ok(bytes),
            Stored::NotKept => Err("was not kept"),
            Stored::Erased => Err("was erased"),
            Stored::Missing => Err("is missing or corrupt"),
        })
    }

    pub(super) fn records_of(&mut self, id: ContentId) -> Result<Vec<(Record, Location)>> {
        self.load()?;
        let look = |content: &mut Self| content.records(id.key(), |record| record.id == id);
        look(self).or_else(|_| self.refresh().and_then(|()| look(self)))
    }

    /// Takes in what other processes have added since the first look-up.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        let _lock = self.files.lock_shared(&self.lock)?;
        self.catch_up()
    }

    fn load(&mut self) -> Result<()> {
        if self.index.is_none() { self.refresh() } else { Ok(()) }
    }

    pub(super) fn records(
        &mut self,
        key: u64,
        wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<(Record, Location)>> {
        let indexed = self.index.as_mut().and_then(|index| index.get(key));
        if indexed.is_none() {
            self.cache.remove(INDEX);
            self.start_from(Index::empty());
            self.walk_new()?;
        }
        let mut locations: Vec<_> = indexed.into_iter().flatten().map(Location).collect();
        locations.extend(self.recent.get(&key).into_iter().flatten());
        let mut records = Vec::new();
        for at in locations {
            let record = Record::read(self.pack(at.pack())?, at.offset())?;
            records.extend(record.filter(|it| wanted(it) && it.is_genuine()).map(|it| (it, at)));
        }
        Ok(records)
    }

    pub(super) fn unpack(
        &mut self,
        record: &Record,
        at: Location,
        out: &mut impl std::io::Write,
    ) -> Result<bool> {
        if record.knowledge != Knowledge::Bytes {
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

    pub(super) fn pack_numbers(&self) -> Result<Vec<u32>> {
        let number = |name: &String| {
            let number = name.strip_suffix(".pack")?.parse().ok()?;
            (*name == Self::pack_name(number) && number < 1_000_000).then_some(number)
        };
        Ok(self.files.list(&self.dir)?.iter().filter_map(number).collect())
    }

    pub(super) fn pack(&mut self, number: u32) -> Result<&Handle> {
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

    pub(super) fn stamp_name(number: u32) -> String {
        format!("content/{number}")
    }

    fn stamp_through(&mut self, last: u32) -> Result<Digest> {
        let mut stamps = Vec::new();
        for number in self.pack_numbers()?.into_iter().filter(|number| *number <= last) {
            let stat = self.pack(number)?.stat()?;
            stamps.push(self.cache.stamp(&Self::stamp_name(number), stat));
        }
        Ok(cache::combine(&stamps))
    }

    fn start_from(&mut self, index: Index) {
        self.end = (Location(index.header.covered), true);
        self.index = Some(index);
        self.recent.clear();
    }

    /// Needs the lock, shared or not.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        if self.index.is_some() {
            return self.walk_new();
        }
        let mut index = Index::open(&self.cache, INDEX).unwrap_or_else(Index::empty);
        if index.header.stamp != self.stamp_through(Location(index.header.covered).pack())? {
            index = Index::empty();
        }
        self.start_from(index);
        self.walk_new()?;
        self.save_index_if_due()
    }

    pub(super) fn forget_packs(&mut self) {
        (self.packs, self.recent, self.numbers, self.index) = Default::default();
    }

    /// Every record, from the packs themselves. An erasure meanwhile moves records only to later packs.
    pub(super) fn walk_all(
        &self,
        mut each: impl FnMut(&Handle, Record, u64) -> Result<()>,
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

    fn walk_new(&mut self) -> Result<()> {
        let numbers = self.pack_numbers()?;
        if !numbers.starts_with(&self.numbers) {
            self.forget_packs();
            self.start_from(Index::empty());
        }
        self.numbers.clone_from(&numbers);
        let ((from, was_sound), numbers) = (self.end, numbers.into_iter());
        let mut recent = std::mem::take(&mut self.recent);
        let walked = numbers.filter(|number| *number >= from.pack()).try_for_each(|number| {
            let resumed = number == from.pack();
            let (len, sound) = pack::walk(
                self.pack(number)?,
                if resumed { from.offset() } else { 0 },
                |record, offset| {
                    remember(&mut recent, &record, Location::new(number, offset));
                    Ok(())
                },
            )?;
            self.end = (Location::new(number, len), sound && (was_sound || !resumed));
            Ok(())
        });
        self.recent = recent;
        walked
    }

    /// Every process reads the records past the index, and a save rewrites all of it. Saving once
    /// they number about the square root of the whole keeps both costs small. Needs the lock.
    fn save_index_if_due(&mut self) -> Result<()> {
        let indexed = self.index.as_ref().map_or(0, |index| index.header.count);
        let due = if cfg!(test) { 8 } else { (4 * indexed.isqrt()).max(1024) };
        let (end, sound) = self.end;
        if (self.recent.len() as u64) < due || !sound {
            return Ok(());
        }
        let stamp = self.stamp_through(end.pack())?;
        let Some(mut entries) = self.index.take().and_then(Index::into_entries) else {
            self.cache.remove(INDEX);
            self.start_from(Index::empty());
            return self.walk_new();
        };
        let recent = self.recent.iter().flat_map(|(key, all)| all.iter().map(|at| [*key, at.0]));
        entries.extend(recent);
        self.start_from(Index::build(&self.cache, INDEX, stamp, end.0, entries));
        Ok(())
    }
}

impl Drop for Content {
    /// A bulk write leaves the index up to date, so that the next small one stays quick.
    fn drop(&mut self) {
        if !self.recent.is_empty()
            && let Ok(_lock) = self.files.lock_shared(&self.lock)
        {
            // Without another look, it could put back the index that an erasure removed.
            let _ = self.walk_new().and_then(|()| self.save_index_if_due());
        }
    }
}

pub(super) fn remember(recent: &mut HashMap<u64, Vec<Location>>, record: &Record, at: Location) {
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
