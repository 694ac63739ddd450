//! Reads a transcript in the older form, which is text with nothing escaped:
//!
//! ```text
//! user:
//! <user_query>
//! Run the tests.
//! </user_query>
//!
//! assistant:
//! [Tool call] Shell
//!   command: cargo test
//!
//! [Tool result] Shell
//! ```

use std::path::Path;

use serde_json::{Map, Value};

use super::entry::{AssistantMessage, Body, Entry, ToolCall, ToolResult, UserMessage};
use crate::error::Result;
use crate::import::input::records::read_text;
use crate::import::input::transcript::JsonRecord;

const START_OF_PATCH: &str = "*** Begin Patch";

/// A line that starts a part of the file.
#[derive(Clone, Copy)]
enum Heading<'a> {
    User,
    Assistant,
    Call(&'a str),
    Patch(&'a str),
    Result(&'a str),
}

/// A heading, and the lines up to the next.
struct Section<'a> {
    heading: Heading<'a>,
    line: u64,
    lines: Vec<&'a str>,
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>> {
    let (text, file) = (read_text(path)?, JsonRecord::placeholder(path));
    let mut entries: Vec<Entry> = Vec::new();
    let mut sections = sections_of(&text).into_iter().peekable();
    while let Some(Section { heading, line, mut lines }) = sections.next() {
        // An empty line follows the last call of a message. Any other belongs to an argument.
        let is_call =
            |next: &Section<'_>| matches!(next.heading, Heading::Call(_) | Heading::Patch(_));
        if !sections.peek().is_some_and(is_call) {
            lines.pop_if(|last| last.is_empty());
        }
        let text = lines.join("\n");
        let body = match heading {
            Heading::User => Body::User(UserMessage::of(&text)),
            Heading::Assistant => Body::Assistant(assistant_message(text.trim())),
            Heading::Call(name) | Heading::Patch(name) => {
                let input = if matches!(heading, Heading::Patch(_)) {
                    Value::from(format!("{START_OF_PATCH}\n{}\n", text.trim_end())).to_string()
                } else {
                    arguments_of(&text)
                };
                let call = ToolCall { id: None, name: name.to_owned(), input };
                if let Some(Entry { body: Body::Assistant(message), .. }) = entries.last_mut() {
                    message.calls.push(call);
                    continue;
                }
                Body::Assistant(AssistantMessage { calls: vec![call], ..Default::default() })
            }
            Heading::Result(name) => {
                let output = Some(text.trim().to_owned()).filter(|output| !output.is_empty());
                Body::Result(ToolResult { call: name.to_owned(), output, is_error: None })
            }
        };
        entries.push(Entry { record: JsonRecord { line, ..file.clone() }, body });
    }
    Ok(entries)
}

fn sections_of(text: &str) -> Vec<Section<'_>> {
    let mut sections: Vec<Section<'_>> = Vec::new();
    let (mut is_after_blank, mut is_in_query) = (true, false);
    let mut lines = (1..).zip(text.lines()).peekable();
    while let Some((number, line)) = lines.next() {
        let is_in_prompt = sections.last().is_some_and(|it| matches!(it.heading, Heading::User));
        // A file that a call writes can have such a line too, with an indented one after it.
        let is_yaml = lines.peek().is_some_and(|(_, next)| next.starts_with("  "));
        let heading = match line.trim_end() {
            _ if is_in_query => None,
            "user:" if is_after_blank && !is_yaml => Some(Heading::User),
            "assistant:" if is_in_prompt || is_after_blank && !is_yaml => Some(Heading::Assistant),
            _ if is_in_prompt => None,
            // The input of this tool has no names, and starts on the line of its heading.
            line if line.ends_with(START_OF_PATCH) => {
                tool_after("[Tool call] ", line.trim_end_matches(START_OF_PATCH))
                    .map(Heading::Patch)
            }
            line => tool_after("[Tool call] ", line)
                .map(Heading::Call)
                .or_else(|| tool_after("[Tool result] ", line).map(Heading::Result)),
        };
        match (heading, sections.last_mut()) {
            (Some(heading), _) => sections.push(Section { heading, line: number, lines: vec![] }),
            (None, Some(section)) => section.lines.push(line),
            (None, None) => {}
        }
        is_in_query |= is_in_prompt && line.starts_with("<user_query>");
        is_in_query &= !line.contains("</user_query>");
        is_after_blank = line.trim().is_empty();
    }
    sections
}

/// The name of a tool, if `line` is only `marker` and that.
fn tool_after<'a>(marker: &str, line: &'a str) -> Option<&'a str> {
    line.strip_prefix(marker).filter(|name| is_name(name))
}

fn is_name(word: &str) -> bool {
    (1..=200).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn assistant_message(text: &str) -> AssistantMessage {
    let thought = text.strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    let (thinking, text) = thought.unwrap_or(("", text));
    let (thinking, text) = (thinking.trim().to_owned(), text.trim().to_owned());
    AssistantMessage { text, thinking, calls: Vec::new() }
}

/// The JSON of a call's arguments, each of which starts a line as `  name: value`.
fn arguments_of(text: &str) -> String {
    let mut arguments: Vec<(&str, String)> = Vec::new();
    for line in text.split('\n') {
        let named = line.strip_prefix("  ").and_then(|rest| rest.split_once(':'));
        let named = named.filter(|(name, _)| starts_argument(name, &arguments));
        match (named, arguments.last_mut()) {
            (Some((name, value)), _) => {
                arguments.push((name, value.strip_prefix(' ').unwrap_or(value).to_owned()));
            }
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => return Value::from(text.trim()).to_string(),
        }
    }
    // Only in a file's text does white space at the end matter, and elsewhere it would spoil a path.
    let members = arguments.into_iter().map(|(name, value)| {
        let is_of_file = ["contents", "old_string", "new_string"].contains(&name);
        (name.to_owned(), if is_of_file { &value } else { value.trim_end() }.into())
    });
    Value::Object(members.collect::<Map<_, _>>()).to_string()
}

/// Whether a line that looks like the argument `name` is one, and no part of the one before.
fn starts_argument(name: &str, earlier: &[(&str, String)]) -> bool {
    const MAX_ARGUMENTS: usize = 64;
    let others: &[&str] = match earlier.last().map(|(name, _)| *name) {
        Some("contents") => &["path", "file_path"],
        Some("old_string" | "new_string") => {
            &["path", "file_path", "old_string", "new_string", "replace_all"]
        }
        Some("command") => &[
            "description",
            "working_directory",
            "block_until_ms",
            "is_background",
            "timeout",
            "required_permissions",
        ],
        Some("prompt") => &["description", "subagent_type", "model", "readonly", "resume"],
        _ => &[name],
    };
    is_name(name)
        && others.contains(&name)
        && earlier.len() < MAX_ARGUMENTS
        && earlier.iter().all(|(known, _)| *known != name)
}
