use std::path::PathBuf;

use super::review::{AgentArgs, RepairArgs};
use crate::cli::render::review::conclude;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::review::{Controller, start_session};
use crate::run::session_for_run;
use crate::store::new_session_id;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The jobs, with their checks and agents
    file: PathBuf,
    #[command(flatten)]
    session: SessionArg,
    /// Start a new session, even if the current one is open
    #[arg(long, conflicts_with = "session")]
    new: bool,
    /// When a job is not trusted, still run those that do not need it
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    repair: RepairArgs,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    let (plan, options) = args.agent.load(store, Some(&args.file))?;
    let options = args.repair.add_to(options)?;
    let session = match args.session.choice()?.named().cloned() {
        _ if args.new => new_session_id()?,
        Some(session) => session,
        None => session_for_run(store)?,
    };
    start_session(store, &session, &plan).map_err(|it| it.at(args.file.display()))?;
    let is_repair = options.repair;
    let report = Controller::open(store, &session, &plan, options, &mut |line| out.activity(line))?
        .drive(args.keep_going)?;
    conclude(out, &report, args.format.json, is_repair)
}
