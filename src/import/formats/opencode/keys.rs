//! Gives each message a key, with which the keys of all its steps start.
//!
//! A message's id is the same in every form, but a fork gives its copy a new one. Its role and time
//! are the same in a copy, but `opencode run` does not print them, and unrelated messages can share
//! them. So a key is `ID.STAMP`, with no id for a copy and no stamp where none is known, and a message
//! takes over the key under which the log already has it.

use foldhash::{HashMap, HashSet};

use super::session::Session;
use crate::import::formats::common::counter::Counter;
use crate::import::output::ledger::Ledger;

/// The keys of the messages in a log.
#[derive(Default)]
pub(super) struct MessageKeys {
    by_id: HashMap<String, String>,
    by_stamp: HashMap<String, String>,
    /// The ids of the subagents that no call is known to have started.
    agents_without_call: HashSet<String>,
}

impl MessageKeys {
    pub(super) fn of(ledger: &Ledger) -> Self {
        let mut keys = Self::default();
        for (key, _) in ledger.by_key() {
            keys.agents_without_call.extend(key.strip_prefix("agent:").map(str::to_owned));
            let key = key.trim_start_matches("call:").split(':').next().unwrap_or_default();
            let (id, stamp) = key.split_once('.').unwrap_or((key, ""));
            for (index, name) in [(&mut keys.by_id, id), (&mut keys.by_stamp, stamp)] {
                // The choice between two must not depend on the order of a hash table.
                let known = index.entry(name.to_owned()).or_insert_with(|| key.to_owned());
                *known = key.min(known.as_str()).to_owned();
            }
        }
        keys
    }

    /// Whether the log has this message of the subagent `child`, as work that a call gave it.
    pub(super) fn has_under_call(&self, child: &str, message: &str) -> bool {
        self.by_id.contains_key(message) && !self.agents_without_call.contains(child)
    }

    /// The key of each message of a main `session`. A subagent's are never copied, so their ids serve.
    pub(super) fn of_messages(&self, session: &Session) -> Vec<String> {
        let mut stamps = Counter::default();
        let keys = session.messages.iter().map(|message| {
            let known = self.by_id.get(&message.id).cloned();
            let Some(created) = message.created else {
                return known.unwrap_or_else(|| message.id.clone());
            };
            let letter = if message.role() == "assistant" { 'a' } else { 'u' };
            let stamp = format!("{letter}{}", created.millis());
            let stamp = match stamps.next(&stamp) {
                1 => stamp,
                number => format!("{stamp}-{number}"),
            };
            let is_copy = session.has_copied(message.created);
            let copied = self.by_stamp.get(&stamp).filter(|key| is_copy || key.starts_with('.'));
            let id = if is_copy { "" } else { &message.id };
            known.or(copied.cloned()).unwrap_or_else(|| format!("{id}.{stamp}"))
        });
        keys.collect()
    }
}
