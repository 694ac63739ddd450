use std::path::{Path, PathBuf};

use serde_json::json;

use super::MaxSizeArg;
use crate::cli::keys::{public_key, read_checkpoint};
use crate::cli::meter::reading;
use crate::cli::output::{GOOD, Output};
use crate::cli::{Context, JsonArg, SessionArg};
use crate::error::{ErrorKind, Result};
use crate::event::{Checkpoint, EventHash, PublicKey};
use crate::governance::{
    MAX_PROOF_BYTES, Proved, Signed, Verification, check_proof, check_signed, open_archive,
    verify_session, verify_store,
};
use crate::ops::sessions::verified;
use crate::store::{History, read_text};
use crate::text::{clean, counted, number};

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
    /// Require a checkpoint signed by this key, given as its line or a file; get it apart from the record
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
    /// Use this checkpoint, and not the record's own; one kept elsewhere exposes a log that was cut short
    #[arg(long, value_name = "FILE", requires = "public_key")]
    checkpoint: Option<PathBuf>,
    /// Check this proof from `agentlog prove`, and no store
    #[arg(long, value_name = "FILE", requires = "public_key", conflicts_with_all = ["archive", "session", "expect"])]
    proof: Option<PathBuf>,
    #[command(flatten)]
    limit: MaxSizeArg,
    #[command(flatten)]
    format: JsonArg,
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    let key = args.public_key.as_deref().map(public_key).transpose()?;
    let kept = args.checkpoint.as_deref().map(read_checkpoint).transpose()?;
    if let Some((proof, key)) = args.proof.as_ref().zip(key.as_ref()) {
        return run_proof(args, context.out, proof, key, kept.as_ref());
    }
    let (mut verification, history) = check(args, context, kept.as_ref())?;
    let history = history.filter(|_| verification.damage.is_empty());
    let signed =
        match history.as_ref().zip(key).map(|(it, key)| check_signed(it, &key, kept.as_ref())) {
            Some(Err(error)) if error.kind() == ErrorKind::Io => return Err(error),
            Some(Err(error)) => {
                verification = Verification { damage: vec![error], ..Verification::default() };
                None
            }
            signed => signed.transpose()?,
        };
    if args.public_key.is_none() && history.is_some_and(|it| matches!(it.checkpoint(), Ok(Some(_))))
    {
        context
            .out
            .note("it has a checkpoint, whose signature was not checked; --public-key does that");
    }
    let out = &mut *context.out;
    verification.warnings.iter().for_each(|warning| out.warn(warning));
    let printed = match args.format.json {
        true => out.json(&verified(&verification, signed.as_ref())),
        false => print(out, &verification)
            .and_then(|()| signed.map_or(Ok(()), |it| print_signed(out, &it))),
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
    for (count, what) in [(not_kept, "not kept"), (verification.content_erased, "erased")] {
        if count > 0 {
            write!(out, ". Content {what}: {}", counted(count, "item"))?;
        }
    }
    writeln!(out, ".")?;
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

/// Returns the history too, unless it is the whole store that is checked.
fn check(
    args: &Args,
    context: &Context<'_>,
    kept: Option<&Checkpoint>,
) -> Result<(Verification, Option<History>)> {
    if let Some(path) = &args.archive {
        return match reading("verifying", None, || {
            open_archive(path, args.limit.max_size, args.expect)
        }) {
            Ok((archive, verification)) => Ok((verification, Some(archive.history()?))),
            Err(error) if error.kind() == ErrorKind::Io => Err(error),
            Err(error) => {
                Ok((Verification { damage: vec![error], ..Verification::default() }, None))
            }
        };
    }
    let session = match args.session.choice()?.named().cloned().or_else(|| kept?.session()) {
        None if args.expect.is_none() && args.public_key.is_none() => {
            return Ok((reading("verifying", None, || verify_store(&context.store))?, None));
        }
        session => session.map_or_else(|| context.session(&args.session), Ok)?,
    };
    // It is opened first, so that it holds no event that was not checked.
    let history = context.store.history(&session);
    let total = history.as_ref().ok().map(|it| it.segments().map(|segment| segment.size).sum());
    let verification =
        reading("verifying", total, || verify_session(&context.store, &session, args.expect))?;
    let history = verification.damage.is_empty().then_some(history).transpose()?;
    Ok((verification, history))
}

fn print_signed(out: &mut Output, signed: &Signed) -> Result<()> {
    let (signer, origin) =
        (signed.key.split('+').next().unwrap_or_default(), clean(&signed.origin));
    writeln!(
        out,
        "Proved: its first {} are, unchanged, those that {signer} signed as {origin}.",
        counted(signed.events, "event")
    )?;
    match signed.first_after {
        Some(first) => writeln!(
            out,
            "Not signed: the last {}, from {} (number {}) on.",
            counted(signed.events_after, "event"),
            first.short(),
            signed.events
        )?,
        None => writeln!(out, "No event comes after the checkpoint.")?,
    }
    let doubt = match signed.carried {
        true => {
            "that this is the latest checkpoint. It came with the record, so one kept elsewhere says more"
        }
        false => "that no event was removed from after the checkpoint",
    };
    writeln!(out, "Not proved: {doubt}.")
}

fn run_proof(
    args: &Args,
    out: &mut Output,
    file: &Path,
    key: &PublicKey,
    kept: Option<&Checkpoint>,
) -> Result<()> {
    let (proved, checkpoint) = check_proof(&read_text(file, MAX_PROOF_BYTES)?, key, kept)
        .map_err(|error| error.at(file.display()))?;
    let (origin, size) = (clean(&checkpoint.origin), checkpoint.size);
    if args.format.json {
        let mut report = json!({ "ok": true, "key": key.to_string(), "origin": checkpoint.origin, "events": size });
        match proved {
            Proved::Event(event) => report["event"] = event.get().to_value(),
            Proved::Growth(old) => report["extends"] = old.into(),
        }
        return out.json(&report);
    }
    let log = format!("the log of {} that {} signed as {origin}", counted(size, "event"), key.name);
    match proved {
        Proved::Event(event) => {
            writeln!(out, "Proved: this is event number {} of {log}.", event.get().seq())?;
            writeln!(out, "Not proved: that no later event overrides it.")?;
            out.json_line(event.get().line())
        }
        Proved::Growth(old) => writeln!(
            out,
            "Proved: {log} starts with the {} of the earlier checkpoint, unchanged.",
            counted(old, "event")
        ),
    }
}
