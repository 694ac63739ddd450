//! Recognises an imported step that repeats one of another transcript.

use serde::{Deserialize, Serialize};

use crate::event::own::OwnData;
use crate::event::{Digest, Event, Facts, Json, Kind, Source};

/// Gives imported steps a key, which is equal for two steps that record the same call.
///
/// A fork shares its parent's events, but two transcripts that were imported apart each hold their
/// own copy of a common history.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RepeatDetector {
    /// Set while reading a transcript that may repeat another's history.
    family: Option<String>,
    /// Whether a `session_forked` has been seen.
    is_fork: bool,
}

impl RepeatDetector {
    /// The key of `event`, if it is a step that another transcript may repeat. Call it for each
    /// event of a session in turn.
    pub(crate) fn key(&mut self, event: Event<'_>, facts: &Facts<'_>) -> Option<Digest> {
        match event.kind() {
            Kind::SessionForked => (self.is_fork, self.family) = (true, None),
            Kind::Own if event.type_name() == Source::TYPE => {
                self.family = event.data().get_str("family").map(Into::into);
            }
            _ => {}
        }
        let family = self.family.as_ref().filter(|_| event.kind().is_step())?;
        let record = event.data().get("record_id").map(Json::text);
        // A response with no record id is keyed first by its mere place, and last by its usage.
        let uses_last_id = record.is_none() && event.kind() == Kind::LlmCalled;
        let mut ids = facts.source_ids.into_iter().flat_map(Json::items);
        let id = if uses_last_id { ids.last() } else { ids.next() }?;
        // Without a record's own id, two forks of one parent could match by chance.
        let scope = record.or((!self.is_fork).then_some(family))?;
        Some(Digest::of([scope, id.text()].concat().as_bytes()))
    }
}
