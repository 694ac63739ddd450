//! The command line: parse, call, print.

mod commands;
mod destination;
mod execute;
mod help;
mod keys;
mod meter;
mod output;
#[cfg(test)]
mod reference;
mod render;
mod scripts;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Parser};

use self::commands::Command;
use self::output::Output;
use crate::error::{Error, ErrorKind, Result};
use crate::event::SessionId;
use crate::fold::Seq;
use crate::governance::finish_erasure;
use crate::ops::warnings;
use crate::session::{Scope, View};
use crate::store::Store;
use crate::store::disk::Files;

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
    fn scope(&self) -> Result<Scope> {
        let from_environment = || {
            let id = variable("AGENTLOG_SESSION").map(|id| id.display().to_string().parse());
            id.transpose().map_err(|error: Error| error.at("AGENTLOG_SESSION"))
        };
        Ok(Scope { chosen: self.session.clone().map_or_else(from_environment, |id| Ok(Some(id)))? })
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
    store: Store,
    out: &'a mut Output,
}

impl Context<'_> {
    fn session(&self, choice: &SessionArg) -> Result<SessionId> {
        choice.scope()?.session(&self.store)
    }

    /// Says so if the REF led out of the session that was chosen, or could have meant another step.
    fn resolve(&mut self, choice: &SessionArg, reference: &str) -> Result<(View, Seq)> {
        let scope = choice.scope()?;
        let (view, seq) = scope.resolve(&self.store, reference)?;
        if scope.session(&self.store).ok().as_ref() != Some(view.session())
            && !reference.contains('@')
        {
            self.out.note(format_args!(
                "{reference} is in session {}, so that session is used",
                view.session()
            ));
        }
        let graph = &view.graph;
        if graph.is_step(seq)
            && graph.name(seq) == reference
            && let count @ 2.. = graph.live().filter(|step| graph.name(*step) == reference).count()
        {
            self.out
                .note(format_args!("{count} live steps are named {reference}; this is the latest"));
        }
        Ok((view, seq))
    }
}

fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn run(cli: Cli, out: &mut Output) -> Result<()> {
    let root = match cli.store.or_else(|| variable("AGENTLOG_STORE").map(PathBuf::from)) {
        Some(root) => root,
        None => Store::nearest(
            &std::env::current_dir()
                .map_err(|cause| Error::io("find", "the current folder".as_ref(), &cause))?,
        ),
    };
    let store = Store::open(root, Files::os())?;
    if !matches!(cli.command, Command::Hook(_)) {
        warnings::await_hooks(out, &store);
    }
    if store.is_erasing() {
        match cli.command {
            Command::Erase(_) => {}
            // These would carry the content on.
            Command::Archive(_)
            | Command::Restore(_)
            | Command::Export(_)
            | Command::View(_)
            | Command::Push(_)
            | Command::Pull(_) => {
                finish_erasure(&store)?.iter().flatten().for_each(|problem| out.warn(problem));
            }
            _ => out.warn("an erasure is not finished; `agentlog erase --finish` finishes it"),
        }
    }
    cli.command.run(&mut Context { store, out })
}

/// Runs the `agentlog` command with the arguments of this process.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|it| it.exit());
    let mut out = Output::new(cli.store.as_deref());
    let outcome = run(cli, &mut out);
    let flushed = out.finish();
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
