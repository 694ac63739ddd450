//! An agent's files in memory, as its calls and the hooks' snapshots are applied in order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use serde_json::{Map, Value};

use super::changes::{Snapshot, SnapshotState, ToolCall, WorkspaceChange};
use super::edits::apply_edits;
use super::names::PathNames;
use super::patch::{FileAction, file_patches, patches_in};
use crate::checkout::folder::CheckoutFolder;
use crate::checkout::paths::common_ancestor;
use crate::checkout::written::{LeftOutFile, NOT_STORED, WrittenFiles, stored_bytes};
use crate::error::Result;
use crate::event::ContentRef;
use crate::event::own::ContentCopied;
use crate::store::Content;

const SKIPPED: &str = "is a link, a file of secrets, ignored, too large or unreadable";
pub(super) const NOT_REPEATABLE: &str = "was changed in a way that cannot be repeated";
pub(super) const NO_EARLIER_TEXT: &str = "was changed, but what it held before was not stored";
pub(super) const READ_IN_PART: &str = "was read, but not stored whole";
pub(super) const NOT_TEXT: &str = "is not text";

/// Text from the log, or made from such text.
#[derive(Clone, Default)]
pub(super) struct MaskedText {
    pub(super) text: String,
    /// Whether a secret was masked in it, or some text erased from it.
    pub(super) is_masked: bool,
}

/// What a file holds.
#[derive(Clone)]
pub(super) enum FileBody {
    Stored(ContentRef),
    /// What a file tool left in it.
    Computed(MaskedText),
    Absent,
    /// It is not known, for this reason.
    Unknown(&'static str),
}

/// One file of a [`Workspace`].
#[derive(Clone)]
pub(super) struct WorkspaceFile {
    pub(super) body: FileBody,
    pub(super) executable: bool,
    /// Whether something may have changed it since `body` was right.
    pub(super) is_doubtful: bool,
}

/// All that is known of an agent's files at one moment.
pub(super) struct Workspace {
    content: Content,
    /// The files, by their full paths.
    pub(super) files: BTreeMap<String, WorkspaceFile>,
    /// The folder that the hooks list, once they have.
    listed_folder: Option<String>,
    /// The files that the hooks have seen, and so do not ignore.
    watched: HashSet<String>,
    /// The files of patches that failed since the last snapshot, as the patches name them.
    partly_patched: Vec<String>,
    /// Whether a command has run since the last snapshot.
    has_unobserved_command: bool,
    /// What gives each file one name. Without it, paths stay as the log has them.
    pub(super) names: Option<PathNames>,
    /// The path from which a patch moved each file, by its new path.
    pub(super) moved_from: BTreeMap<String, String>,
}

impl Workspace {
    pub(super) fn new(content: Content) -> Self {
        Self {
            content,
            files: BTreeMap::new(),
            listed_folder: None,
            watched: HashSet::default(),
            partly_patched: Vec::new(),
            has_unobserved_command: false,
            names: None,
            moved_from: BTreeMap::new(),
        }
    }

    /// The folder that the hooks list, if they have listed one.
    pub(super) fn listed_folder(&self) -> Option<&str> {
        self.listed_folder.as_deref()
    }

    /// Whether the hooks report each change to the file at `path`.
    pub(super) fn is_watched(&self, path: &str) -> bool {
        self.watched.contains(path)
    }

    /// Takes in that a listing lacks the file at `path`, which the hooks had watched.
    pub(super) fn set_unlisted(&mut self, path: &str) {
        self.set(path, FileBody::Absent);
        self.watched.insert(path.to_owned());
    }

    /// Moves on to the moment after `change`.
    pub(super) fn apply(&mut self, change: &WorkspaceChange) {
        let file_tool_call = change.call.as_ref().filter(|call| !call.is_command);
        if let Some(call) = file_tool_call {
            self.apply_call(call);
        } else if let (Some(command), None) = (&change.call, &change.snapshot) {
            self.apply_unobserved_command(command);
        }
        if let Some(snapshot) = &change.snapshot {
            self.apply_snapshot(snapshot, file_tool_call.is_some());
        }
    }

    /// Each file that `change` is about to alter, as it is before that.
    pub(super) fn files_before(
        &mut self,
        change: &WorkspaceChange,
    ) -> BTreeMap<String, WorkspaceFile> {
        let call =
            change.call.as_ref().filter(|call| call.succeeded && !call.tool.ends_with("Read"));
        let mut paths = call.map(|call| self.paths_of(call)).unwrap_or_default();
        if let Some((call, path)) = call.zip(paths.first()) {
            self.learn_text_before(call, path);
        }
        // A listing of the whole project says what was there, and not what changed.
        let snapshot = change.snapshot.iter().filter(|snapshot| snapshot.folder.is_none());
        paths
            .extend(snapshot.flat_map(|it| &it.files).filter_map(|seen| self.read_path(seen.path)));
        let may_create = |call: &ToolCall| call.created_file.unwrap_or(call.tool == "Write");
        let is_new_unless_known = self.listed_folder.is_some() || call.is_some_and(may_create);
        let body =
            if is_new_unless_known { FileBody::Absent } else { FileBody::Unknown(NOT_STORED) };
        let unknown = WorkspaceFile { body, executable: false, is_doubtful: false };
        let with_file = |path: String| {
            let file = self.files.get(&path).unwrap_or(&unknown).clone();
            (path, file)
        };
        paths.into_iter().map(with_file).collect()
    }

    /// Takes in what `call` found in the file at `path`, unless that is known better.
    fn learn_text_before(&mut self, call: &ToolCall, path: &str) {
        // A snapshot has the very bytes, where a tool reports only their text.
        let is_exact =
            |file: &WorkspaceFile| !file.is_doubtful && matches!(file.body, FileBody::Stored(_));
        let Some(before) = call.before else { return };
        if self.is_watched(path) && self.files.get(path).is_some_and(is_exact) {
            return;
        }
        // Claude Code reports a text with LF, whatever its lines end in.
        let known = self.text_of_file(path).ok().filter(|known| {
            known.text.contains("\r\n")
                && self
                    .read_text(before)
                    .is_ok_and(|it| it.text == known.text.replace("\r\n", "\n"))
        });
        self.set(path, known.map_or(FileBody::Stored(before), FileBody::Computed));
    }

    /// Takes in a command after which no snapshot was taken, so that it may have changed any file.
    fn apply_unobserved_command(&mut self, command: &ToolCall) {
        for file in self.files.values_mut() {
            file.is_doubtful = true;
        }
        self.has_unobserved_command = true;
        // A command can hold a patch too, as Codex's scripts do.
        self.apply_call(command);
    }

    /// Does to the files that `call` names what its tool did.
    fn apply_call(&mut self, call: &ToolCall) {
        if !call.succeeded {
            return self.note_failed_patch(call);
        }
        let paths = self.paths_of(call);
        let Some(path) = paths.first() else { return };
        // A file that the hooks do not keep is left out on purpose, even if the agent read it.
        if self.listed_folder.is_some() && call.tool.ends_with("Read") {
            return;
        }
        self.learn_text_before(call, path);
        let input = call.input.and_then(|input| self.read_input(input)).unwrap_or_default();
        let arguments: Value = serde_json::from_str(&input.text).unwrap_or_default();
        let holding = |text: &str| {
            FileBody::Computed(MaskedText { text: text.into(), is_masked: input.is_masked })
        };
        match call.tool.as_str() {
            "Read" | "NotebookRead" => {
                for path in &paths {
                    if !self.files.contains_key(path) {
                        self.set(path, FileBody::Unknown(READ_IN_PART));
                    }
                }
            }
            "Write" => {
                let written = arguments["content"].as_str();
                self.set(path, written.map_or(FileBody::Unknown(NOT_STORED), holding));
            }
            "Edit" | "MultiEdit" => {
                // An edit of nothing creates its file.
                if arguments["old_string"] == "" || call.created_file == Some(true) {
                    self.set(path, holding(""));
                }
                self.rewrite(path, path, input.is_masked, &|text| apply_edits(text, &arguments));
            }
            _ => self.apply_patches(&paths, &input),
        }
        for path in paths.into_iter().filter(|_| call.is_assumed) {
            self.files.entry(path).and_modify(|file| file.is_doubtful = true);
        }
    }

    /// Notes the files of a patch that failed. It can fail halfway, and the client then calls no hook.
    fn note_failed_patch(&mut self, call: &ToolCall) {
        let input = call.input.filter(|_| call.tool == "apply_patch");
        let Some(input) = input.and_then(|input| self.read_text(input).ok()) else { return };
        for patch in patches_in(&input.text) {
            self.partly_patched
                .extend(file_patches(&patch).iter().map(|file| file.path.to_owned()));
        }
    }

    /// Applies the patches in a call's `input`. Any of its `paths` that none explains becomes unknown.
    fn apply_patches(&mut self, paths: &[String], input: &MaskedText) {
        // The importer has already worked out where each of the patch's own paths leads.
        let names = self.names.clone();
        let full_path = |name: &str| {
            let name =
                names.as_ref().map_or_else(|| name.to_owned(), |names| names.canonical(name));
            let name = name.trim_start_matches("./").trim_start_matches("../");
            paths
                .iter()
                .filter(|path| Path::new(path).ends_with(name))
                .min_by_key(|path| path.len())
        };
        let mut unexplained: Vec<_> = paths.iter().collect();
        for patch in patches_in(&input.text) {
            for file in file_patches(&patch) {
                let Some(from) = full_path(file.path) else { continue };
                let Some(to) = full_path(file.moved_to.unwrap_or(file.path)) else { continue };
                unexplained.retain(|path| *path != from && *path != to);
                if file.action == FileAction::Delete {
                    self.set(from, FileBody::Absent);
                    continue;
                }
                if file.action == FileAction::Add {
                    self.set(from, FileBody::Computed(MaskedText::default()));
                }
                self.rewrite(from, to, input.is_masked, &|text| file.apply_to(&text));
            }
        }
        for path in unexplained {
            self.set(path, FileBody::Unknown(NOT_REPEATABLE));
        }
    }

    /// Takes in what a hook saw, whether `after_file_tool` or after anything else.
    fn apply_snapshot(&mut self, snapshot: &Snapshot, after_file_tool: bool) {
        if let Some(folder) = snapshot.folder {
            self.listed_folder = self.read_path(folder);
            self.files.clear();
            self.watched.clear();
        }
        // Had anything changed a watched file unseen, this snapshot would list it.
        self.partly_patched.clear();
        self.has_unobserved_command = false;
        for (path, file) in &mut self.files {
            file.is_doubtful = !self.watched.contains(path);
        }
        for seen in &snapshot.files {
            let Some(path) = self.read_path(seen.path) else { continue };
            let body = match seen.state {
                // A file tool changes only the files that it names, and its call has been applied.
                SnapshotState::Unsettled if after_file_tool && snapshot.folder.is_none() => {
                    self.files.entry(path).and_modify(|file| file.is_doubtful = false);
                    continue;
                }
                SnapshotState::Unsettled => {
                    FileBody::Unknown("changed again before it could be read")
                }
                SnapshotState::Skipped => FileBody::Unknown(SKIPPED),
                SnapshotState::Absent => FileBody::Absent,
                SnapshotState::Stored { bytes, .. } => FileBody::Stored(bytes),
            };
            let executable = matches!(seen.state, SnapshotState::Stored { executable: true, .. });
            self.watched.insert(path.clone());
            self.files.insert(path, WorkspaceFile { body, executable, is_doubtful: false });
        }
    }

    /// Fills in files from the calls that came after this moment.
    ///
    /// What a later call is the first to find in a file was there already, unless a command came
    /// between. After a command, it is taken only for a file of which nothing is known, as doubtful.
    pub(super) fn infer_from_later_calls(&mut self, later: &[WorkspaceChange]) {
        let mut touched = HashSet::default();
        let mut is_after_command = false;
        for call in later.iter().filter_map(|change| change.call.as_ref()) {
            is_after_command |= call.is_command;
            if !call.succeeded {
                continue;
            }
            for path in self.paths_of(call) {
                let is_first = touched.insert(path.clone());
                let is_improvement = self.files.get(&path).is_none_or(|known| {
                    let is_unsure = known.is_doubtful || matches!(known.body, FileBody::Unknown(_));
                    is_unsure && !is_after_command
                });
                if let Some(before) = call.before.filter(|_| is_first && is_improvement) {
                    let body = FileBody::Stored(before);
                    let file =
                        WorkspaceFile { body, executable: false, is_doubtful: is_after_command };
                    self.files.insert(path, file);
                }
            }
        }
    }

    /// Gives the file at `path` a new body, which is not in doubt. Its mode stays.
    pub(super) fn set(&mut self, path: &str, body: FileBody) {
        let executable = self.files.get(path).is_some_and(|file| file.executable);
        self.files.insert(path.to_owned(), WorkspaceFile { body, executable, is_doubtful: false });
    }

    /// Replaces the file `from` with the file `to`, which holds its text after `edit`.
    ///
    /// The result is as doubtful as the original, and is masked if that or the edit was.
    fn rewrite(
        &mut self,
        from: &str,
        to: &str,
        is_edit_masked: bool,
        edit: &dyn Fn(String) -> Option<String>,
    ) {
        let is_doubtful = self.files.get(from).is_some_and(|file| file.is_doubtful);
        let edited = self.text_of_file(from).and_then(|old| {
            let text = edit(old.text).ok_or(NOT_REPEATABLE)?;
            Ok(MaskedText { text, is_masked: old.is_masked || is_edit_masked })
        });
        self.set(from, FileBody::Absent);
        self.set(to, edited.map_or_else(FileBody::Unknown, FileBody::Computed));
        self.files.entry(to.to_owned()).and_modify(|file| file.is_doubtful = is_doubtful);
        if from != to {
            self.moved_from.insert(to.to_owned(), from.to_owned());
        }
    }

    /// The text of the file at `path`, or why it is not known.
    fn text_of_file(&mut self, path: &str) -> Result<MaskedText, &'static str> {
        self.text_of(self.files.get(path).map(|file| file.body.clone()))
    }

    /// The text of a file with this body, or why it is not known.
    pub(super) fn text_of(&mut self, body: Option<FileBody>) -> Result<MaskedText, &'static str> {
        match body {
            Some(FileBody::Stored(item)) => self.read_text(item),
            Some(FileBody::Computed(text)) => Ok(text),
            Some(FileBody::Unknown(reason)) => Err(reason),
            Some(FileBody::Absent) | None => Err(NO_EARLIER_TEXT),
        }
    }

    /// The text of an item of content, or why it cannot be had.
    pub(super) fn read_text(&mut self, item: ContentRef) -> Result<MaskedText, &'static str> {
        let copy = self.content.copy_of(item.id).map_err(|_| "cannot be read")?;
        let bytes = stored_bytes(&mut self.content, copy.unwrap_or(item));
        let bytes = bytes.unwrap_or(Err("cannot be read"))?;
        let text = String::from_utf8(bytes).map_err(|_| NOT_TEXT)?;
        Ok(MaskedText { text, is_masked: item.masked || copy.is_some() })
    }

    /// The input of a call. A copy that has lost text only from the file's path still says exactly
    /// what was written.
    fn read_input(&mut self, item: ContentRef) -> Option<MaskedText> {
        let mut input = self.read_text(item).ok()?;
        if input.is_masked && !item.masked {
            let without_path = serde_json::from_str(&input.text).map(|mut fields: Map<_, _>| {
                fields.remove("file_path");
                Value::Object(fields).to_string()
            });
            input.is_masked = without_path.map_or(true, |it| it.contains(ContentCopied::MARKER));
        }
        Some(input)
    }

    /// A path that is stored as an item of content, if it can be had.
    pub(super) fn read_path(&mut self, item: ContentRef) -> Option<String> {
        let path = self.read_text(item).ok()?.text;
        Some(self.name_of(&path))
    }

    /// The one name of the file at a recorded `path`.
    pub(super) fn name_of(&self, path: &str) -> String {
        self.names.as_ref().map_or_else(|| path.to_owned(), |names| names.canonical(path))
    }

    pub(super) fn paths_of(&mut self, call: &ToolCall) -> Vec<String> {
        call.paths.iter().filter_map(|path| self.read_path(*path)).collect()
    }

    /// The deepest folder that holds all the files.
    pub(super) fn common_folder(&self) -> PathBuf {
        let folders =
            self.files.keys().filter_map(|path| Some(Path::new(path).parent()?.to_owned()));
        Path::new("/").join(common_ancestor(folders).unwrap_or_default())
    }

    /// `folder` as the files' paths have it, from which a name may have been erased.
    pub(super) fn as_in_copies(&self, folder: &str) -> PathBuf {
        let copied = self.files.keys().filter(|path| path.contains(ContentCopied::MARKER));
        let folders = copied.flat_map(|path| Path::new(path).ancestors().skip(1));
        let same =
            folders.filter(|it| ContentCopied::could_stand_for(&it.to_string_lossy(), folder));
        same.max_by_key(|it| it.as_os_str().len()).unwrap_or(Path::new(folder)).to_owned()
    }

    /// Writes every file whose body is known into `checkout`.
    pub(super) fn write(mut self, checkout: &CheckoutFolder) -> Result<WrittenFiles> {
        let reason = "may have been changed by a patch that failed";
        let mut written = WrittenFiles {
            left_out: self
                .partly_patched
                .into_iter()
                .map(|path| LeftOutFile { path, reason })
                .collect(),
            is_partial: self.listed_folder.is_none() || self.has_unobserved_command,
            ..WrittenFiles::default()
        };
        for (name, file) in self.files {
            if matches!(file.body, FileBody::Absent | FileBody::Unknown(_)) {
                written.unwritten.push(checkout.path_of(&name));
            }
            if matches!(file.body, FileBody::Unknown(SKIPPED)) {
                written.skipped.push(checkout.path_of(&name));
            }
            let (bytes, is_masked) = match file.body {
                FileBody::Absent => continue,
                FileBody::Unknown(reason) => (Err(reason), false),
                FileBody::Computed(body) => (Ok(body.text.into_bytes()), body.is_masked),
                FileBody::Stored(item) => (stored_bytes(&mut self.content, item)?, item.masked),
            };
            let path = checkout.path_to_write(&name, is_masked);
            if !written.write(&path, &name, bytes, is_masked)? {
                continue;
            }
            if file.executable {
                make_executable(&path)?;
            }
            if file.is_doubtful {
                written.doubtful.push(path);
            }
        }
        Ok(written)
    }
}

#[cfg(unix)]
fn make_executable(path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755))
        .map_err(|cause| crate::error::Error::io("write", path, cause))
}

#[cfg(not(unix))]
fn make_executable(_: &Path) -> Result<()> {
    Ok(())
}
