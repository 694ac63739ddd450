//! Caches what a search for transcripts has seen of each file.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::CHECKSUM_BYTES;
use super::root::Store;

/// The folder of the cache that holds it. It has digests of paths, so an erasure removes it.
pub(super) const FOLDER: &str = "seen-files";

impl Store {
    /// What was last saved under `name`, if that is still there and intact.
    pub(crate) fn load_seen_files<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.cache().load_checksummed(&format!("{FOLDER}/{name}"), |input, size| {
            let mut json = Vec::new();
            input.take(size.checked_sub(CHECKSUM_BYTES as u64)?).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        })
    }

    /// Saves `seen`, unless there is no store yet.
    pub(crate) fn save_seen_files(&self, name: &str, seen: &impl Serialize) {
        if self.exists().unwrap_or(false) {
            let write = |out: &mut dyn std::io::Write| Ok(serde_json::to_writer(out, seen)?);
            self.cache().save_checksummed(&format!("{FOLDER}/{name}"), write);
        }
    }
}
