//! Programs that run the rest of their line as a command.

use super::arguments::{Arguments, is_among};

/// The shells whose language is that of Bash, or near enough. They are parted by spaces.
pub(crate) const SHELLS: &str = "ash bash dash ksh sh zsh";

/// A wrapper's own options, and the command that it runs.
pub(crate) struct Wrapped<'a> {
    pub(crate) options: Arguments<'a>,
    /// Empty if it runs none.
    pub(crate) command: &'a [String],
}

/// The name of the program at `path`.
pub(crate) fn program_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default().trim_end_matches(".exe")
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
    Some(Wrapped { options, command: rest.get(own_operands..).unwrap_or_default() })
}
