//! Moves old sessions to the store's archive, without breaking a fork that needs them.

use std::collections::HashSet;

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::event::{SessionId, Timestamp};
use crate::session::{Inheritance, OpenSession};
use crate::store::{Residence, Store, Summary};

pub(crate) struct Retention {
    pub(crate) now: Timestamp,
    /// A session is old if its last event is at least this many milliseconds before `now`.
    pub(crate) age_ms: i64,
    /// Whether a session that never recorded its end may go too.
    pub(crate) unended: bool,
    pub(crate) with_content: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct OldSession {
    pub(crate) session_id: SessionId,
    #[serde(flatten)]
    pub(crate) fate: Fate,
}

/// What became of an old session.
#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub(crate) enum Fate {
    Moved {
        path: String,
    },
    NotEnded,
    /// A fork that stays in the store inherits from it.
    NeededByFork,
    /// It was written to meanwhile.
    InUse,
}

/// Returns the fate of each old session, and the errors of those that could not be read.
pub(crate) fn archive_old(
    store: &Store,
    retention: &Retention,
    mut inherited: impl FnMut(&OpenSession, &Inheritance),
) -> Result<(Vec<OldSession>, Vec<Error>)> {
    let (summaries, mut failures) = store.summaries()?;
    let (mut fates, mut needed) = (Vec::new(), HashSet::new());
    // Forks come first, so that by a parent's turn it is known whether any of them stays.
    for (_, summary) in Store::fork_trees(&summaries).into_iter().flatten().rev() {
        let session = &summary.session_id;
        let residence = store.require(session)?;
        let is_old = retention.now.millis() - summary.last_at.millis() >= retention.age_ms;
        let mut stays = !matches!(residence, Residence::Archived(_));
        if residence == Residence::Live && is_old {
            match decide(store, summary, retention, needed.contains(session), &mut inherited) {
                Ok(fate) => {
                    stays = !matches!(fate, Fate::Moved { .. });
                    fates.push(OldSession { session_id: session.clone(), fate });
                }
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                Err(error) => failures.push(error),
            }
        }
        needed.extend(summary.parent.as_ref().filter(|_| stays));
    }
    fates.reverse();
    Ok((fates, failures))
}

fn decide(
    store: &Store,
    summary: &Summary,
    retention: &Retention,
    needed: bool,
    inherited: &mut impl FnMut(&OpenSession, &Inheritance),
) -> Result<Fate> {
    let mut view = OpenSession::open(store, &summary.session_id)?;
    if !view.graph.has_ended() && !retention.unended {
        return Ok(Fate::NotEnded);
    }
    if needed {
        return Ok(Fate::NeededByFork);
    }
    if view.history.head() != summary.head {
        return Ok(Fate::InUse);
    }
    let copied = view.record_pending(store)?;
    inherited(&view, &copied);
    let moved = store.shelve(&view.history, retention.now, retention.with_content)?;
    Ok(moved.map_or(Fate::InUse, |path| Fate::Moved { path: path.display().to_string() }))
}
