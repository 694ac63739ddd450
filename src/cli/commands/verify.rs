//! `agentlog verify`

use std::path::PathBuf;

use crate::cli::args::{JsonArg, MaxSizeArg, SessionArg};
use crate::cli::context::Context;
use crate::cli::output::{GOOD, Output};
use crate::error::Result;
use crate::event::EventHash;
use crate::governance::{ProvedClaim, SignedPrefix};
use crate::ops::verify::{
    ContentCounts, RequiredSignature, Verified, VerifiedProof, VerifyProofRequest, VerifyRequest,
    VerifyTarget, verify, verify_proof,
};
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

impl Args {
    fn target(&self) -> Result<VerifyTarget> {
        if let Some(path) = self.archive.clone() {
            return Ok(VerifyTarget::Archive { path, max_bytes: Some(self.limit.max_size) });
        }
        let named = self.session.choice()?.named().cloned();
        Ok(named.map_or(VerifyTarget::Store, VerifyTarget::Session))
    }

    fn signature(&self) -> Option<RequiredSignature> {
        let public_key = self.public_key.clone()?;
        Some(RequiredSignature { public_key, checkpoint: self.checkpoint.clone() })
    }
}

pub(super) fn run(args: &Args, context: &mut Context<'_>) -> Result<()> {
    if let (Some(proof), Some(signature)) = (args.proof.clone(), args.signature()) {
        let proof = verify_proof(&VerifyProofRequest { proof, signature })?;
        let out = &mut *context.out;
        return if args.format.json { out.json(&proof) } else { print_proof(out, &proof) };
    }
    let request =
        VerifyRequest { target: args.target()?, expect: args.expect, signature: args.signature() };
    let verified = verify(&mut context.ops(), &request)?;
    let out = &mut *context.out;
    if verified.has_unchecked_checkpoint {
        out.note("it has a checkpoint, whose signature was not checked; --public-key does that");
    }
    for warning in &verified.warnings {
        out.warn(warning);
    }
    let printed = if args.format.json { out.json(&verified) } else { print(out, &verified) };
    out.conclude(printed, verified.damage)
}

fn print(out: &mut Output, verified: &Verified) -> Result<()> {
    for session in &verified.sessions {
        let (ok, events) = (out.paint.with(GOOD, "ok"), counted(session.events, "event"));
        writeln!(out, "{ok}  {}  {events}  head {}", session.session_id, session.head)?;
    }
    if !verified.ok {
        return Ok(());
    }
    print_what_was_checked(out, verified.content)?;
    match verified.events_after_expected {
        Some(0) => writeln!(out, "The expected hash is the head.")?,
        Some(later) => writeln!(
            out,
            "The expected hash is in the history. It does not vouch for the events after it: {}.",
            number(later)
        )?,
        None => {}
    }
    verified.signed.as_ref().map_or(Ok(()), |signed| print_signed(out, signed))
}

fn print_what_was_checked(out: &mut Output, content: ContentCounts) -> Result<()> {
    write!(out, "Checked each event's hash, form, place in the chain and references")?;
    if content.present > 0 {
        write!(out, ", and {} of content", counted(content.present, "item"))?;
    }
    if content.not_kept > 0 {
        write!(out, ". Content not kept: {}", counted(content.not_kept, "item"))?;
    }
    if content.erased > 0 {
        write!(out, ". Content erased: {}", counted(content.erased, "item"))?;
    }
    if let Some(copied) = content.copied {
        write!(out, ", {} with a copy", crate::text::number(copied))?;
    }
    writeln!(out, ".")
}

fn print_signed(out: &mut Output, signed: &SignedPrefix) -> Result<()> {
    writeln!(
        out,
        "Proved: its first {} are, unchanged, those that {} signed as {}.",
        counted(signed.events, "event"),
        signed.signer,
        clean(&signed.origin)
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
    let doubt = if signed.came_with_record {
        "that this is the latest checkpoint. It came with the record, so one kept elsewhere says more"
    } else {
        "that no event was removed from after the checkpoint"
    };
    writeln!(out, "Not proved: {doubt}.")
}

fn print_proof(out: &mut Output, proof: &VerifiedProof) -> Result<()> {
    let log = format!(
        "the log of {} that {} signed as {}",
        counted(proof.checkpoint.size, "event"),
        proof.key.name,
        clean(&proof.checkpoint.origin)
    );
    match &proof.claim {
        ProvedClaim::Includes(event) => {
            writeln!(out, "Proved: this is event number {} of {log}.", event.get().seq())?;
            writeln!(out, "Not proved: that no later event overrides it.")?;
            out.json_line(event.get().line())
        }
        ProvedClaim::Extends { earlier_events } => writeln!(
            out,
            "Proved: {log} starts with the {} of the earlier checkpoint, unchanged.",
            counted(*earlier_events, "event")
        ),
    }
}
