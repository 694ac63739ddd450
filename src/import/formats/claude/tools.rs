//! Reads tool calls, and their results.

use super::reader::{ClaudeReader, CurrentRecord, SubagentTask, ToolCall, TurnIndex};
use crate::error::Result;
use crate::event::{Digest, Kind};
use crate::import::formats::common::paths::in_folder;
use crate::import::input::json::RawObject;

impl ClaudeReader<'_, '_> {
    /// Reads a `tool_use` block of the response that has the key `response` and started `turn`.
    pub(super) fn read_tool_use(
        &mut self,
        current: &CurrentRecord<'_>,
        response: &str,
        turn: TurnIndex,
        block: &RawObject<'_>,
    ) -> Result<()> {
        let key = block.name("id").unwrap_or_else(|| format!("{}:call", current.id));
        if self.calls.contains_key(&key) {
            return Ok(());
        }
        let tool = block.name("name").unwrap_or_default();
        let input = block.object("input");
        let folder = current.fields.string("cwd");
        let path = input.string("file_path").or_else(|| input.string("notebook_path"));
        let path = path.map(|path| in_folder(folder.as_deref(), &path));
        let paths = path.as_slice();
        let (reads, writes): (&[String], &[String]) = match tool.as_str() {
            "Read" | "NotebookRead" => (paths, &[]),
            "Edit" | "MultiEdit" | "NotebookEdit" => (paths, paths),
            "Write" => (&[], paths),
            _ => (&[], &[]),
        };
        let step = current
            .step(Kind::ToolCalled, &key)
            .set("tool_name", &tool)
            .files("reads", reads, paths)
            .content("input", block.get("input").map(|input| input.json().to_owned()));
        let step = self.turns[turn].siblings.link(response, step);
        self.emit_step(&current.agent, step)?;
        let frontier = &mut self.turns[turn].frontier;
        frontier.retain(|step| step != response);
        frontier.push(key.clone());

        let task = matches!(tool.as_str(), "Task" | "Agent").then(|| SubagentTask {
            agent_type: input.name("subagent_type"),
            model: input.name("model"),
            subagent: None,
        });
        let prompt = task.as_ref().and_then(|_| input.string("prompt"));
        let call = ToolCall {
            turn,
            agent: current.agent.clone(),
            time: current.origin.time,
            writes: writes.to_vec(),
            names_file: path.is_some(),
            task,
        };
        self.calls.insert(key.clone(), call);
        let addressed = input.name("resume").or_else(|| input.name("to"));
        let prompt = prompt.map(|prompt| Digest::of(prompt.as_bytes()));
        self.match_call_to_subagent(current, &key, addressed, prompt)
    }

    /// Reads a `tool_result` block, which amends its call.
    pub(super) fn read_tool_result(
        &mut self,
        current: &CurrentRecord<'_>,
        block: &RawObject<'_>,
    ) -> Result<()> {
        let key = block.name("tool_use_id").unwrap_or_default();
        let result_key = format!("{key}:result");
        let mut output = block.text("content");
        if self.sink.entry(&key).is_none() {
            // The call is in some earlier file, but the model still saw what it returned.
            let step = current.origin.context(result_key, "result_without_call", output);
            return self.extend_turn(current, step);
        }
        let call = self.calls.get(&key).cloned();
        if call.as_ref().is_none_or(|call| call.turn != current.turn) {
            self.turns[current.turn].frontier.push(key.clone());
        }
        let call = call.unwrap_or_default();
        let success = !block.is_true("is_error");
        let exit_code = if success { None } else { output.as_deref().and_then(exit_code) };
        if call.task.is_some() {
            self.read_task_result(current, &key, success, &mut output)?;
        }
        let is_denied =
            !success && was_denied(current.fields, output.as_deref().unwrap_or_default());
        let before = if call.names_file { text_before(current.fields) } else { None };
        let written = if success { &call.writes[..] } else { &[] };
        let result = current
            .origin
            .amendment(&key, result_key)
            .duration_since(call.time)
            .set("success", success)
            .set("status", is_denied.then_some("denied"))
            .set("exit_code", exit_code)
            .content("output", output)
            .content("before", before)
            .files("writes", written, &call.writes);
        self.emit(result)
    }
}

/// Whether a call failed because permission for it was refused.
fn was_denied(record: &RawObject<'_>, output: &str) -> bool {
    const REFUSALS: [&str; 3] =
        ["The user doesn't want to ", "Claude requested permissions to ", "Permission to use "];
    let decision = record.object("permissionDecision").name("decision");
    decision.is_some_and(|decision| decision != "accept")
        || REFUSALS.iter().any(|opening| output.starts_with(opening))
}

/// All that the file held when the tool opened it, if the result says.
fn text_before(record: &RawObject<'_>) -> Option<String> {
    let details = record.object("toolUseResult");
    let file = details.object("file");
    let is_whole =
        file.count("startLine") == Some(1) && file.count("numLines") == file.count("totalLines");
    details.get("originalFile").or(file.get("content").filter(|_| is_whole))?.as_string()
}

/// The exit code that a failed command's output starts with.
fn exit_code(output: &str) -> Option<i32> {
    output.lines().next()?.strip_prefix("Exit code ")?.trim().parse().ok()
}
