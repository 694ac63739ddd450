//! The examples at the end of a command's help.

/// For each command that has some, the arguments of each example and what it is for.
#[rustfmt::skip]
pub(super) const EXAMPLES: [(&str, &[(&str, &str)]); 11] = [
    ("run", &[
        ("agent.py", "record a Python script"),
        ("-- node agent.js", "record any other command"),
        ("--continue", "go on after a crash or a fix"),
    ]),
    ("import", &[
        ("--discover --content", "this project's sessions"),
        ("chat.jsonl --content", "one transcript"),
    ]),
    ("view", &[
        ("--all", "start at the list of sessions"),
        ("-o run.html --content", "one file to hand over"),
    ]),
    ("judge", &[
        ("clean failed --reason 'it drops refunds'", "a step, by its name"),
        ("315ab553 trusted --upstream", "and all that led to it"),
        ("--run trusted", "the whole last run"),
    ]),
    ("fork", &[
        ("load --run", "run a pipeline again from there"),
        ("315ab553 --continue", "continue an agent from there"),
        ("315ab553 --checkout ../again", "the files as they were"),
    ]),
    ("sessions", &[("--project . --since 7d", "this project's last week")]),
    ("search", &[
        ("'drop table' --in command", "in commands only"),
        ("--outcome failed --since 1d", "every step that failed"),
        ("-- --force", "text that looks like a flag"),
    ]),
    ("audit", &[
        ("--project . --since 2026-01", "a summary"),
        ("--kind force_push,secret", "each action of these kinds"),
    ]),
    ("verify", &[("run.tar.gz --public-key acme.pub", "a signed archive")]),
    ("export", &[
        ("report --since 2026-01 -o report.md", "a report on many sessions"),
        ("prov total.csv", "the lineage of a file"),
    ]),
    ("erase", &[
        ("--matching 'Ann Lee' --dry-run", "see what would go"),
        ("--matching 'Ann Lee' --by dpo --reason 'request 41'", "erase it"),
    ]),
];

/// The examples of `command` under a heading, if it has any.
pub(super) fn of(command: &str) -> Option<String> {
    let (_, examples) = EXAMPLES.iter().find(|(name, _)| *name == command)?;
    let width = examples.iter().map(|(arguments, _)| arguments.len()).max()?;
    let lines = examples.iter().map(|(arguments, purpose)| {
        format!("\n  agentlog {command} {arguments:width$}  # {purpose}")
    });
    Some(format!("Examples:{}", lines.collect::<String>()))
}
