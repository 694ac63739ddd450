//! OpenAI's Responses, in which each message, call and result is an item of its own.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::api::{Api, overwrite, retain_at};
use super::turn::{Part, Role, ToolCall, Turn, items, text};

pub(super) struct Responses;

/// The types of item that ask the program, and not the server, to do something.
const CALLS: [&str; 6] = [
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "computer_call",
];

fn is_call(item: &Value) -> bool {
    CALLS.contains(&text(&item["type"]))
}

impl Api for Responses {
    fn turns_member(&self) -> &'static str {
        "input"
    }

    fn read_turn(&self, item: &Value) -> Turn {
        let kind = text(&item["type"]);
        if is_call(item) {
            let name = item.get("name").cloned().unwrap_or(kind.trim_end_matches("_call").into());
            let mut arguments = ["arguments", "input", "action", "operation"].into_iter();
            let arguments = arguments.find_map(|member| item.get(member)).unwrap_or(&Value::Null);
            Turn::of(Role::Model, vec![Part::call(&item["call_id"], &name, arguments)])
        } else if kind.ends_with("_call_output") {
            Turn::new(&Value::Null, vec![Part::result(item, &item["call_id"], &item["output"])])
        } else if item["role"].is_string() {
            Turn::new(&item["role"], Part::all_in(&item["content"], |_| None))
        } else if item.is_object() {
            // Reasoning, a tool that the server ran, or a reference to an item that it has stored.
            Turn::of(Role::Model, Vec::new())
        } else {
            Turn::of(Role::User, Part::all_in(item, |_| None))
        }
    }

    fn assemble(&self, events: &[Value]) -> Value {
        let (mut reply, mut output, mut words) = (Map::new(), BTreeMap::new(), String::new());
        for event in events {
            overwrite(&mut reply, &event["response"]);
            if event["item"].is_object() {
                output.insert(event["output_index"].as_u64(), event["item"].clone());
            } else if event["type"] == "response.output_text.delta" {
                words += text(&event["delta"]);
            }
        }
        // The last event has the whole output, unless the stream was cut short.
        if reply.get("output").is_none_or(|output| items(output).is_empty()) {
            let mut output: Vec<_> = output.into_values().collect();
            if !words.is_empty() && output.iter().all(|item| items(&item["content"]).is_empty()) {
                let content = json!([{ "type": "output_text", "text": words, "annotations": [] }]);
                output.push(json!({ "type": "message", "role": "assistant", "content": content }));
            }
            reply.insert("output".into(), output.into());
        }
        reply.into()
    }

    fn events_of(&self, reply: &Value) -> Vec<Value> {
        let started = with(reply, &json!({ "status": "in_progress", "output": [] }));
        let mut events = vec![json!({ "type": "response.created", "response": started })];
        for (index, item) in items(&reply["output"]).iter().enumerate() {
            let place = json!({ "output_index": index, "item_id": item["id"] });
            events.extend(events_of_item(item).iter().map(|event| with(event, &place)));
        }
        events.push(json!({ "type": "response.completed", "response": reply }));
        let numbered = |(number, event)| with(event, &json!({ "sequence_number": number }));
        events.iter().enumerate().map(numbered).collect()
    }

    fn turns_of(&self, reply: &Value) -> Vec<Value> {
        items(&reply["output"]).to_vec()
    }

    fn retain_calls(&self, reply: &mut Value, keep: &mut dyn FnMut() -> bool) {
        retain_at(reply, "/output", is_call, keep);
    }

    fn result(&self, call: &ToolCall, text: &str) -> Value {
        json!({ "type": "function_call_output", "call_id": call.id, "output": text })
    }
}

/// The events that give one item of the output, but for the members that say which.
fn events_of_item(item: &Value) -> Vec<Value> {
    let (mut empty, mut middle) = (json!({}), Vec::new());
    if item["type"] == "message" {
        empty = json!({ "content": [] });
        for (index, part) in items(&item["content"]).iter().enumerate() {
            let (words, blank) = (&part["text"], with(part, &json!({ "text": "" })));
            let of_part = [
                json!({ "type": "response.content_part.added", "part": blank }),
                json!({ "type": "response.output_text.delta", "delta": words, "logprobs": [] }),
                json!({ "type": "response.output_text.done", "text": words, "logprobs": [] }),
                json!({ "type": "response.content_part.done", "part": part }),
            ];
            middle.extend(of_part.map(|event| with(&event, &json!({ "content_index": index }))));
        }
    } else if item["type"] == "function_call" {
        let (name, arguments) = (&item["name"], &item["arguments"]);
        empty = json!({ "arguments": "" });
        middle = vec![
            json!({ "type": "response.function_call_arguments.delta", "delta": arguments }),
            json!({ "type": "response.function_call_arguments.done", "name": name, "arguments": arguments }),
        ];
    }
    let added = json!({ "type": "response.output_item.added", "item": with(item, &empty) });
    let done = json!({ "type": "response.output_item.done", "item": item });
    [vec![added], middle, vec![done]].concat()
}

/// A copy of `object` with the members of `changes`.
fn with(object: &Value, changes: &Value) -> Value {
    let mut copy = object.as_object().cloned().unwrap_or_default();
    overwrite(&mut copy, changes);
    copy.into()
}
