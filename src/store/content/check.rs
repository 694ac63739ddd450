//! Checks content against the packs themselves, with no cache and in bounded memory.

use std::io;

use foldhash::{HashMap, HashSet};

use super::catalog::Content;
use super::pack::RecordKind;
use super::pack_reader::PackReader;
use crate::error::Result;
use crate::event::{ContentId, ContentRef};

/// Items waiting to be checked, each with a `T` that says who refers to it.
pub(crate) struct ContentCheck<T> {
    /// The items that are waiting, by id and size.
    wanted: HashMap<(ContentId, u64), (ItemState, T)>,
    /// How many of the items checked so far were found in each state.
    pub(crate) present: u64,
    pub(crate) not_kept: u64,
    pub(crate) erased: u64,
    /// The keys of the erased items, so that one which comes in two batches counts once.
    erased_keys: HashSet<u64>,
}

/// What the packs hold of an item. Where it has several records, a later state outranks an earlier
/// one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ItemState {
    Absent,
    NotKept,
    Corrupt,
    Present,
    Erased,
}

impl<T: Copy + Ord> ContentCheck<T> {
    pub(crate) fn new() -> Self {
        Self {
            wanted: HashMap::default(),
            present: 0,
            not_kept: 0,
            erased: 0,
            erased_keys: HashSet::default(),
        }
    }

    /// Adds `item` to those that are waiting. Only its first `referrer` is kept.
    pub(crate) fn want(&mut self, item: ContentRef, referrer: T) {
        self.wanted.entry((item.id, item.size)).or_insert((ItemState::Absent, referrer));
    }

    /// Whether it is time to [`ContentCheck::run`], to keep memory bounded.
    pub(crate) fn is_full(&self) -> bool {
        self.wanted.len() >= 50_000
    }

    /// Checks the waiting items in one pass over the packs. Returns who refers to each missing one,
    /// and whether its salt is still there.
    pub(crate) fn run(&mut self, content: &mut Content) -> Result<Vec<(T, bool)>> {
        if self.wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut reader = PackReader::default();
        content.walk_all(|file, record, at| {
            let entry = self.wanted.get_mut(&(record.id, record.size));
            if let Some((state, _)) = entry.filter(|_| record.is_genuine()) {
                *state = (*state).max(match record.kind {
                    RecordKind::Bytes if reader.unpack(file, &record, at, &mut io::sink())? => {
                        ItemState::Present
                    }
                    RecordKind::Bytes => ItemState::Corrupt,
                    RecordKind::Erased => ItemState::Erased,
                    RecordKind::IdOnly | RecordKind::DigestOnly => ItemState::NotKept,
                });
            }
            Ok(())
        })?;
        let mut missing = Vec::new();
        for ((id, _), (state, referrer)) in self.wanted.drain() {
            match state {
                ItemState::Present => self.present += 1,
                ItemState::NotKept => self.not_kept += 1,
                ItemState::Erased => self.erased += u64::from(self.erased_keys.insert(id.key())),
                ItemState::Absent | ItemState::Corrupt => {
                    missing.push((referrer, state == ItemState::Corrupt))
                }
            }
        }
        missing.sort_unstable();
        Ok(missing)
    }
}
