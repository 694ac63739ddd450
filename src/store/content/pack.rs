//! A pack file: records of content, end to end. `docs/format.md` gives the layout.

use std::io::{Read, Write};

use memchr::memmem;

use crate::error::Result;
use crate::event::{ContentId, Digest, MAX_CONTENT_BYTES, Salt};
use crate::store::disk::OpenFile;

const MAGIC: &[u8; 4] = b"ALC1";
pub(super) const HEADER_BYTES: usize = 124;

/// Where a record starts: a pack's number and an offset in it, packed so that locations sort in the
/// order that they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Location(pub(super) u64);

impl Location {
    const OFFSET_BITS: u32 = 40;

    pub(super) fn new(pack: u32, offset: u64) -> Self {
        Self(u64::from(pack) << Self::OFFSET_BITS | offset)
    }

    pub(super) fn pack(self) -> u32 {
        (self.0 >> Self::OFFSET_BITS) as u32
    }

    pub(super) fn offset(self) -> u64 {
        self.0 & ((1 << Self::OFFSET_BITS) - 1)
    }
}

/// How much a record says of its item. A later kind outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::store) enum RecordKind {
    /// Only its id and size, as for an item that was left out of an archive.
    IdOnly,
    /// Also its salt and digest, by which equal bytes are known again.
    DigestOnly,
    /// Also its bytes, which follow the header.
    Bytes,
    /// A tombstone. It outranks all else, so that no copy brings the item back.
    Erased,
}

/// The header of a record in a pack. Without [`PackRecord::has_salt`], `salt` and `digest` are
/// zeros, but for a [`PackRecord::link`].
#[derive(Clone, Copy, Debug)]
pub(in crate::store) struct PackRecord {
    pub(in crate::store) kind: RecordKind,
    pub(in crate::store) id: ContentId,
    pub(in crate::store) salt: Salt,
    pub(in crate::store) digest: Digest,
    /// The length of the item itself.
    pub(in crate::store) size: u64,
    /// The length of the zstd frame after the header.
    pub(in crate::store) frame_len: u64,
}

impl PackRecord {
    /// The record of an item whose salt and digest are known, without its bytes.
    pub(in crate::store) fn of(salt: Salt, digest: Digest, size: u64) -> Self {
        let id = ContentId::of(&salt, &digest);
        Self { kind: RecordKind::DigestOnly, id, salt, digest, size, frame_len: 0 }
    }

    pub(in crate::store) fn id_only(id: ContentId, size: u64) -> Self {
        Self { kind: RecordKind::IdOnly, id, ..Self::of(Salt([0; 32]), Digest([0; 32]), size) }
    }

    pub(in crate::store) fn tombstone(id: ContentId, size: u64) -> Self {
        Self { kind: RecordKind::Erased, ..Self::id_only(id, size) }
    }

    /// The record that leads from an item to its `copy`, whose id stands in the place of the salt.
    /// To a version that knows no copies, it only repeats the item's id.
    pub(super) fn link(id: ContentId, size: u64, copy: ContentId) -> Self {
        Self { salt: Salt(copy.0), ..Self::id_only(id, size) }
    }

    /// The copy that this record leads to, if it is a [`PackRecord::link`].
    pub(super) fn linked_copy(&self) -> Option<ContentId> {
        (self.kind == RecordKind::IdOnly && self.salt.0 != [0; 32])
            .then_some(ContentId(self.salt.0))
    }

    pub(in crate::store) fn has_salt(&self) -> bool {
        matches!(self.kind, RecordKind::DigestOnly | RecordKind::Bytes)
    }

    pub(super) fn write_header(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(MAGIC);
        out.extend_from_slice(&(self.kind as u32).to_le_bytes());
        out.extend_from_slice([self.id.0, self.salt.0, self.digest.0].as_flattened());
        out.extend_from_slice([self.size, self.frame_len].map(u64::to_le_bytes).as_flattened());
        out.extend_from_slice(&crc32fast::hash(&out[start..]).to_le_bytes());
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        if !fields.starts_with(MAGIC) || crc32fast::hash(fields).to_le_bytes() != *checksum {
            return None;
        }
        let levels =
            [RecordKind::IdOnly, RecordKind::DigestOnly, RecordKind::Bytes, RecordKind::Erased];
        let record = Self {
            kind: *levels.get(u32::from_le_bytes(*fields[4..].first_chunk()?) as usize)?,
            id: ContentId(*fields[8..].first_chunk()?),
            salt: Salt(*fields[40..].first_chunk()?),
            digest: Digest(*fields[72..].first_chunk()?),
            size: u64::from_le_bytes(*fields[104..].first_chunk()?),
            frame_len: u64::from_le_bytes(*fields[112..].first_chunk()?),
        };
        (record.size.max(record.frame_len / 2) <= MAX_CONTENT_BYTES as u64).then_some(record)
    }

    /// The header at `offset`; `None` if it is damaged.
    pub(super) fn read(pack: &OpenFile, offset: u64) -> Result<Option<Self>> {
        Ok(Self::parse(&pack.read(offset, HEADER_BYTES)?))
    }

    /// Whether the id really comes from this salt and digest.
    pub(super) fn is_genuine(&self) -> bool {
        !self.has_salt() || ContentId::of(&self.salt, &self.digest) == self.id
    }

    /// Streams the bytes of the record at `offset` to `out`, and says whether they are intact.
    pub(super) fn unpack(
        &self,
        pack: &OpenFile,
        offset: u64,
        decoder: &mut zstd::zstd_safe::DCtx<'static>,
        out: &mut impl Write,
    ) -> Result<bool> {
        const SMALL: u64 = 1 << 20;
        let start = offset + HEADER_BYTES as u64;
        // Reading the start here lets a failing disk show as such, not as damage.
        let first = pack.read(start, self.frame_len.min(SMALL) as usize)?;
        let rest = pack.stream(start + SMALL).take(self.frame_len.saturating_sub(SMALL));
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

/// How a pack ends.
pub(super) struct PackEnd {
    pub(super) len: u64,
    /// Whether it ends with the end of a record, and not with a torn one.
    pub(super) is_clean: bool,
}

/// Passes each record from `offset` on to `each`, with its offset, and steps over damage.
pub(super) fn walk(
    pack: &OpenFile,
    mut offset: u64,
    mut each: impl FnMut(PackRecord, u64) -> Result<()>,
) -> Result<PackEnd> {
    const WINDOW: usize = 32 << 10;
    let len = pack.len()?;
    let mut window = Vec::new();
    let mut window_start = offset;
    let mut is_clean = offset <= len;
    while offset < len {
        if offset + HEADER_BYTES as u64 > window_start + window.len() as u64 {
            window = pack.read(offset, WINDOW)?;
            window_start = offset;
        }
        let ahead = &window[(offset - window_start) as usize..];
        let record = PackRecord::parse(ahead);
        let length = record.map(|record| HEADER_BYTES as u64 + record.frame_len);
        is_clean = length.is_some_and(|length| offset + length <= len);
        if let Some(record) = record
            && is_clean
        {
            each(record, offset)?;
        }
        if ahead.len() < HEADER_BYTES {
            break;
        }
        // With no magic in the window, its last bytes may still be the start of one.
        let unsearched = ahead.len() - (MAGIC.len() - 1);
        let next_magic = || memmem::find(&ahead[1..], MAGIC).map_or(unsearched, |at| at + 1);
        offset += length.unwrap_or_else(|| next_magic() as u64);
    }
    Ok(PackEnd { len, is_clean })
}
