use crate::cli::meter::Meter;
use crate::cli::render::transfer;
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::Result;
use crate::remote::{Push, Remote, push};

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
    let sessions =
        if args.all { context.store.sessions()? } else { vec![context.session(&args.session)?] };
    let Context { store, out, .. } = context;
    store.require(sessions.first().ok_or_else(|| store.no_sessions())?)?;
    let (remote, mut meter) = (Remote::open(&args.remote, true)?, Meter::new());
    let request = Push { without_content: args.no_content, mend: args.mend };
    let report = push(store, &remote, &sessions, request, &mut |doing, done, of| {
        meter.show(doing, done, Some(of))
    });
    drop(meter);
    transfer::print(out, report?, args.format.json, ["sent", "the remote has more; pull it"])
}
