//! Finds the events whose hash, type, data or content holds some text, in any case.

use foldhash::HashMap;
use regex::bytes::RegexBuilder;
use serde::Serialize;

use super::item::items_to_show;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::context::Context;
use crate::store::StoredItem;

const MAX_QUERY: usize = 200;
const MAX_FOUND: usize = 200;
const MAX_CONTENT_BYTES: u64 = 256 << 20;

/// The events that match, by their `seq`.
#[derive(Serialize)]
pub(crate) struct Matches {
    events: Vec<u64>,
    /// False if there are more, or if some content was not looked at.
    complete: bool,
}

/// Searches a session's history for `text`, up to the limits above.
pub(crate) fn search(
    context: &mut Context<'_>,
    session: &SessionId,
    text: &str,
) -> Result<Matches> {
    let store = context.store_at_once();
    // Data, and much content, is JSON, which spells some characters in its own way.
    let quoted = serde_json::Value::from(text).to_string();
    let either = || [text, &quoted[1..quoted.len() - 1]].map(regex::escape).join("|");
    let pattern = (1..=MAX_QUERY).contains(&text.chars().count()).then(either);
    let pattern =
        pattern.and_then(|either| RegexBuilder::new(&either).case_insensitive(true).build().ok());
    let pattern =
        pattern.ok_or_else(|| Error::usage(format!("search for 1 to {MAX_QUERY} characters")))?;
    let (mut content, mut room, mut seen) =
        (store.content(), MAX_CONTENT_BYTES, HashMap::default());
    let mut found = Matches { events: Vec::new(), complete: true };
    store.history(session)?.scan(|event| {
        if found.events.len() == MAX_FOUND {
            found.complete = false;
            return Ok(());
        }
        let mut is_match = (text.len() >= 4 && event.hash().hex().as_str().starts_with(text))
            || [event.type_name(), event.data().text()]
                .iter()
                .any(|text| pattern.is_match(text.as_bytes()));
        for item in items_to_show(event).iter().map(|item| item.reference) {
            if !is_match && !seen.contains_key(&item.id) {
                let Some(left) = room.checked_sub(item.size) else {
                    found.complete = false;
                    continue;
                };
                room = left;
                let holds =
                    matches!(content.read(&item)?, StoredItem::Present(bytes) if pattern.is_match(&bytes));
                seen.insert(item.id, holds);
            }
            is_match |= seen.get(&item.id) == Some(&true);
        }
        found.events.extend(is_match.then_some(event.seq()));
        Ok(())
    })?;
    Ok(found)
}
