//! The shell commands in a tool call's input, in each form that agents give them.

use std::sync::LazyLock;

use regex::Regex;

use crate::event::{Effects, Payload};
use crate::import::input::json::RawObject;
use crate::import::output::event::ParsedEvent;

/// A shell command that a call ran.
#[derive(Debug, PartialEq)]
pub(in crate::import) struct ShellCommand {
    pub(in crate::import) text: String,
    /// The folder that the call named for it, if any.
    pub(in crate::import) folder: Option<String>,
}

/// Finds `cmd: "..."` in a script that calls tools, as Codex writes those.
static COMMAND_IN_SCRIPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let literal = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
    Regex::new(&format!(r#"\b(cmd|workdir)["']?\s*:\s*({literal})"#)).ok()
});

/// The commands of `call`, whose masked content is `content`.
pub(in crate::import) fn commands_of(call: &ParsedEvent, content: &[Payload]) -> Vec<ShellCommand> {
    match (call.string("tool_name"), content.iter().find(|item| item.name == "input")) {
        (Some(tool), Some(input)) => shell_commands(tool, &String::from_utf8_lossy(&input.bytes)),
        _ => Vec::new(),
    }
}

/// The commands in the `input` of a call to `tool`. There are none unless that tool runs a shell.
fn shell_commands(tool: &str, input: &str) -> Vec<ShellCommand> {
    if !Effects::of_tool(tool).runs_commands() {
        return Vec::new();
    }
    let arguments = RawObject::in_text(input);
    let Some(command) = arguments.get("command").or_else(|| arguments.get("cmd")) else {
        return match input.trim_start().starts_with('{') {
            true => Vec::new(),
            false if tool == "exec" => commands_in_script(input),
            false => vec![ShellCommand { text: input.to_owned(), folder: None }],
        };
    };
    let words: Vec<_> = command.items().into_iter().filter_map(|word| word.as_string()).collect();
    let text = match &words[..] {
        [] => command.as_string(),
        [_, flag, script] if matches!(flag.as_str(), "-c" | "-lc") => Some(script.clone()),
        _ => shlex::try_join(words.iter().map(String::as_str)).ok(),
    };
    let folder = arguments.string("workdir");
    text.map(|text| ShellCommand { text, folder }).into_iter().collect()
}

fn commands_in_script(script: &str) -> Vec<ShellCommand> {
    let mut commands = Vec::<ShellCommand>::new();
    for found in COMMAND_IN_SCRIPT.iter().flat_map(|pattern| pattern.captures_iter(script)) {
        let (_, [field, literal]) = found.extract();
        let text = serde_json::from_str(literal).unwrap_or_else(|_| {
            literal[1..literal.len() - 1].replace("\\n", "\n").replace("\\'", "'")
        });
        match (field, commands.last_mut()) {
            ("cmd", _) => commands.push(ShellCommand { text, folder: None }),
            (_, Some(last)) => last.folder = Some(text),
            (_, None) => {}
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_in_each_form_of_input() {
        let texts = |tool, input| -> Vec<_> {
            shell_commands(tool, input).into_iter().map(|command| command.text).collect()
        };
        assert_eq!(texts("Bash", r#"{"command":"cat a"}"#), ["cat a"]);
        assert_eq!(texts("shell", r#"{"command":["bash","-lc","cat a"]}"#), ["cat a"]);
        assert_eq!(texts("shell", r#"{"command":["cat","a b"]}"#), ["cat 'a b'"]);
        assert_eq!(texts("bash", "cat a"), ["cat a"]);
        assert!(texts("Write", r#"{"command":"cat a"}"#).is_empty());
        let script =
            r#"await tools.exec_command({cmd:"cat \"a\"", workdir:'/p'}); f({"cmd": `ls`})"#;
        assert_eq!(texts("exec", script), ["cat \"a\"", "ls"]);
        assert_eq!(shell_commands("exec", script)[0].folder.as_deref(), Some("/p"));
    }
}
