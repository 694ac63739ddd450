//! The paths that a transcript names. They may be of any system, so they are handled as text.

/// `path` as an absolute path, if it is relative and `folder` is known.
pub(crate) fn in_folder(folder: Option<&str>, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    match folder {
        Some(folder) if !is_absolute => {
            format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
        }
        _ => path.to_owned(),
    }
}

/// Like [`in_folder`], without the parts `.` and `..`, so that two names of one file are equal.
pub(crate) fn resolved(folder: Option<&str>, path: &str) -> String {
    let path = in_folder(folder.filter(|_| !path.starts_with('~')), path);
    let mut parts = Vec::new();
    for (index, part) in path.split('/').enumerate() {
        match part {
            "." => {}
            "" if index > 0 => {}
            ".." if parts.last().is_some_and(|last| !["", ".."].contains(last)) => {
                parts.truncate(parts.len() - 1)
            }
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
