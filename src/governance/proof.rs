//! Makes and checks proofs about a signed log, for someone who does not have the log.
//!
//! A proof of an event is a C2SP tlog-proof whose `extra` is the event's line. A proof that a log
//! only grew has the form of a C2SP tlog-witness request. Both are some opening lines, the Merkle
//! hashes one a line, an empty line, and a checkpoint.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::signed::checked_subtree_roots;
use crate::error::{Error, Result};
use crate::event::merkle::{self, TreeHash};
use crate::event::{Checkpoint, OwnedEvent, PublicKey, decimal, tree_hash};
use crate::store::History;

/// The largest proof that is read. It leaves room for the longest event, in base64.
pub(crate) const MAX_PROOF_BYTES: usize = 2 << 20;
/// The first line of a proof of an event.
const EVENT_PROOF_HEADER: &str = "c2sp.org/tlog-proof@v1\n";

/// What a proof shows about the log that its checkpoint names.
pub(crate) enum ProvedClaim {
    /// The log holds this event.
    Includes(OwnedEvent),
    /// The log starts with the events of an earlier checkpoint, unchanged.
    Extends { earlier_events: u64 },
}

/// The parts of a proof's text. None has been checked.
struct ParsedProof<'a> {
    opening: Opening<'a>,
    hashes: Vec<TreeHash>,
    checkpoint: &'a str,
}

/// What the opening lines of a proof claim.
enum Opening<'a> {
    Event { line_base64: &'a str, index: u64 },
    Growth { earlier_events: u64 },
}

/// Proves that `event` is among the events of `history` that `checkpoint` names.
pub(crate) fn prove_event(
    history: &History,
    event: &OwnedEvent,
    checkpoint: &Checkpoint,
) -> Result<String> {
    let (event, index) = (event.get(), event.get().seq());
    if index >= checkpoint.size {
        return Err(Error::refused(format!("{} comes after the checkpoint", event.hash().short()))
            .hint("`agentlog checkpoint` signs the later events too"));
    }
    let subtrees = merkle::inclusion(index, checkpoint.size);
    let hashes = checked_subtree_roots(history, checkpoint, subtrees, |_| ())?;
    let line = BASE64_STANDARD.encode(event.line());
    let opening = format!("{EVENT_PROOF_HEADER}extra {line}\nindex {index}\n");
    Ok(proof_text(&opening, &hashes, checkpoint))
}

/// Proves that the log which `later` names starts with the log which `earlier` names.
pub(crate) fn prove_growth(
    history: &History,
    earlier: &Checkpoint,
    later: &Checkpoint,
) -> Result<String> {
    if earlier.size > later.size {
        return Err(Error::refused(format!(
            "the earlier checkpoint has {} events, and the later only {}",
            earlier.size, later.size
        ))
        .hint("`agentlog checkpoint` signs the session as it is now"));
    }
    let subtrees = merkle::consistency(earlier.size, later.size);
    let hashes = checked_subtree_roots(history, later, subtrees, |_| ())?;
    require_growth(earlier, &hashes, later)?;
    Ok(proof_text(&format!("old {}\n", earlier.size), &hashes, later))
}

/// Checks a proof of either kind, and returns its claim and its checkpoint, which `key` signed.
///
/// For a proof of growth, `kept` must be the earlier checkpoint. For a proof of an event it is
/// optional, and must be the one in the proof.
pub(crate) fn check_proof(
    text: &str,
    key: &PublicKey,
    kept: Option<&Checkpoint>,
) -> Result<(ProvedClaim, Checkpoint)> {
    let proof = ParsedProof::parse(text).ok_or_else(malformed)?;
    let checkpoint = Checkpoint::parse(proof.checkpoint)?;
    checkpoint.require_signed_by(key)?;
    if let Some(kept) = kept {
        kept.require_signed_by(key)?;
    }
    let claim = match proof.opening {
        Opening::Growth { earlier_events } => {
            let earlier = kept.filter(|kept| kept.size == earlier_events).ok_or_else(|| {
                Error::refused(format!(
                    "the proof starts from a checkpoint of {earlier_events} events"
                ))
                .hint("give that one with --checkpoint")
            })?;
            require_growth(earlier, &proof.hashes, &checkpoint)?;
            ProvedClaim::Extends { earlier_events }
        }
        Opening::Event { line_base64, index } => {
            if let Some(kept) = kept {
                require_same_log(kept, &checkpoint)?;
            }
            let event = decode_event(line_base64)?;
            let leaf = merkle::leaf(event.get().hash());
            if !merkle::is_included(index, leaf, &proof.hashes, checkpoint.tree()) {
                return Err(Error::damaged(
                    "the proof does not show that the event is in the signed log",
                ));
            }
            ProvedClaim::Includes(event)
        }
    };
    Ok((claim, checkpoint))
}

fn proof_text(opening: &str, hashes: &[TreeHash], checkpoint: &Checkpoint) -> String {
    let lines: String = hashes.iter().map(|hash| BASE64_STANDARD.encode(hash) + "\n").collect();
    format!("{opening}{lines}\n{}", checkpoint.text)
}

impl<'a> ParsedProof<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (head, checkpoint) = text.split_once("\n\n")?;
        let after_header = head.strip_prefix(EVENT_PROOF_HEADER);
        let mut lines = after_header.unwrap_or(head).split('\n');
        let mut field = |prefix: &str| lines.next()?.strip_prefix(prefix);
        let opening = match after_header {
            Some(_) => {
                Opening::Event { line_base64: field("extra ")?, index: decimal(field("index ")?)? }
            }
            None => Opening::Growth { earlier_events: decimal(field("old ")?)? },
        };
        Some(Self { opening, hashes: lines.map(tree_hash).collect::<Option<_>>()?, checkpoint })
    }
}

fn malformed() -> Error {
    Error::damaged("it is no proof, or is not whole").hint("`agentlog prove` makes one")
}

/// The event in a proof, once its form and its hash have been checked.
fn decode_event(line_base64: &str) -> Result<OwnedEvent> {
    let line = BASE64_STANDARD.decode(line_base64).map_err(|cause| malformed().caused_by(cause))?;
    OwnedEvent::check(line)
        .map_err(|cause| Error::damaged(format!("the event in the proof is invalid: {cause}")))
}

fn require_growth(earlier: &Checkpoint, hashes: &[TreeHash], later: &Checkpoint) -> Result<()> {
    if !merkle::is_consistent(earlier.tree(), hashes, later.tree()) {
        return Err(Error::damaged("the later checkpoint is not shown to extend the earlier one"));
    }
    Ok(())
}

fn require_same_log(kept: &Checkpoint, in_proof: &Checkpoint) -> Result<()> {
    if kept.origin != in_proof.origin || kept.tree() != in_proof.tree() {
        return Err(Error::refused("the proof is against another checkpoint than the one given")
            .hint("ask for one made with `agentlog prove REF --checkpoint FILE`"));
    }
    Ok(())
}
