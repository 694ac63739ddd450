//! What a tool call does, in terms that are the same for every client.

use serde_json::{Map, Value, json};

use crate::event::StandardTool;
use crate::import::formats::common::patches::PatchedFiles;
use crate::text::paths::in_folder;

/// What a call asks for. Paths may be relative to the agent's folder.
#[derive(Default)]
pub(in crate::import::formats) enum ToolAction {
    /// It runs a shell command, in `folder` if it names one.
    Shell {
        command: String,
        folder: Option<String>,
    },
    /// It runs a PowerShell script.
    PowerShell {
        command: String,
    },
    /// It shows these files, whole or in part.
    Read {
        paths: Vec<String>,
    },
    /// It shows the lines that match a pattern, in the file or folder at `path`.
    Search {
        path: Option<String>,
    },
    /// It gives a file this text.
    Write {
        path: String,
        text: String,
    },
    /// It replaces parts of a file, one after another.
    Edit {
        path: String,
        replacements: Vec<Replacement>,
    },
    /// It changes a file in a way that cannot be repeated from its arguments.
    Change {
        path: String,
    },
    /// It applies a patch that starts with `*** Begin Patch`.
    Patch {
        patch: String,
    },
    Delete {
        path: String,
    },
    /// It is one of Claude Code's own tools for a file, which are known by their names.
    Native {
        path: String,
        reads: bool,
        writes: bool,
    },
    /// It requests these URLs.
    Fetch {
        urls: Vec<String>,
    },
    WebSearch,
    /// It gives work to a subagent.
    Delegate,
    /// It lists names of files, or acts only on the conversation or on the client's own state.
    Internal,
    /// It is not known, so the call is judged by its tool's name.
    #[default]
    Unknown,
}

/// One replacement in a file.
pub(in crate::import::formats) struct Replacement {
    pub(in crate::import::formats) old: String,
    pub(in crate::import::formats) new: String,
    /// Whether it replaces each match. Otherwise there must be only one.
    pub(in crate::import::formats) is_for_all: bool,
}

impl ToolAction {
    /// The tool that it acts as, and its arguments in the form of that tool.
    pub(super) fn as_standard_call(&self) -> Option<(StandardTool, Map<String, Value>)> {
        let (tool, arguments) = match self {
            Self::Shell { command, folder } => {
                (StandardTool::Shell, json!({ "command": command, "workdir": folder }))
            }
            Self::PowerShell { command } => {
                (StandardTool::PowerShell, json!({ "command": command }))
            }
            Self::Read { paths } => match &paths[..] {
                [path] => (StandardTool::Read, json!({ "file_path": path })),
                _ => (StandardTool::Read, json!({ "file_paths": paths })),
            },
            Self::Search { path } => (StandardTool::Search, json!({ "path": path })),
            Self::Write { path, text } => {
                (StandardTool::Write, json!({ "file_path": path, "content": text }))
            }
            Self::Edit { path, replacements } => {
                let edits: Vec<_> = replacements.iter().map(Replacement::to_json).collect();
                (StandardTool::Edit, json!({ "file_path": path, "edits": edits }))
            }
            Self::Change { path } => (StandardTool::Edit, json!({ "file_path": path })),
            Self::Patch { patch } => (StandardTool::Patch, json!({ "input": patch })),
            Self::Delete { path } => {
                (StandardTool::Patch, json!({ "input": deleting_patch(path) }))
            }
            Self::Fetch { urls } => match &urls[..] {
                [url] => (StandardTool::Fetch, json!({ "url": url })),
                _ => (StandardTool::Fetch, json!({ "urls": urls })),
            },
            Self::WebSearch => (StandardTool::WebSearch, json!({})),
            Self::Delegate => (StandardTool::Delegate, json!({})),
            Self::Internal => (StandardTool::Internal, json!({})),
            Self::Native { .. } | Self::Unknown => return None,
        };
        let Value::Object(mut arguments) = arguments else { return None };
        arguments.retain(|_, value| !value.is_null());
        Some((tool, arguments))
    }

    /// The files that it names, by their whole paths if the agent's `folder` is known.
    pub(super) fn files(&self, folder: Option<&str>) -> NamedFiles {
        const MAX_FILES: usize = 1000;
        let whole = |path: &String| in_folder(folder.filter(|_| !path.starts_with('~')), path);
        let of_patch = |patch: &str| {
            let PatchedFiles { all, existing, removed } = PatchedFiles::of(patch, folder);
            NamedFiles { written: all.clone(), all, read: existing, removed }
        };
        let (read, written): (Vec<_>, Vec<_>) = match self {
            Self::Read { paths } => (paths.iter().take(MAX_FILES).map(whole).collect(), Vec::new()),
            Self::Write { path, .. } => (Vec::new(), vec![whole(path)]),
            Self::Edit { path, .. } | Self::Change { path } => {
                (vec![whole(path)], vec![whole(path)])
            }
            Self::Native { path, reads, writes } => {
                let listed = |is_so: &bool| Vec::from_iter(is_so.then(|| whole(path)));
                (listed(reads), listed(writes))
            }
            Self::Patch { patch } => return of_patch(patch),
            Self::Delete { path } => return of_patch(&deleting_patch(path)),
            _ => return NamedFiles::default(),
        };
        let all = if written.is_empty() { read.clone() } else { written.clone() };
        NamedFiles { all, read, written, removed: Vec::new() }
    }
}

/// The files that a call names.
#[derive(Default)]
pub(super) struct NamedFiles {
    pub(super) all: Vec<String>,
    pub(super) read: Vec<String>,
    /// Those that it changes if it succeeds. Empty, or the same as `all`.
    pub(super) written: Vec<String>,
    pub(super) removed: Vec<String>,
}

impl Replacement {
    fn to_json(&self) -> Value {
        json!({
            "old_string": self.old,
            "new_string": self.new,
            "replace_all": self.is_for_all,
            "literal": true,
        })
    }
}

fn deleting_patch(path: &str) -> String {
    format!("*** Begin Patch\n*** Delete File: {path}\n*** End Patch\n")
}
