//! A session's history: the start of each ancestor's log, then its own.

use std::cmp::Ordering;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytemuck::Zeroable;
use tempfile::TempDir;

use super::cache::Cache;
use super::disk::{Files, OpenFile, parent_of};
use super::log::{self, Log, UncleanTail};
use super::scan::{self, Position};
use super::segment::{CheckedAncestors, Segment};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Chain, Event, EventHash, OwnedEvent, SessionForked, SessionId};

/// A position between two events of a history. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cursor {
    pub(super) segment: usize,
    pub(super) at: Position,
}

/// All the events of a session, inherited ones included, as they were when it was opened. Later
/// appends are not seen.
#[derive(Clone)]
pub(crate) struct History {
    pub(super) files: Files,
    /// `None` for a history that must not use the cache, such as that of an archive.
    pub(super) cache: Option<Cache>,
    /// From the root to the session's parent.
    pub(super) ancestors: Vec<Segment>,
    /// The session's own log.
    pub(super) own: Segment,
    /// What an interrupted writer left at the end of the session's own log.
    pub(crate) tail: UncleanTail,
    /// The temporary folder of an unpacked archive, held for as long as its logs may be read.
    pub(super) archive_dir: Option<Arc<TempDir>>,
}

impl History {
    /// The history that ends in `log`, before its ancestors are added.
    pub(super) fn ending_in(files: &Files, log: &Log, session: &SessionId) -> Result<Self> {
        let own = Segment::new(&log.file, session, log.end)?;
        Ok(Self { tail: log.tail, ..Self::of_segment(files, own) })
    }

    /// The history that ends in `own`, before its ancestors are added.
    pub(super) fn of_segment(files: &Files, own: Segment) -> Self {
        Self {
            files: files.clone(),
            cache: None,
            ancestors: Vec::new(),
            own,
            tail: UncleanTail::default(),
            archive_dir: None,
        }
    }

    /// Follows each `session_forked` back to the root. `folder_of` says where a session is.
    pub(super) fn add_ancestors(
        &mut self,
        known: &CheckedAncestors,
        mut folder_of: impl FnMut(&SessionId) -> Result<Option<PathBuf>>,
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
            let dir = folder_of(&fork.parent)?.ok_or_else(missing)?;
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

    /// Checks that each ancestor holds the event that its child was forked from, and then lets the
    /// history use `cache` for the logs under `sessions_dir`.
    pub(super) fn attach_cache(&mut self, cache: Cache, sessions_dir: &Path) -> Result<()> {
        for segment in self.ancestors.iter().filter(|segment| segment.generation.is_none()) {
            let last = scan::event_before(&self.open(segment)?, segment.size)?;
            if last.map(|last| Chain::after(last.get())) != Some(segment.end) {
                // The scan finds the damage, and names its line.
                self.scan_segment(segment, &mut Position::default(), |_, _| Ok(()))?;
            }
        }
        for segment in self.ancestors.iter_mut().chain([&mut self.own]) {
            if segment.generation.is_none() && segment.path.starts_with(sessions_dir) {
                let stat = log::open_events(&self.files, parent_of(&segment.path))?.stat()?;
                segment.generation =
                    Some(cache.generation(&Segment::cache_name(&segment.session, "log"), stat));
            }
        }
        self.cache = Some(cache);
        Ok(())
    }

    /// Opens the log of one of its segments.
    pub(super) fn open(&self, segment: &Segment) -> Result<OpenFile> {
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

    /// The hash of the last event. A log is never empty, so there always is one.
    pub(crate) fn head(&self) -> EventHash {
        self.own.end.head.unwrap_or_else(EventHash::zeroed)
    }

    /// Refuses if the `head` file is lost. The log may then have been cut short, which a fork, an
    /// archive or a signature would hide.
    pub(crate) fn require_head(&self) -> Result<()> {
        if !self.tail.head_lost {
            return Ok(());
        }
        Err(Error::damaged(format!(
            "the `head` file of {} is missing or unreadable, so nothing shows that its log is whole",
            self.session()
        ))
        .hint("its events are valid; check them against a hash kept elsewhere with \
             `agentlog verify --expect`. The next append writes a new head"))
    }

    /// The data of a plain fork from the head of this history.
    pub(crate) fn fork_data(&self, boundary: Option<EventHash>) -> SessionForked {
        SessionForked {
            parent: self.own.session.clone(),
            parent_size: self.own.size,
            boundary,
            keep_trusted: false,
            forced: false,
            salvage: false,
            moved: false,
        }
    }

    /// The position just before the first event that the session itself wrote.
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
        self.scan_segments(cursor, &mut each)
    }

    /// The body of [`History::scan_from`], which is compiled once for all its callers.
    fn scan_segments(
        &self,
        cursor: &mut Cursor,
        each: &mut dyn FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        for (index, segment) in self.segments().enumerate().skip(cursor.segment) {
            if index > cursor.segment {
                *cursor = Cursor { segment: index, at: Position::default() };
            }
            self.scan_segment(segment, &mut cursor.at, |event, _| {
                each(event).map_err(|error| match error.kind() {
                    ErrorKind::Damaged => error.at(self.file_and_line(event.seq())),
                    _ => error,
                })
            })?;
        }
        Ok(())
    }

    /// Checks the events of `segment` from `at` on, and passes each to `each` with its offset.
    pub(super) fn scan_segment(
        &self,
        segment: &Segment,
        at: &mut Position,
        mut each: impl FnMut(Event<'_>, u64) -> Result<()>,
    ) -> Result<()> {
        let file = self.open(segment)?;
        let replaced = "this is not the history that was forked or acknowledged";
        let cause = scan::scan(&file, &segment.session, at, segment.size, &mut each)?;
        match cause.or_else(|| (at.chain != segment.end).then(|| replaced.to_owned())) {
            Some(cause) => Err(scan::damage(&file, &segment.session, at.offset, &cause)),
            None => Ok(()),
        }
    }

    /// Passes on the events of `segment` that have a `wanted` hash. It checks only those, and so is
    /// quick.
    pub(crate) fn pick(
        &self,
        segment: &Segment,
        wanted: impl Fn(&EventHash) -> bool + Sync,
        mut each: impl FnMut(Event<'_>),
    ) -> Result<()> {
        scan::pick(&self.open(segment)?, segment.size, &wanted, &mut each)
    }

    /// The start of this history, as far as `cursor`. `None` unless that is just after an event.
    pub(super) fn cut_at(mut self, cursor: Cursor) -> Option<Self> {
        self.ancestors.push(self.own);
        self.ancestors.truncate(cursor.segment + 1);
        let last = self.ancestors.pop().filter(|_| cursor.at.offset > 0)?;
        let own = Segment { size: cursor.at.offset, end: cursor.at.chain, ..last };
        Some(Self { own, cache: None, tail: UncleanTail::default(), ..self })
    }

    /// The history of its parent, as it was forked. `None` unless it is a fork.
    pub(crate) fn inherited(&self) -> Option<Self> {
        let parent = self.ancestors.last()?;
        let at = Position { offset: parent.size, chain: parent.end };
        self.clone().cut_at(Cursor { segment: self.ancestors.len() - 1, at })
    }

    fn segment_index(&self, seq: u64) -> usize {
        self.ancestors.partition_point(|segment| segment.end.next_seq <= seq)
    }

    pub(super) fn segment_of(&self, seq: u64) -> &Segment {
        self.ancestors.get(self.segment_index(seq)).unwrap_or(&self.own)
    }

    /// Where an event is stored, as `path: line N`.
    pub(crate) fn file_and_line(&self, seq: u64) -> String {
        let segment = self.segment_of(seq);
        let line = seq.saturating_sub(segment.start.next_seq) + 1;
        format!("{}: line {line}", segment.path.display())
    }

    /// The event numbered `seq`, found by bisecting its file. It must have this `hash`.
    pub(crate) fn event(&self, seq: u64, hash: EventHash) -> Result<OwnedEvent> {
        self.locate(seq, Some(hash), None).map(|(event, _)| event)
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
        let after =
            range.start.checked_sub(1).map(|seq| self.locate(seq, None, None)).transpose()?;
        start.scan_from(&mut after.map(|(_, after)| after).unwrap_or_default(), each)
    }

    /// The history of its first `count` events, or of all if it has fewer.
    pub(crate) fn first(&self, count: u64) -> Result<Option<Self>> {
        let Some(last) = count.min(self.len()).checked_sub(1) else { return Ok(None) };
        Ok(self.clone().cut_at(self.locate(last, None, None)?.1))
    }

    /// Finds an event by bisecting its file, starting with the line at the offset `guess`. Returns it
    /// with the position just after it.
    pub(super) fn locate(
        &self,
        seq: u64,
        hash: Option<EventHash>,
        guess: Option<u64>,
    ) -> Result<(OwnedEvent, Cursor)> {
        let segment = self.segment_of(seq);
        let file = self.open(segment)?;
        let mut guess = guess.filter(|start| *start < segment.size);
        let (mut low, mut high) = (0, segment.size);
        while low < high {
            let start = match guess.take() {
                Some(start) => start,
                None => scan::line_start(&file, low.midpoint(high))?.max(low),
            };
            let event = scan::require_event_at(&file, &segment.session, start)?;
            let at = Position::after(event.get(), start);
            match event.get().seq().cmp(&seq) {
                Ordering::Equal if hash.is_none_or(|hash| event.get().hash() == hash) => {
                    return Ok((event, Cursor { segment: self.segment_index(seq), at }));
                }
                Ordering::Equal => break,
                Ordering::Less => low = at.offset,
                Ordering::Greater => high = start,
            }
        }
        Err(scan::damage(&file, &segment.session, low, &format!("event {seq} is not here")))
    }
}
