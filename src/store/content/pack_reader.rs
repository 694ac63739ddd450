//! Unpacks the bytes of items from packs, and checks them against their digests.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};

use zstd::zstd_safe::{DCtx, DParameter, ResetDirective};

use super::pack::{Block, BytesPlace, HEADER_BYTES, Location, PackRecord, RecordKind};
use crate::error::Result;
use crate::event::Digest;
use crate::store::disk::OpenFile;

/// How many bytes of unpacked blocks are kept, since the next item is usually in one of them.
const KEPT_BYTES: usize = if cfg!(test) { 4 << 10 } else { 8 << 20 };

/// Reads items. It may be given any pack, under that pack's number.
#[derive(Default)]
pub(super) struct PackReader {
    decoder: Option<DCtx<'static>>,
    /// The blocks that were last used, the latest first. A damaged one has what could be unpacked.
    blocks: VecDeque<(Location, Vec<u8>)>,
}

impl PackReader {
    /// Writes the bytes of the record at `at` to `out`, and says whether it has any and they are intact.
    pub(super) fn unpack(
        &mut self,
        pack: &OpenFile,
        record: &PackRecord,
        at: Location,
        out: &mut dyn Write,
    ) -> Result<bool> {
        match record.place {
            _ if record.kind != RecordKind::Bytes => Ok(false),
            BytesPlace::OwnFrame { len } => self.unpack_frame(pack, record, at.offset(), len, out),
            BytesPlace::InBlock { start, .. } => {
                let Some(block_at) = record.block_location(at) else { return Ok(false) };
                let range = start as usize..start as usize + record.size as usize;
                let bytes = self.block(pack, block_at)?.get(range);
                Ok(bytes.is_some_and(|bytes| {
                    Digest::of(bytes) == record.digest && out.write_all(bytes).is_ok()
                }))
            }
        }
    }

    /// Whether the record at `at` has bytes, and they are on the disk as they were written.
    ///
    /// A block is checked against the digest of its frame, which is quicker than unpacking it.
    pub(super) fn is_intact(
        &mut self,
        pack: &OpenFile,
        record: &PackRecord,
        at: Location,
    ) -> Result<bool> {
        match record.block_location(at) {
            Some(block_at) => Ok(read_block(pack, block_at)?
                .is_some_and(|(block, frame)| Digest::of(&frame) == block.frame_digest)),
            None => self.unpack(pack, record, at, &mut io::sink()),
        }
    }

    /// Drops the blocks that it has kept.
    pub(super) fn forget_blocks(&mut self) {
        self.blocks.clear();
    }

    /// The bytes of the block at `at`, as far as they can be unpacked.
    fn block(&mut self, pack: &OpenFile, at: Location) -> Result<&[u8]> {
        let kept = self.blocks.iter().position(|(kept_at, _)| *kept_at == at);
        let entry = match kept.and_then(|index| self.blocks.remove(index)) {
            Some(entry) => entry,
            None => {
                let bytes = self.unpack_block(pack, at)?;
                let mut total = bytes.capacity();
                self.blocks.retain(|(_, kept)| {
                    total += kept.capacity() + HEADER_BYTES;
                    total <= KEPT_BYTES
                });
                (at, bytes)
            }
        };
        self.blocks.push_front(entry);
        Ok(&self.blocks[0].1)
    }

    fn unpack_block(&mut self, pack: &OpenFile, at: Location) -> Result<Vec<u8>> {
        let Some((block, frame)) = read_block(pack, at)? else { return Ok(Vec::new()) };
        let mut bytes = Vec::with_capacity(block.size as usize);
        if self.decoder().decompress(&mut bytes, &frame).is_err() {
            // The items before the damage can still be had, and each is checked by itself.
            bytes.clear();
            let decoder = zstd::Decoder::with_context(frame.as_slice(), self.decoder());
            let _ = decoder.take(block.size).read_to_end(&mut bytes);
        }
        Ok(bytes)
    }

    /// Streams the frame of `len` bytes that follows the header at `offset`.
    fn unpack_frame(
        &mut self,
        pack: &OpenFile,
        record: &PackRecord,
        offset: u64,
        len: u64,
        out: &mut dyn Write,
    ) -> Result<bool> {
        const SMALL: u64 = 1 << 20;
        let start = offset + HEADER_BYTES as u64;
        // Reading the start here lets a failing disk show as such, not as damage.
        let first = pack.read(start, len.min(SMALL) as usize)?;
        let rest = pack.stream(start + SMALL).take(len.saturating_sub(SMALL));
        let frame = first.as_slice().chain(BufReader::new(rest));
        let mut bytes = zstd::Decoder::with_context(frame, self.decoder()).take(record.size + 1);
        let (mut hasher, mut buffer) = (blake3::Hasher::new(), [0; 16 << 10]);
        loop {
            match bytes.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) if out.write_all(&buffer[..count]).is_ok() => {
                    hasher.update(&buffer[..count])
                }
                _ => return Ok(false),
            };
        }
        Ok(hasher.count() == record.size && hasher.finalize() == record.digest.0)
    }

    /// A decoder that is ready for a new frame, and refuses one that asks for more than 8 MiB of memory.
    fn decoder(&mut self) -> &mut DCtx<'static> {
        let decoder = self.decoder.get_or_insert_with(|| {
            let mut decoder = DCtx::create();
            let _ = decoder.set_parameter(DParameter::WindowLogMax(23));
            decoder
        });
        let _ = decoder.reset(ResetDirective::SessionOnly);
        decoder
    }
}

/// The header and the frame of the block at `at`; `None` if that header is damaged.
fn read_block(pack: &OpenFile, at: Location) -> Result<Option<(Block, Vec<u8>)>> {
    let Some(block) = Block::read(pack, at.offset())? else { return Ok(None) };
    let frame = pack.read(at.offset() + HEADER_BYTES as u64, block.frame_len as usize)?;
    Ok(Some((block, frame)))
}
