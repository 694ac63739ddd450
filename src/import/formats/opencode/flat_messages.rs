//! Reads a message that holds its own content, as the table `session_message` and OpenCode 2 have it.
//!
//! It is put into the form of a message with parts.

use serde_json::json;

use super::session::{Message, json_of, object_of};
use crate::import::formats::common::texts::as_paragraphs;
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;

/// The message for `record`. One of a type that has no other form keeps that type as its role.
pub(super) fn with_parts(id: &str, message_type: &str, record: &JsonRecord) -> Message {
    let fields = record.fields();
    let text = |is_synthetic: &str| {
        let text = ("text", json_of(&fields, "text"));
        object_of(&[("type", Some(r#""text""#)), ("synthetic", Some(is_synthetic)), text])
    };
    let (role, parts) = match message_type {
        "user" => {
            let files = fields.items("files").into_iter().map(|file| file_part(&file.object()));
            ("user", [text("false")].into_iter().chain(files).collect())
        }
        "synthetic" | "system" | "skill" => ("user", vec![text("true")]),
        "assistant" => ("assistant", fields.items("content").into_iter().map(part).collect()),
        other => (other, Vec::new()),
    };
    let role = json!(role).to_string();
    let model = json_of(&fields.object("model"), "id");
    let mut info = vec![("role", Some(role.as_str())), ("modelID", model), ("flat", Some("true"))];
    let mut json;
    if parts.is_empty() && fields.members().next().is_some() {
        // With no parts, all that it says has to stay.
        json = object_of(&info);
        json.pop();
        json.extend([",", &record.json[1..]]);
    } else {
        info.extend(["time", "tokens", "error"].map(|name| (name, json_of(&fields, name))));
        json = object_of(&info);
    }
    let parts = parts.into_iter().map(|part| record.with_json(part)).collect();
    Message { parts, ..Message::new(id, record.with_json(json)) }
}

fn file_part(file: &RawObject<'_>) -> String {
    object_of(&[
        ("type", Some(r#""file""#)),
        ("mime", json_of(file, "mime")),
        ("filename", json_of(file, "name")),
        ("url", json_of(file, "uri")),
    ])
}

/// The part for an item of an answer's content.
fn part(item: RawJson<'_>) -> String {
    let tool = item.object();
    if tool.kind() != "tool" {
        return if item.json().starts_with('{') { item.json() } else { "{}" }.to_owned();
    }
    let (state, times) = (tool.object("state"), tool.object("time"));
    let metadata = json_of(&state, "metadata").or(json_of(&state, "structured"));
    let texts = state.items("content").into_iter().filter_map(|item| item.object().string("text"));
    // A result with no text is shown to the model as JSON.
    let output =
        as_paragraphs(texts).or(metadata.map(str::to_owned)).map(|it| json!(it).to_string());
    let start = json_of(&times, "ran").or(json_of(&times, "created"));
    let time = object_of(&[("start", start), ("end", json_of(&times, "completed"))]);
    let state = object_of(&[
        ("status", json_of(&state, "status")),
        ("input", json_of(&state, "input")),
        ("output", output.as_deref()),
        ("error", json_of(&state, "error")),
        ("metadata", metadata),
        ("time", Some(&time)),
    ]);
    let is_run_by_server = tool.is_true("executed") || tool.object("provider").is_true("executed");
    object_of(&[
        ("type", Some(r#""tool""#)),
        ("tool", json_of(&tool, "name")),
        ("callID", json_of(&tool, "id")),
        ("state", Some(&state)),
        ("metadata", is_run_by_server.then_some(r#"{"providerExecuted":true}"#)),
    ])
}
