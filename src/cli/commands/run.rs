//! `agentlog run`

use std::path::PathBuf;

use crate::cli::args::{SessionArg, variable};
use crate::cli::context::Context;
use crate::cli::render::tally::print_outcome;
use crate::error::{Error, Result};
use crate::event::Target;
use crate::ops;
use crate::ops::run::{RunRequest, RunSession};
use crate::run::RunOptions;

#[derive(clap::Args)]
#[command(
    override_usage = "agentlog run [OPTIONS] SCRIPT [ARG]...\n       agentlog run [OPTIONS] -m MODULE [ARG]..."
)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Start a new session, even if the current one is open
    #[arg(long, conflicts_with = "session")]
    new: bool,
    #[command(flatten)]
    python: PythonArgs,
    /// Record the steps as this agent's [default: $AGENTLOG_AGENT]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Run every step, and reuse none
    #[arg(long)]
    fresh: bool,
    /// Keep no values, files, output or code; such steps cannot be reused or replayed
    #[arg(long)]
    no_content: bool,
    /// Run a module, as `python -m` does
    #[arg(short = 'm', value_name = "MODULE", num_args = 1.., allow_hyphen_values = true, conflicts_with = "script")]
    module: Vec<String>,
    /// The script and its arguments
    #[arg(value_name = "SCRIPT", trailing_var_arg = true, required_unless_present = "module")]
    script: Vec<String>,
}

// The flags of every command that runs Python.
#[derive(clap::Args)]
pub(super) struct PythonArgs {
    /// Use this interpreter [default: that of the active environment, or python3]
    #[arg(long, value_name = "EXE")]
    pub(super) python: Option<PathBuf>,
    /// Also reuse results, such as fitted models, that only pickle's protocol can rebuild
    #[arg(long)]
    pub(super) pickle: bool,
}

pub(super) fn run(args: Args, context: &mut Context<'_>) -> Result<()> {
    let session = match args.session.choice()?.named() {
        _ if args.new => RunSession::New,
        Some(id) => RunSession::Named(id.clone()),
        None => RunSession::Current,
    };
    let is_module = !args.module.is_empty();
    let mut words = args.module.into_iter().chain(args.script);
    let name = words.next().ok_or_else(|| Error::usage("name a script"))?;
    let agent = args.agent.or_else(|| Some(variable("AGENTLOG_AGENT")?.to_string_lossy().into()));
    let request = RunRequest {
        session,
        target: if is_module { Target::Module(name) } else { Target::Script(name) },
        args: words.collect(),
        python: args.python.python,
        options: RunOptions {
            agent,
            fresh: args.fresh,
            no_content: args.no_content,
            pickle: args.python.pickle,
            unattended: None,
        },
    };
    let outcome = ops::run::run(&mut context.ops(), &request)?;
    print_outcome(context.out, &outcome);
    context.out.exit_code = own_exit_code(outcome.exit_code);
    Ok(())
}

/// The exit code of a command whose script ended with `script_code`: the same, if it fits.
pub(super) fn own_exit_code(script_code: i32) -> u8 {
    u8::try_from(script_code).unwrap_or(1)
}
