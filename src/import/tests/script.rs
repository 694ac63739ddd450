//! Writes small Claude Code transcripts.

use serde_json::{Value, json};

use super::{jsonl, time};

/// Writes the records of one agent. Each is the child of the one before, a second later.
#[derive(Clone)]
pub(super) struct Script {
    pub(super) records: Vec<Value>,
    agent: Option<&'static str>,
    second: u32,
}

impl Script {
    pub(super) fn new(agent: Option<&'static str>, second: u32) -> Self {
        Self { records: Vec::new(), agent, second }
    }

    pub(super) fn add(mut self, kind: &str, uuid: &str, message: Value) -> Self {
        self.second += 1;
        self.records.push(json!({
            "parentUuid": self.records.iter().rev().find_map(|last| last.get("uuid")), "uuid": uuid, "type": kind, "message": message,
            "sessionId": "s", "isSidechain": self.agent.is_some(), "agentId": self.agent, "timestamp": time(self.second), "cwd": "/p",
        }));
        self
    }

    pub(super) fn with(mut self, field: &str, value: Value) -> Self {
        self.records.last_mut().unwrap()[field] = value;
        self
    }

    pub(super) fn at(self, second: u32) -> Self {
        Self { second, ..self }
    }

    pub(super) fn prompt(self, uuid: &str, text: &str) -> Self {
        self.add("user", uuid, json!({ "content": text }))
    }

    pub(super) fn block(self, response: &str, output_tokens: u32, block: Value) -> Self {
        let usage = json!({ "input_tokens": 10, "output_tokens": output_tokens, "cache_read_input_tokens": null });
        let uuid = format!("{response}.{output_tokens}");
        self.add(
            "assistant",
            &uuid,
            json!({ "id": response, "model": "m", "content": [block], "usage": usage }),
        )
    }

    pub(super) fn say(self, response: &str) -> Self {
        self.block(response, 1, json!({ "type": "text", "text": format!("words of {response}") }))
    }

    pub(super) fn call(
        self,
        response: &str,
        output_tokens: u32,
        id: &str,
        tool: &str,
        input: Value,
    ) -> Self {
        self.block(
            response,
            output_tokens,
            json!({ "type": "tool_use", "id": id, "name": tool, "input": input }),
        )
    }

    pub(super) fn result(self, id: &str, is_error: bool) -> Self {
        let block = json!({ "type": "tool_result", "tool_use_id": id, "content": format!("result of {id}"), "is_error": is_error });
        self.add("user", &format!("{id}.result"), json!({ "content": [block] }))
    }

    /// Like [`Script::result`], with the result's own text.
    pub(super) fn result_saying(self, id: &str, is_error: bool, text: &str) -> Self {
        let block = json!({ "type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error });
        self.add("user", &format!("{id}.result"), json!({ "content": [block] }))
    }

    /// A change to the queue of messages that were typed while the agent worked.
    pub(super) fn queue(mut self, operation: &str, text: Option<&str>) -> Self {
        self.second += 1;
        self.records.push(json!({
            "type": "queue-operation", "operation": operation, "content": text, "sessionId": "s", "timestamp": time(self.second),
        }));
        self
    }

    pub(super) fn text(&self) -> String {
        jsonl(&self.records)
    }
}
