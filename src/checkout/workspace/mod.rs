//! An agent's files as they were at a fork's boundary.
//!
//! Where the hooks took snapshots, those are the truth. Elsewhere the agent's file tools are applied
//! again, and a file that a command may since have changed is marked as doubtful.

mod changes;
mod edits;
mod files;
mod merge;
mod patch;

use std::path::{Path, PathBuf};

use self::changes::{WorkspaceChange, workspace_changes};
use self::files::Workspace;
use self::merge::KeptFiles;
use super::folder::CheckoutFolder;
use super::written::WrittenFiles;
use crate::error::Result;
use crate::fold::Seq;
use crate::session::OpenSession;
use crate::store::Store;

/// Writes the agent's files, as they were once the steps that are `kept` had run, into `path`.
///
/// A kept step after a dropped one has its changes applied without that one's.
///
/// The folder must have no files yet. It stands for the one that the hooks listed, or else for `working_folder`, or else for
/// the deepest one that holds all the files.
pub(crate) fn check_out_workspace(
    store: &Store,
    parent: &OpenSession,
    kept: &[Seq],
    working_folder: Option<&str>,
    path: &Path,
) -> Result<WrittenFiles> {
    let mut changes = workspace_changes(parent)?;
    changes.retain(|change| change.step.is_none_or(|step| !parent.graph.is_dropped(step)));
    let is_kept =
        |change: &WorkspaceChange| change.step.is_none_or(|step| kept.binary_search(&step).is_ok());
    let end_of_kept = changes.iter().rposition(is_kept).map_or(0, |last| last + 1);
    let (earlier, later) = changes.split_at(end_of_kept);

    let mut workspace = Workspace::new(store.content());
    let mut kept_files = KeptFiles::default();
    for change in earlier {
        match change.step {
            Some(step) if is_kept(change) => {
                kept_files.keep(&mut workspace, change, parent.graph.hash(step));
            }
            Some(_) => kept_files.leave_out(&mut workspace, change),
            None => workspace.apply(change),
        }
    }
    if workspace.listed_folder().is_none() {
        workspace.infer_from_later_calls(later);
    }
    let conflicts = kept_files.replace_in(&mut workspace);

    let project = match workspace.listed_folder().or(working_folder) {
        Some(folder) => PathBuf::from(folder),
        None => workspace.common_folder(),
    };
    let written = workspace.write(&CheckoutFolder::for_project(path, &project)?)?;
    let written = WrittenFiles { conflicts, ..written };
    tracing::debug!(
        changes = earlier.len(),
        files = written.files.len(),
        doubtful = written.doubtful.len(),
        left_out = written.left_out.len(),
        "checked out an agent's files"
    );
    Ok(written)
}

/// The folder that the hooks listed for `session`, if they listed one.
pub(crate) fn listed_project(store: &Store, session: &OpenSession) -> Result<Option<String>> {
    let changes = workspace_changes(session)?;
    let folder = changes.iter().rev().find_map(|change| change.snapshot.as_ref()?.folder);
    Ok(folder.and_then(|folder| Workspace::new(store.content()).read_path(folder)))
}
