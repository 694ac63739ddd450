//! Makes calls of the edits and shell commands that Aider says it applied, ran or left out.
//!
//! An edit that no notice mentions is no call: Aider ignores those of `/ask`, and those of a reply
//! that made it add a file and ask again.

use foldhash::HashSet;
use serde_json::json;

use super::edits::{BLOCKS, Change, Edit, EditedFile};
use super::entries::{Author, Entry};
use super::questions::Question;
use super::reader::Reader;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Decider, ToolAction,
};

impl Reader<'_> {
    /// Notes the answer to the question in `entry`, if that is one, and what it allowed or refused.
    pub(super) fn read_question<'e>(
        &mut self,
        at: AgentRecord<'_>,
        entry: &'e Entry,
    ) -> Option<Question<'e>> {
        let question = Question::in_notice(&entry.text)?;
        let decided_by = self.permissions.decider(&question);
        let entries = self.entries;
        let is_about_typing = |it: &&Entry| it.text.starts_with("Please answer with one of");
        let earlier = entries[..self.next - 1].iter().rev().skip_while(is_about_typing).take(2);
        let subject = earlier.filter(|it| it.author == Author::Aider).map(|it| &*it.text).next();
        let about = |opening| subject.filter(|_| question.text.starts_with(opening));
        let to_create = about("Create new file?")
            .or_else(|| question.between("Allow creation of new file ", "?"));
        let to_edit = about("Allow edits to file that ")
            .or_else(|| question.between("Allow edits to ", " which was not"));
        let to_add = about("Add file to the chat?").or_else(|| {
            question.between("Add ", " to the chat?").filter(|it| Some(*it) == subject)
        });
        if let Some(path) = to_create.or(to_edit) {
            self.workspace.deciders.insert(path.to_owned(), decided_by);
        }
        if let Some(commands) = about("Run shell command") {
            self.workspace.shell_consent = question.is_accepted().then_some(decided_by);
            if !question.is_accepted() {
                let lines: Vec<_> = commands.lines().map(str::trim_end).collect();
                self.add_shell_call(at, entry, &lines.join("\n"), CallEnd::Refused, decided_by);
            }
        }
        if question.is_accepted() {
            self.workspace.empty_files.extend(to_create.map(str::to_owned));
            if let Some(name) = to_add {
                self.add_file(at, entry, name);
            }
        }
        Some(question)
    }

    /// Adds the steps that a notice gives the outcome of. False if it is no such notice.
    pub(super) fn read_outcome(&mut self, at: AgentRecord<'_>, entry: &Entry) -> bool {
        let text = entry.text.as_str();
        let skipped = text.strip_prefix("Skipping edits to ").map(|rest| {
            let ignored = rest.strip_suffix(" that matches gitignore spec.");
            ignored.map_or((rest, None), |path| (path, Some(Decider::Rule)))
        });
        let dry_run = text.strip_prefix("Did not apply edit to ");
        let dry_run =
            dry_run.map(|rest| (rest.trim_end_matches(" (--dry-run)"), Some(Decider::Mode)));
        if text.starts_with("Applied edit to ") {
            self.add_applied_edits(at, entry);
        } else if let Some((path, decided_by)) = skipped.or(dry_run) {
            let file = self.workspace.take_skipped(path);
            let output = Some(text.to_owned());
            let result =
                CallResult { end: CallEnd::Refused, output, decided_by, ..CallResult::default() };
            self.add_edit(at, entry.line.to_string(), file, result);
        } else if text.starts_with("The LLM did not conform ") || text.starts_with("Malformed resp")
        {
            self.add_failed_edits(at, entry);
        } else if let Some(command) = text.strip_prefix("Running ")
            && let Some(decided_by) = self.workspace.shell_consent
        {
            self.add_shell_call(at, entry, command, CallEnd::NotRecorded, decided_by);
        } else if let Some(hash) = hash_after("Commit ", text) {
            let files = std::mem::take(&mut self.workspace.uncommitted);
            self.workspace.commits.insert(hash.to_owned(), files);
            let key = format!("line:{}", entry.line);
            self.conversation.context(at, &key, "commit", Some(text.to_owned()));
        } else if let Some(files) = hash_after("Removed: ", text)
            .and_then(|hash| self.workspace.commits.remove(hash))
            .filter(|files| !files.is_empty())
        {
            self.add_undo(at, entry, &files);
        } else {
            return false;
        }
        true
    }

    fn add_call(&mut self, at: AgentRecord<'_>, call: Call, result: CallResult) {
        let id = call.id.clone();
        self.conversation.call(at, call);
        self.conversation.end_turn_with(&id);
        self.conversation.result(at, &id, result);
    }

    /// Adds a shell command. Neither its output nor its exit code is recorded.
    fn add_shell_call(
        &mut self,
        at: AgentRecord<'_>,
        entry: &Entry,
        command: &str,
        end: CallEnd,
        decided_by: Option<Decider>,
    ) {
        let call = Call {
            id: entry.line.to_string(),
            name: "shell".to_owned(),
            input: Some(json!({ "command": command }).to_string()),
            action: ToolAction::Shell { command: command.to_owned(), folder: None },
            ..Call::default()
        };
        self.add_call(at, call, CallResult { end, decided_by, ..CallResult::default() });
    }

    fn add_edit(&mut self, at: AgentRecord<'_>, id: String, file: EditedFile, result: CallResult) {
        let workspace = &mut self.workspace;
        let is_applied = matches!(result.end, CallEnd::Succeeded | CallEnd::NotRecorded);
        let is_new = is_applied && workspace.empty_files.remove(&file.path);
        let decided_by = result.decided_by.or(workspace.deciders.remove(&file.path).flatten());
        let call = file.to_call(id, is_new);
        workspace.uncommitted.extend(is_applied.then_some(file));
        let is_new_file = is_new.then_some(true);
        self.add_call(at, call, CallResult { is_new_file, decided_by, ..result });
    }

    /// Adds a call for `first`, and for each like notice straight after it.
    fn add_applied_edits(&mut self, at: AgentRecord<'_>, first: &Entry) {
        let entries = self.entries;
        let notices = entries[self.next - 1..].iter().take_while(|it| it.author == Author::Aider);
        let paths: Vec<_> =
            notices.map_while(|it| it.text.strip_prefix("Applied edit to ")).collect();
        self.next += paths.len() - 1;
        for (line, file) in (first.line..).zip(self.workspace.take_applied(&paths)) {
            let output = Some(format!("Applied edit to {}", file.path));
            let result = CallResult { end: CallEnd::Succeeded, output, ..CallResult::default() };
            self.add_edit(at, line.to_string(), file, result);
        }
    }

    /// Adds one failed call for a reply that Aider could not apply, after a call for each file that
    /// it changed all the same.
    fn add_failed_edits(&mut self, at: AgentRecord<'_>, entry: &Entry) {
        let report = self.take_rest_of_report();
        let lines: Vec<_> = report.lines().collect();
        let words = |text: &str| text.split_whitespace().collect::<String>();
        let failed: HashSet<_> = BLOCKS.blocks(&lines).iter().map(|it| words(&it.old)).collect();
        let is_failed = |edit: &mut Edit| matches!(&edit.change, Change::Replace { old, .. } if failed.contains(&words(old)));
        let mut failed: Vec<_> = self.workspace.edits.extract_if(.., is_failed).collect();
        let failed_hunks = lines.iter().filter(|line| line.starts_with("UnifiedDiffNo")).count();
        // Aider applies the hunks that match, and does not say which those were.
        let has_other_hunks = (1..self.workspace.edits.len()).contains(&failed_hunks);
        let applied_blocks = lines.iter().find_map(|line| {
            line.strip_prefix("# The other ")?.split(' ').next()?.parse::<usize>().ok()
        });
        let is_accounted_for = applied_blocks == Some(self.workspace.edits.len());
        if applied_blocks.is_some() || has_other_hunks {
            let mut names: Vec<_> = self.workspace.edits.iter().map(|it| it.name.clone()).collect();
            names.sort();
            names.dedup();
            let paths: Vec<_> =
                names.iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
            for (number, file) in (1..).zip(self.workspace.take_applied(&paths)) {
                let end = if is_accounted_for { CallEnd::Succeeded } else { CallEnd::NotRecorded };
                let file = EditedFile { is_certain: file.is_certain && is_accounted_for, ..file };
                let result = CallResult { end, ..CallResult::default() };
                self.add_edit(at, format!("{}.{number}", entry.line), file, result);
            }
        }
        failed.append(&mut self.workspace.edits);
        let path = failed.first().map(|edit| edit.name.clone()).unwrap_or_default();
        let changes = failed.into_iter().filter(|it| it.name == path).map(|it| it.change).collect();
        let file = EditedFile { path, changes, is_certain: true };
        let mut call = file.to_call(entry.line.to_string(), false);
        if file.path.is_empty() {
            (call.input, call.action) = (None, ToolAction::Internal);
        }
        let output = Some(format!("{}\n{report}", entry.text));
        self.add_call(
            at,
            call,
            CallResult { end: CallEnd::Failed, output, ..CallResult::default() },
        );
    }

    /// Adds a call for each file that `/undo` put back. The chat itself stays as it was.
    fn add_undo(&mut self, at: AgentRecord<'_>, entry: &Entry, files: &[EditedFile]) {
        for (number, file) in (1..).zip(files.iter().rev()) {
            let call = Call {
                id: format!("{}.{number}", entry.line),
                name: "undo".to_owned(),
                input: Some(json!({ "file_path": file.path }).to_string()),
                action: file.undoing(),
                ..Call::default()
            };
            let result = CallResult {
                end: CallEnd::Succeeded,
                output: Some(entry.text.clone()),
                decided_by: Some(Decider::Person),
                ..CallResult::default()
            };
            self.add_call(at, call, result);
        }
    }
}

/// The hash of the commit that `notice` names after `opening`.
fn hash_after<'a>(opening: &str, notice: &'a str) -> Option<&'a str> {
    let hash = notice.strip_prefix(opening)?.split_whitespace().next()?;
    (hash.len() >= 7 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}
