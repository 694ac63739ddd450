//! Lists what goes into the copy of the user's files, so that too much is refused before any is copied.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::event::Observation;
use crate::review::journal::Journal;
use crate::review::plan::Plan;
use crate::session::{Run, comparable_steps, executed_steps};

const MAX_FILES: usize = 200_000;
/// A folder with one of these names is linked to, and not copied.
const SHARED_FOLDER_NAMES: [&str; 3] = [".git", ".agentlog", "node_modules"];
/// So is a folder that holds one of these: a virtual environment, or a cache.
const SHARED_FOLDER_MARKERS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

/// How a path appears in the copy.
pub(super) enum CopyEntry {
    Folder,
    File,
    /// A link to the user's own folder.
    Shared,
    /// A link to the copy of this path.
    Link(PathBuf),
}

/// The paths to copy, each with no link among its parents.
pub(super) struct CopyList {
    pub(super) entries: Vec<(PathBuf, CopyEntry)>,
    listed: BTreeSet<PathBuf>,
    shared_folders: Vec<PathBuf>,
    /// Where the copy is made, which must not be copied into itself.
    destination: PathBuf,
    bytes_left: u64,
}

/// A path that is yet to be listed.
struct PendingPath {
    path: PathBuf,
    /// How many levels of folders below it to list.
    depth: usize,
    /// Whether it was asked for itself, and so is copied even if it looks like a folder to share.
    is_asked_for: bool,
}

impl CopyList {
    pub(super) fn new(plan: &Plan, store_folder: &Path, destination: PathBuf) -> Self {
        let shared = plan
            .copy
            .share
            .iter()
            .map(|folder| plan.folder.join(folder))
            .chain([store_folder.into()]);
        Self {
            entries: Vec::new(),
            listed: BTreeSet::new(),
            shared_folders: shared.filter_map(|folder| folder.canonicalize().ok()).collect(),
            destination,
            bytes_left: plan.copy.max_size,
        }
    }

    /// Whether `path` is a folder that the copy only links to, or is inside one.
    pub(super) fn is_shared(&self, path: &Path) -> bool {
        self.shared_folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Lists a path as a script or a user gave it, and if it is a folder, `depth` levels below it.
    pub(super) fn add(&mut self, path: &Path, depth: usize) -> Result<()> {
        let with_parent_resolved =
            || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        match with_parent_resolved().or_else(|| path.canonicalize().ok()) {
            Some(resolved) => self.add_resolved(resolved, depth),
            None => Ok(()),
        }
    }

    /// Like [`CopyList::add`], for a path that has no link among its parents.
    fn add_resolved(&mut self, path: PathBuf, depth: usize) -> Result<()> {
        let mut pending = vec![PendingPath { path, depth, is_asked_for: true }];
        while let Some(PendingPath { path, depth, is_asked_for }) = pending.pop() {
            let is_inside_shared = self
                .shared_folders
                .iter()
                .any(|folder| path.starts_with(folder) && path != *folder);
            if is_inside_shared || path == self.destination || path.ends_with("__pycache__") {
                continue;
            }
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let entry = if self.shared_folders.contains(&path) {
                CopyEntry::Shared
            } else if metadata.is_dir() && !is_asked_for && is_always_shared(&path) {
                self.shared_folders.push(path.clone());
                CopyEntry::Shared
            } else if metadata.is_symlink() {
                let Ok(target) = path.canonicalize() else { continue };
                if !self.listed.contains(&path) {
                    pending.push(PendingPath { path: target.clone(), depth, is_asked_for: false });
                }
                CopyEntry::Link(target)
            } else if metadata.is_dir() {
                if let Some(depth) = depth.checked_sub(1) {
                    pending.extend(children(&path).map(|path| PendingPath {
                        path,
                        depth,
                        is_asked_for: false,
                    }));
                }
                CopyEntry::Folder
            } else if metadata.is_file() {
                CopyEntry::File
            } else {
                continue;
            };
            self.push(path, entry, if metadata.is_file() { metadata.len() } else { 0 })?;
        }
        Ok(())
    }

    fn push(&mut self, path: PathBuf, entry: CopyEntry, bytes: u64) -> Result<()> {
        if !self.listed.insert(path.clone()) {
            return Ok(());
        }
        if bytes > self.bytes_left || self.entries.len() >= MAX_FILES {
            return Err(Error::refused(format!("there is too much to copy for a repair, at {}", path.display()))
                .hint("under [copy], `share` the large folders that the pipeline only reads, or raise `max_size`"));
        }
        self.bytes_left -= bytes;
        self.entries.push((path, entry));
        Ok(())
    }

    /// Lists what `run` needs from outside `folder`, where it ran: the modules beside its sources,
    /// its outputs, and its inputs. What it reads by an absolute path is read in place.
    pub(super) fn add_used_by(
        &mut self,
        journal: &Journal<'_>,
        plan: &Plan,
        runs: &[Run],
        run: &Run,
        folder: &Path,
    ) -> Result<()> {
        let is_module = |path: &PathBuf| {
            path.extension().is_some_and(|extension| extension == "py" || extension == "so")
        };
        for loaded in &run.sources {
            let source = plan.path_on_disk(&loaded.path);
            for module in source.parent().into_iter().flat_map(children).filter(is_module) {
                self.add_resolved(module, 0)?;
            }
        }
        for output in &run.writes {
            self.add(&plan.path_on_disk(&output.path), 0)?;
        }
        let steps = executed_steps(&journal.session, runs, run);
        let executed = comparable_steps(&journal.session, &mut journal.content(), &steps)?;
        for Observation { kind, name, .. } in executed.iter().flat_map(|step| &step.record.inputs) {
            let path = folder.join(name);
            let is_relative = Path::new(name).is_relative();
            match kind.as_str() {
                // A folder that is in the copy at all is listed from there.
                "listing" | "entries"
                    if is_relative
                        || self.listed.iter().any(|listed| listed.starts_with(&path)) =>
                {
                    self.add(&path, 1)?;
                }
                "file" | "kind" | "size" | "status" | "ensured" if is_relative => {
                    self.add(&path, 0)?
                }
                "database" => self.add(&path, 0)?,
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_always_shared(folder: &Path) -> bool {
    SHARED_FOLDER_NAMES.iter().any(|name| folder.ends_with(name))
        || SHARED_FOLDER_MARKERS.iter().any(|marker| folder.join(marker).exists())
}

/// The entries of a folder, or none if it cannot be read.
fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
