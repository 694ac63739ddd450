use crate::cli::{Context, SessionArg};
use crate::error::Result;
use crate::governance::set_hold;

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
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let session = context.session(&args.session)?;
    let hash = set_hold(&context.store, &session, !args.release, &args.by, &args.reason)?;
    let state = if args.release {
        "is under no hold"
    } else {
        "is under a legal hold, so none of its content can be erased"
    };
    writeln!(context.out, "{}  {session} {state}", hash.short())
}
