use std::path::PathBuf;

use serde_json::json;

use super::MaxSizeArg;
use crate::cli::meter::reading;
use crate::cli::{Context, JsonArg};
use crate::error::Result;
use crate::event::EventHash;
use crate::governance::{follow_erasure, open_archive};
use crate::store::archive::Change;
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

pub(super) fn run(args: &Args, Context { store, out, .. }: &mut Context<'_>) -> Result<()> {
    let (archive, verification) = reading("verifying", None, || {
        open_archive(&args.archive, args.limit.max_size, args.expect)
    })?;
    out.fail_with(verification.damage)?;
    verification.warnings.iter().for_each(|warning| out.warn(warning));
    let manifest = &archive.manifest;
    let changes =
        manifest.sessions.iter().zip(reading("restoring", None, || store.restore(&archive))?);
    if manifest.content_present > 0 {
        store.note_copy(&manifest.session_id, &args.archive);
    }
    let source = format!("the archive of {}", manifest.session_id);
    let (erased, warnings) =
        follow_erasure(store, archive.erased(), "restore", &source, [].into())?;
    warnings.iter().for_each(|warning| out.warn(warning));
    if erased > 0 {
        out.note(format_args!("erased {} here too, as the archive has", counted(erased, "item")));
    }
    if args.format.json {
        let sessions: Vec<_> = changes
            .map(|(held, change)| json!({ "session_id": held.session_id, "change": change }))
            .collect();
        return out.json(&json!({ "session_id": manifest.session_id, "sessions": sessions }));
    }
    for (held, change) in changes {
        let events = counted(held.events, "event");
        let what = match change {
            Change::Created if held.session_id != manifest.session_id => {
                format!("restored as a read-only ancestor: {events}")
            }
            Change::Created => format!("restored: {events}"),
            Change::Extended => format!("extended to {events}"),
            Change::Unchanged => "its events are already here".to_owned(),
        };
        writeln!(out, "{}  {what}", held.session_id)?;
    }
    let mut content = store.content();
    let has_erased = archive.items().any(|id| content.is_erased(id).unwrap_or(false));
    match manifest.content_items - manifest.content_present {
        0 if manifest.content_items == 0 => {}
        0 if has_erased => writeln!(out, "Content that was erased here stays erased.")?,
        0 => writeln!(
            out,
            "All its content is in the store: {}.",
            counted(manifest.content_items, "item")
        )?,
        absent => writeln!(out, "The archive leaves out {} of content.", counted(absent, "item"))?,
    }
    out.hint(format_args!("`agentlog replay -s {}` shows it", manifest.session_id));
    Ok(())
}
