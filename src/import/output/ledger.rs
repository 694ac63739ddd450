//! What a session already holds of its source, by key. It is rebuilt from the log at each import.

use foldhash::HashMap;

use crate::error::Result;
use crate::event::{ContentRef, Digest, Event, EventHash, Json, Timestamp, Usage};
use crate::fold::{Graph, Seq};
use crate::store::History;

/// An event with source ids, and whatever its amendments added.
#[derive(Default)]
pub(super) struct Logged {
    /// `None` until it has been written.
    pub(super) hash: Option<EventHash>,
    pub(super) is_step: bool,
    /// Whether the log had it before this import.
    pub(super) is_old: bool,
    pub(super) inherited: bool,
    pub(super) ordinal: Option<u64>,
    pub(super) usage: Option<Usage>,
    pub(super) parent_span: Option<Box<str>>,
    /// Whether a later step in the log states an edge to it.
    pub(super) is_followed: bool,
    /// Its content as the log had it, and the digests of what this import gave it.
    pub(super) content: Vec<(String, ContentRef)>,
    pub(super) digests: Vec<Digest>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// In log order.
    pub(super) events: Vec<Logged>,
    pub(super) by_key: HashMap<String, usize>,
    /// The key of each agent's last step.
    pub(super) last_of_agent: HashMap<String, String>,
    /// The latest time of any step.
    pub(super) latest: Option<Timestamp>,
}

impl Ledger {
    /// Steps that a fork dropped are left out: the fork may hold others under the same keys.
    pub(super) fn of(history: &History) -> Result<Self> {
        let mut graph = Graph::default();
        if !history.ancestors().is_empty() {
            history.scan(|event| graph.step(event))?;
        }
        let (mut ledger, mut by_hash) = (Self::default(), HashMap::default());
        history.scan(|event| {
            let seq = Seq::try_from(event.seq()).unwrap_or(Seq::MAX);
            if seq >= graph.len() || !graph.is_dropped(seq) {
                ledger.add(event, event.seq() < history.own().start.next_seq, &mut by_hash);
            }
            Ok(())
        })?;
        Ok(ledger)
    }

    fn add(&mut self, event: Event<'_>, inherited: bool, by_hash: &mut HashMap<EventHash, usize>) {
        let facts = event.facts();
        let Some(ids) = facts.source_ids else { return };
        let keys: Vec<String> = ids.items().filter_map(Json::as_str).map(Into::into).collect();
        let index = if event.kind().has_subject() {
            let Some(index) = facts.subject.and_then(|subject| by_hash.get(&subject)) else {
                return;
            };
            *index
        } else {
            let is_step = event.kind().is_step();
            self.latest = self.latest.max(is_step.then(|| event.timestamp()));
            if let (true, Some(key)) = (is_step, keys.first()) {
                self.last_of_agent
                    .insert(facts.agent_id.as_deref().unwrap_or_default().into(), key.clone());
            }
            let (hash, ordinal) =
                (Some(event.hash()), event.data().get("ordinal").and_then(Json::as_u64));
            for upstream in event.deps().filter_map(|hash| by_hash.get(&hash)) {
                self.events[*upstream].is_followed = true;
            }
            by_hash.insert(event.hash(), self.events.len());
            self.events.push(Logged {
                hash,
                is_step,
                is_old: true,
                inherited,
                ordinal,
                parent_span: event.data().get_str("parent_span").map(Into::into),
                ..Logged::default()
            });
            self.events.len() - 1
        };
        let logged = &mut self.events[index];
        logged.usage = facts.usage.or(logged.usage);
        logged.content.extend(event.content().map(|(name, item)| (name.into(), item)));
        self.by_key.extend(keys.into_iter().map(|key| (key, index)));
    }

    pub(super) fn get(&self, key: &str) -> Option<&Logged> {
        self.by_key.get(key).map(|index| &self.events[*index])
    }
}
