//! The parser of the whole command line.

use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use super::commands::Command;
use super::{examples, help};

const ABOUT_REF: &str = "A REF is a hash or 4 or more of its first digits, SESSION@SEQ, or a name (its latest live step).";

const AFTER_HELP: &str = "`agentlog COMMAND --help` says more.";

/// What holds for every command.
fn after_long_help() -> String {
    format!(
        "{ABOUT_REF}\n\n\
        Answers go to stdout, and with --json are JSON. Notes, warnings, errors and progress go to stderr, \
        always as text.\n\n\
        Exit codes: 0 fine; 1 a check failed or the request was refused; 2 usage; 3 I/O or internal.\n\n\
        {AFTER_HELP}"
    )
}

/// A tamper-evident log of what AI agents did: replay it, judge it, and fork from what holds
#[derive(Parser)]
#[command(name = "agentlog", version, after_help = AFTER_HELP, after_long_help = after_long_help(), max_term_width = 100)]
pub(super) struct Cli {
    /// Use this store [default: $AGENTLOG_STORE, or the nearest .agentlog upward]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    pub(super) store: Option<PathBuf>,
    /// Print diagnostics on stderr; twice for more [default: as $AGENTLOG_LOG says]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 101)]
    pub(super) verbose: u8,
    #[command(subcommand)]
    pub(super) command: Command,
}

/// The parser, with its help.
pub(super) fn parser() -> clap::Command {
    Cli::command()
        .help_template(help::template())
        .before_help(help::short_list())
        .before_long_help(help::long_list())
        .mut_subcommands(with_closing_help)
}

/// Ends the help of `command` with its examples, and with what a REF is if it takes one.
fn with_closing_help(command: clap::Command) -> clap::Command {
    let takes_reference =
        (command.get_arguments().filter_map(clap::Arg::get_value_names).flatten())
            .any(|name| name.split('|').any(|part| part == "REF"));
    let parts = [examples::of(command.get_name()), takes_reference.then(|| ABOUT_REF.to_owned())];
    match parts.into_iter().flatten().collect::<Vec<_>>() {
        parts if parts.is_empty() => command,
        parts => command.after_help(parts.join("\n\n")),
    }
}
