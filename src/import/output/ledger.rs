//! What a session already holds of its source, by key. It is rebuilt from the log at each import.

use foldhash::HashMap;

use crate::error::Result;
use crate::event::{ContentRef, Digest, Event, EventHash, Facts, Json, Timestamp, Usage};
use crate::fold::{Fold, Graph, Seq};
use crate::store::History;

/// An imported event, with whatever its amendments added.
#[derive(Default)]
pub(in crate::import) struct LedgerEntry {
    /// `None` until it has been written.
    pub(super) hash: Option<EventHash>,
    pub(in crate::import) is_step: bool,
    /// Whether the log had it before this import.
    pub(in crate::import) is_old: bool,
    /// Whether it is in the log of an ancestor of the session.
    pub(in crate::import) is_inherited: bool,
    /// Its record's position in the transcript, where the source numbers them.
    pub(super) ordinal: Option<u64>,
    pub(in crate::import) usage: Option<Usage>,
    /// The id of its span's parent, where the source is a trace.
    pub(in crate::import) parent_span: Option<Box<str>>,
    /// Whether a later step in the log states an edge to it.
    pub(super) is_followed: bool,
    /// The content that the log had for it before this import.
    old_content: Vec<NamedContent>,
    /// The digests of the content that this import gave it.
    pub(super) new_digests: Vec<Digest>,
}

/// An item of an event's content, with its name.
struct NamedContent {
    name: String,
    item: ContentRef,
}

impl LedgerEntry {
    /// The entry for an event that this import adds.
    pub(super) fn new(is_step: bool) -> Self {
        Self { is_step, ..Self::default() }
    }

    /// The latest item called `name` that the log had for it before this import.
    pub(super) fn old_content(&self, name: &str) -> Option<ContentRef> {
        self.old_content.iter().rfind(|old| old.name == name).map(|old| old.item)
    }
}

/// The imported events of one session.
#[derive(Default)]
pub(in crate::import) struct Ledger {
    /// In log order.
    pub(in crate::import) entries: Vec<LedgerEntry>,
    /// The index in `entries` for each key. An amendment's key leads to its step.
    pub(super) by_key: HashMap<String, usize>,
    /// The key of each agent's last step before this import. The main agent has the empty id.
    pub(in crate::import) last_step_of_agent: HashMap<String, String>,
    /// The latest time of any step before this import.
    pub(in crate::import) latest_time: Option<Timestamp>,
}

impl Ledger {
    /// Reads the events of `history` that have source ids.
    ///
    /// Steps that a fork dropped are left out, since the fork may hold others under the same keys.
    pub(in crate::import) fn of(history: &History) -> Result<Self> {
        let mut graph = Graph::default();
        if !history.ancestors().is_empty() {
            history.scan(|event| graph.step(event))?;
        }
        let mut ledger = Self::default();
        let mut by_hash = HashMap::default();
        history.scan(|event| {
            let seq = Seq::try_from(event.seq()).unwrap_or(Seq::MAX);
            if seq >= graph.len() || !graph.is_dropped(seq) {
                let is_inherited = event.seq() < history.own().start.next_seq;
                ledger.add(event, is_inherited, &mut by_hash);
            }
            Ok(())
        })?;
        Ok(ledger)
    }

    /// Adds an entry for `event`, or if it is an amendment, adds to the entry of its step.
    fn add(
        &mut self,
        event: Event<'_>,
        is_inherited: bool,
        by_hash: &mut HashMap<EventHash, usize>,
    ) {
        let facts = event.facts();
        let Some(ids) = facts.source_ids else { return };
        let keys: Vec<String> = ids.items().filter_map(Json::as_str).map(Into::into).collect();
        let index = if event.kind().has_subject() {
            match facts.subject.and_then(|subject| by_hash.get(&subject)) {
                Some(index) => *index,
                None => return,
            }
        } else {
            for upstream in event.deps().filter_map(|hash| by_hash.get(&hash)) {
                self.entries[*upstream].is_followed = true;
            }
            by_hash.insert(event.hash(), self.entries.len());
            self.push_entry(event, &facts, keys.first(), is_inherited)
        };
        let entry = &mut self.entries[index];
        entry.usage = facts.usage.or(entry.usage);
        let content = event.content().map(|(name, item)| NamedContent { name: name.into(), item });
        entry.old_content.extend(content);
        self.by_key.extend(keys.into_iter().map(|key| (key, index)));
    }

    /// Adds the entry for an event that is no amendment, and returns its index.
    fn push_entry(
        &mut self,
        event: Event<'_>,
        facts: &Facts<'_>,
        key: Option<&String>,
        is_inherited: bool,
    ) -> usize {
        let is_step = event.kind().is_step();
        if is_step {
            self.latest_time = self.latest_time.max(Some(event.timestamp()));
            if let Some(key) = key {
                let agent = facts.agent_id.as_deref().unwrap_or_default();
                self.last_step_of_agent.insert(agent.into(), key.clone());
            }
        }
        self.entries.push(LedgerEntry {
            hash: Some(event.hash()),
            is_step,
            is_old: true,
            is_inherited,
            ordinal: event.data().get("ordinal").and_then(Json::as_u64),
            parent_span: event.data().get_str("parent_span").map(Into::into),
            ..LedgerEntry::default()
        });
        self.entries.len() - 1
    }

    /// The entry for a key, as it is stored.
    pub(in crate::import) fn get(&self, key: &str) -> Option<&LedgerEntry> {
        self.by_key.get(key).map(|index| &self.entries[*index])
    }

    /// Each stored key with its entry, in no order.
    pub(in crate::import) fn by_key(&self) -> impl Iterator<Item = (&String, &LedgerEntry)> {
        self.by_key.iter().map(|(key, index)| (key, &self.entries[*index]))
    }
}
