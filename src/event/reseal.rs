//! Gives an event a place in another chain.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::canonical::Canonicalizer;
use super::chain::Chain;
use super::envelope::{Event, OwnedEvent};
use super::ids::{EventHash, SessionId};
use crate::error::{Error, Result};

fn rename(value: &mut Value, renamed: &HashMap<EventHash, EventHash>) {
    match value {
        Value::String(text) => {
            let new = EventHash::from_hex(text).and_then(|old| renamed.get(&old));
            new.into_iter().for_each(|new| *text = new.to_string());
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, renamed)),
        Value::Object(members) => members.values_mut().for_each(|member| rename(member, renamed)),
        _ => {}
    }
}

impl Event<'_> {
    /// The same event after `chain` in `session`. Wherever it names a `renamed` event, it follows it.
    pub(crate) fn resealed(
        self,
        session: &SessionId,
        chain: Chain,
        renamed: &HashMap<EventHash, EventHash>,
    ) -> Result<OwnedEvent> {
        let mut event = self.to_value();
        event.as_object_mut().and_then(|fields| fields.remove("hash"));
        rename(&mut event, renamed);
        (event["prev"], event["seq"]) = (json!(chain.head), json!(chain.next_seq));
        event["session_id"] = json!(session);
        let body = Canonicalizer::default().first(&event.to_string())?.0.text().to_owned();
        let line = format!("{{\"hash\":\"{}\",{}", blake3::hash(body.as_bytes()), &body[1..]);
        OwnedEvent::check(line.into_bytes()).map_err(Error::refused)
    }
}
