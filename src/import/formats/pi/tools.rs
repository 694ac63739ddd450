//! What Pi's tools do, and how their calls end.

use crate::import::formats::conversation::{CallEnd, CallResult, Decider, Replacement, ToolAction};
use crate::import::input::json::{RawJson, RawObject};

/// What a call of the tool `name` asks for. `exec` and the tools for the web are OpenClaw's.
pub(super) fn action_of(name: &str, arguments: &RawObject<'_>) -> ToolAction {
    let path = arguments.string("path").or_else(|| arguments.string("file_path"));
    // Pi drops the sign with which a prompt names a file.
    let path = path.map(|path| path.strip_prefix('@').unwrap_or(&path).to_owned());
    let has_task = || ["task", "tasks", "chain"].iter().any(|field| arguments.has(field));
    let action = match name {
        "powershell" => {
            arguments.string("command").map(|command| ToolAction::PowerShell { command })
        }
        "bash" | "exec" => arguments.string("command").map(|command| {
            let folder = arguments.string("workdir").or_else(|| arguments.string("cwd"));
            ToolAction::Shell { command, folder }
        }),
        "read" => path.map(|path| ToolAction::Read { paths: vec![path] }),
        "write" => path.map(|path| match arguments.get("content").and_then(RawJson::as_string) {
            Some(text) => ToolAction::Write { path, text },
            None => ToolAction::Change { path },
        }),
        "edit" => path.map(|path| match replacements_of(arguments) {
            Some(replacements) => ToolAction::Edit { path, replacements },
            None => ToolAction::Change { path },
        }),
        "apply_patch" => arguments.string("input").map(|patch| ToolAction::Patch { patch }),
        "grep" => Some(ToolAction::Search { path }),
        "find" | "ls" => Some(ToolAction::Internal),
        "web_fetch" => arguments.string("url").map(|url| ToolAction::Fetch { urls: vec![url] }),
        "web_search" => Some(ToolAction::WebSearch),
        "subagent" | "task" => has_task().then_some(ToolAction::Delegate),
        _ => None,
    };
    action.unwrap_or_default()
}

/// The replacements of an edit, if all of them can be read. Older versions take only one.
fn replacements_of(arguments: &RawObject<'_>) -> Option<Vec<Replacement>> {
    let mut edits = match arguments.get("edits") {
        Some(edits) if edits.is_array() => edits.items().into_iter().map(RawJson::object).collect(),
        Some(edit) => vec![edit.object()],
        None => Vec::new(),
    };
    if edits.is_empty() || arguments.has("oldText") {
        edits.push(arguments.clone());
    }
    let replacement = |edit: &RawObject<'_>| {
        let (old, new) = (edit.string("oldText")?, edit.get("newText")?.as_string()?);
        Some(Replacement { old, new, is_for_all: edit.is_true("all") })
    };
    edits.iter().map(replacement).collect()
}

/// What the `message` with a tool's result says of its call.
pub(super) fn result_of(message: &RawObject<'_>) -> CallResult {
    let output = message.text("content");
    let is_error = message.flag("isError");
    // A call that worked can print the same words as Pi's own last line.
    let error = output.as_deref().filter(|_| is_error == Some(true));
    let last_line = error.and_then(|error| error.lines().next_back()).unwrap_or_default();
    let is_blocked = error == Some("Tool execution was blocked");
    let end = match is_error {
        None => CallEnd::NotRecorded,
        Some(false) => CallEnd::Succeeded,
        Some(true) if is_blocked || error == Some("Blocked by user") => CallEnd::Refused,
        Some(true) => match last_line {
            "Command aborted" | "Operation aborted" | "Skipped due to queued user message." => {
                CallEnd::Interrupted
            }
            _ => CallEnd::Failed,
        },
    };
    let printed_code = last_line.strip_prefix("Command exited with code ");
    let is_exec = message.name("toolName").is_some_and(|name| name == "exec");
    let stated_code = message.object("details").integer("exitCode").filter(|_| is_exec);
    CallResult {
        end,
        exit_code: printed_code
            .and_then(|code| code.parse::<i32>().ok())
            .map(i64::from)
            .or(stated_code),
        decided_by: is_blocked.then_some(Decider::Hook),
        output,
        ..CallResult::default()
    }
}
