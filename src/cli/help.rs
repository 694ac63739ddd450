//! The top-level help, with the commands grouped by task.

use std::fmt::Write;

use super::output::BOLD;

/// Each task, with its commands and a few words on each. A command's own help says more.
#[rustfmt::skip]
pub(super) const GROUPS: [(&str, &[(&str, &str)]); 8] = [
    ("Record", &[
        ("run", "Run and record a script or an agent, or continue one"),
        ("proxy", "Record the model calls of a program that you start"),
        ("import", "Find and import agents' transcripts and traces"),
        ("hook", "Record Claude Code or Codex as it runs"),
        ("append", "Append events of your own"),
    ]),
    ("Look", &[
        ("view", "Open the store in a browser, or write one HTML file"),
        ("sessions", "List the sessions and their forks"),
        ("replay", "Check a history, and print it as a timeline"),
        ("graph", "Print the stages and what each one used"),
        ("show", "Print one event in full"),
        ("cat", "Print one item of content"),
        ("diff", "Compare two runs or sessions"),
        ("metrics", "Count calls and tokens, and rate them"),
    ]),
    ("Ask the whole store", &[
        ("search", "Find text in any prompt, command, output or path"),
        ("audit", "List pushes, deletions and the like, and who allowed them"),
        ("blame", "Say which step wrote each line of a file"),
        ("changes", "Print a session's net change as a patch"),
        ("cost", "Say what the model calls cost"),
    ]),
    ("Find the fault, and go on", &[
        ("status", "Name the root causes, and where to fork"),
        ("diagnose", "Say which step to review first"),
        ("why", "Explain a step's state, or where a file came from"),
        ("judge", "Record a verdict on a step, or trust a whole run"),
        ("fork", "Start a new session from a trusted step"),
    ]),
    ("Review and repair", &[
        ("review", "Judge the stages by checks or a model, and repair them"),
        ("drive", "Run jobs, each once those that it needs are trusted"),
        ("context", "Print a hand-off for the next agent"),
        ("experiment", "Compare ways of showing a run to a reviewer"),
    ]),
    ("Audit and govern", &[
        ("verify", "Check every byte, and any signature or proof"),
        ("key", "Make a key to sign with"),
        ("checkpoint", "Sign a history"),
        ("prove", "Prove that an event is in a signed log"),
        ("export", "Write a report, provenance, or Parquet tables"),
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
        ("demo", "Run the whole job on an example"),
        ("completions", "Print completions for a shell"),
        ("man", "Print the man page, or write one for each command"),
    ]),
];

/// The template of the top-level help.
pub(super) fn template() -> String {
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    let heading = BOLD.underline();
    for (task, commands) in GROUPS {
        let _ = write!(template, "\n{heading}{task}:{heading:#}\n");
        for (name, about) in commands {
            let _ = writeln!(template, "  {BOLD}{name:11}{BOLD:#}  {about}");
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    template
}
