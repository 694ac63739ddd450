//! The command line: parse, call, print.

mod args;
mod commands;
mod confirm;
mod context;
#[cfg(test)]
mod conventions;
mod diagnostics;
mod examples;
mod held_remarks;
mod help;
mod meter;
mod output;
mod parser;
#[cfg(test)]
mod reference;
mod render;
mod shared_output;
mod tips;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::FromArgMatches;

use self::args::variable;
use self::context::Context;
use self::output::Output;
use self::parser::{Cli, parser};
use crate::error::{ErrorKind, Result};
use crate::ops::StoreHandle;

fn run(cli: Cli, out: &mut Output) -> Result<()> {
    diagnostics::start(cli.verbose)?;
    let handle = match cli.store.or_else(|| variable("AGENTLOG_STORE").map(PathBuf::from)) {
        Some(folder) => StoreHandle::open(folder)?,
        None => StoreHandle::open_nearest()?,
    };
    cli.command.run(&mut Context { handle, out, parser })
}

/// Runs the `agentlog` command with the arguments of this process.
pub fn main() -> ExitCode {
    let (mut parser, words) = (parser(), std::env::args_os().collect::<Vec<_>>());
    let matches = parser.try_get_matches_from_mut(&words);
    let matches = matches.unwrap_or_else(|error| tips::add(error, &parser, &words).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut out = Output::new(cli.store.as_deref());
    let outcome = run(cli, &mut out);
    let flushed = out.flush();
    let Err(error) = outcome.and(flushed) else {
        return ExitCode::from(out.exit_code);
    };
    let code = match error.kind() {
        ErrorKind::OutputClosed => return ExitCode::from(out.exit_code),
        ErrorKind::Refused | ErrorKind::Damaged => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Io => 3,
    };
    out.error(&error);
    if let (ErrorKind::Usage, None, Some(command)) =
        (error.kind(), error.advice(), matches.subcommand_name())
    {
        out.hint(format_args!("`agentlog {command} --help` says what it takes"));
    }
    ExitCode::from(code)
}
