//! `agentlog pull`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::render::transfer::{self, Direction};
use crate::error::Result;
use crate::event::SessionId;
use crate::ops::transfer::{PullRequest, pull};

#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.help("Pull this session and its ancestors, and make it the current one [default: $AGENTLOG_SESSION, or every session]")))]
pub(in crate::cli) struct Args {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(env = "AGENTLOG_REMOTE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    remote: String,
    #[command(flatten)]
    session: SessionArg,
    /// Pull every session, even if $AGENTLOG_SESSION is set
    #[arg(long, conflicts_with_all = ["session", "move_mine"])]
    all: bool,
    /// Leave out prompts, outputs and all other content; a later pull can add it
    #[arg(long)]
    no_content: bool,
    /// If both sides extended the session, first move this machine's events to a new session
    #[arg(long, value_name = "NAME", requires = "session")]
    move_mine: Option<SessionId>,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = PullRequest {
        remote: args.remote.clone(),
        session: args.session.choice()?.named().cloned().filter(|_| !args.all),
        without_content: args.no_content,
        move_mine: args.move_mine.clone(),
    };
    let report = pull(&mut context.ops(), &request)?;
    transfer::print(context.out, report, Direction::Pull, &args.format)
}
