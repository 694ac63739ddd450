//! Goes through a session's calls and snapshots, and builds the history of each file.

use super::answer::Reason;
use super::effects::CommandRun;
use super::history::{FileHistories, Likeness};
use super::listed::ListedStep;
use super::numbered::text_of_whole_read;
use super::programs::UnnamedWrites;
use super::root::Root;
use super::shell::{FileEffect, ScriptReader};
use super::tools::CommandCall;
use crate::checkout::workspace::changes::{ToolCall, WorkspaceChange};
use crate::checkout::workspace::edits::creates_file;
use crate::checkout::workspace::files::{FileBody, MaskedText, NO_EARLIER_TEXT, Workspace};
use crate::checkout::workspace::merge::KeptFiles;
use crate::checkout::workspace::names::FolderCopy;
use crate::checkout::written::NOT_STORED;
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{ContentRef, Effects, Event, Json};
use crate::fold::Seq;
use crate::session::{ErasedFolder, OpenSession};
use crate::text::paths::{has_drive, plain, relative_to};

/// What Claude Code says when a person altered an edit, so that its input is not what was written.
const USER_MODIFIED: &str = "user modified your proposed";
/// What Codex says of a patch that it refused as a whole.
const PATCH_REFUSED: &str = "verification failed";

/// Builds the histories of a session's files.
pub(super) struct HistoryBuilder<'a> {
    pub(super) files: FileHistories,
    /// The folders of the session from whose paths a name was erased.
    pub(super) erased_folders: Vec<ErasedFolder>,
    session: &'a OpenSession,
    root: &'a Root,
    /// The folder in which the session began, if that is known.
    project: Option<&'a str>,
    folder_of_step: &'a dyn Fn(Event<'_>) -> Option<String>,
    scripts: ScriptReader,
    kept_files: KeptFiles,
    /// Whether the record lacks the steps of some subagent.
    lacks_subagent: bool,
    /// Whether the next change is the first of a fork.
    is_at_fork: bool,
    /// Whether a read has shown that this client numbers the empty line after a final newline.
    numbers_empty_last_line: bool,
}

impl<'a> HistoryBuilder<'a> {
    pub(super) fn new(
        session: &'a OpenSession,
        workspace: Workspace,
        root: &'a Root,
        project: Option<&'a str>,
        folder_of_step: &'a dyn Fn(Event<'_>) -> Option<String>,
    ) -> Self {
        let causes = [GapCause::SubagentNotFound.name(), GapCause::SubagentInPart.name()];
        Self {
            files: FileHistories::new(workspace),
            erased_folders: Vec::new(),
            is_at_fork: false,
            numbers_empty_last_line: false,
            session,
            root,
            project,
            folder_of_step,
            scripts: ScriptReader::default(),
            kept_files: KeptFiles::default(),
            lacks_subagent: session.graph.gaps().any(|(cause, _)| causes.contains(&cause)),
        }
    }

    /// Lets the true path of each folder that was erased before `change` stand for its copy.
    pub(super) fn name_paths_for(&mut self, change: &WorkspaceChange) {
        self.name_paths(|folder| {
            change.step.is_some_and(|step| folder.was_erased_before(step as u64))
                || (change.snapshot.is_some() && folder.was_erased_by(change.millis))
        });
    }

    fn name_paths(&mut self, was_erased: impl Fn(&ErasedFolder) -> bool) {
        let erased = self.erased_folders.iter().filter(|folder| was_erased(folder));
        self.files.workspace.names.get_or_insert_default().erased = erased.cloned().collect();
    }

    pub(super) fn take_listed(&mut self, listed: &ListedStep) {
        self.name_paths(|folder| folder.was_erased_before(listed.step as u64));
        listed.apply_to(&mut self.files);
        self.files
            .steps_without_paths
            .retain(|step| *step != listed.step || listed.files.is_empty());
        self.files.unobserved.extend(listed.has_unseen_process.then_some(listed.step));
    }

    /// Moves on to the moment after `change`.
    pub(super) fn take(&mut self, change: &WorkspaceChange) -> Result<()> {
        let step = change.step.unwrap_or_default();
        let is_dropped = change.step.is_some_and(|step| self.session.graph.is_dropped(step));
        let paths = change
            .call
            .as_ref()
            .map(|call| self.files.workspace.paths_of(call))
            .unwrap_or_default();
        if let Some(call) = &change.call {
            self.before_call(call, step, &paths)?;
        }
        let is_at_fork = std::mem::take(&mut self.is_at_fork);
        if let Some(snapshot) = &change.snapshot {
            let is_command = change.call.as_ref().is_some_and(|call| call.is_command);
            if is_command && !is_at_fork && self.files.is_listed_again(snapshot) {
                self.files.before_second_listing(snapshot, step);
            } else {
                self.files.before_snapshot(snapshot, change, &paths);
            }
        }
        let is_listing = change.snapshot.as_ref().is_some_and(|snapshot| snapshot.folder.is_some());
        let workspace = &mut self.files.workspace;
        // A listing starts the workspace afresh, and lacks the files that the hooks ignore.
        let changed =
            self.files.by_path.iter().filter(|(_, history)| is_listing && history.first.is_some());
        let earlier: Vec<_> = changed
            .filter_map(|(path, _)| {
                Some((path.clone(), workspace.files.get(path)?.clone(), workspace.is_watched(path)))
            })
            .collect();
        match change.step {
            Some(_) if is_dropped => self.kept_files.leave_out(workspace, change),
            Some(step) => self.kept_files.keep(workspace, change, self.session.graph.hash(step)),
            None => workspace.apply(change),
        }
        for (path, file, was_watched) in earlier {
            if self.files.body(&path).is_none() {
                self.files.workspace.files.insert(path.clone(), file);
                let folder = self.files.workspace.listed_folder();
                let is_listed = folder.is_some_and(|it| relative_to(it, &path).is_some());
                let history = self.files.of(&path);
                match was_watched {
                    false => {}
                    // A listing of another folder does not show that the file is gone.
                    true if !is_listed => history.doubt(Reason::ResultUnknown, step),
                    true if history.steps.last() == Some(&step) => {
                        self.files.workspace.set_unlisted(&path);
                    }
                    true => self.files.observe(&path, FileBody::Absent, step),
                }
            }
        }
        for (to, from) in std::mem::take(&mut self.files.workspace.moved_from) {
            self.files.note_move(&from, &to);
        }
        if let Some(call) = &change.call {
            self.after_call(call, change, &paths, is_dropped)?;
        }
        if change.snapshot.is_some() {
            self.files.after_snapshot(is_listing);
        }
        Ok(())
    }

    /// Takes in what `call` found in its files, and notes those that it is about to change.
    fn before_call(&mut self, call: &ToolCall, step: Seq, paths: &[String]) -> Result<()> {
        let is_read = call.tool.ends_with("Read");
        if !call.succeeded || (is_read && self.files.workspace.listed_folder().is_some()) {
            return Ok(());
        }
        let names_files =
            Effects::of_tool(&call.tool).changes_named_files() || !call.paths.is_empty();
        if !is_read && names_files && paths.len() < call.paths.len().max(1) {
            self.files.steps_without_paths.push(step);
        }
        let is_new_file = match call.created_file {
            None if call.tool == "Write" && call.before.is_none() => {
                creates_file(&self.output_of(step)?.text)
            }
            stated => stated,
        };
        let opened =
            if is_read || paths.is_empty() { Vec::new() } else { self.files_opened_by(step)? };
        for path in paths {
            let is_unnamed = self.files.body(path).is_none();
            // An edit that creates its file reports an empty text, as it does of an empty file.
            let may_create = is_unnamed
                && call.tool.ends_with("Edit")
                && call.before.is_some_and(|it| it.size == 0);
            let before = call.before.filter(|_| !may_create && is_new_file != Some(true));
            match before.map(FileBody::Stored) {
                // The hooks have the very bytes, even of a file that is not text.
                Some(seen)
                    if self.files.workspace.is_watched(path)
                        && self.files.compare(path, &seen) == Likeness::Unknown => {}
                Some(seen) => self.files.observe(path, seen, step),
                None if is_new_file == Some(true) => {
                    self.files.observe(path, FileBody::Absent, step)
                }
                None => {}
            }
            if is_read {
                self.learn_from_numbered_lines(call, step, path)?;
                continue;
            }
            let existed =
                !may_create && is_new_file.map_or(opened.contains(path), |is_new| !is_new);
            if !existed && self.files.body(path).is_none() {
                self.files.of(path).doubt(Reason::AssumedNew, step);
            }

            if has_drive(path) && !self.files.workspace.is_watched(path) {
                self.files.of(path).doubt(Reason::LineEndsUnknown, step);
            }
            let earlier =
                if existed { FileBody::Unknown(NO_EARLIER_TEXT) } else { FileBody::Absent };
            self.files.begin_change(path, step, earlier);
        }
        Ok(())
    }

    /// Takes the text of a file from the output of a read, if nothing better is known of it.
    fn learn_from_numbered_lines(&mut self, read: &ToolCall, step: Seq, path: &str) -> Result<()> {
        let is_untouched = self.files.of(path).first.is_none();
        let is_unknown = matches!(self.files.body(path), None | Some(FileBody::Unknown(_)));
        if !(read.is_own_tool && is_untouched && is_unknown) {
            return Ok(());
        }
        let input = read
            .input
            .and_then(|input| self.files.workspace.read_text(input).ok())
            .unwrap_or_default();
        let output = self.output_of(step)?;
        if let Some(mut text) = text_of_whole_read(&input.text, &output.text) {
            if text.ends_with('\n') {
                self.numbers_empty_last_line = true;
            } else if !text.is_empty() && !self.numbers_empty_last_line {
                // The lines do not show how the file ends, and nearly every file ends in a newline.
                text.push('\n');
            }
            self.files.observe(path, FileBody::Computed(MaskedText { text, ..output }), step);
            self.files.of(path).doubt(Reason::FromNumberedLines, step);
        }
        Ok(())
    }

    fn after_call(
        &mut self,
        call: &ToolCall,
        change: &WorkspaceChange,
        paths: &[String],
        is_dropped: bool,
    ) -> Result<()> {
        let (graph, step) = (&self.session.graph, change.step.unwrap_or_default());
        let is_read = call.tool.ends_with("Read");
        if graph.is_refused(step) || is_read || (paths.is_empty() && !call.is_command) {
            let is_delegation = graph.effects(step).names().any(|name| name == "agent");
            if is_delegation && self.lacks_subagent {
                self.files.note_unnamed_writes(UnnamedWrites::Program, step);
                self.files.unobserved.push(step);
            }
            return Ok(());
        }
        let input = call.input.and_then(|input| self.files.workspace.read_text(input).ok());
        let mut effects = Vec::new();
        if call.succeeded {
            let output = if paths.is_empty() { String::new() } else { self.output_of(step)?.text };
            let was_altered =
                output.lines().next().is_some_and(|line| line.contains(USER_MODIFIED));
            for path in paths {
                if was_altered {
                    self.files.of(path).doubt(Reason::ChangedByOthers, step);
                }

                if input.is_none()
                    && !(change.snapshot.is_some() && self.files.workspace.is_watched(path))
                {
                    self.files.workspace.set(path, FileBody::Unknown(NOT_STORED));
                } else if call.tool == "Write" || self.was_created_by(path, step) {
                    self.files.settle(path);
                }
                if call.is_assumed {
                    self.files.of(path).doubt(Reason::OutcomeUnknown, step);
                }
            }
        } else {
            // A patch can fail halfway, and a call with no result may have run.
            let is_atomic =
                ["Write", "Edit", "MultiEdit", "NotebookEdit"].contains(&call.tool.as_str());
            let wrote_nothing = graph.has_failed(step)
                && (is_atomic || self.output_of(step)?.text.contains(PATCH_REFUSED));
            effects
                .extend(paths.iter().filter(|_| !wrote_nothing).cloned().map(FileEffect::MayWrite));
        }
        let event = self.session.event(step)?;
        // A scanned tool lists its files, unless it started a process.
        let lists_its_files =
            event.get().is_scanned_tool_call() && !graph.effects(step).runs_commands();
        if call.is_command && !lists_its_files {
            let folder = (self.folder_of_step)(event.get());
            let command = CommandCall {
                tool: &call.tool,
                input: input.as_ref().map(|input| input.text.as_str()),
                // What a dropped command did is not undone here, so it only leaves its files in doubt.
                succeeded: call.succeeded && !is_dropped && folder.is_some(),
                folder: folder.or(self.root.folder.clone()).map(|folder| plain(&folder)),
            };
            effects.extend(command.effects(&mut self.scripts));
        }
        let (count, is_observed) = (self.files.unnamed_writes.len(), change.snapshot.is_some());
        let mut run = CommandRun { files: &mut self.files, root: self.root, step, is_observed };
        effects.into_iter().for_each(|effect| run.apply(effect));
        self.files.unobserved.extend((self.files.unnamed_writes.len() > count).then_some(step));
        Ok(())
    }

    /// Whether `step` made the file at `path` from nothing.
    fn was_created_by(&mut self, path: &str, step: Seq) -> bool {
        let history = self.files.of(path);
        history.steps == [step] && history.began_absent() && history.moved_from.is_none()
    }

    /// Puts the files that a fork kept in the place of the real ones.
    pub(super) fn leave_dropped_behind(&mut self) {
        let graph = &self.session.graph;
        for conflict in std::mem::take(&mut self.kept_files).replace_in(&mut self.files.workspace) {
            let history = self.files.of(&conflict.path);
            let step = history.steps.iter().find(|step| graph.hash(**step) == conflict.step);
            history.doubt(Reason::ConflictWithDropped, step.copied().unwrap_or_default());
        }
    }

    /// Notes where a fork went on, if that is in a checkout. `change` is its first.
    pub(super) fn enter_fork(&mut self, change: &WorkspaceChange) -> Result<()> {
        self.is_at_fork = true;
        let workspace = &mut self.files.workspace;
        let listed = change.snapshot.as_ref().and_then(|it| workspace.read_path(it.folder?));
        let original = workspace.listed_folder().or(self.project).map(plain);
        let Some((original, step)) = original.zip(change.step) else { return Ok(()) };
        let is_elsewhere = |folder: &String| {
            self.root.folder.as_ref().is_some_and(|root| relative_to(root, folder).is_none())
        };
        let folder =
            (self.folder_of_step)(self.session.event(step)?.get()).map(|folder| plain(&folder));
        let erased = workspace.names.iter().flat_map(|names| &names.erased);
        let as_copy = erased.filter_map(|it| it.copy_of_inner(folder.as_deref()?)).next();
        let folder = as_copy.or(folder);
        let copy =
            listed.filter(|_| workspace.listed_folder().is_some()).or(folder.filter(is_elsewhere));
        if let Some(copy) = copy.filter(|copy| relative_to(copy, &original).is_none()) {
            workspace.names.get_or_insert_default().copies.push(FolderCopy { copy, original });
        }
        Ok(())
    }

    /// The result of the call at `step`. It is empty if that cannot be had.
    fn output_of(&mut self, step: Seq) -> Result<MaskedText> {
        let events = self.session.with_amendments(step)?;
        let output = events.iter().rev().find_map(|event| event.get().content_named("output"));
        Ok(output.and_then(|item| self.files.workspace.read_text(item).ok()).unwrap_or_default())
    }

    /// The files that had to exist for the call at `step` to succeed.
    fn files_opened_by(&mut self, step: Seq) -> Result<Vec<String>> {
        let event = self.session.event(step)?;
        let reads = event.get().data().get("reads").into_iter().flat_map(Json::items);
        let items: Vec<ContentRef> = reads
            .filter_map(|entry| event.get().content_named(&entry.get_str("path_in")?))
            .collect();
        Ok(items.into_iter().filter_map(|item| self.files.workspace.read_path(item)).collect())
    }
}
