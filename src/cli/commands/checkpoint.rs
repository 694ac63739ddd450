//! `agentlog checkpoint`

use crate::cli::args::{JsonArg, KeyArg, SessionArg};
use crate::cli::context::Context;
use crate::error::Result;
use crate::ops::checkpoint::{CheckpointRequest, checkpoint};

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    key: KeyArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request =
        CheckpointRequest { session: args.session.choice()?, key_file: args.key.key.clone() };
    let signed = checkpoint(&mut context.ops(), &request)?;
    if args.format.json {
        return context.out.json(&signed);
    }
    write!(context.out, "{}", signed.text)?;
    if context.out.is_terminal {
        context.out.hint("keep a copy where the log's writers cannot reach; `agentlog verify --public-key KEY --checkpoint FILE` uses it");
    }
    Ok(())
}
