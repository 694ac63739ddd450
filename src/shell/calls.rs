//! The shell commands in a tool call's input, in each form that agents give them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::value::RawValue;

use super::programs::script_of_shell;
use crate::event::Effects;

/// A shell command that a call ran.
#[derive(Debug, PartialEq)]
pub(crate) struct ShellCommand {
    pub(crate) text: String,
    /// The folder that the call named for it, if any.
    pub(crate) folder: Option<String>,
}

/// Finds `cmd: "..."` in a script that calls tools, as Codex writes those.
static COMMAND_IN_SCRIPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let literal = r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"#;
    Regex::new(&format!(r#"\b(cmd|workdir)["']?\s*:\s*({literal})"#)).ok()
});

/// The arguments of a call, if they are a JSON object. Each is decoded only when it is asked for.
pub(crate) struct CallInput<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> CallInput<'a> {
    /// `None` unless `input` is a JSON object.
    pub(crate) fn of(input: &'a str) -> Option<Self> {
        serde_json::from_str(input).ok().map(Self)
    }

    /// The first of the fields in `names`, which are parted by spaces, that is a string.
    pub(crate) fn string(&self, names: &str) -> Option<String> {
        names.split(' ').find_map(|name| lossy_string(self.0.get(name)?))
    }

    /// The first of those fields that is a list of strings.
    pub(crate) fn strings(&self, names: &str) -> Option<Vec<String>> {
        names.split(' ').find_map(|name| {
            let items: Vec<&RawValue> = serde_json::from_str(self.0.get(name)?.get()).ok()?;
            items.into_iter().map(lossy_string).collect()
        })
    }

    /// Whether the field `name` is there and `true`.
    pub(crate) fn is_true(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.get() == "true")
    }

    /// The command that these arguments give to a shell, as one string or as a list of words.
    pub(crate) fn command(&self) -> Option<ShellCommand> {
        let text = match self.strings("command cmd").as_deref() {
            None => self.string("command cmd")?,
            Some(words @ [_, _, _]) if let Some(script) = script_of_shell(words) => script.into(),
            Some(words) => shlex::try_join(words.iter().map(String::as_str)).ok()?,
        };
        Some(ShellCommand { text, folder: self.string("workdir working_directory cwd") })
    }
}

/// The text of a JSON string. One with half of a surrogate pair has all its surrogates replaced.
fn lossy_string(value: &RawValue) -> Option<String> {
    static SURROGATE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}").ok());
    let json = Some(value.get()).filter(|json| json.starts_with('"'))?;
    let mended = || serde_json::from_str(&SURROGATE.as_ref()?.replace_all(json, r"\ufffd")).ok();
    serde_json::from_str(json).ok().or_else(mended)
}

/// The commands in the `input` of a call to `tool`. There are none unless that tool runs a shell.
pub(crate) fn shell_commands(tool: &str, input: &str) -> Vec<ShellCommand> {
    if !Effects::of_tool(tool).runs_commands() {
        return Vec::new();
    }
    let Some(arguments) = CallInput::of(input) else {
        // A group of commands starts with a brace too, but has no quotation mark next.
        let after_brace = input.trim_start().strip_prefix('{');
        return match after_brace.is_some_and(|rest| rest.trim_start().starts_with('"')) {
            true => Vec::new(),
            false if tool == "exec" => commands_in_script(input),
            false => vec![ShellCommand { text: input.to_owned(), folder: None }],
        };
    };
    arguments.command().into_iter().collect()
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
