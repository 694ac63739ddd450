//! Reads an answer: the calls of a model, their tokens, the tools that they called, and any error.

use super::agent::Request;
use super::reader::{Current, Reader};
use super::session::{plain_id, time_in};
use super::tools;
use crate::event::Usage;
use crate::import::formats::common::texts::as_paragraphs;
use crate::import::formats::conversation::{AgentRecord, Response};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// One call of a model. An older version, or a retry, puts several in one message.
#[derive(Default)]
struct Step<'a> {
    start: Option<&'a JsonRecord>,
    finish: Option<&'a JsonRecord>,
    texts: Vec<String>,
    thoughts: Vec<String>,
    tools: Vec<&'a JsonRecord>,
}

impl Reader {
    pub(super) fn read_answer(&mut self, current: Current<'_>, request: Request) {
        let Current { message, key, .. } = current;
        let info = message.info.fields();
        let is_summary = info.is_true("summary") || matches!(request, Request::Compaction { .. });
        let mut steps = self.split_into_steps(current);
        let has_step_tokens = steps.iter().any(|step| step.finish.is_some());
        let own_usage = usage_of(&info, &info).filter(|_| !has_step_tokens);
        if steps.is_empty() && own_usage.is_some() {
            steps.push(Step::default());
        }
        for (number, step) in (1..).zip(&steps) {
            let is_by_model = step.start.or(step.finish).is_some() || own_usage.is_some();
            if !is_by_model && request == Request::TypedCommand {
                step.tools.iter().for_each(|tool| self.read_typed_command(current, tool));
                continue;
            }
            if is_by_model || request != Request::Subtask {
                let finish = step.finish.map(JsonRecord::fields).unwrap_or_default();
                let response = Response {
                    model: finish.name("_model").or_else(|| info.name("modelID")),
                    usage: usage_of(&finish, &info).or(own_usage.filter(|_| number == steps.len())),
                    text: as_paragraphs(step.texts.iter().cloned()),
                    thinking: as_paragraphs(step.thoughts.iter().cloned()),
                    purpose: is_summary.then_some("compaction"),
                    ..Response::default()
                };
                let key = if number == 1 { key.to_owned() } else { format!("{key}:step{number}") };
                let at = step.start.map_or(current.start(), |start| current.at(start, None));
                self.conversation.response(at, &key, response);
            }
            self.read_calls(current, &step.tools);
        }
        let is_finished = has_step_tokens || message.completed().is_some();
        if !self.read_error(current, &info) && is_summary && is_finished {
            let trigger = match request {
                Request::Compaction { trigger } => Some(trigger),
                _ => None,
            };
            let summary = as_paragraphs(steps.into_iter().flat_map(|step| step.texts));
            let key = format!("{key}:compaction");
            self.conversation.compaction(end_of(current), &key, trigger, summary);
        }
    }

    /// Sorts the parts of an answer into steps, and keeps those that belong to none.
    fn split_into_steps<'a>(&mut self, current: Current<'a>) -> Vec<Step<'a>> {
        let mut steps = Vec::<Step<'a>>::new();
        for (number, record) in (1..).zip(&current.message.parts) {
            let part = record.fields();
            let kind = part.kind();
            let is_new = match kind.as_str() {
                "step-start" => true,
                "step-finish" => steps.last().is_none_or(|step| step.finish.is_some()),
                "text" | "reasoning" | "tool" => steps.is_empty(),
                _ => {
                    self.keep_part(current, number, record);
                    continue;
                }
            };
            steps.extend(is_new.then(Step::default));
            let Some(step) = steps.last_mut() else { continue };
            match kind.as_str() {
                "step-start" => step.start = Some(record),
                "step-finish" => step.finish = Some(record),
                "text" => step.texts.extend(part.string("text")),
                "reasoning" => step.thoughts.extend(part.string("text")),
                _ => step.tools.push(record),
            }
        }
        steps
    }

    /// Adds the calls that one step made, and then what came of each.
    fn read_calls(&mut self, current: Current<'_>, records: &[&JsonRecord]) {
        let mut added = Vec::new();
        for &record in records {
            let part = record.fields();
            let state = part.object("state");
            // A call that is pending may not have all of its arguments yet.
            let is_pending =
                matches!(state.name("status").as_deref(), Some("pending" | "streaming"));
            if !is_pending || current.is_past {
                // Some models use the same ids in every answer.
                let id = plain_id(&tools::call_id(&part).unwrap_or_default());
                let id = format!("{}:{id}", current.key);
                let at = current.at(record, time_in(&state, "start"));
                self.conversation.call(at, tools::call(id.clone(), &part));
                added.push((id, at, part, state));
            }
        }
        for (id, at, part, state) in added {
            if tools::is_delegation(&part) {
                self.read_delegation(current, at, &id, &state);
            }
            if let Some(result) = tools::result(&part) {
                let at = current.at(at.origin.record, time_in(&state, "end"));
                self.conversation.result(at, &id, result);
            }
        }
    }

    fn read_typed_command(&mut self, current: Current<'_>, record: &JsonRecord) {
        let state = record.fields().object("state");
        let command = state.object("input").string("command").unwrap_or_default();
        let output = state.string("output").or_else(|| state.object("metadata").string("output"));
        self.conversation.typed_command(current.at(record, None), current.key, &command, output);
    }

    /// Reads a compaction that is one message, with its own summary and tokens.
    pub(super) fn read_flat_compaction(&mut self, current: Current<'_>, info: &RawObject<'_>) {
        let (at, key) = (current.start(), current.key);
        if let Some(usage) = usage_of(info, info) {
            let (model, purpose) = (info.name("modelID"), Some("compaction"));
            let response = Response { model, usage: Some(usage), purpose, ..Response::default() };
            self.conversation.response(at, key, response);
        }
        if !self.read_error(current, info) {
            let reason = info.name("reason");
            let trigger = reason.as_deref().filter(|it| matches!(*it, "auto" | "manual"));
            let key = format!("{key}:compaction");
            self.conversation.compaction(at, &key, trigger, info.string("summary"));
        }
    }

    /// Adds the error or the interruption that ended a message. False if it has neither.
    pub(super) fn read_error(&mut self, current: Current<'_>, info: &RawObject<'_>) -> bool {
        let Some(whole) = info.get("error") else { return false };
        let error = whole.object();
        let name = error.name("name").or_else(|| error.name("type"));
        let text = error.object("data").string("message").or_else(|| error.string("message"));
        let (at, key) = (end_of(current), format!("{}:error", current.key));
        if matches!(name.as_deref(), Some("MessageAbortedError" | "aborted")) {
            self.conversation.interruption(at, &key, text);
        } else {
            self.conversation.error(at, &key, "api_error", text.or(name).or(Some(whole.text())));
        }
        true
    }
}

/// The message, at the time when it ended.
fn end_of(current: Current<'_>) -> AgentRecord<'_> {
    let message = current.message;
    let last_part = message.parts.last().map(|part| current.at(part, None).origin.time);
    let time = message.completed().or(last_part.flatten()).or(current.start().origin.time);
    AgentRecord::new(&message.info, time, &current.agent.id)
}

/// The `tokens` of `object`, which is the message that `info` describes or one of its parts.
///
/// `None` if all are 0, which is what OpenCode writes where the provider gave none.
fn usage_of(object: &RawObject<'_>, info: &RawObject<'_>) -> Option<Usage> {
    let tokens = object.object("tokens");
    let cache = tokens.object("cache");
    let mut buckets =
        [tokens.count("input"), tokens.count("output"), cache.count("read"), cache.count("write")];
    let reasoning = tokens.count("reasoning").unwrap_or(0);
    let (sum, output) = (buckets.iter().flatten().sum::<u64>(), buckets[1].unwrap_or(0));
    // Later versions take reasoning out of the output. Earlier ones pass on what the provider said.
    let is_reasoning_apart = reasoning > output
        || match tokens.count("total").filter(|total| *total > 0) {
            Some(total) => total.abs_diff(sum + reasoning) < total.abs_diff(sum),
            None => {
                let provider = info.name("providerID").unwrap_or_default();
                info.is_true("flat") || ["google", "google-vertex", "xai"].contains(&&*provider)
            }
        };
    if is_reasoning_apart && reasoning > 0 {
        buckets[1] = Some(output + reasoning);
    }
    (sum + reasoning > 0).then(|| Usage::from_buckets(buckets))
}
