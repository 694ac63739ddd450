//! Records an erasure in a session: which of its items went, and which copies stand for them.

use std::collections::BTreeSet;

use serde_json::json;

use super::mentions::Mention;
use crate::error::Result;
use crate::event::own::{ContentCopied, CopyLink};
use crate::event::{
    ContentId, ContentRef, Draft, Drafter, Event, Kind, Masker, Payload, SessionId,
};
use crate::store::{self, PendingErasure, SessionStorage, SharedScan, Store};

/// The most items that one event names, which keeps it well under an event's size limit.
const MAX_ITEMS_PER_EVENT: usize = 2000;

/// Appends `content_erased` and `agentlog.content_copied` for the items that the session names, as
/// far as it lacks them. Returns the erasure's links that the session then holds.
pub(super) fn record_in_session(
    store: &Store,
    session: &SessionId,
    erasure: &PendingErasure,
    mentions: &mut SharedScan<Mention, impl FnMut(Event<'_>) -> Option<Mention>>,
) -> Result<Vec<CopyLink>> {
    let history = store.history(session)?;
    let residence = store.require(session)?;
    let (mut named, mut recorded) = (BTreeSet::<ContentId>::new(), BTreeSet::new());
    let mut recorded_links = BTreeSet::new();
    mentions.scan(&history, |_, mention| match mention {
        Mention::Use { ids, .. } => named.extend(ids),
        Mention::Erasure(ids) => recorded.extend(ids),
        Mention::Copies { ids, links } => {
            named.extend(ids);
            recorded_links.extend(links.iter().map(CopyLink::ids));
        }
        Mention::Hold { .. } => {}
    })?;
    // A prefix belongs to another store, and the fork that needs it gets the events.
    if residence == SessionStorage::Prefix {
        return Ok(Vec::new());
    }
    let link_of = |id: &ContentId| {
        Some(CopyLink { original: item_of(erasure, *id), copy: *erasure.copies.get(id)? })
    };
    let links: Vec<_> = named.iter().filter_map(link_of).collect();
    let unrecorded: Vec<_> = named.difference(&recorded).copied().collect();
    let unrecorded_links: Vec<_> =
        links.iter().filter(|link| !recorded_links.contains(&link.ids())).copied().collect();
    let erased =
        unrecorded.chunks(MAX_ITEMS_PER_EVENT).map(|ids| content_erased_event(erasure, ids));
    let copied = unrecorded_links.chunks(MAX_ITEMS_PER_EVENT / 2).map(content_copied_event);
    let drafts = erased.chain(copied).collect::<Result<Vec<_>>>()?;
    if !drafts.is_empty() {
        history.require_head()?;
        store.append_even_if_archived(session, &drafts)?;
    }
    Ok(links)
}

fn item_of(erasure: &PendingErasure, id: ContentId) -> ContentRef {
    ContentRef { id, size: erasure.items.get(&id).copied().unwrap_or(0), masked: false }
}

/// Drafts a `content_erased` that names `ids` as its items `1`, `2` and so on.
fn content_erased_event(erasure: &PendingErasure, ids: &[ContentId]) -> Result<Draft> {
    let data = json!({ "by": erasure.by, "reason": erasure.reason });
    let line = json!({ "event": Kind::ContentErased.name(), "data": data });
    // The store's own patterns were masked when the erasure began.
    let mut draft = Drafter::new(Masker::default()).own(&line, store::now())?;
    for (number, &id) in (1_usize..).zip(ids) {
        draft.links_mut().content.push(Payload::naming(&number.to_string(), item_of(erasure, id)));
    }
    Ok(draft)
}

fn content_copied_event(links: &[CopyLink]) -> Result<Draft> {
    let data = ContentCopied { marker: ContentCopied::MARKER.to_owned() };
    let mut draft = Drafter::new(Masker::default()).own_event(&data, store::now())?;
    let items = ContentCopied::named_items(links);
    draft.links_mut().content.extend(items.map(|(name, item)| Payload::naming(&name, item)));
    Ok(draft)
}
