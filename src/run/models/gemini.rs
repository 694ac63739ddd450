//! Google's `generateContent`. Its calls need have no ids, and its stream is a series of replies.

use serde_json::{Map, Value, json};

use super::api::{Api, append_text, overwrite, retain_at};
use super::turn::{Part, ToolCall, Turn, items};

pub(super) struct GenerateContent;

impl Api for GenerateContent {
    fn turns_member(&self) -> &'static str {
        "contents"
    }

    fn results_member(&self) -> Option<&'static str> {
        Some("parts")
    }

    fn read_turn(&self, turn: &Value) -> Turn {
        let special = |part: &Value| {
            if let Some(call) = part.get("functionCall") {
                return Some(Part::call(&call["id"], &call["name"], &call["args"]));
            }
            let result = part.get("functionResponse")?;
            Some(Part::result(part, &result["id"], &result["response"].to_string().into()))
        };
        Turn::new(&turn["role"], Part::all_in(&turn["parts"], special))
    }

    fn assemble(&self, events: &[Value]) -> Value {
        let (mut reply, mut candidate) = (Map::new(), Map::new());
        let mut parts = Vec::<Map<String, Value>>::new();
        let is_plain_text = |part: &Map<_, _>| part.len() == 1 && part.contains_key("text");
        for event in events {
            overwrite(&mut reply, event);
            overwrite(&mut candidate, &event["candidates"][0]);
            let more = items(&event["candidates"][0]["content"]["parts"]);
            for part in more.iter().filter_map(Value::as_object) {
                match parts.last_mut() {
                    Some(last) if is_plain_text(last) && is_plain_text(part) => {
                        append_text(last, "text", &part["text"]);
                    }
                    _ => parts.push(part.clone()),
                }
            }
        }
        candidate.insert("content".into(), json!({ "role": "model", "parts": parts }));
        reply.insert("candidates".into(), json!([candidate]));
        reply.into()
    }

    fn events_of(&self, reply: &Value) -> Vec<Value> {
        vec![reply.clone()]
    }

    fn turns_of(&self, reply: &Value) -> Vec<Value> {
        vec![json!({ "role": "model", "parts": reply["candidates"][0]["content"]["parts"] })]
    }

    fn retain_calls(&self, reply: &mut Value, keep: &mut dyn FnMut() -> bool) {
        let is_call = |part: &Value| part.get("functionCall").is_some();
        retain_at(reply, "/candidates/0/content/parts", is_call, keep);
    }

    fn result(&self, call: &ToolCall, text: &str) -> Value {
        let object = serde_json::from_str::<Map<_, _>>(text);
        let response = object.map_or_else(|_| json!({ "output": text }), Value::Object);
        let mut result = json!({ "name": call.name, "response": response });
        if !call.id.is_empty() {
            result["id"] = call.id.as_str().into();
        }
        json!({ "functionResponse": result })
    }
}
