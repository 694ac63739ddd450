//! What each export format implements, and what it writes to.

use std::fmt;
use std::io::Write;

use super::source::ExportSource;
use crate::error::{Error, Result};

/// Writes a session in one format.
pub(super) trait Exporter: Sync {
    /// The name by which a user asks for the format.
    fn name(&self) -> &'static str;

    /// Whether the output is signed, so that the source must have a key.
    fn is_signed(&self) -> bool {
        false
    }

    /// Writes the whole document.
    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()>;
}

/// The output of an export. `write!` and `writeln!` work on it, and fail with an [`Error`].
pub(super) struct ExportWriter<'a>(&'a mut dyn Write);

impl<'a> ExportWriter<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self(out)
    }

    pub(super) fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> Result<()> {
        self.0.write_fmt(text).map_err(Error::output)
    }

    pub(super) fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(Error::output)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.0.flush().map_err(Error::output)
    }

    /// The plain writer, for an encoder that wraps one.
    pub(super) fn stream(&mut self) -> &mut dyn Write {
        self.0
    }
}
