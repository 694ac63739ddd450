//! Reads tool calls, and their results.

use super::call_details::{
    Permission, exit_code, named_file, reads_file, starts_subagent, text_before, writes_file,
};
use super::known::{MAIN_AGENT, SpecialTool, SubagentTask, ToolCall, TurnIndex};
use super::reader::{ClaudeReader, CurrentRecord};
use super::saved_output::saved_path;
use crate::error::Result;
use crate::event::own::GapCause;
use crate::event::{Digest, Kind};
use crate::import::formats::common::anthropic::server_result;
use crate::import::formats::conversation::{CallEnd, CallResult};
use crate::import::input::json::RawObject;
use crate::text::paths::in_folder;

impl ClaudeReader<'_, '_> {
    /// Reads a call in the response that has the key `response` and started `turn`.
    pub(super) fn read_tool_use(
        &mut self,
        current: &CurrentRecord<'_>,
        response: &str,
        turn: TurnIndex,
        block: &RawObject<'_>,
    ) -> Result<()> {
        let key = block.name("id").unwrap_or_else(|| format!("{}:call", current.id));
        if self.known.calls.contains_key(&key) {
            return Ok(());
        }
        let tool = block.name("name").unwrap_or_default();
        let input = block.object("input");
        let folder = current.fields.string("cwd");
        let path = named_file(&input).map(|path| in_folder(folder.as_deref(), &path));
        let paths = path.as_slice();
        let [reads, writes] =
            [reads_file(&tool), writes_file(&tool)].map(|is_so| if is_so { paths } else { &[] });
        let step = current
            .step(Kind::ToolCalled, &key)
            .set("tool_name", &tool)
            .set("permission_mode", self.permission_mode(&current.agent))
            .files("reads", reads, paths)
            .changing(writes)
            .in_folder(folder)
            .content("input", block.get("input").map(|input| input.json().to_owned()));
        let step = if block.kind() == "tool_use" { step } else { step.run_by_server() };
        let step = self.known.turns[turn].siblings.link(response, step);
        self.emit_step(&current.agent, step)?;
        let frontier = &mut self.known.turns[turn].frontier;
        frontier.retain(|step| step != response);
        frontier.push(key.clone());

        let task = starts_subagent(&tool).then(|| SubagentTask {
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
            is_answered: false,
            special: match tool.as_str() {
                "Workflow" => Some(SpecialTool::Workflow),
                "EnterPlanMode" => Some(SpecialTool::EnterPlanMode),
                "ExitPlanMode" => Some(SpecialTool::ExitPlanMode),
                _ => None,
            },
            names_file: path.is_some(),
            task: task.map(Box::new),
        };
        self.known.calls.insert(key.clone(), call);
        let addressed = input.name("resume").or_else(|| input.name("to"));
        let prompt = prompt.map(|prompt| Digest::of(prompt.as_bytes()));
        self.match_call_to_subagent(current, &key, addressed, prompt)
    }

    /// The permission mode in force for `agent`, if the transcript has stated one.
    fn permission_mode(&self, agent: &str) -> Option<&String> {
        [agent, MAIN_AGENT]
            .iter()
            .find_map(|id| self.known.agents.get(*id)?.permission_mode.as_ref())
    }

    /// Whether the call that the result `block` answers has been read.
    pub(super) fn has_call_of(&self, block: &RawObject<'_>) -> bool {
        block.name("tool_use_id").is_some_and(|key| self.has_call(&key))
    }

    /// Reads the result of a call that the model's server ran, which is part of a response.
    pub(super) fn read_server_result(
        &mut self,
        current: &CurrentRecord<'_>,
        block: &RawObject<'_>,
    ) -> Result<()> {
        let key = block.name("tool_use_id").unwrap_or_default();
        let CallResult { end, exit_code, output, .. } = server_result(block);
        let result = current
            .origin
            .amendment(&key, format!("{key}:result"))
            .set("success", end == CallEnd::Succeeded)
            .set("exit_code", exit_code)
            .content("output", output);
        self.emit(result)
    }

    /// Reads a `tool_result` block, which amends its call.
    pub(super) fn read_tool_result(
        &mut self,
        current: &CurrentRecord<'_>,
        block: &RawObject<'_>,
    ) -> Result<()> {
        let key = block.name("tool_use_id").unwrap_or_default();
        let mut output = block.text("content");
        let Some(result_key) = self.result_key(&key)? else {
            // The call is in some earlier file, but the model still saw what it returned.
            let step =
                current.origin.context(format!("{key}:result"), "result_without_call", output);
            self.extend_turn(current, step)?;
            return self
                .sink
                .note_gap(current.origin, GapCause::CallNotFound, &key, self.report)
                .map(drop);
        };
        let call = self.known.calls.get_mut(&key).map(|call| {
            call.is_answered = true;
            call.clone()
        });
        if call.as_ref().is_none_or(|call| call.turn != current.turn) {
            self.known.turns[current.turn].frontier.push(key.clone());
        }
        let call = call.unwrap_or_default();
        let success = !block.is_true("is_error");
        let text = output.as_deref().unwrap_or_default();
        let exit_code = if success { None } else { exit_code(text) };
        let permission = Permission::in_transcript(current.fields);
        let is_denied = !success && permission.end_of_failed_call(text) == CallEnd::Refused;
        let saved_at = saved_path(text).map(str::to_owned);
        if let Some(tool) = call.special.filter(|_| success) {
            self.follow_special_tool(current, &key, tool, text)?;
        }
        // A skill can run as a subagent too, which only its result shows.
        let details = current.fields.object("toolUseResult");
        if call.task.is_some() || details.name("status").is_some_and(|status| status == "forked") {
            self.read_task_result(current, &key, success, &mut output)?;
        }
        let before = if call.names_file { text_before(&details) } else { None };
        let written = if success { &call.writes[..] } else { &[] };
        let result = current
            .origin
            .amendment(&key, result_key)
            .duration_since(call.time)
            .set("success", success)
            .set("exit_code", exit_code)
            .set("decided_by", permission.decider())
            .content("output", output)
            .content("before", before)
            .files("writes", written, &call.writes);
        self.emit(if is_denied { result.denied() } else { result })?;
        match saved_at.or_else(|| details.string("persistedOutputPath")) {
            Some(path) => self.read_saved_output(current, &key, &path),
            None => Ok(()),
        }
    }

    /// The key for the result of the call `key`. `None` if the session lacks that call.
    fn result_key(&mut self, key: &str) -> Result<Option<String>> {
        if self.sink.entry(key).is_none() {
            return Ok(None);
        }
        let usual = format!("{key}:result");
        // An earlier import may have met the result without its call, and made a step of it.
        if self.sink.entry(&usual).is_some_and(|entry| entry.kind() != Kind::ToolCalled) {
            self.sink.fill_gap(GapCause::CallNotFound, key, self.report)?;
            return Ok(Some(format!("{key}:late_result")));
        }
        Ok(Some(usual))
    }

    /// Takes in what the call `key` to `tool` has changed by succeeding with this `output`.
    fn follow_special_tool(
        &mut self,
        current: &CurrentRecord<'_>,
        key: &str,
        tool: SpecialTool,
        output: &str,
    ) -> Result<()> {
        self.agent(&current.agent).permission_mode = match tool {
            SpecialTool::Workflow => return self.read_workflow_result(current, key, output),
            SpecialTool::EnterPlanMode => Some("plan".to_owned()),
            // The user chose the next mode, which is not written down until the next prompt.
            SpecialTool::ExitPlanMode => None,
        };
        Ok(())
    }
}
