//! Which runs and repairs were made in this very store, as against restored, pulled or copied into it,
//! and where this machine keeps the transcripts and other copies.
//!
//! Only a local run's code is executed without asking, and only its results are unpickled. A mark
//! is named after the `format` file's place on disk, so a copy of the store has none that hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::disk::Mode;
use super::root::Store;
use crate::error::Result;
use crate::event::{Digest, SessionId};

impl Store {
    pub(super) fn local_mark(&self, hash: &[u8; 32]) -> Result<PathBuf> {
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

    fn transcript_note(&self, session: &SessionId) -> PathBuf {
        self.root.join("local").join(format!("{session}.transcript"))
    }

    /// The path means nothing on another machine, so it stays out of the log.
    pub(crate) fn remember_transcript(&self, session: &SessionId, transcript: &Path) -> Result<()> {
        let path = std::path::absolute(transcript).unwrap_or_default();
        if self.transcript_of(session).as_ref() == Some(&path) {
            return Ok(());
        }
        self.files.create_dir(&self.root.join("local"))?;
        let text = path.to_string_lossy();
        self.files.replace(&self.transcript_note(session), |file| file.write_at(0, text.as_bytes()))
    }

    pub(crate) fn transcript_of(&self, session: &SessionId) -> Option<PathBuf> {
        let text = self.files.read_small(&self.transcript_note(session), 16 << 10).ok()??;
        String::from_utf8(text).ok().map(PathBuf::from)
    }

    fn copies_note(&self, session: &SessionId) -> PathBuf {
        self.root.join("local").join(format!("{session}.copies"))
    }

    fn noted_copies(&self, session: &SessionId) -> BTreeSet<String> {
        let json = self.files.read_small(&self.copies_note(session), 1 << 20).ok().flatten();
        json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }

    /// Notes that the session's content is at `path` too, for an erasure to name. A read-only store cannot.
    pub(crate) fn note_copy(&self, session: &SessionId, path: &Path) {
        let mut copies = self.noted_copies(session);
        if copies.insert(std::path::absolute(path).unwrap_or_default().display().to_string()) {
            let json = serde_json::json!(copies).to_string();
            let write = |()| {
                self.files
                    .replace(&self.copies_note(session), |file| file.write_at(0, json.as_bytes()))
            };
            let _ = self.files.create_dir(&self.root.join("local")).and_then(write);
        }
    }

    pub(crate) fn copies_of(&self, session: &SessionId) -> impl Iterator<Item = String> {
        let transcript = self.transcript_of(session).map(|path| path.display().to_string());
        let is_outside = |path: &String| {
            std::path::absolute(&self.root).is_ok_and(|root| !Path::new(path).starts_with(root))
        };
        self.noted_copies(session).into_iter().chain(transcript).filter(is_outside)
    }
}
