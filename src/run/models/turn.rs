//! One turn of a conversation, without what differs from one vendor's format to another's.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Digest;

/// Whose turn it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::run) enum Role {
    System,
    User,
    Model,
    /// It holds the results of tools, whichever role the format gives it.
    Tool,
}

/// An entry of a request's list of messages.
pub(in crate::run) struct Turn {
    pub(in crate::run) role: Role,
    /// A model's reasoning is left out, since programs differ in whether they send it back.
    pub(super) parts: Vec<Part>,
    /// For each part, a digest of who said it and what it says, which no id is a part of.
    pub(super) digests: Vec<Digest>,
}

/// One thing that a turn says.
pub(super) enum Part {
    Text(String),
    Call(ToolCall),
    Result(ToolResult),
    /// An image, a file or the like, as JSON.
    Other(String),
}

/// A model's request to use a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::run) struct ToolCall {
    /// Empty in a format that has none.
    pub(in crate::run) id: String,
    pub(in crate::run) name: String,
    pub(in crate::run) arguments: Value,
}

/// What a program told a model that a tool gave.
#[derive(Clone)]
pub(in crate::run) struct ToolResult {
    /// The id of its call. In a format that has none, it is known by `name`.
    pub(in crate::run) id: String,
    pub(super) name: String,
    pub(in crate::run) text: String,
    pub(in crate::run) is_error: bool,
    /// The whole message or block, as it was sent.
    pub(in crate::run) sent: Value,
}

impl Turn {
    /// A turn with the role that a format calls `role`.
    pub(super) fn new(role: &Value, parts: Vec<Part>) -> Self {
        let role = match role.as_str() {
            _ if parts.iter().any(|part| matches!(part, Part::Result(_))) => Role::Tool,
            Some("system" | "developer") => Role::System,
            Some("assistant" | "model") => Role::Model,
            _ => Role::User,
        };
        Self::of(role, parts)
    }

    pub(super) fn of(role: Role, parts: Vec<Part>) -> Self {
        let said = |part: &Part| match part {
            Part::Result(result) => format!("result {}", result.text),
            Part::Call(call) => format!("call {} {}", call.name, call.arguments),
            Part::Text(text) | Part::Other(text) => format!("{role:?} {}", text.trim()),
        };
        let digests = parts.iter().map(|part| Digest::of(said(part).as_bytes())).collect();
        Self { role, parts, digests }
    }

    pub(in crate::run) fn texts(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub(in crate::run) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(in crate::run) fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(result) => Some(result),
            _ => None,
        })
    }
}

impl Part {
    /// Reads `content`, which is a string or a list of blocks.
    ///
    /// `special` reads the blocks that are a format's own, and gives `None` for the others.
    pub(super) fn all_in(content: &Value, special: fn(&Value) -> Option<Self>) -> Vec<Self> {
        let plain = |block: &Value| match block.as_str().or(block["text"].as_str()) {
            Some(text) => (!text.is_empty()).then(|| Self::Text(text.to_owned())),
            None if block.is_null() => None,
            None => Some(Self::Other(without_cache_marker(block).to_string())),
        };
        let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
        let spoken = blocks.iter().filter(|block| !is_reasoning(block));
        spoken.filter_map(|block| special(block).or_else(|| plain(block))).collect()
    }

    /// A call. `arguments` may be JSON inside a string.
    pub(super) fn call(id: &Value, name: &Value, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::String(text) if text.trim().is_empty() => Value::Object(<_>::default()),
            Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| arguments.clone()),
            Value::Null => Value::Object(<_>::default()),
            other => other.clone(),
        };
        Self::Call(ToolCall { id: text(id).into(), name: text(name).into(), arguments })
    }

    /// The result that the message or block `sent` holds in `content`.
    pub(super) fn result(sent: &Value, id: &Value, content: &Value) -> Self {
        let texts = Self::all_in(content, |_| None).into_iter().filter_map(|part| match part {
            Self::Text(text) | Self::Other(text) => Some(text),
            _ => None,
        });
        Self::Result(ToolResult {
            id: text(id).into(),
            name: text(sent.get("functionResponse").map_or(&sent["name"], |inner| &inner["name"]))
                .into(),
            text: texts.collect::<Vec<_>>().join("\n"),
            is_error: sent["is_error"] == true,
            sent: without_cache_marker(sent),
        })
    }
}

impl ToolResult {
    pub(in crate::run) fn answers(&self, call: &ToolCall) -> bool {
        if self.id.is_empty() || call.id.is_empty() {
            self.name == call.name
        } else {
            self.id == call.id
        }
    }
}

fn is_reasoning(block: &Value) -> bool {
    block["thought"] == true
        || matches!(block["type"].as_str(), Some("thinking" | "redacted_thinking" | "reasoning"))
}

/// `block` without the mark that programs move to the end of the conversation at each call.
fn without_cache_marker(block: &Value) -> Value {
    let mut block = block.clone();
    block.as_object_mut().map(|members| members.remove("cache_control"));
    block
}

/// A string's text. Any other value has none.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array's items. Any other value has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
