//! A scratch folder that stands for `/`, with a copy of the user's files and the repairs laid over it.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::overlay::{Overlay, replace};
use crate::checkout::contained;
use crate::error::{Error, Result};
use crate::event::Known;
use crate::fold::Seq;
use crate::review::journal::Journal;
use crate::review::plan::Plan;
use crate::session::{Run, really_ran, traces};

const MAX_FILES: usize = 200_000;
/// A folder with one of these names, or that holds one of the next, is linked to and not copied.
const SHARED_NAMES: [&str; 3] = [".git", ".agentlog", "node_modules"];
const SHARED_MARKS: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

pub(in crate::review) struct Workspace {
    pub(super) scratch: PathBuf,
    _folder: tempfile::TempDir,
}

/// What is to be copied. It is listed first, so that too much is refused at once.
struct Listing {
    shared: Vec<PathBuf>,
    own: PathBuf,
    entries: Vec<(PathBuf, Entry)>,
    seen: BTreeSet<PathBuf>,
    room: u64,
}

enum Entry {
    Folder,
    File,
    Shared,
    Link(PathBuf),
}

impl Listing {
    /// `path` has no links in it, but may be one. A folder is entered `depth` deep.
    fn add(&mut self, path: PathBuf, depth: usize) -> Result<()> {
        let mut pending = vec![(path, depth, true)];
        while let Some((path, depth, is_named)) = pending.pop() {
            let is_inside_shared = self.shared.iter().any(|it| path.starts_with(it) && path != *it);
            let is_skipped = is_inside_shared || path == self.own || path.ends_with("__pycache__");
            let Some(found) = path.symlink_metadata().ok().filter(|_| !is_skipped) else {
                continue;
            };
            let is_shared = || {
                SHARED_NAMES.iter().any(|it| path.ends_with(it))
                    || SHARED_MARKS.iter().any(|it| path.join(it).exists())
            };
            let entry = if self.shared.contains(&path)
                || (found.is_dir() && !is_named && is_shared())
            {
                self.shared.push(path.clone());
                Entry::Shared
            } else if found.is_symlink() {
                let Ok(target) = path.canonicalize() else { continue };
                pending
                    .extend((!self.seen.contains(&path)).then(|| (target.clone(), depth, false)));
                Entry::Link(target)
            } else if found.is_dir() {
                let inside =
                    fs::read_dir(&path).into_iter().flatten().flatten().filter(|_| depth > 0);
                pending.extend(inside.map(|it| (it.path(), depth - 1, false)));
                Entry::Folder
            } else if found.is_file() {
                Entry::File
            } else {
                continue;
            };
            if self.seen.insert(path.clone()) {
                let room = self.room.checked_sub(if found.is_file() { found.len() } else { 0 });
                self.room = room.filter(|_| self.entries.len() < MAX_FILES).ok_or_else(|| {
                    Error::refused(format!("there is too much to copy for a repair, at {}", path.display()))
                        .hint("under [copy], `share` the large folders that the pipeline only reads, or raise `max_size`")
                })?;
                self.entries.push((path, entry));
            }
        }
        Ok(())
    }

    /// As [`Listing::add`], for a path as a script or a user gave it.
    fn add_given(&mut self, path: &Path, depth: usize) -> Result<()> {
        let place = path
            .parent()
            .zip(path.file_name())
            .and_then(|(folder, name)| Some(folder.canonicalize().ok()?.join(name)));
        place.or_else(|| path.canonicalize().ok()).map_or(Ok(()), |it| self.add(it, depth))
    }

    /// What a run needs from outside its folder. What it reads by an absolute path is read in place.
    fn add_used(
        &mut self,
        journal: &Journal<'_>,
        plan: &Plan,
        runs: &[Run],
        run: &Run,
        folder: &Path,
    ) -> Result<()> {
        for home in
            run.sources.iter().filter_map(|it| plan.root.join(&it.0).parent().map(PathBuf::from))
        {
            let modules = fs::read_dir(&home).into_iter().flatten().flatten().map(|it| it.path());
            modules
                .filter(|it| it.extension().is_some_and(|it| it == "py" || it == "so"))
                .try_for_each(|it| self.add(it, 0))?;
        }
        run.writes.iter().try_for_each(|it| self.add_given(&plan.root.join(&it.1), 0))?;
        let steps = really_ran(&journal.view, runs, run);
        let traces = traces(&journal.view, &mut journal.content.borrow_mut(), &steps)?;
        for (kind, name, _) in traces.iter().flat_map(|it| &it.record.inputs) {
            let (path, is_relative) = (folder.join(name), Path::new(name).is_relative());
            match kind.as_str() {
                // A folder that is in the copy at all is listed from there.
                "listing" | "entries"
                    if is_relative || self.seen.iter().any(|it| it.starts_with(&path)) =>
                {
                    self.add_given(&path, 1)?
                }
                "file" | "kind" | "size" | "status" | "ensured" if is_relative => {
                    self.add_given(&path, 0)?
                }
                "database" => self.add_given(&path, 0)?,
                _ => {}
            }
        }
        Ok(())
    }
}

/// Whether a run in the copy may have written files there that the log does not know of.
pub(super) fn starts_processes(journal: &Journal<'_>, run: &Run) -> bool {
    run.in_copy
        && run
            .steps
            .iter()
            .any(|it| journal.graph().effects(it.seq).names().any(|it| it == "command"))
}

impl Workspace {
    /// Also gives the starts of the runs whose outputs the log does not hold exactly.
    pub(super) fn build(
        journal: &Journal<'_>,
        plan: &Plan,
        runs: &[Run],
        overlay: &Overlay,
    ) -> Result<(Self, BTreeSet<Seq>)> {
        let failed = |cause| Error::io("write in", &std::env::temp_dir(), cause);
        let folder = tempfile::Builder::new().prefix("agentlog-copy-").tempdir().map_err(failed)?;
        let own = folder.path().canonicalize().map_err(failed)?;
        let shared = plan
            .copy
            .share
            .iter()
            .map(|it| plan.folder.join(it))
            .chain([journal.store.root().into()]);
        let shared = shared.filter_map(|it| it.canonicalize().ok()).collect();
        let workspace = Self { scratch: own.join("root"), _folder: folder };
        let mut listing = Listing {
            shared,
            own,
            entries: Vec::new(),
            seen: BTreeSet::new(),
            room: plan.copy.max_size,
        };
        let mut folders = BTreeSet::from_iter((!plan.jobs.is_empty()).then(|| plan.folder.clone()));
        let mut used = Vec::new();
        for run in Run::latest(runs.iter().filter(|run| run.is_scanned() && run.finished.is_some()))
        {
            let command = run.command(&mut journal.content.borrow_mut()).ok();
            used.extend(
                command
                    .and_then(|it| plan.root.join(it.folder).canonicalize().ok())
                    .map(|it| (run, it)),
            );
        }
        folders.extend(used.iter().map(|it| it.1.clone()));
        folders.extend(plan.copy.include.iter().map(|it| plan.folder.join(it)));
        folders.iter().try_for_each(|it| listing.add_given(it, usize::MAX))?;
        used.iter()
            .try_for_each(|(run, folder)| listing.add_used(journal, plan, runs, run, folder))?;
        for (path, entry) in &listing.entries {
            workspace.copy(path, entry).map_err(|cause| Error::io("copy", path, cause))?;
        }

        let is_unseen =
            |run: &&Run| starts_processes(journal, run) && run.started > journal.ledger.applied;
        let mut lacking: BTreeSet<_> =
            used.iter().map(|it| it.0).filter(is_unseen).map(|it| it.started).collect();
        let place = |name: &str| {
            let path = plan.root.join(name);
            (!listing.shared.iter().any(|it| path.starts_with(it)))
                .then(|| workspace.place_of(&path))
        };
        for (name, text) in &overlay.sources {
            let path = place(name).ok_or_else(|| {
                Error::refused(format!(
                    "{name} is in a shared folder, so no copy of it can be repaired"
                ))
            })?;
            replace(&path, Some(text.as_bytes()))?;
        }
        for (path, (known, run)) in
            overlay.outputs.iter().filter_map(|(name, it)| Some((place(name)?, it)))
        {
            let bytes = if let Known::As(item) = known {
                journal.content.borrow_mut().exact(item)?.ok()
            } else {
                None
            };
            lacking.extend(run.filter(|_| bytes.is_none() && *known != Known::Absent));
            replace(&path, bytes.as_deref())?;
            // The watcher looks here before it lets a read through to the user's file.
            if let (None, Ok(inside)) = (bytes, path.strip_prefix(&workspace.scratch)) {
                replace(&workspace.scratch.with_extension("gone").join(inside), Some(b""))?;
            }
        }
        Ok((workspace, lacking))
    }

    fn place_of(&self, path: &Path) -> PathBuf {
        self.scratch.join(contained(path))
    }

    fn copy(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        let place = self.place_of(path);
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        match entry {
            Entry::Folder => fs::create_dir_all(place),
            Entry::Shared => link(path, &place),
            Entry::Link(target) => link(self.place_of(target).as_path(), &place),
            // The time is kept, as a step may have looked at it.
            Entry::File => match fs::copy(path, &place) {
                Ok(_) => fs::File::open(place)?.set_modified(path.metadata()?.modified()?),
                Err(cause)
                    if [io::ErrorKind::PermissionDenied, io::ErrorKind::NotFound]
                        .contains(&cause.kind()) =>
                {
                    Ok(())
                }
                Err(cause) => Err(cause),
            },
        }
    }
}

#[cfg(unix)]
use std::os::unix::fs::symlink as link;

#[cfg(not(unix))]
fn link(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
