//! The command line: parse, call, print.

mod commands;
mod confirm;
mod diagnostics;
mod help;
mod keys;
mod meter;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod shared_output;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Parser};

use self::commands::Command;
use self::output::Output;
use self::shared_output::SharedOutput;
use crate::error::{Error, ErrorKind, Result};
use crate::event::SessionId;
use crate::ops::{self, Remarks, SessionChoice, StoreHandle};

const AFTER_HELP: &str = "\
A REF is a hash or 4 or more of its first digits, SESSION@SEQ, or a name (its latest live step).

Exit codes: 0 fine; 1 a check failed or the request was refused; 2 usage; 3 I/O or internal.

`agentlog COMMAND --help` says more. New here? Try `agentlog demo`.";

/// A tamper-evident log of what AI agents did: replay it, judge it, and fork from what holds
#[derive(Parser)]
#[command(name = "agentlog", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    /// Use this store [default: $AGENTLOG_STORE, or the nearest .agentlog upward]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    store: Option<PathBuf>,
    /// Print diagnostics on stderr; twice for more [default: as $AGENTLOG_LOG says]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 101)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct SessionArg {
    /// Use this session [default: $AGENTLOG_SESSION, or the one last created]
    #[arg(short, long, value_name = "SESSION")]
    session: Option<SessionId>,
}

impl SessionArg {
    /// The session that the flag names, or else the one that the environment does.
    fn choice(&self) -> Result<SessionChoice> {
        let from_environment = || {
            let id = variable("AGENTLOG_SESSION").map(|id| id.display().to_string().parse());
            id.transpose().map_err(|error: Error| error.at("AGENTLOG_SESSION"))
        };
        let named = self.session.clone().map_or_else(from_environment, |id| Ok(Some(id)))?;
        Ok(named.map_or(SessionChoice::Current, SessionChoice::Preferred))
    }
}

#[derive(Args)]
struct JsonArg {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What every command is given.
struct Context<'a> {
    handle: StoreHandle,
    out: &'a mut Output,
}

impl Context<'_> {
    /// The context for an operation whose remarks and progress are shown as they come.
    fn ops(&mut self) -> ops::Context<'_> {
        self.handle.context(self.out)
    }

    /// Calls an operation and holds back its remarks, which a long answer would push off the screen.
    fn call_holding_remarks<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>) -> Result<T>,
    ) -> Result<(T, Remarks)> {
        let mut remarks = Remarks::default();
        match operation(&mut self.handle.context(&mut remarks)) {
            Ok(answer) => Ok((answer, remarks)),
            Err(error) => {
                remarks.pass_on(self.out);
                Err(error)
            }
        }
    }

    /// Calls an operation that hands over results as it goes, which `operation` prints to the
    /// same output that shows its remarks.
    fn call_printing<T>(
        &mut self,
        operation: impl FnOnce(&mut ops::Context<'_>, &SharedOutput<'_>) -> Result<T>,
    ) -> Result<T> {
        let out = SharedOutput::new(self.out);
        operation(&mut self.handle.context(&mut &out), &out)
    }
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn run(cli: Cli, out: &mut Output) -> Result<()> {
    diagnostics::start(cli.verbose)?;
    let handle = match cli.store.or_else(|| variable("AGENTLOG_STORE").map(PathBuf::from)) {
        Some(folder) => StoreHandle::open(folder)?,
        None => StoreHandle::open_nearest()?,
    };
    cli.command.run(&mut Context { handle, out })
}

/// Runs the `agentlog` command with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|it| it.exit());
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
