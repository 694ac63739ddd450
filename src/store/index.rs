//! A sorted table in the cache, from the first bytes of a hash to where to look for it.
//!
//! Every page has its own checksum, so a look-up reads a few pages and can still trust a miss.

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
const PAGE_BYTES: usize = PAGE_ENTRIES * size_of::<IndexEntry>() + CHECKSUM_BYTES;

/// The start of an index file.
#[derive(Clone, Copy, Pod, Zeroable)]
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

    /// Makes an index of `entries` in memory, and saves it if it can.
    pub(super) fn build(
        cache: &Cache,
        name: &str,
        generation: Digest,
        covered: u64,
        mut entries: Vec<IndexEntry>,
    ) -> Self {
        // All but the last few are in order already, which this sort takes advantage of.
        entries.sort();
        let header = IndexHeader { generation, covered, count: entries.len() as u64 };
        let pages = || (0..).zip(entries.chunks(PAGE_ENTRIES));
        cache.save(name, |out| {
            out.write_all(bytemuck::bytes_of(&header))?;
            pages().try_for_each(|(number, page)| {
                out.write_all(bytemuck::cast_slice(page))?;
                out.write_all(&checksum(&header, number, bytemuck::cast_slice(page)))
            })
        });
        let pages = pages().map(|(number, page)| (number, page.to_vec())).collect();
        Self { header, file: None, pages }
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
            self.pages.insert(number, bytemuck::pod_collect_to_vec(entries));
        }
        self.pages.get(&number).map(Vec::as_slice)
    }

    /// The locations under `key`, in order; `None` if the file is damaged.
    pub(super) fn get(&mut self, key: u64) -> Option<Vec<u64>> {
        let (mut low, mut high) = (0, self.page_count());
        while low < high {
            let middle = low.midpoint(high);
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

    /// Every entry, in order; `None` if the file is damaged.
    pub(super) fn into_entries(mut self) -> Option<Vec<IndexEntry>> {
        let mut entries = Vec::new();
        for number in 0..self.page_count() {
            entries.extend_from_slice(self.page(number)?);
            self.pages.remove(&number);
        }
        Some(entries)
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
