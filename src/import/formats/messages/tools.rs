//! Describes the calls of the tools that Anthropic and OpenAI define. Any other may do anything.

use crate::import::formats::conversation::{Replacement, ToolAction};
use crate::import::input::json::{RawJson, RawObject};

/// What a call of the function `name` does with `input`.
pub(super) fn action_of(name: &str, input: &str) -> ToolAction {
    let arguments = RawObject::in_text(input);
    let action = match name {
        "bash" => {
            arguments.string("command").map(|command| ToolAction::Shell { command, folder: None })
        }
        "str_replace_editor" | "str_replace_based_edit_tool" => editor_action(&arguments),
        "apply_patch" => Some(arguments.string("input").unwrap_or_else(|| input.to_owned()))
            .filter(|patch| patch.trim_start().starts_with("*** Begin Patch"))
            .map(|patch| ToolAction::Patch { patch }),
        _ => None,
    };
    action.unwrap_or_default()
}

/// What a call of Anthropic's text editor does.
fn editor_action(arguments: &RawObject<'_>) -> Option<ToolAction> {
    let path = arguments.string("path")?;
    let text = |name| arguments.get(name).and_then(RawJson::as_string);
    Some(match (arguments.name("command")?.as_str(), text("file_text"), text("old_str")) {
        ("view", ..) => ToolAction::Read { paths: vec![path] },
        ("create", Some(text), _) => ToolAction::Write { path, text },
        ("str_replace", _, Some(old)) => {
            let new = text("new_str").unwrap_or_default();
            ToolAction::Edit {
                path,
                replacements: vec![Replacement { old, new, is_for_all: false }],
            }
        }
        _ => ToolAction::Change { path },
    })
}

/// What an item of the type `kind` does. `request` is its `action` or its `operation`.
pub(super) fn action_of_item(kind: &str, request: &RawObject<'_>) -> ToolAction {
    let words = |name| request.items(name).into_iter().map(RawJson::text).collect::<Vec<_>>();
    match kind {
        "shell_call" => ToolAction::Shell { command: words("commands").join("\n"), folder: None },
        "local_shell_call" => ToolAction::Shell {
            command: command_line(&words("command")),
            folder: request.string("working_directory"),
        },
        "apply_patch_call" => patch_action(request).unwrap_or_default(),
        "web_search_call" => ToolAction::WebSearch,
        _ => ToolAction::Unknown,
    }
}

/// The shell command that runs the program with these `words`.
fn command_line(words: &[String]) -> String {
    match words {
        [shell, flag, script]
            if shell.ends_with("sh") && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            script.clone()
        }
        _ => shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" ")),
    }
}

/// The patch that does one `operation` of `apply_patch`.
fn patch_action(operation: &RawObject<'_>) -> Option<ToolAction> {
    let path = operation.string("path")?;
    let verb = match operation.kind().as_str() {
        "create_file" => "Add",
        "update_file" => "Update",
        "delete_file" => return Some(ToolAction::Delete { path }),
        _ => return None,
    };
    let diff = operation.string("diff").unwrap_or_default();
    let lines: String = diff.lines().flat_map(|line| [line, "\n"]).collect();
    let patch = format!("*** Begin Patch\n*** {verb} File: {path}\n{lines}*** End Patch\n");
    Some(ToolAction::Patch { patch })
}
