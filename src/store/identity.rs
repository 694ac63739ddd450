//! What tells a store from every copy of it, so that a copy cannot claim the store's local marks.
//!
//! The identity is the inode and change time of the `format` file, which no copy can set. Raising the
//! format replaces that file. So the identity is first written to a note, whose name depends on the
//! inode and change time of the empty file `local/identity`. A copy does not find that note.

use std::path::{Path, PathBuf};

use super::disk::{Files, Mode, OpenFile};
use crate::error::Result;
use crate::event::Digest;

const ANCHOR: &str = "local/identity";
const SIZE: usize = 24;

/// The identity of the store at `root`, whose `format` file is at `format`.
pub(super) fn read(files: &Files, root: &Path, format: &Path) -> Result<Vec<u8>> {
    // This comes first, since the note is complete before the file is replaced.
    let of_format = version_of(&files.open(format, Mode::Read)?)?;
    let Some(anchor) = files.open_if_present(&root.join(ANCHOR))? else { return Ok(of_format) };
    Ok(files.read_small(&note_path(root, &anchor)?, SIZE)?.unwrap_or(of_format))
}

/// Durably notes the identity, so that it stays the same when the file at `format` is replaced.
pub(super) fn keep(files: &Files, root: &Path, format: &Path) -> Result<()> {
    let identity = read(files, root, format)?;
    files.create_dir_durably(&root.join("local"))?;
    let anchor = files.create(&root.join(ANCHOR))?;
    anchor.sync()?;
    files.replace_durably(&note_path(root, &anchor)?, &identity)
}

fn note_path(root: &Path, anchor: &OpenFile) -> Result<PathBuf> {
    Ok(root.join("local").join(format!("{}.identity", Digest::of(&version_of(anchor)?))))
}

fn version_of(file: &OpenFile) -> Result<Vec<u8>> {
    Ok(bytemuck::bytes_of(&file.stat()?.version).to_vec())
}
