//! The files that a step names, and what each one held.

use serde::{Deserialize, Serialize};

use super::envelope::{ContentRef, Event};
use super::json::Json;

/// What the log knows of a file at one moment.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum FileState {
    /// It held this item of content.
    Recorded(ContentRef),
    /// It was there, but the log does not hold its bytes.
    Unrecorded,
    /// It did not exist.
    Absent,
}

/// A file that a step read or wrote.
#[derive(Clone)]
pub(crate) struct FileAccess {
    pub(crate) path: String,
    /// The file as the step left it if it wrote it, and otherwise as the step found it.
    pub(crate) state: FileState,
    pub(crate) is_write: bool,
}

/// Each file that `event` names by a plain path: its reads, then its databases, then its writes.
pub(crate) fn file_accesses(event: Event<'_>) -> Vec<FileAccess> {
    let content: foldhash::HashMap<_, _> = event.content().collect();
    let mut files = Vec::new();
    for field in ["reads", "databases", "writes"] {
        for entry in event.data().get(field).into_iter().flat_map(Json::items) {
            let Some(path) = entry.as_str().or_else(|| entry.get_str("path")) else { continue };
            let is_set = |name| entry.get(name).is_some_and(Json::is_true);
            let state = match entry.get_str("content").and_then(|name| content.get(&name)) {
                Some(item) => FileState::Recorded(*item),
                None if is_set("absent") => FileState::Absent,
                None => FileState::Unrecorded,
            };
            let is_write = field == "writes" || is_set("written");
            files.push(FileAccess { path: path.into(), state, is_write });
        }
    }
    files
}
