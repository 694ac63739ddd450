//! Tells a writer whether a hash names an earlier step, without reading the whole history.
//!
//! Most references are recent, so each log is read backwards from its end, only as far as needed.
//! A reference to something old goes through an index in the cache.

use foldhash::{HashMap, HashSet};

use super::history::History;
use super::index::Index;
use super::scan::{self, Position};
use super::segment::Segment;
use crate::error::Result;
use crate::event::{Chain, ContentId, Event, EventHash, HashPrefix};

const FIRST_REACH: u64 = if cfg!(test) { 1 << 10 } else { 32 << 10 };
/// How much of a log may lie past its index before the index is brought up to date.
const MAX_UNINDEXED: u64 = if cfg!(test) { 4 << 10 } else { 512 << 10 };

pub(super) struct References {
    history: History,
    /// For each segment, the offset from which its events are in `seen`.
    floors: Vec<u64>,
    indexes: Vec<Option<Index>>,
    seen: Seen,
}

#[derive(Default)]
pub(super) struct Seen {
    /// The `seq` of each event, and whether it is a step.
    events: HashMap<EventHash, (u64, bool)>,
    enclosed: HashSet<EventHash>,
}

impl Seen {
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
        self.events.insert(hash, (seq, is_step));
        self.enclosed.extend(parts);
    }

    pub(super) fn is_step(&self, hash: &EventHash) -> Option<bool> {
        self.events.get(hash).map(|(_, is_step)| *is_step)
    }

    pub(super) fn is_enclosed(&self, hash: &EventHash) -> bool {
        self.enclosed.contains(hash)
    }

    pub(super) fn len(&self) -> usize {
        self.events.len()
    }
}

impl References {
    pub(super) fn new(history: History) -> Self {
        let floors: Vec<_> = history.segments().map(|segment| segment.size).collect();
        let indexes = floors.iter().map(|_| None).collect();
        Self { history, floors, indexes, seen: Seen::default() }
    }

    /// Where the history ended when it was last brought up to date.
    pub(super) fn end(&self) -> Position {
        Position { offset: self.history.own.size, chain: self.history.own.end }
    }

    pub(super) fn len(&self) -> usize {
        self.seen.len()
    }

    /// Takes in what this writer has just committed, which ends at `end`.
    pub(super) fn absorb(&mut self, committed: Seen, end: Position) {
        self.seen.events.extend(committed.events);
        self.seen.enclosed.extend(committed.enclosed);
        (self.history.own.size, self.history.own.end) = (end.offset, end.chain);
    }

    /// Whether `hash` is a step; `None` if it is no event of this history.
    pub(super) fn is_step(&mut self, hash: &EventHash) -> Result<Option<bool>> {
        for segment in (0..self.floors.len()).rev() {
            if !self.seen.events.contains_key(hash) && self.floors[segment] > 0 {
                self.search(segment, hash)?;
            }
            if self.seen.events.contains_key(hash) {
                break;
            }
        }
        Ok(self.seen.is_step(hash))
    }

    /// Whether the step `hash`, which [`References::is_step`] has found, is part of another.
    ///
    /// Only a later event can enclose it, so this reads from there on.
    pub(super) fn is_enclosed(&mut self, hash: &EventHash) -> Result<bool> {
        let seq = self.seen.events.get(hash).map_or(0, |(seq, _)| *seq);
        for segment in (0..self.floors.len()).rev() {
            let Segment { start, end, size, .. } = *self.segment(segment);
            if end.next_seq <= seq {
                break;
            }
            let mut first_read = self.floor_seq(segment, start, end)?;
            while first_read > seq.max(start.next_seq) {
                let floor = self.floors[segment];
                self.read_back_to(segment, floor.saturating_sub((size - floor).max(FIRST_REACH)))?;
                first_read = self.floor_seq(segment, start, end)?;
            }
        }
        Ok(self.seen.is_enclosed(hash))
    }

    /// A step whose hash differs from `hash` by a few digits.
    pub(super) fn nearest(&self, hash: EventHash) -> Result<Option<EventHash>> {
        let (typed, mut found) = (HashPrefix::from(hash), None);
        for segment in self.history.segments() {
            self.history.pick(
                segment,
                |near| typed.resembles(near),
                |it| found = Some(it.hash()),
            )?;
        }
        Ok(found)
    }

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
    fn floor_seq(&self, segment: usize, start: Chain, end: Chain) -> Result<u64> {
        Ok(match self.floors[segment] {
            0 => start.next_seq,
            floor if floor >= self.segment(segment).size => end.next_seq,
            floor => self.position_in(segment, floor)?.chain.next_seq,
        })
    }

    /// The start of the line that holds `offset`.
    fn position_in(&self, segment: usize, offset: u64) -> Result<Position> {
        let segment = self.segment(segment);
        let file = self.history.open(segment)?;
        let offset = scan::line_start(&file, offset)?;
        let first = scan::event_at(&file, offset)?
            .map_err(|cause| scan::damage(&file, &segment.session, offset, cause))?;
        Ok(Position { offset, chain: Chain::before(first.get()) })
    }

    fn read_back_to(&mut self, index: usize, offset: u64) -> Result<()> {
        let floor = self.floors[index];
        if offset >= floor {
            return Ok(());
        }
        let mut at = self.position_in(index, offset)?;
        let new_floor = at.offset;
        let segment = self.history.ancestors.get(index).unwrap_or(&self.history.own);
        let file = self.history.open(segment)?;
        let seen = &mut self.seen;
        let add = |event: Event<'_>, _| {
            seen.add(event);
            Ok(())
        };
        if let Some(cause) = scan::scan(&file, &segment.session, &mut at, floor, add)? {
            return Err(scan::damage(&file, &segment.session, at.offset, &cause));
        }
        self.floors[index] = new_floor;
        Ok(())
    }

    /// Puts `hash` in `seen` if it is in this segment.
    fn search(&mut self, segment: usize, hash: &EventHash) -> Result<()> {
        let size = self.segment(segment).size;
        let reach = if size <= MAX_UNINDEXED { size } else { FIRST_REACH };
        for reach in [FIRST_REACH, reach] {
            self.read_back_to(segment, size.saturating_sub(reach))?;
            if self.seen.events.contains_key(hash) || self.floors[segment] == 0 {
                return Ok(());
            }
        }
        let mut index = match self.indexes[segment].take() {
            Some(index) => index,
            None => self.load_index(segment, false)?,
        };
        let mut offsets = index.get(hash.key());
        if offsets.is_none() {
            index = self.load_index(segment, true)?;
            offsets = index.get(hash.key());
        }
        let covered = index.header.covered;
        self.indexes[segment] = Some(index);
        let file = self.history.open(self.segment(segment))?;
        for offset in offsets.into_iter().flatten().filter(|offset| *offset < size) {
            if let Ok(event) = scan::event_at(&file, offset)? {
                self.seen.add(event.get());
            }
        }
        if self.seen.events.contains_key(hash) {
            Ok(())
        } else {
            self.read_back_to(segment, covered)
        }
    }

    /// An index of nearly all of the segment. Without a cache it is empty, and the log is read.
    fn load_index(&self, number: usize, afresh: bool) -> Result<Index> {
        let segment = self.segment(number);
        let (Some(cache), Some(stamp)) = (&self.history.cache, segment.stamp) else {
            return Ok(Index::empty());
        };
        let name = Segment::cache_name(&segment.session, "hashes");
        let old = Index::open(cache, &name).filter(|index| !afresh && index.header.stamp == stamp);
        let old = old.unwrap_or_else(Index::empty);
        let covered = old.header.covered;
        if covered.saturating_add(MAX_UNINDEXED) >= segment.size {
            return Ok(old);
        }
        let (mut entries, from) = old.into_entries().map_or((Vec::new(), 0), |old| (old, covered));
        self.history.scan_segment(
            segment,
            &mut self.position_in(number, from)?,
            |event, offset| {
                entries.push([event.hash().key(), offset]);
                Ok(())
            },
        )?;
        Ok(Index::build(cache, &name, stamp, segment.size, entries))
    }
}
