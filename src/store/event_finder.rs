//! Finds many events of one history by their numbers, in any order.

use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use memchr::memchr_iter;

use super::history::History;
use super::segment::Segment;
use crate::error::Result;
use crate::event::{EventHash, OwnedEvent};

/// Bisecting a log takes about as long as finding the line ends in this many bytes of it.
const BYTES_A_BISECTION: u64 = if cfg!(test) { 1 << 10 } else { 256 << 10 };

/// Bisects a log for the first few events. Once that has cost as much as listing its lines would, it
/// lists them, so that each further event is one read.
///
/// The history may grow between look-ups. The list only says where to look first.
#[derive(Default)]
pub(crate) struct EventFinder {
    /// By the `seq` of each log's first event.
    logs: Mutex<HashMap<u64, ListedLines>>,
}

/// The first lines of one log.
#[derive(Default)]
struct ListedLines {
    /// The offset just after each of them.
    ends: Vec<u64>,
    /// How many look-ups the list could not answer since it last grew.
    bisections: u64,
}

impl EventFinder {
    /// Like [`History::event`].
    pub(crate) fn event(&self, history: &History, seq: u64, hash: EventHash) -> Result<OwnedEvent> {
        let segment = history.segment_of(seq);
        let first = segment.start.next_seq;
        let start = {
            let mut logs = self.logs.lock().unwrap_or_else(PoisonError::into_inner);
            let line = seq.saturating_sub(first) as usize;
            logs.entry(first).or_default().start_of(line, history, segment)
        };
        history.locate(seq, Some(hash), start).map(|(event, _)| event)
    }
}

impl ListedLines {
    /// Where a `line` of `segment` starts, counting from 0. `None` if it is not listed.
    fn start_of(&mut self, line: usize, history: &History, segment: &Segment) -> Option<u64> {
        let Some(line_before) = line.checked_sub(1) else { return Some(0) };
        if line_before >= self.ends.len() {
            let listed = self.ends.last().copied().unwrap_or(0);
            if self.bisections * BYTES_A_BISECTION < segment.size.saturating_sub(listed) {
                self.bisections += 1;
                return None;
            }
            self.bisections = 0;
            // If this fails, the bisection says why.
            let file = history.open(segment).ok()?;
            file.blocks(listed, segment.size, |offset, block| {
                self.ends.extend(memchr_iter(b'\n', block).map(|at| offset + at as u64 + 1));
                Ok(())
            })
            .ok()?;
        }
        self.ends.get(line_before).copied()
    }
}
