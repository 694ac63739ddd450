//! `agentlog push`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::render::transfer::{self, Direction};
use crate::error::Result;
use crate::ops::transfer::{PushRequest, push};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// A folder, or s3://BUCKET/PREFIX
    #[arg(env = "AGENTLOG_REMOTE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    remote: String,
    #[command(flatten)]
    session: SessionArg,
    /// Push every session of the store
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Leave out prompts, outputs and all other content, and the salts that would let it be guessed
    #[arg(long)]
    no_content: bool,
    /// Read all of the log that the remote has, and send any piece that is missing
    #[arg(long)]
    mend: bool,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = PushRequest {
        remote: args.remote.clone(),
        session: if args.all { None } else { Some(args.session.choice()?) },
        without_content: args.no_content,
        mend: args.mend,
    };
    let report = push(&mut context.ops(), &request)?;
    transfer::print(context.out, report, Direction::Push, &args.format)
}
