//! A session, its history and their content in one tar.gz. `docs/format.md` gives the layout.

mod entries;
mod items;
mod manifest;
#[cfg(test)]
mod tests;
mod unpack;
mod write;

pub(crate) use self::manifest::Manifest;
pub(crate) use self::unpack::UnpackedArchive;
pub(super) use self::unpack::peek_manifest;
pub(super) use self::write::{ContentList, write_entries};
