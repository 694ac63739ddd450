//! What a session did to each file: how it began, the steps that changed it, and what is in doubt.

use std::collections::BTreeMap;

use super::answer::Reason;
use super::programs::UnnamedWrites;
use crate::checkout::workspace::files::{FileBody, NO_EARLIER_TEXT, Workspace, WorkspaceFile};
use crate::event::own::ContentCopied;
use crate::fold::Seq;
use crate::text::decode_utf8;

/// What is known of one file, beside what the [`Workspace`] says that it holds now.
#[derive(Default)]
pub(super) struct FileHistory {
    /// The file before the first change. `None` until there is one.
    pub(super) first: Option<WorkspaceFile>,
    pub(super) steps: Vec<Seq>,
    /// The doubts that no later look at the file can lift, each with the first step behind it.
    pub(super) doubts: BTreeMap<Reason, Seq>,
    /// The path that it had at first, if it was renamed.
    pub(super) moved_from: Option<String>,
    /// Whether it still holds the first text of `moved_from`, which nothing has shown yet.
    pub(super) holds_unseen_original: bool,
    /// The step since which its text has been unknown.
    pub(super) lost_at: Option<Seq>,
    /// The last step that may have written it by name, since its text was last known.
    pub(super) suspect: Option<Seq>,
    /// Whether a command has named it as a file to write, and not only its folder or a pattern.
    pub(super) was_named_by_command: bool,
    /// Whether it had been changed by the time that the hooks listed it.
    pub(super) was_watched_late: bool,
    /// How many steps with unnamed writes there had been when its text was last known.
    pub(super) unnamed_writes_before: usize,
}

impl FileHistory {
    /// Whether there was no such file before the first change.
    pub(super) fn began_absent(&self) -> bool {
        self.first.as_ref().is_some_and(|first| matches!(first.body, FileBody::Absent))
    }

    pub(super) fn doubt(&mut self, reason: Reason, step: Seq) {
        self.doubts.entry(reason).or_insert(step);
    }
}

/// A step that may have written files without naming them.
#[derive(Clone, Copy)]
pub(super) struct StepWithUnnamedWrites {
    pub(super) kind: UnnamedWrites,
    pub(super) step: Seq,
}

/// How a text that was seen compares with the one that was known.
#[derive(PartialEq)]
pub(super) enum Likeness {
    Same,
    SameButForSpace,
    /// One is a copy, and the other has what was erased from it.
    SameButForErasure,
    Different,
    /// One of the two cannot be read.
    Unknown,
}

/// Whether `copy` is `original` but for what was erased from its lines.
fn is_copy_of(copy: &str, original: &str) -> bool {
    let (copy, original) = (copy.split('\n'), original.split('\n'));
    copy.clone().count() == original.clone().count()
        && copy.zip(original).all(|(copy, original)| ContentCopied::could_stand_for(copy, original))
}

/// An agent's files as they are, and how they came to be so.
pub(super) struct FileHistories {
    pub(super) workspace: Workspace,
    pub(super) by_path: BTreeMap<String, FileHistory>,
    pub(super) unnamed_writes: Vec<StepWithUnnamedWrites>,
    /// The steps that wrote files whose names cannot be had.
    pub(super) steps_without_paths: Vec<Seq>,
    /// The steps that may have changed unnamed files, and that no snapshot has followed.
    pub(super) unobserved: Vec<Seq>,
    /// Such steps that came before a listing, which shows how the files are and not what changed.
    pub(super) unobserved_before_hooks: Vec<Seq>,
}

impl FileHistories {
    pub(super) fn new(workspace: Workspace) -> Self {
        Self {
            workspace,
            by_path: BTreeMap::new(),
            unnamed_writes: Vec::new(),
            steps_without_paths: Vec::new(),
            unobserved: Vec::new(),
            unobserved_before_hooks: Vec::new(),
        }
    }

    pub(super) fn of(&mut self, path: &str) -> &mut FileHistory {
        self.by_path.entry(path.to_owned()).or_default()
    }

    /// What the file at `path` holds now, if any step has named it.
    pub(super) fn body(&self, path: &str) -> Option<&FileBody> {
        self.workspace.files.get(path).map(|file| &file.body)
    }

    pub(super) fn is_changed(&self, path: &str) -> bool {
        self.by_path.get(path).is_some_and(|history| history.first.is_some())
    }

    pub(super) fn note_unnamed_writes(&mut self, kind: UnnamedWrites, step: Seq) {
        self.unnamed_writes.push(StepWithUnnamedWrites { kind, step });
    }

    /// Of the unnamed writes since the file's text was last known, the last of those most likely to change it.
    pub(super) fn worst_unnamed_writes_since(
        &self,
        history: &FileHistory,
    ) -> Option<StepWithUnnamedWrites> {
        self.unnamed_writes
            .iter()
            .skip(history.unnamed_writes_before)
            .max_by_key(|writes| writes.kind)
            .copied()
    }

    /// Notes that the file at `path` is known as it is now, so that no earlier step leaves it in doubt.
    pub(super) fn settle(&mut self, path: &str) {
        let count = self.unnamed_writes.len();
        let history = self.of(path);
        (history.suspect, history.unnamed_writes_before) = (None, count);
    }

    /// Notes that `step` is about to change the file at `path`. `otherwise` is its body if no step has named it.
    pub(super) fn begin_change(&mut self, path: &str, step: Seq, otherwise: FileBody) {
        let unnamed = WorkspaceFile { body: otherwise, executable: false, is_doubtful: false };
        let before = self.workspace.files.get(path).cloned().unwrap_or(unnamed);
        let history = self.of(path);
        if let (None, Some(suspect)) = (&history.first, history.suspect) {
            history.doubt(Reason::CommandBefore, suspect);
        }
        if !matches!(before.body, FileBody::Unknown(_)) || history.first.is_none() {
            history.lost_at = Some(step);
        }
        history.first.get_or_insert(before);
        history.holds_unseen_original = false;
        if history.steps.last() != Some(&step) {
            history.steps.push(step);
        }
    }

    /// Takes in that `step` found `seen` at `path`. If that is news, it says who may have made it so.
    pub(super) fn observe(&mut self, path: &str, seen: FileBody, step: Seq) {
        self.correct_final_newline(path, &seen);
        let likeness = self.compare(path, &seen);
        let is_changed = self.is_changed(path);
        let writes =
            self.by_path.get(path).and_then(|history| self.worst_unnamed_writes_since(history));
        let kind = writes.map(|writes| writes.kind);
        let writing_step = writes.map_or(step, |writes| writes.step);
        let history = self.of(path);
        if !is_changed {
            history.doubts.remove(&Reason::FromNumberedLines);
        }
        match (&likeness, history.suspect) {
            (Likeness::Same, _) => return self.settle(path),
            (Likeness::SameButForErasure, _) => {}
            (Likeness::Unknown, None) if history.holds_unseen_original => {
                history.holds_unseen_original = false;
                let original = history.moved_from.clone().unwrap_or_default();
                self.of(&original).first.iter_mut().for_each(|first| first.body = seen.clone());
            }
            (Likeness::Unknown, _) if is_changed => {
                history.holds_unseen_original = false;
                history.doubt(Reason::PartlyFollowed, history.lost_at.unwrap_or(step));
            }
            (Likeness::Unknown, Some(suspect)) => history.doubt(Reason::CommandBefore, suspect),
            (Likeness::Unknown, None) => {}
            (_, Some(suspect)) => {
                history.suspect = None;
                history.doubt(Reason::ChangedByCommand, suspect);
                if kind == Some(UnnamedWrites::Git) {
                    history.doubt(Reason::ChangedByGit, writing_step);
                }
                self.begin_change(path, suspect, FileBody::Unknown(NO_EARLIER_TEXT));
            }
            // Until the agent changes a file, what others do to it only moves the start.
            _ if !is_changed => {
                if kind.is_some_and(|kind| kind != UnnamedWrites::Git) {
                    history.doubt(Reason::ProgramBefore, writing_step);
                }
            }
            (Likeness::SameButForSpace, _) if kind == Some(UnnamedWrites::Formatter) => {
                history.doubt(Reason::ChangedByCommand, writing_step);
            }
            _ if kind == Some(UnnamedWrites::Git) => {
                history.doubt(Reason::ChangedByGit, writing_step)
            }
            _ => history.doubt(Reason::ChangedByOthers, step),
        }
        self.of(path).lost_at = Some(step);
        self.workspace.set(path, seen);
        self.settle(path);
    }

    /// Takes back the final newline that was assumed for numbered lines, if `seen` lacks only that.
    fn correct_final_newline(&mut self, path: &str, seen: &FileBody) {
        let Some(history) = self.by_path.get_mut(path) else { return };
        let known = self.workspace.files.get(path).map(|file| file.body.clone());
        let first = history.first.as_mut().map(|first| &mut first.body);
        if history.doubts.contains_key(&Reason::FromNumberedLines)
            && let (Some(FileBody::Computed(first)), Some(FileBody::Computed(known))) =
                (first, known)
            && let Ok(text) = self.workspace.text_of(Some(seen.clone()))
            && !text.text.ends_with('\n')
            && known.text.strip_suffix('\n') == Some(&text.text)
            && first.text.ends_with('\n')
        {
            first.text.pop();
            self.workspace.set(path, seen.clone());
        }
    }

    /// Compares `seen` with the file at `path`. A tool reports neither line ends nor a byte order mark.
    pub(super) fn compare(&mut self, path: &str, seen: &FileBody) -> Likeness {
        let known = self.body(path).cloned();
        match (&known, seen) {
            (None | Some(FileBody::Unknown(_)), _) | (_, FileBody::Unknown(_)) => {
                return Likeness::Unknown;
            }
            (Some(FileBody::Absent), FileBody::Absent) => return Likeness::Same,
            (Some(FileBody::Absent), _) | (_, FileBody::Absent) => return Likeness::Different,
            (Some(FileBody::Stored(known)), FileBody::Stored(seen)) if known == seen => {
                return Likeness::Same;
            }
            _ => {}
        }
        let texts = [known, Some(seen.clone())].map(|body| self.workspace.text_of(body));
        let [Ok(known), Ok(seen)] = texts else { return Likeness::Unknown };
        if known.text == seen.text {
            return Likeness::Same;
        }
        let [known, seen] =
            [known, seen].map(|it| decode_utf8(it.text.as_bytes()).replace("\r\n", "\n"));
        let without_space = |text: &str| text.split_whitespace().collect::<String>();
        if known == seen {
            Likeness::Same
        } else if is_copy_of(&known, &seen) || is_copy_of(&seen, &known) {
            Likeness::SameButForErasure
        } else if without_space(&known) == without_space(&seen) {
            Likeness::SameButForSpace
        } else {
            Likeness::Different
        }
    }

    /// Notes that the file at `to` is the one that was at `from`, and so has its doubts.
    pub(super) fn note_move(&mut self, from: &str, to: &str) {
        let original = self.of(from).moved_from.take().unwrap_or_else(|| from.to_owned());
        let source = self.of(from);
        let (suspect, unnamed_writes_before, doubts) =
            (source.suspect, source.unnamed_writes_before, source.doubts.clone());
        let target = self.of(to);
        target.moved_from = Some(original).filter(|original| original != to);
        (target.suspect, target.unnamed_writes_before) = (suspect, unnamed_writes_before);
        target.doubts.extend(doubts);
        self.settle(from);
    }
}
