//! Moves old sessions to the store's archive, without breaking a fork that needs them.

use std::collections::HashSet;

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::event::{SessionId, Timestamp};
use crate::session::{Inheritance, OpenSession};
use crate::store::{SessionStorage, SessionSummary, Store};

/// Which sessions move to the store's archive, and what goes with them.
pub(crate) struct RetentionRule {
    pub(crate) now: Timestamp,
    /// A session is old if its last event is at least this many milliseconds before `now`.
    pub(crate) age_ms: i64,
    /// Whether a session that never recorded its end may move too.
    pub(crate) unended: bool,
    /// Whether each archive gets a copy of its session's content.
    pub(crate) with_content: bool,
}

/// What applying a [`RetentionRule`] did.
#[derive(Debug, Serialize)]
pub(crate) struct RetentionOutcome {
    /// The old sessions, each fork after its parent.
    pub(crate) sessions: Vec<OldSession>,
    /// The errors of the sessions that could not be read or moved.
    #[serde(skip)]
    pub(crate) failures: Vec<Error>,
}

/// A session that is old enough to move, and what became of it.
#[derive(Debug, Serialize)]
pub(crate) struct OldSession {
    pub(crate) session_id: SessionId,
    #[serde(flatten)]
    pub(crate) decision: RetentionDecision,
}

/// Where an old session was moved, or why it stays.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum RetentionDecision {
    /// It is now in this archive file.
    Moved { path: String },
    /// It has not recorded its end.
    NotEnded,
    /// A fork that stays in the store inherits from it.
    NeededByFork,
    /// It was written to meanwhile.
    InUse,
}

/// Hears of each session that is about to move, and of the withdrawals just copied into its log.
type OnCopied<'a> = &'a mut dyn FnMut(&OpenSession, &Inheritance);

/// Moves each session that `rule` calls old, unless it has to stay.
///
/// A damaged session is left where it is, and does not stop the others.
pub(crate) fn archive_old_sessions(
    store: &Store,
    rule: &RetentionRule,
    on_copied: OnCopied<'_>,
) -> Result<RetentionOutcome> {
    let (summaries, failures) = store.summaries()?;
    let mut outcome = RetentionOutcome { sessions: Vec::new(), failures };
    let mut needed_by_forks = HashSet::new();
    // Forks come first, so that by a parent's turn it is known whether any of them stays.
    for (_, summary) in Store::fork_trees(&summaries).into_iter().flatten().rev() {
        let session_id = &summary.session_id;
        let residence = store.require(session_id)?;
        let is_old = rule.now.millis() - summary.last_at.millis() >= rule.age_ms;
        let mut stays = !matches!(residence, SessionStorage::Archived(_));
        if residence == SessionStorage::Live && is_old {
            let is_needed = needed_by_forks.contains(session_id);
            match move_if_allowed(store, summary, rule, is_needed, on_copied) {
                Ok(decision) => {
                    tracing::debug!(session = %session_id, decision = ?decision, "an old session");
                    stays = !matches!(decision, RetentionDecision::Moved { .. });
                    outcome.sessions.push(OldSession { session_id: session_id.clone(), decision });
                }
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => outcome.failures.push(error),
            }
        }
        if stays && let Some(parent) = &summary.parent {
            needed_by_forks.insert(parent);
        }
    }
    outcome.sessions.reverse();
    Ok(outcome)
}

/// Moves one old session, or says why it stays.
fn move_if_allowed(
    store: &Store,
    summary: &SessionSummary,
    rule: &RetentionRule,
    is_needed_by_fork: bool,
    on_copied: OnCopied<'_>,
) -> Result<RetentionDecision> {
    let mut session = OpenSession::open(store, &summary.session_id)?;
    if !session.graph.has_ended() && !rule.unended {
        return Ok(RetentionDecision::NotEnded);
    }
    if is_needed_by_fork {
        return Ok(RetentionDecision::NeededByFork);
    }
    if session.history.head() != summary.head {
        return Ok(RetentionDecision::InUse);
    }
    let copied = session.record_pending(store)?;
    on_copied(&session, &copied);
    Ok(match store.move_to_archive(&session.history, rule.now, rule.with_content)? {
        Some(path) => RetentionDecision::Moved { path: path.display().to_string() },
        None => RetentionDecision::InUse,
    })
}
