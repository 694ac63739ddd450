//! Reads tool calls, their outputs, and what the client reports of the commands that they ran.

use super::outcome::{Actions, ToolOutcome};
use super::reader::{CodexReader, CurrentRecord};
use super::thread::{CallProgress, EarlyOutput, ThreadIndex, ToolCall};
use crate::error::Result;
use crate::event::Kind;
use crate::event::own::GapCause;
use crate::import::formats::common::patches::PatchedFiles;
use crate::import::input::json::RawObject;
use crate::import::output::event::{Origin, ParsedEvent};

/// The types of call that the model's server runs. No output follows them.
const SERVER_CALLS: [&str; 5] = [
    "web_search_call",
    "image_generation_call",
    "file_search_call",
    "code_interpreter_call",
    "mcp_call",
];
/// The tools that run a script, and that wait for one to go on.
const SCRIPT_TOOLS: [&str; 2] = ["exec", "wait"];

impl CodexReader<'_, '_> {
    /// Reads an item whose type ends in `_call`.
    pub(super) fn read_tool_call(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let kind = item.kind();
        let tool = item.name("name").unwrap_or_else(|| kind.trim_end_matches("_call").to_owned());
        let input = ["arguments", "input", "action"].iter().find_map(|field| item.text(field));
        let input_text = input.as_deref().unwrap_or_default();
        let patched = PatchedFiles::of(input_text, self.threads[current.thread].folder.as_deref());
        let awaits_agents =
            tool == "wait_agent" || (tool == "wait" && input_text.contains("\"ids\""));
        let is_script = SCRIPT_TOOLS.contains(&tool.as_str()) && !awaits_agents;
        let thread = &self.threads[current.thread];
        let mut step = current
            .origin
            .event(Kind::ToolCalled, "")
            .set("tool_name", tool)
            .set("permission_mode", &thread.permission_mode)
            .set("sandbox", &thread.sandbox)
            .changing(&patched.all)
            .in_folder(thread.folder.clone())
            .content("input", input);
        if SERVER_CALLS.contains(&kind.as_str()) {
            step = step.run_by_server().set("status", item.name("status"));
        }
        step.key = match item.name("call_id").or_else(|| item.name("id")) {
            Some(id) => id,
            None => {
                let plain = self.next_position(current, &kind);
                self.key_for(current, &plain, &step)?
            }
        };
        let is_no_copy = self.sink.entry(&step.key).is_none();
        let thread = &mut self.threads[current.thread];
        thread.has_diverged |= is_no_copy && thread.subagent.is_some();
        let response = self.response_for_call(current, &step.key)?;
        let thread = &mut self.threads[current.thread];
        thread.frontier.retain(|key| *key != response);
        thread.frontier.push(step.key.clone());
        let step =
            thread.siblings.link(&response, step.files("reads", &patched.existing, &patched.all));
        let key = step.key.clone();
        let call = ToolCall {
            time: current.origin.time,
            paths: patched.all,
            removed_paths: patched.removed,
            awaits_agents,
            ..ToolCall::default()
        };
        thread.calls.insert(key.clone(), call);
        if is_script {
            thread.last_script = Some(key.clone());
        }
        self.emit_step(current, step)?;
        let early_outputs = &mut self.threads[current.thread].early_outputs;
        let Some(EarlyOutput { record, .. }) =
            early_outputs.extract_if(.., |early| early.call == key).next()
        else {
            return Ok(());
        };
        self.sink.fill_gap(GapCause::CallNotFound, &key, self.report)?;
        let fields = record.fields();
        let origin = Origin { record: &record, time: fields.time() };
        self.read_tool_output(CurrentRecord { origin, ..current }, &item_of(&fields))
    }

    /// Reads an item whose type ends in `_output`, which amends its call.
    pub(super) fn read_tool_output(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        let key = item.name("call_id").unwrap_or_default();
        let thread = &mut self.threads[current.thread];
        // Whether the session's own log has the call must not count, or a second import would differ.
        let call = match thread.calls.get(&key) {
            Some(call) => call.clone(),
            None if self.sink.entry(&key).is_some_and(|call| call.is_inherited) => {
                ToolCall::default()
            }
            None => {
                self.sink.require_remembered(&key)?;
                let position = self.next_position(current, "result");
                let early =
                    EarlyOutput { record: current.origin.record.clone(), call: key, position };
                self.threads[current.thread].early_outputs.push(early);
                return Ok(());
            }
        };
        if let Some(response) = &mut thread.response {
            response.has_tool_output = true;
        }
        let result =
            current.origin.amendment(&key, format!("{key}:result")).duration_since(call.time);
        let (outcome, text) = ToolOutcome::of(output_of(item).unwrap_or_default(), call.actions);
        if let Some(call) = thread.calls.get_mut(&key) {
            call.progress = if outcome.success.is_some() {
                CallProgress::Decided
            } else {
                CallProgress::Undecided
            };
        }
        if call.awaits_agents {
            // The call came before the work that it reports, so the report is a step of its own.
            self.emit(result.returned(None))?;
            let step =
                current.origin.context(format!("{key}:report"), "subagent_report", output_of(item));
            return self.add_step(current, step);
        }
        let written = if outcome.is_patched { &call.paths[..] } else { &[] };
        let result = with_outcome(result, &outcome)
            .content("output", Some(text).filter(|text| !text.is_empty()))
            .files("writes", written, &call.paths)
            .with_removed(&call.removed_paths, &call.paths);
        self.emit(if outcome.is_correction {
            result.correcting(&["success", "status"])
        } else {
            result
        })
    }

    /// Makes a step of each output of the thread that is still without its call.
    pub(super) fn give_up_early_outputs(&mut self, thread: ThreadIndex) -> Result<()> {
        for EarlyOutput { record, call, position } in
            std::mem::take(&mut self.threads[thread].early_outputs)
        {
            let fields = record.fields();
            let origin = Origin { record: &record, time: fields.time() };
            let current = CurrentRecord { origin, thread, ordinal: fields.count("ordinal") };
            let step = origin.context("", "result_without_call", output_of(&item_of(&fields)));
            self.add_input_step_at(current, &position, step)?;
            self.sink.note_gap(origin, GapCause::CallNotFound, &call, self.report)?;
        }
        Ok(())
    }

    /// Reads the report that a command or a patch has finished. Other items only repeat a record.
    ///
    /// One that a script ran has an id of its own, and the script's output need not mention it.
    pub(super) fn read_finished_action(
        &mut self,
        current: CurrentRecord<'_>,
        item: &RawObject<'_>,
    ) -> Result<()> {
        // The user's own commands are no call's.
        let is_users = item.name("source").is_some_and(|source| source == "user_shell");
        if is_users || !Actions::default().add(item) {
            return Ok(());
        }
        let id = item.name("call_id").or_else(|| item.name("id")).unwrap_or_default();
        let thread = &self.threads[current.thread];
        let is_in_script = !thread.calls.contains_key(&id);
        let key =
            if is_in_script { thread.last_script.clone().unwrap_or_default() } else { id.clone() };
        if is_in_script {
            self.sink.require_remembered(&id)?;
            self.sink.require_remembered(&key)?;
            self.keep_record(current, "event_msg/item_completed")?;
        }
        let Some(call) = self.threads[current.thread].calls.get_mut(&key) else { return Ok(()) };
        let had_trouble = call.actions.has_trouble();
        call.actions.add(item);
        // A command can outlast its call, whose output has then been recorded.
        let is_news = match call.progress {
            CallProgress::Unanswered => false,
            _ if is_in_script => call.actions.has_trouble() && !had_trouble,
            progress => progress == CallProgress::Undecided,
        };
        if !is_news {
            return Ok(());
        }
        call.progress = CallProgress::Decided;
        let outcome = ToolOutcome::of_actions(call.actions);
        self.emit(with_outcome(current.origin.amendment(&key, format!("{key}:ended")), &outcome))
    }
}

/// The item in a record, which old versions write bare.
fn item_of<'a>(record: &RawObject<'a>) -> RawObject<'a> {
    record.get("payload").map_or_else(|| record.clone(), |payload| payload.object())
}

fn output_of(item: &RawObject<'_>) -> Option<String> {
    item.text("output").or_else(|| item.text("tools"))
}

fn with_outcome(result: ParsedEvent, outcome: &ToolOutcome) -> ParsedEvent {
    result
        .set("success", outcome.success)
        .set("exit_code", outcome.exit_code)
        .set("status", outcome.status)
}
