//! Keeps the records of a cut transcript in a file with no name, since they can run to gigabytes.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

/// Records in order, each with a `T` that stays in memory.
pub(super) struct RecordSpool<T> {
    file: BufWriter<File>,
    written: u64,
    /// Taking a record out of this list removes it.
    pub(super) records: Vec<SpooledRecord<T>>,
}

/// Where one record is in a [`RecordSpool`].
pub(super) struct SpooledRecord<T> {
    offset: u64,
    len: usize,
    pub(super) note: T,
}

impl<T> RecordSpool<T> {
    pub(super) fn new() -> io::Result<Self> {
        let file = BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
        Ok(Self { file, written: 0, records: Vec::new() })
    }

    pub(super) fn push(&mut self, record: &str, note: T) -> io::Result<()> {
        self.file.write_all(record.as_bytes())?;
        self.records.push(SpooledRecord { offset: self.written, len: record.len(), note });
        self.written += record.len() as u64;
        Ok(())
    }

    /// Ends the writing. It must come before [`RecordSpool::for_each`].
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    /// Gives `take` the text of each record.
    pub(super) fn for_each(&self, mut take: impl FnMut(&str) -> io::Result<()>) -> io::Result<()> {
        let mut file = BufReader::with_capacity(256 << 10, self.file.get_ref());
        file.rewind()?;
        let (mut position, mut text) = (0, String::new());
        for record in &self.records {
            file.seek_relative((record.offset - position).cast_signed())?;
            text.clear();
            file.by_ref().take(record.len as u64).read_to_string(&mut text)?;
            position = record.offset + record.len as u64;
            take(&text)?;
        }
        Ok(())
    }
}
