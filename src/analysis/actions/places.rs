//! Tells whether a path lies in the project. The disk is not asked, so links are not followed.

use serde::{Deserialize, Serialize};

use crate::event::Digest;
use crate::shell::is_among;
use crate::text::paths::{has_drive, is_absolute, joined, plain};

/// Files that stand for a stream or for nothing, so that writing to one changes no file.
const STREAMS: &str = "/dev/null /dev/stderr /dev/stdin /dev/stdout /dev/tty /dev/zero";
/// Folders that are outside the project even if it is not known where that is.
const SYSTEM_FOLDERS: [&str; 7] =
    ["/bin/", "/boot/", "/dev/", "/etc/", "/usr/bin/", "/usr/local/", "~/."];

/// The folder in which a session began. It is only a digest, so that a hook may keep it in the cache.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ProjectFolder(Digest);

impl ProjectFolder {
    pub(crate) fn at(folder: &str) -> Self {
        Self(Digest::of(comparable(&whole_path(None, folder)).trim_end_matches('/').as_bytes()))
    }

    /// Whether the whole `path` is this folder or lies below it.
    fn contains(self, path: &str) -> bool {
        let path = comparable(path);
        let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        ends.any(|end| Digest::of(&path.as_bytes()[..end]) == self.0)
    }
}

/// Where a path lies.
#[derive(PartialEq)]
pub(super) enum Location {
    InProject,
    Outside,
    NotKnown,
}

/// The path that `word` names when it is given in `folder`. It stays relative if that is not known.
///
/// `folder` is itself such a path.
pub(super) fn whole_path(folder: Option<&str>, word: &str) -> String {
    let word =
        if folder.is_some_and(has_drive) { word.replace('\\', "/") } else { word.to_owned() };
    let path = match (word.strip_prefix('~'), folder.and_then(home_around)) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => {
            plain(&format!("{home}{rest}"))
        }
        _ => joined(folder.filter(|_| !word.starts_with('$')), &word),
    };
    match path.as_str() {
        "" if folder.is_some() => "/".to_owned(),
        "" => ".".to_owned(),
        // Nothing lies above the root.
        _ if path.starts_with("/../") => {
            whole_path(None, &format!("/{}", path[1..].trim_start_matches("../")))
        }
        _ => path,
    }
}

/// Where `path` lies, which [`whole_path`] has made.
pub(super) fn locate(path: &str, project: Option<ProjectFolder>) -> Location {
    let is_whole = is_absolute(path);
    match project {
        _ if path.starts_with('$') => Location::NotKnown,
        _ if !is_whole && path.starts_with("..") => Location::NotKnown,
        _ if !is_whole => Location::InProject,
        Some(project) if project.contains(path) => Location::InProject,
        Some(_) => Location::Outside,
        None if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) => Location::Outside,
        None => Location::NotKnown,
    }
}

pub(super) fn is_stream(word: &str) -> bool {
    is_among(STREAMS, word) || word.starts_with("/dev/fd/") || word == "-" || word.is_empty()
}

/// The user's home, if `folder` is in one of the usual places for that.
fn home_around(folder: &str) -> Option<&str> {
    let parts: Vec<_> = folder.splitn(4, '/').collect();
    match parts[..] {
        ["", "root", ..] => Some("/root"),
        [drive, users @ ("home" | "Users"), name, ..] => {
            folder.get(..drive.len() + users.len() + name.len() + 2)
        }
        _ => None,
    }
}

/// One spelling of a path that has several: macOS has `/private/tmp`, and Git Bash has `/c/` for `C:\`.
fn comparable(path: &str) -> String {
    match path.as_bytes() {
        _ if has_drive(path) => format!("/{}", path.replacen(':', "", 1).to_lowercase()),
        [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic() => path.to_lowercase(),
        _ if path.starts_with("/private/") => path["/private".len()..].to_owned(),
        _ => path.to_owned(),
    }
}
