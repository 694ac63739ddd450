//! Applies what the hooks saw to the histories of files.

use std::collections::BTreeSet;

use super::answer::Reason;
use super::history::{FileHistories, Likeness};
use crate::checkout::workspace::changes::{Snapshot, SnapshotState, WorkspaceChange};
use crate::checkout::workspace::files::FileBody;
use crate::checkout::written::NOT_STORED;
use crate::event::own::ContentCopied;
use crate::fold::Seq;

/// What a file holds in this `state`.
fn body_in(state: SnapshotState) -> FileBody {
    match state {
        SnapshotState::Stored { bytes, .. } => FileBody::Stored(bytes),
        SnapshotState::Absent => FileBody::Absent,
        SnapshotState::Skipped | SnapshotState::Unsettled => FileBody::Unknown(NOT_STORED),
    }
}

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
            let seen = body_in(file.state);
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

    /// Whether `snapshot` lists all of the folder that the hooks have listed already, as they do after an erasure.
    pub(super) fn is_listed_again(&mut self, snapshot: &Snapshot) -> bool {
        let folder = snapshot.folder.and_then(|folder| self.workspace.read_path(folder));
        folder.is_some() && folder.as_deref() == self.workspace.listed_folder()
    }

    /// Notes that `command` changed each file in which `listing` differs from what was known.
    pub(super) fn before_second_listing(&mut self, listing: &Snapshot, command: Seq) {
        let is_there = |path: &&String| {
            self.workspace.is_watched(path) && !matches!(self.body(path), Some(FileBody::Absent))
        };
        let mut gone: BTreeSet<_> = self.workspace.files.keys().filter(is_there).cloned().collect();
        let mut new = Vec::new();
        for file in &listing.files {
            let Some(path) = self.workspace.read_path(file.path) else {
                self.steps_without_paths.push(command);
                continue;
            };
            if !gone.remove(&path) {
                new.push(path);
            } else if !self.is_still(&path, file.state) {
                self.begin_change(&path, command, FileBody::Absent);
            }
        }
        // A file whose own name was erased is now listed under its true one.
        let folder_length = self.workspace.listed_folder().map_or(0, str::len);
        let name = |path: &str| path.get(folder_length..).unwrap_or(path).to_owned();
        let (erased, gone): (Vec<_>, Vec<_>) =
            gone.into_iter().partition(|path| name(path).contains(ContentCopied::MARKER));
        for path in new.into_iter().chain(gone) {
            if erased.iter().any(|copy| ContentCopied::could_stand_for(&name(copy), &name(&path))) {
                let history = self.of(&path);
                history.was_named_by_command = true;
                history.doubt(Reason::CommandBefore, command);
            } else {
                self.begin_change(&path, command, FileBody::Absent);
            }
        }
    }

    /// Whether the file at `path` was already as a hook has now found it.
    fn is_still(&mut self, path: &str, state: SnapshotState) -> bool {
        let Some(known) = self.workspace.files.get(path).cloned() else { return false };
        match (known.body, state) {
            (FileBody::Unknown(_), SnapshotState::Skipped) => true,
            (FileBody::Stored(old), SnapshotState::Stored { bytes, .. })
                if old.size != bytes.size =>
            {
                false
            }
            (_, SnapshotState::Stored { bytes, executable }) => {
                let likeness = self.compare(path, &FileBody::Stored(bytes));
                executable == known.executable
                    && matches!(likeness, Likeness::Same | Likeness::SameButForErasure)
            }
            _ => false,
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
