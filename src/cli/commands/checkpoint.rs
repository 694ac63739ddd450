use crate::cli::keys::KeyArg;
use crate::cli::{Context, SessionArg};
use crate::error::Result;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    #[command(flatten)]
    key: KeyArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let history = context.store.history(&context.session(&args.session)?)?;
    let Context { store, out, .. } = context;
    write!(out, "{}", store.sign(&history, &args.key.require(store)?)?.text)?;
    if out.is_terminal {
        out.hint("keep a copy where the log's writers cannot reach; `agentlog verify --public-key KEY --checkpoint FILE` uses it");
    }
    Ok(())
}
