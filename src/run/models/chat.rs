//! OpenAI's Chat Completions, which Azure and most other servers speak too.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::api::{Api, append_text, overwrite, retain_at};
use super::turn::{Part, ToolCall, Turn, items, text};

pub(super) struct ChatCompletions;

/// A tool call whose pieces are still arriving.
#[derive(Default)]
struct PartialCall {
    members: Map<String, Value>,
    name: String,
    arguments: String,
}

impl Api for ChatCompletions {
    fn turns_member(&self) -> &'static str {
        "messages"
    }

    fn read_turn(&self, turn: &Value) -> Turn {
        if turn["role"] == "tool" {
            let result = Part::result(turn, &turn["tool_call_id"], &turn["content"]);
            return Turn::new(&turn["role"], vec![result]);
        }
        let mut parts = Part::all_in(&turn["content"], |_| None);
        for call in items(&turn["tool_calls"]) {
            let tool = call.get("custom").unwrap_or(&call["function"]);
            let arguments = tool.get("input").unwrap_or(&tool["arguments"]);
            parts.push(Part::call(&call["id"], &tool["name"], arguments));
        }
        Turn::new(&turn["role"], parts)
    }

    fn assemble(&self, events: &[Value]) -> Value {
        let (mut reply, mut message) = (Map::new(), Map::new());
        let mut calls = BTreeMap::<u64, PartialCall>::new();
        let mut finish_reason = &Value::Null;
        for event in events {
            overwrite(&mut reply, event);
            let mut choices = items(&event["choices"]).iter();
            let Some(choice) = choices.find(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
            else {
                continue;
            };
            if choice["finish_reason"].is_string() {
                finish_reason = &choice["finish_reason"];
            }
            // The older endpoint for completions has text in place of a message.
            let older = [("content", &choice["text"])];
            let delta = choice["delta"].as_object().into_iter().flatten();
            for (name, more) in delta.map(|(name, more)| (name.as_str(), more)).chain(older) {
                if more.is_string() {
                    append_text(&mut message, name, more);
                }
            }
            items(&choice["delta"]["tool_calls"]).iter().for_each(|piece| add(&mut calls, piece));
        }
        message.insert("role".into(), "assistant".into());
        message.entry("content").or_insert(Value::Null);
        if !calls.is_empty() {
            message.insert("tool_calls".into(), calls.into_values().map(finished).collect());
        }
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason });
        overwrite(&mut reply, &json!({ "object": "chat.completion", "choices": [choice] }));
        reply.into()
    }

    fn events_of(&self, reply: &Value) -> Vec<Value> {
        let choice = &reply["choices"][0];
        let mut delta = choice["message"].clone();
        let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
        for (index, call) in calls.filter_map(Value::as_object_mut).enumerate() {
            call.insert("index".into(), index.into());
        }
        let chunk = |delta: Value, finish_reason: &Value, usage: &Value| {
            json!({
                "id": reply["id"], "created": reply["created"], "model": reply["model"],
                "object": "chat.completion.chunk", "usage": usage,
                "choices": [{ "index": 0, "delta": delta, "finish_reason": finish_reason }],
            })
        };
        let last = chunk(json!({}), &choice["finish_reason"], &reply["usage"]);
        vec![chunk(delta, &Value::Null, &Value::Null), last, "[DONE]".into()]
    }

    fn turns_of(&self, reply: &Value) -> Vec<Value> {
        let choice = &reply["choices"][0];
        let mut turn = Map::new();
        overwrite(&mut turn, &choice["message"]);
        // A request may not have these, though a reply does.
        turn.retain(|name, value| name != "annotations" && *value != json!([]));
        turn.insert("role".into(), "assistant".into());
        turn.entry("content").or_insert(choice["text"].clone());
        vec![turn.into()]
    }

    fn retain_calls(&self, reply: &mut Value, keep: &mut dyn FnMut() -> bool) {
        retain_at(reply, "/choices/0/message/tool_calls", |_| true, keep);
    }

    fn result(&self, call: &ToolCall, text: &str) -> Value {
        json!({ "role": "tool", "tool_call_id": call.id, "content": text })
    }
}

/// Adds a piece to its call. Some servers number no call, and send each one whole.
fn add(calls: &mut BTreeMap<u64, PartialCall>, piece: &Value) {
    let starts_call = piece["function"]["name"].is_string();
    let unnumbered = (calls.len() as u64).saturating_sub((!starts_call).into());
    let call = calls.entry(piece["index"].as_u64().unwrap_or(unnumbered)).or_default();
    for (name, value) in piece.as_object().into_iter().flatten() {
        if name != "index" && !value.is_null() {
            call.members.entry(name).or_insert(value.clone());
        }
    }
    if call.name.is_empty() {
        call.name = text(&piece["function"]["name"]).into();
    }
    call.arguments += text(&piece["function"]["arguments"]);
}

fn finished(PartialCall { mut members, name, arguments }: PartialCall) -> Value {
    members.entry("type").or_insert("function".into());
    members.insert("function".into(), json!({ "name": name, "arguments": arguments }));
    members.into()
}
