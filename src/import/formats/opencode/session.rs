//! A session as OpenCode keeps it, whichever form it was read from.

use std::collections::BTreeSet;

use crate::event::{Digest, Timestamp};
use crate::import::formats::common::counter::Counter;
use crate::import::formats::common::texts::as_paragraphs;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// A conversation. That of a subagent is a child of the one that started it.
#[derive(Clone, Default)]
pub(super) struct Session {
    pub(super) id: String,
    pub(super) parent: Option<String>,
    pub(super) title: Option<String>,
    pub(super) folder: Option<String>,
    pub(super) version: Option<String>,
    pub(super) created: Option<Timestamp>,
    pub(super) messages: Vec<Message>,
    /// Whether its form has only parts, and does not say when a message began or ended.
    pub(super) is_partial: bool,
}

/// What a user said, or one answer to it.
#[derive(Clone)]
pub(super) struct Message {
    pub(super) id: String,
    pub(super) created: Option<Timestamp>,
    pub(super) info: JsonRecord,
    pub(super) parts: Vec<JsonRecord>,
}

impl Session {
    /// The session that `info` describes, without its messages.
    pub(super) fn described_by(info: &RawObject<'_>) -> Option<Self> {
        Some(Self {
            id: info.name("id")?,
            parent: info.name("parentID"),
            title: info.string("title"),
            folder: info.string("directory").or(info.object("location").string("directory")),
            version: info.name("version"),
            created: time_in(info, "created"),
            ..Self::default()
        })
    }

    /// A value that is greater for a later state of the session.
    pub(super) fn progress(&self) -> impl Ord + use<> {
        let last = self.messages.last();
        let size = |last: &Message| last.parts.iter().map(|part| part.json.len()).sum::<usize>();
        (last.map(|last| (last.created, last.completed(), size(last))), self.messages.len())
    }

    /// Leaves out each message that repeats another, and numbers any other whose id has been used.
    pub(super) fn make_ids_unique(&mut self) {
        let (mut seen, mut uses) = (BTreeSet::new(), Counter::default());
        self.messages.retain(|message| seen.insert((message.id.clone(), message.created)));
        for message in &mut self.messages {
            message.id = uses.unique(&message.id);
        }
    }

    /// The latest time at which any of its messages began or ended.
    pub(super) fn end(&self) -> Option<Timestamp> {
        self.messages.iter().filter_map(Message::latest_time).max()
    }

    /// Whether a fork copied a message that was `created` at this time. A copy keeps its time.
    pub(super) fn has_copied(&self, created: Option<Timestamp>) -> bool {
        created.is_some() && created < self.created
    }
}

impl Message {
    /// A message with no parts yet. Its id is hashed unless it is fit to be part of a key.
    pub(super) fn new(id: &str, info: JsonRecord) -> Self {
        Self { id: plain_id(id), created: time_in(&info.fields(), "created"), info, parts: vec![] }
    }

    pub(super) fn role(&self) -> String {
        self.info.fields().name("role").unwrap_or_default()
    }

    pub(super) fn completed(&self) -> Option<Timestamp> {
        time_in(&self.info.fields(), "completed")
    }

    /// When it was completed, or else begun.
    pub(super) fn latest_time(&self) -> Option<Timestamp> {
        self.completed().max(self.created)
    }

    /// What a person typed, or the task that a subagent was given.
    pub(super) fn typed_text(&self) -> Option<String> {
        if self.role() != "user" {
            return None;
        }
        let typed = self.parts.iter().map(JsonRecord::fields).filter_map(|part| {
            match part.kind().as_str() {
                "text" if !part.is_true("synthetic") && !part.is_true("ignored") => {
                    part.string("text")
                }
                "subtask" => part.string("prompt"),
                _ => None,
            }
        });
        as_paragraphs(typed)
    }
}

/// `id`, or its hash if it is empty, long, or has more than letters, digits, dashes and underscores.
pub(super) fn plain_id(id: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if (1..=64).contains(&id.len()) && id.bytes().all(is_plain) {
        id.to_owned()
    } else {
        Digest::of(id.as_bytes()).to_string()[..24].to_owned()
    }
}

/// The time called `name` in the member `time` of `object`.
pub(super) fn time_in(object: &RawObject<'_>, name: &str) -> Option<Timestamp> {
    time_at(&object.object("time"), name)
}

/// The time in the member `name`, which counts milliseconds.
pub(super) fn time_at(object: &RawObject<'_>, name: &str) -> Option<Timestamp> {
    Timestamp::from_millis(object.integer(name).filter(|millis| *millis > 0)?)
}

/// The JSON of an object, from the JSON of those of its `members` that have a value.
pub(super) fn object_of(members: &[(&str, Option<&str>)]) -> String {
    let members =
        members.iter().filter_map(|(name, json)| Some(format!("\"{name}\":{}", (*json)?)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

/// The JSON of the member `name`.
pub(super) fn json_of<'a>(object: &RawObject<'a>, name: &str) -> Option<&'a str> {
    object.get(name).map(|value| value.json())
}
