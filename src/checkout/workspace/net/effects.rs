//! Applies what a command did, or may have done, to the histories of files.

use super::answer::Reason;
use super::history::FileHistories;
use super::programs::UnnamedWrites;
use super::root::Root;
use super::shell::FileEffect;
use crate::checkout::workspace::files::{FileBody, NO_EARLIER_TEXT, WorkspaceFile};
use crate::fold::Seq;
use crate::text::paths::{is_absolute, joined, last_part, relative_to};

/// Takes in the effects of one command.
pub(super) struct CommandRun<'a> {
    pub(super) files: &'a mut FileHistories,
    pub(super) root: &'a Root,
    pub(super) step: Seq,
    /// Whether a snapshot followed it, so that only the files which the hooks ignore are in doubt.
    pub(super) is_observed: bool,
}

impl CommandRun<'_> {
    pub(super) fn apply(&mut self, effect: FileEffect) {
        let names = self.files.workspace.names.clone().unwrap_or_default();
        let name = |path: &str| names.canonical(path);
        match effect {
            FileEffect::Moved { from, to } if self.is_observed => {
                self.files.note_move(&name(&from), &name(&to));
                self.may_write(&name(&from));
                self.may_write(&name(&to));
            }
            FileEffect::Moved { from, to } => self.rename(&name(&from), &name(&to)),
            FileEffect::MovedFileOrFolder { from, to, is_new_name } => {
                self.move_file_or_folder(&name(&from), &name(&to), is_new_name);
            }
            FileEffect::Removed { path, is_forced } if !self.is_observed => {
                self.remove(&name(&path), is_forced)
            }
            FileEffect::ModeSet { path, executable } if !self.is_observed => {
                self.set_mode(&name(&path), executable);
            }
            FileEffect::Removed { path, .. }
            | FileEffect::ModeSet { path, .. }
            | FileEffect::MayWrite(path) => {
                self.may_write(&name(&path));
            }
            FileEffect::MayWriteMatching { folder, ending } => {
                let folder = name(&folder);
                self.suspect_each(&|path| {
                    relative_to(&folder, path).is_some_and(|it| it.ends_with(&ending))
                });
                self.may_write_any(UnnamedWrites::Program);
            }
            FileEffect::MayWriteMentioned(text) => {
                self.suspect_each(&|path| text.contains(last_part(path)))
            }
            FileEffect::MayWriteAny { kind, folder } => {
                let is_elsewhere =
                    folder.is_some_and(|folder| self.is_apart_from_project(&name(&folder)));
                self.may_write_any(if is_elsewhere { UnnamedWrites::Program } else { kind });
            }
        }
    }

    fn is_apart_from_project(&self, folder: &str) -> bool {
        let is_apart =
            |root: &String| relative_to(root, folder).or(relative_to(folder, root)).is_none();
        is_absolute(folder) && self.root.folder.as_ref().is_some_and(is_apart)
    }

    fn may_write_any(&mut self, kind: UnnamedWrites) {
        self.files.note_unnamed_writes(kind, self.step);
    }

    fn suspect_each(&mut self, is_affected: &dyn Fn(&str) -> bool) {
        for (_, history) in self.files.by_path.iter_mut().filter(|(path, _)| is_affected(path)) {
            history.suspect = Some(self.step);
        }
    }

    /// The files that a step has named, and that lie in `folder`.
    fn files_in(&self, folder: &str) -> Vec<String> {
        let is_inside =
            |path: &&String| relative_to(folder, path).is_some_and(|rest| !rest.is_empty());
        self.files.by_path.keys().filter(is_inside).cloned().collect()
    }

    /// Whether the file at `path` belongs in the answer. A command's scratch files elsewhere do not.
    fn is_followed(&self, path: &str) -> bool {
        self.files.by_path.contains_key(path)
            || (!self.is_observed && self.root.path_in_patch(path).is_some())
    }

    fn is_folder(&self, path: &str) -> bool {
        !self.files_in(path).is_empty() || self.root.folder.as_deref() == Some(path)
    }

    fn is_file(&self, path: &str) -> bool {
        self.files.body(path).is_some_and(|body| !matches!(body, FileBody::Absent))
    }

    /// Follows a move as far as the record shows which of its paths are files.
    fn move_file_or_folder(&mut self, from: &str, to: &str, is_new_name: bool) {
        if self.is_observed || !self.is_file(from) {
            self.may_write(from);
            self.may_write(to);
        } else if self.is_folder(to) {
            self.rename(from, &joined(Some(to), last_part(from)));
        } else if is_new_name || self.is_file(to) {
            self.rename(from, to);
        } else {
            self.remove(from, false);
            self.may_write(to);
        }
    }

    fn may_write(&mut self, path: &str) {
        if self.is_folder(path) {
            self.suspect_each(&|file| relative_to(path, file).is_some());
            self.may_write_any(UnnamedWrites::Program);
        } else if self.is_followed(path) {
            let history = self.files.by_path.entry(path.to_owned()).or_default();
            (history.suspect, history.was_named_by_command) = (Some(self.step), true);
        }
    }

    fn remove(&mut self, path: &str, is_forced: bool) {
        let mut paths = self.files_in(path);
        if !paths.is_empty() {
            // The folder may have held other files too.
            self.may_write_any(UnnamedWrites::Program);
        } else if is_forced && self.files.body(path).is_none() {
            self.may_write(path);
        } else if self.is_followed(path) {
            paths.push(path.to_owned());
        }
        for path in paths {
            self.files.begin_change(&path, self.step, FileBody::Unknown(NO_EARLIER_TEXT));
            self.files.workspace.set(&path, FileBody::Absent);
            self.files.settle(&path);
        }
    }

    fn set_mode(&mut self, path: &str, executable: bool) {
        if self.files.body(path).is_none() {
            return self.may_write(path);
        }
        // A file's earlier mode is not recorded, so it is known to change only if the file is new.
        let history = self.files.of(path);
        if !history.began_absent() {
            history.doubt(Reason::ModeUnknown, self.step);
        }
        self.files.begin_change(path, self.step, FileBody::Unknown(NO_EARLIER_TEXT));
        self.files
            .workspace
            .files
            .entry(path.to_owned())
            .and_modify(|file| file.executable = executable);
    }

    fn rename(&mut self, from: &str, to: &str) {
        if from == to || !(self.is_followed(from) || self.is_followed(to)) {
            return;
        }
        let unknown = FileBody::Unknown(NO_EARLIER_TEXT);
        let file = match self.files.workspace.files.get(from) {
            Some(file) if !matches!(file.body, FileBody::Absent) => file.clone(),
            _ => WorkspaceFile { body: unknown.clone(), executable: false, is_doubtful: false },
        };
        let source = self.files.of(from);
        let is_untouched = source.first.is_none() && source.suspect.is_none();
        let is_unseen = matches!(file.body, FileBody::Unknown(_))
            && (is_untouched || source.holds_unseen_original);
        if is_unseen && is_untouched {
            self.files.settle(from);
        }
        if self.files.body(to).is_none() {
            self.files.of(to).doubt(Reason::AssumedNew, self.step);
        }
        self.files.begin_change(from, self.step, unknown);
        self.files.begin_change(to, self.step, FileBody::Absent);
        self.files.workspace.set(from, FileBody::Absent);
        self.files.workspace.files.insert(to.to_owned(), file);
        self.files.note_move(from, to);
        self.files.of(to).holds_unseen_original = is_unseen;
    }
}
