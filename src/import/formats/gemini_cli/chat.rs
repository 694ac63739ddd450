//! Reads a chat as all that happened in it, in order, with each message once.
//!
//! The client's own list of messages is what the model is to see next. Messages leave it at a rewind
//! or a compression, and some come back under new ids. Here nothing leaves, and copies are marked.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::files;
use super::messages::{Message, Role};
use super::tools::awaits_details;
use crate::error::Result;
use crate::import::file::TranscriptFile;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;
use crate::import::report::ImportReport;

/// One thing that a chat records.
pub(super) enum Entry {
    Message(Message),
    /// The message with the id `target`, and all after it, left the list.
    Rewind {
        record: JsonRecord,
        target: String,
    },
    /// A record that is no message.
    Other {
        record: JsonRecord,
        record_type: String,
        is_known: bool,
    },
}

/// The chat of one agent, which may be in several files.
#[derive(Default)]
pub(super) struct Chat {
    pub(super) entries: Vec<Entry>,
    /// The SHA-256 of the project's path.
    pub(super) project_hash: Option<String>,
    /// The position in `entries` of each message.
    positions: HashMap<String, usize>,
    /// The positions of the messages that are in the client's list.
    listed: BTreeSet<usize>,
    /// How many of those a model wrote.
    listed_responses: usize,
    /// How many entries there were when the list was last replaced.
    settled: usize,
    /// How many entries there were when the client reopened the chat, if only messages have followed.
    reopened_at: Option<usize>,
}

impl Chat {
    /// Adds what `file` has, and the chat lacks.
    pub(super) fn read(&mut self, file: &TranscriptFile, report: &mut ImportReport) -> Result<()> {
        files::open(file)?.read_each(report, |record| self.add_record(record))?;
        // A compression writes its copies first, and then the order that shows them to be copies.
        if let Some(count) = self.reopened_at.take().or_else(|| self.start_of_burst()) {
            let is_possible_copy =
                |entry: &Entry| matches!(entry, Entry::Message(it) if it.may_be_copy());
            if self.entries[count..].iter().all(is_possible_copy) {
                self.entries.truncate(count);
                self.positions.retain(|_, position| *position < count);
                self.listed.retain(|position| *position < count);
            }
        }
        Ok(())
    }

    /// Leaves out the last message's calls, from the first that [awaits details](awaits_details).
    ///
    /// This is for a client at work. What a step in the log says that it did cannot be changed.
    pub(super) fn keep_back_open_calls(&mut self) {
        if let Some(Entry::Message(last)) =
            self.entries.iter_mut().rfind(|it| matches!(it, Entry::Message(_)))
            && let Some(first) = last.calls.iter().position(|call| awaits_details(&call.fields()))
        {
            last.calls.truncate(first);
        }
    }

    /// Where the last entries begin, if they are the session's context again and what was written with
    /// it. Some versions start their copies so, and do not reopen the chat first.
    fn start_of_burst(&self) -> Option<usize> {
        const MAX_MILLIS: i64 = 1000;
        let messages = self.entries.iter().enumerate().skip(self.settled).rev();
        let mut messages = messages.map_while(|(position, entry)| match entry {
            Entry::Message(it) if it.may_be_copy() => Some((position, it, it.time?.millis())),
            _ => None,
        });
        let (.., end) = messages.clone().next()?;
        let (position, _, start) = messages.find(|(_, it, _)| it.is_session_context())?;
        (self.listed_responses > 0 && end - start <= MAX_MILLIS).then_some(position)
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &Message> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Message(message) => Some(message),
            _ => None,
        })
    }

    fn add_record(&mut self, record: &JsonRecord) {
        let fields = record.fields();
        if fields.name("id").is_some() {
            self.add_message(record.clone());
            return;
        }
        self.reopened_at = None;
        if let Some(target) = fields.name("$rewindTo") {
            let first = self.positions.get(&target).copied().unwrap_or(self.entries.len());
            self.unlist(self.listed.range(first..).copied().collect());
            self.entries.push(Entry::Rewind { record: record.clone(), target });
        } else if fields.has("$patch") {
            // Its other parts only shorten, reorder or respell what the chat already has.
            let ids = fields.object("$patch").items("removeIds").into_iter();
            let removed = ids.filter_map(|id| self.positions.get(&id.as_string()?).copied());
            self.end_replacement(removed.collect());
        } else if fields.has("$set") {
            self.set(record, &fields.object("$set"));
        } else if fields.has("sessionId") {
            self.project_hash = self.project_hash.take().or(fields.name("projectHash"));
            for message in fields.items("messages") {
                self.add_message(record.with_json(message.json()));
            }
        } else {
            let order = fields.members().map(|(name, _)| name).find(|name| {
                let word = name.strip_prefix('$').filter(|word| word.len() < 40);
                word.is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()))
            });
            let record_type = order.or(fields.name("type")).unwrap_or("untyped".to_owned());
            self.entries.push(Entry::Other {
                record: record.clone(),
                record_type,
                is_known: false,
            });
        }
    }

    /// Adds a message, or merges a later state of one. Returns its position.
    fn add_message(&mut self, record: JsonRecord) -> Option<usize> {
        let Some(id) = record.fields().name("id") else {
            let record_type = "message_without_id".to_owned();
            self.entries.push(Entry::Other { record, record_type, is_known: false });
            return None;
        };
        if let Some(&position) = self.positions.get(&id) {
            if let Some(Entry::Message(message)) = self.entries.get_mut(position) {
                message.merge(record);
            }
            return Some(position);
        }
        let (message, position) = (Message::new(id.clone(), record), self.entries.len());
        self.listed_responses += usize::from(message.role == Role::Model);
        self.listed.insert(position);
        self.positions.insert(id, position);
        self.entries.push(Entry::Message(message));
        Some(position)
    }

    /// Applies `$set`, which changes fields of the chat's head.
    fn set(&mut self, record: &JsonRecord, changes: &RawObject<'_>) {
        const WITHOUT_NEWS: [&str; 3] = ["lastUpdated", "sessionId", "messages"];
        if changes.has("messages") {
            self.replace_list(record, changes.items("messages"));
        } else if changes.members().any(|(name, _)| !WITHOUT_NEWS.contains(&name.as_str())) {
            let record_type = "$set".to_owned();
            self.entries.push(Entry::Other { record: record.clone(), record_type, is_known: true });
        } else if changes.has("sessionId") {
            self.reopened_at = Some(self.entries.len());
        }
    }

    fn replace_list(&mut self, record: &JsonRecord, messages: Vec<RawJson<'_>>) {
        let first_new = self.entries.len();
        let added =
            messages.into_iter().filter_map(|it| self.add_message(record.with_json(it.json())));
        let kept: HashSet<_> = added.collect();
        // What a person types has a line of its own, unless the list brings a whole conversation.
        if !(first_new..self.entries.len()).any(|position| self.is_response(position)) {
            for entry in &mut self.entries[first_new..] {
                if let Entry::Message(message) = entry {
                    message.is_injected = true;
                }
            }
        }
        self.end_replacement(self.listed.iter().copied().filter(|it| !kept.contains(it)).collect());
    }

    /// Takes the `removed` messages off the list, and marks the copies that have taken their place.
    ///
    /// Copies are the last messages to be added. They replace every response, and stand for responses
    /// with messages that name no model.
    fn end_replacement(&mut self, removed: Vec<usize>) {
        let has_removed = !removed.is_empty();
        self.unlist(removed);
        let settled = std::mem::replace(&mut self.settled, self.entries.len());
        if !has_removed || self.listed_responses > 0 {
            return;
        }
        let latest = self.entries.iter_mut().enumerate().skip(settled).rev();
        let copies = latest.map_while(|(position, entry)| match entry {
            Entry::Message(it) if it.may_be_copy() && self.listed.contains(&position) => Some(it),
            _ => None,
        });
        let mut copies: Vec<_> = copies.collect();
        if copies.iter().any(|message| message.role == Role::InPlaceOfModel) {
            copies.retain(|message| !message.is_session_context());
            copies.into_iter().for_each(|message| message.is_copy = true);
        }
    }

    fn unlist(&mut self, positions: Vec<usize>) {
        for position in positions {
            if self.listed.remove(&position) && self.is_response(position) {
                self.listed_responses = self.listed_responses.saturating_sub(1);
            }
        }
    }

    fn is_response(&self, position: usize) -> bool {
        matches!(self.entries.get(position), Some(Entry::Message(it)) if it.role == Role::Model)
    }
}
