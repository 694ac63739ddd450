//! Classes a call by its tool and its input.

use serde_json::Value;

use super::findings::{Findings, Surroundings};
use super::powershell::as_bash;
use super::programs::add_patch;
use super::script::class_script;
use crate::shell::{CallInput, ShellParser, is_among, shell_commands};

/// The tools that act only on the conversation or on the client's own state, in lower case.
///
/// What a subagent does is in its own steps.
const HARMLESS_TOOLS: &str = "agent askuserquestion bashoutput close_agent collab_tool_call \
    enterplanmode exitplanmode finish glob list_dir list_directory lsp mark_task_complete \
    request_user_input resume_agent send_input sendmessage skill spawn_agent structuredoutput task \
    taskcreate taskget tasklist taskoutput taskstop taskupdate killshell think todoread todowrite \
    tool_search toolsearch update_plan wait wait_agent";
/// The commands of SWE-agent that move about in a file, or change the one that is open.
const EDITOR_COMMANDS: &str =
    "edit find_file goto insert scroll_down scroll_up search_dir search_file submit";
const SHELL_TOOLS: &str = "bash bash_command command_execution exec_command execute_bash execute_command \
    local_shell run_command run_shell_command run_terminal_cmd shell shell_command terminal";
const READING_TOOLS: &str = "grep grep_files ls notebookread read read_file view_image";
const WRITING_TOOLS: &str = "edit edit_file multiedit notebookedit write write_file";
const PATH_FIELDS: &str = "file_path filePath notebook_path path absolute_path target_file";
const PATCH_START: &str = "*** Begin Patch";

/// Classes calls and commands. One serves for many.
#[derive(Default)]
pub(crate) struct Classifier {
    parser: ShellParser,
}

/// Whether a call of `tool` takes no action, whatever its input.
pub(super) fn is_harmless_tool(tool: &str) -> bool {
    is_among(HARMLESS_TOOLS, &tool.to_ascii_lowercase())
}

/// Whether injected text of this type is, or may be, a shell command that a person typed.
pub(crate) fn may_hold_command(context_type: &str) -> bool {
    ["command", "shell_command"].contains(&context_type)
}

/// The shell command in a step of injected `text`, if a person typed one into the client.
pub(crate) fn typed_command(context_type: &str, text: &str) -> Option<String> {
    let text = text.trim_start();
    let command = match context_type {
        "command" => text.strip_prefix("<bash-input>")?.rsplit_once("</bash-input>")?.0,
        "shell_command" => text,
        "instructions" => {
            let rest = text.strip_prefix("<user_shell_command>")?.trim_start();
            rest.strip_prefix("<command>")?.split_once("</command>")?.0
        }
        _ => return None,
    };
    Some(command.trim().to_owned())
}

/// The working folder in a step of injected `text`. Early versions of Codex state it only there.
pub(crate) fn folder_in_context(text: &str) -> Option<&str> {
    let context = text.trim_start().strip_prefix("<environment_context>")?;
    Some(context.split_once("<cwd>")?.1.split_once("</cwd>")?.0)
}

impl Classifier {
    /// What the shell command `text` does.
    pub(crate) fn command<'a>(
        &mut self,
        text: &str,
        surroundings: Surroundings<'a>,
    ) -> Findings<'a> {
        let mut found = Findings::new(surroundings);
        self.add_command(text, &mut found);
        found
    }

    pub(super) fn add_command(&mut self, text: &str, found: &mut Findings<'_>) {
        let folder = found.folder.clone();
        class_script(&mut self.parser, text, found);
        found.folder = folder;
        match &mut found.command {
            Some(earlier) => *earlier += &format!("\n{text}"),
            None => found.command = Some(text.to_owned()),
        }
    }

    /// What a call of `tool` with this `input` does.
    ///
    /// `None` if there is nothing to class: the tool is harmless, or the input is needed and is not there.
    pub(crate) fn call<'a>(
        &mut self,
        tool: &str,
        input: Option<&str>,
        surroundings: Surroundings<'a>,
    ) -> Option<Findings<'a>> {
        let name = tool.to_ascii_lowercase();
        let mut found = Findings::new(surroundings);
        let arguments = input.and_then(CallInput::of);
        let field = |names| arguments.as_ref()?.string(names);
        let list = |names| arguments.as_ref()?.strings(names);
        match (name.as_str(), input) {
            _ if is_harmless_tool(tool) => return None,
            ("websearch" | "web_search", _) => found.contacts_remote("web-search"),
            ("webfetch" | "web_fetch", _) => {
                let urls = list("urls").filter(|urls| !urls.is_empty());
                let urls = urls.unwrap_or_else(|| vec![field("url").unwrap_or_default()]);
                urls.iter().for_each(|url| found.contacts(url));
            }
            (_, None) if name.starts_with("mcp__") => found.unknown(tool),
            (_, None) => return None,
            ("apply_patch", Some(input)) => {
                add_patch(field("input patch command").as_deref().unwrap_or(input), &mut found);
            }
            ("file_change", Some(input)) => add_file_changes(input, &mut found),
            ("exec", Some(input)) if arguments.is_none() => self.add_code(input, &mut found),
            (_, Some(input)) if is_among(SHELL_TOOLS, &name) || name == "exec" => {
                self.add_shell_call(tool, input, &mut found);
            }
            ("write_stdin", _) => {
                // Without text it only waits. With it, what reads the text is not known.
                if field("chars").is_some_and(|text| text.contains(char::is_alphanumeric)) {
                    found.unknown(tool);
                    found.command = field("chars");
                }
            }
            // SWE-agent's calls are lines for a shell, and are named by their first word.
            (_, Some(input))
                if input.trim_start().split([' ', '\n', '\t', ';']).next() == Some(tool) =>
            {
                self.add_line(&name, input, &mut found);
            }
            ("str_replace_editor" | "str_replace_based_edit_tool", _)
                if let Some(path) = field("path") =>
            {
                add_editor_use(&field("command").unwrap_or_default(), &path, &mut found);
            }
            _ if is_among(READING_TOOLS, &name) && arguments.is_some() => {
                let paths = [field(PATH_FIELDS), field("glob include")].into_iter().flatten();
                (paths.chain(list("file_paths").unwrap_or_default()))
                    .filter(|path| name != "ls" && !path.starts_with('!'))
                    .for_each(|path| found.reads(&path));
            }
            _ if is_among(WRITING_TOOLS, &name)
                && let Some(path) = field(PATH_FIELDS) =>
            {
                // An edit shows the model the lines around it.
                if name.contains("edit") {
                    found.reads(&path);
                }
                found.writes(&path);
            }
            ("delete_file", _) if let Some(path) = field(PATH_FIELDS) => found.deletes(&path),
            ("powershell", _) if let Some(script) = field("command") => {
                found.unknown(tool);
                self.add_command(&as_bash(&script), &mut found);
                found.command = Some(script);
            }
            _ => found.unknown(tool),
        }
        Some(found)
    }

    fn add_shell_call(&mut self, tool: &str, input: &str, found: &mut Findings<'_>) {
        let mut commands = shell_commands("shell", input);
        let typed = CallInput::of(input).and_then(|arguments| arguments.string("keystrokes"));
        commands.extend(typed.iter().flat_map(|text| shell_commands("shell", text)));
        if commands.is_empty() {
            found.unknown(tool);
        }
        for command in commands {
            command.folder.inspect(|folder| found.move_to(folder));
            self.add_command(&command.text, found);
        }
    }

    /// Adds a script in which Codex calls its tools. That is a program, so it may do more than it shows.
    fn add_code(&mut self, code: &str, found: &mut Findings<'_>) {
        found.unknown("exec");
        for command in shell_commands("exec", code) {
            let outer_folder = found.folder.clone();
            command.folder.inspect(|folder| found.move_to(folder));
            self.add_command(&command.text, found);
            found.folder = outer_folder;
        }
        if code.contains(PATCH_START) {
            add_patch(&code.replace("\\n", "\n"), found);
        }
    }

    fn add_line(&mut self, name: &str, line: &str, found: &mut Findings<'_>) {
        let words: Vec<_> =
            line.split_whitespace().take(3).map(|it| it.trim_matches(['"', '\''])).collect();
        match (name, &words[..]) {
            ("open", [_, path, ..]) => found.reads(path),
            ("create", [_, path, ..]) => found.writes(path),
            ("str_replace_editor", [_, action, path]) => add_editor_use(action, path, found),
            _ if is_among(EDITOR_COMMANDS, name) => {}
            _ => self.add_command(line, found),
        }
    }
}

fn add_editor_use(action: &str, path: &str, found: &mut Findings<'_>) {
    if action == "view" { found.reads(path) } else { found.writes(path) }
}

/// Adds the list of changes that `codex exec` gives for a patch.
fn add_file_changes(input: &str, found: &mut Findings<'_>) {
    let Ok(changes) = serde_json::from_str::<Vec<Value>>(input) else {
        return found.unknown("file_change");
    };
    for change in &changes {
        let path = change["path"].as_str().unwrap_or("$PATH");
        if change["kind"] == "delete" { found.deletes(path) } else { found.writes(path) }
    }
}
