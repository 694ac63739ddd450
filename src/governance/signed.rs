//! Checks a history against a signed checkpoint.

use std::ops::Range;

use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result, excerpt};
use crate::event::merkle::{self, Roots, TreeHash};
use crate::event::{Checkpoint, Event, EventHash, PublicKey};
use crate::store::{History, Segment};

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

/// Checks that `key` signed a checkpoint, and that `history` starts with the events which it names.
///
/// `kept` is a checkpoint that was kept apart. With none, the one stored with the history is used.
pub(crate) fn check_signed(
    history: &History,
    key: &PublicKey,
    kept: Option<&Checkpoint>,
) -> Result<SignedPrefix> {
    let checkpoint = kept.cloned().map_or_else(|| stored_checkpoint(history), Ok)?;
    checkpoint.require_signed_by(key)?;
    let mut first_after = None;
    checked_subtree_roots(history, &checkpoint, Vec::new(), |event| {
        if event.seq() == checkpoint.size {
            first_after = Some(event.hash());
        }
    })?;
    Ok(SignedPrefix {
        key: key.to_string(),
        signer: key.name.clone(),
        events: checkpoint.size,
        events_after: history.len() - checkpoint.size,
        origin: checkpoint.origin,
        first_after,
        came_with_record: kept.is_none(),
    })
}

/// The checkpoint that is stored with `history`, whoever signed it. Refuses if there is none.
pub(crate) fn stored_checkpoint(history: &History) -> Result<Checkpoint> {
    history.checkpoint()?.ok_or_else(|| {
        Error::refused(format!("{} has no checkpoint", history.session())).hint(
            "give one with --checkpoint; the key's owner makes one with `agentlog checkpoint`",
        )
    })
}

/// The Merkle root of each range of events in `subtrees`.
///
/// In the same pass it gives `each` every event, and checks that the history starts with the events
/// that `checkpoint` names. It does not check the checkpoint's signature.
pub(super) fn checked_subtree_roots(
    history: &History,
    checkpoint: &Checkpoint,
    subtrees: Vec<Range<u64>>,
    mut each: impl FnMut(Event<'_>),
) -> Result<Vec<TreeHash>> {
    let segment = signed_segment(history, checkpoint)?;
    let whole_tree = 0..checkpoint.size;
    let mut roots = Roots::of(subtrees.into_iter().chain([whole_tree]));
    history.scan(|event| {
        roots.push(event.seq(), merkle::leaf(event.hash()));
        each(event);
        Ok(())
    })?;
    let mut roots = roots.finish();
    if roots.pop() != Some(checkpoint.root) || history.origin_of(segment)? != checkpoint.origin {
        return Err(Error::damaged(format!(
            "{} was rewritten: its first {} events are not those that were signed",
            history.session(),
            checkpoint.size
        )));
    }
    Ok(roots)
}

/// The segment of `history` that the checkpoint's session wrote.
///
/// Refuses if there is none, or if it ends before the last event that was signed.
fn signed_segment<'a>(history: &'a History, checkpoint: &Checkpoint) -> Result<&'a Segment> {
    let (session, signed_session) = (history.session(), checkpoint.session());
    let is_signed = |segment: &&Segment| signed_session.as_ref() == Some(&segment.session);
    let Some(segment) = history.segments().rfind(is_signed) else {
        return Err(Error::damaged(format!(
            "the checkpoint is of {}, which is no part of the history of {session}",
            excerpt(&checkpoint.origin)
        )));
    };
    let (signed, present) = (checkpoint.size, segment.end.next_seq);
    if present >= signed {
        Ok(segment)
    } else if segment.session == *session {
        Err(Error::damaged(format!(
            "{session} was cut short: {signed} events were signed, and it has {present}"
        )))
    } else {
        Err(Error::refused(format!(
            "the checkpoint is of {}, and covers events from after {session} left it",
            segment.session
        ))
        .hint("use a checkpoint of the fork itself"))
    }
}
