//! `agentlog drive`

use std::path::PathBuf;

use super::review::{AgentArgs, RepairArgs};
use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::render::review::print_report;
use crate::error::Result;
use crate::ops::drive::{DriveRequest, drive};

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

pub(super) fn run(args: Args, context: &mut Context<'_>) -> Result<()> {
    let request = DriveRequest {
        plan: args.file,
        session: args.session.choice()?,
        new_session: args.new,
        keep_going: args.keep_going,
        overrides: args.agent.overrides()?,
        execution: args.agent.execution(),
        repair: args.repair.into_options(),
    };
    let report = drive(&mut context.ops_for_programs(), &request)?;
    let out = &mut *context.out;
    print_report(out, &report, args.format.json, request.repair.is_requested())
}
