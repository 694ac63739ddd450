//! The `format` file, which says what a version of agentlog must know to use a store.
//!
//! A store stays in format 1 until it needs more, so that older versions can use it for as long as possible.

use std::path::Path;

use super::disk::Files;
use super::identity;
use crate::error::{Error, Result, excerpt};

pub(super) const FILE: &str = "format";
/// The format of a new store.
pub(super) const FIRST: &str = "1";
/// Format 1, and blocks in the packs. An older version would take a block for damage, and drop it in an erasure.
const WITH_BLOCKS: &str = "2";

/// The format of the store at `root`; `None` if there is no store yet.
fn read(files: &Files, root: &Path) -> Result<Option<String>> {
    let text = files.read_small(&root.join(FILE), 64)?;
    Ok(text.map(|text| String::from_utf8_lossy(&text).trim().to_owned()))
}

/// Refuses a store in a format that this version does not know.
pub(super) fn require_readable(files: &Files, root: &Path) -> Result<()> {
    check(root, read(files, root)?.as_deref())
}

fn check(root: &Path, format: Option<&str>) -> Result<()> {
    match format {
        None | Some(FIRST | WITH_BLOCKS) => Ok(()),
        Some(other) => Err(Error::refused(format!(
            "the store at {} has format `{}`, and this version reads formats {FIRST} and {WITH_BLOCKS}",
            root.display(),
            excerpt(other)
        ))
        .hint("upgrade agentlog")),
    }
}

/// Durably raises the format to one that has blocks. It must come before the first block is written.
pub(super) fn allow_blocks(files: &Files, root: &Path) -> Result<()> {
    match read(files, root)?.as_deref() {
        Some(FIRST) => {
            identity::keep(files, root, &root.join(FILE))?;
            files.replace_durably(&root.join(FILE), WITH_BLOCKS.as_bytes())
        }
        other => check(root, other),
    }
}
