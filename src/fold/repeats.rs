//! Recognises an imported step that repeats one of another transcript.

use crate::event::{Digest, Event, Facts, Json, Kind, Source};

/// Tells which steps are one call. A fork shares its parent's events, but two transcripts that were
/// imported apart each hold their own.
#[derive(Default)]
pub(crate) struct Repeats {
    /// Set while reading a transcript that may repeat another's history.
    family: Option<String>,
    is_fork: bool,
}

impl Repeats {
    /// Takes each event of a session in turn. Steps with the same key count once.
    pub(crate) fn key(&mut self, event: Event<'_>, facts: &Facts<'_>) -> Option<Digest> {
        match event.kind() {
            Kind::SessionForked => (self.is_fork, self.family) = (true, None),
            Kind::Own if event.type_name() == Source::EVENT => {
                self.family = event.data().get_str("family").map(Into::into);
            }
            _ => {}
        }
        let family = self.family.as_ref().filter(|_| event.kind().is_step())?;
        let record = event.data().get("record_id").map(Json::text);
        // A response with no record id is keyed first by its mere place, and last by its usage.
        let by_last = record.is_none() && event.kind() == Kind::LlmCalled;
        let mut ids = facts.source_ids.into_iter().flat_map(Json::items);
        let id = if by_last { ids.last() } else { ids.next() }?;
        // Without a record's own id, two forks of one parent could match by chance.
        let scope = record.or((!self.is_fork).then_some(family))?;
        Some(Digest::of([scope, id.text()].concat().as_bytes()))
    }
}
