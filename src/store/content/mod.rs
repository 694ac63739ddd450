//! What events refer to but do not hold: compressed, deduplicated, and named by salted ids.
//!
//! Items are records in a few append-only pack files, so a commit costs one sync however many it
//! adds. An index in the cache finds a record by its id or by its digest.

mod batch;
mod catalog;
mod check;
mod copies;
mod derived;
mod pack;
mod pack_reader;
mod pack_writer;
mod purge;
mod recent;
mod rewrite;
mod staging;

pub(super) use self::batch::ContentBatch;
pub(crate) use self::catalog::{Content, StoredItem};
pub(crate) use self::check::ContentCheck;
pub(super) use self::derived::PacksVersion;
pub(super) use self::pack::PackRecord;
pub(crate) use self::staging::StagedCopies;
