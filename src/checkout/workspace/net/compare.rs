//! Compares the first and the last that is known of each file, and grades the result.

use std::collections::BTreeMap;

use super::answer::{Certainty, ChangeKind, ChangedFile, Doubt, NetChange, Reason};
use super::git_patch::{Side, file_patch};
use super::history::{FileHistories, FileHistory};
use super::programs::UnnamedWrites;
use super::root::Root;
use crate::checkout::workspace::files::{
    FileBody, MaskedText, NO_EARLIER_TEXT, NOT_REPEATABLE, NOT_TEXT, READ_IN_PART, WorkspaceFile,
};
use crate::event::ContentId;
use crate::event::own::ContentCopied;
use crate::event::own::GapCause;
use crate::fold::{Graph, Seq};
use crate::unified_diff::Hunks;

/// How the text starts that stands for a secret, and for what an erasure took out.
const MASKS: [&str; 2] = ["[masked:", ContentCopied::MARKER];
/// What other tools commonly put in the place of a secret.
const FOREIGN_MASK: &str = "REDACTED";
/// A larger file is not compared.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file from start to end, under one name or two.
struct FileChange {
    old_path: String,
    path: String,
    first: WorkspaceFile,
    last: WorkspaceFile,
    steps: Vec<Seq>,
    doubts: BTreeMap<Reason, Seq>,
    /// The step since which its text has been unknown, if it is.
    lost_at: Option<Seq>,
    moved_from: Option<String>,
    /// Whether it holds what `old_path` did, though no step has shown what that is.
    holds_unseen_original: bool,
}

/// Adds each file of `files` to `net`.
pub(super) fn add_files(net: &mut NetChange, mut files: FileHistories, root: &Root, graph: &Graph) {
    let histories = std::mem::take(&mut files.by_path);
    let change_of = |(path, history): (String, FileHistory)| {
        Some((path.clone(), FileChange::new(path, history, &files, graph)?))
    };
    let mut changes: BTreeMap<_, _> = histories.into_iter().filter_map(change_of).collect();
    join_renames(&mut changes, root);
    for mut change in changes.into_values() {
        let hunks = change.compare(&mut files);
        change.add_to(net, hunks, root, graph);
    }
    net.files.sort_by(|one, other| one.path.cmp(&other.path));
}

/// Makes one change of a file that is gone and the new one that it became.
fn join_renames(changes: &mut BTreeMap<String, FileChange>, root: &Root) {
    let stored = |file: &WorkspaceFile| match file.body {
        FileBody::Stored(item) if item.size > 0 => Some(item.id),
        _ => None,
    };
    let paths_of = |kind| -> Vec<String> {
        let is_wanted =
            |it: &&FileChange| it.kind() == kind && root.path_in_patch(&it.path).is_some();
        changes.values().filter(is_wanted).map(|change| change.path.clone()).collect()
    };
    let (added, deleted) = (paths_of(ChangeKind::Added), paths_of(ChangeKind::Deleted));
    let by_content: foldhash::HashMap<ContentId, &String> = deleted
        .iter()
        .filter_map(|path| Some((stored(&changes.get(path)?.first)?, path)))
        .collect();
    for path in &added {
        let Some(new) = changes.get(path) else { continue };
        let named = new.moved_from.clone().filter(|from| deleted.binary_search(from).is_ok());
        let source = named.or_else(|| by_content.get(&stored(&new.last)?).map(|it| (*it).clone()));
        let Some(old) = source.and_then(|from| changes.remove(&from)) else { continue };
        let Some(new) = changes.get_mut(path) else { continue };
        (new.old_path, new.first) = (old.path, old.first);
        new.steps.extend(old.steps);
        new.steps.sort_unstable();
        new.steps.dedup();
        new.doubts.extend(old.doubts);
    }
}

fn is_absent(file: &WorkspaceFile) -> bool {
    matches!(file.body, FileBody::Absent)
}

impl FileChange {
    /// `None` if there is no sign that the file changed.
    fn new(
        path: String,
        history: FileHistory,
        files: &FileHistories,
        graph: &Graph,
    ) -> Option<Self> {
        let writes = files.worst_unnamed_writes_since(&history);
        let unknown = WorkspaceFile {
            body: FileBody::Unknown(NO_EARLIER_TEXT),
            executable: false,
            is_doubtful: false,
        };
        let last = files.workspace.files.get(&path).unwrap_or(&unknown).clone();
        let (dropped, steps): (Vec<_>, Vec<_>) =
            history.steps.iter().partition(|step| graph.is_dropped(**step));
        let mut doubts = history.doubts;
        if steps.is_empty() {
            let command = history.suspect.or(doubts.get(&Reason::CommandBefore).copied());
            let command =
                command.filter(|step| history.was_named_by_command && !graph.is_dropped(*step))?;
            doubts = BTreeMap::from([(Reason::ResultUnknown, command)]);
        } else {
            let lost_records =
                [GapCause::RecordSkipped, GapCause::SourceCutShort, GapCause::CallNotFound];
            if graph.gaps().any(|(cause, _)| lost_records.iter().any(|lost| lost.name() == cause)) {
                doubts.extend(steps.last().map(|step| (Reason::RecordHasGap, *step)));
            }
            doubts.extend(dropped.first().map(|step| (Reason::WithoutDropped, *step)));
            doubts.extend(writes.map(|writes| match writes.kind {
                UnnamedWrites::Git | UnnamedWrites::Writer => (Reason::CommandAfter, writes.step),
                UnnamedWrites::Formatter if !is_absent(&last) => {
                    (Reason::FormatterAfter, writes.step)
                }
                UnnamedWrites::Formatter | UnnamedWrites::Program => {
                    (Reason::ProgramAfter, writes.step)
                }
            }));
            doubts.extend(history.suspect.map(|step| (Reason::CommandAfter, step)));
        }
        Some(Self {
            old_path: path.clone(),
            path,
            first: history.first.unwrap_or(unknown),
            last,
            steps,
            doubts,
            lost_at: history.lost_at,
            moved_from: history.moved_from,
            holds_unseen_original: history.holds_unseen_original,
        })
    }

    fn kind(&self) -> ChangeKind {
        match (is_absent(&self.first), is_absent(&self.last)) {
            _ if self.steps.is_empty() => ChangeKind::Unknown,
            _ if self.old_path != self.path => ChangeKind::Renamed,
            (true, true) => ChangeKind::Unknown,
            (true, false) => ChangeKind::Added,
            // The command that wrote it first may have created it.
            (false, _)
                if self.doubts.contains_key(&Reason::CommandBefore)
                    && matches!(self.first.body, FileBody::Unknown(_)) =>
            {
                ChangeKind::Unknown
            }
            (false, true) => ChangeKind::Deleted,
            (false, false) => ChangeKind::Modified,
        }
    }

    /// The lines that differ. If they cannot be had, or cannot be relied on, it notes why.
    fn compare(&mut self, files: &mut FileHistories) -> Option<Hunks> {
        let (first_step, last_step) = (*self.steps.first()?, *self.steps.last()?);
        let is_same = match (&self.first.body, &self.last.body) {
            (FileBody::Stored(first), FileBody::Stored(last)) => first == last && !first.masked,
            _ => self.holds_unseen_original && self.old_path != self.path,
        };
        if is_same {
            return Some(Hunks::default());
        }
        let mut text_of = |file: &WorkspaceFile, step: Seq| {
            let text = match &file.body {
                FileBody::Absent => Ok(MaskedText::default()),
                FileBody::Stored(item) if item.size > MAX_FILE_BYTES => {
                    self.doubts.insert(Reason::TooLarge, step);
                    return None;
                }
                body => files.workspace.text_of(Some(body.clone())),
            };
            let reason = match text {
                Ok(text) if !text.text.contains('\0') => return Some(text),
                Ok(_) | Err(NOT_TEXT) => Reason::Binary,
                Err(NO_EARLIER_TEXT | READ_IN_PART) => Reason::EarlierTextUnknown,
                Err(NOT_REPEATABLE) => Reason::EditNotApplied,
                Err(_) => Reason::ContentMissing,
            };
            self.doubts.entry(reason).or_insert(step);
            None
        };
        let first = text_of(&self.first, first_step);
        let (last, first) = (text_of(&self.last, self.lost_at.unwrap_or(last_step))?, first?);
        let hunks = Hunks::for_git(&first.text, &last.text);
        if hunks.text.contains(FOREIGN_MASK) {
            self.doubts.insert(Reason::MayBeRedacted, last_step);
        }
        if first.is_masked || last.is_masked {
            let is_in_hunks = MASKS.iter().any(|mask| hunks.text.contains(mask));
            let reason = if is_in_hunks { Reason::MaskedChange } else { Reason::Masked };
            self.doubts.entry(reason).or_insert(if first.is_masked {
                first_step
            } else {
                last_step
            });
        }
        Some(hunks)
    }

    fn add_to(mut self, net: &mut NetChange, hunks: Option<Hunks>, root: &Root, graph: &Graph) {
        let [old_path, path] = [&self.old_path, &self.path].map(|path| root.path_in_patch(path));
        let shown = path.unwrap_or(&self.path).to_owned();
        let mut change = self.kind();
        let is_unchanged = hunks.as_ref().is_some_and(|hunks| hunks.text.is_empty())
            && (change == ChangeKind::Unknown
                || (change == ChangeKind::Modified
                    && self.first.executable == self.last.executable));
        let step = self.steps.first().or(self.doubts.values().next()).copied();
        // Two files may have got one name, so even a change that seems undone may not be.
        let is_masked = |path: &str| MASKS.iter().any(|mask| path.contains(mask));
        if is_masked(&shown) || old_path.is_some_and(is_masked) {
            self.doubts.extend(step.map(|step| (Reason::MaskedChange, step)));
        }
        if is_unchanged {
            if is_absent(&self.last) && self.doubts.contains_key(&Reason::AssumedNew) {
                self.doubts.extend(self.steps.last().map(|step| (Reason::MayBeDeleted, *step)));
            }
            let hides_change = |reason: &Reason| match reason {
                Reason::CommandAfter
                | Reason::CommandBefore
                | Reason::Masked
                | Reason::ConflictWithDropped => true,
                reason => reason.certainty() == Certainty::LeftOut,
            };
            self.doubts.retain(|reason, _| hides_change(reason));
            let Some(step) = self.doubts.values().next().copied() else {
                return net.changed_back.push(shown);
            };
            if !self.doubts.contains_key(&Reason::MayBeDeleted) {
                self.doubts.insert(Reason::ResultUnknown, step);
            }
            change = ChangeKind::Unknown;
        }
        if path.is_none() {
            self.doubts = step.map(|step| (Reason::OutsideProject, step)).into_iter().collect();
        }
        let certainty = self.doubts.keys().next().map_or(Certainty::Exact, |it| it.certainty());
        let hunks = hunks.filter(|_| !is_unchanged);
        if let Some(hunks) = hunks.as_ref().filter(|_| certainty != Certainty::LeftOut) {
            let [old, new] = [(old_path, &self.first), (path, &self.last)].map(|(path, file)| {
                path.filter(|_| !is_absent(file))
                    .map(|path| Side { path, executable: file.executable })
            });
            net.patch += &file_patch(old, new, hunks);
            net.added += hunks.added;
            net.removed += hunks.removed;
        }
        let doubt = |(reason, step): (&Reason, &Seq)| Doubt {
            reason: *reason,
            text: reason.text(),
            step: graph.hash(*step),
        };
        net.files.push(ChangedFile {
            path: shown,
            renamed_from: old_path.filter(|_| change == ChangeKind::Renamed).map(Into::into),
            change,
            certainty,
            added: hunks.as_ref().map(|hunks| hunks.added),
            removed: hunks.as_ref().map(|hunks| hunks.removed),
            steps: self.steps.iter().map(|step| graph.hash(*step)).collect(),
            doubts: self.doubts.iter().map(doubt).collect(),
        });
    }
}
