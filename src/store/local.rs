//! Which runs and repairs were made in this very store, as against restored, pulled or copied into it.
//!
//! Only a local run's code is executed without asking, and only its results are unpickled. A mark
//! is named after the `format` file's place on disk, so a copy of the store has none that hold.

use std::path::PathBuf;

use super::Store;
use super::disk::Mode;
use crate::error::Result;
use crate::event::Digest;

impl Store {
    fn local_mark(&self, hash: &[u8; 32]) -> Result<PathBuf> {
        let here = self.files.open(&self.root.join("format"), Mode::Read)?.stat()?.version;
        let name = Digest::of(&[hash, bytemuck::bytes_of(&here)].concat());
        Ok(self.root.join("local").join(name.to_string()))
    }

    /// `hash` is that of a repaired source, or of a run's last step, which commits to all before it.
    pub(crate) fn mark_local(&self, hash: &[u8; 32]) -> Result<()> {
        self.files.create_dir(&self.root.join("local"))?;
        self.files.create(&self.local_mark(hash)?).map(drop)
    }

    pub(crate) fn is_local(&self, hash: &[u8; 32]) -> Result<bool> {
        self.files.exists(&self.local_mark(hash)?)
    }
}
