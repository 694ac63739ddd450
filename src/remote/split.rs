//! Splits a session that two machines extended: this machine's events go to a session of their own.

use foldhash::HashMap;

use crate::error::{Error, Result};
use crate::event::own::{OwnData, PolicyChanged};
use crate::event::{Chain, Draft, Event, Policy, ResolvedLinks, SessionForked, SessionId};
use crate::governance::share_hold;
use crate::session::OpenSession;
use crate::store::{self, CheckedLines, History, Store};
use crate::text::counted;

/// Moves the events after the first `common_bytes` of a session's own log to the new session `target`.
///
/// If any events stay behind, `target` is a fork from the last of them. Returns a warning that tells
/// the user what moved.
pub(super) fn move_local_events(
    store: &Store,
    history: &History,
    common_bytes: u64,
    target: &SessionId,
) -> Result<String> {
    let session = history.session();
    if target == session {
        return Err(Error::usage("give --move-mine the name of a new session"));
    }
    require_no_fork_after(store, session, common_bytes)?;
    let mut lines = Vec::new();
    // Each moved event gets a new hash, which later references to it must use.
    let mut new_hashes = HashMap::default();
    let mut chain = history.own().start;
    let mut offset = 0;
    history.scan_from(&mut history.own_start(), |event: Event<'_>| {
        if offset == common_bytes && common_bytes > 0 {
            chain = Chain::before(event);
            let data = SessionForked {
                parent_size: common_bytes,
                salvage: true,
                moved: true,
                ..history.fork_data(None)
            };
            let fork = Draft::fork(&data, store::now())?;
            fork.seal(target, &ResolvedLinks::default(), &mut chain, &mut lines)?;
        }
        if offset >= common_bytes {
            let moved = event.resealed(target, chain, &new_hashes)?;
            chain = Chain::after(moved.get());
            new_hashes.insert(event.hash(), moved.get().hash());
            lines.extend_from_slice(moved.get().line().as_bytes());
            lines.push(b'\n');
        }
        offset += event.line().len() as u64 + 1;
        Ok(())
    })?;
    let backup = store.split_off_tail(
        history,
        common_bytes,
        target,
        CheckedLines { bytes: &lines, end: chain },
    )?;
    tracing::info!(%session, %target, events = new_hashes.len(), "moved diverged events");
    Ok(format!(
        "{} of {session} moved to {target}, under new hashes; trust that they gave now holds only there, and signed verdicts must be signed again. The log as it was is in {}",
        counted(new_hashes.len(), "event"),
        backup.display()
    ))
}

/// Refuses if a fork inherits more than `bytes` of the session's own log, or if that cannot be told.
fn require_no_fork_after(store: &Store, session: &SessionId, bytes: u64) -> Result<()> {
    let (summaries, mut unreadable) = store.summaries()?;
    if let Some(error) = unreadable.pop() {
        return Err(error);
    }
    for child in summaries.iter().filter(|summary| summary.parent.as_ref() == Some(session)) {
        let history = store.history(&child.session_id)?;
        if history.own().fork.as_ref().is_some_and(|fork| fork.parent_size > bytes) {
            let message = format!("{} is a fork of the events that would move", child.session_id);
            return Err(Error::refused(message)
                .hint("push these sessions to a folder or prefix of their own, and pull the others' into another --store"));
        }
    }
    Ok(())
}

/// Whether `target` holds events that were moved out of `session`, after a start that the two share.
pub(super) fn was_moved(store: &Store, session: &SessionId, target: &SessionId) -> Result<bool> {
    if store.storage_of(target)?.is_none() {
        return Ok(false);
    }
    let history = store.history(target)?;
    Ok(history.own().fork.as_ref().is_some_and(|fork| fork.salvage && fork.parent == *session))
}

/// Records in a session the policy, the withdrawals and the hold that moved to `target`.
///
/// A move must loosen nothing. This can safely be done twice. Returns a warning that tells the user
/// what was recorded, if anything was.
pub(super) fn keep_restrictions(
    store: &Store,
    session_id: &SessionId,
    target: &SessionId,
) -> Result<Option<String>> {
    let moved = store.history(target)?;
    let mut session = OpenSession::open(store, session_id)?;
    let mut kept = Vec::new();
    if let Some(policy) = last_own_policy(&moved)?
        && policy != Policy::default()
        && policy != session.recorded_policy().unwrap_or_default()
    {
        session.record_policy(store, &policy)?;
        kept.push("the policy".to_owned());
    }
    let withdrawals = session.copy_moved_withdrawals(store, &moved)?;
    if withdrawals > 0 {
        kept.push(format!("{} of trust", counted(withdrawals, "withdrawal")));
    }
    if share_hold(store, session_id, target)? {
        kept.push("the legal hold".to_owned());
    }
    let warning = || format!("{session_id} and {target} both keep {}; push both", kept.join(", "));
    Ok((!kept.is_empty()).then(warning))
}

/// The policy that the session's own events last put in force, if this version can read it.
fn last_own_policy(history: &History) -> Result<Option<Policy>> {
    let mut policy = None;
    history.scan_from(&mut history.own_start(), |event| {
        if event.type_name() == PolicyChanged::TYPE {
            policy = Policy::of(event);
        }
        Ok(())
    })?;
    Ok(policy)
}
