//! Anthropic's Messages, also as Bedrock and Vertex serve them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::api::{Api, append_text, overwrite, retain_at};
use super::turn::{Part, ToolCall, Turn, items, text};

pub(super) struct Messages;

/// The member of a delta that holds a piece of a tool's input, as text.
const PARTIAL_JSON: &str = "partial_json";

impl Api for Messages {
    fn turns_member(&self) -> &'static str {
        "messages"
    }

    fn results_member(&self) -> Option<&'static str> {
        Some("content")
    }

    fn read_turn(&self, turn: &Value) -> Turn {
        let special = |block: &Value| match text(&block["type"]) {
            "tool_use" => Some(Part::call(&block["id"], &block["name"], &block["input"])),
            "tool_result" => Some(Part::result(block, &block["tool_use_id"], &block["content"])),
            _ => None,
        };
        Turn::new(&turn["role"], Part::all_in(&turn["content"], special))
    }

    fn assemble(&self, events: &[Value]) -> Value {
        let (mut reply, mut usage) = (Map::new(), Map::new());
        let mut blocks = BTreeMap::<Option<u64>, Map<String, Value>>::new();
        for event in events {
            let index = event["index"].as_u64();
            match text(&event["type"]) {
                "message_start" => overwrite(&mut reply, &event["message"]),
                "message_delta" => overwrite(&mut reply, &event["delta"]),
                "content_block_start" => {
                    overwrite(blocks.entry(index).or_default(), &event["content_block"]);
                }
                "content_block_delta" => {
                    for name in ["text", "thinking", "signature", PARTIAL_JSON] {
                        if let Some(more) = event["delta"].get(name) {
                            append_text(blocks.entry(index).or_default(), name, more);
                        }
                    }
                }
                _ => {}
            }
            overwrite(&mut usage, event.get("usage").unwrap_or(&event["message"]["usage"]));
        }
        for block in blocks.values_mut() {
            let pieces = block.remove(PARTIAL_JSON).unwrap_or_default();
            if let Ok(input) = serde_json::from_str(text(&pieces)) {
                block.insert("input".into(), input);
            }
        }
        let content: Vec<_> = blocks.into_values().collect();
        overwrite(&mut reply, &json!({ "content": content, "usage": usage }));
        reply.into()
    }

    fn events_of(&self, reply: &Value) -> Vec<Value> {
        let mut message = reply.as_object().cloned().unwrap_or_default();
        message.extend([("content".into(), json!([])), ("stop_reason".into(), Value::Null)]);
        let mut events = vec![json!({ "type": "message_start", "message": message })];
        for (index, block) in items(&reply["content"]).iter().enumerate() {
            let (start, deltas) = start_and_deltas(block);
            let delta =
                |delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": start }),
            );
            events.extend(deltas.into_iter().map(delta));
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let end =
            json!({ "stop_reason": reply["stop_reason"], "stop_sequence": reply["stop_sequence"] });
        events.push(json!({ "type": "message_delta", "delta": end, "usage": reply["usage"] }));
        events.push(json!({ "type": "message_stop" }));
        events
    }

    fn turns_of(&self, reply: &Value) -> Vec<Value> {
        // A request may not have an empty text, though a reply may.
        let blocks = items(&reply["content"]).iter().filter(|block| block["text"] != "");
        vec![json!({ "role": "assistant", "content": blocks.collect::<Vec<_>>() })]
    }

    fn retain_calls(&self, reply: &mut Value, keep: &mut dyn FnMut() -> bool) {
        retain_at(reply, "/content", |block| block["type"] == "tool_use", keep);
    }

    fn result(&self, call: &ToolCall, text: &str) -> Value {
        json!({ "type": "tool_result", "tool_use_id": call.id, "content": text })
    }
}

/// A block as a stream starts it, and the deltas that then fill it.
fn start_and_deltas(block: &Value) -> (Map<String, Value>, Vec<Value>) {
    let (mut start, mut deltas) = (block.as_object().cloned().unwrap_or_default(), Vec::new());
    for name in ["text", "thinking", "signature"] {
        if let Some(whole) = start.get_mut(name).map(|whole| std::mem::replace(whole, "".into())) {
            deltas.push(json!({ "type": format!("{name}_delta"), name: whole }));
        }
    }
    if let Some(input) = start.get_mut("input").map(|input| std::mem::replace(input, json!({}))) {
        deltas.push(json!({ "type": "input_json_delta", PARTIAL_JSON: input.to_string() }));
    }
    (start, deltas)
}
