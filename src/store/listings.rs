//! Caches what a session's hooks last recorded of the project's files.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::root::Store;
use crate::event::SessionId;

impl Store {
    pub(crate) fn load_listing<T: DeserializeOwned>(&self, session: &SessionId) -> Option<T> {
        self.cache().load_whole(&format!("listings/{session}"), |input, size| {
            let mut json = Vec::new();
            input.take(size.checked_sub(4)?).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        })
    }

    pub(crate) fn save_listing(&self, session: &SessionId, listing: &impl Serialize) {
        let json = serde_json::to_vec(listing).unwrap_or_default();
        self.cache().save_whole(&format!("listings/{session}"), |out| out.write_all(&json));
    }

    pub(crate) fn forget_listing(&self, session: &SessionId) {
        self.cache().remove(&format!("listings/{session}"));
    }
}
