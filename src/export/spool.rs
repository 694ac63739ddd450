//! A list of JSON that has to wait for its place in a document, in a file with no name.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use crate::error::{Error, Result};

pub(super) struct Spool {
    file: BufWriter<File>,
    pub(super) count: u64,
}

pub(super) fn failed(cause: io::Error) -> Error {
    Error::io("write in", &std::env::temp_dir(), cause)
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile().map_err(failed)?), count: 0 })
    }

    /// Commas go between the items.
    pub(super) fn push(&mut self, item: impl Display) -> Result<()> {
        self.count += 1;
        write!(self.file, "{}\n{item}", if self.count > 1 { "," } else { "" }).map_err(failed)
    }

    /// At its start.
    pub(super) fn into_file(self) -> Result<File> {
        let mut file = self.file.into_inner().map_err(|error| failed(error.into_error()))?;
        file.rewind().map_err(failed).map(|()| file)
    }
}
