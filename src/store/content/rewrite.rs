//! Copies a pack without the items that are erased, and without whatever in it is no record.

use std::collections::BTreeMap;
use std::ops::Range;

use super::pack::{self, Block, BytesPlace, Header, Location, PackRecord, RecordKind};
use super::pack_reader::PackReader;
use super::pack_writer::PackWriter;
use crate::error::{Error, Result};
use crate::event::ContentId;
use crate::store::disk::OpenFile;

/// A pack, and the items that it must no longer hold.
pub(super) struct PackRewrite<'a> {
    pub(super) old: &'a OpenFile,
    pub(super) erased: &'a BTreeMap<ContentId, u64>,
}

/// What can only be copied as a whole: a block with the records of its items, or else one record.
struct Group {
    range: Range<u64>,
    block: Option<Block>,
    records: Vec<(PackRecord, Location)>,
}

impl Group {
    /// Whether it holds no byte that its records do not account for.
    ///
    /// A block whose last records were torn off still has their bytes, and those may be an erased item's.
    fn is_whole(&self) -> bool {
        let Some(block) = self.block else {
            return self.records.iter().all(|(record, _)| !record.is_in_block());
        };
        let mut covered = 0;
        let is_next = |(record, _): &(PackRecord, Location)| {
            let expected = covered;
            covered += record.size;
            matches!(record.place, BytesPlace::InBlock { start, .. } if u64::from(start) == expected)
        };
        let headers = (self.records.len() as u64 + 1) * pack::HEADER_BYTES as u64;
        self.records.iter().all(is_next)
            && covered == block.size
            && self.range.end - self.range.start == headers + block.frame_len
    }
}

impl PackRewrite<'_> {
    /// Whether the copy would differ from the pack.
    pub(super) fn is_needed(&self) -> Result<bool> {
        let mut kept_bytes = 0;
        let len = self.for_each_group(&mut |group| {
            if self.stays_as_it_is(&group) {
                kept_bytes += group.range.end - group.range.start;
            }
            Ok(())
        })?;
        Ok(kept_bytes != len)
    }

    /// Writes the copy to the empty file `new`, and syncs it.
    pub(super) fn write_to(&self, new: &OpenFile) -> Result<()> {
        let mut copy = PackCopy { old: self.old, new, written: 0, uncopied: 0..0 };
        let (mut reader, mut writer) = (PackReader::default(), PackWriter::default());
        self.for_each_group(&mut |group| {
            if self.stays_as_it_is(&group) {
                return copy.keep(group.range);
            }
            let cannot_compress = |cause| Error::io("compress", &new.path, cause);
            for (record, at) in group.records.iter().filter(|(record, _)| self.stays(record)) {
                let mut bytes = Vec::new();
                match reader.unpack(self.old, record, *at, &mut bytes)? {
                    true => writer.add(*record, &bytes).map_err(cannot_compress)?,
                    // It goes on showing as corrupt, and keeps the salt by which it can be mended.
                    false => writer.add_header(*record),
                }
            }
            copy.write(&writer.finish().map_err(cannot_compress)?.bytes)
        })?;
        copy.write(&[])?;
        new.sync()
    }

    /// Whether a record is a tombstone, a link to a copy, or that of an item that is not erased.
    fn stays(&self, record: &PackRecord) -> bool {
        let outlasts_item = record.kind == RecordKind::Erased || record.linked_copy().is_some();
        outlasts_item || !self.erased.contains_key(&record.id)
    }

    fn stays_as_it_is(&self, group: &Group) -> bool {
        group.is_whole() && group.records.iter().all(|(record, _)| self.stays(record))
    }

    /// Passes on each group of the old pack in turn. Returns the pack's length.
    fn for_each_group(&self, each: &mut dyn FnMut(Group) -> Result<()>) -> Result<u64> {
        let mut open: Option<Group> = None;
        let end = pack::walk_headers(self.old, 0, &mut |header, offset| {
            let (at, range) = (Location::new(0, offset), offset..offset + header.record_len());
            let next = match header {
                Header::Block(block) => Group { range, block: Some(block), records: Vec::new() },
                Header::Item(record) => {
                    let block_offset = record.block_location(at).map(Location::offset);
                    let is_its_block = |group: &&mut Group| {
                        group.block.is_some() && Some(group.range.start) == block_offset
                    };
                    if let Some(group) = open.as_mut().filter(is_its_block) {
                        group.range.end = range.end;
                        group.records.push((record, at));
                        return Ok(());
                    }
                    Group { range, block: None, records: vec![(record, at)] }
                }
            };
            open.replace(next).map_or(Ok(()), &mut *each)
        })?;
        open.map_or(Ok(()), each)?;
        Ok(end.len)
    }
}

/// The new pack, as it is written. Stretches of the old one that adjoin are copied as one.
struct PackCopy<'a> {
    old: &'a OpenFile,
    new: &'a OpenFile,
    written: u64,
    /// The stretch of the old pack that comes next.
    uncopied: Range<u64>,
}

impl PackCopy<'_> {
    fn keep(&mut self, range: Range<u64>) -> Result<()> {
        if range.start != self.uncopied.end {
            self.write(&[])?;
            self.uncopied.start = range.start;
        }
        self.uncopied.end = range.end;
        Ok(())
    }

    /// Writes what has been kept so far, and then `bytes`.
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Range { start, end } = self.uncopied;
        self.old
            .blocks(start, end, |at, part| self.new.write_at(self.written + at - start, part))?;
        self.written += end - start;
        self.uncopied = end..end;
        if !bytes.is_empty() {
            self.new.write_at(self.written, bytes)?;
            self.written += bytes.len() as u64;
        }
        Ok(())
    }
}
