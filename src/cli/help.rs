//! The list of commands in the top-level help: the few that most people need, and the rest by task.

use std::fmt::Write;

use anstyle::Style;

use super::output::BOLD;

const HEADING: Style = BOLD.underline();

/// A command's name, and a few words on it. Its own help says more.
type Entry = (&'static str, &'static str);

/// The commands that take a new user from recording to going on, in that order.
#[rustfmt::skip]
pub(super) const FIRST: [Entry; 7] = [
    ("demo", "See the whole job on an example"),
    ("run", "Record a script or an agent; with --continue, go on after a failure"),
    ("import", "Take in the transcripts of coding agents; --discover finds them"),
    ("view", "See what happened, in a browser"),
    ("status", "Say what can be trusted, and what to do next"),
    ("judge", "Mark a step as failed or trusted"),
    ("fork", "Start again from a trusted step, keeping the work before it"),
];

/// Each task, with its other commands.
#[rustfmt::skip]
pub(super) const GROUPS: [(&str, &[Entry]); 8] = [
    ("Record", &[
        ("hook", "Record Claude Code or Codex as it runs"),
        ("proxy", "Record the model calls of a program that you start"),
        ("append", "Append events of your own"),
    ]),
    ("Read a session", &[
        ("replay", "Check a history, and print it as a timeline"),
        ("graph", "Print the stages and what each one used"),
        ("show", "Print one event in full"),
        ("cat", "Print one item of content"),
        ("changes", "Print a session's net change as a patch"),
        ("metrics", "Count calls and tokens, and rate them"),
    ]),
    ("Ask the whole store", &[
        ("sessions", "List the sessions and their forks"),
        ("search", "Find text in any prompt, command, output or path"),
        ("audit", "List pushes, deletions and the like, and who allowed them"),
        ("blame", "Say which step wrote each line of a file"),
        ("cost", "Say what the model calls cost"),
    ]),
    ("Find the fault", &[
        ("diagnose", "Say which step to review first"),
        ("why", "Explain a step's state, or where a file came from"),
        ("diff", "Compare two runs or sessions"),
    ]),
    ("Review and repair", &[
        ("review", "Judge the stages by checks or a model, and repair them"),
        ("drive", "Run jobs, each once those that it needs are trusted"),
        ("context", "Print a hand-off for the next agent"),
        ("experiment", "Compare ways of showing a run to a reviewer"),
    ]),
    ("Prove and govern", &[
        ("verify", "Check every byte, and any signature or proof"),
        ("export", "Write an audit report, provenance, or Parquet tables"),
        ("key", "Make a key to sign with"),
        ("checkpoint", "Sign a history"),
        ("prove", "Prove that an event is in a signed log"),
        ("erase", "Remove content for good"),
        ("remove", "Remove whole sessions, and free their content"),
        ("hold", "Block the erasure or removal of a session"),
    ]),
    ("Share", &[
        ("archive", "Write a session to a tar.gz"),
        ("restore", "Bring an archive into the store"),
        ("push", "Send sessions to a bucket or a folder"),
        ("pull", "Take sessions from one"),
        ("serve", "Serve the HTTP API and an OTLP receiver"),
        ("mcp", "Give an agent its own graph as MCP tools"),
    ]),
    ("Set up", &[
        ("completions", "Print completions for a shell"),
        ("man", "Print the man page, or write one for each command"),
    ]),
];

/// The template of the top-level help.
///
/// The list of commands is its `before-help`, since clap has a short and a long form of that.
pub(super) fn template() -> String {
    format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n\
        {{before-help}}{HEADING}Options:{HEADING:#}\n{{options}}{{after-help}}"
    )
}

/// The list for `-h` and for no arguments, which only names the other commands.
pub(super) fn short_list() -> String {
    let mut list = section("Start here", &FIRST);
    let _ = write!(list, "\n\n{HEADING}More commands:{HEADING:#} (--help describes each)");
    for (task, commands) in GROUPS {
        let names: Vec<_> = commands.iter().map(|(name, _)| *name).collect();
        let _ = write!(list, "\n  {task:19}  {BOLD}{}{BOLD:#}", names.join(" "));
    }
    list
}

/// The list for `--help`, with a line for every command.
pub(super) fn long_list() -> String {
    let others = GROUPS.map(|(task, commands)| section(task, commands));
    format!("{}\n\n{}", section("Start here", &FIRST), others.join("\n\n"))
}

fn section(heading: &str, commands: &[Entry]) -> String {
    let mut section = format!("{HEADING}{heading}:{HEADING:#}");
    for (name, about) in commands {
        let _ = write!(section, "\n  {BOLD}{name:11}{BOLD:#}  {about}");
    }
    section
}
