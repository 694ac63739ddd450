//! What Cursor's tools do. Their names differ by model and by version.

use super::entry::ToolCall;
use crate::import::formats::conversation::{Replacement, ToolAction};
use crate::import::input::json::RawObject;

impl ToolCall {
    pub(super) fn arguments(&self) -> RawObject<'_> {
        RawObject::parse(&self.input)
    }

    /// The file or folder that it names.
    pub(super) fn path(&self) -> Option<String> {
        const NAMES: [&str; 6] = [
            "path",
            "file_path",
            "target_file",
            "target_notebook",
            "target_directory",
            "working_directory",
        ];
        let arguments = self.arguments();
        NAMES.iter().find_map(|name| arguments.string(name))
    }

    /// The prompt that it gives a subagent, as that one's transcript has it.
    pub(super) fn task(&self) -> Option<String> {
        self.arguments().string("prompt").map(|prompt| prompt.trim().to_owned())
    }

    pub(super) fn action(&self) -> ToolAction {
        self.known_action().unwrap_or_default()
    }

    fn known_action(&self) -> Option<ToolAction> {
        let arguments = self.arguments();
        Some(match self.name.as_str() {
            "Shell" | "run_terminal_cmd" => ToolAction::Shell {
                command: arguments.string("command")?,
                folder: arguments.string("working_directory"),
            },
            "Read" | "ReadFile" | "read_file" => ToolAction::Read { paths: vec![self.path()?] },
            "Grep" | "rg" | "grep" | "grep_search" | "SemanticSearch" | "codebase_search" => {
                ToolAction::Search { path: self.path() }
            }
            "Write" | "write" | "StrReplace" | "search_replace" | "MultiStrReplace"
            | "EditNotebook" | "edit_notebook" | "edit_file" => {
                let path = self.path()?;
                self.exact_change(path.clone()).unwrap_or(ToolAction::Change { path })
            }
            "ApplyPatch" | "apply_patch" => self.patch()?,
            "Delete" | "delete_file" => ToolAction::Delete { path: self.path()? },
            "WebFetch" | "mcp_web_fetch" => {
                ToolAction::Fetch { urls: vec![arguments.string("url")?] }
            }
            "WebSearch" | "web_search" => ToolAction::WebSearch,
            "Task" | "Subagent" | "mcp_task" => ToolAction::Delegate,
            "Glob" | "LS" | "glob_file_search" | "list_dir" | "ReadLints" | "read_lints"
            | "TodoWrite" | "todo_write" | "AskQuestion" | "CreatePlan" | "create_plan"
            | "SwitchMode" | "Await" | "AwaitShell" | "UpdateCurrentStep" | "ListMcpResources"
            | "GetMcpTools" | "GetDynamicTools" => ToolAction::Internal,
            _ => return None,
        })
    }

    /// The write or the edit, if the arguments give all of its text.
    fn exact_change(&self, path: String) -> Option<ToolAction> {
        let arguments = self.arguments();
        if arguments.has("target_notebook") {
            return None;
        }
        if let Some(contents) = arguments.get("contents").or_else(|| arguments.get("content")) {
            return Some(ToolAction::Write { path, text: contents.as_string()? });
        }
        let replacement = |edit: RawObject<'_>| {
            Some(Replacement {
                old: edit.string("old_string")?,
                new: edit.get("new_string")?.as_string()?,
                is_for_all: edit.text("replace_all").is_some_and(|it| it == "true"),
            })
        };
        let replacements = match arguments.get("edits") {
            Some(edits) if !edits.is_array() => None,
            Some(edits) => edits.items().into_iter().map(|it| replacement(it.object())).collect(),
            None => replacement(arguments).map(|only| vec![only]),
        };
        Some(ToolAction::Edit { path, replacements: replacements? })
    }

    /// The patch is the whole input, or one of its arguments.
    fn patch(&self) -> Option<ToolAction> {
        let texts = self.arguments().members().filter_map(|(_, value)| value.as_string());
        let mut texts = serde_json::from_str(&self.input).into_iter().chain(texts);
        match texts.find(|text: &String| text.contains("*** Begin Patch")) {
            Some(patch) => Some(ToolAction::Patch { patch }),
            None => Some(ToolAction::Change { path: self.path()? }),
        }
    }
}
