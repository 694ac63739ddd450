//! A list of JSON values that waits in a temporary file until its place in a document is reached.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use crate::error::{Error, Result};

/// A list that is being written. Its file has no name, and is gone once it is closed.
pub(super) struct Spool {
    file: BufWriter<File>,
    count: u64,
}

/// A list that is complete, and can be read any number of times.
pub(super) struct FinishedSpool(File);

impl Spool {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(cannot_write)?), count: 0 })
    }

    /// How many items it has.
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Adds an item on a new line, after a comma unless it is the first.
    pub(super) fn push(&mut self, item: impl Display) -> Result<()> {
        let separator = if self.count == 0 { "" } else { "," };
        self.count += 1;
        write!(self.file, "{separator}\n{item}").map_err(cannot_write)
    }

    pub(super) fn finish(self) -> Result<FinishedSpool> {
        let file = self.file.into_inner().map_err(|failure| cannot_write(failure.into_error()))?;
        Ok(FinishedSpool(file))
    }
}

impl FinishedSpool {
    /// Its length in bytes.
    pub(super) fn size(&self) -> Result<u64> {
        Ok(self.0.metadata().map_err(cannot_read)?.len())
    }

    /// Gives `take` all its bytes, from the start, a block at a time.
    pub(super) fn for_each_block(&self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut file = BufReader::with_capacity(64 << 10, &self.0);
        file.rewind().map_err(cannot_read)?;
        loop {
            let length = match file.fill_buf() {
                Ok([]) => return Ok(()),
                Ok(block) => take(block).map(|()| block.len())?,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => 0,
                Err(cause) => return Err(cannot_read(cause)),
            };
            file.consume(length);
        }
    }
}

fn cannot_write(cause: io::Error) -> Error {
    Error::io("write in", &std::env::temp_dir(), cause)
}

/// The error for a spool that cannot be read back.
pub(super) fn cannot_read(cause: io::Error) -> Error {
    Error::io("read a temporary file in", &std::env::temp_dir(), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_read_is_not_reported_as_a_failed_write() {
        let folder = tempfile::tempdir().unwrap();
        let mut write_only = File::create(folder.path().join("spool")).unwrap();
        write_only.write_all(b"1").unwrap();
        let error = FinishedSpool(write_only).for_each_block(&mut |_| Ok(())).unwrap_err();
        assert!(error.to_string().starts_with("cannot read a temporary file in"), "{error}");
    }
}
