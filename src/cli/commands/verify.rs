use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::MaxSizeArg;
use crate::audit::{Verification, open_archive, verify_session, verify_store};
use crate::cli::output::{GOOD, Output};
use crate::cli::render::text::{counted, number};
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{ErrorKind, Result};
use crate::event::EventHash;

#[derive(clap::Args)]
#[command(mut_arg("session", |arg| arg.help("Check this session and its history [default: $AGENTLOG_SESSION, or every session]")))]
pub(in crate::cli) struct Args {
    /// Check this archive, and not the store
    #[arg(value_name = "FILE.tar.gz", conflicts_with = "session")]
    archive: Option<PathBuf>,
    #[command(flatten)]
    session: SessionArg,
    /// Require the history to hold this hash; one kept elsewhere exposes a rewritten log
    #[arg(long, value_name = "HASH")]
    expect: Option<EventHash>,
    #[command(flatten)]
    limit: MaxSizeArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let whole_store = args.session.scope()?.chosen.is_none() && args.expect.is_none();
    let verification = match &args.archive {
        Some(path) => match open_archive(path, args.limit.max_size, args.expect) {
            Ok((_, verification)) => verification,
            Err(error) if error.kind() == ErrorKind::Io => return Err(error),
            Err(error) => Verification { damage: vec![error], ..Verification::default() },
        },
        None if whole_store => verify_store(&context.store)?,
        None => verify_session(&context.store, &context.session(&args.session)?, args.expect)?,
    };
    let out = &mut *context.out;
    verification.warnings.iter().for_each(|warning| out.warn(warning));
    let printed = match args.format.json {
        true => out.json(&json!({
            "ok": verification.damage.is_empty(),
            "sessions": verification.sessions,
            "content": { "present": verification.content_present, "not_kept": verification.content_not_kept },
            "events_after_expected": verification.after_expected,
            "warnings": verification.warnings,
            "damage": verification.damage.iter().map(ToString::to_string).collect::<Vec<_>>(),
        })),
        false => print(out, &verification),
    };
    // Damage decides the exit code even if nobody is reading the output.
    out.fail_with(verification.damage).and(printed)
}

fn print(out: &mut Output, verification: &Verification) -> Result<()> {
    for session in &verification.sessions {
        let ok = out.paint.with(GOOD, "ok");
        writeln!(
            out,
            "{ok}  {}  {}  head {}",
            session.session_id,
            counted(session.events, "event"),
            session.head
        )?;
    }
    if !verification.damage.is_empty() {
        return Ok(());
    }
    let (present, not_kept) = (verification.content_present, verification.content_not_kept);
    write!(out, "Checked each event's hash, form, place in the chain and references")?;
    if present > 0 {
        write!(out, ", and {} of content", counted(present, "item"))?;
    }
    match not_kept {
        0 => writeln!(out, ".")?,
        _ => writeln!(out, ". Content not kept: {}.", counted(not_kept, "item"))?,
    }
    match verification.after_expected {
        Some(0) => writeln!(out, "The expected hash is the head.")?,
        Some(later) => writeln!(
            out,
            "The expected hash is in the history. It does not vouch for the events after it: {}.",
            number(later)
        )?,
        None => {}
    }
    Ok(())
}
