//! A legal hold: while a session has one, nothing that its history names can be erased.

use serde_json::json;

use crate::error::Result;
use crate::event::{Drafter, Event, EventHash, HOLD, Json, SessionId};
use crate::store::{self, Store};

/// Whether `event` places a hold or lifts one. A fork does not inherit either.
pub(super) fn hold_in(event: Event<'_>, session: &SessionId) -> Option<bool> {
    let is_its_own = event.type_name() == HOLD && event.session_id() == session.as_str();
    is_its_own.then(|| event.data().get("held").is_some_and(Json::is_true))
}

pub(crate) fn set_hold(
    store: &Store,
    session: &SessionId,
    held: bool,
    by: &str,
    reason: &str,
) -> Result<EventHash> {
    store.history(session)?.require_head()?;
    let line = json!({ "event": HOLD, "data": { "held": held, "by": by, "reason": reason } });
    let draft = Drafter::new(store.config()?.masker).own(&line, store::now())?;
    let mut quiet = store.reopen();
    quiet.keep_current();
    quiet.append_even_if_archived(session, &[draft])?;
    Ok(quiet.summary(session)?.head)
}
