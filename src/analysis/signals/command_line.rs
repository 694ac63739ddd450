//! The command line of a call, as the purposes of its simple commands.

use super::programs::{Check, Purpose};
use crate::shell::{
    Redirection, ShellParser, is_among, literal, program_name, script_of_shell, shell_commands,
    without_wrappers, words_of,
};
use crate::text::paths::last_part;

/// How deep `sh -c` is followed.
const MAX_NESTING: u32 = 4;
/// Programs that change the files which they name.
const EDITORS: &str = "cp mv patch perl rm sed";

/// What a call gave to a shell.
#[derive(Clone)]
pub(super) struct CommandLine {
    pub(super) text: String,
    /// One for each simple command, in order.
    pub(super) purposes: Vec<Purpose>,
    /// The names, without their folders, of the files that it may write.
    pub(super) written: Vec<String>,
}

impl CommandLine {
    pub(super) fn checks(&self) -> impl Iterator<Item = &Check> {
        self.purposes.iter().filter_map(|purpose| match purpose {
            Purpose::Check(check) => Some(check),
            _ => None,
        })
    }

    /// The names of the commands that neither check nor only look.
    pub(super) fn actions(&self) -> impl Iterator<Item = &str> {
        self.purposes.iter().filter_map(|purpose| match purpose {
            Purpose::Action(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether something other than a lookup comes after its last check.
    pub(super) fn ends_with_action(&self) -> bool {
        let last = self.purposes.iter().rfind(|purpose| **purpose != Purpose::Lookup);
        matches!(last, Some(Purpose::Action(_) | Purpose::Experiment))
    }

    /// The command line in the `input` of a call to `tool`, if there is one.
    pub(super) fn of_call(parser: &mut ShellParser, tool: &str, input: &str) -> Option<Self> {
        let text = command_text(tool, input)?;
        let mut line = Self { text: String::new(), purposes: Vec::new(), written: Vec::new() };
        line.add_script(parser, &text, 0);
        Some(Self { text, ..line })
    }

    /// Adds the simple commands of `script`, but not those that only give a word to another.
    fn add_script(&mut self, parser: &mut ShellParser, script: &str, nesting: u32) {
        let Some(tree) = (nesting <= MAX_NESTING).then(|| parser.parse(script)).flatten() else {
            return self.purposes.push(Purpose::Action("sh".to_owned()));
        };
        let mut waiting = vec![tree.root_node()];
        while let Some(node) = waiting.pop() {
            match node.kind() {
                "command" => self.add_command(parser, &words_of(node, script), nesting),
                "test_command" => self.purposes.push(Purpose::Lookup),
                "file_redirect" => {
                    let output =
                        Redirection::of(node, script).filter(|it| it.operator.starts_with('>'));
                    self.add_written(output.and_then(|it| literal(it.target, script)).as_slice());
                }
                _ => {
                    let first = waiting.len();
                    waiting.extend(node.named_children(&mut node.walk()));
                    waiting[first..].reverse();
                }
            }
        }
    }

    fn add_command(&mut self, parser: &mut ShellParser, words: &[String], nesting: u32) {
        let words = without_wrappers(words);
        if let Some(script) = script_of_shell(words) {
            return self.add_script(parser, script, nesting + 1);
        }
        let program = words.first().map_or("", |program| program_name(program));
        let purpose = Purpose::of(words);
        if program == "tee" || (purpose != Purpose::Lookup && is_among(EDITORS, program)) {
            self.add_written(&words[1..]);
        }
        self.purposes.push(purpose);
    }

    fn add_written(&mut self, words: &[String]) {
        let paths = words.iter().filter(|word| word.contains('.') && !word.starts_with("/tmp/"));
        self.written.extend(paths.map(|path| last_part(path).to_owned()));
    }
}

/// The commands in the `input` of a call to `tool`, one to a line. `None` if it has none.
pub(super) fn command_text(tool: &str, input: &str) -> Option<String> {
    let commands = shell_commands(tool, input).into_iter().map(|command| command.text);
    commands.reduce(|all, next| all + "\n" + &next)
}
