//! Makes steps of Pi's messages, and of those of the subagents that an extension keeps in a result.

use super::reader::PiReader;
use super::tools::{action_of, result_of};
use super::usage::usage_of;
use crate::event::own::GapCause;
use crate::import::formats::common::texts::as_paragraphs;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Prompt, Response, Subagent, ToolAction,
};
use crate::import::input::json::{RawJson, RawObject};

impl PiReader {
    pub(super) fn read_message(&mut self, at: AgentRecord<'_>, key: &str, message: &RawObject<'_>) {
        let text = || message.text("content");
        match message.name("role").unwrap_or_default().as_str() {
            "user" => {
                let times = message.time().zip(self.result_time).filter(|_| at.agent == self.agent);
                let is_mid_turn = times.is_some_and(|(typed, result)| typed < result);
                let (text, context) = match text().as_deref().and_then(skill_command) {
                    Some((command, skill)) => (Some(command), Some(skill)),
                    None => (text(), None),
                };
                self.conversation.prompt(at, key, Prompt { text, context, is_mid_turn });
            }
            "assistant" => self.read_response(at, key, message),
            "toolResult" => self.read_result(at, key, message),
            "system" | "developer" => {
                let sections = message.object("sections").members();
                let sections = sections.filter_map(|(_, section)| section.as_string());
                let text = as_paragraphs(text().into_iter().chain(sections));
                self.conversation.context(at, key, "instructions", text);
            }
            "bashExecution" => {
                let command = message.string("command").unwrap_or_default();
                self.conversation.typed_command(at, key, &command, message.text("output"));
            }
            "custom" | "hookMessage" => self.conversation.context(at, key, "extension", text()),
            "branchSummary" | "compactionSummary" => {
                self.conversation.context(at, key, "compaction_summary", message.text("summary"));
            }
            // In oh-my-pi, the files that a prompt names.
            "fileMention" => {
                self.conversation.context(at, key, "attachment", message.text("files"))
            }
            role => self.conversation.keep_unknown(at, key, &format!("message/{role}")),
        }
    }

    fn read_response(&mut self, at: AgentRecord<'_>, key: &str, message: &RawObject<'_>) {
        let blocks: Vec<_> = message.items("content").into_iter().map(RawJson::object).collect();
        let texts = |field| as_paragraphs(blocks.iter().filter_map(|block| block.string(field)));
        let calls: Vec<_> = blocks.iter().filter(|block| block.kind() == "toolCall").collect();
        let response = Response {
            model: message.name("responseModel").or_else(|| message.name("model")),
            usage: usage_of(message),
            text: message.string("content").or_else(|| texts("text")),
            thinking: texts("thinking"),
            ..Response::default()
        };
        if at.agent == self.agent {
            self.subagents.note_response();
            self.model = response.model.clone().or(self.model.take());
        }
        let stop_reason = message.name("stopReason").unwrap_or_default();
        // Pi also writes a message for a request that got no answer at all.
        let is_answered = !matches!(stop_reason.as_str(), "aborted" | "error")
            || response.usage.is_some()
            || response.text.is_some()
            || response.thinking.is_some()
            || !calls.is_empty();
        if is_answered {
            self.conversation.response(at, key, response);
        }
        for call in calls {
            self.add_call(at, key, call);
        }
        let (key, error) = (format!("{key}:end"), message.text("errorMessage"));
        match stop_reason.as_str() {
            "aborted" => self.conversation.interruption(at, &key, error),
            "error" => self.conversation.error(at, &key, "api_error", error),
            _ => {}
        }
    }

    /// Adds a call that the message `key` has, and returns its id in the conversation.
    ///
    /// Some models number their calls, so the source's id alone could name another call in a fork.
    fn add_call(&mut self, at: AgentRecord<'_>, key: &str, call: &RawObject<'_>) -> String {
        let source_id = call.name("id").unwrap_or_default();
        let short_id = source_id.split('|').next().unwrap_or_default();
        let id = format!("{short_id}:{}", key.split_once(':').map_or(key, |(_, time)| time));
        let name = call.name("name").unwrap_or_default();
        let action = action_of(&name, &call.object("arguments"));
        if matches!(action, ToolAction::Delegate) && at.agent == self.agent {
            self.subagents.note_call(&id, &call.object("arguments"));
        }
        let input = call.get("arguments").map(|arguments| arguments.json().to_owned());
        self.conversation.call(at, Call { id: id.clone(), name, input, action, ..Call::default() });
        self.calls.insert(source_id, id.clone());
        id
    }

    fn read_result(&mut self, at: AgentRecord<'_>, key: &str, message: &RawObject<'_>) {
        let source_id = message.name("toolCallId").unwrap_or_default();
        let id = self.calls.get(&source_id).cloned().unwrap_or(source_id);
        self.read_nested_calls(at, key, &message.object("nestedCalls"));
        let has_subagents = at.agent == self.agent
            && (self.subagents.note_result(&id) || self.read_subagents(at, &id, message));
        self.conversation.result(at, &id, result_of(message));
        // The tokens of a tool that ran subagents are the sum of theirs.
        if !has_subagents {
            self.side_call(at, key, message, None, "tool");
        }
    }

    /// Adds the calls that a tool made of other tools, as a script does. Their output is not recorded.
    fn read_nested_calls(&mut self, at: AgentRecord<'_>, key: &str, nested: &RawObject<'_>) {
        for call in nested.items("calls").into_iter().map(RawJson::object) {
            let id = self.add_call(at, key, &call);
            let end = match call.name("status").as_deref() {
                Some("ok") => CallEnd::Succeeded,
                Some("error") => CallEnd::Failed,
                _ => continue,
            };
            let result = CallResult { end, output: call.text("error"), ..CallResult::default() };
            self.conversation.result(at, &id, result);
        }
        if nested.flag("complete") == Some(false) {
            self.conversation.gap(at, GapCause::RecordSkipped, "nested calls");
        }
    }

    /// Adds the subagents whose messages are in the `result` of `call`. False if there are none.
    fn read_subagents(&mut self, at: AgentRecord<'_>, call: &str, result: &RawObject<'_>) -> bool {
        let details = result.object("details");
        let is_chain = details.name("mode").is_some_and(|mode| mode == "chain");
        let runs = details.items("results").into_iter().map(RawJson::object);
        let mut previous: Option<String> = None;
        for (number, run) in (1..).zip(runs) {
            let messages: Vec<_> = run.items("messages").into_iter().map(RawJson::object).collect();
            let Some(first) = messages.first().filter(|first| first.has("role")) else { continue };
            let id = format!("{call}.{number}");
            let subagent = Subagent {
                id: id.clone(),
                call: Some(call.to_owned()),
                agent_type: run.name("agent"),
                model: run.name("model"),
                is_in_background: false,
            };
            let record = at.origin.record;
            let started = AgentRecord::new(record, first.time().or(at.origin.time), at.agent);
            self.conversation.start_subagent(started, subagent);
            if let Some(previous) = previous.filter(|_| is_chain) {
                let point = self.conversation.point(&previous);
                self.conversation.also_follow(&id, &point);
            }
            // Its calls may have the same ids as its parent's, which still await their results.
            let calls_of_parent = std::mem::take(&mut self.calls);
            for (position, message) in (1..).zip(&messages) {
                let at = AgentRecord::new(record, message.time().or(at.origin.time), &id);
                self.read_message(at, &format!("subagent:{id}.{position}"), message);
            }
            self.calls = calls_of_parent;
            previous = Some(id);
        }
        previous.is_some()
    }
}

/// The `/skill:` command that Pi turned into `prompt`, and the text of that skill.
fn skill_command(prompt: &str) -> Option<(String, String)> {
    const END: &str = "\n</skill>";
    let (name, _) = prompt.strip_prefix("<skill name=\"")?.split_once("\" location=\"")?;
    let (skill, arguments) = prompt.split_at(prompt.find(END)? + END.len());
    let command = format!("/skill:{name} {}", arguments.trim());
    Some((command.trim_end().to_owned(), skill.to_owned()))
}
