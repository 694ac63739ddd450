//! Keeps track of temporary files and folders outside the store that hold its content.
//!
//! A command that is killed leaves them behind. Its note stays too, so an erasure can find them.

use std::path::{Path, PathBuf};

use super::disk::{Files, parent_of};
use super::root::Store;
use crate::error::Result;
use crate::event::Digest;

const NOTE_EXTENSION: &str = "temporary";
/// Only a file with this extension is ever removed.
const FILE_EXTENSION: &str = "tmp";
const MAX_PATH_BYTES: usize = 16 << 10;

/// The note that a temporary copy exists. Dropping it removes the note, unless a file is left.
pub(crate) struct TemporaryCopyNote {
    files: Files,
    noted: NotedCopy,
}

impl Drop for TemporaryCopyNote {
    fn drop(&mut self) {
        if !self.noted.is_half_written_file() || self.noted.is_gone_for_good(&self.files) {
            let _ = self.files.remove(&self.noted.note);
        }
    }
}

/// A copy that is in use, or that a command left behind.
struct NotedCopy {
    note: PathBuf,
    copy: PathBuf,
}

impl NotedCopy {
    fn is_half_written_file(&self) -> bool {
        self.copy.extension().is_some_and(|extension| extension == FILE_EXTENSION)
    }

    /// Whether the copy is not there, and no crash can bring it back.
    fn is_gone_for_good(&self, files: &Files) -> bool {
        matches!(files.exists(&self.copy), Ok(false))
            && files.sync_dir(parent_of(&self.copy)).is_ok()
    }
}

impl Store {
    /// Durably notes that content is about to be written at `copy`. `None` in a read-only store.
    pub(crate) fn note_temporary_copy(&self, copy: &Path) -> Option<TemporaryCopyNote> {
        let copy = std::path::absolute(copy).ok()?;
        let text = copy.as_os_str().as_encoded_bytes();
        let written = self.note_path(text).and_then(|path| {
            self.files.create_dir_durably(&self.root.join("local"))?;
            self.files.replace_durably(&path, text).map(|()| path)
        });
        let path =
            written.inspect_err(|error| tracing::debug!(%error, "cannot note a copy")).ok()?;
        Some(TemporaryCopyNote { files: self.files.clone(), noted: NotedCopy { note: path, copy } })
    }

    /// The note for a path. Its name holds only in this very store, so a store that came from
    /// someone else cannot have files removed.
    fn note_path(&self, copy: &[u8]) -> Result<PathBuf> {
        Ok(self.local_marker_path(&Digest::of(copy).0)?.with_extension(NOTE_EXTENSION))
    }

    fn noted_temporary_copies(&self) -> Result<Vec<NotedCopy>> {
        let folder = self.root.join("local");
        let mut noted = Vec::new();
        for name in self.files.list(&folder)?.iter().filter(|name| name.ends_with(NOTE_EXTENSION)) {
            let note = folder.join(name);
            let text = self.files.read_small(&note, MAX_PATH_BYTES)?.unwrap_or_default();
            if self.note_path(&text)? == note {
                noted
                    .push(NotedCopy { note, copy: String::from_utf8_lossy(&text).as_ref().into() });
            }
        }
        Ok(noted)
    }

    /// Removes each half-written archive and export. A command that is still writing one then fails.
    pub(crate) fn remove_half_written_copies(&self) -> Result<()> {
        for noted in
            self.noted_temporary_copies()?.iter().filter(|noted| noted.is_half_written_file())
        {
            if self.files.exists(&noted.copy)? {
                self.files.remove(&noted.copy)?;
                self.files.sync_dir(parent_of(&noted.copy))?;
            }
            if noted.is_gone_for_good(&self.files) {
                self.files.remove(&noted.note)?;
            }
        }
        Ok(())
    }

    /// Removes the note of each temporary folder whose path `is_unwanted`. The folder stays.
    pub(crate) fn forget_temporary_folders(
        &self,
        is_unwanted: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut noted = self.noted_temporary_copies()?;
        noted.retain(|it| !it.is_half_written_file() && is_unwanted(&it.copy.to_string_lossy()));
        noted.iter().try_for_each(|noted| self.files.remove(&noted.note))
    }

    /// The folders in which recorded files were put back for a run, and that are still there.
    pub(crate) fn temporary_folders(&self) -> Result<Vec<String>> {
        let mut noted = self.noted_temporary_copies()?;
        noted.retain(|noted| !noted.is_half_written_file() && noted.copy.is_dir());
        Ok(noted.iter().map(|noted| noted.copy.display().to_string()).collect())
    }
}
