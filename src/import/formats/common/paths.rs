//! The paths that a transcript names. They may be of any system, so they are handled as text.

/// `path` as an absolute path, if it is relative and `folder` is known.
pub(in crate::import::formats) fn in_folder(folder: Option<&str>, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    match folder {
        Some(folder) if !is_absolute => {
            format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
        }
        _ => path.to_owned(),
    }
}
