//! Writes small transcripts in the form of Claude Code, for the tests that question a store.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A session that is being written. Each record comes a second after the one before.
pub struct Transcript {
    id: String,
    day: String,
    /// The fields that each further record gets, such as `cwd`, `gitBranch` and `permissionMode`.
    common: Value,
    records: Vec<Value>,
}

impl Transcript {
    /// A session in `folder`, on the branch `main`, on 2 March 2026.
    pub fn new(id: &str, folder: &str) -> Self {
        let common = json!({ "sessionId": id, "cwd": folder, "gitBranch": "main" });
        Self { id: id.into(), day: "2026-03-02".into(), common, records: Vec::new() }
    }

    /// Puts the further records on another day.
    pub fn on(self, day: &str) -> Self {
        Self { day: day.into(), ..self }
    }

    /// Gives the further records this field.
    pub fn with(mut self, field: &str, value: &str) -> Self {
        self.common[field] = value.into();
        self
    }

    /// Adds any record, with its ids, its time and the common fields.
    pub fn record(mut self, mut record: Value) -> Self {
        let count = self.records.len();
        record["uuid"] = format!("{}-{count}", self.id).into();
        record["parentUuid"] = self.records.last().map(|last| last["uuid"].clone()).into();
        record["timestamp"] =
            format!("{}T10:{:02}:{:02}Z", self.day, count / 60, count % 60).into();
        record.as_object_mut().unwrap().extend(self.common.as_object().unwrap().clone());
        self.records.push(record);
        self
    }

    pub fn prompt(self, text: &str) -> Self {
        self.record(json!({ "type": "user", "message": { "role": "user", "content": text } }))
    }

    /// A response of `model` with one block of content.
    pub fn response(self, model: &str, usage: Value, block: Value) -> Self {
        let id = format!("msg-{}-{}", self.id, self.records.len());
        let message = json!({ "id": id, "role": "assistant", "model": model, "content": [block], "usage": usage });
        self.record(json!({ "type": "assistant", "message": message }))
    }

    fn small_response(self, block: Value) -> Self {
        self.response(
            "claude-sonnet-4-5",
            json!({ "input_tokens": 1000, "output_tokens": 100 }),
            block,
        )
    }

    pub fn reply(self, text: &str) -> Self {
        self.small_response(json!({ "type": "text", "text": text }))
    }

    /// A call, and its `result`: `content`, with `is_error` if it failed. `details` is its `toolUseResult`.
    pub fn call_with(self, tool: &str, input: Value, mut result: Value, details: Value) -> Self {
        let id = format!("call-{}-{}", self.id, self.records.len());
        result["type"] = "tool_result".into();
        result["tool_use_id"] = id.clone().into();
        let message = json!({ "role": "user", "content": [result] });
        self.small_response(json!({ "type": "tool_use", "id": id, "name": tool, "input": input }))
            .record(json!({ "type": "user", "message": message, "toolUseResult": details }))
    }

    pub fn call(self, tool: &str, input: Value, output: &str) -> Self {
        self.call_with(tool, input, json!({ "content": output }), Value::Null)
    }

    pub fn shell(self, command: &str, output: &str) -> Self {
        self.call("Bash", json!({ "command": command }), output)
    }

    pub fn failed_shell(self, command: &str, output: &str) -> Self {
        let result = json!({ "content": output, "is_error": true });
        self.call_with("Bash", json!({ "command": command }), result, Value::Null)
    }

    /// The text of its file.
    pub fn lines(&self) -> String {
        self.records.iter().map(|record| format!("{record}\n")).collect()
    }

    /// Imports it, with these further flags.
    pub fn import(&self, sandbox: &Sandbox, flags: &str) {
        let file = format!("{}.jsonl", self.id);
        std::fs::write(sandbox.path(&file), self.lines()).unwrap();
        sandbox.ok(format!("import {file} {flags}").trim_end());
    }
}
