//! The part of a store that a question is about: some sessions, over a period.

use std::cell::OnceCell;

use schemars::JsonSchema;
use serde::Serialize;

use super::description::{SessionDescription, describe};
use crate::error::Result;
use crate::event::{Event, SessionId, Timestamp};
use crate::store::{Content, Cursor, History};

/// Some sessions, and the period in which their events count.
pub(crate) struct Scope {
    /// Oldest first, and each fork after its parent.
    pub(crate) sessions: Vec<ScopedSession>,
    pub(crate) period: Period,
}

/// A span of time, with both ends included. An end that is not given is open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Period {
    pub(crate) since: Option<Timestamp>,
    pub(crate) until: Option<Timestamp>,
}

impl Period {
    pub(crate) fn is_all_time(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn contains(&self, time: Timestamp) -> bool {
        self.overlaps(time, time)
    }

    /// Whether any moment from `first` to `last` is in it.
    pub(crate) fn overlaps(&self, first: Timestamp, last: Timestamp) -> bool {
        self.since.is_none_or(|since| last >= since)
            && self.until.is_none_or(|until| first <= until)
    }
}

/// A session in a scope.
pub(crate) struct ScopedSession {
    pub(crate) history: History,
    /// Whether the events that it inherits count too.
    ///
    /// They do if it was asked for by name. Otherwise they count once, for the session that wrote them.
    pub(crate) with_inherited: bool,
    description: OnceCell<SessionDescription>,
}

impl ScopedSession {
    pub(crate) fn new(history: History, with_inherited: bool) -> Self {
        Self { history, with_inherited, description: OnceCell::new() }
    }

    pub(crate) fn id(&self) -> &SessionId {
        self.history.session()
    }

    /// The `seq` of its first event that counts.
    pub(crate) fn first_seq(&self) -> u64 {
        if self.with_inherited { 0 } else { self.history.own().start.next_seq }
    }

    /// Checks each event that counts, whatever its time, and passes it to `each`.
    pub(crate) fn scan(&self, each: impl FnMut(Event<'_>) -> Result<()>) -> Result<()> {
        let own_start = self.history.own_start();
        let mut start = if self.with_inherited { Cursor::default() } else { own_start };
        self.history.scan_from(&mut start, each)
    }

    /// Its title, project and so on, which are read when they are first asked for.
    pub(crate) fn description(&self, content: &mut Content) -> Result<&SessionDescription> {
        if let Some(description) = self.description.get() {
            return Ok(description);
        }
        let description = describe(&self.history, content)?;
        Ok(self.description.get_or_init(|| description))
    }
}
