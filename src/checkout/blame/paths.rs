//! The names under which the files in a record are looked up.

use crate::text::paths::{is_absolute, joined};

/// Starts the name that stands for a working folder which a session did not record.
const UNKNOWN_FOLDER: char = '?';

/// The plain form of `path`. A relative one starts in `folder`.
///
/// Every backslash is taken for a slash, since a relative path does not show what system it is of.
pub(super) fn normalised(folder: Option<&str>, path: &str) -> String {
    let with_slashes = |path: &str| path.replace('\\', "/");
    joined(folder.map(with_slashes).as_deref(), &with_slashes(path))
}

/// `path`, which a session recorded. If it is relative, it is put in a folder of that session's own.
pub(super) fn placed(session: usize, path: String) -> String {
    if is_absolute(&path) { path } else { format!("{UNKNOWN_FOLDER}{session}/{path}") }
}

/// The path that was [`placed`].
pub(super) fn as_recorded(path: &str) -> &str {
    let in_unknown_folder = path.strip_prefix(UNKNOWN_FOLDER).and_then(|rest| rest.split_once('/'));
    in_unknown_folder.map_or(path, |(_, recorded)| recorded)
}

/// A folder of a [`placed`] path, in words for people.
pub(super) fn folder_in_words(folder: &str) -> &str {
    if folder.starts_with(UNKNOWN_FOLDER) { "one that was not recorded" } else { folder }
}

/// The folder from which `path` is `name`, if it ends so.
pub(super) fn folder_above<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    path.strip_suffix(name)?.strip_suffix('/')
}
