//! Keeps an erasure's copies in a file of their own until the erasure has begun.
//!
//! A copy can be made only from the text, which is never written down. So every copy is durable
//! before anything is erased. If the erasure does not begin, the file goes and the packs are as they were.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use super::catalog::Content;
use super::pack::{self, Location, PackRecord, RecordKind};
use super::pack_reader::PackReader;
use super::pack_writer::PackWriter;
use crate::error::{Error, Result};
use crate::event::{ContentId, ContentRef, Digest, Salt};
use crate::store::disk::OpenFile;
use crate::store::system::random_bytes;

/// How many bytes of copies are gathered before they are written.
const BATCH_BYTES: usize = 16 << 20;

/// A file of copies that is being written, in the form of a pack.
pub(crate) struct StagedCopies {
    file: OpenFile,
    written: u64,
    unwritten: PackWriter,
}

impl StagedCopies {
    pub(in crate::store) fn new(file: OpenFile) -> Self {
        Self { file, written: 0, unwritten: PackWriter::default() }
    }

    /// Adds a copy, under an id of its own.
    pub(crate) fn add(&mut self, bytes: &[u8]) -> Result<ContentRef> {
        let record = PackRecord {
            kind: RecordKind::Bytes,
            ..PackRecord::of(Salt(random_bytes()?), Digest::of(bytes), bytes.len() as u64)
        };
        // With no blocks, a store in format 1 stays so if the erasure does not begin.
        let added = self.unwritten.add_with_own_frame(record, bytes);
        added.map_err(|cause| self.cannot_compress(cause))?;
        if self.unwritten.len() > BATCH_BYTES {
            self.write()?;
        }
        Ok(ContentRef { id: record.id, size: record.size, masked: false })
    }

    /// Writes and syncs all that was added. The file's folder is synced when the erasure begins.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.write()?;
        self.file.sync()
    }

    fn write(&mut self) -> Result<()> {
        let bytes = self.unwritten.finish().map_err(|cause| self.cannot_compress(cause))?.bytes;
        self.file.write_at(self.written, &bytes)?;
        self.written += bytes.len() as u64;
        Ok(())
    }

    fn cannot_compress(&self, cause: io::Error) -> Error {
        Error::io("compress", &self.file.path, cause)
    }
}

impl Content {
    /// Durably stores the `wanted` copies in the file at `path`, if there is one. It can be done twice.
    pub(in crate::store) fn add_staged(
        &mut self,
        path: &Path,
        wanted: &BTreeSet<ContentId>,
    ) -> Result<()> {
        let Some(file) = self.files.open_if_present(path)? else { return Ok(()) };
        let mut records = Vec::new();
        pack::walk(&file, 0, |record, offset| {
            records
                .extend(wanted.contains(&record.id).then_some((record, Location::new(0, offset))));
            Ok(())
        })?;
        let (mut reader, mut batch) = (PackReader::default(), self.batch());
        for (record, at) in records {
            let mut bytes = Vec::new();
            if record.is_genuine() && reader.unpack(&file, &record, at, &mut bytes)? {
                batch.put(record, Some(&bytes))?;
            }
            if batch.pending_bytes() > BATCH_BYTES {
                batch.commit()?;
                batch = self.batch();
            }
        }
        batch.commit()
    }
}
