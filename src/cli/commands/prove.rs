use std::path::PathBuf;

use crate::cli::keys::read_checkpoint;
use crate::cli::{Context, SessionArg};
use crate::error::Result;
use crate::event::Checkpoint;
use crate::governance::{carried_by, prove_event, prove_growth};
use crate::store::{History, Store};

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
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let proof = match (&args.reference, args.since.as_deref().map(read_checkpoint).transpose()?) {
        (_, Some(old)) => {
            let session = args.session.choice()?.named().cloned().or(old.session());
            let history = context
                .store
                .history(&session.map_or_else(|| context.session(&args.session), Ok)?)?;
            prove_growth(&history, &old, &latest(args, &context.store, &history)?)?
        }
        (reference, None) => {
            let (view, seq) =
                context.resolve(&args.session, reference.as_deref().unwrap_or_default())?;
            prove_event(
                &view.history,
                &view.event(seq)?,
                &latest(args, &context.store, &view.history)?,
            )?
        }
    };
    write!(context.out, "{proof}")
}

fn latest(args: &Args, store: &Store, history: &History) -> Result<Checkpoint> {
    match &args.checkpoint {
        Some(file) => read_checkpoint(file),
        None => store
            .signing_key()?
            .map_or_else(|| carried_by(history), |key| store.sign(history, &key)),
    }
}
