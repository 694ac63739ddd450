//! Compact look-up tables. Each is built when first needed, so a restored graph pays for none.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::seq::Seq;
use crate::event::EventHash;

/// Finds a hash in a list that only grows.
#[derive(Clone, Default)]
pub(super) struct HashIndex {
    /// Positions in the list. It covers as many of the first hashes as it has entries.
    table: HashTable<Seq>,
    /// How many searches have had to go past the most recent hashes.
    long_searches: u8,
}

impl HashIndex {
    /// The position of `wanted` in `hashes`, which must start with the list of every earlier call.
    pub(super) fn find(&mut self, hashes: &[EventHash], wanted: &EventHash) -> Option<Seq> {
        const RECENT: usize = 32;
        // A few plain searches cost less than a table, and most references are recent.
        let reach = if self.long_searches < 8 { hashes.len() } else { RECENT };
        let mut nearest_first = hashes.iter().rev().take(reach);
        let distance = nearest_first.position(|hash| hash.key() == wanted.key() && hash == wanted);
        if distance.is_none_or(|distance| distance >= RECENT) {
            self.long_searches = self.long_searches.saturating_add(1);
        }
        if let Some(distance) = distance {
            return Some((hashes.len() - 1 - distance) as Seq);
        }
        let key = |seq: &Seq| hashes[*seq as usize].key();
        self.table.reserve(hashes.len() - self.table.len(), key);
        for seq in self.table.len() as Seq..hashes.len() as Seq {
            self.table.insert_unique(key(&seq), seq, key);
        }
        self.table.find(wanted.key(), |seq| hashes[*seq as usize] == *wanted).copied()
    }
}

/// The number of a string in [`Names`]. Number 0 is the empty string.
pub(super) type NameId = u32;

/// Distinct strings, stored end to end.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub(super) text: String,
    /// Where each string ends in `text`.
    pub(super) ends: Vec<u64>,
    table: HashTable<NameId>,
}

impl Names {
    pub(super) fn new(text: String, ends: Vec<u64>) -> Self {
        Self { text, ends, table: HashTable::new() }
    }

    /// The string that has the number `id`, or else the empty one.
    pub(super) fn get(&self, id: NameId) -> &str {
        name_in(&self.text, &self.ends, id)
    }

    /// The number of `name`, which is added if it is new.
    pub(super) fn intern(&mut self, name: &str) -> NameId {
        if name.is_empty() {
            return 0;
        }
        let Self { text, ends, table } = self;
        let hash = |name: &str| FixedState::default().hash_one(name);
        while table.len() < ends.len() {
            let key = |id: &NameId| hash(name_in(text, ends, *id));
            let id = table.len() as NameId + 1;
            table.insert_unique(key(&id), id, key);
        }
        if let Some(id) = table.find(hash(name), |id| name_in(text, ends, *id) == name) {
            return *id;
        }
        text.push_str(name);
        ends.push(text.len() as u64);
        ends.len() as NameId
    }
}

/// [`Names::get`], for a caller that has borrowed the table apart from the strings.
fn name_in<'a>(text: &'a str, ends: &[u64], id: NameId) -> &'a str {
    let end_of = |id: NameId| Some(*ends.get(id.checked_sub(1)? as usize)? as usize);
    let start = end_of(id.saturating_sub(1)).unwrap_or(0);
    end_of(id).and_then(|end| text.get(start..end)).unwrap_or_default()
}
