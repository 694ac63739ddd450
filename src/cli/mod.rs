//! The command line: parse, call, print.

mod args;
mod commands;
mod confirm;
mod context;
mod diagnostics;
mod help;
mod meter;
mod output;
mod parser;
#[cfg(test)]
mod reference;
mod render;
mod shared_output;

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
    let cli = Cli::from_arg_matches(&parser().get_matches()).unwrap_or_else(|error| error.exit());
    let mut out = Output::new(cli.store.as_deref());
    let outcome = run(cli, &mut out);
    let flushed = out.flush();
    let Err(error) = outcome.and(flushed) else {
        return ExitCode::from(out.exit_code);
    };
    let code = match error.kind() {
        ErrorKind::OutputClosed => return ExitCode::SUCCESS,
        ErrorKind::Refused | ErrorKind::Damaged => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Io => 3,
    };
    out.error(&error);
    ExitCode::from(code)
}
