//! What a call that is no file tool may have done to files, going by its tool and its input.

use serde_json::Value;

use super::programs::UnnamedWrites;
use super::shell::{FileEffect, Script, ScriptReader};
use crate::event::Effects;
use crate::shell::{CallInput, is_among, shell_commands};
use crate::text::paths::joined;

/// The clients' own tools that keep lists, look things up or wait, and so change none of the project's files.
const CHANGE_NO_FILES: &str = "KillBash KillShell LSP ListMcpResourcesTool ReadMcpResourceTool SendMessage \
    TaskCreate TaskGet TaskList TaskStop TaskUpdate close_agent request_user_input send_input wait_agent";

/// A call that may change files which it does not list.
pub(super) struct CommandCall<'a> {
    pub(super) tool: &'a str,
    /// `None` if it was not kept, or was erased.
    pub(super) input: Option<&'a str>,
    /// The agent's folder, if that is known.
    pub(super) folder: Option<String>,
    pub(super) succeeded: bool,
}

impl CommandCall<'_> {
    pub(super) fn effects(&self, reader: &mut ScriptReader) -> Vec<FileEffect> {
        let may_write_any = |kind| FileEffect::MayWriteAny { kind, folder: None };
        if is_among(CHANGE_NO_FILES, self.tool) {
            return Vec::new();
        }
        let Some(input) = self.input else { return vec![may_write_any(UnnamedWrites::Writer)] };
        match self.scripts(input) {
            Some(scripts) => scripts.iter().flat_map(|script| reader.effects_of(script)).collect(),
            None if is_named_as_reader(self.tool) => vec![may_write_any(UnnamedWrites::Program)],
            None => {
                let text = match serde_json::from_str(input) {
                    Ok(arguments) if !Effects::of_tool(self.tool).runs_commands() => {
                        paths_in(&arguments)
                    }
                    _ => input.to_owned(),
                };
                vec![FileEffect::MayWriteMentioned(text), may_write_any(UnnamedWrites::Program)]
            }
        }
    }

    /// The Bash scripts in `input`. `None` if the call runs anything else, or they cannot all be found.
    fn scripts(&self, input: &str) -> Option<Vec<Script>> {
        if !Effects::of_tool(self.tool).runs_commands()
            || self.tool.eq_ignore_ascii_case("powershell")
        {
            return None;
        }
        let arguments = CallInput::of(input);
        if self.tool == "exec" && arguments.is_none() {
            return self.scripts_in_code(input);
        }
        let command = shell_commands(self.tool, input).pop()?;
        let folder = command.folder.map(|folder| joined(self.folder.as_deref(), &folder));
        let is_in_background = arguments.is_some_and(|it| it.is_true("run_in_background"));
        Some(vec![Script {
            text: command.text,
            folder: folder.or(self.folder.clone()),
            succeeded: self.succeeded && !is_in_background,
        }])
    }

    /// The scripts in code that calls Codex's tools, as in `tools.exec_command({cmd: "ls"})`.
    ///
    /// [`shell_commands`] gives those that it can find. This gives all of them, or else `None`.
    fn scripts_in_code(&self, code: &str) -> Option<Vec<Script>> {
        let mut scripts = Vec::new();
        for call in code.split("tools.").skip(1) {
            if call.starts_with("apply_patch(") || call.starts_with("update_plan(") {
                continue;
            }
            let arguments = call.strip_prefix("exec_command(")?;
            let folder = match arguments.contains("workdir") {
                true => string_field(arguments, "workdir")
                    .map(|folder| joined(self.folder.as_deref(), &folder)),
                false => self.folder.clone(),
            };
            // The code may not have reached the command.
            scripts.push(Script {
                text: string_field(arguments, "cmd")?,
                folder,
                succeeded: false,
            });
        }
        Some(scripts)
    }
}

/// The value of the field `name` in the code of an object, if that is a string as JSON writes it.
fn string_field(code: &str, name: &str) -> Option<String> {
    let value = code.split_once(name)?.1.trim_start_matches(['"', ' ']).strip_prefix(':')?;
    serde_json::Deserializer::from_str(value).into_iter().next()?.ok()
}

/// The arguments of a tool that may be paths or code, one to a line. Prose that mentions a file is left out.
fn paths_in(arguments: &Value) -> String {
    let of_field = |(name, value): (&String, &Value)| match value.as_str() {
        Some(text) if is_among("cmd code command script", name) || name.contains("path") => {
            format!("{text}\n")
        }
        _ => paths_in(value),
    };
    match arguments {
        Value::String(text) if !text.contains(char::is_whitespace) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(paths_in).collect(),
        Value::Object(fields) => fields.iter().map(of_field).collect(),
        _ => String::new(),
    }
}

/// Whether the name of a tool says that it only looks, as `mcp__files__read_text` does.
fn is_named_as_reader(tool: &str) -> bool {
    let action = tool.rsplit("__").next().unwrap_or(tool);
    ["get", "list", "read", "search"].iter().any(|verb| action.starts_with(verb))
}
