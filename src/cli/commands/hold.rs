//! `agentlog hold`

use crate::cli::args::{JsonArg, SessionArg};
use crate::cli::context::Context;
use crate::error::Result;
use crate::ops::hold::{HoldRequest, hold};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Lift the hold
    #[arg(long)]
    release: bool,
    /// Who decides this
    #[arg(long, value_name = "NAME")]
    by: String,
    /// Why; it goes into the log itself, and cannot be erased
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = HoldRequest {
        session: args.session.choice()?,
        held: !args.release,
        by: args.by.clone(),
        reason: args.reason.clone(),
    };
    let recorded = hold(&mut context.ops(), &request)?;
    if args.format.json {
        return context.out.json(&recorded);
    }
    let state = if recorded.held {
        "is under a legal hold, so none of its content can be erased"
    } else {
        "is under no hold"
    };
    writeln!(context.out, "{}  {} {state}", recorded.hash.short(), recorded.session_id)
}
