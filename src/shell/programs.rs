//! Finds the command inside another: after a wrapper, in the `-c` of a shell, or after Git's options.

use super::arguments::{Arguments, is_among};
use crate::text::paths::last_part;

/// The shells whose language is that of Bash, or near enough. They are parted by spaces.
pub(crate) const SHELLS: &str = "ash bash dash ksh sh zsh";

/// The options of a program that runs the rest of its line as a command, and that command.
pub(crate) struct Wrapped<'a> {
    pub(crate) options: Arguments<'a>,
    /// Empty if it runs none.
    pub(crate) command: &'a [String],
    /// The folder in which it starts that command, if that is another.
    pub(crate) folder: Option<&'a str>,
}

/// The name of the program at `path`.
pub(crate) fn program_name(path: &str) -> &str {
    last_part(path).trim_end_matches(".exe")
}

/// What the command `words` runs, if its program is a wrapper.
pub(crate) fn wrapped_by(words: &[String]) -> Option<Wrapped<'_>> {
    let (program, arguments) = words.split_first()?;
    let name = program_name(program);
    let options_with_value = match name {
        // The parser takes the brace in `time { a; }` for a program.
        "{" | "builtin" | "busybox" | "chronic" | "command" | "coproc" | "noglob" | "nohup"
        | "setsid" | "taskset" | "unbuffer" => "",
        "caffeinate" => "-t -w",
        "doas" | "pkexec" | "sudo" => {
            "-C -D -R -T -U -g -h -p -r -t -u --chdir --group --host --prompt --user"
        }
        "env" => "-C -P -S -u --chdir --split-string --unset",
        "exec" => "-a",
        "flock" => "-E -w --conflict-exit-code --timeout --wait",
        "ionice" | "nice" => "-c -n --adjustment --class --classdata",
        "stdbuf" => "-e -i -o",
        "strace" => "-E -e -o -p -s -u",
        "time" => "-f -o --format --output",
        "gtimeout" | "timeout" => "-k -s --kill-after --signal",
        "xargs" => {
            "-E -I -J -L -P -R -S -a -d -n -s --arg-file --delimiter --max-args --max-chars --max-procs"
        }
        _ => return None,
    };
    let (options, rest) = Arguments::leading(arguments, options_with_value);
    let own_operands = match name {
        "command" if options.has("-v -V") => rest.len(),
        "env" | "sudo" | "time" => {
            rest.iter().take_while(|word| word.contains('=') || *word == "-").count()
        }
        _ => usize::from(is_among("flock gtimeout taskset timeout", name)),
    };
    let folder = options.value(if name == "env" { "-C --chdir" } else { "-D --chdir" });
    Some(Wrapped { options, command: rest.get(own_operands..).unwrap_or_default(), folder })
}

/// The command that `words` runs in the end, inside all its wrappers.
pub(crate) fn without_wrappers(mut words: &[String]) -> &[String] {
    while let Some(wrapped) = wrapped_by(words) {
        words = wrapped.command;
    }
    words
}

/// The options of one of the [`SHELLS`], and the words that follow them.
pub(crate) fn shell_arguments(arguments: &[String]) -> (Arguments<'_>, &[String]) {
    Arguments::leading(arguments, "-O -o --init-file --rcfile")
}

/// The script that the command `words` runs, if that is a shell with `-c`.
pub(crate) fn script_of_shell(words: &[String]) -> Option<&str> {
    let (program, arguments) = words.split_first()?;
    let (options, operands) = shell_arguments(arguments);
    let runs_script =
        is_among(SHELLS, program_name(program)) && options.has("-c") && !options.has("-n");
    operands.first().filter(|_| runs_script).map(String::as_str)
}

/// The arguments of `git`, parted at its subcommand.
pub(crate) struct GitCommand<'a> {
    /// Git's own options, which stand before the subcommand.
    pub(crate) options: Arguments<'a>,
    /// The subcommand, and then its arguments.
    pub(crate) words: &'a [String],
}

impl<'a> GitCommand<'a> {
    pub(crate) fn of(arguments: &'a [String]) -> Self {
        let with_value = "-C -c --config-env --git-dir --namespace --work-tree";
        let (options, words) = Arguments::leading(arguments, with_value);
        Self { options, words }
    }

    /// The folders that Git moves to before it starts, each as seen from the one before.
    pub(crate) fn folders(&self) -> impl Iterator<Item = &'a str> {
        self.options.values("-C --work-tree")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn the_script_of_a_shell_is_found_after_any_options() {
        for (line, wanted) in [
            ("/bin/bash -lc 'a b' name", Some("a b")),
            ("sudo -u me env A=1 bash -euo pipefail -c a", Some("a")),
            ("bash --norc a.sh", None),
            ("bash -nc a", None),
            ("python -c a", None),
        ] {
            assert_eq!(script_of_shell(without_wrappers(&words(line))), wanted, "{line}");
        }
    }

    #[test]
    fn the_subcommand_of_git_follows_its_options() {
        let arguments = words("--git-dir x -C a -c k=v --no-pager log -C");
        let git = GitCommand::of(&arguments);
        assert_eq!(git.words, ["log", "-C"]);
        assert_eq!(git.folders().collect::<Vec<_>>(), ["a"]);
    }
}
