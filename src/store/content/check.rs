//! Checks content against the packs themselves, with no cache and in bounded memory.

use std::io;

use foldhash::HashMap;

use super::catalog::{Content, new_decoder};
use super::pack::Knowledge;
use crate::error::Result;
use crate::event::{ContentId, ContentRef};

/// Items waiting to be checked, each with a `T` that says who refers to it.
pub(crate) struct ContentCheck<T> {
    wanted: HashMap<(ContentId, u64), (Finding, T)>,
    pub(crate) present: u64,
    pub(crate) not_kept: u64,
    pub(crate) erased: u64,
}

/// Later ones outrank earlier ones, where an item has several records.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    Absent,
    NotKept,
    Corrupt,
    Present,
    Erased,
}

impl<T: Copy + Ord> ContentCheck<T> {
    pub(crate) fn new() -> Self {
        Self { wanted: HashMap::default(), present: 0, not_kept: 0, erased: 0 }
    }

    pub(crate) fn want(&mut self, item: ContentRef, referrer: T) {
        self.wanted.entry((item.id, item.size)).or_insert((Finding::Absent, referrer));
    }

    /// Whether it is time to [`ContentCheck::run`], to keep memory bounded.
    pub(crate) fn is_full(&self) -> bool {
        self.wanted.len() >= 50_000
    }

    /// Checks the waiting items in one pass over the packs. Returns who refers to a missing one.
    pub(crate) fn run(&mut self, content: &mut Content) -> Result<Vec<T>> {
        if self.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut decoder = new_decoder();
        content.walk_all(|file, record, offset| {
            let entry = self.wanted.get_mut(&(record.id, record.size));
            if let Some((finding, _)) = entry.filter(|_| record.is_genuine()) {
                *finding = (*finding).max(match record.knowledge {
                    Knowledge::Bytes
                        if record.unpack(file, offset, &mut decoder, &mut io::sink())? =>
                    {
                        Finding::Present
                    }
                    Knowledge::Bytes => Finding::Corrupt,
                    Knowledge::Erased => Finding::Erased,
                    Knowledge::Id | Knowledge::Identity => Finding::NotKept,
                });
            }
            Ok(())
        })?;
        let mut missing = Vec::new();
        for (_, (finding, referrer)) in self.wanted.drain() {
            match finding {
                Finding::Present => self.present += 1,
                Finding::NotKept => self.not_kept += 1,
                Finding::Erased => self.erased += 1,
                Finding::Absent | Finding::Corrupt => missing.push(referrer),
            }
        }
        missing.sort_unstable();
        Ok(missing)
    }
}
