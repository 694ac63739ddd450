//! Gives each file one name. The paths of a log may be of any system, so they are handled as text.

/// Turns the paths of a log into the names of files.
#[derive(Clone, Default)]
pub(super) struct PathNames {
    /// The checkouts in which forks went on.
    pub(super) copies: Vec<FolderCopy>,
}

/// A folder that stands for another.
#[derive(Clone)]
pub(super) struct FolderCopy {
    pub(super) copy: String,
    pub(super) original: String,
}

impl PathNames {
    /// `path` in its plain form, and in the original folder if it lies in a copy.
    pub(super) fn canonical(&self, path: &str) -> String {
        let path = plain(path);
        let in_original =
            |it: &FolderCopy| Some(joined(&it.original, relative_to(&it.copy, &path)?));
        self.copies.iter().rev().find_map(in_original).unwrap_or(path)
    }
}

/// Whether `path` starts with the letter of a drive.
pub(super) fn is_of_windows(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

pub(super) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '~']) || is_of_windows(path)
}

/// `path` with single forward slashes, and without the parts `.` and `..` where they can be resolved.
pub(super) fn plain(path: &str) -> String {
    let path = match is_of_windows(path) {
        true => path[..1].to_ascii_uppercase() + &path[1..].replace('\\', "/"),
        false => path.to_owned(),
    };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

/// The plain form of `path`, taken to start from `folder` unless it is absolute.
pub(super) fn joined(folder: &str, path: &str) -> String {
    if is_absolute(path) || folder.is_empty() {
        plain(path)
    } else {
        plain(&format!("{folder}/{path}"))
    }
}

/// The rest of `path` after `folder`, if it is that or lies in it. Both are in their plain form.
pub(super) fn relative_to<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The last part of `path`.
pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_paths_of_one_file_give_one_name() {
        let copies = vec![FolderCopy { copy: "/try".into(), original: "/p".into() }];
        let names = PathNames { copies };
        for path in ["/p/a/b", "/p//a/./b", "/p/x/../a/b", "/try/a/b"] {
            assert_eq!(names.canonical(path), "/p/a/b");
        }
        assert_eq!(names.canonical("/trying/a"), "/trying/a");
        assert_eq!(names.canonical(r"c:\p\a"), "C:/p/a");
        assert_eq!(names.canonical("../../a"), "../../a");
        assert_eq!(relative_to("/", "/a"), Some("a"));
    }
}
