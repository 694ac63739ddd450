//! The text of an event that a search looks at, and what part of the work each piece is.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Effects, Event, Json, Kind, NORMALIZED_INPUT, SCANNERS_OWN_ITEMS};
use crate::text::{decode_if_valid, decode_utf8};

/// What a piece of text is. Of the pieces of one step that match, a hit shows the first in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "SearchPart")]
pub(crate) enum Part {
    /// What a model was asked.
    Prompt,
    /// A shell command, or a script's code.
    Command,
    /// The name of a file or a folder.
    Path,
    /// The arguments of any other call.
    Input,
    /// What a model said or thought.
    Reply,
    /// What a call returned or printed.
    Output,
    /// The text of a file.
    File,
    /// Anything else, such as injected text, names, and the reason for a verdict.
    Other,
}

impl Part {
    /// Every part, in the order of their numbers.
    pub(crate) const ALL: [Self; 8] = [
        Self::Prompt,
        Self::Command,
        Self::Path,
        Self::Input,
        Self::Reply,
        Self::Output,
        Self::File,
        Self::Other,
    ];

    pub(crate) fn name(self) -> &'static str {
        ["prompt", "command", "path", "input", "reply", "output", "file", "other"][self as usize]
    }

    /// What the item `name` of `event` is.
    pub(super) fn of_item(event: Event<'_>, name: &str) -> Self {
        let runs_commands = || Effects::of(event.kind(), &event.facts()).runs_commands();
        // A numbered item is like the first: `text_2`, `file:3`.
        match name.trim_end_matches(|last: char| last.is_ascii_digit() || "_:".contains(last)) {
            "prompt" => Self::Prompt,
            "command" | "code" | "sql" => Self::Command,
            "input" if runs_commands() => Self::Command,
            "input" | "url" | "calls" => Self::Input,
            "path" | "named" | "folder" => Self::Path,
            name if name.ends_with("_path") => Self::Path,
            "text" | "thinking" if matches!(event.kind(), Kind::LlmCalled | Kind::StepAmended) => {
                Self::Reply
            }
            "output" | "full_output" | "stdout" | "stderr" | "all_stdout" | "all_stderr"
            | "error" | "message" | "response" => Self::Output,
            "before" | "after" | "file" | "source" => Self::File,
            _ => Self::Other,
        }
    }
}

/// The fields of `data` that hold only ids and labels, in which a short text would often be found by chance.
const ID_FIELDS: [&str; 11] = [
    "acts_as",
    "source_ids",
    "record_id",
    "used_steps",
    "subject",
    "same_as",
    "copied_from",
    "signature",
    "command_key",
    "family",
    "named_files",
];

/// The fields that only tie a run's events together, and would make each of them a hit.
const LINK_FIELDS_OF_RUNS: [&str; 4] = ["run_id", "stack", "via", "request_parts"];

/// Whether the item `name` of `event` holds anything that a person would search for.
///
/// The normalized input only repeats the input, and the scanner's own items are mostly digests.
pub(super) fn is_searched(event: Event<'_>, name: &str) -> bool {
    name != NORMALIZED_INPUT
        && !(SCANNERS_OWN_ITEMS.contains(&name) && event.data().get("run_id").is_some())
}

/// The paths and tables that `event` names in the log itself, a line each.
pub(super) fn paths_in_data(event: Event<'_>) -> String {
    let lists =
        ["reads", "writes", "named_files"].into_iter().filter_map(|name| event.data().get(name));
    let name = |entry: Json<'_>| {
        let name =
            entry.as_str().or_else(|| entry.get_str("path")).or_else(|| entry.get_str("table"));
        name.map(|name| format!("{name}\n"))
    };
    lists.flat_map(Json::items).filter_map(name).collect()
}

/// The other strings in the `data` of `event`, a line each.
pub(super) fn strings_in_data(event: Event<'_>) -> String {
    let mut text = String::new();
    let is_in_run = event.kind() != Kind::RunStarted && event.data().get("run_id").is_some();
    for (field, value) in event.data().members() {
        let has_strings = value.text().contains('"');
        let is_id =
            ID_FIELDS.contains(&field) || (is_in_run && LINK_FIELDS_OF_RUNS.contains(&field));
        if has_strings && !is_id && !["reads", "writes"].contains(&field) {
            write_values(field, &value.to_value(), &mut text);
        }
    }
    text
}

/// Whether the item `name` is JSON that only carries other text, as that of a call's arguments does.
///
/// Nobody typed or saw such JSON. Any other may be searched for just as it is.
pub(super) fn is_wrapped(name: &str) -> bool {
    ["input", "calls", "command", "record", "request", "request_added"].contains(&name)
}

/// The item `name` as the text that a person would search for. `None` if it is not text.
pub(super) fn text_of_item<'a>(name: &str, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    let text =
        decode_if_valid(bytes).or_else(|| (!bytes.contains(&0)).then(|| decode_utf8(bytes)))?;
    if !text.starts_with(['{', '[']) || !(is_wrapped(name) || text.contains('\\')) {
        return Some(text);
    }
    let Ok(value) = serde_json::from_str(&text) else { return Some(text) };
    let mut lines = String::new();
    write_values("", &value, &mut lines);
    if !is_wrapped(name) {
        lines += &text;
    }
    Some(lines.into())
}

/// Writes each string of `value` without its escapes, and any other value after its `name`.
fn write_values(name: &str, value: &Value, out: &mut String) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(name, value)| write_values(name, value, out))
        }
        // A list of strings is often a command, which is searched for with spaces.
        Value::Array(items) if items.iter().all(Value::is_string) => {
            *out += &items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
            out.push('\n');
        }
        Value::Array(items) => items.iter().for_each(|item| write_values(name, item, out)),
        Value::String(text) => out.extend([text, "\n"]),
        other => *out += &format!("{name}: {other}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_searched_as_it_was_typed() {
        let input = br#"{"argv":["git","push"],"command":"echo \"a\"\nls","unsafe":true}"#;
        assert_eq!(
            text_of_item("input", input).unwrap(),
            "git push\necho \"a\"\nls\nunsafe: true\n"
        );
        let output = br#"{"name": "Zo\u00eb"}"#;
        assert_eq!(text_of_item("output", output).unwrap(), "Zoë\n{\"name\": \"Zo\\u00eb\"}");
        assert_eq!(text_of_item("input", b"{ cut").unwrap(), "{ cut");
    }

    #[test]
    fn only_binary_content_is_passed_over() {
        assert_eq!(text_of_item("output", b"a\0b").unwrap(), "a\0b");
        assert_eq!(text_of_item("file:1", b"caf\xe9").unwrap(), "caf\u{fffd}");
        assert_eq!(text_of_item("file:1", b"\xff\xfeh\0i\0").unwrap(), "hi");
        assert_eq!(text_of_item("file:1", b"\x89PNG\0"), None);
    }
}
