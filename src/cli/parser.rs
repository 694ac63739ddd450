//! The parser of the whole command line.

use std::path::PathBuf;

use clap::{CommandFactory, Parser};

use super::commands::Command;
use super::help;

const AFTER_HELP: &str = "\
A REF is a hash or 4 or more of its first digits, SESSION@SEQ, or a name (its latest live step).

Exit codes: 0 fine; 1 a check failed or the request was refused; 2 usage; 3 I/O or internal.

`agentlog COMMAND --help` says more. New here? Try `agentlog demo`.";

/// A tamper-evident log of what AI agents did: replay it, judge it, and fork from what holds
#[derive(Parser)]
#[command(name = "agentlog", version, after_help = AFTER_HELP, max_term_width = 100)]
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
    Cli::command().help_template(help::template())
}

#[test]
fn every_command_is_in_one_group_of_the_help() {
    let commands = help::GROUPS.iter().flat_map(|(_, commands)| *commands);
    let mut listed: Vec<_> = commands.map(|(name, _)| *name).collect();
    let parser = parser();
    let mut all: Vec<_> = parser.get_subcommands().map(clap::Command::get_name).collect();
    listed.sort_unstable();
    all.sort_unstable();
    assert_eq!(listed, all);
}
