//! A session's events as they are stored, one at a time or a page at a time.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, Serializer, ser};
use serde_json::value::RawValue;

use super::context::Context;
use crate::error::{Error, Result};
use crate::event::{Event, EventHash, OwnedEvent, SessionId};
use crate::session::SessionChoice;

/// The most events in a page.
pub(crate) const MAX_PAGE_EVENTS: u64 = 1000;
/// A page ends with the event that takes it past this size.
const MAX_PAGE_BYTES: usize = 8 << 20;

/// An event, which in JSON is its stored line, byte for byte.
#[derive(Clone, Debug)]
pub(crate) struct StoredEvent(pub(super) OwnedEvent);

impl StoredEvent {
    pub(crate) fn get(&self) -> Event<'_> {
        self.0.get()
    }
}

impl Serialize for StoredEvent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let line = serde_json::from_str::<&RawValue>(self.get().line());
        line.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// The schema is only named here. `schemas/event.json` defines it.
impl JsonSchema for StoredEvent {
    fn schema_name() -> Cow<'static, str> {
        "Event".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        true.into()
    }
}

/// Some consecutive events of a history.
#[derive(Serialize, JsonSchema)]
pub(crate) struct EventPage {
    pub(crate) events: Vec<StoredEvent>,
    /// The `from` of the next page.
    pub(crate) next: u64,
    /// The number of events in the history.
    pub(crate) length: u64,
    pub(crate) head: EventHash,
}

/// Reads the one event that a REF names.
pub(crate) fn read_one(
    context: &mut Context<'_>,
    session: &SessionChoice,
    reference: &str,
) -> Result<StoredEvent> {
    let (session, seq) = context.resolve(session, reference)?;
    session.event(seq).map(StoredEvent)
}

/// Reads up to `limit` events of a session's history, starting at the `seq` `from`.
pub(crate) fn read_page(
    context: &mut Context<'_>,
    session: &SessionId,
    from: u64,
    limit: u64,
) -> Result<EventPage> {
    if !(1..=MAX_PAGE_EVENTS).contains(&limit) {
        return Err(Error::usage(format!("`limit` is 1 to {MAX_PAGE_EVENTS}")));
    }
    let history = context.store_at_once().history(session)?;
    let (mut events, mut bytes) = (Vec::new(), 0);
    history.scan_range(from..from.saturating_add(limit), |event| {
        if bytes < MAX_PAGE_BYTES {
            bytes += event.line().len();
            events.push(StoredEvent(event.to_owned()));
        }
        Ok(())
    })?;
    let next = from + events.len() as u64;
    Ok(EventPage { events, next, length: history.len(), head: history.head() })
}

/// Checks a session's whole history, and gives `each` its events in order, dropped steps included.
pub(crate) fn read_all(
    context: &mut Context<'_>,
    session: &SessionId,
    mut each: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<()> {
    let history = context.store().history(session)?;
    history.scan(&mut each)?;
    history.require_head()
}
