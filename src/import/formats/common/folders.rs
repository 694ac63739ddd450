//! Finds the folder of a project that a transcript names only by a hash, or by dashes.

use crate::import::location::ProjectHint;
use crate::text::paths::is_absolute;

/// The folder that `hint` stands for, if `path` is that or lies in it, and no other of its folders fits.
pub(in crate::import::formats) fn project_around(hint: &ProjectHint, path: &str) -> Option<String> {
    const MAX_PATH_BYTES: usize = 1024;
    if !is_absolute(path) || path.len() > MAX_PATH_BYTES {
        return None;
    }
    let path = path.trim_end_matches(['/', '\\']);
    let ends = path.match_indices(['/', '\\']).map(|(end, _)| end).chain([path.len()]);
    let folders = ends.map(|end| &path[..end]).filter(|folder| !folder.is_empty());
    let mut fitting = folders.filter(|folder| hint.is_in(folder.as_ref()));
    fitting.next().filter(|_| fitting.next().is_none()).map(str::to_owned)
}
