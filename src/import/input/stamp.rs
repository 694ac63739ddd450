//! Tells whether a file has changed, without opening it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;

/// What changes whenever a file is written.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::import) struct Stamp {
    pub(in crate::import) size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// `None` unless `path` leads to a regular file.
    pub(in crate::import) fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        // An earlier time cannot be saved.
        let modified = metadata.modified().ok().filter(|time| *time >= SystemTime::UNIX_EPOCH);
        Some(Self { size: metadata.len(), modified })
    }

    /// When the file was written, to the millisecond.
    pub(in crate::import) fn written_at(self) -> Option<Timestamp> {
        let since_epoch = self.modified?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Timestamp::from_millis(since_epoch.as_millis().try_into().ok()?)
    }

    /// How long before `time` the file was written. `None` if that is not known, or it was later.
    pub(in crate::import) fn age_at(self, time: Timestamp) -> Option<Duration> {
        let since_epoch = Duration::from_millis(time.millis().try_into().ok()?);
        since_epoch.checked_sub(self.modified?.duration_since(SystemTime::UNIX_EPOCH).ok()?)
    }
}
