//! Works out the versions of a file from what each session's steps say of it.

use std::collections::BTreeSet;

use serde_json::Value;

use super::lines::{LineTable, UNKNOWN_LINE};
use super::paths::{folder_above, normalised};
use super::record::{FileRecord, Mention, MentionKind, StepId};
use super::session_file::{SessionFile, index_of_view};
use super::shell::{Script, is_copying_program};
use super::versions::{Layout, Writer};
use crate::checkout::workspace::edits::creates_file;
use crate::checkout::workspace::patch::{FilePatch, file_patches, patches_in};
use crate::error::Result;
use crate::event::{ContentRef, Effects, FileState};
use crate::fold::{FileNote, FileRole, FileStep};

/// A larger text is not compared.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

/// What could not be worked out about the writes of a file.
#[derive(Default)]
pub(crate) struct UnclearWrites {
    /// The steps whose text is not in the store, or is in a form that is not understood.
    pub(crate) without_text: BTreeSet<StepId>,
    /// The steps that replaced a text which is not known, so that any line may have been there.
    pub(crate) over_unknown_text: BTreeSet<StepId>,
    /// The steps in whose text a secret was masked.
    pub(crate) masked: BTreeSet<StepId>,
    /// The steps that may have written lines which an erasure keeps from being matched.
    pub(crate) erased: BTreeSet<StepId>,
}

/// Applies the mentions of one path, in order of time.
pub(super) struct Replay<'r, 'a> {
    pub(super) record: &'r mut FileRecord<'a>,
    pub(super) table: &'r mut LineTable,
    pub(super) unclear: &'r mut UnclearWrites,
}

impl Replay<'_, '_> {
    /// The views of each session that mentions `path`, or of `only` that one, up to the time `until`.
    pub(super) fn session_files(
        &mut self,
        path: &str,
        until: i64,
        only: Option<usize>,
    ) -> Result<Vec<SessionFile>> {
        let mut mentions = self.record.mentions.get(path).cloned().unwrap_or_default();
        mentions.retain(|mention| self.record.step(mention.step).started <= until);
        mentions.retain(|mention| only.is_none_or(|session| mention.step.session == session));
        mentions.sort_by_key(|mention| (self.time_of(*mention), mention.step));
        let mut files = Vec::<SessionFile>::new();
        // The index of the view that last knew the whole text.
        let mut last_known: Option<usize> = None;
        for mention in mentions {
            let session = &self.record.sessions[mention.step.session];
            // A fork's dropped steps may have been undone or not. Its parent, if read, shows the latter.
            let has_both_views = session.first_seq == 0 && !session.dropped.is_empty();
            for skips_dropped in [true, false].into_iter().take(1 + usize::from(has_both_views)) {
                let index = index_of_view(&mut files, mention.step.session, path, skips_dropped);
                files[index].steps.insert(self.record.step(mention.step).hash);
                if skips_dropped && self.record.is_dropped(mention.step) {
                    continue;
                }
                let elsewhere = last_known.filter(|at| *at != index && files[*at].is_known());
                let elsewhere =
                    elsewhere.and_then(|at| files[at].versions.text().map(String::from));
                self.apply(&mut files[index], mention, elsewhere.as_deref())?;
                last_known = files[index].is_known().then_some(index).or(last_known);
            }
        }
        Ok(files)
    }

    /// When the file was as `mention` says.
    fn time_of(&self, mention: Mention) -> i64 {
        let step = self.record.step(mention.step);
        match mention.kind {
            MentionKind::Note(index) => match &step.files[index] {
                FileNote { role: FileRole::ChangedAfter | FileRole::Listed, time, .. } => {
                    step.started.max(*time)
                }
                _ => step.started,
            },
            MentionKind::HereDocument(_) | MentionKind::Input => step.started,
        }
    }

    /// Moves `file` on by one mention. `elsewhere` is its last text, if another session had that.
    fn apply(
        &mut self,
        file: &mut SessionFile,
        mention: Mention,
        elsewhere: Option<&str>,
    ) -> Result<()> {
        let step = self.record.step(mention.step);
        // A file tool writes once it has been allowed to. A command may write, and then commit.
        let is_file_tool = Effects::of_tool(&step.name).changes_named_files();
        let time = if is_file_tool { step.ended } else { step.started };
        let writer = Writer { step: mention.step, time, is_from_snapshot: false };
        let note = match mention.kind {
            MentionKind::Note(index) => &step.files[index],
            MentionKind::Input => return self.apply_call(file, writer, elsewhere),
            MentionKind::HereDocument(index) => {
                let document = &self.record.here_documents[index];
                let (text, is_appended) = (document.text.clone(), document.is_appended);
                match is_appended {
                    true => file.versions.replace_part(self.table, "", &text, writer),
                    false => self.overwrite(file, text, writer, elsewhere),
                }
                return Ok(());
            }
        };
        match (note.role, note.state) {
            (FileRole::Read, state) if step.succeeded != Some(false) => {
                let item =
                    if let FileState::Recorded(item) = state { Some(item) } else { step.before };
                let text = self.text(item)?;
                match text {
                    Some(text) => file.find(self.table, &text, time),
                    None => file.parts_read.extend(step.output.filter(|_| !is_file_tool)),
                }
                file.last_reader = Some(mention.step).filter(|_| state != FileState::Absent);
            }
            (FileRole::Read, _) => {}
            (_, FileState::Absent) => file.find(self.table, "", note.time),
            (FileRole::Written, FileState::Unrecorded) => {
                self.apply_call(file, writer, elsewhere)?;
                file.last_reader = None;
            }
            (_, FileState::Unrecorded) => file.is_outdated = true,
            (role, FileState::Recorded(item)) => match (role, self.text(Some(item))?) {
                (FileRole::Listed, None) => file.is_outdated = true,
                (FileRole::Listed, Some(text)) => {
                    if file.versions.text().is_some_and(|known| known != text) {
                        let command = self.record.command_before_new_listing(mention.step)?;
                        self.unclear.erased.extend(command);
                    }
                    file.find(self.table, &text, note.time);
                }
                (_, None) => self.give_up(file, writer),
                (FileRole::Written, Some(text)) => self.apply_program(file, text, writer),
                (FileRole::ChangedAfter, Some(text)) if self.is_authored(step)? => {
                    self.apply_snapshot(file, text, Writer { is_from_snapshot: true, ..writer });
                }
                (_, Some(text)) => file.find(self.table, &text, note.time),
            },
        }
        Ok(())
    }

    /// Applies a call that says which file it wrote, and has the change in its input.
    fn apply_call(
        &mut self,
        file: &mut SessionFile,
        writer: Writer,
        elsewhere: Option<&str>,
    ) -> Result<()> {
        let step = self.record.step(writer.step);
        let input = self.text(step.input)?.unwrap_or_default();
        if step.input.is_some_and(|input| input.masked) {
            self.unclear.masked.insert(writer.step);
        }
        let arguments: Value = serde_json::from_str(&input).unwrap_or_default();
        match (step.name.as_str(), arguments["content"].as_str()) {
            ("Write" | "Edit" | "MultiEdit", _) if step.succeeded == Some(false) => {}
            ("Write", Some(text)) => self.apply_write(file, text.to_owned(), writer, elsewhere)?,
            ("Edit" | "MultiEdit", _) if arguments.is_object() => {
                // Its read of the file has given the text before it, if the transcript has that.
                let mut is_seen = step.before.is_some() && file.last_reader == Some(writer.step);
                is_seen &= file.versions.all.last().is_some_and(|last| last.is_whole);
                let edits = arguments["edits"].as_array().map(Vec::as_slice);
                for edit in edits.unwrap_or(std::slice::from_ref(&arguments)) {
                    is_seen &= self.apply_edit(file, edit, writer, elsewhere, is_seen)?;
                }
            }
            _ => {
                let patches = patches_in(&input);
                let mut own: Vec<_> = patches.iter().flat_map(|it| file_patches(it)).collect();
                keep_patches_of(&file.path, &mut own);
                if own.is_empty() {
                    self.give_up(file, writer);
                }
                own.iter().for_each(|patch| file.patch(self.table, patch, writer));
            }
        }
        Ok(())
    }

    fn apply_write(
        &mut self,
        file: &mut SessionFile,
        text: String,
        writer: Writer,
        elsewhere: Option<&str>,
    ) -> Result<()> {
        let step = self.record.step(writer.step);
        let output = self.text(step.output)?.unwrap_or_default();
        let is_new_file = step.created_file.or_else(|| creates_file(&output));
        match self.text(step.before)? {
            Some(before) => file.find(self.table, &before, writer.time),
            None if is_new_file == Some(true) => file.find(self.table, "", writer.time),
            // The tool must have read the file since it last changed, so a text from before is no use.
            None if is_new_file == Some(false) || file.last_reader.is_some() => {
                let was_read_in_part = file
                    .last_reader
                    .is_some_and(|reader| self.record.step(reader).before.is_none());
                if was_read_in_part || !file.is_known() {
                    self.unclear.over_unknown_text.insert(writer.step);
                    file.find(self.table, &text, writer.time);
                    return Ok(());
                }
            }
            None => {
                self.overwrite(file, text, writer, elsewhere);
                return Ok(());
            }
        }
        file.write(self.table, text, writer, Layout::Counts);
        Ok(())
    }

    /// Applies a write of the whole file that does not say what was there, if anything was.
    fn overwrite(
        &mut self,
        file: &mut SessionFile,
        text: String,
        writer: Writer,
        elsewhere: Option<&str>,
    ) {
        if let Some(earlier) = elsewhere {
            file.versions.find(self.table, earlier, writer.time, false);
        } else if file.is_outdated || (!file.is_known() && file.last_reader.is_some()) {
            self.unclear.over_unknown_text.insert(writer.step);
            return file.find(self.table, &text, writer.time);
        }
        file.write(self.table, text, writer, Layout::Counts);
    }

    /// Applies one replacement. False if it fits no known text, and so is kept as a part.
    fn apply_edit(
        &mut self,
        file: &mut SessionFile,
        edit: &Value,
        writer: Writer,
        elsewhere: Option<&str>,
        is_seen: bool,
    ) -> Result<bool> {
        let (Some(old), Some(new)) = (edit["old_string"].as_str(), edit["new_string"].as_str())
        else {
            self.give_up(file, writer);
            return Ok(false);
        };
        if file.edit(self.table, edit, writer, elsewhere, is_seen) {
            return Ok(true);
        }
        // It may start or end inside a line, the rest of which only a read shows.
        let mut around = None;
        for output in file.parts_read.iter().rev() {
            if around.is_none() {
                around = self.text(Some(*output))?.and_then(|it| rest_of_lines(&it, old));
            }
        }
        let [start, end] = around.unwrap_or_default();
        let [old, new] = [old, new].map(|middle| format!("{start}{middle}{end}"));
        file.versions.replace_part(self.table, &old, &new, writer);
        Ok(false)
    }

    /// Applies the write of a step that recorded the whole file, as those of a scanned run do.
    fn apply_program(&mut self, file: &mut SessionFile, text: String, writer: Writer) {
        let step = self.record.step(writer.step);
        let reader = file.last_reader.take().map(|reader| self.record.step(reader));
        let was_read = reader.is_some_and(|reader| reader.run == step.run);
        if is_copying_program(&step.name) {
            return file.find(self.table, &text, writer.time);
        } else if !was_read {
            // It made every line afresh, even one that an earlier run had made too.
            file.find(self.table, "", writer.time);
        } else if !file.is_known() {
            self.unclear.over_unknown_text.insert(writer.step);
            return file.find(self.table, &text, writer.time);
        }
        file.write(self.table, text, writer, Layout::Ignored);
    }

    /// Applies what a hook found after a command.
    fn apply_snapshot(&mut self, file: &mut SessionFile, text: String, writer: Writer) {
        let steps = &self.record.sessions[file.session].fold.steps[..writer.step.index];
        let is_new = file.versions.all.is_empty() && steps.iter().any(|step| step.lists_project);
        if file.is_outdated || !(is_new || file.is_known() || file.was_last_written_by(writer)) {
            self.unclear.over_unknown_text.insert(writer.step);
            return file.find(self.table, &text, writer.time);
        }
        match file.is_known() || is_new {
            true => file.write(self.table, text, writer, Layout::Ignored),
            false => file.find(self.table, &text, writer.time),
        }
    }

    /// Whether what changed during `step` is its own work. A file tool's work is in its input.
    fn is_authored(&mut self, step: &FileStep) -> Result<bool> {
        let effects = Effects::of_tool(&step.name);
        if !effects.runs_commands() {
            let is_understood =
                ["Write", "Edit", "MultiEdit", "apply_patch"].contains(&&*step.name);
            return Ok(!is_understood && !step.name.is_empty() && effects.may_change_files());
        }
        let script = self.text(step.input)?.and_then(|input| Script::in_input(&input));
        Ok(script.is_some_and(|script| !script.may_copy()))
    }

    /// Notes a write whose text cannot be had.
    fn give_up(&mut self, file: &mut SessionFile, writer: Writer) {
        self.unclear.without_text.insert(writer.step);
        file.is_outdated = true;
    }

    /// The text of an item, unless it is too large or is no text.
    fn text(&mut self, item: Option<ContentRef>) -> Result<Option<String>> {
        let text = self.record.text(item.filter(|item| item.size <= MAX_FILE_BYTES))?;
        Ok(text.filter(|text| !text.contains(UNKNOWN_LINE)))
    }
}

/// Keeps the patches that leave their text at `path`: those that name the most of it.
fn keep_patches_of(path: &str, patches: &mut Vec<FilePatch<'_>>) {
    let length_named = |patch: &FilePatch<'_>| {
        let name = normalised(None, patch.moved_to.unwrap_or(patch.path));
        let name = name.trim_start_matches("../");
        (path == name || folder_above(path, name).is_some()).then_some(name.len())
    };
    let longest = patches.iter().filter_map(length_named).max();
    patches.retain(|patch| longest.is_some() && length_named(patch) == longest);
}

/// What stands before and after `part` on its lines, if the numbered lines of a read have it once.
fn rest_of_lines(output: &str, part: &str) -> Option<[String; 2]> {
    let unnumbered = output.lines().filter_map(|line| {
        let (number, text) = line.split_once(['→', '\t'])?;
        number.trim().parse::<u64>().ok().map(|_| text)
    });
    let text = unnumbered.collect::<Vec<_>>().join("\n") + "\n";
    let (before, after) = text.split_once(part).filter(|(_, after)| !after.contains(part))?;
    let end = after.lines().next().filter(|_| !part.ends_with('\n'));
    Some([before.rsplit('\n').next(), end].map(|rest| rest.unwrap_or_default().to_owned()))
}
