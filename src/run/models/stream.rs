//! The events of a streamed reply: server-sent events, and Bedrock's binary frames.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::turn::text;

/// The last event of a stream of Chat Completions. It is no JSON, and is read as a string.
const DONE: &str = "[DONE]";

/// Reads server-sent events from bytes that arrive in pieces. Every vendor puts one on a line.
#[derive(Default)]
pub(in crate::run) struct EventReader {
    /// How far the bytes have been read.
    offset: usize,
}

impl EventReader {
    /// The events that `so_far` has gained since the last call.
    pub(in crate::run) fn read(&mut self, so_far: &[u8]) -> Vec<Value> {
        let new = &so_far[self.offset..];
        let whole_lines = memchr::memrchr2(b'\n', b'\r', new).map_or(0, |last| last + 1);
        self.offset += whole_lines;
        events_in_lines(&new[..whole_lines])
    }
}

fn events_in_lines(lines: &[u8]) -> Vec<Value> {
    let event = |line: &[u8]| match line.strip_prefix(b"data:")?.trim_ascii() {
        data if data == DONE.as_bytes() => Some(DONE.into()),
        data => serde_json::from_slice(data).ok(),
    };
    lines.split(|byte| matches!(byte, b'\n' | b'\r')).filter_map(event).collect()
}

/// The events of a whole stream of either kind.
pub(super) fn events_in(body: &[u8]) -> Vec<Value> {
    // A frame starts with its length, whose first byte is zero below 16 MiB.
    if body.first() == Some(&0) { events_in_frames(body) } else { events_in_lines(body) }
}

/// Reads AWS's `application/vnd.amazon.eventstream`.
///
/// A frame is its length, that of its headers, a checksum, the headers, the payload and another
/// checksum. Bedrock's payload is `{"bytes": ...}`, with the model's own event in base64.
fn events_in_frames(mut body: &[u8]) -> Vec<Value> {
    let mut next_payload = || {
        let length = |at: usize| Some(u32::from_be_bytes(*body.get(at..)?.first_chunk()?) as usize);
        let (total, headers) = (length(0)?, length(4)?);
        let payload = body.get(headers.checked_add(12)?..total.checked_sub(4)?)?;
        body = body.get(total..)?;
        serde_json::from_slice::<Value>(payload).ok()
    };
    let event = |payload: Value| match payload["bytes"].as_str() {
        Some(encoded) => serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(serde_json::json!({ "error": payload })),
    };
    std::iter::from_fn(&mut next_payload).filter_map(event).collect()
}

/// Whether a client may stop reading at this event, before the connection says that it is the end.
pub(in crate::run) fn is_last_event(event: &Value) -> bool {
    event == DONE
        || matches!(
            text(&event["type"]),
            "message_stop" | "response.completed" | "response.incomplete"
        )
}

/// `events` as server-sent events.
pub(super) fn as_stream(events: &[Value]) -> String {
    let framed = |event: &Value| match (event.as_str(), event["type"].as_str()) {
        (Some(plain), _) => format!("data: {plain}\n\n"),
        (None, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
        (None, None) => format!("data: {event}\n\n"),
    };
    events.iter().map(framed).collect()
}
