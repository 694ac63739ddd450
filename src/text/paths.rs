//! The paths in a record. They may be of any system, so they are handled as text.
//!
//! Importers store what [`in_folder`] and [`resolved`] give, and two steps are linked only if their
//! paths are equal. So those two keep their results to the byte, or new steps would not be linked
//! to older ones. Whatever only reads a record compares the [`plain`] forms of its paths.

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
    without_dots(&in_folder(folder.filter(|_| !path.starts_with('~')), path))
}

/// `path` with single forward slashes, and without the parts `.` and `..` where they can be resolved.
pub(crate) fn plain(path: &str) -> String {
    if has_drive(path) {
        return without_dots(&(path[..1].to_ascii_uppercase() + &path[1..].replace('\\', "/")));
    }
    let plain = without_dots(path);
    if plain.is_empty() && path.starts_with('/') { "/".to_owned() } else { plain }
}

/// The plain form of `path`, taken to start from `folder` if that is known and `path` is relative.
pub(crate) fn joined(folder: Option<&str>, path: &str) -> String {
    match folder.filter(|folder| !folder.is_empty() && !is_absolute(path)) {
        Some(folder) => plain(&format!("{folder}/{path}")),
        None => plain(path),
    }
}

/// `path` without its empty parts, `.`, and each `..` that follows a name. The root becomes empty.
fn without_dots(path: &str) -> String {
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

/// Whether `path` starts with the letter of a drive, as on Windows.
pub(crate) fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// Whether `path` starts from the root, a home or a drive.
pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '~']) || has_drive(path)
}

/// The rest of `path` after `folder`, if it is that or lies in it. Both are in their plain form.
pub(crate) fn relative_to<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// What follows the last slash or backslash in `path`, or else all of it.
pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// What stands before the last slash in `path`. Empty if it has none.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_that_importers_store_do_not_change() {
        for (folder, path, unresolved, wanted) in [
            (Some("/p/"), "./a/../b", "/p/a/../b", "/p/b"),
            (Some("/p"), "~/a", "/p/~/a", "~/a"),
            (Some("/p"), "/", "/", ""),
            (Some("/p"), "a:b", "a:b", "a:b"),
            (Some(r"c:\p"), r"a\b", r"c:\p/a\b", r"c:\p/a\b"),
            (None, "../a//b/", "../a//b/", "../a/b"),
        ] {
            assert_eq!(in_folder(folder, path), unresolved);
            assert_eq!(resolved(folder, path), wanted);
        }
    }

    #[test]
    fn two_paths_of_one_file_have_one_plain_form() {
        for (folder, path, wanted) in [
            (Some("/p"), "x/../a//./b", "/p/a/b"),
            (Some("/p"), "..", "/"),
            (Some("/p"), "~/a", "~/a"),
            (Some(r"c:\p"), r"a\b", "C:/p/a/b"),
            (None, "../../a", "../../a"),
        ] {
            assert_eq!(joined(folder, path), wanted);
        }
    }

    #[test]
    fn a_path_is_parted_only_at_a_separator() {
        assert_eq!(relative_to("/", "/a"), Some("a"));
        assert_eq!(relative_to("/try", "/trying/a"), None);
        assert_eq!([last_part(r"C:\p\a"), last_part("/p/a"), last_part("a")], ["a"; 3]);
        assert_eq!([parent("/p/a"), parent("a")], ["/p", ""]);
    }
}
