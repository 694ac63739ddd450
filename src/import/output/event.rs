//! What a parser makes of a record: an event that refers to others by the source's own ids.

use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::raw::Raw;
use super::transcript::Entry;
use crate::error::Result;
use crate::event::{Digest, Drafter, Effects, Kind, Payload, SOURCE_RECORD, Timestamp};

/// A step for text that the client put before the model, which nobody typed as a prompt.
pub(super) const CONTEXT_ADDED: &str = "context_added";

#[derive(Clone)]
pub(super) struct Item {
    /// Names it among all that a session can hold, and is the same at every import.
    pub(super) key: String,
    pub(super) event: String,
    /// For an amendment, the key of its step.
    pub(super) subject: Option<String>,
    /// `None` leaves the fold to follow the agent's previous step.
    pub(super) deps: Option<Vec<String>>,
    pub(super) time: Option<Timestamp>,
    pub(super) task_id: Option<Value>,
    pub(super) data: Map<String, Value>,
    pub(super) content: Vec<(String, String)>,
    /// Content that was masked before the item was made.
    pub(super) sealed: Vec<Payload>,
    pub(super) file: Rc<Path>,
    pub(super) line: u64,
}

/// Content that may have to wait on disk for its event.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Text {
    /// As it came, and so never to be written.
    #[serde(skip)]
    Plain(String),
    /// Masked; and unless content is kept, only what identifies it.
    Sealed { kept: Option<String>, digest: Digest, size: u64, masked: bool },
}

impl Text {
    pub(super) fn seal(&mut self, drafter: &Drafter, keep: bool) -> Result<()> {
        if let Self::Plain(text) = self {
            let Payload { bytes, digest, size, masked, .. } =
                drafter.payload("text", std::mem::take(text), keep)?;
            let kept = String::from_utf8(bytes).ok().filter(|_| keep);
            *self = Self::Sealed { kept, digest, size, masked };
        }
        Ok(())
    }
}

/// The record that items are being made from.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) entry: &'a Entry,
    pub(super) time: Option<Timestamp>,
}

impl Origin<'_> {
    pub(super) fn custom(self, event: &str, key: impl Into<String>) -> Item {
        Item {
            key: key.into(),
            event: event.to_owned(),
            subject: None,
            deps: None,
            time: self.time,
            task_id: None,
            data: Map::new(),
            content: Vec::new(),
            sealed: Vec::new(),
            file: self.entry.file.clone(),
            line: self.entry.line,
        }
    }

    pub(super) fn step(self, kind: Kind, key: impl Into<String>) -> Item {
        self.custom(kind.name().unwrap_or_default(), key)
    }

    /// With an empty key, it counts as new only if it reports more tokens than its step has.
    pub(super) fn amendment(self, subject: &str, key: impl Into<String>) -> Item {
        Item { subject: Some(subject.to_owned()), ..self.step(Kind::StepAmended, key) }
    }

    pub(super) fn source_record(self, record_type: &str, key: impl Into<String>) -> Item {
        let item = self.custom(SOURCE_RECORD, key).set("record_type", record_type);
        item.content("record", Some(self.entry.json.clone()))
    }

    /// A [`Origin::source_record`] for one part of a document.
    pub(super) fn source_part(
        self,
        record_type: &str,
        key: impl Into<String>,
        part: Option<Raw<'_>>,
    ) -> Item {
        let item = self.custom(SOURCE_RECORD, key).set("record_type", record_type);
        item.content("record", part.map(|part| part.json().to_owned()))
    }
}

impl Item {
    /// Sets a field of `data`, unless the value is null or empty.
    pub(super) fn set(mut self, field: &str, value: impl Serialize) -> Self {
        let value = serde_json::to_value(value).unwrap_or_default();
        if !value.is_null() && value != "" {
            self.data.insert(field.to_owned(), value);
        }
        self
    }

    pub(super) fn content(mut self, name: &str, text: Option<String>) -> Self {
        self.content.extend(text.map(|text| (name.to_owned(), text)));
        self
    }

    pub(super) fn text(mut self, name: &str, text: &Option<Text>) -> Self {
        match text.clone() {
            Some(Text::Plain(text)) => self.content.push((name.to_owned(), text)),
            Some(Text::Sealed { kept, digest, size, masked }) => {
                let (keep, bytes) = (kept.is_some(), kept.unwrap_or_default().into_bytes());
                let name = name.to_owned();
                self.sealed.push(Payload { name, bytes, size, digest, masked, keep, id: None });
            }
            None => {}
        }
        self
    }

    pub(super) fn after(self, deps: Vec<String>) -> Self {
        Self { deps: Some(deps), ..self }
    }

    /// Records that a call came back. Where the source does not say how, no success is claimed.
    pub(super) fn returned(self, success: Option<bool>) -> Self {
        self.set("success", success).set("status", success.is_none().then_some("returned"))
    }

    /// Lists `paths` under `reads` or `writes`. Paths are content, so the list only names them.
    ///
    /// `all` is every path of the call, which gives each one name in the call and its result.
    pub(super) fn files(mut self, field: &str, paths: &[String], all: &[String]) -> Self {
        let mut list = Vec::new();
        for (index, path) in all.iter().enumerate().filter(|(_, path)| paths.contains(path)) {
            let name = numbered("path", index + 1);
            list.push(json!({ "path_in": name }));
            self.content.push((name, path.clone()));
        }
        self.set(field, Some(list).filter(|list| !list.is_empty()))
    }

    /// Sets `duration_ms` to the time since `start`, if both times are known and in order.
    pub(super) fn since(self, start: Option<Timestamp>) -> Self {
        let duration = self.time.zip(start).map(|(end, start)| end.millis() - start.millis());
        self.set("duration_ms", duration.filter(|duration| *duration >= 0))
    }

    pub(super) fn is_step(&self) -> bool {
        Kind::of(&self.event).is_step()
    }
}

/// The calls of one response may run in order, so each follows the last that could change a file.
#[derive(Default)]
pub(super) struct Siblings(Option<(String, String)>);

impl Siblings {
    pub(super) fn link(&mut self, response: &str, call: Item) -> Item {
        self.0.take_if(|(its_response, _)| its_response != response);
        let writer = self.0.as_ref().map(|(_, writer)| writer.clone());
        let tool = call.data.get("tool_name").and_then(Value::as_str).unwrap_or_default();
        if Effects::of_tool(tool).may_change_files() {
            self.0 = Some((response.to_owned(), call.key.clone()));
        }
        call.after([response.to_owned()].into_iter().chain(writer).collect())
    }
}

/// `text`, `text_2`, `text_3` and so on.
pub(super) fn numbered(name: &str, number: usize) -> String {
    if number <= 1 { name.to_owned() } else { format!("{name}_{number}") }
}

/// Counts how often each name has come up, from 1.
#[derive(Default)]
pub(super) struct Counter(foldhash::HashMap<String, usize>);

impl Counter {
    pub(super) fn next(&mut self, name: &str) -> usize {
        let count = self.0.entry(name.to_owned()).or_default();
        *count += 1;
        *count
    }
}

/// `path` as an absolute path, if it is relative and `folder` is known. The source may come from
/// any system, so this is done on text.
pub(super) fn in_folder(folder: Option<&str>, path: &str) -> String {
    let absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    match folder.filter(|_| !absolute) {
        Some(folder) => {
            format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
        }
        None => path.to_owned(),
    }
}
