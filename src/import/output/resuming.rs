//! How a reader goes on from where the last hook stopped, and leaves its state for the next.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::progress::Remembered;
use super::sink::SessionSink;
use crate::error::{Error, Result};
use crate::import::input::transcript::TranscriptReader;

impl SessionSink<'_> {
    /// Opens what has not been read of a file: all of it, unless this goes on from an earlier hook.
    pub(in crate::import) fn open(&mut self, path: &Path) -> Result<TranscriptReader> {
        match &mut self.progress {
            Some(progress) => progress.bookmarks.open(path),
            None => TranscriptReader::open(path),
        }
    }

    /// Whether this import goes on from an earlier hook's.
    pub(in crate::import) fn is_resumed(&self) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.ledger.is_some())
    }

    /// Whether this hook or an earlier one has opened the file.
    pub(in crate::import) fn has_opened(&self, path: &Path) -> bool {
        self.progress.as_ref().is_some_and(|progress| progress.bookmarks.has(path))
    }

    /// The state that the reader left at the last hook, or else that of a reader at the start.
    pub(in crate::import) fn take_reader_state<S: DeserializeOwned + Default>(
        &mut self,
    ) -> Result<S> {
        match self.progress.as_mut().and_then(|progress| progress.reader.take()) {
            Some(json) => serde_json::from_str(json.get()).map_err(|_| self.start_again()),
            None => Ok(S::default()),
        }
    }

    /// Whether a later hook could use the reader's state.
    pub(in crate::import) fn wants_reader_state(&self) -> bool {
        self.progress.is_some()
    }

    /// Keeps the reader's `state` for the next hook.
    pub(in crate::import) fn leave_reader_state(
        &mut self,
        state: &impl Serialize,
        remembered: Remembered,
    ) {
        let keys = remembered.keys.iter().map(|key| self.stored_key(key)).collect();
        if let Some(progress) = &mut self.progress {
            progress.reader = serde_json::value::to_raw_value(state).ok();
            progress.remembered = Remembered { keys, ..remembered };
        }
    }

    /// Fails if the record with this id is one that the reader has forgotten.
    pub(in crate::import) fn require_remembered(&self, id: &str) -> Result<()> {
        self.ledger().require_remembered(id);
        self.require_enough_remembered()
    }

    /// Fails if anything has been looked up that was forgotten, since the answer was wrong.
    pub(super) fn require_enough_remembered(&self) -> Result<()> {
        if self.ledger().is_too_short.get() { Err(self.start_again()) } else { Ok(()) }
    }

    /// The error that ends this import, so that the transcript is read from its start.
    pub(in crate::import) fn start_again(&self) -> Error {
        self.ledger().is_too_short.set(true);
        Error::refused("the transcript has to be read from its start")
    }
}
