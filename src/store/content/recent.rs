//! The records that the index of content does not cover yet.

use hashbrown::HashTable;

use super::pack::{Location, PackRecord};
use crate::store::index::IndexEntry;

/// Locations of records, under the keys of their ids and digests. A key is already a hash.
#[derive(Default)]
pub(super) struct RecentRecords(HashTable<IndexEntry>);

impl RecentRecords {
    /// Files a record's location under its id, and under its digest if it has one.
    pub(super) fn add(&mut self, record: &PackRecord, at: Location) {
        let digest_key = record.has_salt().then(|| record.digest.key());
        for key in [record.id.key()].into_iter().chain(digest_key) {
            self.0.insert_unique(key, IndexEntry { key, location: at.0 }, |entry| entry.key);
        }
    }

    /// The locations under `key`, in no order.
    pub(super) fn get(&self, key: u64) -> impl Iterator<Item = u64> {
        self.0.iter_hash(key).filter(move |entry| entry.key == key).map(|entry| entry.location)
    }

    /// How many keys are filed.
    pub(super) fn len(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn entries(&self) -> Vec<IndexEntry> {
        self.0.iter().copied().collect()
    }
}
