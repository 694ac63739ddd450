//! Replaces or removes one file.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::error::{Error, Result};

/// Makes `path` hold `bytes`, or with `None`, removes it.
///
/// A file that is there is replaced whole or not at all, and keeps its permissions.
pub(in crate::review) fn replace_file(path: &Path, bytes: Option<&[u8]>) -> Result<()> {
    let replaced = match bytes {
        Some(bytes) => write(path, bytes),
        None if path.is_file() => fs::remove_file(path),
        None => Ok(()),
    };
    replaced.map_err(|cause| Error::io("write", path, cause))
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    if !path.exists() {
        fs::create_dir_all(folder)?;
        return fs::write(path, bytes);
    }
    let mut staged = tempfile::NamedTempFile::new_in(folder)?;
    staged.write_all(bytes)?;
    staged.as_file().set_permissions(path.metadata()?.permissions())?;
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    Ok(())
}
