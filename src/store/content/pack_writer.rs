//! Makes the bytes that are to be added to a pack.
//!
//! Items that arrive together are compressed together, in blocks. An agent's items repeat each other:
//! each edit records its whole file again. In blocks they take half the room, and a third of the time.

use std::io;

use zstd::bulk::Compressor;

use super::pack::{Block, BytesPlace, PackRecord};
use crate::event::Digest;

/// An item below this size is small. Small items are read far more often than large ones, as titles
/// and previews, so they have blocks of their own, which are quick to unpack.
const SMALL_ITEM_BYTES: usize = if cfg!(test) { 64 } else { 4 << 10 };
/// The size at which a block of small items is closed, and that for large ones.
const FULL_BLOCK_BYTES: [usize; 2] =
    if cfg!(test) { [256, 2 << 10] } else { [64 << 10, 512 << 10] };
/// Fewer items than this would gain less from a block than its header costs.
const MIN_BLOCK_ITEMS: usize = 4;

/// Records on their way to a pack.
#[derive(Default)]
pub(super) struct PackWriter {
    compressor: Option<Compressor<'static>>,
    /// The blocks that are being filled: that of small items, and that of large ones.
    open_blocks: [OpenBlock; 2],
    done: PackBytes,
}

/// Whole records, as they will stand in a pack.
#[derive(Default)]
pub(super) struct PackBytes {
    pub(super) bytes: Vec<u8>,
    /// The records of items in `bytes`, with their offsets.
    pub(super) records: Vec<(PackRecord, u64)>,
    /// Whether there is a block in them, which format 1 does not have.
    pub(super) has_blocks: bool,
}

/// Items that wait to be compressed together.
#[derive(Default)]
struct OpenBlock {
    /// Their bytes, end to end.
    bytes: Vec<u8>,
    records: Vec<PackRecord>,
}

impl PackWriter {
    /// Adds a record with no bytes after it.
    pub(super) fn add_header(&mut self, record: PackRecord) {
        self.done.push(PackRecord { place: BytesPlace::NOWHERE, ..record });
    }

    /// Adds an item with its bytes.
    pub(super) fn add(&mut self, record: PackRecord, bytes: &[u8]) -> io::Result<()> {
        let class = usize::from(bytes.len() >= SMALL_ITEM_BYTES);
        if bytes.len() >= FULL_BLOCK_BYTES[class] {
            return self.add_with_own_frame(record, bytes);
        }
        let open = &mut self.open_blocks[class];
        open.bytes.extend_from_slice(bytes);
        open.records.push(PackRecord { size: bytes.len() as u64, ..record });
        // A block of empty items would never fill, so their headers count too.
        if open.bytes.len().max(open.records.len() * 16) >= FULL_BLOCK_BYTES[class] {
            self.close_block(class)?;
        }
        Ok(())
    }

    /// Adds an item whose bytes are compressed by themselves.
    pub(super) fn add_with_own_frame(
        &mut self,
        record: PackRecord,
        bytes: &[u8],
    ) -> io::Result<()> {
        // A large item is mostly numbers, on which a higher level gains little for twice the time.
        let level = if bytes.len() > 1 << 20 { 1 } else { zstd::DEFAULT_COMPRESSION_LEVEL };
        let frame = self.compress(bytes, level)?;
        let place = BytesPlace::OwnFrame { len: frame.len() as u64 };
        self.done.push(PackRecord { place, ..record });
        self.done.bytes.extend_from_slice(&frame);
        Ok(())
    }

    /// How many bytes it holds in memory.
    pub(super) fn len(&self) -> usize {
        self.done.bytes.len() + self.open_blocks.iter().map(|open| open.bytes.len()).sum::<usize>()
    }

    /// Takes all that has been added.
    pub(super) fn finish(&mut self) -> io::Result<PackBytes> {
        (0..self.open_blocks.len()).try_for_each(|class| self.close_block(class))?;
        Ok(std::mem::take(&mut self.done))
    }

    /// Writes the items of an open block, and leaves it empty.
    fn close_block(&mut self, class: usize) -> io::Result<()> {
        let mut open = std::mem::take(&mut self.open_blocks[class]);
        let mut start = 0;
        let records = open.records.drain(..).map(|record| {
            let range = start..start + record.size as usize;
            start = range.end;
            (record, range)
        });
        if records.len() < MIN_BLOCK_ITEMS {
            for (record, range) in records {
                self.add_with_own_frame(record, &open.bytes[range])?;
            }
        } else {
            let frame = self.compress(&open.bytes, 1)?;
            let block_offset = self.done.bytes.len();
            let (size, frame_len) = (open.bytes.len() as u64, frame.len() as u64);
            Block { size, frame_len, frame_digest: Digest::of(&frame) }
                .write_header(&mut self.done.bytes);
            self.done.bytes.extend_from_slice(&frame);
            self.done.has_blocks = true;
            for (record, range) in records {
                let distance = (self.done.bytes.len() - block_offset) as u32;
                let place = BytesPlace::InBlock { distance, start: range.start as u32 };
                self.done.push(PackRecord { place, ..record });
            }
        }
        open.bytes.clear();
        self.open_blocks[class] = open;
        Ok(())
    }

    fn compress(&mut self, bytes: &[u8], level: i32) -> io::Result<Vec<u8>> {
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            slot => slot.insert(Compressor::new(level)?),
        };
        compressor.set_compression_level(level)?;
        compressor.compress(bytes)
    }
}

impl PackBytes {
    fn push(&mut self, record: PackRecord) {
        self.records.push((record, self.bytes.len() as u64));
        record.write_header(&mut self.bytes);
    }
}
