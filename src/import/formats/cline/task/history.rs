//! Parses the messages that the model saw and wrote, with its calls as blocks or as XML in its text.

use super::results::Part;
use super::tools::{ToolUse, is_tool};
use crate::event::Usage;
use crate::import::formats::cline::usage_in;
use crate::import::formats::common::anthropic::blocks_of;
use crate::import::input::json::{RawJson, RawObject};

/// What a model said in answer to one request.
#[derive(Clone, Default)]
pub(super) struct Reply {
    pub(super) texts: Vec<String>,
    pub(super) thoughts: Vec<String>,
    pub(super) calls: Vec<ToolUse>,
    /// The call at the end of its text whose element is not closed. Cline runs that too, unless the
    /// reply was cut off.
    pub(super) unclosed_call: Option<ToolUse>,
}

impl Reply {
    pub(super) fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.thoughts.is_empty() && self.calls.is_empty()
    }

    /// What the assistant's `message` holds.
    pub(super) fn of(message: &RawObject<'_>) -> Self {
        let mut reply = Self::default();
        for block in blocks_of(message) {
            let fields = block.object();
            match fields.kind().as_str() {
                "thinking" => reply.thoughts.extend(fields.string("thinking")),
                "redacted_thinking" => {}
                "tool_use" => reply.calls.push(ToolUse {
                    name: fields.name("name").unwrap_or_default(),
                    input: fields.get("input").map_or("{}", RawJson::json).to_owned(),
                    id: fields.name("id"),
                    ..ToolUse::default()
                }),
                "text" => reply.add_text(&fields.string("text").unwrap_or_default()),
                _ => reply.add_text(&block.text()),
            }
        }
        reply
    }

    /// Adds the complete calls that `text` has as XML, and the text around them.
    fn add_text(&mut self, mut text: &str) {
        while let Some((before, name, rest)) = next_element(text, is_tool) {
            let Some((body, after)) = rest.split_once(&format!("</{name}>")) else {
                self.unclosed_call = Some(ToolUse::new(name, arguments_in(rest)));
                break;
            };
            self.add_prose(before);
            self.calls.push(ToolUse::new(name, arguments_in(body)));
            text = after;
        }
        self.add_prose(text);
    }

    fn add_prose(&mut self, text: &str) {
        // Cline puts these in place of a reply, or of its end.
        let mut text =
            text.rsplit_once("[Response interrupted by ").map_or(text, |(text, _)| text).trim();
        if let Some((thought, rest)) =
            text.strip_prefix("<thinking>").and_then(|it| it.split_once("</thinking>"))
        {
            self.thoughts.push(thought.trim().to_owned());
            text = rest.trim();
        }
        if !text.is_empty() && text != "Failure: I did not provide a response." {
            self.texts.push(text.to_owned());
        }
    }
}

/// The text before the first opening tag whose name `is_wanted`, that name, and the text after it.
fn next_element(text: &str, is_wanted: fn(&str) -> bool) -> Option<(&str, &str, &str)> {
    text.match_indices('<').find_map(|(start, _)| {
        let rest = &text[start + 1..];
        let length = rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_')?;
        let (name, rest) = rest.split_at(length);
        Some((&text[..start], name, rest.strip_prefix('>').filter(|_| is_wanted(name))?))
    })
}

fn arguments_in(mut body: &str) -> Vec<(&str, String)> {
    let mut arguments = Vec::new();
    while let Some((_, name, rest)) = next_element(body, |name| !name.is_empty()) {
        let closing = format!("</{name}>");
        // A file can itself hold the tag that closes it.
        let split =
            if name == "content" { rest.rsplit_once(&closing) } else { rest.split_once(&closing) };
        let Some((value, after)) = split else { break };
        arguments.push((name, value.trim().to_owned()));
        body = after;
    }
    arguments
}

/// The parts of the user's `message`.
pub(super) fn parts_of(message: &RawObject<'_>) -> Vec<Part> {
    let part = |block: RawJson<'_>| {
        let fields = block.object();
        let text = match fields.kind().as_str() {
            "tool_result" => fields.text("content").unwrap_or_default(),
            "text" => fields.string("text")?,
            "image" => "[Image]".to_owned(),
            _ => block.text(),
        };
        Some(Part { text, call: fields.name("tool_use_id"), is_error: fields.is_true("is_error") })
    };
    blocks_of(message).into_iter().filter_map(part).collect()
}

/// The tokens on the assistant's `message`, where later versions put them as well.
pub(super) fn usage_of(message: &RawObject<'_>, input_includes_cache: bool) -> Option<Usage> {
    let names = ["prompt", "completion", "cached", "cacheWrites"];
    let usage = usage_in(&message.object("metrics").object("tokens"), names, input_includes_cache)?;
    // Reads and writes of the cache are in one figure.
    Some(Usage { estimated: usage.cache_read > Some(0), ..usage })
}
