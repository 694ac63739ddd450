use std::path::PathBuf;

use crate::cli::scripts::scan_and_report;
use crate::cli::{Context, SessionArg, variable};
use crate::error::{Error, Result};
use crate::event::Target;
use crate::run::{RunOptions, RunRequest, interpreter, session_for_run};
use crate::store::new_session_id;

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
    let session = match args.session.choice()?.named().cloned() {
        _ if args.new => new_session_id()?,
        Some(session) => session,
        None => session_for_run(&context.store)?,
    };
    let is_module = !args.module.is_empty();
    let mut words = args.module.into_iter().chain(args.script);
    let first = words.next().ok_or_else(|| Error::usage("name a script"))?;
    let agent = args.agent.or_else(|| Some(variable("AGENTLOG_AGENT")?.to_string_lossy().into()));
    let request = RunRequest {
        session,
        python: interpreter(args.python.python),
        folder: ".".into(),
        target: if is_module { Target::Module(first) } else { Target::Script(first) },
        args: words.collect(),
        options: RunOptions {
            agent,
            fresh: args.fresh,
            no_content: args.no_content,
            pickle: args.python.pickle,
            unattended: None,
        },
    };
    scan_and_report(&request, context)
}
