//! A legal hold: while a session has one, nothing that its history names can be erased.

use serde_json::json;

use crate::error::Result;
use crate::event::{Drafter, Event, EventHash, HOLD, Json, OwnedEvent, SessionId};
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

/// The last event that placed or lifted its hold.
fn last_word(store: &Store, session: &SessionId) -> Result<Option<(bool, OwnedEvent)>> {
    let (history, mut last) = (store.history(session)?, None);
    history.scan_from(&mut history.own_start(), |event| {
        last = hold_in(event, session).map(|held| (held, event.to_owned())).or(last.take());
        Ok(())
    })?;
    Ok(last)
}

/// A hold on a session covers both parts once its end has `moved` away. Says whether it placed one.
pub(crate) fn share_hold(store: &Store, session: &SessionId, moved: &SessionId) -> Result<bool> {
    let (placed, lacking) = match (last_word(store, session)?, last_word(store, moved)?) {
        (None | Some((false, _)), Some((true, placed))) => (placed, session),
        (Some((true, placed)), None) => (placed, moved),
        _ => return Ok(false),
    };
    let [by, reason] =
        ["by", "reason"].map(|it| placed.get().data().get_str(it).unwrap_or_default());
    set_hold(store, lacking, true, &by, &reason).map(|_| true)
}
