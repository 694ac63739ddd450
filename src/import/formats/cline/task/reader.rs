//! Makes steps of a task's requests, one after another.
//!
//! A step's key is the time of its shown message, which outlasts a return to a checkpoint. With only
//! the model's history to go by, it is the position there.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::history::Reply;
use super::requests::{
    Request, TOKEN_FIELDS, key_of, record_at, requests_in_history, shown_requests,
};
use super::results::{Part, count_results, outcome_of, pair, working_folder};
use super::shown::{Shown, reply_in};
use super::tools::ToolUse;
use crate::event::Timestamp;
use crate::import::formats::cline::{between, time_of, usage_in};
use crate::import::formats::common::counter::Counter;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Conversation, MAIN_AGENT, Prompt, Response, Rewriting,
};
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;
use crate::import::output::sink::SessionSink;

/// The elements in which a request has what the user typed.
const TYPED_TAGS: [&str; 4] = ["task", "feedback", "user_message", "answer"];

/// The state of the reading of one task.
struct TaskReader<'a, 's> {
    conversation: Conversation,
    /// The session as earlier imports left it.
    sink: Option<&'a SessionSink<'s>>,
    has_history: bool,
    /// The entries of the metadata that say which model was used from when, oldest first.
    models: Vec<RawObject<'a>>,
    keys: Counter,
    /// The range of messages that Cline has stopped sending, as JSON.
    dropped_range: Option<&'a str>,
    /// Whether a summary has been made, and the range has not changed for it yet.
    has_new_summary: bool,
}

/// The steps of a task. One of `shown` and `history` may be empty.
pub(super) fn read(
    shown: &[JsonRecord],
    history: &[JsonRecord],
    metadata: &RawObject<'_>,
    sink: Option<&SessionSink<'_>>,
) -> Conversation {
    let shown: Vec<_> = shown.iter().map(Shown::of).collect();
    let rewriting =
        Rewriting { deletes_abandoned_steps: true, has_positional_keys: shown.is_empty() };
    let mut reader = TaskReader {
        conversation: Conversation::new(rewriting),
        sink,
        has_history: !history.is_empty(),
        models: metadata.items("model_usage").into_iter().map(|it| it.object()).collect(),
        keys: Counter::default(),
        dropped_range: None,
        has_new_summary: false,
    };
    let (opening, rest) =
        shown.split_at(shown.iter().position(Shown::is_request).unwrap_or(shown.len()));
    let requests =
        if shown.is_empty() { requests_in_history(history) } else { shown_requests(rest, history) };
    if let Some(first) = requests.first() {
        reader.note_folder(first);
    }
    for (index, message) in opening.iter().enumerate() {
        reader.read_shown(message, index == 0);
    }
    let mut context = requests.first().map(|first| first.parts.clone()).unwrap_or_default();
    for (index, request) in requests.iter().enumerate() {
        context = reader.read_request(request, context, requests.get(index + 1));
    }
    reader.conversation
}

/// What the user typed, if `text` is a part of a request that has it in one of Cline's elements.
fn typed_in(text: &str) -> Option<&str> {
    TYPED_TAGS.iter().find_map(|tag| {
        let opening = format!("<{tag}>\n");
        let (before, _) = text.split_once(&opening)?;
        let is_introduced =
            ["The user", "[The user", "New ", "You seem"].iter().any(|it| before.starts_with(it));
        let is_own = before.is_empty() || (is_introduced && before.lines().count() <= 4);
        between(text, &opening, &format!("\n</{tag}>")).filter(|_| is_own)
    })
}

impl<'a> TaskReader<'a, '_> {
    fn note_folder(&mut self, request: &Request<'_>) {
        if let Some(folder) = request.parts.iter().rev().find_map(|part| working_folder(&part.text))
        {
            let key = format!("{}:place", request.key);
            self.conversation.place(request.at, &key, folder.to_owned(), None);
        }
    }

    /// Adds a request, of whose parts only `context` has not been read. Returns the same of `next`.
    fn read_request(
        &mut self,
        request: &Request<'a>,
        context: Vec<Part>,
        next: Option<&Request<'_>>,
    ) -> Vec<Part> {
        let (at, key) = (request.at, &request.key);
        self.note_folder(request);
        if let Some(message) = request.shown.first() {
            self.note_dropped_range(message, key);
        }
        self.read_context(request, context);
        let shown_reply = reply_in(request.shown);
        let mut reply = request.answer.as_ref().map_or_else(|| shown_reply.clone(), Reply::of);
        let parts = next.map(|next| next.parts.clone()).unwrap_or_default();
        if let Some(call) = reply.unclosed_call.take() {
            let count = |calls: &[ToolUse]| calls.iter().filter(|it| it.name == call.name).count();
            let times_run = count(&shown_reply.calls).max(count_results(&parts, &call.name));
            if times_run > count(&reply.calls) {
                reply.calls.push(call);
            }
        }
        if request.answer.is_some() {
            add_shown_details(&mut reply.calls, shown_reply.calls);
        } else if self.has_history && next.is_none() {
            // The history has yet to be saved, and will have the whole of each call.
            reply = Reply::default();
        }
        let (model, usage) = request.model_and_usage(&self.models);
        let is_answered = usage.is_some() || !reply.is_empty();
        if is_answered {
            let joined = |texts: &[String]| Some(texts.join("\n\n"));
            let (text, thinking) = (joined(&reply.texts), joined(&reply.thoughts));
            let response = Response { model, usage, text, thinking, ..Response::default() };
            self.conversation.response(at, key, response);
        }
        let may_be_short = is_answered && request.answer.is_none();
        let (results, context) = pair(&mut reply.calls, parts, may_be_short);
        let is_resumed = context.iter().any(|part| part.text.starts_with("[TASK RESUMPTION]"));
        let mut typed_answers = Vec::new();
        for (number, (call, result)) in (1..).zip(reply.calls.iter().zip(results)) {
            let typed =
                result.as_ref().filter(|it| request.shown.is_empty() && can_hold_prompt(call, it));
            typed_answers.extend(typed.filter(|it| typed_in(&it.text).is_some()).cloned());
            let id = format!("{}.{number}", key.trim_start_matches("request:"));
            let time = next.and_then(|next| next.at.origin.time);
            let ending = Ending { result, has_come: next.is_some(), time, is_resumed };
            self.read_call(request, &id, call, ending);
        }
        self.read_early_end(request);
        for message in request.shown.iter().skip(1) {
            self.read_shown(message, false);
        }
        typed_answers.extend(context);
        typed_answers
    }

    /// Adds the parts of a request that are not results. The shown messages have its prompts, if
    /// there are any of those.
    fn read_context(&mut self, request: &Request<'_>, parts: Vec<Part>) {
        let mut texts = Vec::new();
        for (number, part) in (1..).zip(&parts) {
            let typed = typed_in(&part.text);
            if let Some(text) = typed.filter(|_| request.shown.is_empty()) {
                let prompt = Prompt { text: Some(text.to_owned()), ..Prompt::default() };
                self.conversation.prompt(
                    request.at,
                    &format!("{}:prompt{number}", request.key),
                    prompt,
                );
            }
            // The files that a prompt mentions come after its element.
            let rest = typed.and_then(|typed| part.text.split_once(typed)?.1.split_once('>'));
            texts.push(rest.map_or(&*part.text, |(_, rest)| rest).trim());
        }
        texts.retain(|text| !text.is_empty());
        if !texts.is_empty() {
            let key = format!("{}:context", request.key);
            self.conversation.context(request.at, &key, "reminder", Some(texts.join("\n\n")));
        }
    }

    fn read_call(&mut self, request: &Request<'_>, id: &str, call: &ToolUse, ending: Ending) {
        let mut at = request.at;
        at.origin.time =
            call.shown.time.or(request.answer.as_ref().and_then(time_of)).or(at.origin.time);
        let action = call.action(ending.result.as_ref().map_or("", |result| &result.text));
        let (name, input) = (call.name.clone(), Some(call.input.clone()));
        self.conversation
            .call(at, Call { id: id.to_owned(), name, input, action, ..Call::default() });
        // These end a turn by showing their text, so what comes back is only the user's next prompt.
        let ends_turn = ["attempt_completion", "plan_mode_respond", "plan_mode_response"]
            .contains(&&*call.name)
            && call.argument("result").or_else(|| call.argument("response")).is_some();
        if ends_turn {
            self.conversation.end_turn_with(id);
        }
        let bare = |end| CallResult { end, ..CallResult::default() };
        let result = match ending.result {
            _ if ends_turn => bare(CallEnd::Succeeded),
            Some(result) => outcome_of(call, result),
            None if !ending.has_come => return,
            None if ending.is_resumed && !call.is_internal() => bare(CallEnd::Interrupted),
            None => bare(CallEnd::NotRecorded),
        };
        let is_accepted =
            result.output.as_ref().is_some_and(|it| it.starts_with("The user has accepted"));
        let trigger = match call.name.as_str() {
            "summarize_task" if result.end == CallEnd::Succeeded => Some("auto"),
            "condense" if is_accepted => Some("manual"),
            _ => None,
        };
        if !ends_turn {
            at.origin.time = ending.time;
        }
        self.conversation.result(at, id, result);
        if trigger.is_some() {
            self.has_new_summary = true;
            self.conversation.compaction(
                at,
                &format!("summary:{id}"),
                trigger,
                call.argument("context"),
            );
        }
    }

    /// Adds what cut the reply to `request` short, if anything did.
    fn read_early_end(&mut self, request: &Request<'_>) {
        let (at, key) = (request.at, format!("{}:ended", request.key));
        let details = request.shown.first().map(Shown::details).unwrap_or_default();
        let text = request
            .answer
            .as_ref()
            .filter(|_| request.shown.is_empty())
            .and_then(|it| it.text("content"));
        let ends_with = |note| text.as_ref().is_some_and(|text| text.trim_end().ends_with(note));
        let reason = details.string("cancelReason");
        let has_own_error =
            request.shown.iter().any(|it| ["api_req_failed", "error_retry"].contains(&&*it.kind));
        if reason.as_deref() == Some("user_cancelled")
            || ends_with("[Response interrupted by user]")
        {
            self.conversation.interruption(at, &key, None);
        } else if (reason.is_some() && !has_own_error)
            || ends_with("[Response interrupted by API Error]")
        {
            self.conversation.error(
                at,
                &key,
                "api_error",
                details.string("streamingFailedMessage"),
            );
        }
    }

    /// Adds a compaction if Cline has dropped more messages, and has not summarised them.
    fn note_dropped_range(&mut self, request: &Shown<'a>, key: &str) {
        let range = request.fields.get("conversationHistoryDeletedRange").map(|range| range.json());
        if std::mem::replace(&mut self.dropped_range, range) != range
            && range.is_some()
            && !std::mem::take(&mut self.has_new_summary)
        {
            let at = record_at(request.record);
            self.conversation.compaction(at, &format!("{key}:dropped"), Some("auto"), None);
        }
    }

    fn read_shown(&mut self, message: &Shown<'_>, is_first: bool) {
        let (at, key) = (record_at(message.record), key_of("shown", message, &mut self.keys));
        let text = Some(message.text.clone()).filter(|text| !text.is_empty());
        match message.kind.as_str() {
            kind if ["task", "user_feedback"].contains(&kind) || (is_first && kind == "text") => {
                self.conversation.prompt(at, &key, Prompt { text, ..Prompt::default() });
            }
            // The last of these only says that Cline has given up, and the error follows.
            "error_retry" if message.details().is_true("failed") => {}
            "api_req_failed" | "error_retry" => {
                self.conversation.error(at, &key, "api_error", text)
            }
            "subagent_usage" => {
                let usage = usage_in(&message.details(), TOKEN_FIELDS, false);
                self.conversation
                    .step(at, at.origin.custom("subagents_completed", key).set("usage", usage));
            }
            "deleted_api_reqs" => self.read_restore(at, &key, message),
            _ if message.is_in_reply() => {}
            kind if message.is_known() => self.conversation.keep(at, &key, kind),
            kind => self.conversation.keep_unknown(
                at,
                &key,
                if kind.is_empty() { "message" } else { kind },
            ),
        }
    }

    /// Adds a step for the requests that a return to a checkpoint deleted, of which only the sum of
    /// their tokens is left. It gives that sum unless an earlier import saw those requests.
    fn read_restore(&mut self, at: AgentRecord<'_>, key: &str, message: &Shown<'_>) {
        let is_counted = self.sink.is_some_and(|sink| {
            let last_step = sink.ledger().last_step_of_agent.get(MAIN_AGENT);
            sink.is_old(key) || last_step.is_some_and(|step| !self.conversation.has(step))
        });
        let usage = usage_in(&message.details(), TOKEN_FIELDS, false).filter(|_| !is_counted);
        let checkpoint = self.conversation.point(MAIN_AGENT);
        self.conversation.step(at, at.origin.custom("steps_deleted", key).set("usage", usage));
        self.conversation.go_back(MAIN_AGENT, &checkpoint);
    }
}

/// What the next request says of a call.
struct Ending {
    result: Option<Part>,
    /// Whether there is a next request yet, and its time.
    has_come: bool,
    time: Option<Timestamp>,
    /// Whether the task was stopped before it.
    is_resumed: bool,
}

/// Whether the `result` of `call` can be something that the user typed, and not a file or an output.
fn can_hold_prompt(call: &ToolUse, result: &Part) -> bool {
    call.is_internal() || result.text.starts_with("The user denied this operation")
}

/// Gives each of `calls` what the user was shown of it, and adds the command that a result offered,
/// if that was run.
fn add_shown_details(calls: &mut Vec<ToolUse>, shown: Vec<ToolUse>) {
    if let [.., result, command] = &shown[..]
        && (&*result.name, &*command.name) == ("attempt_completion", "execute_command")
        && calls.last().is_some_and(|last| last.name == result.name)
    {
        calls.push(command.clone());
    }
    let mut by_tool = HashMap::<_, VecDeque<_>>::default();
    for call in shown {
        by_tool.entry(call.name).or_default().push_back(call.shown);
    }
    for call in calls {
        call.shown = by_tool.get_mut(&call.name).and_then(VecDeque::pop_front).unwrap_or_default();
    }
}
