//! Tells a writer whether a hash names an earlier step, without reading the whole history.
//!
//! Most references are recent, so each log is read backwards from its end, only as far as needed.
//! A reference to something old goes through an index in the cache.

use foldhash::{HashMap, HashSet};

use super::history::History;
use super::index::{Index, IndexEntry};
use super::scan::{self, Position};
use super::segment::Segment;
use crate::error::Result;
use crate::event::{Chain, ContentId, Event, EventHash, HashPrefix};

/// How far back from its end a log is read at first.
const FIRST_REACH: u64 = if cfg!(test) { 1 << 10 } else { 32 << 10 };
/// How much of a log may lie past its index before the index is brought up to date.
const MAX_UNINDEXED: u64 = if cfg!(test) { 4 << 10 } else { 512 << 10 };

/// Finds events of one history by their hashes, and remembers all that it has read.
pub(super) struct ReferenceLookup {
    history: History,
    /// For each segment, the offset from which all its events are in `known`.
    read_from: Vec<u64>,
    /// For each segment, its index once that has been needed.
    indexes: Vec<Option<Index>>,
    known: KnownEvents,
}

/// Events that a writer has read or written, by hash.
#[derive(Default)]
pub(super) struct KnownEvents {
    events: HashMap<EventHash, KnownEvent>,
    /// The steps that these events list in their `parts`.
    enclosed: HashSet<EventHash>,
}

/// All that a reference needs to know of the event that it names.
struct KnownEvent {
    seq: u64,
    is_step: bool,
}

impl KnownEvents {
    fn add(&mut self, event: Event<'_>) {
        self.insert(event.hash(), event.seq(), event.kind().is_step(), event.parts());
    }

    pub(super) fn insert(
        &mut self,
        hash: EventHash,
        seq: u64,
        is_step: bool,
        parts: impl Iterator<Item = EventHash>,
    ) {
        self.events.insert(hash, KnownEvent { seq, is_step });
        self.enclosed.extend(parts);
    }

    /// Whether `hash` is a step; `None` if it is not one of these events.
    pub(super) fn is_step(&self, hash: &EventHash) -> Option<bool> {
        self.events.get(hash).map(|event| event.is_step)
    }

    pub(super) fn is_enclosed(&self, hash: &EventHash) -> bool {
        self.enclosed.contains(hash)
    }

    pub(super) fn len(&self) -> usize {
        self.events.len()
    }
}

impl ReferenceLookup {
    pub(super) fn new(history: History) -> Self {
        let read_from: Vec<_> = history.segments().map(|segment| segment.size).collect();
        let indexes = read_from.iter().map(|_| None).collect();
        Self { history, read_from, indexes, known: KnownEvents::default() }
    }

    /// Where the history ended when it was last brought up to date.
    pub(super) fn end(&self) -> Position {
        Position { offset: self.history.own.size, chain: self.history.own.end }
    }

    pub(super) fn len(&self) -> usize {
        self.known.len()
    }

    /// Takes in what this writer has just committed, which ends at `end`.
    pub(super) fn absorb(&mut self, committed: KnownEvents, end: Position) {
        self.known.events.extend(committed.events);
        self.known.enclosed.extend(committed.enclosed);
        self.history.own.size = end.offset;
        self.history.own.end = end.chain;
    }

    /// Whether `hash` is a step; `None` if it is no event of this history.
    pub(super) fn is_step(&mut self, hash: &EventHash) -> Result<Option<bool>> {
        for segment in (0..self.read_from.len()).rev() {
            if !self.known.events.contains_key(hash) && self.read_from[segment] > 0 {
                self.search(segment, hash)?;
            }
            if self.known.events.contains_key(hash) {
                break;
            }
        }
        Ok(self.known.is_step(hash))
    }

    /// Whether the step `hash`, which [`ReferenceLookup::is_step`] has found, is part of another.
    ///
    /// Only a later event can enclose it, so this reads from there on.
    pub(super) fn is_enclosed(&mut self, hash: &EventHash) -> Result<bool> {
        let seq = self.known.events.get(hash).map_or(0, |event| event.seq);
        for segment in (0..self.read_from.len()).rev() {
            let Segment { start, end, size, .. } = *self.segment(segment);
            if end.next_seq <= seq {
                break;
            }
            let mut first_read = self.first_seq_read(segment, start, end)?;
            while first_read > seq.max(start.next_seq) {
                let read_from = self.read_from[segment];
                self.read_back_to(
                    segment,
                    read_from.saturating_sub((size - read_from).max(FIRST_REACH)),
                )?;
                first_read = self.first_seq_read(segment, start, end)?;
            }
        }
        Ok(self.known.is_enclosed(hash))
    }

    /// An event whose hash differs from `hash` by a few digits.
    pub(super) fn nearest(&self, hash: EventHash) -> Result<Option<EventHash>> {
        let typed = HashPrefix::from(hash);
        let mut found = None;
        for segment in self.history.segments() {
            self.history.pick(
                segment,
                |near| typed.resembles(near),
                |event| found = Some(event.hash()),
            )?;
        }
        Ok(found)
    }

    /// Every item of content that the history refers to. This reads all of it.
    pub(super) fn content_ids(&self) -> Result<HashSet<ContentId>> {
        let mut ids = HashSet::default();
        self.history.scan(|event| {
            ids.extend(event.content().map(|(_, item)| item.id));
            Ok(())
        })?;
        Ok(ids)
    }

    fn segment(&self, index: usize) -> &Segment {
        self.history.ancestors.get(index).unwrap_or(&self.history.own)
    }

    /// The `seq` of the first event of a segment that has been read.
    fn first_seq_read(&self, segment: usize, start: Chain, end: Chain) -> Result<u64> {
        Ok(match self.read_from[segment] {
            0 => start.next_seq,
            read_from if read_from >= self.segment(segment).size => end.next_seq,
            read_from => self.position_in(segment, read_from)?.chain.next_seq,
        })
    }

    /// The start of the line that holds `offset`.
    fn position_in(&self, segment: usize, offset: u64) -> Result<Position> {
        let segment = self.segment(segment);
        let file = self.history.open(segment)?;
        let offset = scan::line_start(&file, offset)?;
        let first = scan::require_event_at(&file, &segment.session, offset)?;
        Ok(Position { offset, chain: Chain::before(first.get()) })
    }

    /// Reads more of a segment into `known`, back to the line that holds `offset`.
    fn read_back_to(&mut self, index: usize, offset: u64) -> Result<()> {
        let read_from = self.read_from[index];
        if offset >= read_from {
            return Ok(());
        }
        let mut at = self.position_in(index, offset)?;
        let new_start = at.offset;
        let segment = self.history.ancestors.get(index).unwrap_or(&self.history.own);
        let file = self.history.open(segment)?;
        let known = &mut self.known;
        let mut add = |event: Event<'_>, _| {
            known.add(event);
            Ok(())
        };
        if let Some(cause) = scan::scan(&file, &segment.session, &mut at, read_from, &mut add)? {
            return Err(scan::damage(&file, &segment.session, at.offset, &cause));
        }
        self.read_from[index] = new_start;
        Ok(())
    }

    /// Puts `hash` in `known` if it is in this segment. It tries the end of the log, then the
    /// index, and then what the index does not cover.
    fn search(&mut self, segment: usize, hash: &EventHash) -> Result<()> {
        let size = self.segment(segment).size;
        let reach = if size <= MAX_UNINDEXED { size } else { FIRST_REACH };
        for reach in [FIRST_REACH, reach] {
            self.read_back_to(segment, size.saturating_sub(reach))?;
            if self.known.events.contains_key(hash) || self.read_from[segment] == 0 {
                return Ok(());
            }
        }
        let mut index = match self.indexes[segment].take() {
            Some(index) => index,
            None => self.load_index(segment, false)?,
        };
        let mut offsets = index.get(hash.key());
        if offsets.is_none() {
            tracing::debug!(session = %self.segment(segment).session, "its index is damaged");
            index = self.load_index(segment, true)?;
            offsets = index.get(hash.key());
        }
        let covered = index.header.covered;
        self.indexes[segment] = Some(index);
        let file = self.history.open(self.segment(segment))?;
        for offset in offsets.into_iter().flatten().filter(|offset| *offset < size) {
            if let Ok(event) = scan::event_at(&file, offset)? {
                self.known.add(event.get());
            }
        }
        if self.known.events.contains_key(hash) {
            Ok(())
        } else {
            self.read_back_to(segment, covered)
        }
    }

    /// An index of nearly all of the segment. Without a cache it is empty, and the log is read.
    fn load_index(&self, number: usize, rebuild: bool) -> Result<Index> {
        let segment = self.segment(number);
        let (Some(cache), Some(generation)) = (&self.history.cache, segment.generation) else {
            return Ok(Index::empty());
        };
        let name = Segment::cache_name(&segment.session, "hashes");
        let old = Index::open(cache, &name)
            .filter(|index| !rebuild && index.header.generation == generation);
        let old = old.unwrap_or_else(Index::empty);
        let covered = old.header.covered;
        if covered.saturating_add(MAX_UNINDEXED) >= segment.size {
            return Ok(old);
        }
        let mut entries = Vec::new();
        tracing::debug!(session = %segment.session, from = covered, to = segment.size, "indexing the log");
        self.history.scan_segment(
            segment,
            &mut self.position_in(number, covered)?,
            |event, offset| {
                entries.push(IndexEntry { key: event.hash().key(), location: offset });
                Ok(())
            },
        )?;
        match old.extended(cache, &name, generation, segment.size, entries) {
            Some(index) => Ok(index),
            None if rebuild => Ok(Index::empty()),
            None => self.load_index(number, true),
        }
    }
}
