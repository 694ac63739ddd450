//! A sorted table in the cache, from the first bytes of a hash to where to look for it.
//!
//! Every page has its own checksum, so a look-up reads a few pages and can still trust a miss.

use std::io;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::cache::{CHECKSUM_BYTES, Cache};
use super::disk::OpenFile;
use crate::event::Digest;

/// One row of an [`Index`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IndexEntry {
    /// The first eight bytes of a hash.
    pub(super) key: u64,
    /// Where to look: an offset in a log, or a location in the packs.
    pub(super) location: u64,
}

const PAGE_ENTRIES: usize = 256;
/// The most pages of a file that are kept in memory: 16 MiB.
const MAX_KEPT_PAGES: usize = 4096;
const PAGE_BYTES: usize = PAGE_ENTRIES * size_of::<IndexEntry>() + CHECKSUM_BYTES;

/// The start of an index file.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IndexHeader {
    /// The generation of the files that are indexed.
    pub(super) generation: Digest,
    /// The location up to which they are indexed.
    pub(super) covered: u64,
    /// The number of entries.
    pub(super) count: u64,
}

/// A table of [`IndexEntry`], sorted by key, whose pages are read as they are needed.
pub(super) struct Index {
    pub(super) header: IndexHeader,
    file: Option<OpenFile>,
    pages: HashMap<u64, Vec<IndexEntry>>,
}

impl Index {
    pub(super) fn empty() -> Self {
        Self { header: IndexHeader::zeroed(), file: None, pages: HashMap::default() }
    }

    /// Opens a cached index; `None` if it is absent or damaged. The caller checks its generation.
    pub(super) fn open(cache: &Cache, name: &str) -> Option<Self> {
        let file = cache.open(name)?;
        let header = file.read(0, size_of::<IndexHeader>()).ok()?;
        let header = bytemuck::try_pod_read_unaligned(&header).ok()?;
        let mut index = Self { header, file: Some(file), pages: HashMap::default() };
        // Each page's checksum covers the header too.
        index.page(0)?;
        Some(index)
    }

    /// An index of all that this one has and of `added`, which is saved if it can be.
    ///
    /// `None` if this one's file is damaged.
    pub(super) fn extended(
        mut self,
        cache: &Cache,
        name: &str,
        generation: Digest,
        covered: u64,
        mut added: Vec<IndexEntry>,
    ) -> Option<Self> {
        added.sort_unstable();
        let count = self.header.count.checked_add(added.len() as u64)?;
        let header = IndexHeader { generation, covered, count };
        cache.save(name, |out| {
            out.write_all(bytemuck::bytes_of(&header))?;
            let written = self.merge(&added, &mut |number, page| {
                let entries = bytemuck::cast_slice(page);
                out.write_all(entries).ok()?;
                out.write_all(&checksum(&header, number, entries)).ok()
            });
            written.ok_or_else(|| io::Error::other("cannot read the old index, or write the new"))
        });
        if let Some(saved) = Self::open(cache, name).filter(|saved| saved.header == header) {
            return Some(saved);
        }
        let mut pages = HashMap::default();
        self.merge(&added, &mut |number, page| {
            pages.insert(number, page.to_vec());
            Some(())
        })?;
        Some(Self { header, file: None, pages })
    }

    /// Gives `take` each page, with its number, of this index merged with the sorted entries `added`.
    ///
    /// `None` if the file is damaged, or `take` fails.
    fn merge(
        &mut self,
        mut added: &[IndexEntry],
        take: &mut dyn FnMut(u64, &[IndexEntry]) -> Option<()>,
    ) -> Option<()> {
        let (mut merged, mut taken) = (Vec::new(), 0);
        for number in 0..self.page_count() {
            let mut old = self.page(number)?;
            let last = *old.last()?;
            while let Some((new, rest)) = added.split_first().filter(|(new, _)| **new < last) {
                let (before, after) = old.split_at(old.partition_point(|entry| entry < new));
                merged.extend_from_slice(before);
                merged.push(*new);
                (old, added) = (after, rest);
            }
            merged.extend_from_slice(old);
            let (pages, rest) = merged.as_chunks::<PAGE_ENTRIES>();
            for page in pages {
                take(taken, page)?;
                taken += 1;
            }
            merged.drain(..merged.len() - rest.len());
        }
        let (fill, rest) = added.split_at(added.len().min(PAGE_ENTRIES - merged.len()));
        merged.extend_from_slice(fill);
        let pages = merged.chunks(PAGE_ENTRIES).chain(rest.chunks(PAGE_ENTRIES));
        (taken..).zip(pages).try_for_each(|(number, page)| take(number, page))
    }

    fn page_count(&self) -> u64 {
        self.header.count.div_ceil(PAGE_ENTRIES as u64)
    }

    /// The entries of a page; `None` if it cannot be read or is damaged.
    fn page(&mut self, number: u64) -> Option<&[IndexEntry]> {
        if !self.pages.contains_key(&number) {
            let offset = size_of::<IndexHeader>() as u64 + number.checked_mul(PAGE_BYTES as u64)?;
            let bytes = self.file.as_ref()?.read(offset, PAGE_BYTES).ok()?;
            let (entries, stored) = bytes.split_last_chunk()?;
            if *stored != checksum(&self.header, number, entries) {
                return None;
            }
            if self.pages.len() >= MAX_KEPT_PAGES {
                self.pages.clear();
            }
            self.pages.insert(number, bytemuck::pod_collect_to_vec(entries));
        }
        self.pages.get(&number).map(Vec::as_slice)
    }

    /// The locations under `key`, in order; `None` if the file is damaged.
    pub(super) fn get(&mut self, key: u64) -> Option<Vec<u64>> {
        let (mut low, mut high) = (0, self.page_count());
        // Keys are spread evenly, so the key's own size says within a page or two where it is.
        let mut guess = ((u128::from(key) * u128::from(high)) >> 64) as u64;
        let mut guesses_left = 4_u32;
        while low < high {
            let middle =
                if guesses_left > 0 { guess.clamp(low, high - 1) } else { low.midpoint(high) };
            (guess, guesses_left) = (middle, guesses_left.saturating_sub(1));
            if self.page(middle)?.last()?.key < key { low = middle + 1 } else { high = middle }
        }
        let mut locations = Vec::new();
        for number in low..self.page_count() {
            let page = self.page(number)?;
            let from = &page[page.partition_point(|entry| entry.key < key)..];
            locations.extend(
                from.iter().take_while(|entry| entry.key == key).map(|entry| entry.location),
            );
            if page.last()?.key != key {
                break;
            }
        }
        Some(locations)
    }
}

/// The checksum of a page, which also covers the header and the page's number.
fn checksum(header: &IndexHeader, number: u64, page: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut sum = crc32fast::Hasher::new();
    for bytes in [bytemuck::bytes_of(header), &number.to_le_bytes(), page] {
        sum.update(bytes);
    }
    sum.finalize().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Scratch, SeededRng};

    #[test]
    fn an_index_that_grew_in_steps_finds_every_entry() {
        let (scratch, mut rng) = (Scratch::new(), SeededRng(0));
        let (cache, mut index) = (scratch.store.cache(), Index::empty());
        let mut all = Vec::<IndexEntry>::new();
        for count in [0, 1, 255, 256, 3, 2000, 0, 700] {
            // Some keys are spread as hashes are, and the rest crowd together and repeat.
            let entry = |location| {
                let key = rng.below(3000) as u64;
                IndexEntry { key: if key < 1500 { key / 400 } else { key << 52 }, location }
            };
            let added: Vec<_> = (all.len() as u64..).take(count).map(entry).collect();
            all.extend(&added);
            index = index.extended(&cache, "index", Digest::zeroed(), 0, added).unwrap();
            for key in (0..5).chain((1490..3001).step_by(7).map(|key| key << 52)) {
                let wanted = all.iter().filter(|entry| entry.key == key);
                assert_eq!(index.get(key), Some(wanted.map(|entry| entry.location).collect()));
            }
        }
    }
}
