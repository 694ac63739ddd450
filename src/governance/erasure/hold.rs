//! Legal holds: while a session has one, nothing that its history names can be erased.

use crate::error::Result;
use crate::event::own::{HoldChanged, OwnData};
use crate::event::{Drafter, EventHash, SessionId};
use crate::store::{self, Store};

/// Places a hold on a session or lifts it, even if the session is in the store's archive.
///
/// Returns the session's new head.
pub(crate) fn set_hold(
    store: &Store,
    session: &SessionId,
    held: bool,
    by: &str,
    reason: &str,
) -> Result<EventHash> {
    store.history(session)?.require_head()?;
    let change = HoldChanged { held, by: by.to_owned(), reason: reason.to_owned() };
    let draft = Drafter::new(store.config()?.masker).own_event(&change, store::now())?;
    // Writing to an archived session brings it back for a moment, which must not make it current.
    let mut store = store.reopen();
    store.keep_current();
    store.append_even_if_archived(session, &[draft])?;
    tracing::debug!(%session, held, "recorded a legal hold");
    Ok(store.summary(session)?.head)
}

/// Makes a hold cover both `session` and `moved`, which has the events that once ended `session`.
///
/// Returns whether it had to place a hold on either.
pub(crate) fn share_hold(store: &Store, session: &SessionId, moved: &SessionId) -> Result<bool> {
    let (hold, unheld) = match (last_hold_change(store, session)?, last_hold_change(store, moved)?)
    {
        (None | Some(HoldChanged { held: false, .. }), Some(hold)) if hold.held => (hold, session),
        (Some(hold), None) if hold.held => (hold, moved),
        _ => return Ok(false),
    };
    set_hold(store, unheld, true, &hold.by, &hold.reason)?;
    Ok(true)
}

fn last_hold_change(store: &Store, session: &SessionId) -> Result<Option<HoldChanged>> {
    let history = store.history(session)?;
    let mut last = None;
    history.scan_from(&mut history.own_start(), |event| {
        if let Some(change) = HoldChanged::of(event) {
            last = Some(change);
        }
        Ok(())
    })?;
    Ok(last)
}
