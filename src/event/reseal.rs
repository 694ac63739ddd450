//! Copies a stored event into another chain, which gives it a new hash.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::canonical::Canonicalizer;
use super::chain::Chain;
use super::envelope::{Event, OwnedEvent};
use super::ids::{EventHash, SessionId};
use crate::error::{Error, Result};

/// Replaces each string in `value` that is an old hash in `renamed` with the new one.
fn replace_hashes(value: &mut Value, renamed: &HashMap<EventHash, EventHash>) {
    match value {
        Value::String(text) => {
            if let Some(new) = EventHash::from_hex(text).and_then(|old| renamed.get(&old)) {
                *text = new.to_string();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| replace_hashes(item, renamed)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| replace_hashes(member, renamed))
        }
        _ => {}
    }
}

impl Event<'_> {
    /// The same event as the next of `chain` in `session`. `renamed` maps the old hashes of events
    /// that were copied before it to their new ones, and its references are changed to match.
    pub(crate) fn resealed(
        self,
        session: &SessionId,
        chain: Chain,
        renamed: &HashMap<EventHash, EventHash>,
    ) -> Result<OwnedEvent> {
        let mut event = self.to_value();
        if let Some(fields) = event.as_object_mut() {
            fields.remove("hash");
        }
        replace_hashes(&mut event, renamed);
        event["prev"] = json!(chain.head);
        event["seq"] = json!(chain.next_seq);
        event["session_id"] = json!(session);
        let body = Canonicalizer::default().first(&event.to_string())?.0.text().to_owned();
        let line = format!("{{\"hash\":\"{}\",{}", blake3::hash(body.as_bytes()), &body[1..]);
        OwnedEvent::check(line.into_bytes()).map_err(Error::refused)
    }
}
