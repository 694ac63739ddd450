//! `agentlog prove`

use std::path::PathBuf;

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::error::Result;
use crate::ops::prove::{Claim, ProveRequest, prove};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("claim").required(true))]
pub(in crate::cli) struct Args {
    /// Prove that this event is in the signed log
    #[arg(value_name = "REF", group = "claim")]
    reference: Option<String>,
    /// Prove that the log has only grown since this earlier checkpoint
    #[arg(long, value_name = "FILE", group = "claim")]
    since: Option<PathBuf>,
    /// Prove it against this checkpoint [default: a new one if a key is set, or else the latest]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    // The parser requires exactly one of the two.
    let claim = match args.since.clone() {
        Some(earlier) => Claim::Extends(earlier),
        None => Claim::Includes(args.reference.clone().unwrap_or_default()),
    };
    let request = ProveRequest {
        session: args.session.choice()?,
        claim,
        checkpoint: args.checkpoint.clone(),
    };
    let proof = prove(&mut context.ops(), &request)?;
    if args.format.json { context.out.json(&proof) } else { write!(context.out, "{}", proof.text) }
}
