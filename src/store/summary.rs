//! The summary of a session, which is read from the two ends of its log.

use serde::{Deserialize, Serialize};

use super::disk::OpenFile;
use super::scan;
use super::segment::Segment;
use crate::error::Result;
use crate::event::own::OwnData;
use crate::event::{EventHash, Kind, SessionId, Source, Timestamp};

/// What the two ends of a session's own log say of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Summary")]
pub(crate) struct SessionSummary {
    /// The session.
    pub(crate) session_id: SessionId,
    /// The session it was forked from.
    pub(crate) parent: Option<SessionId>,
    /// The step it was forked at.
    pub(crate) boundary: Option<EventHash>,
    /// The number of events in its own log.
    pub(crate) events: u64,
    /// The number of bytes in its own log.
    pub(crate) size: u64,
    /// The hash of its last event.
    pub(crate) head: EventHash,
    /// The time of its first event.
    pub(crate) first_at: Timestamp,
    /// The time of its last event.
    pub(crate) last_at: Timestamp,
    /// The transcript it was imported from.
    pub(crate) source: Option<Source>,
}

impl SessionSummary {
    /// Summarises `segment`, whose log is `file`.
    pub(super) fn of(file: &OpenFile, segment: &Segment) -> Result<Self> {
        let read = |offset| scan::require_event_at(file, &segment.session, offset);
        let first = read(0)?;
        let last = read(scan::line_start(file, segment.size.saturating_sub(1))?)?;
        // An import names its source in its first event, which in a fork follows `session_forked`.
        let opening = match first.get().kind() {
            Kind::SessionForked if segment.events() > 1 => {
                read(first.get().line().len() as u64 + 1)?
            }
            _ => first.clone(),
        };
        let imported = Some(opening.get()).filter(|event| event.type_name() == Source::TYPE);
        Ok(Self {
            session_id: segment.session.clone(),
            parent: segment.fork.as_ref().map(|fork| fork.parent.clone()),
            boundary: segment.fork.as_ref().and_then(|fork| fork.boundary),
            events: segment.events(),
            size: segment.size,
            head: last.get().hash(),
            first_at: first.get().timestamp(),
            last_at: last.get().timestamp(),
            source: imported.and_then(|event| serde_json::from_str(event.data().text()).ok()),
        })
    }
}
