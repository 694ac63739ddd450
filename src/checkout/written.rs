//! Writes files one by one, and keeps account of those that could not be written exactly.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::paths::write_new_file;
use crate::error::Result;
use crate::event::{ContentRef, EventHash};
use crate::store::Content;

/// The reason for leaving out a file whose bytes the log never had.
pub(super) const NOT_STORED: &str = "was not stored";

/// A file's bytes, or why they cannot be had, as in `was erased`.
pub(super) type FileBytes = Result<Vec<u8>, &'static str>;

/// What a checkout wrote, and what it could not.
#[derive(Default)]
pub(crate) struct WrittenFiles {
    /// The files that were written, other than those in `masked`.
    pub(crate) files: Vec<PathBuf>,
    /// The files that were written with a mask in the place of a secret.
    pub(crate) masked: Vec<PathBuf>,
    pub(crate) left_out: Vec<LeftOutFile>,
    /// The written files that may have been changed in ways that were not recorded.
    pub(crate) doubtful: Vec<PathBuf>,
    /// The files to which a kept change could not be applied without a dropped one.
    pub(crate) conflicts: Vec<Conflict>,
    /// The places of the files that were removed, or that are left out.
    pub(crate) unwritten: Vec<PathBuf>,
    /// Those of them that were there, and are of a kind that the hooks do not keep.
    pub(crate) skipped: Vec<PathBuf>,
    /// Whether there may have been files of which the log knows nothing.
    pub(crate) is_partial: bool,
}

/// A kept step's change that is not in the checkout, since it overlaps one that is not there either.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Conflict {
    /// The file's name in the log.
    pub(crate) path: String,
    /// The step whose change was not applied.
    pub(crate) step: EventHash,
}

/// A file that could not be written.
#[derive(Serialize, JsonSchema)]
pub(crate) struct LeftOutFile {
    /// Its name in the log.
    pub(crate) path: String,
    /// Why, in words that follow its name, such as `was erased`.
    pub(crate) reason: &'static str,
}

impl WrittenFiles {
    /// Writes the file that the log calls `name` to `path`, or notes why not. Returns whether it did.
    pub(super) fn write(
        &mut self,
        path: &Path,
        name: &str,
        bytes: FileBytes,
        is_masked: bool,
    ) -> Result<bool> {
        let is_taken = path.exists() || path.ancestors().any(Path::is_file);
        let reason = match bytes {
            Err(reason) => reason,
            Ok(_) if is_taken => "would take the place of another",
            Ok(bytes) => {
                write_new_file(path, &bytes)?;
                let list = if is_masked { &mut self.masked } else { &mut self.files };
                list.push(path.to_owned());
                return Ok(true);
            }
        };
        self.left_out.push(LeftOutFile { path: name.to_owned(), reason });
        Ok(false)
    }
}

/// The bytes of `item` as they are stored, even if a secret was masked in them.
pub(super) fn stored_bytes(content: &mut Content, item: ContentRef) -> Result<FileBytes> {
    content.exact(&ContentRef { masked: false, ..item })
}
