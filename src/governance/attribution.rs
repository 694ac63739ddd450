//! Who erases or removes something, and why.

use crate::error::{Error, Result};
use crate::store::Store;

/// The most bytes that `by` and `reason` may have together.
const MAX_BYTES: usize = 2000;

/// A name and a reason that are fit to keep for good.
pub(super) struct Attribution {
    pub(super) by: String,
    pub(super) reason: String,
}

impl Attribution {
    /// Masks both. Refuses if either is empty, or if they are too long.
    pub(super) fn checked(store: &Store, by: &str, reason: &str) -> Result<Self> {
        let masker = store.config()?.masker;
        let masked = |text: &str| masker.mask(text).unwrap_or_else(|| text.to_owned());
        let (by, reason) = (masked(by), masked(reason));
        if by.is_empty() || reason.is_empty() || by.len() + reason.len() > MAX_BYTES {
            return Err(Error::usage("say who does this and why, in at most 2,000 bytes"));
        }
        Ok(Self { by, reason })
    }
}
