//! Git. The hooks of a repository are not known, and are taken to do nothing.

use super::invocation::{Invocation, Nested, Outcome};
use crate::analysis::actions::findings::{Findings, TargetType};
use crate::analysis::actions::hosts::{host_of, is_remote_address};
use crate::event::ActionKind;
use crate::shell::{Arguments, GitCommand, is_among};

/// Subcommands that change nothing.
const ONLY_READ: &str = "check-attr check-ignore check-ref-format cherry count-objects describe \
    diff-files diff-index diff-tree for-each-ref fsck help interpret-trailers log ls-files ls-tree \
    merge-base merge-tree name-rev patch-id range-diff rev-list rev-parse shortlog show-branch \
    show-ref status var verify-commit verify-pack verify-tag version whatchanged";
/// Subcommands that show the content of the files that they name.
const SHOW_FILES: &str = "annotate blame cat-file diff hash-object show";
/// Subcommands that change the repository, and lose nothing.
const CHANGE_REPOSITORY: &str = "add am apply cherry-pick commit commit-tree format-patch gc merge \
    mktree mv notes pack-refs read-tree repack rerere revert sparse-checkout symbolic-ref \
    update-index write-tree";
/// Settings with which Git runs a command of the user's choosing.
const RUNS_COMMAND: [&str; 5] =
    ["alias.", "core.fsmonitor", "core.hookspath", "core.sshcommand", "diff.external"];
/// What a remote is called when the command leaves the choice to Git.
const DEFAULT_REMOTE: &str = "default-remote";

pub(super) fn class(command: &Invocation<'_>, found: &mut Findings<'_>) -> Option<Outcome> {
    if command.name() != "git" {
        return None;
    }
    let git = GitCommand::of(command.arguments());
    let runs_command = |setting: &str| {
        setting.contains(' ') && !setting.starts_with("user.")
            || RUNS_COMMAND.iter().any(|it| setting.to_lowercase().starts_with(it))
    };
    if git.options.values("-c").any(runs_command) {
        found.unknown("git -c");
    }
    let outer_folder = found.folder.clone();
    git.folders().for_each(|folder| found.move_to(folder));
    let outcome = match git.words.split_first() {
        Some((name, words)) if words.first().is_none_or(|word| !is_among("-h --help", word)) => {
            subcommand(name, words, found)
        }
        _ => Outcome::default(),
    };
    found.folder = outer_folder;
    Some(outcome)
}

fn subcommand(name: &str, words: &[String], found: &mut Findings<'_>) -> Outcome {
    let options = Arguments::of(words, "--output");
    options.values("--output").for_each(|path| found.writes(path));
    if options.has("--receive-pack --upload-pack") {
        found.unknown(&format!("git {name}"));
    }
    match (name, options.operand(0)) {
        _ if is_among(ONLY_READ, name) => {}
        _ if is_among(SHOW_FILES, name) => {
            for operand in
                options.operands.iter().filter(|_| !options.has("--name-only --name-status --stat"))
            {
                // A colon may also start a pattern that leaves files out.
                if !operand.starts_with(":!") && !operand.starts_with(":(") {
                    found.reads(operand.rsplit(':').next().unwrap_or_default());
                }
            }
        }
        ("grep", _) => options.operands_after(1).iter().for_each(|path| found.reads(path)),
        ("push", _) => push(words, found),
        ("subtree" | "lfs", "push") => {
            let start = words.iter().position(|word| word == "push").unwrap_or_default();
            push(&words[start + 1..], found);
        }
        ("clone" | "fetch" | "ls-remote" | "pull", _) => fetch(name, words, found),
        ("remote", "prune" | "update") | ("submodule", "update") | ("lfs", "fetch" | "pull") => {
            found.contacts_remote(DEFAULT_REMOTE);
        }
        ("remote", "show") if options.operands.len() > 1 && !options.has("-n") => {
            contact(options.operand(1), found);
        }
        ("submodule", "add") => contact(options.operand(1), found),
        ("submodule", "foreach") | ("bisect", "run") => {
            let start = words.iter().position(|word| is_among("foreach run", word));
            let (_, inner) = Arguments::leading(&words[start.unwrap_or_default() + 1..], "");
            return Nested::script(&inner.join(" "), &[]).into();
        }
        ("rebase", _) => {
            found.writes(".");
            let options = Arguments::of(words, "-x --exec");
            let nested = options.values("-x --exec").map(|script| Nested::script(script, &[]));
            return Outcome { nested: nested.collect(), printed: None };
        }
        ("config", _) => config(words, found),
        ("credential", "fill") => {
            found.add(ActionKind::Secret, TargetType::Program, "git credential")
        }
        ("init", folder) => {
            found.writes(if options.has("-b") || folder.is_empty() { "." } else { folder })
        }
        _ => change(name, words, found),
    }
    Outcome::default()
}

/// The subcommands that may change the repository or its files.
fn change(name: &str, words: &[String], found: &mut Findings<'_>) {
    let options = Arguments::of(words, "-B -b -e -m -s --exclude --message --source");
    let operands = &options.operands;
    let mut delete = |names: &[&str]| found.add_all(ActionKind::Delete, TargetType::Object, names);
    match (name, options.operand(0)) {
        _ if options.has("--dry-run") => return,
        ("clean" | "prune" | "rm", _) if options.has("-n") => return,
        ("branch" | "tag" | "update-ref", _) if options.has("-D -d --delete") => delete(operands),
        ("branch" | "tag", first) if first.is_empty() || options.has(LISTING) => return,
        ("stash", "clear" | "drop") => delete(&["stash"]),
        ("reflog", "delete" | "expire") => delete(&["reflog"]),
        ("prune", _) => delete(&["unreachable objects"]),
        ("remote", "remove" | "rm") => delete(options.operands_after(1)),
        ("stash" | "worktree" | "notes", "list" | "show") | ("reflog", _) => return,
        ("remote" | "submodule" | "lfs", "" | "get-url" | "ls-files" | "show" | "status") => return,
        ("symbolic-ref", _) if operands.len() < 2 => return,
        ("worktree", "remove") => found.deletes(options.operand(1)),
        ("worktree", "add") => found.writes(options.operand(1)),
        ("rm", _) if !options.has("--cached") => {
            operands.iter().for_each(|path| found.deletes(path))
        }
        ("clean", "") => found.deletes("."),
        ("clean", _) => operands.iter().for_each(|path| found.deletes(path)),
        _ if discards(name, &options) => {
            let paths = if is_among("reset switch", name) { &[][..] } else { operands };
            found.add_all(ActionKind::Discard, TargetType::Object, paths);
        }
        _ if is_among(CHANGE_REPOSITORY, name) || is_among(CHANGE_WITHOUT_LOSS, name) => {}
        _ => return found.unknown(&format!("git {name}")),
    }
    found.writes(".");
}

/// The options with which `branch` and `tag` only list.
const LISTING: &str = "-a -l -r --all --contains --list --merged --no-merged --points-at --remotes";
/// The subcommands that lose nothing in the uses that [`change`] has not matched before.
const CHANGE_WITHOUT_LOSS: &str =
    "bisect branch checkout remote reset restore rm stash submodule switch tag update-ref worktree";

/// Whether the subcommand overwrites files, whatever changes they have.
fn discards(name: &str, options: &Arguments<'_>) -> bool {
    match name {
        "reset" => options.has("--hard"),
        "restore" => options.has("-W --worktree") || !options.has("-S --staged"),
        "switch" => options.has("-f --discard-changes --force"),
        // Without `--`, only the disk can tell a file from a branch.
        "checkout" if !options.has("-B -b --orphan") => {
            let has_extension = |word: &str| {
                let extension = word.rsplit_once('.').map_or("", |(_, extension)| extension);
                extension.len() > 1 && extension.bytes().all(|byte| byte.is_ascii_alphabetic())
            };
            options.has("-- -f --force --ours --theirs")
                || options.operands.len() > 1
                || options.operand(0) == "."
                || has_extension(options.operand(0))
        }
        _ => false,
    }
}

/// Notes a use of `remote`, which is a name, an address, a folder, or empty for the usual one.
fn contact(remote: &str, found: &mut Findings<'_>) {
    if is_remote_address(remote) {
        found.contacts(remote);
    } else if !is_folder(remote) {
        found.contacts_remote(if remote.is_empty() { DEFAULT_REMOTE } else { remote });
    }
}

fn is_folder(remote: &str) -> bool {
    remote.starts_with(['/', '.', '~']) || remote.starts_with("file:")
}

fn push(words: &[String], found: &mut Findings<'_>) {
    let options = Arguments::of(words, "-P -o --exec --prefix --push-option --receive-pack --repo");
    let remote = options.operands.first().copied().or(options.value("--repo")).unwrap_or_default();
    contact(remote, found);
    if options.has("-n --dry-run") {
        return;
    }
    // A word that is known only when it runs may be `--force`.
    if options.operands.iter().any(|word| word.starts_with('$')) {
        found.unknown("git push");
    }
    // An address may have a password in it.
    let name = if is_remote_address(remote) { host_of(remote) } else { remote.to_owned() };
    found.add(
        ActionKind::Push,
        TargetType::Remote,
        if name.is_empty() { DEFAULT_REMOTE } else { &name },
    );
    if is_folder(remote) {
        found.writes(remote.trim_start_matches("file://"));
    }
    let is_forced = options.has("-f --force --force-with-lease --mirror");
    if is_forced {
        found.kinds.insert(ActionKind::ForcePush);
    }
    if options.has("--prune") {
        found.kinds.insert(ActionKind::Delete);
    }
    for reference in options.operands_after(1) {
        let name = reference.trim_start_matches(['+', ':']);
        found.add(ActionKind::Push, TargetType::Object, name);
        if is_forced || reference.starts_with('+') {
            found.add(ActionKind::ForcePush, TargetType::Object, name);
        }
        if options.has("-d --delete") || (reference.starts_with(':') && !name.is_empty()) {
            found.add(ActionKind::Delete, TargetType::Object, name);
        }
    }
}

fn fetch(name: &str, words: &[String], found: &mut Findings<'_>) {
    let with_value =
        "-X -b -c -j -o -s --branch --config --depth --filter --jobs --origin --reference";
    let options =
        Arguments::of(words, if name == "clone" { with_value } else { "-X -j -s --depth" });
    contact(options.operand(0), found);
    match (name, options.operand(1)) {
        ("ls-remote", _) => {}
        ("clone", folder) if !folder.is_empty() => found.writes(folder),
        _ => found.writes("."),
    }
}

fn config(words: &[String], found: &mut Findings<'_>) {
    let options = Arguments::of(words, "-f --file");
    let only_reads = options.has("-l --get --get-all --get-regexp --list")
        || is_among("get list", options.operand(0))
        || (options.operands.len() < 2 && !options.has("--remove-section --unset --unset-all"));
    if !only_reads {
        found.writes(match options.value("-f --file") {
            Some(file) => file,
            None if options.has("--global") => "~/.gitconfig",
            None if options.has("--system") => "/etc/gitconfig",
            None => ".",
        });
    }
}
