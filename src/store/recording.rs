//! Tells what became of the recorder of a run that has no `run_finished`.
//!
//! A recorder holds a lock on a file in `local/`, and removes the file when the run ends or when it
//! can record no more. So a file that nobody has locked was left by a recorder that was killed, and
//! had recorded all until then. Removing a file works on a full disk, where writing one would not.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use super::root::Store;
use crate::error::{Error, Result};
use crate::event::Digest;

/// Says that a run is being recorded, until it is dropped.
pub(crate) struct RecordingMark {
    path: PathBuf,
    _locked: File,
}

/// What became of a run's recorder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecorderState {
    Running,
    Killed,
    /// It ended, or failed, or ran in another store.
    Unknown,
}

impl Store {
    fn recording_path(&self, run_id: &str) -> Result<PathBuf> {
        Ok(self.local_marker_path(&Digest::of(run_id.as_bytes()).0)?.with_extension("recording"))
    }

    /// Marks a run. Call it before the run's first event, or a kill could leave that unmarked.
    pub(crate) fn mark_recording(&self, run_id: &str) -> Result<RecordingMark> {
        let path = self.recording_path(run_id)?;
        self.files.create_dir(&self.root.join("local"))?;
        let locked = File::create(&path).and_then(|file| file.lock().map(|()| file));
        let locked = locked.map_err(|cause| Error::io("lock", &path, cause))?;
        Ok(RecordingMark { path, _locked: locked })
    }

    pub(crate) fn recorder_of(&self, run_id: &str) -> Result<RecorderState> {
        Ok(match File::open(self.recording_path(run_id)?).map(|file| file.try_lock_shared()) {
            Ok(Ok(())) => RecorderState::Killed,
            Ok(Err(TryLockError::WouldBlock)) => RecorderState::Running,
            _ => RecorderState::Unknown,
        })
    }
}

impl Drop for RecordingMark {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
