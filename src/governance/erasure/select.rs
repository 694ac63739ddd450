//! Finds the items of content that belong to an event or to a session, each with its size.

use std::collections::BTreeMap;

use crate::error::{Error, Result, excerpt};
use crate::event::ContentId;
use crate::event::own::is_record_of_erasure;
use crate::fold::Seq;
use crate::session::OpenSession;
use crate::store::History;

/// The items of an event and its amendments, or only those called `name`. Refuses if there are none.
pub(crate) fn items_of_event(
    session: &OpenSession,
    seq: Seq,
    name: Option<&str>,
) -> Result<BTreeMap<ContentId, u64>> {
    let events = session.with_amendments(seq)?;
    let ids: BTreeMap<_, _> = (events.iter().flat_map(|event| event.get().content()))
        .filter(|(item_name, _)| name.is_none_or(|name| item_name == name))
        .map(|(_, item)| (item.id, item.size))
        .collect();
    if ids.is_empty() {
        let short = session.graph.hash(seq).short();
        let called = name.map_or(String::new(), |name| format!(" called `{}`", excerpt(name)));
        return Err(Error::refused(format!("{short} has no content{called}")).hint(format!(
            "`agentlog show {short}` lists its content; what is in an event itself cannot be erased"
        )));
    }
    Ok(ids)
}

/// The items of a session's own events. What it inherits belongs to its ancestors.
pub(crate) fn items_of_session(history: &History) -> Result<BTreeMap<ContentId, u64>> {
    let mut ids = BTreeMap::new();
    history.scan_from(&mut history.own_start(), |event| {
        // In a fork, the record of an erasure also names inherited items.
        if !is_record_of_erasure(event) {
            ids.extend(event.content().map(|(_, item)| (item.id, item.size)));
        }
        Ok(())
    })?;
    Ok(ids)
}
