//! An agent's files as they were at a fork's boundary.
//!
//! Where the hooks took snapshots, those are the truth. Elsewhere the agent's file tools are applied
//! again, and a file that a command may since have changed is marked as doubtful.

mod changes;
mod edit_command;
pub(super) mod edit_patch;
pub(super) mod edits;
mod files;
mod merge;
mod names;
pub(super) mod net;
pub(super) mod patch;

use std::path::Path;

use self::changes::{WorkspaceChange, workspace_changes};
use self::files::Workspace;
use self::merge::KeptFiles;
use super::folder::CheckoutFolder;
use super::written::WrittenFiles;
use crate::error::Result;
use crate::event::Kind;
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
    let (mut changes, forks) = (workspace_changes(parent)?, fork_events(parent)?);
    forget_abandoned(&mut changes, parent, &forks);
    let is_kept =
        |change: &WorkspaceChange| change.step.is_none_or(|step| kept.binary_search(&step).is_ok());
    let end_of_kept = changes.iter().rposition(is_kept).map_or(0, |last| last + 1);
    let (earlier, later) = changes.split_at(end_of_kept);

    let mut workspace = Workspace::new(store.content());
    let mut kept_files = KeptFiles::default();
    let (mut conflicts, mut forks_passed) = (Vec::new(), 0);
    for change in earlier {
        // After a fork, the agent went on in the files that the fork had kept.
        let forks_before = change.forks_before(&forks);
        if std::mem::replace(&mut forks_passed, forks_before) != forks_before {
            conflicts.extend(std::mem::take(&mut kept_files).replace_in(&mut workspace));
        }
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
    conflicts.extend(kept_files.replace_in(&mut workspace));

    let project = match workspace.listed_folder().or(working_folder) {
        Some(folder) => workspace.as_in_copies(folder),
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

/// Where each fork in the history starts.
fn fork_events(session: &OpenSession) -> Result<Vec<Seq>> {
    let mut forks = Vec::new();
    session.history.scan(|event| {
        forks.extend((event.kind() == Kind::SessionForked).then_some(event.seq() as Seq));
        Ok(())
    })?;
    Ok(forks)
}

/// Removes the changes that an earlier fork dropped, unless a change that it kept was made on top of them.
fn forget_abandoned(changes: &mut Vec<WorkspaceChange>, session: &OpenSession, forks: &[Seq]) {
    let mut last_kept_after = None;
    changes.reverse();
    changes.retain(|change| {
        if change.step.is_none_or(|step| !session.graph.is_dropped(step)) {
            last_kept_after = Some(change.forks_before(forks));
        }
        last_kept_after == Some(change.forks_before(forks))
    });
    changes.reverse();
}

/// The folder that the hooks listed for `session`, if they listed one.
pub(crate) fn listed_project(store: &Store, session: &OpenSession) -> Result<Option<String>> {
    let changes = workspace_changes(session)?;
    let folder = changes.iter().rev().find_map(|change| change.snapshot.as_ref()?.folder);
    Ok(folder.and_then(|folder| Workspace::new(store.content()).read_path(folder)))
}
