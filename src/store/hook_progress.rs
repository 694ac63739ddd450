//! Caches how far a session's hooks have read its transcript.

use super::cache::CHECKSUM_BYTES;
use super::root::Store;
use crate::event::SessionId;

/// The folder of the cache that holds it. It has digests of content, so an erasure removes it.
pub(super) const FOLDER: &str = "imports";

impl Store {
    /// The JSON and the numbers that were last saved under `name`, if they are still there and intact.
    pub(crate) fn load_hook_progress(
        &self,
        session: &SessionId,
        name: &str,
    ) -> Option<(Vec<u8>, Vec<u64>)> {
        self.cache().load_checksummed(&format!("{FOLDER}/{session}/{name}"), |input, size| {
            let mut count = [0; size_of::<u64>()];
            input.read_exact(&mut count).ok()?;
            let rest = usize::try_from(size).ok()?.checked_sub(count.len() + CHECKSUM_BYTES)?;
            let count = usize::try_from(u64::from_le_bytes(count)).ok()?;
            let mut json = vec![0; rest.checked_sub(count.checked_mul(size_of::<u64>())?)?];
            let mut numbers = vec![0_u64; count];
            input.read_exact(bytemuck::cast_slice_mut(&mut numbers)).ok()?;
            input.read_exact(&mut json).ok()?;
            Some((json, numbers))
        })
    }

    pub(crate) fn save_hook_progress(
        &self,
        session: &SessionId,
        name: &str,
        json: &[u8],
        numbers: &[u64],
    ) {
        self.cache().save_checksummed(&format!("{FOLDER}/{session}/{name}"), |out| {
            out.write_all(&(numbers.len() as u64).to_le_bytes())?;
            out.write_all(bytemuck::cast_slice(numbers))?;
            out.write_all(json)
        });
    }

    /// Whether hooks have read part of the transcript of `session`, and have not seen it end.
    pub(crate) fn has_hook_progress(&self, session: &SessionId) -> bool {
        self.cache().open(&format!("{FOLDER}/{session}/transcript")).is_some()
    }

    pub(crate) fn forget_hook_progress(&self, session: &SessionId) {
        self.cache().remove(&format!("{FOLDER}/{session}"));
    }
}
