//! Reads files of JSON that other programs wrote, whatever their format.
//!
//! [`records`] splits bytes into records, [`transcript`] checks them and reports the bad ones, and
//! [`json`] reads their fields.

pub(super) mod bookmarks;
pub(super) mod json;
pub(super) mod merged;
pub(super) mod records;
mod skim;
pub(super) mod stamp;
pub(super) mod transcript;
