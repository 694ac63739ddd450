//! Reads messages by their roles, with their blocks or their `tool_calls`.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::tools::action_of;
use crate::event::{Timestamp, Usage};
use crate::import::formats::common::anthropic::{
    self, block_text, blocks_of, keep_other_block, server_result,
};
use crate::import::formats::common::openai;
use crate::import::formats::common::refusals::is_refusal;
use crate::import::formats::conversation::{
    AgentRecord, Call, CallEnd, CallResult, Conversation, MAIN_AGENT, Prompt, Response,
};
use crate::import::input::json::{RawJson, RawObject};
use crate::import::input::transcript::JsonRecord;

/// The role of the record with which Hermes describes a session.
pub(super) const HEADER_ROLE: &str = "session_meta";

/// Tells a conversation what one list of messages says.
#[derive(Default)]
pub(super) struct MessageReader {
    pub(super) conversation: Conversation,
    /// How many messages and items have been read.
    count: usize,
    has_messages: bool,
    call_count: usize,
    /// For each of the source's ids, the numbers of the calls with it that have no result.
    ///
    /// Calls are keyed by number, so that two runs that differ in a call differ under one key.
    open_calls: HashMap<String, VecDeque<usize>>,
    /// The ids of the calls of the last response that made any, in order.
    latest_calls: VecDeque<String>,
    /// The response that the last message was part of.
    response: Option<OpenResponse>,
    /// The model of the document, for a response that names none.
    model: Option<String>,
}

/// A response of which further parts may follow.
struct OpenResponse {
    key: String,
    /// The source's id for it.
    id: Option<String>,
    /// Whether it has an item of the Responses API, which gives each part of a reply on its own.
    has_item: bool,
    /// The number of the last call before it.
    calls_before: usize,
}

impl MessageReader {
    /// Whether it has read a message with a known role.
    pub(super) fn has_messages(&self) -> bool {
        self.has_messages
    }

    /// Whether it has read no record.
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Reads a document, such as the body of a request, that holds these `messages`.
    pub(super) fn read_document(
        mut self,
        record: &JsonRecord,
        document: &RawObject<'_>,
        messages: Vec<RawJson<'_>>,
    ) -> Conversation {
        self.model = document.name("model");
        let system =
            ["system", "instructions", "system_prompt"].iter().find_map(|it| document.text(it));
        if system.is_some() {
            let at = AgentRecord::new(record, None, MAIN_AGENT);
            self.conversation.context(at, "system", "instructions", system);
        }
        let reply = document.get("response").filter(|reply| is_reply(&reply.object()));
        for message in messages.into_iter().chain(reply) {
            let message = record.with_json(message.json());
            self.read(&message, &message.fields());
        }
        self.conversation
    }

    /// Reads a message, an item, or a whole reply of one of the APIs.
    pub(super) fn read(&mut self, record: &JsonRecord, fields: &RawObject<'_>) {
        let at = AgentRecord::new(record, time_of(fields), MAIN_AGENT);
        if fields.has("role") || !is_reply(fields) {
            return self.read_message(at, fields);
        }
        self.response = None;
        self.count += 1;
        let key = self.open_response(None, true);
        let (model, usage) = (fields.name("model"), usage_of(fields));
        self.add_to_response(at, &key, Response { model, usage, ..Response::default() });
        let choice = fields.items("choices").first().and_then(|it| it.object().get("message"));
        for part in choice.into_iter().chain(fields.items("output")) {
            let part = record.with_json(part.json());
            self.read_message(AgentRecord::new(&part, at.origin.time, MAIN_AGENT), &part.fields());
        }
        self.response = None;
    }

    fn read_message(&mut self, at: AgentRecord<'_>, message: &RawObject<'_>) {
        self.count += 1;
        let (key, role) = (self.key(), role_of(message));
        match role.as_str() {
            "" => return self.read_item(at, message),
            "assistant" => self.read_response(at, message),
            "system" | "developer" => {
                self.conversation.context(at, &key, "instructions", message.text("content"));
            }
            "user" => self.read_user_message(at, message),
            "tool" | "function" => {
                let names = ["tool_call_id", "tool_name", "name"].map(|field| message.name(field));
                let has_id = names[0].is_some();
                let open = names.into_iter().flatten().find(|it| self.open_calls.contains_key(it));
                let id = open.or_else(|| self.next_open_call().filter(|_| !has_id));
                self.add_result(at, id, stated_result(message, message.text("content")));
            }
            HEADER_ROLE => return self.conversation.keep(at, &key, HEADER_ROLE),
            _ => return self.conversation.keep_unknown(at, &key, &format!("role/{role}")),
        }
        self.has_messages = true;
        self.response.take_if(|_| role != "assistant");
    }

    /// Reads a prompt, or Anthropic's results and any text that comes with them.
    fn read_user_message(&mut self, at: AgentRecord<'_>, message: &RawObject<'_>) {
        let (results, others): (Vec<_>, Vec<_>) =
            blocks_of(message).into_iter().partition(|it| it.object().kind() == "tool_result");
        for block in results.iter().map(|block| block.object()) {
            let result = stated_result(&block, block.text("content"));
            self.add_result(at, block.name("tool_use_id"), result);
        }
        let texts: Vec<_> = others.into_iter().map(block_text).collect();
        let (key, text) = (self.key(), (!texts.is_empty()).then(|| texts.join("\n")));
        if !results.is_empty() {
            if text.is_some() {
                self.conversation.context(at, &key, "with_result", text);
            }
        } else if message.is_true("injected") {
            self.conversation.context(at, &key, "instructions", text);
        } else {
            self.conversation.prompt(at, &key, Prompt { text, ..Prompt::default() });
        }
    }

    fn read_response(&mut self, at: AgentRecord<'_>, message: &RawObject<'_>) {
        let key = self.open_response(message.name("id"), false);
        let response = Response {
            model: message.name("model"),
            usage: usage_of(message),
            thinking: message.string("reasoning_content").or_else(|| message.string("reasoning")),
            text: message.string("refusal"),
            ..Response::default()
        };
        self.add_to_response(at, &key, response);
        for block in blocks_of(message) {
            self.read_block(at, &key, block);
        }
        // A database that holds messages has this list as a string.
        let as_text = message.string("tool_calls").map(|list| format!("{{\"list\":{list}}}"));
        let listed = as_text.as_deref().map(|text| RawObject::in_text(text).items("list"));
        for call in listed.unwrap_or_else(|| message.items("tool_calls")) {
            let call = call.object();
            let function = call.get("function").or(call.get("custom")).map(RawJson::object);
            self.add_function_call(at, call.name("id"), function.as_ref().unwrap_or(&call));
        }
        let function = message.object("function_call");
        if function.first_value().is_some() {
            self.add_function_call(at, None, &function);
        }
    }

    /// Reads one block of the response `key`.
    fn read_block(&mut self, at: AgentRecord<'_>, key: &str, block: RawJson<'_>) {
        let (fields, mut part) = (block.object(), Response::default());
        match fields.kind().as_str() {
            "tool_use" => return self.add_function_call(at, fields.name("id"), &fields),
            "server_tool_use" | "mcp_tool_use" => {
                let (name, input) =
                    (fields.name("name").unwrap_or_default(), arguments_of(&fields));
                let call = Call { name, input, is_run_by_server: true, ..Call::default() };
                return self.add_call(at, fields.name("id"), call);
            }
            kind if kind.ends_with("_tool_result") => {
                return self.add_result(at, fields.name("tool_use_id"), server_result(&fields));
            }
            "thinking" => part.thinking = fields.string("thinking"),
            "refusal" => part.text = fields.string("refusal"),
            "" | "text" | "output_text" | "input_text" => part.text = Some(block_text(block)),
            kind => {
                let message = self.key();
                keep_other_block(&mut self.conversation, at, &message, kind);
            }
        }
        self.add_to_response(at, key, part);
    }

    /// The key of the message that is being read.
    pub(super) fn key(&self) -> String {
        format!("message{}", self.count)
    }

    /// The key of the response that the current message or item is part of, which may be a new one.
    pub(super) fn open_response(&mut self, id: Option<String>, is_item: bool) -> String {
        self.response
            .take_if(|open| !(is_item || open.has_item || (id.is_some() && id == open.id)));
        let (key, calls_before) = (self.key(), self.call_count);
        let open =
            self.response.get_or_insert(OpenResponse { key, id, has_item: false, calls_before });
        open.has_item |= is_item;
        open.key.clone()
    }

    /// Notes that what follows is no part of the last response.
    pub(super) fn close_response(&mut self) {
        self.response = None;
    }

    pub(super) fn add_to_response(&mut self, at: AgentRecord<'_>, key: &str, part: Response) {
        let model = part.model.or_else(|| self.model.clone());
        self.conversation.response(at, key, Response { model, ..part });
    }

    /// Adds a call of the tool that `function` names.
    pub(super) fn add_function_call(
        &mut self,
        at: AgentRecord<'_>,
        id: Option<String>,
        function: &RawObject<'_>,
    ) {
        let (name, input) = (function.name("name").unwrap_or_default(), arguments_of(function));
        let action = action_of(&name, input.as_deref().unwrap_or_default());
        self.add_call(at, id, Call { name, input, action, ..Call::default() });
    }

    /// Adds a call. If the source gives it no `id`, its result names its tool.
    pub(super) fn add_call(&mut self, at: AgentRecord<'_>, id: Option<String>, call: Call) {
        self.call_count += 1;
        let id = id.unwrap_or_else(|| call.name.clone());
        let open = self.open_calls.entry(id.clone()).or_default();
        // An id that is used again no longer names a call of an earlier response.
        let calls_before = self.response.as_ref().map_or(0, |response| response.calls_before);
        if open.back().is_some_and(|number| *number <= calls_before) {
            open.clear();
        }
        open.push_back(self.call_count);
        if self.call_count == calls_before + 1 {
            self.latest_calls.clear();
        }
        self.latest_calls.push_back(id);
        self.conversation.call(at, Call { id: self.call_count.to_string(), ..call });
    }

    /// The id of the first of the latest calls that has no result.
    fn next_open_call(&mut self) -> Option<String> {
        while !self.open_calls.contains_key(self.latest_calls.front()?) {
            self.latest_calls.pop_front();
        }
        self.latest_calls.front().cloned()
    }

    /// Adds the result of the call `id`.
    pub(super) fn add_result(
        &mut self,
        at: AgentRecord<'_>,
        id: Option<String>,
        result: CallResult,
    ) {
        let id = id.unwrap_or_default();
        let number = self.open_calls.get_mut(&id).and_then(VecDeque::pop_front);
        if self.open_calls.get(&id).is_some_and(VecDeque::is_empty) {
            self.open_calls.remove(&id);
        }
        let call = number.map_or_else(
            || {
                // It takes a number too, so that each such result has a key of its own.
                self.call_count += 1;
                format!("unknown{}", self.call_count)
            },
            |number| number.to_string(),
        );
        self.conversation.result(at, &call, result);
    }
}

/// The role of `message` in lower case, since a list may have been written by hand. Empty if it has none.
pub(super) fn role_of(message: &RawObject<'_>) -> String {
    message.name("role").unwrap_or_default().trim().to_ascii_lowercase()
}

/// Whether `record` is a whole reply of one of the APIs.
fn is_reply(record: &RawObject<'_>) -> bool {
    record.has("choices")
        || record.name("object").is_some_and(|object| object == "response")
        || role_of(record) == "assistant"
}

fn time_of(message: &RawObject<'_>) -> Option<Timestamp> {
    let parse = |name| Timestamp::parse(message.get(name)?.json().trim_matches('"'));
    ["timestamp", "created_at", "created"].into_iter().find_map(parse)
}

/// The tokens of a reply. Only Anthropic's count of input leaves out what was cached.
///
/// `None` if all are 0, as from a gateway that has no counts.
fn usage_of(reply: &RawObject<'_>) -> Option<Usage> {
    let usage = reply.object("usage");
    let tokens = if usage.has("prompt_tokens") || usage.has("input_tokens_details") {
        openai::usage_of(&usage)
    } else {
        anthropic::usage_of(&usage)
    };
    tokens.filter(|tokens| tokens.buckets().into_iter().any(|count| count > Some(0)))
}

/// The arguments of a call, which OpenAI gives as a string and Anthropic as an object.
pub(super) fn arguments_of(call: &RawObject<'_>) -> Option<String> {
    let arguments = ["arguments", "input", "args"].iter().find_map(|name| call.get(name))?;
    Some(arguments.as_string().unwrap_or_else(|| arguments.json().to_owned()))
}

/// The result that returned `output`, with an outcome only if `fields` or the words of a refusal state it.
pub(super) fn stated_result(fields: &RawObject<'_>, output: Option<String>) -> CallResult {
    let end = match (fields.flag("is_error"), fields.name("status").as_deref()) {
        (Some(false), _) | (None, Some("success")) => CallEnd::Succeeded,
        _ if output.as_deref().is_some_and(is_refusal) => CallEnd::Refused,
        (Some(true), _) | (None, Some("error" | "failed")) => CallEnd::Failed,
        _ => CallEnd::NotRecorded,
    };
    CallResult { end, output, ..CallResult::default() }
}
