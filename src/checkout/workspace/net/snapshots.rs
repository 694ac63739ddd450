//! Applies what the hooks saw to the histories of files.

use super::answer::Reason;
use super::history::{FileHistories, Likeness};
use crate::checkout::workspace::changes::{Snapshot, SnapshotState, WorkspaceChange};
use crate::checkout::workspace::files::FileBody;
use crate::checkout::written::NOT_STORED;

impl FileHistories {
    /// Notes who changed each file that `snapshot` lists, other than the `named` files of its call.
    pub(super) fn before_snapshot(
        &mut self,
        snapshot: &Snapshot,
        change: &WorkspaceChange,
        named: &[String],
    ) {
        let step = change.step.unwrap_or_default();
        let is_listing = snapshot.folder.is_some();
        let command =
            change.call.as_ref().filter(|call| call.is_command && !is_listing).map(|_| step);
        // A command that had no snapshot of its own shows in the next one.
        let earlier_command = self.unobserved.last().copied().filter(|_| !is_listing);
        for file in &snapshot.files {
            let Some(path) = self.workspace.read_path(file.path) else {
                self.steps_without_paths.extend(command);
                continue;
            };
            let seen = match file.state {
                SnapshotState::Stored { bytes, .. } => FileBody::Stored(bytes),
                SnapshotState::Absent => FileBody::Absent,
                SnapshotState::Skipped | SnapshotState::Unsettled => FileBody::Unknown(NOT_STORED),
            };
            if named.contains(&path) && change.call.as_ref().is_some_and(|call| call.succeeded) {
                continue;
            }
            let suspect = self.by_path.get(&path).and_then(|history| history.suspect);
            if let Some(command) = command {
                self.begin_change(&path, command, FileBody::Absent);
            } else if let Some(command) = suspect.or(earlier_command).filter(|_| !is_listing) {
                self.of(&path).suspect = None;
                self.begin_change(&path, command, FileBody::Absent);
                let reason = if suspect.is_some() {
                    Reason::ChangedByCommand
                } else {
                    Reason::ChangedByOthers
                };
                self.of(&path).doubt(reason, command);
            } else if change.call.is_some() && !is_listing {
                // Calls that run side by side share a snapshot, so this may be the agent's work too.
                if self.compare(&path, &seen) != Likeness::Same {
                    self.begin_change(&path, step, FileBody::Absent);
                    self.of(&path).doubt(Reason::ChangedByOthers, step);
                }
            } else if self.is_changed(&path) {
                self.observe(&path, seen, step);
            }
        }
    }

    /// Lifts the doubts that a snapshot answers: it would have listed any change to a watched file.
    pub(super) fn after_snapshot(&mut self, is_listing: bool) {
        let Self { workspace, by_path, unnamed_writes, .. } = self;
        for (_, history) in by_path.iter_mut().filter(|(path, _)| workspace.is_watched(path)) {
            if is_listing {
                history.was_watched_late |= history.first.is_some();
            } else if !history.was_watched_late {
                history.doubts.remove(&Reason::AssumedNew);
                history.doubts.remove(&Reason::LineEndsUnknown);
            }
            (history.suspect, history.unnamed_writes_before) = (None, unnamed_writes.len());
        }
        if is_listing {
            self.unobserved_before_hooks.append(&mut self.unobserved);
        }
        self.unobserved.clear();
    }
}
