//! Handles paths that come from a log, and so cannot be trusted to stay in any folder.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};

/// `path` with its `..` resolved and its root removed, as if it were absolute.
///
/// Joined to a folder, the result leads nowhere outside that folder.
pub(crate) fn without_root(path: &Path) -> PathBuf {
    let mut relative = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => relative.push(name),
            Component::ParentDir => {
                relative.pop();
            }
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    relative
}

/// The deepest folder that holds all of `folders`, without its root. `None` if there are none.
pub(super) fn common_ancestor(folders: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    folders.map(|folder| without_root(&folder)).reduce(|mut common, folder| {
        while !folder.starts_with(&common) && common.pop() {}
        common
    })
}

/// Writes a file that does not exist yet, and creates the folders above it.
pub(crate) fn write_new_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create_new(path)?.write_all(bytes)
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

pub(super) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|cause| Error::io("create", path, cause))
}
