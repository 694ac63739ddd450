//! Applies the changes of kept steps without those of the dropped steps that came between.
//!
//! The [`Workspace`] goes through all that really happened. Beside it stands each file that a dropped
//! step changed, as it would be without that. A kept change to such a file is merged into it.

use std::collections::BTreeMap;

use super::changes::WorkspaceChange;
use super::files::{FileBody, MaskedText, Workspace, WorkspaceFile};
use crate::checkout::written::Conflict;
use crate::event::EventHash;

/// The files that differ from the real ones, since a change to them is left out.
#[derive(Default)]
pub(super) struct KeptFiles {
    by_path: BTreeMap<String, WorkspaceFile>,
    conflicts: Vec<Conflict>,
    /// Whether a command is left out whose changes are not known, and so may be in any file.
    has_dropped_unseen_changes: bool,
}

impl KeptFiles {
    /// Takes in the change of a dropped step.
    pub(super) fn leave_out(&mut self, real: &mut Workspace, change: &WorkspaceChange) {
        for (path, before) in real.files_before(change) {
            self.by_path.entry(path).or_insert(before);
        }
        self.has_dropped_unseen_changes |=
            change.snapshot.is_none() && change.call.as_ref().is_some_and(|call| call.is_command);
        real.apply(change);
    }

    /// Takes in the change of the kept `step`.
    pub(super) fn keep(&mut self, real: &mut Workspace, change: &WorkspaceChange, step: EventHash) {
        let before =
            if self.by_path.is_empty() { BTreeMap::new() } else { real.files_before(change) };
        real.apply(change);
        let replaces_file = change.call.as_ref().is_some_and(|call| call.tool == "Write");
        for (path, before) in before {
            let Some(after) = real.files.get(&path).cloned() else { continue };
            let Some(kept) = self.by_path.get_mut(&path) else { continue };
            if replaces_file || matches!(after.body, FileBody::Absent) {
                self.by_path.remove(&path);
            } else if let Some(body) = merged(real, &before.body, &kept.body, &after.body) {
                kept.body = body;
                if after.executable != before.executable {
                    kept.executable = after.executable;
                }
            } else {
                self.conflicts.push(Conflict { path, step });
            }
        }
    }

    /// Puts these files in the place of the real ones. Returns the changes that could not be applied.
    pub(super) fn replace_in(self, real: &mut Workspace) -> Vec<Conflict> {
        real.files.extend(self.by_path);
        for file in real.files.values_mut() {
            file.is_doubtful |= self.has_dropped_unseen_changes;
        }
        self.conflicts
    }
}

/// `kept` with the change from `before` to `after`. `None` if that does not apply cleanly.
fn merged(
    real: &mut Workspace,
    before: &FileBody,
    kept: &FileBody,
    after: &FileBody,
) -> Option<FileBody> {
    if let (FileBody::Absent, FileBody::Absent) = (before, kept) {
        return Some(after.clone());
    }
    let [before, kept, after] =
        [before, kept, after].map(|body| real.text_of(Some(body.clone())).ok());
    let (before, kept, after) = (before?, kept?, after?);
    let text = diffy::merge(&before.text, &kept.text, &after.text).ok()?;
    Some(FileBody::Computed(MaskedText { text, is_masked: kept.is_masked || after.is_masked }))
}
