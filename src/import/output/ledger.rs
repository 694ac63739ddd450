//! What a session already holds of its source, by key. It is rebuilt from the log at each import.
//!
//! A hook keeps only its recent part between calls, and a fingerprint of each older key.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::joined_runs::JoinedRuns;
use super::stated::StatedFields;
use crate::analysis::actions::needs_content_to_class;
use crate::error::Result;
use crate::event::own::{ActionsClassed, Gap, OwnData};
use crate::event::{ContentRef, Digest, Event, EventHash, Facts, Json, Kind, Timestamp, Usage};
use crate::fold::{Fold, Graph, Seq};
use crate::store::History;

/// How the key of every gap starts.
pub(in crate::import) const GAP_PREFIX: &str = "gap:";

/// An imported event, with whatever its amendments added. A long session has very many, so it is
/// kept small.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::import) struct LedgerEntry {
    /// `None` until it has been written.
    pub(super) hash: Option<EventHash>,
    pub(in crate::import) is_step: bool,
    /// The number of its [`Kind`].
    kind: u8,
    pub(super) stated: StatedFields,
    /// For a step that this import adds, its `agent_id`.
    #[serde(skip)]
    pub(super) new_agent: Option<Box<str>>,
    /// Whether the log had it before this import.
    pub(in crate::import) is_old: bool,
    /// Whether it is in the log of an ancestor of the session.
    pub(in crate::import) is_inherited: bool,
    /// Its record's position in the transcript, where the source numbers them.
    pub(super) ordinal: Option<u64>,
    usage: Option<Box<Usage>>,
    /// The id of its span's parent, where the source is a trace.
    pub(in crate::import) parent_span: Option<Box<str>>,
    /// Whether a later step in the log states an edge to it.
    pub(super) is_followed: bool,
    /// The content that the log had for it before this import.
    old_content: Box<[NamedContent]>,
    /// The digests of the content that this import gave it.
    pub(super) new_digests: Vec<Digest>,
}

/// An item of an event's content, with its name.
#[derive(Clone, Serialize, Deserialize)]
struct NamedContent {
    name: Box<str>,
    item: ContentRef,
}

impl LedgerEntry {
    /// The entry for an event that this import adds.
    pub(super) fn new(kind: Kind) -> Self {
        Self { is_step: kind.is_step(), kind: kind as u8, ..Self::default() }
    }

    pub(in crate::import) fn kind(&self) -> Kind {
        Kind::from_number(self.kind)
    }

    /// The tokens that were last reported for it.
    pub(in crate::import) fn usage(&self) -> Option<Usage> {
        self.usage.as_deref().copied()
    }

    /// Takes the `usage` that the step or an amendment reports, if it reports any.
    pub(super) fn update_usage(&mut self, usage: Option<Usage>) {
        self.usage = usage.map(Box::new).or(self.usage.take());
    }

    /// The latest item called `name` that the log had for it before this import.
    ///
    /// A message is a `prompt` or a `text` according to who wrote it, which importers have judged
    /// differently. So either name finds it.
    pub(super) fn old_content(&self, name: &str) -> Option<ContentRef> {
        let named = |name: &str| {
            self.old_content.iter().rfind(|old| *old.name == *name).map(|old| old.item)
        };
        named(name).or_else(|| match name {
            "prompt" => named("text"),
            "text" => named("prompt"),
            _ => None,
        })
    }
}

/// The imported events of one session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::import) struct Ledger {
    /// In log order.
    pub(in crate::import) entries: Vec<LedgerEntry>,
    /// The index in `entries` for each key. An amendment's key leads to its step.
    pub(super) by_key: HashMap<String, usize>,
    /// The key of each agent's last step before this import. The main agent has the empty id.
    pub(in crate::import) last_step_of_agent: HashMap<String, String>,
    /// The latest time of any step before this import.
    pub(in crate::import) latest_time: Option<Timestamp>,
    /// Whether the log had any gap before this import.
    pub(super) has_gaps: bool,
    pub(super) joined_runs: JoinedRuns,
    /// The indices in `entries` of the session's own steps whose actions have never been classed.
    #[serde(skip)]
    pub(super) unclassed: HashSet<usize>,
    /// How many events of the history it has read, and the last of them.
    end: Option<(u64, EventHash)>,
    /// The fingerprints of the keys that it has forgotten, in order.
    #[serde(skip)]
    pub(super) forgotten: Vec<u64>,
    /// Set once something that it has forgotten is needed, so that it will not do.
    #[serde(skip)]
    pub(super) is_too_short: Cell<bool>,
}

fn fingerprint(key: &str) -> u64 {
    Digest::of(key.as_bytes()).key()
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
        ledger.end = Some((history.len(), history.head()));
        Ok(ledger)
    }

    /// Reads the events that `history` has gained. False if it is not the history that was read.
    pub(super) fn catch_up(&mut self, history: &History) -> Result<bool> {
        let Some((count, last)) = self.end else { return Ok(false) };
        if history.first(count)?.is_none_or(|start| start.head() != last) {
            return Ok(false);
        }
        let hashes = self.entries.iter().map(|entry| entry.hash);
        let mut by_hash =
            hashes.zip(0..).filter_map(|(hash, index)| Some((hash?, index))).collect();
        history.scan_range(count..history.len(), |event| {
            self.add(event, false, &mut by_hash);
            Ok(())
        })?;
        self.end = Some((history.len(), history.head()));
        Ok(true)
    }

    /// Keeps only the entries that have a `needed` key. `also_forgotten` are the ids of records that
    /// the reader has let go.
    pub(super) fn forget_all_but(
        &mut self,
        is_needed: impl Fn(&str) -> bool,
        also_forgotten: &[String],
    ) {
        let needed = self.by_key.iter().filter(|(key, _)| is_needed(key));
        let needed: HashSet<usize> = needed.map(|(_, index)| *index).collect();
        let mut new_indices = HashMap::default();
        for (index, entry) in std::mem::take(&mut self.entries).into_iter().enumerate() {
            if needed.contains(&index) {
                new_indices.insert(index, self.entries.len());
                self.entries.push(entry);
            }
        }
        self.by_key.retain(|key, index| match new_indices.get(index) {
            Some(new_index) => {
                *index = *new_index;
                true
            }
            None => {
                self.forgotten.push(fingerprint(key));
                false
            }
        });
        self.forgotten.extend(also_forgotten.iter().map(|id| fingerprint(id)));
        // All but the last few are in order already, which this sort takes advantage of.
        self.forgotten.sort();
    }

    /// The index of the entry for a key, as it is stored. To ask for a forgotten key spoils the ledger.
    pub(super) fn index_of(&self, key: &str) -> Option<usize> {
        let index = self.by_key.get(key).copied();
        if index.is_none() {
            self.require_remembered(key);
        }
        index
    }

    /// Spoils the ledger if `key` is one that it has forgotten.
    pub(super) fn require_remembered(&self, key: &str) {
        if !self.forgotten.is_empty() && self.forgotten.binary_search(&fingerprint(key)).is_ok() {
            self.is_too_short.set(true);
        }
    }

    /// Adds an entry for `event`, or if it is an amendment, adds to the entry of its step.
    fn add(
        &mut self,
        event: Event<'_>,
        is_inherited: bool,
        by_hash: &mut HashMap<EventHash, usize>,
    ) {
        let facts = event.facts();
        self.joined_runs.read(event, &facts);
        let Some(ids) = facts.source_ids else { return };
        let keys: Vec<String> = ids.items().filter_map(Json::as_str).map(Into::into).collect();
        let index = if event.kind().has_subject() {
            match facts.subject.and_then(|subject| by_hash.get(&subject)) {
                Some(index) => *index,
                None => return,
            }
        } else {
            let deps = event.deps().filter(|_| event.kind().is_step());
            for upstream in deps.filter_map(|hash| by_hash.get(&hash)) {
                self.entries[*upstream].is_followed = true;
            }
            by_hash.insert(event.hash(), self.entries.len());
            self.push_entry(event, &facts, keys.first(), is_inherited)
        };
        let entry = &mut self.entries[index];
        entry.update_usage(facts.usage);
        entry.stated.read(event.data());
        if event.type_name() == ActionsClassed::TYPE {
            self.unclassed.clear();
        } else if entry.stated.has_actions() {
            self.unclassed.remove(&index);
        } else if !is_inherited && needs_content_to_class(event) {
            self.unclassed.insert(index);
        }
        let content = event.content().map(|(name, item)| NamedContent { name: name.into(), item });
        entry.old_content =
            std::mem::take(&mut entry.old_content).into_iter().chain(content).collect();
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
        self.has_gaps |= event.type_name() == Gap::TYPE;
        if event.kind().is_step() {
            self.latest_time = self.latest_time.max(Some(event.timestamp()));
            if let Some(key) = key {
                let agent = facts.agent_id.as_deref().unwrap_or_default();
                self.last_step_of_agent.insert(agent.into(), key.clone());
            }
        }
        self.entries.push(LedgerEntry {
            hash: Some(event.hash()),
            is_old: true,
            is_inherited,
            ordinal: event.data().get("ordinal").and_then(Json::as_u64),
            parent_span: event.data().get_str("parent_span").map(Into::into),
            ..LedgerEntry::new(event.kind())
        });
        self.entries.len() - 1
    }

    /// The entry for a key, as it is stored.
    pub(in crate::import) fn get(&self, key: &str) -> Option<&LedgerEntry> {
        self.index_of(key).map(|index| &self.entries[index])
    }

    /// The stored keys of its last `count` entries, and of the steps that nothing follows.
    pub(in crate::import) fn recent_or_unfollowed_keys(
        &self,
        count: usize,
    ) -> impl Iterator<Item = &String> {
        let is_wanted = move |index: usize| {
            let entry = &self.entries[index];
            index + count >= self.entries.len() || (entry.is_step && !entry.is_followed)
        };
        self.by_key.iter().filter(move |(_, index)| is_wanted(**index)).map(|(key, _)| key)
    }

    /// Each stored key with its entry, in no order.
    pub(in crate::import) fn by_key(&self) -> impl Iterator<Item = (&String, &LedgerEntry)> {
        self.by_key.iter().map(|(key, index)| (key, &self.entries[*index]))
    }
}
