//! Programs that read, write and delete the files that they are given.

use std::sync::LazyLock;

use regex::Regex;

use super::invocation::{Invocation, Outcome};
use crate::analysis::actions::findings::Findings;
use crate::shell::{Arguments, is_among};

/// Programs that read each operand, and write nothing.
const READERS: &str = "b2sum base32 bat bzcat cat cksum cmp column comm cut diff expand file fmt fold \
    head hexdump join less md5 md5sum more nl od paste pbcopy rev sha1sum sha256sum sha512sum shasum \
    shellcheck strings tac tail wc xzcat zcat";
/// Programs that change each operand.
const WRITERS: &str = "bunzip2 bzip2 gunzip gzip mkdir mkfifo tee touch truncate unxz xz";

/// Finds where a program of `awk` runs a command or writes a file.
static AWK_EFFECT: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\bsystem\s*\(|\|&?\s*getline|\bprintf?\b[^;{}\n]*[>|]").ok());
static AWK_STRING: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).ok());
/// Finds the commands and flags `e` and `w` of `sed`, which run a command and write a file.
static SED_EFFECT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?:^|[;{\n])\s*(?:[\d,$]*|/[^/]*/)\s*[ew](?:\s|$)|[/|#][gpiI\d]*(?:e[gp]*\s*$|w\s+\S+\s*$)").ok()
});

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    let name = command.name();
    let parse = |with_value| Arguments::of(command.arguments(), with_value);
    match name {
        "cat" if command.arguments().is_empty() => {
            return Some(Outcome::printing(command.input.map(Into::into)));
        }
        _ if is_among(READERS, name) => read_all(&parse("").operands, found),
        _ if is_among(WRITERS, name) => {
            let options = parse(if name == "tee" { "" } else { "-m -r -s -t --size" });
            match options.has("--stdout --list -c -l") && name != "touch" {
                true => read_all(&options.operands, found),
                false => write_all(&options.operands, found),
            }
        }
        "rm" | "rmdir" | "rimraf" | "shred" | "srm" | "trash" | "trash-put" | "unlink" => {
            let options = parse(if name == "shred" { "-n -s" } else { "" });
            let paths =
                if options.operands.is_empty() { &["$INPUT"][..] } else { &options.operands };
            paths.iter().for_each(|path| found.deletes(path));
        }
        "chgrp" | "chmod" | "chown" => {
            // A mode such as `-x` looks like an option.
            let options = parse("");
            write_all(
                options.operands_after(usize::from(!options.has("-r -w -x --reference"))),
                found,
            );
        }
        "cp" | "install" | "ln" | "mv" => {
            copy(name, &parse("-S -g -m -o -t --target-directory"), found)
        }
        "dd" => {
            for word in command.arguments() {
                word.strip_prefix("if=").inspect(|path| found.reads(path));
                word.strip_prefix("of=").inspect(|path| found.writes(path));
            }
        }
        "base64" | "iconv" | "sort" => {
            let options = parse("-o --output");
            read_all(&options.operands, found);
            options.values("-o --output").for_each(|path| found.writes(path));
        }
        "uniq" | "xxd" => {
            let options = parse(if name == "xxd" { "-c -g -l -o -s" } else { "-f -s -w" });
            found.reads(options.operand(0));
            found.writes(options.operand(1));
        }
        "ack" | "ag" | "egrep" | "fgrep" | "ggrep" | "grep" | "rg" | "zgrep" => {
            search(command, found)
        }
        "awk" | "gawk" | "mawk" | "gsed" | "sed" | "jq" | "yq" => filter(command, found),
        "gofmt" | "gofumpt" | "goimports" | "rustfmt" => {
            let options = parse("-local -r --edition");
            if options.has("-w") || (name == "rustfmt" && !options.has("--check")) {
                write_all(&options.operands, found);
            }
        }
        "apply_patch" => {
            add_patch(command.arguments().first().map(String::as_str).or(command.input)?, found)
        }
        "tar" => tar(command, found),
        "zip" => {
            let options = parse("-x");
            found.writes(options.operand(0));
            read_all(options.operands_after(1), found);
        }
        "unzip" => {
            let options = parse("-d");
            if !options.has("-l -p -t -v") {
                found.writes(options.value("-d").unwrap_or("."));
            }
        }
        _ => return None,
    }
    Some(Outcome::default())
}

/// Adds what a patch in the format of Codex does.
pub(in crate::analysis::actions) fn add_patch(patch: &str, found: &mut Findings<'_>) {
    for (action, path) in
        patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(": "))
    {
        match action {
            "Delete File" => found.deletes(path.trim()),
            "Add File" | "Move to" | "Update File" => found.writes(path.trim()),
            _ => {}
        }
    }
}

fn read_all(paths: &[&str], found: &mut Findings<'_>) {
    paths.iter().for_each(|path| found.reads(path));
}

fn write_all(paths: &[&str], found: &mut Findings<'_>) {
    paths.iter().for_each(|path| found.writes(path));
}

/// `cp`, `install`, `ln` and `mv`, whose last operand is where the others go.
fn copy(name: &str, options: &Arguments<'_>, found: &mut Findings<'_>) {
    let (target, sources) = match (options.value("-t --target-directory"), &options.operands[..]) {
        (Some(folder), sources) => (folder, sources),
        (None, [_]) if name == "ln" => (".", &[][..]),
        (None, [sources @ .., target]) => (*target, sources),
        (None, []) => return,
    };
    found.writes(target);
    match name {
        "ln" => {}
        "mv" if target == "/dev/null" => sources.iter().for_each(|path| found.deletes(path)),
        "mv" => write_all(sources, found),
        _ => read_all(sources, found),
    }
}

/// `grep` and its like, whose first operand is a pattern unless an option gives one.
fn search(command: &Invocation<'_>, found: &mut Findings<'_>) {
    let common = "-A -B -C -e -f -m --exclude --exclude-dir --file --include --max-count --regexp";
    let own =
        if command.name() == "rg" { "-M -T -g -j -r -t --glob --pre --replace --type" } else { "" };
    let options = Arguments::of(command.arguments(), &format!("{common} {own}"));
    if options.has("--pre") {
        command.is_unknown(found, "--pre");
    }
    if !options.has("--files") {
        read_all(options.operands_after(usize::from(!options.has("-e -f --file --regexp"))), found);
        options
            .values("-f -g --file --glob --include")
            .filter(|it| !it.starts_with('!'))
            .for_each(|path| found.reads(path));
    }
}

/// `awk`, `sed`, `jq` and `yq`, whose first operand is a program unless an option gives one.
fn filter(command: &Invocation<'_>, found: &mut Findings<'_>) {
    let name = command.name();
    let (is_awk, is_sed) = (name.ends_with("awk"), name.ends_with("sed"));
    // In `-i.bak` the rest of the word is no option, and on macOS `-i ''` has a word of its own.
    let words = command.arguments().iter().filter(|word| !word.is_empty());
    let words = words.map(|word| if is_sed && word.starts_with("-i.") { "-i" } else { word });
    let words: Vec<_> = words.map(String::from).collect();
    let with_value = match name {
        _ if is_awk => "-F -f -i -v",
        _ if is_sed => "-e -f --expression --file",
        _ => "-f --arg --argjson --from-file",
    };
    let options = Arguments::of(&words, with_value);
    let mut programs: Vec<_> = options.values("-e --expression").collect();
    let has_program_file = options.has("-f --file --from-file");
    let is_first_operand = programs.is_empty() && !has_program_file;
    programs.extend(is_first_operand.then(|| options.operand(0)));
    // Each `--arg` has a second value.
    let before_files = usize::from(is_first_operand) + options.values("--arg --argjson").count();
    let files = options.operands_after(before_files);
    read_all(files, found);
    if options.has("-i --in-place --inplace") {
        write_all(files, found);
    }
    let has_effect = |program: &&str| match (&*AWK_STRING, &*AWK_EFFECT, &*SED_EFFECT) {
        (Some(string), Some(effect), _) if is_awk => {
            effect.is_match(&string.replace_all(program, "\"\""))
        }
        (_, _, Some(effect)) if is_sed => effect.is_match(program),
        _ => true,
    };
    if (is_awk || is_sed) && (has_program_file || programs.iter().any(has_effect)) {
        found.unknown(name);
    }
}

fn tar(command: &Invocation<'_>, found: &mut Findings<'_>) {
    let mut words = command.arguments().to_vec();
    if let Some(first) = words.first_mut().filter(|first| !first.starts_with('-')) {
        first.insert(0, '-');
    }
    let options = Arguments::of(&words, "-C -T -X -f --directory --exclude --file");
    if options.has("-x --extract") && !options.has("-O --to-stdout") {
        found.writes(options.value("-C --directory").unwrap_or("."));
    } else if options.has("-c -r -u --append --create --update") {
        options.values("-f --file").for_each(|archive| found.writes(archive));
        read_all(&options.operands, found);
    }
    if options.has("--remove-files") {
        options.operands.iter().for_each(|path| found.deletes(path));
    }
    if options.has("--checkpoint-action --to-command") {
        found.unknown("tar");
    }
}
