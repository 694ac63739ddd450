//! What each well-known program may do to files, going by its name and arguments.

use crate::shell::{Arguments, is_among};

/// Programs that write no file, but for what the shell redirects.
const WRITE_NOTHING: &str = ": [ apply_patch base64 basename break cat cmp column comm continue cut date \
    df diff dirname du echo egrep exit export false fgrep file fold grep head hexdump hostname id jq kill \
    less ls lsof md5 md5sum mkdir mktemp nl od paste pgrep printenv printf ps pwd read readlink realpath \
    return rev rg rmdir seq set sha1sum sha256sum shasum sleep stat strings tac tail test tr tree true \
    type uname uniq unset wait wc which whoami xxd";
/// Programs that write the files which they are given.
const WRITE_OPERANDS: &str =
    "chmod dos2unix ed gunzip gzip mv rm shred sponge tee touch truncate unix2dos unlink";
/// Programs that write files which they are not given by name.
const WRITE_ANYTHING: &str = "patch rsync tar unzip";
const INTERPRETERS: &str = "awk bun deno node perl php python python3 ruby";
/// Programs, tasks and flags that lay out or mend source code in place.
const FORMATTERS: &str = "autopep8 black clang-format fix fmt format gofmt gofumpt goimports isort \
    pre-commit prettier rustfmt shfmt yapf --fix --write";
const GIT_WRITES_NOTHING: &str = "add blame branch cat-file check-ignore cherry config count-objects describe \
    diff diff-tree fetch for-each-ref grep hash-object help init log ls-files ls-remote ls-tree merge-base \
    name-rev push range-diff reflog remote rev-list rev-parse shortlog show show-ref status symbolic-ref tag \
    update-ref version --version";
const GIT_REPLACES_FILES: &str = "am apply bisect checkout cherry-pick clean merge pull rebase reset restore revert stash switch";

/// What a command may do to files that it does not name, from the least likely to change one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::checkout) enum UnnamedWrites {
    /// It runs code that could do anything, as a build or a test does.
    Program,
    /// It lays out or mends source code.
    Formatter,
    /// It writes files whose names are not in the record.
    Writer,
    /// It has Git replace files of the working tree.
    Git,
}

/// What one simple command may do to files.
#[derive(Debug, PartialEq)]
pub(super) enum Behaviour<'a> {
    Nothing,
    /// It may write or remove these, which are words of the command.
    Writes(Vec<&'a str>),
    /// It runs code in its own text, which may write any file that it mentions.
    InlineCode,
    WritesUnnamed(UnnamedWrites),
}

/// The arguments that are no flags.
pub(super) fn operands(arguments: &[String]) -> Vec<&str> {
    let mut operands = Arguments::of(arguments, "").operands;
    // A lone dash stands for a stream.
    operands.retain(|word| *word != "-");
    operands
}

/// What `program` may do with these `arguments`. For Git, they start at its subcommand.
pub(super) fn behaviour<'a>(program: &str, arguments: &'a [String]) -> Behaviour<'a> {
    let has = |flags: &str| arguments.iter().any(|word| is_among(flags, word));
    let value_of = |flags: &str| -> Vec<_> {
        let pairs = arguments.windows(2).filter(|pair| is_among(flags, &pair[0]));
        pairs.map(|pair| pair[1].as_str()).collect()
    };
    let mut files = operands(arguments);
    match program {
        _ if is_among(WRITE_NOTHING, program) => Behaviour::Nothing,
        "git" => git_behaviour(arguments),
        "gh" | "glab" if has("checkout") => Behaviour::WritesUnnamed(UnnamedWrites::Git),
        "gh" | "glab" if !has("clone download merge sync") => Behaviour::Nothing,
        "find" if has("-delete") => Behaviour::WritesUnnamed(UnnamedWrites::Writer),
        "find" => match arguments.iter().position(|word| is_among("-exec -execdir", word)) {
            Some(at) => behaviour_on_unknown_files(&arguments[at + 1..]),
            None => Behaviour::Nothing,
        },
        "sort" | "curl" if !has("-O") => Behaviour::Writes(value_of("-o --output")),
        "sed" | "gsed" | "perl" if arguments.iter().any(|word| is_in_place_flag(word)) => {
            // On macOS the flag takes an empty suffix. Without `-e`, the first operand is the script.
            let scripts = value_of("-e -f --expression");
            files.retain(|word| !word.is_empty() && !scripts.contains(word));
            Behaviour::Writes(files.into_iter().skip(usize::from(scripts.is_empty())).collect())
        }
        "sed" | "gsed" => Behaviour::Nothing,
        "awk" if !arguments.iter().any(|word| word.contains('>') || word == "inplace") => {
            Behaviour::Nothing
        }
        "cp" | "ln" | "install" if !has("-t") => {
            Behaviour::Writes(files.pop().into_iter().collect())
        }
        "cp" | "ln" | "install" => Behaviour::Writes(value_of("-t")),
        "dd" => {
            Behaviour::Writes(files.iter().filter_map(|word| word.strip_prefix("of=")).collect())
        }
        "chmod" => Behaviour::Writes(files.into_iter().filter(|word| !is_mode(word)).collect()),
        _ if is_among(WRITE_OPERANDS, program) => Behaviour::Writes(files),
        _ if is_among(WRITE_ANYTHING, program) => Behaviour::WritesUnnamed(UnnamedWrites::Writer),
        _ if is_among(INTERPRETERS, program)
            && (program == "awk" || files.is_empty() || has("- -c -e")) =>
        {
            Behaviour::InlineCode
        }
        _ if is_formatter(program, arguments) && !has("--check --diff") => {
            Behaviour::WritesUnnamed(UnnamedWrites::Formatter)
        }
        _ => Behaviour::WritesUnnamed(UnnamedWrites::Program),
    }
}

/// What the command in `words` may do when `find` or `xargs` gives it files.
pub(super) fn behaviour_on_unknown_files(words: &[String]) -> Behaviour<'_> {
    let Some((program, arguments)) = words.split_first() else { return Behaviour::Nothing };
    match behaviour(program, arguments) {
        Behaviour::Writes(_) => Behaviour::WritesUnnamed(UnnamedWrites::Writer),
        other => other,
    }
}

fn git_behaviour(words: &[String]) -> Behaviour<'_> {
    let Some((action, arguments)) = words.split_first() else { return Behaviour::Nothing };
    let has = |flags: &str| arguments.iter().any(|word| is_among(flags, word));
    let files = operands(arguments);
    match action.as_str() {
        action if is_among(GIT_WRITES_NOTHING, action) => Behaviour::Nothing,
        "rm" if has("--cached") => Behaviour::Nothing,
        "rm" | "mv" => Behaviour::Writes(files),
        "checkout" | "switch" if has("-b -B -c -C") && files.len() == 1 => Behaviour::Nothing,
        "checkout" if has("--") => {
            let after_flags = arguments.iter().skip_while(|word| *word != "--").skip(1);
            Behaviour::Writes(after_flags.map(String::as_str).collect())
        }
        "restore" if has("--staged -S") && !has("--worktree -W") => Behaviour::Nothing,
        "restore" if !has("--source -s") => Behaviour::Writes(files),
        "reset" if !has("--hard --merge --keep") => Behaviour::Nothing,
        "stash" | "worktree" if has("clear drop list show") => Behaviour::Nothing,
        "apply" if has("--check") => Behaviour::Nothing,
        action if is_among(GIT_REPLACES_FILES, action) => {
            Behaviour::WritesUnnamed(UnnamedWrites::Git)
        }
        // A commit runs the repository's hooks, and an alias may run anything.
        _ => Behaviour::WritesUnnamed(UnnamedWrites::Program),
    }
}

/// Whether `word` is a flag such as `-i`, `-i.bak` or `-pi`.
fn is_in_place_flag(word: &str) -> bool {
    let letters =
        word.strip_prefix('-').map(|rest| rest.trim_start_matches(['0', 'E', 'l', 'n', 'p', 'r']));
    word.starts_with("--in-place") || letters.is_some_and(|rest| rest.starts_with('i'))
}

/// Whether `word` is a mode for `chmod`, such as `755` or `u+x`.
fn is_mode(word: &str) -> bool {
    word.chars().all(|it| it.is_ascii_digit())
        || (word.contains(['+', '-', '=']) && word.chars().all(|it| "ugoarwxXst+-=,".contains(it)))
}

/// Whether the command is a formatter, or runs one as a task such as `lint:fix`.
fn is_formatter(program: &str, arguments: &[String]) -> bool {
    let mut parts = arguments.iter().flat_map(|word| word.split(':'));
    is_among(FORMATTERS, program) || parts.any(|part| is_among(FORMATTERS, part))
}
