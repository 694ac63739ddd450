//! Stored content as a few lines of text, or as a few words.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::event::own::{FilesSeen, OwnData};
use crate::event::{ContentRef, Event, Kind, NORMALIZED_INPUT};
use crate::session::RequestBody;
use crate::store::{Content, StoredItem};
use crate::text::{clean_except, clip, counted, decode_utf8};

const MAX_LINES: usize = 6;
const MAX_FIELD_LINES: usize = 3;
const MAX_FIELDS: usize = 8;
const MAX_WIDTH: usize = 240;

/// The name in JSON of whether an item is stored.
pub(crate) fn state_name(stored: &StoredItem) -> &'static str {
    match stored {
        StoredItem::Present(_) => "present",
        StoredItem::NotKept => "not_kept",
        StoredItem::Erased => "erased",
        StoredItem::Missing => "missing",
    }
}

/// An event's content in the order of cause and effect, which is not that of the names.
pub(crate) fn in_reading_order(event: Event<'_>) -> Vec<(Cow<'_, str>, ContentRef)> {
    const FIRST: [&str; 8] =
        ["prompt", "thinking", "code", "url", "request", "text", "input", "path"];
    let mut items: Vec<_> = event.content().collect();
    let rank =
        |name: &str| FIRST.iter().position(|first| name.starts_with(first)).unwrap_or(FIRST.len());
    items.sort_by_key(|(name, _)| rank(name));
    items
}

/// Whether the item `name` is too large or too internal for a timeline to show.
///
/// Such are the scanner's own items, a whole value or file of which the step has a preview, what a
/// review sent or started from, an agent's files, and the raw form of a model call.
pub(crate) fn is_bulk(event: Event<'_>, name: &str) -> bool {
    const NAMES: [&str; 9] = [
        "record", "restore", "identity", "outcome", "draws", "head", "result", "machine", "source",
    ];
    let is_named = NAMES.contains(&name)
        || ["file:", "value:", "path:"].iter().any(|prefix| name.starts_with(prefix));
    const REVIEW_ITEMS: [&str; 8] =
        ["instructions", "schema", "package", "plan", "scope", "given", "before", "after"];
    let is_of_review = event.kind() == Kind::Own
        && name.split(':').next().is_some_and(|prefix| REVIEW_ITEMS.contains(&prefix));
    let is_of_agents_files = ((name.starts_with("file_") || name == "folder")
        && is_snapshot(event))
        || ((["before", NORMALIZED_INPUT].contains(&name) || name.starts_with("named"))
            && event.data().get("source_ids").is_some());
    let is_bulk_of_run =
        (is_named || is_model_traffic(event, name)) && event.data().get("run_id").is_some();
    is_of_review || is_of_agents_files || is_bulk_of_run
}

/// Whether the item `name` is what went to a model or came back, when what was said has been read.
fn is_model_traffic(event: Event<'_>, name: &str) -> bool {
    ["url", "request", RequestBody::ADDED, "response", "calls"].contains(&name)
        && event.data().get("model").is_some()
        && (name != "response" || event.facts().success == Some(true))
        && ["text", "calls"].iter().any(|said| event.content_named(said).is_some())
}

/// Whether it lists files as a hook saw them.
pub(crate) fn is_snapshot(event: Event<'_>) -> bool {
    event.type_name() == FilesSeen::TYPE || event.data().get("files_seen").is_some()
}

/// A member of a JSON object.
struct Field {
    name: String,
    /// A string's own text, or any other value's JSON.
    text: String,
}

/// The members of a JSON object, in the order they were written.
struct ObjectFields(Vec<Field>);

impl<'de> Deserialize<'de> for ObjectFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectFields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for ObjectFields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            let text = serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
            self.0.push(Field { name, text });
        }
        Ok(self)
    }
}

/// The fields of a call's `input` or `output`, if that is a JSON object with any. They read better
/// one to a line than as JSON.
fn call_fields(name: &str, text: &str) -> Option<Vec<Field>> {
    if !["input", "output"].contains(&name) {
        return None;
    }
    let ObjectFields(fields) = serde_json::from_str(text).ok()?;
    (!fields.is_empty()).then_some(fields)
}

/// The item `name` as lines that are safe to print, and whether anything was left out. With `full`,
/// nothing is.
pub(crate) fn lines(name: &str, bytes: &[u8], full: bool) -> (Vec<String>, bool) {
    let text = decode_utf8(bytes);
    let mut preview = PreviewLines { lines: Vec::new(), is_cut: false, full };
    match call_fields(name, &text) {
        None => preview.add(&text, "", MAX_LINES),
        Some(fields) => {
            let limit = if full { fields.len() } else { MAX_FIELDS };
            for Field { name, text } in fields.iter().take(limit) {
                preview.add(&format!("{name}: {text}"), "  ", MAX_FIELD_LINES);
            }
            preview.note_omitted(fields.len().saturating_sub(limit), "", "more field");
        }
    }
    (preview.lines, preview.is_cut)
}

/// The lines of a preview, while it is being made.
struct PreviewLines {
    lines: Vec<String>,
    /// Whether anything has been left out.
    is_cut: bool,
    /// Whether to leave nothing out.
    full: bool,
}

impl PreviewLines {
    /// Adds up to `limit` lines of `text`, all but the first after `indent`.
    fn add(&mut self, text: &str, indent: &str, limit: usize) {
        let full = self.full;
        let lines = || text.lines().filter(|line| full || !line.trim_end().is_empty());
        let total = lines().count();
        // A note that one line is hidden would take as much room as the line.
        let limit = if self.full || total == limit + 1 { total } else { limit };
        for (index, line) in lines().take(limit).enumerate() {
            let may_be_too_wide = !self.full && line.len() > MAX_WIDTH;
            let end = may_be_too_wide.then(|| line.char_indices().nth(MAX_WIDTH)).flatten();
            let end = end.map(|(end, _)| end);
            let kept =
                clean_except(&line[..end.unwrap_or(line.len())], &['\t']).replace('\t', "    ");
            self.is_cut |= end.is_some();
            let indent = if index == 0 { "" } else { indent };
            self.lines.push([indent, &kept, end.map_or("", |_| "…")].concat());
        }
        self.note_omitted(total.saturating_sub(limit), indent, "more line");
    }

    /// Adds a line that says how many lines or fields were left out, if any were.
    fn note_omitted(&mut self, count: usize, indent: &str, noun: &str) {
        if count > 0 {
            self.is_cut = true;
            self.lines.push(format!("{indent}… {}", counted(count, noun)));
        }
    }
}

/// What an event was about, in a few words: from its path, prompt, input or the like, whichever the
/// store kept first.
pub(crate) fn about(event: Event<'_>, content: &mut Content) -> Result<Option<String>> {
    about_up_to(event, content, 70)
}

/// Like [`about`], in about `width` characters.
pub(crate) fn about_up_to(
    event: Event<'_>,
    content: &mut Content,
    width: usize,
) -> Result<Option<String>> {
    let names: &[&str] = match event.is_statement_or_cell() {
        true => &["code", "command"],
        false if event.data().get("is_process").is_some() => &["command"],
        false => &["path", "prompt", "input", "text", "thinking", "message"],
    };
    for (name, item) in names.iter().filter_map(|name| Some((*name, event.content_named(name)?))) {
        if let StoredItem::Present(bytes) = content.read(&item)? {
            let mut gist = gist(name, &bytes);
            if name == "command" && gist.starts_with('/') {
                // The folder of a program would leave no room for its arguments.
                let program = gist.split(' ').next().unwrap_or_default();
                gist.drain(..=program.rfind('/').unwrap_or_default());
            }
            // The end of a path says more than its start.
            let tail = gist.char_indices().rev().nth(width - 1).filter(|_| name == "path");
            return Ok(Some(tail.map_or_else(
                || clip(&gist, width),
                |(start, _)| format!("…{}", clip(&gist[start..], width)),
            )));
        }
    }
    Ok(None)
}

/// The few words that best say what an item is about. They are not yet cleaned.
pub(crate) fn gist(name: &str, bytes: &[u8]) -> String {
    const KEY_ARGUMENTS: [&str; 6] = ["command", "cmd", "description", "pattern", "url", "query"];
    let text = decode_utf8(bytes);
    let fields = call_fields(name, &text).unwrap_or_default();
    let key_argument =
        KEY_ARGUMENTS.iter().find_map(|wanted| fields.iter().find(|field| field.name == *wanted));
    let text = key_argument.or(fields.first()).map_or(&*text, |field| &field.text);
    let words = serde_json::from_str::<Vec<String>>(text).map(|words| words.join(" "));
    words.as_deref().unwrap_or(text).split_whitespace().take(40).collect::<Vec<_>>().join(" ")
}
