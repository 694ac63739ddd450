//! The store's files other than logs, packs, archives and caches, for an erasure to look through.

use std::path::{Path, PathBuf};

use super::disk::parent_of;
use super::log;
use super::root::Store;
use crate::error::Result;
use crate::event::MAX_CONTENT_BYTES;

/// How many folders deep the store's own files lie at most, as in `incoming/held/<trace>/<batch>`.
const MAX_DEPTH: usize = 4;

/// What an erasure may do to a file that holds the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SideFileKind {
    /// It is a report or a note that is only read by people, so a copy can take its place.
    Rewritable,
    /// It leads to a file outside the store, or is half written, so a copy would be of no use.
    Removable,
    /// It is the user's, or is evidence that nothing else holds.
    Kept,
}

/// A file of the store.
pub(crate) struct SideFile {
    pub(crate) path: PathBuf,
    pub(crate) kind: SideFileKind,
}

impl Store {
    /// Passes on each such file with its bytes, of which at most 128 MiB are read.
    pub(crate) fn each_side_file(&self, mut each: impl FnMut(SideFile, &[u8])) -> Result<()> {
        let mut to_visit: Vec<_> =
            self.files.list(&self.root)?.into_iter().map(|name| vec![name]).collect();
        while let Some(names) = to_visit.pop() {
            let parts: Vec<_> = names.iter().map(String::as_str).collect();
            let Some(kind) = kind_of(&parts) else { continue };
            let path = self.root.join(parts.iter().collect::<PathBuf>());
            if !path.is_file() {
                let below =
                    self.files.list(&path)?.into_iter().map(|name| [&names[..], &[name]].concat());
                to_visit.extend(below.filter(|names| names.len() <= MAX_DEPTH));
            } else if let Some(file) = self.files.open_if_present(&path)? {
                let bytes = file.read(0, (file.len()? as usize).min(MAX_CONTENT_BYTES))?;
                each(SideFile { path, kind }, &bytes);
            }
        }
        Ok(())
    }

    /// Durably replaces a file that [`Store::each_side_file`] gave, or with no `copy`, removes it.
    pub(crate) fn replace_side_file(&self, path: &Path, copy: Option<&[u8]>) -> Result<()> {
        // It goes with its session, if that has been moved since.
        if !self.files.exists(path)? {
            return Ok(());
        }
        match copy {
            Some(bytes) => self.files.replace_durably(path, bytes),
            None => self.files.remove(path).and_then(|()| self.files.sync_dir(parent_of(path))),
        }
    }
}

/// The kind of the file with this path in the store. `None` for what an erasure reaches in other ways.
fn kind_of(path: &[&str]) -> Option<SideFileKind> {
    let is_report = |name: &str| name.ends_with("summary.md") || name.ends_with("metrics.json");
    Some(match *path {
        ["content" | "cache" | "current" | "erasing.json" | "erasing.pack"] => return None,
        ["sessions", _, log::EVENTS | log::HEAD] => return None,
        ["archive", _, name] if name.ends_with(".tar.gz") => return None,
        ["local", name] if name.ends_with("identity") => return None,
        // The note of a half-written file is needed to remove that file, and goes with it.
        ["local", name] if name.ends_with(".temporary") => return None,
        ["sessions" | "archive" | "moved", _, name] if is_report(name) => SideFileKind::Rewritable,
        ["sessions" | "archive", _, name] if name.ends_with(".tmp") => SideFileKind::Removable,
        ["local", name] if name.ends_with(".copies") => SideFileKind::Rewritable,
        ["local", _] => SideFileKind::Removable,
        ["locks", "hooks", _] => SideFileKind::Rewritable,
        _ => SideFileKind::Kept,
    })
}
