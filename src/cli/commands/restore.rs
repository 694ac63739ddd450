//! `agentlog restore`

use std::path::PathBuf;

use crate::cli::args::{JsonArg, MaxSizeArg};
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::error::Result;
use crate::event::EventHash;
use crate::ops::restore::{RestoreChange, RestoreRequest, Restored, RestoredContent, restore};
use crate::text::counted;

#[derive(clap::Args)]
pub(in crate::cli) struct Args {
    /// The archive
    #[arg(value_name = "FILE.tar.gz")]
    archive: PathBuf,
    /// Refuse unless its history holds this hash
    #[arg(long, value_name = "HASH")]
    expect: Option<EventHash>,
    #[command(flatten)]
    limit: MaxSizeArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let request = RestoreRequest {
        archive: args.archive.clone(),
        expect: args.expect,
        max_bytes: Some(args.limit.max_size),
    };
    let restored = restore(&mut context.ops(), &request)?;
    if args.format.json { context.out.json(&restored) } else { print(context.out, &restored) }
}

fn print(out: &mut Output, restored: &Restored) -> Result<()> {
    for session in &restored.sessions {
        let events = counted(session.events, "event");
        let change = match session.change {
            RestoreChange::Created if session.session_id != restored.session_id => {
                format!("restored as a read-only ancestor: {events}")
            }
            RestoreChange::Created => format!("restored: {events}"),
            RestoreChange::Extended => format!("extended to {events}"),
            RestoreChange::Unchanged => "its events are already here".to_owned(),
        };
        writeln!(out, "{}  {change}", session.session_id)?;
    }
    match restored.content {
        RestoredContent::Complete { items: 0 } => {}
        RestoredContent::Complete { items } => {
            writeln!(out, "All its content is in the store: {}.", counted(items, "item"))?;
        }
        RestoredContent::PartlyErasedHere => {
            writeln!(out, "Content that was erased here stays erased.")?;
        }
        RestoredContent::LeftOut { items } => {
            let items = counted(items, "item");
            writeln!(out, "The archive lacks {items} of content: erased, not kept, or left out.")?;
        }
    }
    out.hint(format_args!("`agentlog replay -s {}` shows it", restored.session_id));
    Ok(())
}
