//! Keeps each session's search index in the cache, for as long as its log and its content stand.
//!
//! An index holds the text of content. So it lies under `cache/content`, which every purge removes
//! whole, and none is read or written while an erasure or a removal is under way.

use bytemuck::{Pod, Zeroable};

use super::cache::CHECKSUM_BYTES;
use super::content::{Content, PacksVersion};
use super::history::{Cursor, History};
use super::root::Store;
use super::snapshot::{SnapshotHeader, SnapshotKind};
use crate::error::Result;
use crate::event::SessionId;

/// The name in the cache of a session's index.
pub(super) fn cache_name(session: &SessionId) -> String {
    format!("content/search/{session}")
}

/// The start of an index's file: what it was made from.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sources {
    log: SnapshotHeader,
    packs: PacksVersion,
}

/// An index from the cache.
pub(crate) struct CachedIndex {
    pub(crate) bytes: Vec<u8>,
    /// Where in the history it ends.
    pub(crate) end: Cursor,
    /// Whether the store has gained content since, which may be some that the index lacks.
    pub(crate) has_content_grown: bool,
}

/// The cached indexes of a store, for one search.
pub(crate) struct SearchCache {
    content: Content,
    kind: SnapshotKind,
    /// The packs before anything was read from them. `None` if the cache must not be used.
    packs: Option<PacksVersion>,
}

impl Store {
    /// The indexes that have this `version` of their layout. Open it before any content is read.
    pub(crate) fn search_cache(&self, version: &'static str) -> Result<SearchCache> {
        let mut content = self.content();
        let packs = Some(content.version()?).filter(|_| !self.is_erasing() && !self.is_removing());
        Ok(SearchCache { content, kind: SnapshotKind { name: "search", version }, packs })
    }
}

impl SearchCache {
    /// The index of the session's own log, if there is a sound one.
    pub(crate) fn load(&mut self, history: &History) -> Option<CachedIndex> {
        let packs = self.packs?;
        history.cache.as_ref()?.load_checksummed(&cache_name(history.session()), |input, size| {
            let mut sources = Sources::zeroed();
            input.read_exact(bytemuck::bytes_of_mut(&mut sources)).ok()?;
            let end = history.cursor_of(&sources.log, self.kind).ok()?;
            let has_content_grown = sources.packs != packs;
            if has_content_grown && !self.content.extends(sources.packs) {
                return None;
            }
            let length =
                usize::try_from(size).ok()?.checked_sub(size_of::<Sources>() + CHECKSUM_BYTES)?;
            let mut bytes = vec![0; length];
            input.read_exact(&mut bytes).ok()?;
            Some(CachedIndex { bytes, end, has_content_grown })
        })
    }

    /// Saves the index of the session's own log up to `end`.
    pub(crate) fn save(&mut self, history: &History, end: Cursor, bytes: &[u8]) {
        let (Some(packs), Some(cache), Some(log)) =
            (self.packs, &history.cache, history.snapshot_header(self.kind, end))
        else {
            return;
        };
        self.content.save_unless_purged(packs, || {
            cache.save_checksummed(&cache_name(history.session()), |out| {
                out.write_all(bytemuck::bytes_of(&Sources { log, packs }))?;
                out.write_all(bytes)
            });
        });
    }
}
