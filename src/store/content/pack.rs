//! A pack file: records of content, end to end. `docs/format.md` gives the layout.

use memchr::memmem;

use crate::error::Result;
use crate::event::{ContentId, Digest, MAX_CONTENT_BYTES, Salt};
use crate::store::disk::OpenFile;

const MAGIC: &[u8; 4] = b"ALC1";
pub(super) const HEADER_BYTES: usize = 124;
/// In a header, what stands in the place of a [`RecordKind`] for a block, and for an item in one.
const BLOCK: u32 = 4;
const IN_BLOCK: u32 = 5;
/// The most bytes that a block may unpack to, or take as a frame.
const MAX_BLOCK_BYTES: u64 = 4 << 20;

/// Where a record starts: a pack's number and an offset in it, packed so that locations sort in the
/// order that they were written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// Also its bytes.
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
    pub(super) place: BytesPlace,
}

/// Where the bytes of an item are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BytesPlace {
    /// In a zstd frame of this length, right after the header.
    OwnFrame { len: u64 },
    /// From `start` on in the block whose header is `distance` bytes before the item's own.
    InBlock { distance: u32, start: u32 },
}

impl BytesPlace {
    pub(super) const NOWHERE: Self = Self::OwnFrame { len: 0 };
}

/// The header of a block: one zstd frame with the bytes of several items, whose records follow it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    /// The length of those items together.
    pub(super) size: u64,
    pub(super) frame_len: u64,
    pub(super) frame_digest: Digest,
}

/// Any header in a pack.
#[derive(Clone, Copy, Debug)]
pub(super) enum Header {
    Item(PackRecord),
    Block(Block),
}

impl PackRecord {
    /// The record of an item whose salt and digest are known, without its bytes.
    pub(in crate::store) fn of(salt: Salt, digest: Digest, size: u64) -> Self {
        let id = ContentId::of(&salt, &digest);
        Self { kind: RecordKind::DigestOnly, id, salt, digest, size, place: BytesPlace::NOWHERE }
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

    pub(in crate::store) fn is_tombstone(&self) -> bool {
        self.kind == RecordKind::Erased
    }

    pub(in crate::store) fn has_bytes(&self) -> bool {
        self.kind == RecordKind::Bytes
    }

    pub(in crate::store) fn has_salt(&self) -> bool {
        matches!(self.kind, RecordKind::DigestOnly | RecordKind::Bytes)
    }

    pub(super) fn write_header(&self, out: &mut Vec<u8>) {
        let (kind, place) = match self.place {
            BytesPlace::OwnFrame { len } => (self.kind as u32, len),
            BytesPlace::InBlock { distance, start } => {
                (IN_BLOCK, u64::from(start) << 32 | u64::from(distance))
            }
        };
        write_fields(kind, [self.id.0, self.salt.0, self.digest.0], [self.size, place], out);
    }

    /// The record at `offset`; `None` if it is damaged.
    pub(super) fn read(pack: &OpenFile, offset: u64) -> Result<Option<Self>> {
        Ok(match Header::parse(&pack.read(offset, HEADER_BYTES)?) {
            Some(Header::Item(record)) => Some(record),
            _ => None,
        })
    }

    /// Whether the id really comes from this salt and digest.
    pub(super) fn is_genuine(&self) -> bool {
        !self.has_salt() || ContentId::of(&self.salt, &self.digest) == self.id
    }

    pub(super) fn is_in_block(&self) -> bool {
        matches!(self.place, BytesPlace::InBlock { .. })
    }

    /// Where the block of this record is, given that the record is at `at`; `None` if it has none.
    pub(super) fn block_location(&self, at: Location) -> Option<Location> {
        let BytesPlace::InBlock { distance, .. } = self.place else { return None };
        Some(Location::new(at.pack(), at.offset().checked_sub(distance.into())?))
    }
}

impl Block {
    pub(super) fn write_header(&self, out: &mut Vec<u8>) {
        let hashes = [[0; 32], [0; 32], self.frame_digest.0];
        write_fields(BLOCK, hashes, [self.size, self.frame_len], out);
    }

    /// The block at `offset`; `None` if its header is damaged.
    pub(super) fn read(pack: &OpenFile, offset: u64) -> Result<Option<Self>> {
        Ok(match Header::parse(&pack.read(offset, HEADER_BYTES)?) {
            Some(Header::Block(block)) => Some(block),
            _ => None,
        })
    }
}

/// Writes a header from its fields, and adds their checksum.
fn write_fields(kind: u32, hashes: [[u8; 32]; 3], numbers: [u64; 2], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(MAGIC);
    out.extend_from_slice(&kind.to_le_bytes());
    out.extend_from_slice(hashes.as_flattened());
    out.extend_from_slice(numbers.map(u64::to_le_bytes).as_flattened());
    out.extend_from_slice(&crc32fast::hash(&out[start..]).to_le_bytes());
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (fields, checksum) = bytes.get(..HEADER_BYTES)?.split_last_chunk()?;
        if !fields.starts_with(MAGIC) || crc32fast::hash(fields).to_le_bytes() != *checksum {
            return None;
        }
        let digest = Digest(*fields[72..].first_chunk()?);
        let size = u64::from_le_bytes(*fields[104..].first_chunk()?);
        let last = u64::from_le_bytes(*fields[112..].first_chunk()?);
        let kinds =
            [RecordKind::IdOnly, RecordKind::DigestOnly, RecordKind::Bytes, RecordKind::Erased];
        let (kind, place) = match u32::from_le_bytes(*fields[4..].first_chunk()?) {
            BLOCK => {
                let block = Block { size, frame_len: last, frame_digest: digest };
                return (size.max(last) <= MAX_BLOCK_BYTES).then_some(Self::Block(block));
            }
            IN_BLOCK => {
                let (distance, start) = (last as u32, (last >> 32) as u32);
                (RecordKind::Bytes, BytesPlace::InBlock { distance, start })
            }
            kind => (*kinds.get(kind as usize)?, BytesPlace::OwnFrame { len: last }),
        };
        let id = ContentId(*fields[8..].first_chunk()?);
        let salt = Salt(*fields[40..].first_chunk()?);
        let header = Self::Item(PackRecord { kind, id, salt, digest, size, place });
        (size.max(header.frame_len() / 2) <= MAX_CONTENT_BYTES as u64).then_some(header)
    }

    /// The length of the frame that follows this header, which is 0 if none does.
    fn frame_len(&self) -> u64 {
        match *self {
            Self::Item(PackRecord { place: BytesPlace::OwnFrame { len }, .. }) => len,
            Self::Item(_) => 0,
            Self::Block(block) => block.frame_len,
        }
    }

    /// The length of the header and its frame.
    pub(super) fn record_len(&self) -> u64 {
        HEADER_BYTES as u64 + self.frame_len()
    }
}

/// How a pack ends.
pub(super) struct PackEnd {
    pub(super) len: u64,
    /// Whether it ends with the end of a record, and not with a torn one.
    pub(super) is_clean: bool,
}

/// Passes the record of each item from `offset` on to `each`, with its offset, and steps over damage.
pub(super) fn walk(
    pack: &OpenFile,
    offset: u64,
    mut each: impl FnMut(PackRecord, u64) -> Result<()>,
) -> Result<PackEnd> {
    walk_headers(pack, offset, &mut |header, offset| match header {
        Header::Item(record) => each(record, offset),
        Header::Block(_) => Ok(()),
    })
}

/// Like [`walk`], and passes on the blocks too.
pub(super) fn walk_headers(
    pack: &OpenFile,
    mut offset: u64,
    each: &mut dyn FnMut(Header, u64) -> Result<()>,
) -> Result<PackEnd> {
    const WINDOW: usize = 16 << 10;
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
        let header = Header::parse(ahead);
        let length = header.map(|header| header.record_len());
        is_clean = length.is_some_and(|length| offset + length <= len);
        if let Some(header) = header
            && is_clean
        {
            each(header, offset)?;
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
