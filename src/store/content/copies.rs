//! Leads from an erased item to its copy, which has a marker in place of the text that was erased.
//!
//! The log says which item is whose copy, in `agentlog.content_copied`. The packs repeat each such
//! link as a record, so that a reader finds the copy without reading any log.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use memchr::memmem;

use super::catalog::{Content, StoredItem};
use super::pack::RecordKind;
use crate::error::Result;
use crate::event::own::{ContentCopied, CopyLink};
use crate::event::{ContentId, ContentRef};
use crate::text::decode_utf8;

impl Content {
    /// The item, checked against its id. If it was erased and has a copy, this gives the copy as
    /// [`StoredItem::Present`], which [`Content::is_copy`] tells.
    ///
    /// Whatever runs, serves, compares or passes on the bytes needs [`Content::read_original`].
    pub(crate) fn read(&mut self, item: &ContentRef) -> Result<StoredItem> {
        match self.read_original(item)? {
            StoredItem::Erased => match self.copy_of(item.id)? {
                Some(copy) => self.read_original(&copy),
                None => Ok(StoredItem::Erased),
            },
            stored => Ok(stored),
        }
    }

    /// What [`Content::read`] gives, as text; `None` if that is no bytes.
    pub(crate) fn text(&mut self, item: &ContentRef) -> Result<Option<String>> {
        Ok(match self.read(item)? {
            StoredItem::Present(bytes) => Some(decode_utf8(&bytes).into_owned()),
            _ => None,
        })
    }

    /// Whether [`Content::read`] and [`Content::text`] give a copy in place of the item.
    pub(crate) fn is_copy(&mut self, item: &ContentRef) -> Result<bool> {
        Ok(self.copy_of(item.id)?.is_some())
    }

    /// The copy that stands for an erased item, if the store has its bytes.
    pub(crate) fn copy_of(&mut self, id: ContentId) -> Result<Option<ContentRef>> {
        if !self.is_erased(id)? {
            return Ok(None);
        }
        for copy in self.remaining_copies(id)? {
            if self.has_bytes(copy.id)? {
                return Ok(Some(copy));
            }
        }
        Ok(None)
    }

    /// The copies of an item, and the copies of those, that the store knows and has not erased.
    pub(crate) fn remaining_copies(&mut self, id: ContentId) -> Result<Vec<ContentRef>> {
        let (mut seen, mut to_visit) = (BTreeSet::from([id]), vec![id]);
        let mut remaining = BTreeMap::new();
        while let Some(visited) = to_visit.pop() {
            let records = self.records_of(visited)?;
            let copies = records.iter().filter_map(|(record, _)| record.linked_copy());
            to_visit.extend(copies.filter(|copy| seen.insert(*copy)));
            let is_erased = records.iter().any(|(record, _)| record.kind == RecordKind::Erased);
            if let Some((record, _)) = records.first().filter(|_| visited != id && !is_erased) {
                let copy = ContentRef { id: visited, size: record.size, masked: false };
                remaining.insert(visited, copy);
            }
        }
        Ok(remaining.into_values().collect())
    }

    /// The bytes that were recorded at `range` of the item.
    ///
    /// A marker need not be as long as what it replaced. So of a copy, this gives a stretch only if
    /// each of its ends lies before the first marker or after the last.
    pub(crate) fn stretch(
        &mut self,
        item: &ContentRef,
        range: Range<usize>,
    ) -> Result<Option<Vec<u8>>> {
        let StoredItem::Present(bytes) = self.read(item)? else { return Ok(None) };
        let range = match self.is_copy(item)? {
            true => range_in_copy(&bytes, item.size as usize, range),
            false => Some(range),
        };
        Ok(range.and_then(|range| bytes.get(range)).map(<[u8]>::to_vec))
    }

    /// Durably notes the links that a log holds. The store must have a record of each original.
    pub(crate) fn link_copies(&mut self, links: &[CopyLink]) -> Result<()> {
        let mut batch = self.batch();
        links.iter().try_for_each(|link| batch.put_link(link))?;
        batch.commit()
    }

    /// Every link in the packs, as the id of the original and that of the copy.
    pub(crate) fn all_links(&self) -> Result<BTreeSet<(ContentId, ContentId)>> {
        let mut links = BTreeSet::new();
        self.walk_all(|_, record, _| {
            links.extend(record.linked_copy().map(|copy| (record.id, copy)));
            Ok(())
        })?;
        Ok(links)
    }
}

/// Where a `range` of an original of `original_size` bytes lies in its `copy`, if that is sure.
fn range_in_copy(copy: &[u8], original_size: usize, range: Range<usize>) -> Option<Range<usize>> {
    let marker = ContentCopied::MARKER.as_bytes();
    // In JSON, a marker that replaces a number has gained a quote on each side.
    let head = memmem::find(copy, marker)?.saturating_sub(1);
    let tail = (copy.len() - memmem::rfind(copy, marker)? - marker.len()).saturating_sub(1);
    let place = |offset: usize| match original_size.checked_sub(offset)? {
        _ if offset <= head => Some(offset),
        from_end => (from_end <= tail).then(|| copy.len() - from_end),
    };
    Some(place(range.start)?..place(range.end)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_moved_only_where_its_place_is_sure() {
        let (original, copy) = ("one Ann two Ann three", "one _ERASED_ two _ERASED_ three");
        let at = |range| range_in_copy(copy.as_bytes(), original.len(), range).map(|it| &copy[it]);
        assert_eq!(at(0..3), Some("one"));
        assert_eq!(at(16..21), Some("three"));
        assert_eq!(at(1..18), Some("ne _ERASED_ two _ERASED_ th"));
        assert_eq!(at(8..11), None);
        assert_eq!(at(16..22), None);
    }
}
