//! LEGACY: an operation calls `export::write_file_atomically` instead.

use std::io::Write;
use std::path::Path;

use super::meter::reading;
use crate::error::Result;
use crate::export::write_file_atomically;
use crate::store::Store;

// LEGACY
pub(super) fn write_whole(
    store: &Store,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    reading("exporting", None, || write_file_atomically(store, path, fill))
}
