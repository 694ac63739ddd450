//! What Copilot CLI's tools do.

use crate::import::formats::conversation::{Replacement, ToolAction};
use crate::import::input::json::{RawJson, RawObject};

/// The tools that list names, or act only on the conversation and on the client's own state.
#[rustfmt::skip]
const INTERNAL_TOOLS: [&str; 21] = [
    "ask_user", "exit_plan_mode", "fetch_copilot_cli_documentation", "glob", "list_agents",
    "list_bash", "list_powershell", "read_agent", "read_bash", "read_powershell", "report_intent",
    "session_store_sql", "skill", "sql", "stop_bash", "stop_powershell", "task_complete",
    "think", "tool_search_tool", "update_todo", "write_agent",
];

/// What a call of `tool` asks for. `arguments` are the members of `input`, if that is an object.
pub(super) fn action_of(tool: &str, input: &str, arguments: &RawObject<'_>) -> ToolAction {
    let path = arguments.string("path");
    let text = |field| arguments.get(field).and_then(RawJson::as_string);
    let shell = |field| text(field).map(|command| ToolAction::Shell { command, folder: None });
    let powershell = |field| text(field).map(|command| ToolAction::PowerShell { command });
    // Older versions have one tool for files, whose `command` says what it does.
    let command = arguments.name("command").filter(|_| tool == "str_replace_editor");
    let action = match command.as_deref().unwrap_or(tool) {
        "bash" | "local_shell" => shell("command"),
        "powershell" => powershell("command"),
        // What is typed into a running shell can be any command.
        "write_bash" => shell("input"),
        "write_powershell" => powershell("input"),
        "view" | "show_file" => path.map(|path| ToolAction::Read { paths: vec![path] }),
        "create" => path.map(|path| match text("file_text") {
            Some(text) => ToolAction::Write { path, text },
            None => ToolAction::Change { path },
        }),
        "edit" | "str_replace" => path.map(|path| match text("old_str").zip(text("new_str")) {
            Some((old, new)) => {
                let replacements = vec![Replacement { old, new, is_for_all: false }];
                ToolAction::Edit { path, replacements }
            }
            None => ToolAction::Change { path },
        }),
        "insert" => path.map(|path| ToolAction::Change { path }),
        "apply_patch" => {
            let patch = text("input").or_else(|| text("patch")).unwrap_or_else(|| input.to_owned());
            Some(ToolAction::Patch { patch })
        }
        "grep" | "rg" => {
            let only_path = match arguments.items("paths")[..] {
                [path] => path.as_string(),
                _ => arguments.string("paths"),
            };
            Some(ToolAction::Search { path: path.or(only_path) })
        }
        "web_fetch" => text("url").map(|url| ToolAction::Fetch { urls: vec![url] }),
        "web_search" | "github-mcp-server-web_search" => Some(ToolAction::WebSearch),
        "task" => Some(ToolAction::Delegate),
        tool => INTERNAL_TOOLS.contains(&tool).then_some(ToolAction::Internal),
    };
    action.unwrap_or_default()
}

/// What had become of a command when a call returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shell {
    Exited(i32),
    /// The call started it, and returned before it ended.
    Running,
}

impl Shell {
    /// Reads the note in angle brackets that ends the `output` of a tool for shells.
    ///
    /// The client calls a call a success whatever became of its command.
    pub(super) fn after(tool: &str, output: &str) -> Option<Self> {
        let shell = tool.trim_start_matches("read_").trim_start_matches("write_");
        if !matches!(shell, "bash" | "powershell") {
            return None;
        }
        let note = output.trim_end().lines().next_back()?.strip_prefix('<')?.strip_suffix('>')?;
        match note.rsplit_once(" with exit code ") {
            Some((_, code)) => code.parse().ok().map(Self::Exited),
            None => {
                let is_about_command = note.trim_start_matches("detached ").starts_with("command ");
                (is_about_command && shell == tool).then_some(Self::Running)
            }
        }
    }
}
