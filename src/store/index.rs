//! A sorted table in the cache, from the first bytes of a hash to where to look for it.
//!
//! Every page has its own checksum, so a look-up reads a few pages and can still trust a miss.

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::cache::Cache;
use super::disk::Handle;
use crate::event::Digest;

/// A key, and a place.
pub(super) type Entry = [u64; 2];

const PAGE_ENTRIES: usize = 256;
const PAGE_BYTES: usize = PAGE_ENTRIES * size_of::<Entry>() + 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    /// The stamp of what is indexed.
    pub(super) stamp: Digest,
    /// The place up to which it is indexed.
    pub(super) covered: u64,
    pub(super) count: u64,
}

pub(super) struct Index {
    pub(super) header: Header,
    file: Option<Handle>,
    pages: HashMap<u64, Vec<Entry>>,
}

impl Index {
    pub(super) fn empty() -> Self {
        Self { header: Header::zeroed(), file: None, pages: HashMap::default() }
    }

    pub(super) fn open(cache: &Cache, name: &str) -> Option<Self> {
        let file = cache.open(name)?;
        let header = file.read(0, size_of::<Header>()).ok()?;
        let header = bytemuck::try_pod_read_unaligned(&header).ok()?;
        let mut index = Self { header, file: Some(file), pages: HashMap::default() };
        // Each page's checksum covers the header too.
        index.page(0)?;
        Some(index)
    }

    /// Saves the index if it can, and in any case keeps it in memory.
    pub(super) fn build(
        cache: &Cache,
        name: &str,
        stamp: Digest,
        covered: u64,
        mut entries: Vec<Entry>,
    ) -> Self {
        // All but the last few are in order already, which this sort takes advantage of.
        entries.sort();
        let header = Header { stamp, covered, count: entries.len() as u64 };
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

    fn page(&mut self, number: u64) -> Option<&[Entry]> {
        if !self.pages.contains_key(&number) {
            let offset = size_of::<Header>() as u64 + number.checked_mul(PAGE_BYTES as u64)?;
            let bytes = self.file.as_ref()?.read(offset, PAGE_BYTES).ok()?;
            let (entries, stored) = bytes.split_last_chunk()?;
            if *stored != checksum(&self.header, number, entries) {
                return None;
            }
            self.pages.insert(number, bytemuck::pod_collect_to_vec(entries));
        }
        self.pages.get(&number).map(Vec::as_slice)
    }

    /// The places under `key`, in order; `None` if the file is damaged.
    pub(super) fn get(&mut self, key: u64) -> Option<Vec<u64>> {
        let (mut low, mut high) = (0, self.page_count());
        while low < high {
            let middle = low.midpoint(high);
            if self.page(middle)?.last()?[0] < key { low = middle + 1 } else { high = middle }
        }
        let mut places = Vec::new();
        for number in low..self.page_count() {
            let page = self.page(number)?;
            let from = &page[page.partition_point(|entry| entry[0] < key)..];
            places.extend(from.iter().take_while(|entry| entry[0] == key).map(|entry| entry[1]));
            if page.last()?[0] != key {
                break;
            }
        }
        Some(places)
    }

    /// `None` if the file is damaged.
    pub(super) fn into_entries(mut self) -> Option<Vec<Entry>> {
        let mut entries = Vec::new();
        for number in 0..self.page_count() {
            entries.extend_from_slice(self.page(number)?);
            self.pages.remove(&number);
        }
        Some(entries)
    }
}

fn checksum(header: &Header, number: u64, page: &[u8]) -> [u8; 4] {
    let mut sum = crc32fast::Hasher::new();
    for bytes in [bytemuck::bytes_of(header), &number.to_le_bytes(), page] {
        sum.update(bytes);
    }
    sum.finalize().to_le_bytes()
}
