//! Checks a history against a signed checkpoint, and makes and checks the proofs that stand in for one.
//!
//! A proof of an event is a C2SP tlog-proof whose `extra` is the event's line. A proof that a log
//! only grew has the form of a C2SP tlog-witness request.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result, excerpt};
use crate::event::merkle::{self, Roots, TreeHash};
use crate::event::{Checkpoint, EventHash, OwnedEvent, PublicKey, decimal, tree_hash};
use crate::store::History;

const OF_EVENT: &str = "c2sp.org/tlog-proof@v1\n";
pub(crate) const MAX_PROOF_BYTES: usize = 2 << 20;

/// The start of a history that a signed checkpoint vouches for.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct SignedPrefix {
    /// The public key that signed the checkpoint.
    pub(crate) key: String,
    /// The name in that key.
    #[serde(skip)]
    pub(crate) signer: String,
    /// The name that the checkpoint gives the log.
    pub(crate) origin: String,
    /// How many events were signed.
    pub(crate) events: u64,
    /// How many events follow those.
    pub(crate) events_after: u64,
    /// The first event that was not signed.
    pub(crate) first_after: Option<EventHash>,
    /// Whether the checkpoint came with the record. If so, an older one could have taken its place.
    #[serde(rename = "carried")]
    pub(crate) came_with_record: bool,
}

/// With no `kept` checkpoint, the one that lies with the history is used.
pub(crate) fn check_signed(
    history: &History,
    key: &PublicKey,
    kept: Option<&Checkpoint>,
) -> Result<SignedPrefix> {
    let checkpoint = kept.cloned().map_or_else(|| stored_checkpoint(history), Ok)?;
    checkpoint.require_signed_by(key)?;
    let mut first_after = None;
    roots_under(history, &checkpoint, Vec::new(), |seq, hash| {
        first_after = first_after.or((seq == checkpoint.size).then_some(hash));
    })?;
    let (events, origin) = (checkpoint.size, checkpoint.origin);
    Ok(SignedPrefix {
        key: key.to_string(),
        signer: key.name.clone(),
        origin,
        events,
        events_after: history.len() - events,
        first_after,
        came_with_record: kept.is_none(),
    })
}

pub(crate) fn stored_checkpoint(history: &History) -> Result<Checkpoint> {
    history.checkpoint()?.ok_or_else(|| {
        Error::refused(format!("{} has no checkpoint", history.session())).hint(
            "give one with --checkpoint; the key's owner makes one with `agentlog checkpoint`",
        )
    })
}

/// The roots of `runs`, once the history has proved to start with the events that `checkpoint` names.
fn roots_under(
    history: &History,
    checkpoint: &Checkpoint,
    runs: Vec<std::ops::Range<u64>>,
    mut each: impl FnMut(u64, EventHash),
) -> Result<Vec<TreeHash>> {
    let (session, size) = (history.session(), checkpoint.size);
    let Some(segment) =
        history.segments().rfind(|it| Some(&it.session) == checkpoint.session().as_ref())
    else {
        return Err(Error::damaged(format!(
            "the checkpoint is of {}, which is no part of the history of {session}",
            excerpt(&checkpoint.origin)
        )));
    };
    let held = segment.end.next_seq;
    if held < size && segment.session != *session {
        return Err(Error::refused(format!(
            "the checkpoint is of {}, and covers events from after {session} left it",
            segment.session
        ))
        .hint("use a checkpoint of the fork itself"));
    }
    if held < size {
        return Err(Error::damaged(format!(
            "{session} was cut short: {size} events were signed, and it has {held}"
        )));
    }
    let mut roots = Roots::of(runs.into_iter().chain(std::iter::once(0..size)));
    history.scan(|event| {
        roots.push(event.seq(), merkle::leaf(event.hash()));
        each(event.seq(), event.hash());
        Ok(())
    })?;
    let mut roots = roots.finish();
    if roots.pop() != Some(checkpoint.root) || history.origin_of(segment)? != checkpoint.origin {
        return Err(Error::damaged(format!(
            "{session} was rewritten: its first {size} events are not those that were signed"
        )));
    }
    Ok(roots)
}

fn with_checkpoint(opening: String, proof: &[TreeHash], checkpoint: &Checkpoint) -> String {
    let lines: String = proof.iter().map(|hash| BASE64_STANDARD.encode(hash) + "\n").collect();
    format!("{opening}{lines}\n{}", checkpoint.text)
}

pub(crate) fn prove_event(
    history: &History,
    event: &OwnedEvent,
    checkpoint: &Checkpoint,
) -> Result<String> {
    let (index, line) = (event.get().seq(), BASE64_STANDARD.encode(event.get().line()));
    if index >= checkpoint.size {
        return Err(Error::refused(format!(
            "{} comes after the checkpoint",
            event.get().hash().short()
        ))
        .hint("`agentlog checkpoint` signs the later events too"));
    }
    let proof =
        roots_under(history, checkpoint, merkle::inclusion(index, checkpoint.size), |_, _| ())?;
    Ok(with_checkpoint(format!("{OF_EVENT}extra {line}\nindex {index}\n"), &proof, checkpoint))
}

pub(crate) fn prove_growth(
    history: &History,
    old: &Checkpoint,
    new: &Checkpoint,
) -> Result<String> {
    if old.size > new.size {
        return Err(Error::refused(format!(
            "the earlier checkpoint has {} events, and the later only {}",
            old.size, new.size
        ))
        .hint("`agentlog checkpoint` signs the session as it is now"));
    }
    let proof = roots_under(history, new, merkle::consistency(old.size, new.size), |_, _| ())?;
    require_growth(old, &proof, new)
        .map(|()| with_checkpoint(format!("old {}\n", old.size), &proof, new))
}

fn require_growth(old: &Checkpoint, proof: &[TreeHash], new: &Checkpoint) -> Result<()> {
    match merkle::is_consistent(old.tree(), proof, new.tree()) {
        true => Ok(()),
        false => Err(Error::damaged("the later checkpoint is not shown to extend the earlier one")),
    }
}

/// What a proof shows about the log that its checkpoint names.
pub(crate) enum ProvedClaim {
    /// The log holds this event.
    Includes(OwnedEvent),
    /// The log starts with the events of an earlier checkpoint, unchanged.
    Extends { earlier_events: u64 },
}

/// Returns the checkpoint in the proof too. `kept` is the earlier one, for a proof of growth.
pub(crate) fn check_proof(
    text: &str,
    key: &PublicKey,
    kept: Option<&Checkpoint>,
) -> Result<(ProvedClaim, Checkpoint)> {
    let malformed =
        || Error::damaged("it is no proof, or is not whole").hint("`agentlog prove` makes one");
    let (head, note) = text.split_once("\n\n").ok_or_else(malformed)?;
    let mut lines = head.strip_prefix(OF_EVENT).unwrap_or(head).split('\n');
    let mut field =
        |name| lines.next().and_then(|line: &str| line.strip_prefix(name)).ok_or_else(malformed);
    let line = text.starts_with(OF_EVENT).then(|| field("extra ")).transpose()?;
    let number =
        decimal(field(if line.is_some() { "index " } else { "old " })?).ok_or_else(malformed)?;
    let proof: Vec<_> = lines.map(tree_hash).collect::<Option<_>>().ok_or_else(malformed)?;
    let checkpoint = Checkpoint::parse(note)?;
    [&checkpoint].into_iter().chain(kept).try_for_each(|it| it.require_signed_by(key))?;
    let Some(line) = line else {
        let old = kept.filter(|old| old.size == number).ok_or_else(|| {
            Error::refused(format!("the proof starts from a checkpoint of {number} events"))
                .hint("give that one with --checkpoint")
        })?;
        return require_growth(old, &proof, &checkpoint)
            .map(|()| (ProvedClaim::Extends { earlier_events: number }, checkpoint));
    };
    if kept
        .is_some_and(|kept| (&kept.origin, kept.tree()) != (&checkpoint.origin, checkpoint.tree()))
    {
        return Err(Error::refused("the proof is against another checkpoint than the one given")
            .hint("ask for one made with `agentlog prove REF --checkpoint FILE`"));
    }
    let event = OwnedEvent::check(BASE64_STANDARD.decode(line).map_err(|_| malformed())?);
    let event = event
        .map_err(|cause| Error::damaged(format!("the event in the proof is invalid: {cause}")))?;
    match merkle::is_included(number, merkle::leaf(event.get().hash()), &proof, checkpoint.tree()) {
        true => Ok((ProvedClaim::Includes(event), checkpoint)),
        false => Err(Error::damaged("the proof does not show that the event is in the signed log")),
    }
}
