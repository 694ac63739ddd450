//! What holds only for this copy of the store, in its `local` folder: which runs and repairs were
//! made in it, and where this machine keeps transcripts and other copies of content.
//!
//! Only a local run's code is executed without asking, and only its results are unpickled. The name
//! of the file that marks one depends on the store's [`identity`], so
//! nothing that is restored, pulled or copied counts as local.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::root::Store;
use super::{format, identity};
use crate::error::Result;
use crate::event::{Digest, SessionId};

impl Store {
    /// The file whose existence says that `hash` is local.
    pub(super) fn local_marker_path(&self, hash: &[u8; 32]) -> Result<PathBuf> {
        let here = identity::read(&self.files, &self.root, &self.root.join(format::FILE))?;
        let name = Digest::of(&[hash.as_slice(), &here].concat());
        Ok(self.root.join("local").join(name.to_string()))
    }

    /// Notes that something was made in this store. `hash` is that of a repaired source, or of a
    /// run's last step, which commits to all before it.
    pub(crate) fn mark_local(&self, hash: &[u8; 32]) -> Result<()> {
        self.files.create_dir(&self.root.join("local"))?;
        self.files.create(&self.local_marker_path(hash)?).map(drop)
    }

    /// Whether [`Store::mark_local`] was called for `hash` in this very store.
    pub(crate) fn is_local(&self, hash: &[u8; 32]) -> Result<bool> {
        self.files.exists(&self.local_marker_path(hash)?)
    }

    fn transcript_path_file(&self, session: &SessionId) -> PathBuf {
        self.root.join("local").join(format!("{session}.transcript"))
    }

    /// Notes which file a session was imported from. The path means nothing on another machine, so
    /// it stays out of the log.
    pub(crate) fn remember_transcript(&self, session: &SessionId, transcript: &Path) -> Result<()> {
        let path = std::path::absolute(transcript).unwrap_or_default();
        if self.transcript_of(session).as_ref() == Some(&path) {
            return Ok(());
        }
        self.write_local(&self.transcript_path_file(session), &path.to_string_lossy())
    }

    fn write_local(&self, path: &Path, text: &str) -> Result<()> {
        self.files.create_dir(&self.root.join("local"))?;
        self.files.replace(path, |file| file.write_at(0, text.as_bytes()))
    }

    /// The file that the session was last imported from, on this machine.
    pub(crate) fn transcript_of(&self, session: &SessionId) -> Option<PathBuf> {
        let text = self.files.read_small(&self.transcript_path_file(session), 16 << 10).ok()??;
        String::from_utf8(text).ok().map(PathBuf::from)
    }

    fn copies_path(&self, session: &SessionId) -> PathBuf {
        self.root.join("local").join(format!("{session}.copies"))
    }

    fn noted_copies(&self, session: &SessionId) -> BTreeSet<String> {
        let json = self.files.read_small(&self.copies_path(session), 1 << 20).ok().flatten();
        json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    /// Notes that the session's content is at `path` too, so that an erasure can name it. It does
    /// nothing in a read-only store.
    pub(crate) fn note_copy(&self, session: &SessionId, path: &Path) {
        let mut copies = self.noted_copies(session);
        if copies.insert(std::path::absolute(path).unwrap_or_default().display().to_string()) {
            let json = serde_json::json!(copies).to_string();
            if let Err(error) = self.write_local(&self.copies_path(session), &json) {
                tracing::debug!(%session, %error, "cannot note a copy");
            }
        }
    }

    /// Forgets where the session's transcript and copies are.
    pub(super) fn forget_local_paths(&self, session: &SessionId) -> Result<()> {
        self.files.remove(&self.transcript_path_file(session))?;
        self.files.remove(&self.copies_path(session))
    }

    /// The paths outside the store at which the session's content is known to have been.
    pub(crate) fn copies_of(&self, session: &SessionId) -> impl Iterator<Item = String> {
        let transcript = self.transcript_of(session).map(|path| path.display().to_string());
        let is_outside = |path: &String| {
            std::path::absolute(&self.root).is_ok_and(|root| !Path::new(path).starts_with(root))
        };
        self.noted_copies(session).into_iter().chain(transcript).filter(is_outside)
    }
}
