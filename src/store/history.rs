//! A session's history: the start of each ancestor's log, then its own.

use std::cmp::Ordering;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::archive::Unpacked;
use super::cache::{self, Cache};
use super::disk::{Files, Handle, parent_of};
use super::histories::Ancestry;
use super::log::{self, Leftovers, Log};
use super::scan::{self, Position};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Chain, Digest, Event, EventHash, OwnedEvent, SessionForked, SessionId};

/// The part of one session's log that belongs to a history.
#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) session: SessionId,
    /// How many bytes of the file belong.
    pub(crate) size: u64,
    pub(crate) start: Chain,
    pub(crate) end: Chain,
    pub(crate) fork: Option<SessionForked>,
    pub(super) path: PathBuf,
    /// `None` where the file is not the store's own, and so is never cached.
    pub(super) stamp: Option<Digest>,
}

impl Segment {
    /// Reads the first line; `end` is taken on trust.
    pub(super) fn new(file: &Handle, session: &SessionId, end: Position) -> Result<Self> {
        let damage = |cause: &str| scan::damage(file, session, 0, cause);
        let first = scan::event_at(file, 0)?.map_err(damage)?;
        let first = first.get();
        Chain::default().check_next(first, session, true).map_err(|cause| damage(&cause))?;
        Ok(Self {
            session: session.clone(),
            size: end.offset,
            start: Chain::before(first),
            end: end.chain,
            fork: first.fork(),
            path: file.path.clone(),
            stamp: None,
        })
    }

    pub(crate) fn events(&self) -> u64 {
        self.end.next_seq.saturating_sub(self.start.next_seq)
    }

    pub(super) fn cache_name(session: &SessionId, what: &str) -> String {
        format!("sessions/{session}/{what}")
    }
}

/// A place between two events of a history. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    segment: usize,
    at: Position,
}

/// Fixed at the moment it was opened: later appends are not seen.
#[derive(Clone)]
pub(crate) struct History {
    pub(super) files: Files,
    pub(super) cache: Option<Cache>,
    /// From the root to the session's parent.
    pub(super) ancestors: Vec<Segment>,
    pub(super) own: Segment,
    pub(crate) leftovers: Leftovers,
    /// Keeps the temporary copies of archived logs in being.
    pub(super) unpacked: Vec<Arc<Unpacked>>,
}

impl History {
    /// The history that ends in `log`, before its ancestors are added.
    pub(super) fn ending_in(files: &Files, log: &Log, session: &SessionId) -> Result<Self> {
        let own = Segment::new(&log.file, session, log.end)?;
        Ok(Self { leftovers: log.leftovers, ..Self::of_segment(files, own) })
    }

    pub(super) fn of_segment(files: &Files, own: Segment) -> Self {
        let (ancestors, unpacked, leftovers) = Default::default();
        Self { files: files.clone(), cache: None, ancestors, own, leftovers, unpacked }
    }

    /// Follows each `session_forked` back to the root. `folder_of` says where a session is.
    pub(super) fn add_ancestors(
        &mut self,
        known: &Ancestry,
        mut folder_of: impl FnMut(&SessionId, &mut Vec<Arc<Unpacked>>) -> Result<Option<PathBuf>>,
    ) -> Result<()> {
        while let child @ Segment { fork: Some(fork), .. } =
            self.ancestors.last().unwrap_or(&self.own)
        {
            if let Some(parent) = known.parent(fork, child.start) {
                self.ancestors.push(parent.clone());
                continue;
            }
            let missing = || {
                Error::damaged(format!(
                    "session {} is a fork of {}, which is missing",
                    child.session, fork.parent
                ))
                .hint("restore it from an archive of either")
            };
            let dir = folder_of(&fork.parent, &mut self.unpacked)?.ok_or_else(missing)?;
            let end = Position { offset: fork.parent_size, chain: child.start };
            let parent = Segment::new(&log::open_events(&self.files, &dir)?, &fork.parent, end)?;
            // Each ancestor adds an event, so a forged loop of parents cannot go on for ever.
            if parent.events() == 0 {
                return Err(missing());
            }
            self.ancestors.push(parent);
        }
        self.ancestors.reverse();
        Ok(())
    }

    /// Checks that each ancestor holds the event its child was forked from, and takes the stamps.
    pub(super) fn bind(&mut self, cache: Cache, sessions_dir: &Path) -> Result<()> {
        for segment in self.ancestors.iter().filter(|it| it.stamp.is_none()) {
            let last = scan::event_before(&self.open(segment)?, segment.size)?;
            if last.map(|last| Chain::after(last.get())) != Some(segment.end) {
                self.scan_segment(segment, &mut Position::default(), |_, _| Ok(()))?;
            }
        }
        for segment in self.ancestors.iter_mut().chain([&mut self.own]) {
            if segment.stamp.is_none() && segment.path.starts_with(sessions_dir) {
                let stat = log::open_events(&self.files, parent_of(&segment.path))?.stat()?;
                segment.stamp =
                    Some(cache.stamp(&Segment::cache_name(&segment.session, "log"), stat));
            }
        }
        self.cache = Some(cache);
        Ok(())
    }

    pub(super) fn open(&self, segment: &Segment) -> Result<Handle> {
        log::open_events(&self.files, parent_of(&segment.path))
    }

    pub(crate) fn session(&self) -> &SessionId {
        &self.own.session
    }

    pub(crate) fn own(&self) -> &Segment {
        &self.own
    }

    pub(crate) fn ancestors(&self) -> &[Segment] {
        &self.ancestors
    }

    /// From the root to the session itself.
    pub(crate) fn segments(&self) -> impl DoubleEndedIterator<Item = &Segment> + Clone {
        self.ancestors.iter().chain([&self.own])
    }

    /// The number of events.
    pub(crate) fn len(&self) -> u64 {
        self.own.end.next_seq
    }

    /// A log is never empty, so there always is one.
    pub(crate) fn head(&self) -> EventHash {
        self.own.end.head.unwrap_or_else(EventHash::zeroed)
    }

    /// Refuses to vouch for a log that may have been cut short, by a fork or an archive of it.
    pub(crate) fn require_head(&self) -> Result<()> {
        if !self.leftovers.head_lost {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the `head` file of {} is missing or unreadable, so nothing shows that its log is whole",
            self.session()
        ))
        .hint("its events are valid; check them against a hash kept elsewhere with `agentlog verify --expect`. The next append writes a new head"))
    }

    /// The data of a plain fork from the head of this history.
    pub(crate) fn fork_data(&self, boundary: Option<EventHash>) -> SessionForked {
        let (parent, parent_size) = (self.own.session.clone(), self.own.size);
        SessionForked {
            parent,
            parent_size,
            boundary,
            keep_trusted: false,
            forced: false,
            salvage: false,
        }
    }

    /// Just before the first event that the session itself wrote.
    pub(crate) fn own_start(&self) -> Cursor {
        Cursor { segment: self.ancestors.len(), at: Position::default() }
    }

    /// Checks every event, and passes it to `each`. Stops at the first damage.
    pub(crate) fn scan(&self, each: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        self.scan_from(&mut Cursor::default(), each)
    }

    /// Like [`History::scan`], and leaves `cursor` after the last event that was accepted.
    pub(crate) fn scan_from(
        &self,
        cursor: &mut Cursor,
        mut each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        for (index, segment) in self.segments().enumerate().skip(cursor.segment) {
            if index > cursor.segment {
                *cursor = Cursor { segment: index, at: Position::default() };
            }
            self.scan_segment(segment, &mut cursor.at, |event, _| {
                each(event).map_err(|error| match error.kind() {
                    ErrorKind::Damaged => error.at(self.place_of(event.seq())),
                    _ => error,
                })
            })?;
        }
        Ok(())
    }

    pub(super) fn scan_segment(
        &self,
        segment: &Segment,
        at: &mut Position,
        each: impl FnMut(Event<'_>, u64) -> Result<()>,
    ) -> Result<()> {
        let file = self.open(segment)?;
        let replaced = "this is not the history that was forked or acknowledged";
        let cause = scan::scan(&file, &segment.session, at, segment.size, each)?;
        match cause.or_else(|| (at.chain != segment.end).then(|| replaced.to_owned())) {
            Some(cause) => Err(scan::damage(&file, &segment.session, at.offset, &cause)),
            None => Ok(()),
        }
    }

    /// Passes on its events with a `wanted` hash. It checks only those, and so is quick.
    pub(crate) fn pick(
        &self,
        segment: &Segment,
        wanted: impl Fn(&EventHash) -> bool + Sync,
        each: impl FnMut(Event<'_>),
    ) -> Result<()> {
        scan::pick(&self.open(segment)?, segment.size, &wanted, each)
    }

    /// This history as far as `cursor`, if that is after an event.
    pub(super) fn cut_at(mut self, cursor: Cursor) -> Option<Self> {
        self.ancestors.push(self.own);
        self.ancestors.truncate(cursor.segment + 1);
        let last = self.ancestors.pop().filter(|_| cursor.at.offset > 0)?;
        let own = Segment { size: cursor.at.offset, end: cursor.at.chain, ..last };
        Some(Self { own, cache: None, leftovers: Leftovers::default(), ..self })
    }

    fn segment_index(&self, seq: u64) -> usize {
        self.ancestors.partition_point(|segment| segment.end.next_seq <= seq)
    }

    fn segment_of(&self, seq: u64) -> &Segment {
        self.ancestors.get(self.segment_index(seq)).unwrap_or(&self.own)
    }

    /// The file and line of an event.
    pub(crate) fn place_of(&self, seq: u64) -> String {
        let segment = self.segment_of(seq);
        let line = seq.saturating_sub(segment.start.next_seq) + 1;
        format!("{}: line {line}", segment.path.display())
    }

    /// The event numbered `seq`, found by bisecting its file. It must have this `hash`.
    pub(crate) fn event(&self, seq: u64, hash: EventHash) -> Result<OwnedEvent> {
        self.locate(seq, Some(hash)).map(|(event, _)| event)
    }

    /// Like [`History::scan`], for the events whose numbers are in `range`.
    pub(crate) fn scan_range(
        &self,
        range: Range<u64>,
        each: impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        let Some(start) = self.first(range.end)?.filter(|start| range.start < start.len()) else {
            return Ok(());
        };
        let after = range.start.checked_sub(1).map(|seq| self.locate(seq, None)).transpose()?;
        start.scan_from(&mut after.map(|(_, after)| after).unwrap_or_default(), each)
    }

    /// The history of its first `count` events, or of all if it has fewer.
    pub(crate) fn first(&self, count: u64) -> Result<Option<Self>> {
        let Some(last) = count.min(self.len()).checked_sub(1) else { return Ok(None) };
        Ok(self.clone().cut_at(self.locate(last, None)?.1))
    }

    /// An event, and the place just after it.
    fn locate(&self, seq: u64, hash: Option<EventHash>) -> Result<(OwnedEvent, Cursor)> {
        let segment = self.segment_of(seq);
        let file = self.open(segment)?;
        let (mut low, mut high) = (0, segment.size);
        while low < high {
            let start = scan::line_start(&file, low.midpoint(high))?.max(low);
            let event = scan::event_at(&file, start)?
                .map_err(|cause| scan::damage(&file, &segment.session, start, cause))?;
            let offset = start + event.get().line().len() as u64 + 1;
            match event.get().seq().cmp(&seq) {
                Ordering::Equal if hash.is_none_or(|hash| event.get().hash() == hash) => {
                    let at = Position { offset, chain: Chain::after(event.get()) };
                    return Ok((event, Cursor { segment: self.segment_index(seq), at }));
                }
                Ordering::Equal => break,
                Ordering::Less => low = offset,
                Ordering::Greater => high = start,
            }
        }
        Err(scan::damage(&file, &segment.session, low, &format!("event {seq} is not here")))
    }

    fn stamp_through(&self, segment: u64, version: &str) -> Option<Digest> {
        let segments = self.segments().take(usize::try_from(segment).ok()?.checked_add(1)?);
        let stamps = segments.map(|segment| segment.stamp);
        let stamps = stamps.chain([Some(Digest::of(version.as_bytes()))]);
        Some(cache::combine(&stamps.collect::<Option<Vec<_>>>()?))
    }

    /// Caches the state of a fold that has reached `cursor`.
    pub(crate) fn save_snapshot(
        &self,
        (name, version): (&str, &str),
        cursor: Cursor,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) {
        let (segment, Position { offset, chain }) = (cursor.segment as u64, cursor.at);
        let stamp = self.stamp_through(segment, version);
        if let (Some(cache), Some(stamp), Some(head)) = (&self.cache, stamp, chain.head) {
            let header = SnapshotHeader { stamp, head, segment, offset, next_seq: chain.next_seq };
            cache.save_whole(&Segment::cache_name(self.session(), name), |out| {
                out.write_all(bytemuck::bytes_of(&header))?;
                write(out)
            });
        }
    }

    /// The nearest cached fold of a start of this history: the session's own, or an ancestor's.
    pub(crate) fn load_snapshot<T>(
        &self,
        (name, version): (&str, &str),
        read: impl Fn(&mut dyn Read, u64) -> Option<T>,
    ) -> Option<(T, Cursor)> {
        let cache = self.cache.as_ref()?;
        self.segments().rev().find_map(|owner| {
            cache.load_whole(&Segment::cache_name(&owner.session, name), |input, size| {
                let mut header = SnapshotHeader::zeroed();
                input.read_exact(bytemuck::bytes_of_mut(&mut header)).ok()?;
                let SnapshotHeader { stamp, head, segment, offset, next_seq } = header;
                let index = usize::try_from(segment).ok()?;
                let within = offset <= self.segments().nth(index)?.size;
                let at = Position { offset, chain: Chain { next_seq, head: Some(head) } };
                (within && self.stamp_through(segment, version) == Some(stamp)).then_some(())?;
                Some((read(input, size)?, Cursor { segment: index, at }))
            })
        })
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SnapshotHeader {
    stamp: Digest,
    head: EventHash,
    segment: u64,
    offset: u64,
    next_seq: u64,
}
