//! Content as lines of text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::error::Result;
use crate::event::{ContentRef, Event, FILES_SEEN, Kind};
use crate::store::{Content, Stored};
use crate::text::{clean_except, clip, counted};

const MAX_LINES: usize = 6;
const MAX_FIELD_LINES: usize = 3;
const MAX_FIELDS: usize = 8;
const MAX_WIDTH: usize = 240;

pub(crate) fn state_name(stored: &Stored) -> &'static str {
    match stored {
        Stored::Present(_) => "present",
        Stored::NotKept => "not_kept",
        Stored::Erased => "erased",
        Stored::Missing => "missing",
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

/// Whether the item is the scanner's own, a whole value or file of which the step has a preview,
/// what a review sent or started from, or one of an agent's files.
pub(crate) fn is_bulk(event: Event<'_>, name: &str) -> bool {
    const NAMES: [&str; 7] = ["record", "restore", "draws", "head", "result", "machine", "source"];
    let is_named = NAMES.contains(&name) || name.starts_with("file:") || name.starts_with("value:");
    const OF_REVIEWS: [&str; 8] =
        ["instructions", "schema", "package", "plan", "scope", "given", "before", "after"];
    let is_of_review = event.kind() == Kind::Own
        && name.split(':').next().is_some_and(|it| OF_REVIEWS.contains(&it));
    let is_of_agents_files = (is_snapshot(event)
        && (name.starts_with("file_") || name == "folder"))
        || (name == "before" && event.data().get("source_ids").is_some());
    is_of_review || is_of_agents_files || (is_named && event.data().get("run_id").is_some())
}

/// Whether it lists files as a hook saw them.
pub(crate) fn is_snapshot(event: Event<'_>) -> bool {
    event.type_name() == FILES_SEEN || event.data().get("files_seen").is_some()
}

/// The members of a JSON object, in the order they were written.
struct Fields(Vec<(String, String)>);

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((
                name,
                serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned()),
            ));
        }
        Ok(self)
    }
}

/// A call's arguments read better one to a line than as JSON.
fn fields(name: &str, text: &str) -> Option<Vec<(String, String)>> {
    let parsed = ["input", "output"]
        .contains(&name)
        .then(|| serde_json::from_str::<Fields>(text).ok())
        .flatten();
    parsed.map(|fields| fields.0).filter(|fields| !fields.is_empty())
}

/// Cleaned lines to print, and whether anything was left out. With `full`, nothing is.
pub(crate) fn lines(name: &str, bytes: &[u8], full: bool) -> (Vec<String>, bool) {
    let text = String::from_utf8_lossy(bytes);
    let mut shown = Shown { lines: Vec::new(), cut: false, full };
    match fields(name, &text) {
        None => shown.add(&text, "", MAX_LINES),
        Some(fields) => {
            let limit = if full { fields.len() } else { MAX_FIELDS };
            for (name, value) in fields.iter().take(limit) {
                shown.add(&format!("{name}: {value}"), "  ", MAX_FIELD_LINES);
            }
            shown.left_out(fields.len().saturating_sub(limit), "", "more field");
        }
    }
    (shown.lines, shown.cut)
}

struct Shown {
    lines: Vec<String>,
    cut: bool,
    full: bool,
}

impl Shown {
    fn add(&mut self, text: &str, indent: &str, limit: usize) {
        let full = self.full;
        let lines = || text.lines().filter(|line| full || !line.trim().is_empty());
        let total = lines().count();
        // A note that one line is hidden would take as much room as the line.
        let limit = if self.full || total == limit + 1 { total } else { limit };
        for (index, line) in lines().take(limit).enumerate() {
            let end = line.char_indices().nth(MAX_WIDTH).filter(|_| !self.full).map(|(end, _)| end);
            let kept =
                clean_except(&line[..end.unwrap_or(line.len())], &['\t']).replace('\t', "    ");
            self.cut |= end.is_some();
            self.lines.push(format!(
                "{}{kept}{}",
                if index == 0 { "" } else { indent },
                end.map_or("", |_| "…")
            ));
        }
        self.left_out(total.saturating_sub(limit), indent, "more line");
    }

    fn left_out(&mut self, count: usize, indent: &str, noun: &str) {
        if count > 0 {
            self.cut = true;
            self.lines.push(format!("{indent}… {}", counted(count, noun)));
        }
    }
}

/// What an event was about, from the first telling item of its content that the store kept.
pub(crate) fn about(event: Event<'_>, content: &mut Content) -> Result<Option<String>> {
    let names: &[&str] = match event.facts().glue {
        true => &["code"],
        false => &["path", "prompt", "input", "text", "thinking", "message"],
    };
    for (name, item) in names.iter().filter_map(|name| Some((*name, event.content_named(name)?))) {
        if let Stored::Present(bytes) = content.read(&item)? {
            let gist = gist(name, &bytes);
            // The end of a path says more than its start.
            let tail = gist.char_indices().rev().nth(69).filter(|_| name == "path");
            return Ok(Some(tail.map_or_else(
                || clip(&gist, 70),
                |(start, _)| format!("…{}", clip(&gist[start..], 70)),
            )));
        }
    }
    Ok(None)
}

/// The few words that best say what an item is about. They are not yet cleaned.
pub(crate) fn gist(name: &str, bytes: &[u8]) -> String {
    const TELLING: [&str; 6] = ["command", "cmd", "description", "pattern", "url", "query"];
    let text = String::from_utf8_lossy(bytes);
    let fields = fields(name, &text).unwrap_or_default();
    let telling = TELLING.iter().find_map(|wanted| fields.iter().find(|(name, _)| name == wanted));
    let text = telling.or(fields.first()).map_or(&*text, |(_, value)| value);
    let words = serde_json::from_str::<Vec<String>>(text).map(|words| words.join(" "));
    words.as_deref().unwrap_or(text).split_whitespace().take(40).collect::<Vec<_>>().join(" ")
}
