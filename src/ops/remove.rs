//! Removes whole sessions, and lists those that were removed.

use std::time::Duration;

use serde::Serialize;

use super::context::Context;
use crate::error::{Error, Result};
use crate::governance::{RemovalPlan, plan_removal, remove_sessions};
pub(crate) use crate::governance::{RemovalScope, SessionsToRemove};
use crate::import::file_waiting_traces;
pub(crate) use crate::store::RemovalRecord;

/// What to remove, and on whose word.
pub(crate) struct RemoveRequest {
    pub(crate) scope: RemovalScope,
    /// Who removes, and why. With `None`, it is only worked out what would go.
    pub(crate) by_and_reason: Option<(String, String)>,
}

/// What a removal took, or in a dry run would take.
#[derive(Serialize)]
pub(crate) struct Removed {
    #[serde(flatten)]
    pub(crate) plan: RemovalPlan,
    /// False for a dry run.
    pub(crate) removed: bool,
    /// Set if a session was named, and has to stay.
    #[serde(skip)]
    pub(crate) refusal: Option<Error>,
}

/// Removes sessions and the content that only they use. A hold, a retention rule or a fork keeps one.
pub(crate) fn remove(context: &mut Context<'_>, request: &RemoveRequest) -> Result<Removed> {
    let is_dry_run = request.by_and_reason.is_none();
    let store = if is_dry_run { context.store() } else { context.store_for_copying()? };
    let scope = &request.scope;
    if matches!(scope.sessions, SessionsToRemove::OlderThan(_)) && store.sessions()?.is_empty() {
        context.note_if_empty()?;
        return Ok(Removed { removed: !is_dry_run, plan: Default::default(), refusal: None });
    }
    if !store.exists()? {
        return Err(store.no_sessions());
    }
    let plan = match &request.by_and_reason {
        None => context.reading("reading the sessions", None, || plan_removal(store, scope))?,
        Some((by, reason)) => {
            // Spans that are waiting would otherwise bring a part of their session back.
            for failure in &file_waiting_traces(store, Duration::ZERO)?.failures {
                context.observer.warn(failure);
            }
            context.reading("removing", None, || remove_sessions(store, scope, by, reason))?
        }
    };
    let is_refused =
        matches!(scope.sessions, SessionsToRemove::Named { .. }) && plan.sessions.is_empty();
    let refusal = is_refused.then(|| {
        Error::refused("nothing was removed").hint(
            "--with-forks takes a session's forks too, `agentlog hold --release` lifts a hold, and --force takes a damaged session",
        )
    });
    Ok(Removed { removed: !is_dry_run && !is_refused, plan, refusal })
}

/// The record of every removal, the earliest first.
pub(crate) fn removals(context: &mut Context<'_>) -> Result<Vec<RemovalRecord>> {
    context.store().removals()
}
