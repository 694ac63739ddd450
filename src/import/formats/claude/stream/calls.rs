//! Reads a stream's tool calls, their results, and the subagents that they start.

use foldhash::HashMap;

use super::reader::StreamReader;
use crate::event::own::GapCause;
use crate::import::formats::claude::call_details::{
    Permission, exit_code, named_file, reads_file, starts_subagent, text_before, writes_file,
};
use crate::import::formats::claude::saved_output::saved_path;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, MAIN_AGENT, Subagent, ToolAction,
};
use crate::import::input::json::{RawJson, RawObject};

impl StreamReader<'_> {
    /// Reads a call. `fallback_id` stands in if it has no id.
    pub(super) fn read_tool_use(
        &mut self,
        at: AgentRecord<'_>,
        block: &RawObject<'_>,
        fallback_id: String,
    ) {
        let id = block.name("id").unwrap_or(fallback_id);
        if self.conversation.has_call(&id) {
            return;
        }
        let (name, input) = (block.name("name").unwrap_or_default(), block.object("input"));
        let (reads, writes) = (reads_file(&name), writes_file(&name));
        let action = match named_file(&input) {
            Some(path) if reads || writes => ToolAction::Native { path, reads, writes },
            _ if starts_subagent(&name) => {
                let (agent_type, model) = (input.name("subagent_type"), input.name("model"));
                let is_in_background = input.is_true("run_in_background");
                let request =
                    Subagent { agent_type, model, is_in_background, ..Subagent::default() };
                self.calls.requests.insert(id.clone(), request);
                ToolAction::Delegate
            }
            _ => ToolAction::Unknown,
        };
        let input = block.get("input").map(|input| input.json().to_owned());
        let is_run_by_server = block.kind() != "tool_use";
        self.conversation.call(at, Call { id, name, input, action, is_run_by_server });
    }

    /// Reads the `tool_result` blocks of the record with these `fields`.
    pub(super) fn read_tool_results(
        &mut self,
        at: AgentRecord<'_>,
        fields: &RawObject<'_>,
        blocks: &[RawJson<'_>],
    ) {
        // The details do not say which of several results they are of.
        let details = fields.get("tool_use_result").filter(|_| blocks.len() == 1);
        let details = details.map(RawJson::object).unwrap_or_default();
        let metas = fields.items("tool_result_meta").into_iter().map(RawJson::object);
        let mut metas: HashMap<_, _> = metas.map(|meta| (meta.name("id"), meta)).collect();
        for block in blocks.iter().map(|block| block.object()) {
            let meta = metas.remove(&block.name("tool_use_id")).unwrap_or_default();
            self.read_tool_result(at, &block, &details, &Permission::in_stream(&meta));
        }
    }

    fn read_tool_result(
        &mut self,
        at: AgentRecord<'_>,
        block: &RawObject<'_>,
        details: &RawObject<'_>,
        permission: &Permission,
    ) {
        let id = block.name("tool_use_id").unwrap_or_default();
        let output = block.text("content");
        let text = output.as_deref().unwrap_or_default();
        let end = match permission.end_of_failed_call(text) {
            _ if !block.is_true("is_error") => CallEnd::Succeeded,
            CallEnd::Failed if self.calls.refused.contains(&id) => CallEnd::Refused,
            end => end,
        };
        if end == CallEnd::Succeeded && self.calls.requests.contains_key(&id) {
            self.start_subagent(at, &id, details.name("agentId"), false);
        }
        if saved_path(text).is_some() || details.has("persistedOutputPath") {
            self.conversation.gap(at, GapCause::OutputNotFound, &id);
        }
        let result = CallResult {
            end,
            exit_code: exit_code(text).filter(|_| end == CallEnd::Failed).map(i64::from),
            before: text_before(details),
            is_new_file: match details.kind().as_str() {
                "create" => Some(true),
                "update" => Some(false),
                _ => None,
            },
            decided_by: permission.decider(),
            output,
        };
        self.conversation.result(at, &id, result);
        if let Some(agent) = self.calls.subagents.get(&id)
            && self.calls.working.get(agent) == Some(&false)
        {
            self.calls.working.remove(agent);
            self.busy_agents.remove(agent);
        }
    }

    /// The id of the agent whose record this is. A subagent that is not at work is started.
    pub(super) fn agent_of(&mut self, main: AgentRecord<'_>, fields: &RawObject<'_>) -> String {
        let Some(call) = fields.name("parent_tool_use_id") else { return MAIN_AGENT.to_owned() };
        let known = self.calls.subagents.get(&call).cloned();
        let agent =
            known.clone().or_else(|| fields.name("agent_id")).unwrap_or_else(|| call.clone());
        if !self.calls.working.contains_key(&agent) {
            // If its call has returned, it has been given more work in some other way.
            self.start_subagent(main, &call, Some(agent.clone()), known.is_some());
        }
        self.calls.silent.swap_remove(&agent);
        agent
    }

    /// Reads the notice that a task has started, which may be a subagent or a workflow of them.
    pub(super) fn read_task_start(&mut self, at: AgentRecord<'_>, fields: &RawObject<'_>) {
        let Some(call) = fields.name("tool_use_id") else { return };
        let is_in_background = match fields.name("task_type").as_deref() {
            Some("local_agent") => {
                fields.flag("is_backgrounded").unwrap_or(!self.calls.requests.contains_key(&call))
            }
            Some("local_workflow") => true,
            _ => return,
        };
        self.start_subagent(at, &call, fields.name("task_id"), is_in_background);
    }

    /// Reads the notice that a task has ended. A call's result ends a subagent in the foreground.
    pub(super) fn read_task_end(&mut self, at: AgentRecord<'_>, fields: &RawObject<'_>, key: &str) {
        let of_call = fields.name("tool_use_id").and_then(|call| self.calls.subagents.get(&call));
        let agent = of_call.cloned().or_else(|| fields.name("task_id")).unwrap_or_default();
        if self.calls.working.get(&agent) == Some(&true) {
            self.calls.working.remove(&agent);
            self.busy_agents.remove(&agent);
            let success = fields.name("status").map(|status| status == "completed");
            let (key, summary) = (format!("{key}:returned"), fields.text("summary"));
            self.conversation.finish_subagent(at, &key, &agent, success, summary);
        }
    }

    /// Notes a gap for each subagent in the background that has shown no step by the end of a turn.
    pub(super) fn note_silent_subagents(&mut self, at: AgentRecord<'_>) {
        for (_, call) in self.calls.silent.drain(..) {
            self.conversation.gap(at, GapCause::SubagentNotFound, &call);
        }
    }

    /// Gives the work of `call` to the subagent `id`. Where that is not known, the call names it.
    fn start_subagent(
        &mut self,
        at: AgentRecord<'_>,
        call: &str,
        id: Option<String>,
        is_in_background: bool,
    ) {
        let id = id.unwrap_or_else(|| call.to_owned());
        let has_call = self.conversation.has_call(call);
        if !has_call {
            self.conversation.gap(at, GapCause::SubagentWithoutCall, &id);
        }
        let request = self.calls.requests.remove(call).unwrap_or_default();
        let is_in_background = is_in_background
            || !has_call
            || request.is_in_background
            || self.calls.in_background.contains(call);
        self.calls.subagents.insert(call.to_owned(), id.clone());
        self.calls.working.insert(id.clone(), is_in_background);
        if is_in_background {
            self.calls.silent.insert(id.clone(), call.to_owned());
        }
        let call = Some(call.to_owned());
        self.conversation.start_subagent(at, Subagent { id, call, is_in_background, ..request });
    }
}
