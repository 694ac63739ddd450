//! A pack file: records of content, end to end. `docs/format.md` gives the layout.

use std::io::{Read, Write};

use memchr::memmem;

use crate::error::Result;
use crate::event::{ContentId, Digest, MAX_CONTENT_BYTES, Salt};
use crate::store::disk::Handle;

const MAGIC: &[u8; 4] = b"ALC1";
pub(super) const HEADER_BYTES: usize = 124;

/// How much the store knows of an item. More is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::store) enum Knowledge {
    /// Only that it was left out of an archive.
    Id,
    /// Its salt and digest, by which equal bytes are known again.
    Identity,
    Bytes,
    /// That it was erased. This outranks all else, so that no copy brings it back.
    Erased,
}

#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct Record {
    pub(in crate::store) knowledge: Knowledge,
    pub(in crate::store) id: ContentId,
    pub(in crate::store) salt: Salt,
    pub(in crate::store) digest: Digest,
    pub(in crate::store) size: u64,
    /// The length of the zstd frame after the header.
    pub(in crate::store) stored: u64,
}

impl Record {
    pub(in crate::store) fn of(salt: Salt, digest: Digest, size: u64) -> Self {
        let id = ContentId::of(&salt, &digest);
        Self { knowledge: Knowledge::Identity, id, salt, digest, size, stored: 0 }
    }

    pub(in crate::store) fn id_only(id: ContentId, size: u64) -> Self {
        Self { knowledge: Knowledge::Id, id, ..Self::of(Salt([0; 32]), Digest([0; 32]), size) }
    }

    pub(in crate::store) fn tombstone(id: ContentId, size: u64) -> Self {
        Self { knowledge: Knowledge::Erased, ..Self::id_only(id, size) }
    }

    pub(in crate::store) fn has_salt(&self) -> bool {
        matches!(self.knowledge, Knowledge::Identity | Knowledge::Bytes)
    }

    pub(super) fn write_header(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(MAGIC);
        out.extend_from_slice(&(self.knowledge as u32).to_le_bytes());
        out.extend_from_slice([self.id.0, self.salt.0, self.digest.0].as_flattened());
        out.extend_from_slice([self.size, self.stored].map(u64::to_le_bytes).as_flattened());
        out.extend_from_slice(&crc32fast::hash(&out[start..]).to_le_bytes());
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        if !fields.starts_with(MAGIC) || crc32fast::hash(fields).to_le_bytes() != *checksum {
            return None;
        }
        let levels = [Knowledge::Id, Knowledge::Identity, Knowledge::Bytes, Knowledge::Erased];
        let record = Self {
            knowledge: *levels.get(u32::from_le_bytes(*fields[4..].first_chunk()?) as usize)?,
            id: ContentId(*fields[8..].first_chunk()?),
            salt: Salt(*fields[40..].first_chunk()?),
            digest: Digest(*fields[72..].first_chunk()?),
            size: u64::from_le_bytes(*fields[104..].first_chunk()?),
            stored: u64::from_le_bytes(*fields[112..].first_chunk()?),
        };
        (record.size.max(record.stored / 2) <= MAX_CONTENT_BYTES as u64).then_some(record)
    }

    pub(super) fn read(pack: &Handle, offset: u64) -> Result<Option<Self>> {
        Ok(Self::parse(&pack.read(offset, HEADER_BYTES)?))
    }

    /// Whether the id really comes from this salt and digest.
    pub(super) fn is_genuine(&self) -> bool {
        !self.has_salt() || ContentId::of(&self.salt, &self.digest) == self.id
    }

    /// Streams the bytes of the record at `offset` to `out`, and says whether they are intact.
    pub(super) fn unpack(
        &self,
        pack: &Handle,
        offset: u64,
        decoder: &mut zstd::zstd_safe::DCtx<'static>,
        out: &mut impl Write,
    ) -> Result<bool> {
        const SMALL: u64 = 1 << 20;
        let start = offset + HEADER_BYTES as u64;
        // Reading the start here lets a failing disk show as such, not as damage.
        let first = pack.read(start, self.stored.min(SMALL) as usize)?;
        let rest = pack.stream(start + SMALL).take(self.stored.saturating_sub(SMALL));
        let frame = first.as_slice().chain(std::io::BufReader::new(rest));
        let _ = decoder.reset(zstd::zstd_safe::ResetDirective::SessionOnly);
        let mut bytes = zstd::Decoder::with_context(frame, decoder).take(self.size + 1);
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
        Ok(hasher.count() == self.size && hasher.finalize() == self.digest.0)
    }
}

/// Passes each record from `offset` on to `each`, stepping over damage.
///
/// Returns the length of the pack, and whether it ends with the end of a record.
pub(super) fn walk(
    pack: &Handle,
    mut offset: u64,
    mut each: impl FnMut(Record, u64) -> Result<()>,
) -> Result<(u64, bool)> {
    const WINDOW: usize = 32 << 10;
    let len = pack.len()?;
    let (mut window, mut window_start) = (Vec::new(), offset);
    let mut on_boundary = offset <= len;
    while offset < len {
        if offset + HEADER_BYTES as u64 > window_start + window.len() as u64 {
            (window, window_start) = (pack.read(offset, WINDOW)?, offset);
        }
        let ahead = &window[(offset - window_start) as usize..];
        let record = Record::parse(ahead);
        let length = record.map(|record| HEADER_BYTES as u64 + record.stored);
        on_boundary = length.is_some_and(|length| offset + length <= len);
        if let (Some(record), true) = (record, on_boundary) {
            each(record, offset)?;
        }
        if ahead.len() < HEADER_BYTES {
            break;
        }
        let next_magic = || memmem::find(&ahead[1..], MAGIC).map_or(ahead.len() - 3, |at| at + 1);
        offset += length.unwrap_or_else(|| next_magic() as u64);
    }
    Ok((len, on_boundary))
}
