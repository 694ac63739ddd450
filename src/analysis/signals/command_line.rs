//! The command line of a call, as the purposes of its simple commands.

use super::answer::CheckKind;
use super::extent::{folder_after, folder_of_command};
use super::programs::{Check, Purpose};
use crate::shell::{
    GitCommand, Redirection, ShellParser, is_among, literal, program_name, script_of_shell,
    shell_commands, text_of, without_wrappers, words_of,
};
use crate::text::paths::{last_part, plain};

/// How deep `sh -c` is followed.
const MAX_NESTING: u32 = 4;
/// Programs that change the files which they name.
const EDITORS: &str = "cp mv patch perl rm sed";
/// Lookups that exit with 1 to give an answer.
const SEARCHES: &str =
    "[ ack ag cat cmp diff egrep fgrep find git grep ls pgrep rg stat test which";

/// What the commands so far have done to the place where the next one runs.
#[derive(Clone, Default)]
pub(super) struct ShellState {
    /// Empty for the session's folder if that is not recorded. `None` if a `cd` led to an unknown one.
    pub(super) folder: Option<String>,
    pub(super) is_stashed: bool,
}

/// A check whose output is put away, and whose exit code is not that of its line.
#[derive(Clone)]
pub(super) struct HiddenCheck {
    pub(super) check: Check,
    /// Whether a later command may print how it went, as `echo $?` does.
    pub(super) may_be_echoed: bool,
}

/// What a call gave to a shell.
#[derive(Clone, Default)]
pub(super) struct CommandLine {
    pub(super) text: String,
    /// One for each simple command, in order.
    pub(super) purposes: Vec<Purpose>,
    /// The names, without their folders, of the files that it may write.
    pub(super) written: Vec<String>,
    pub(super) hidden: Vec<HiddenCheck>,
    /// Whether its last command is a lookup that may well exit with 1.
    pub(super) ends_with_search: bool,
    /// Whether it brings back changes that were stashed.
    pub(super) restores_stash: bool,
    /// The state after its last command.
    pub(super) state: ShellState,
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
    pub(super) fn of_call(
        parser: &mut ShellParser,
        tool: &str,
        input: &str,
        start: &ShellState,
    ) -> Option<Self> {
        let text = command_text(tool, input)?;
        let mut line = Self { state: start.clone(), ..Self::default() };
        let folder = plain(start.folder.as_deref().unwrap_or_default());
        for command in shell_commands(tool, input) {
            line.state.folder = match &command.folder {
                Some(named) => folder_after(Some(&folder), named),
                None => Some(folder.clone()),
            };
            line.add_script(parser, &command.text, 0);
        }
        Some(Self { text, ..line })
    }

    /// Adds the simple commands of `script`, but not those that only give a word to another.
    fn add_script(&mut self, parser: &mut ShellParser, script: &str, nesting: u32) {
        let Some(tree) = (nesting <= MAX_NESTING).then(|| parser.parse(script)).flatten() else {
            return self.purposes.push(Purpose::Action("sh".to_owned()));
        };
        let mut waiting = vec![tree.root_node()];
        // For each subshell that is open, where it ends and the folder to go back to.
        let mut subshells = Vec::<(usize, Option<String>)>::new();
        while let Some(node) = waiting.pop() {
            while let Some((_, folder)) = subshells.pop_if(|(end, _)| *end <= node.start_byte()) {
                self.state.folder = folder;
            }
            if matches!(node.kind(), "subshell" | "command_substitution") {
                subshells.push((node.end_byte(), self.state.folder.clone()));
            }
            match node.kind() {
                "command" => self.add_command(parser, &words_of(node, script), nesting),
                "test_command" => {
                    self.purposes.push(Purpose::Lookup);
                    self.ends_with_search = true;
                }
                "file_redirect" => {
                    self.hidden.extend(
                        Redirection::of(node, script)
                            .and_then(|it| hidden_by(&it, self.purposes.last()?, script)),
                    );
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
            let folder = self.state.folder.clone();
            self.add_script(parser, script, nesting + 1);
            self.state.folder = folder;
            return;
        }
        let program = words.first().map_or("", |program| program_name(program));
        let mut purpose = Purpose::of(words);
        if let Purpose::Check(check) = &mut purpose {
            check.extent.folder = folder_of_command(self.state.folder.as_deref(), words);
            check.extent.is_stashed = self.state.is_stashed;
        }
        self.ends_with_search = purpose == Purpose::Lookup && is_among(SEARCHES, program);
        self.change_state(program, words.get(1..).unwrap_or_default());
        if program == "tee" || (purpose != Purpose::Lookup && is_among(EDITORS, program)) {
            self.add_written(&words[1..]);
        }
        self.purposes.push(purpose);
    }

    /// Follows a command that moves to another folder, or that stashes or restores changes.
    fn change_state(&mut self, program: &str, arguments: &[String]) {
        if is_among("cd pushd popd", program) {
            let path = arguments.last().map_or("", String::as_str);
            self.state.folder = folder_after(self.state.folder.as_deref(), path);
        }
        if program == "git"
            && let [subcommand, rest @ ..] = GitCommand::of(arguments).words
            && subcommand == "stash"
        {
            match rest.first().map_or("push", String::as_str) {
                "pop" | "apply" => (self.state.is_stashed, self.restores_stash) = (false, true),
                "list" | "show" | "drop" | "clear" | "create" => {}
                _ => self.state.is_stashed = true,
            }
        }
    }

    fn add_written(&mut self, words: &[String]) {
        let paths = words.iter().filter(|word| word.contains('.') && !word.starts_with("/tmp/"));
        self.written.extend(paths.map(|path| last_part(path).to_owned()));
    }
}

/// The check `before` a redirection, if that takes away its output, the rest of `script` does not
/// read it back, and another command gives the exit code.
fn hidden_by(redirection: &Redirection<'_>, before: &Purpose, script: &str) -> Option<HiddenCheck> {
    let Purpose::Check(check) = before else { return None };
    let file = text_of(redirection.target, script);
    let rest = script.get(redirection.target.end_byte()..)?.trim();
    let takes_errors = redirection.operator.starts_with('&') || rest.starts_with("2>");
    // A compiler reports its faults on stderr.
    let takes_report = is_among("> >> 1> 1>> &> &>>", redirection.operator)
        && (takes_errors || check.kind != CheckKind::Build);
    let is_read_back = file != "/dev/null" && rest.contains(file);
    let goes_on = rest.contains([';', '\n']) && !script.contains("set -e");
    let loses_exit_code = goes_on || rest.contains('|') || rest.ends_with('&');
    let may_be_echoed = rest.contains("$?") || rest.contains("&&");
    (takes_report && !is_read_back && loses_exit_code)
        .then(|| HiddenCheck { check: check.clone(), may_be_echoed })
}

/// The commands in the `input` of a call to `tool`, one to a line. `None` if it has none.
pub(super) fn command_text(tool: &str, input: &str) -> Option<String> {
    let commands = shell_commands(tool, input).into_iter().map(|command| command.text);
    commands.reduce(|all, next| all + "\n" + &next)
}
