//! Finds the events that bear on an erasure: those that name its items, and legal holds.

use std::collections::BTreeMap;

use crate::event::own::{HoldChanged, OwnData};
use crate::event::{ContentId, Event, Kind, Timestamp};

/// What one event has to do with an erasure.
pub(super) enum Mention {
    /// It refers to these items.
    Use { ids: Vec<ContentId>, time: Timestamp },
    /// It records that these items were erased.
    Erasure(Vec<ContentId>),
    /// It places a hold, or lifts one.
    Hold { held: bool },
}

impl Mention {
    /// What `event` has to do with the erasure of `items`, if anything.
    pub(super) fn in_event(event: Event<'_>, items: &BTreeMap<ContentId, u64>) -> Option<Self> {
        if let Some(HoldChanged { held, .. }) = HoldChanged::of(event) {
            return Some(Self::Hold { held });
        }
        let ids = event.content().map(|(_, item)| item.id).filter(|id| items.contains_key(id));
        let ids: Vec<_> = ids.collect();
        match event.kind() {
            _ if ids.is_empty() => None,
            Kind::ContentErased => Some(Self::Erasure(ids)),
            _ => Some(Self::Use { ids, time: event.timestamp() }),
        }
    }
}
