//! The copy of the user's files that a repair runs in.

use std::collections::BTreeSet;
#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::copy_list::{CopyEntry, CopyList};
use super::overlay::Overlay;
use super::replace::replace_file;
use crate::checkout::without_root;
use crate::error::{Error, Result};
use crate::event::FileState;
use crate::fold::Seq;
use crate::review::journal::Journal;
use crate::review::plan::Plan;
use crate::session::Run;
use crate::store::TemporaryCopyNote;

/// A temporary folder with a copy of the user's files, and an [`Overlay`] laid over it.
pub(in crate::review) struct Workspace {
    /// The folder that stands for `/`.
    pub(in crate::review) root: PathBuf,
    /// The starts of the runs whose outputs it lacks, since the log does not hold them exactly.
    pub(in crate::review) runs_with_missing_outputs: BTreeSet<Seq>,
    _temporary_folder: tempfile::TempDir,
    _note: Option<TemporaryCopyNote>,
}

/// Whether `run` was in an unapplied copy and started a process there, whose files the log lacks.
pub(in crate::review) fn may_have_unrecorded_outputs(journal: &Journal<'_>, run: &Run) -> bool {
    let starts_process =
        |step: Seq| journal.graph().effects(step).names().any(|effect| effect == "command");
    run.in_copy
        && run.started > journal.ledger.files_applied_at
        && run.steps.iter().any(|step| starts_process(step.seq))
}

impl Workspace {
    /// Copies the working folders of `runs`, and what they used beside those.
    pub(in crate::review) fn build(
        journal: &Journal<'_>,
        plan: &Plan,
        runs: &[Run],
        overlay: &Overlay,
    ) -> Result<Self> {
        let cannot_write = |cause| Error::io("write in", &std::env::temp_dir(), cause);
        let temporary_folder =
            tempfile::Builder::new().prefix("agentlog-copy-").tempdir().map_err(cannot_write)?;
        let note = journal.store.note_temporary_copy(temporary_folder.path());
        let destination = temporary_folder.path().canonicalize().map_err(cannot_write)?;

        let latest =
            Run::latest(runs.iter().filter(|run| run.is_scanned() && run.finished.is_some()));
        let folder_of = |run: &Run| {
            plan.path_on_disk(&journal.command_of(run).ok()?.folder).canonicalize().ok()
        };
        let runs_with_folders: Vec<_> =
            latest.into_iter().filter_map(|run| Some((run, folder_of(run)?))).collect();
        let mut whole_folders: BTreeSet<_> =
            runs_with_folders.iter().map(|(_, folder)| folder.clone()).collect();
        whole_folders.extend(plan.copy.include.iter().map(|folder| plan.folder.join(folder)));
        if !plan.jobs.is_empty() {
            whole_folders.insert(plan.folder.clone());
        }

        let mut workspace = Self {
            root: destination.join("root"),
            runs_with_missing_outputs: BTreeSet::new(),
            _temporary_folder: temporary_folder,
            _note: note,
        };
        let mut list = CopyList::new(plan, journal.store.root(), destination);
        for folder in &whole_folders {
            list.add(folder, usize::MAX)?;
        }
        for (run, folder) in &runs_with_folders {
            list.add_used_by(journal, plan, runs, run, folder)?;
            if may_have_unrecorded_outputs(journal, run) {
                workspace.runs_with_missing_outputs.insert(run.started);
            }
        }
        tracing::debug!(entries = list.entries.len(), root = %workspace.root.display(), "making the copy");
        for (path, entry) in &list.entries {
            workspace.copy(path, entry).map_err(|cause| Error::io("copy", path, cause))?;
        }
        workspace.lay_over(journal, plan, overlay, &list)?;
        Ok(workspace)
    }

    /// Writes the repaired sources and their outputs over the copied files.
    fn lay_over(
        &mut self,
        journal: &Journal<'_>,
        plan: &Plan,
        overlay: &Overlay,
        list: &CopyList,
    ) -> Result<()> {
        for (name, text) in &overlay.sources {
            let path = plan.path_on_disk(name);
            if list.is_shared(&path) {
                return Err(Error::refused(format!(
                    "{name} is in a shared folder, so no copy of it can be repaired"
                )));
            }
            replace_file(&self.path_in_copy(&path), Some(text.as_bytes()))?;
        }
        for (name, version) in &overlay.outputs {
            let path = plan.path_on_disk(name);
            if list.is_shared(&path) {
                continue;
            }
            let bytes = journal.exact_bytes(&version.content)?;
            replace_file(&self.path_in_copy(&path), bytes.as_deref())?;
            if bytes.is_none() {
                // The watcher looks for this marker before it lets a read through to the user's file.
                replace_file(
                    &self.root.with_extension("gone").join(without_root(&path)),
                    Some(b""),
                )?;
                if version.content != FileState::Absent {
                    self.runs_with_missing_outputs.extend(version.run_in_copy);
                }
            }
        }
        Ok(())
    }

    fn path_in_copy(&self, path: &Path) -> PathBuf {
        self.root.join(without_root(path))
    }

    /// Copies one entry. A file that has gone, or that may not be read, is left out.
    fn copy(&self, path: &Path, entry: &CopyEntry) -> io::Result<()> {
        let copy = self.path_in_copy(path);
        if let Some(folder) = copy.parent() {
            fs::create_dir_all(folder)?;
        }
        match entry {
            CopyEntry::Folder => fs::create_dir_all(copy),
            CopyEntry::Shared => symlink(path, &copy),
            CopyEntry::Link(target) => symlink(self.path_in_copy(target).as_path(), &copy),
            CopyEntry::File => match fs::copy(path, &copy) {
                // The time is kept, as a step may have looked at it.
                Ok(_) => fs::File::open(copy)?.set_modified(path.metadata()?.modified()?),
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound
                    ) =>
                {
                    Ok(())
                }
                Err(cause) => Err(cause),
            },
        }
    }
}

#[cfg(not(unix))]
fn symlink(_target: &Path, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
