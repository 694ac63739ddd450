//! The paths in a record. They may be of any system, so they are handled as text.

/// Starts the name that stands for a working folder which a session did not record.
const UNKNOWN_FOLDER: char = '?';

/// `path` with forward slashes and without the parts `.` and `..`. A relative one starts in `folder`.
pub(super) fn normalised(folder: Option<&str>, path: &str) -> String {
    let whole = match folder {
        Some(folder) if !is_absolute(path) => format!("{folder}/{path}"),
        _ => path.to_owned(),
    };
    let mut parts = Vec::new();
    for (index, part) in whole.split(['/', '\\']).enumerate() {
        match part {
            "." => {}
            "" if index > 0 => {}
            ".." if parts.last().is_some_and(|last| !["", ".."].contains(last)) => {
                parts.pop();
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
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

pub(super) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\']) || path.get(1..2) == Some(":")
}

/// The folder from which `path` is `name`, if it ends so.
pub(super) fn folder_above<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    path.strip_suffix(name)?.strip_suffix('/')
}

/// The rest of `path` below `folder`, if it lies there.
pub(super) fn path_below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
