//! Reads a transcript that has one JSON object a line.

use std::path::Path;

use super::entry::{AssistantMessage, Body, Entry, ToolCall, ToolResult, UserMessage};
use crate::error::Result;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::TranscriptReader;
use crate::import::report::ImportReport;

/// What stands for the model's reasoning, which Cursor does not write down.
const IN_PLACE_OF_THINKING: &str = "[REDACTED]";

pub(super) fn read(path: &Path, report: &mut ImportReport) -> Result<Vec<Entry>> {
    let mut reader = TranscriptReader::open(path)?;
    let mut entries = Vec::new();
    while let Some(mut record) = reader.next(report)? {
        let json = std::mem::take(&mut record.json);
        for body in bodies_of(&RawObject::parse(&json)) {
            let mut record = record.clone();
            if matches!(body, Body::Unknown { .. }) {
                record.json.clone_from(&json);
            }
            entries.push(Entry { record, body });
        }
    }
    Ok(entries)
}

fn bodies_of(record: &RawObject<'_>) -> Vec<Body> {
    let content = record.object("message").get("content");
    let all = content.map_or(Vec::new(), |it| if it.is_array() { it.items() } else { vec![it] });
    let (mut bodies, mut blocks, mut unknown) = (Vec::new(), Vec::new(), None);
    for block in all {
        match block.object().kind().as_str() {
            "" | "text" | "thinking" | "tool_use" => blocks.push(block),
            "tool_result" => bodies.push(result_of(&block.object())),
            other => unknown = Some(Body::Unknown { record_type: other.to_owned() }),
        }
    }
    let message = match record.name("role").or_else(|| record.name("type")).as_deref() {
        Some("user" | "tool") if blocks.is_empty() && (!bodies.is_empty() || unknown.is_some()) => {
            None
        }
        Some("user") => {
            let texts: Vec<_> = blocks.into_iter().map(text_of).collect();
            Some(Body::User(UserMessage::of(&texts.join("\n"))))
        }
        Some("assistant") => {
            // Any results are of its own calls.
            bodies.insert(0, Body::Assistant(assistant_message(blocks)));
            None
        }
        Some("turn_ended") => {
            let status = record.string("status").filter(|status| status != "success");
            let is_aborted = status.as_deref() == Some("aborted");
            let error = record.text("error").or(status);
            let is_by_user = error.as_ref().is_some_and(|it| it.starts_with("User aborted"));
            Some(Body::TurnEnd { error, is_aborted: is_aborted || is_by_user })
        }
        other => Some(Body::Unknown { record_type: other.unwrap_or("untyped").to_owned() }),
    };
    bodies.extend(message.into_iter().chain(unknown));
    bodies
}

/// The text of a block. One that is not text stays, as its JSON.
fn text_of(block: RawJson<'_>) -> String {
    block.object().get("text").unwrap_or(block).text()
}

fn assistant_message(blocks: Vec<RawJson<'_>>) -> AssistantMessage {
    let (mut texts, mut thoughts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for block in blocks {
        let fields = block.object();
        match fields.kind().as_str() {
            "tool_use" => calls.push(ToolCall {
                id: fields.name("id"),
                name: fields.name("name").unwrap_or_default(),
                input: fields.get("input").map_or("{}", RawJson::json).to_owned(),
            }),
            "thinking" => thoughts.extend(fields.text("thinking").or_else(|| fields.text("text"))),
            _ => {
                let text = text_of(block);
                texts.push(text.trim_end_matches(IN_PLACE_OF_THINKING).trim_end().to_owned());
            }
        }
    }
    texts.retain(|text| !text.is_empty());
    AssistantMessage { text: texts.join("\n"), thinking: thoughts.join("\n"), calls }
}

fn result_of(block: &RawObject<'_>) -> Body {
    Body::Result(ToolResult {
        call: block.name("tool_use_id").or_else(|| block.name("name")).unwrap_or_default(),
        output: block.text("content"),
        is_error: block.flag("is_error"),
    })
}
