//! The files that a step names, and what each one held.

use super::envelope::{ContentRef, Event};
use super::json::Json;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Known {
    As(ContentRef),
    /// It was there, but the log does not hold its bytes.
    Unrecorded,
    Absent,
}

/// Each file that a step names, what it held, and whether the step left it so.
pub(crate) fn files_of(event: Event<'_>) -> Vec<(String, Known, bool)> {
    let content: foldhash::HashMap<_, _> = event.content().collect();
    let mut files = Vec::new();
    for field in ["reads", "databases", "writes"] {
        for entry in event.data().get(field).into_iter().flat_map(Json::items) {
            let Some(path) = entry.as_str().or_else(|| entry.get_str("path")) else { continue };
            let is_set = |name| entry.get(name).is_some_and(Json::is_true);
            let known = match entry.get_str("content").and_then(|name| content.get(&name)) {
                Some(item) => Known::As(*item),
                None if is_set("absent") => Known::Absent,
                None => Known::Unrecorded,
            };
            files.push((path.into(), known, field == "writes" || is_set("written")));
        }
    }
    files
}
