//! Adds content: many items, one sync.

use foldhash::{HashMap, HashSet};

use super::catalog::{Content, PacksEnd};
use super::pack::{Location, PackRecord, RecordKind};
use super::pack_writer::{PackBytes, PackWriter};
use crate::error::Result;
use crate::event::own::CopyLink;
use crate::event::{ContentId, Digest, Payload, Salt};
use crate::store::disk::{Lock, Mode, parent_of};
use crate::store::format;
use crate::store::system::random_bytes;

const MAX_PACK_BYTES: u64 = if cfg!(test) { 4 << 10 } else { 256 << 20 };

/// Items of content that are to be made durable together. It holds the content lock from its first
/// use, so that two writers agree on each salt.
pub(in crate::store) struct ContentBatch<'a> {
    content: &'a mut Content,
    lock: Option<Lock>,
    /// The salt chosen for each item that has been identified.
    salts: HashMap<Digest, Salt>,
    /// What the store will know of each item in this batch once it is committed.
    known: HashMap<ContentId, RecordKind>,
    /// The blocks of old items that have been found intact.
    intact_blocks: HashSet<Location>,
    new_records: PackWriter,
    /// How many records it has been given.
    added: u64,
}

/// What came of giving the store the bytes of items that events already name.
pub(crate) struct FilledIn {
    /// How many it stored.
    pub(crate) added: u64,
    /// How many it has lost all record of. Without their salts, no bytes can be tied to their ids.
    pub(crate) lost: u64,
}

impl Content {
    pub(in crate::store) fn batch(&mut self) -> ContentBatch<'_> {
        ContentBatch {
            content: self,
            lock: None,
            salts: HashMap::default(),
            known: HashMap::default(),
            intact_blocks: HashSet::default(),
            new_records: PackWriter::default(),
            added: 0,
        }
    }

    /// Stores an item ahead of the events that will name it.
    pub(crate) fn keep(&mut self, payload: &Payload) -> Result<ContentId> {
        let mut batch = self.batch();
        let id = batch.identify(payload.digest, |_| Ok(false))?;
        batch.add(payload)?;
        batch.commit().map(|()| id)
    }

    /// Stores the bytes of items that were recorded without them, or whose bytes are corrupt.
    pub(crate) fn fill_in(&mut self, items: &[(ContentId, Payload)]) -> Result<FilledIn> {
        let mut batch = self.batch();
        let mut lost = 0;
        for (id, payload) in items {
            batch.begin()?;
            let records = batch.content.records(id.key(), |record| record.id == *id)?;
            lost += u64::from(records.is_empty());
            if let Some((record, _)) = records.iter().rfind(|(old, _)| old.digest == payload.digest)
            {
                batch.put(*record, Some(&payload.bytes))?;
            }
        }
        let added = batch.added;
        batch.commit()?;
        Ok(FilledIn { added, lost })
    }
}

impl ContentBatch<'_> {
    /// Takes the lock, and reads what other writers have added, unless that has been done.
    fn begin(&mut self) -> Result<()> {
        if self.lock.is_none() {
            self.lock = Some(self.content.files.lock(&self.content.lock)?);
            self.content.catch_up()?;
        }
        Ok(())
    }

    /// The id for the bytes with this `digest`, storing nothing yet. If they have several ids
    /// already, the first that is `preferred` wins.
    pub(in crate::store) fn identify(
        &mut self,
        digest: Digest,
        mut preferred: impl FnMut(ContentId) -> Result<bool>,
    ) -> Result<ContentId> {
        self.begin()?;
        if let Some(salt) = self.salts.get(&digest) {
            return Ok(ContentId::of(salt, &digest));
        }
        let mut records = self.content.records(digest.key(), |record| record.digest == digest)?;
        // While an erasure is under way, its salts are still here, and must not be used again.
        for at in (0..records.len()).rev() {
            if self.content.is_erased(records[at].0.id)? {
                records.remove(at);
            }
        }
        let mut chosen = records.first().map(|(record, _)| *record);
        if records.iter().any(|(record, _)| Some(record.id) != chosen.map(|first| first.id)) {
            for (record, _) in records.iter().rev() {
                if preferred(record.id)? {
                    chosen = Some(*record);
                }
            }
        }
        let salt = chosen.map_or_else(|| random_bytes().map(Salt), |record| Ok(record.salt))?;
        self.salts.insert(digest, salt);
        Ok(ContentId::of(&salt, &digest))
    }

    /// Stores an item under the id that [`ContentBatch::identify`] gave it.
    pub(in crate::store) fn add(&mut self, payload: &Payload) -> Result<()> {
        let salt = self.salts.get(&payload.digest).copied();
        let salt = salt.map_or_else(|| random_bytes().map(Salt), Ok)?;
        let record = PackRecord::of(salt, payload.digest, payload.size);
        self.put(record, payload.keep.then_some(&payload.bytes))
    }

    /// Adds a record, unless the store already knows as much. A corrupt copy does not count.
    pub(in crate::store) fn put(
        &mut self,
        mut record: PackRecord,
        bytes: Option<&[u8]>,
    ) -> Result<()> {
        self.begin()?;
        record.kind = match bytes {
            _ if record.kind == RecordKind::Erased => RecordKind::Erased,
            Some(_) => RecordKind::Bytes,
            None => record.kind.min(RecordKind::DigestOnly),
        };
        if self.known.get(&record.id) >= Some(&record.kind) {
            return Ok(());
        }
        self.known.insert(record.id, record.kind);
        for (old, at) in self.content.records(record.id.key(), |old| old.id == record.id)? {
            let enough = old.kind >= record.kind && old.size == record.size;
            if old.kind == RecordKind::Erased
                || enough && (bytes.is_none() || self.is_intact(&old, at)?)
            {
                return Ok(());
            }
        }
        self.added += 1;
        let Some(bytes) = bytes.filter(|_| record.kind == RecordKind::Bytes) else {
            self.new_records.add_header(record);
            return Ok(());
        };
        self.new_records.add(record, bytes).map_err(|cause| self.content.cannot_compress(cause))
    }

    /// Whether an old record has its bytes. Each block is checked once.
    fn is_intact(&mut self, record: &PackRecord, at: Location) -> Result<bool> {
        let block = record.block_location(at);
        if block.is_some_and(|block| self.intact_blocks.contains(&block)) {
            return Ok(true);
        }
        let is_intact = self.content.is_intact(record, at)?;
        self.intact_blocks.extend(block.filter(|_| is_intact));
        Ok(is_intact)
    }

    /// Adds the record that leads from an item to its copy, unless the store has that already.
    ///
    /// An item of which there is no record gets none, since it would then pass for not kept.
    pub(super) fn put_link(&mut self, link: &CopyLink) -> Result<()> {
        self.begin()?;
        let (id, copy) = link.ids();
        let old = self.content.records(id.key(), |old| old.id == id)?;
        let Some((first, _)) = old.first() else { return Ok(()) };
        self.known.entry(id).or_insert(RecordKind::IdOnly);
        if old.iter().all(|(old, _)| old.linked_copy() != Some(copy)) {
            self.new_records.add_header(PackRecord::link(id, first.size, copy));
        }
        Ok(())
    }

    /// Whether no item has been put in it, not even one that the store had.
    pub(in crate::store) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// How many bytes a commit would write.
    pub(in crate::store) fn pending_bytes(&self) -> usize {
        self.new_records.len()
    }

    /// Makes every item of the batch durable, or stores none.
    ///
    /// It syncs even with nothing to add: a writer that was killed may have left an item unsynced.
    pub(in crate::store) fn commit(self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let Self { content, mut new_records, .. } = self;
        let finished = new_records.finish().map_err(|cause| content.cannot_compress(cause));
        let PackBytes { bytes, records, has_blocks } = finished?;
        if has_blocks {
            format::allow_blocks(&content.files, parent_of(&content.dir))?;
        }
        let open =
            |number| content.files.open(&content.dir.join(Content::pack_name(number)), Mode::Write);
        let PacksEnd { mut at, is_clean } = content.end;
        // A pack with a torn end is never added to, or the torn record would swallow what follows.
        if at.pack() == 0 || !is_clean || at.offset() >= MAX_PACK_BYTES {
            match at.pack() {
                0 => content.files.create_dir_durably(&content.dir)?,
                last => open(last)?.sync()?,
            }
            at = Location::new(at.pack() + 1, 0);
        }
        let pack = open(at.pack())?;
        if at.offset() == 0 {
            content.files.sync_dir(&content.dir)?;
        }
        let generation_name = Content::generation_name(at.pack());
        let generation = content.cache.generation(&generation_name, pack.stat()?);
        let written = pack.write_at(at.offset(), &bytes).and_then(|()| pack.sync());
        written.inspect_err(|_| drop(pack.set_len(at.offset())))?;
        content.cache.record_append(&generation_name, generation, &pack);
        for (record, offset) in &records {
            content.recent.add(record, Location(at.0 + offset));
        }
        content.end = PacksEnd { at: Location(at.0 + bytes.len() as u64), is_clean: true };
        tracing::debug!(
            pack = at.pack(),
            records = records.len(),
            bytes = bytes.len(),
            "stored content"
        );
        if content.numbers.last() != Some(&at.pack()) {
            content.numbers.push(at.pack());
        }
        content.note_commit(records.len() as u64);
        Ok(())
    }
}
