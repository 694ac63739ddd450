//! One session's view of one file.

use std::collections::BTreeSet;

use serde_json::Value;

use super::lines::{LineTable, UNKNOWN_LINE};
use super::record::StepId;
use super::versions::{Layout, Versions, Writer};
use crate::checkout::workspace::edits::apply_edits;
use crate::checkout::workspace::patch::{FileAction, FilePatch, side_of};
use crate::event::{ContentRef, EventHash};

/// One session's view of the file at one path.
pub(super) struct SessionFile {
    pub(super) session: usize,
    pub(super) path: String,
    pub(super) versions: Versions,
    /// The steps that it takes in, including those that it leaves out as dropped.
    pub(super) steps: BTreeSet<EventHash>,
    /// Whether it leaves out the steps that a fork dropped.
    skips_dropped: bool,
    /// The last step that read the file, if no write has come since.
    pub(super) last_reader: Option<StepId>,
    /// What the session's reads of a part of the file gave, oldest first.
    pub(super) parts_read: Vec<ContentRef>,
    /// Whether the file has changed since the last version, to a text that is not known.
    pub(super) is_outdated: bool,
}

impl SessionFile {
    pub(super) fn is_known(&self) -> bool {
        !self.is_outdated && self.versions.is_known()
    }

    /// Whether the last version is from the step of `writer`, as after its here-document.
    pub(super) fn was_last_written_by(&self, writer: Writer) -> bool {
        self.versions.all.last().is_some_and(|last| last.time == writer.time)
    }

    /// Notes that the file was seen to hold `text`.
    pub(super) fn find(&mut self, table: &mut LineTable, text: &str, time: i64) {
        self.versions.find(table, text, time, true);
        self.is_outdated = false;
    }

    /// Notes that a step left `text` as the whole of the file.
    pub(super) fn write(
        &mut self,
        table: &mut LineTable,
        text: String,
        writer: Writer,
        layout: Layout,
    ) {
        let is_whole = !text.contains(UNKNOWN_LINE);
        self.versions.write(table, text, writer, layout, is_whole);
        self.is_outdated = false;
    }

    /// Applies one replacement to the last text, or to `elsewhere`, which another session had.
    ///
    /// False if it fits neither. `is_seen` if the last text is surely what the edit found.
    pub(super) fn edit(
        &mut self,
        table: &mut LineTable,
        edit: &Value,
        writer: Writer,
        elsewhere: Option<&str>,
        is_seen: bool,
    ) -> bool {
        // The tool matches a file with CRLF as if it had LF.
        let applied_to = |text: &str| {
            apply_edits(text.to_owned(), edit).or_else(|| apply_edits(text.replace('\r', ""), edit))
        };
        let mut edited = applied_to(self.versions.text().unwrap_or_default());
        if edited.is_none()
            && let Some(earlier) = elsewhere.filter(|_| !is_seen)
            && let Some(text) = applied_to(earlier)
        {
            self.versions.find(table, earlier, writer.time, false);
            edited = Some(text);
        }
        let Some(text) = edited else { return false };
        self.versions.write(table, text, writer, Layout::Counts, is_seen);
        true
    }

    /// Applies a patch to the last text, or if it does not fit that, keeps each hunk as a part.
    pub(super) fn patch(&mut self, table: &mut LineTable, patch: &FilePatch<'_>, writer: Writer) {
        if patch.action != FileAction::Update {
            self.find(table, "", writer.time);
        }
        let known = self.versions.text().filter(|_| self.is_known());
        if let Some(text) = known.and_then(|text| patch.apply_to(text)) {
            let is_whole = patch.action != FileAction::Update;
            return self.versions.write(table, text, writer, Layout::Counts, is_whole);
        }
        for hunk in patch.lines.chunk_by(|_, next| !next.starts_with("@@")) {
            let side = |sign| side_of(hunk, sign).iter().map(|line| format!("{line}\n")).collect();
            let [old, new]: [String; 2] = ['-', '+'].map(side);
            self.versions.replace_part(table, &old, &new, writer);
        }
    }
}

/// The index of a session's view among `files`, to which it is added if it is new.
pub(super) fn index_of_view(
    files: &mut Vec<SessionFile>,
    session: usize,
    path: &str,
    skips_dropped: bool,
) -> usize {
    let is_it = |file: &SessionFile| file.session == session && file.skips_dropped == skips_dropped;
    files.iter().rposition(is_it).unwrap_or_else(|| {
        files.push(SessionFile {
            session,
            path: path.to_owned(),
            versions: Versions::default(),
            steps: BTreeSet::new(),
            skips_dropped,
            last_reader: None,
            parts_read: Vec::new(),
            is_outdated: false,
        });
        files.len() - 1
    })
}
