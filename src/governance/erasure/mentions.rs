//! Finds the events that bear on an erasure: those that name its items, and legal holds.

use crate::event::own::{ContentCopied, CopyLink, HoldChanged, OwnData};
use crate::event::{ContentId, Event, Kind, Timestamp};

/// What one event has to do with an erasure.
pub(super) enum Mention {
    /// It refers to these items.
    Use { ids: Vec<ContentId>, time: Timestamp },
    /// It records that these items were erased.
    Erasure(Vec<ContentId>),
    /// It names these items as originals or as copies, and records these links.
    Copies { ids: Vec<ContentId>, links: Vec<CopyLink> },
    /// It places a hold, or lifts one.
    Hold { held: bool },
}

impl Mention {
    /// What `event` has to do with an erasure, if anything.
    ///
    /// `item_for` gives the item of the erasure that an id stands for, if there is one.
    pub(super) fn in_event(
        event: Event<'_>,
        item_for: impl Fn(ContentId) -> Option<ContentId>,
    ) -> Option<Self> {
        if let Some(HoldChanged { held, .. }) = HoldChanged::of(event) {
            return Some(Self::Hold { held });
        }
        let ids: Vec<_> = event.content().filter_map(|(_, item)| item_for(item.id)).collect();
        match event.kind() {
            _ if ids.is_empty() => None,
            Kind::ContentErased => Some(Self::Erasure(ids)),
            _ if event.type_name() == ContentCopied::TYPE => {
                Some(Self::Copies { ids, links: ContentCopied::links(event) })
            }
            _ => Some(Self::Use { ids, time: event.timestamp() }),
        }
    }
}
