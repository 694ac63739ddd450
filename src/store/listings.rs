//! Caches what a session's hooks last recorded of the project's files.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::CHECKSUM_BYTES;
use super::root::Store;
use crate::event::SessionId;

fn cache_name(session: &SessionId) -> String {
    format!("listings/{session}")
}

impl Store {
    /// The listing that was last saved for `session`, if it is still there and intact.
    pub(crate) fn load_listing<T: DeserializeOwned>(&self, session: &SessionId) -> Option<T> {
        self.cache().load_checksummed(&cache_name(session), |input, size| {
            let mut json = Vec::new();
            input.take(size.checked_sub(CHECKSUM_BYTES as u64)?).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        })
    }

    pub(crate) fn save_listing(&self, session: &SessionId, listing: &impl Serialize) {
        let json = serde_json::to_vec(listing).unwrap_or_default();
        self.cache().save_checksummed(&cache_name(session), |out| out.write_all(&json));
    }

    /// Drops the listing, so that the next hook lists every file again.
    pub(crate) fn forget_listing(&self, session: &SessionId) {
        self.cache().remove(&cache_name(session));
    }
}
