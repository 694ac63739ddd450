//! Programs that run other commands, and the shell's own commands that change its state.

use super::invocation::{Invocation, Nested, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::event::ActionKind;
use crate::shell::{Arguments, SHELLS, Wrapped, is_among, shell_arguments, wrapped_by};

/// Stands for the words that a command is given on its standard input, where those are not known.
const INPUT: &str = "$INPUT";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    let (name, arguments) = (command.name(), command.arguments());
    if is_among("doas pkexec runuser su sudo sudoedit", name) {
        found.add(ActionKind::Sudo, TargetType::Program, "");
    }
    if let Some(wrapped) = wrapped_by(command.words) {
        return Some(wrapper(command, &wrapped, found));
    }
    let operands = || Arguments::of(arguments, "");
    Some(match name {
        _ if is_among(SHELLS, name) => shell(command, found),
        "cd" | "pushd" | "popd" => {
            found.move_to(match (name, operands().operand(0)) {
                ("cd", "") => "~",
                ("popd", _) | (_, "" | "-") => "$OLDPWD",
                (_, folder) => folder,
            });
            Outcome::default()
        }
        "eval" => Nested::script(&arguments.join(" "), &[]).in_same_shell().into(),
        "trap" if operands().operands.len() < 2 || operands().operand(0) == "-" => {
            Outcome::default()
        }
        "trap" => Nested::script(operands().operand(0), &[]).into(),
        "watch" => {
            let (_, words) = Arguments::leading(arguments, "-n --interval");
            Nested::script(&words.join(" "), &[]).into()
        }
        "su" | "runuser" => {
            let options = Arguments::of(arguments, "-c -g -s -u --command");
            Nested::script(options.value("-c --command").or(command.input)?, &[]).into()
        }
        "parallel" => {
            // Its own syntax is not followed, beyond the command that it starts with.
            command.is_unknown(found, "");
            let (_, words) = Arguments::leading(arguments, "-I -N -a -j -n --jobs");
            let words: Vec<_> =
                words.iter().take_while(|word| !word.starts_with(":::")).cloned().collect();
            Nested::script(&format!("{} {INPUT}", words.join(" ").replace("{}", INPUT)), &[]).into()
        }
        "find" => find(arguments, found),
        "fd" | "fdfind" => {
            let start =
                arguments.iter().position(|word| is_among("-x -X --exec --exec-batch", word));
            let words = start.map(|start| with_input(&arguments[start + 1..], None, None));
            Nested::command(&words.unwrap_or_default()).into()
        }
        "agentlog" => {
            command.is_unknown(found, "");
            let start = arguments.iter().position(|word| word == "--")?;
            Nested::command(&arguments[start + 1..]).into()
        }
        "echo" => {
            let text = arguments.iter().skip_while(|word| is_among("-e -n -en -ne", word));
            Outcome::printing(Some(
                text.cloned().collect::<Vec<_>>().join(" ").replace("\\n", "\n"),
            ))
        }
        "printf" => Outcome::printing(match arguments {
            [text] => Some(text.replace("\\n", "\n")),
            [format, lines @ ..] if is_among("%s %s\\n", format) => Some(lines.join("\n")),
            _ => None,
        }),
        "pwd" => Outcome::printing(Some(found.path_of("."))),
        "mktemp" => {
            let options = Arguments::of(arguments, "-p --suffix");
            let folder = options.value("-p --tmpdir").unwrap_or("/tmp");
            Outcome::printing(Some(match options.operand(0) {
                template if template.contains('/') => template.to_owned(),
                _ => format!("{folder}/$TEMPORARY"),
            }))
        }
        _ => return None,
    })
}

fn wrapper(command: &Invocation<'_>, wrapped: &Wrapped<'_>, found: &mut Findings<'_>) -> Outcome {
    let Wrapped { options, command: words, folder } = wrapped;
    match command.name() {
        "xargs" if words.is_empty() => Outcome::default(),
        "xargs" => {
            let placeholder =
                options.value("-I -J --replace").or(options.has("-i --replace").then_some("{}"));
            options.values("-a --arg-file").for_each(|file| found.reads(file));
            Nested::command(&with_input(words, placeholder, command.input)).into()
        }
        "env" if let Some(line) = options.value("-S --split-string") => {
            Nested::script(&format!("{line} {}", words.join(" ")), &[]).into()
        }
        "flock"
            if let [flag, script] = words
                && flag == "-c" =>
        {
            Nested::script(script, &[]).into()
        }
        "sudo" if words.is_empty() && options.has("-i -s --login --shell") => {
            Nested::command(&["sh".to_owned()]).into()
        }
        "builtin" | "command" | "time" => Nested::command(words).in_same_shell().into(),
        _ => Nested::command(words).in_folder(*folder).into(),
    }
}

/// `words` with the items of `input` in place of `placeholder`, or else after them.
fn with_input(words: &[String], placeholder: Option<&str>, input: Option<&str>) -> Vec<String> {
    let items: Vec<_> = input.unwrap_or(INPUT).split_whitespace().collect();
    match placeholder.filter(|placeholder| !placeholder.is_empty()) {
        Some(placeholder) => {
            let item = if let [only] = items[..]
                && only.len() <= 1024
            {
                only
            } else {
                INPUT
            };
            words.iter().map(|word| word.replace(placeholder, item)).collect()
        }
        None => words.iter().cloned().chain(items.into_iter().map(Into::into)).collect(),
    }
}

/// A shell runs the script after `-c`, a file, or else its standard input.
fn shell(command: &Invocation<'_>, found: &mut Findings<'_>) -> Outcome {
    let (options, operands) = shell_arguments(command.arguments());
    match (operands, command.input) {
        _ if options.has("-n") => Outcome::default(),
        ([script, rest @ ..], _) if options.has("-c") => {
            Nested::script(script, rest.get(1..).unwrap_or_default()).into()
        }
        (_, Some(script)) if options.has("-s") || operands.iter().all(|word| word == "-") => {
            Nested::script(script, operands).into()
        }
        _ => {
            command.is_unknown(found, "");
            Outcome::default()
        }
    }
}

fn find(arguments: &[String], found: &mut Findings<'_>) -> Outcome {
    let arguments =
        &arguments[arguments.iter().take_while(|word| is_among("-E -H -L -P", word)).count()..];
    let folder_count =
        arguments.iter().take_while(|word| !word.starts_with(['-', '(', '!'])).count();
    let (folders, mut expression) = arguments.split_at(folder_count);
    // The files that it finds are named by the pattern, if it has one that they must match.
    let tests_name = |pair: &&[String]| is_among("-iname -name", &pair[0]);
    let is_plain = !expression.iter().any(|word| is_among("! -not -o -or -prune", word));
    let pattern =
        expression.windows(2).find(tests_name).filter(|_| is_plain).map_or("*", |pair| &pair[1]);
    let mut matches: Vec<_> =
        folders.iter().map(|folder| format!("{folder}/**/{pattern}")).collect();
    if matches.is_empty() {
        matches.push(format!("**/{pattern}"));
    }
    let mut outcome = Outcome::printing(Some(matches.join("\n")));
    while let Some((word, rest)) = expression.split_first() {
        expression = rest;
        match word.as_str() {
            "-delete" => matches.iter().for_each(|path| found.deletes(path)),
            "-fls" | "-fprint" | "-fprint0" | "-fprintf" => {
                rest.iter().take(1).for_each(|path| found.writes(path));
            }
            "-printf" => outcome.printed = None,
            "-exec" | "-execdir" | "-ok" | "-okdir" => {
                let length = rest.iter().take_while(|word| !is_among("; +", word)).count();
                let path = if let [only] = &matches[..] { Some(only.as_str()) } else { None };
                outcome.nested.push(Nested::command(&with_input(
                    &rest[..length],
                    Some("{}"),
                    path,
                )));
                expression = &rest[length..];
            }
            _ => {}
        }
    }
    outcome
}
