//! Tool calls, the decisions on them, and their results.

use super::pending_calls::PendingCall;
use super::reader::{CopilotReader, SourceEvent};
use super::tools::{Shell, action_of};
use super::totals::Tokens;
use crate::import::formats::conversation::{Call, CallEnd, CallResult, Decider};
use crate::import::input::json::{RawJson, RawObject};

impl CopilotReader {
    /// Adds the call that a message asks for, unless its start has given it already.
    pub(super) fn read_request(&mut self, event: &SourceEvent<'_>, request: &RawObject<'_>) {
        let id = request.name("toolCallId").unwrap_or_default();
        let started = self.calls.get(event.at.agent, &id);
        if !started.is_some_and(|call| std::mem::take(&mut call.lacks_request)) {
            self.add_call(event, request.name("name"), request);
        }
    }

    /// Adds the call of `tool` that `request` describes.
    fn add_call(
        &mut self,
        SourceEvent { at, key, .. }: &SourceEvent<'_>,
        tool: Option<String>,
        request: &RawObject<'_>,
    ) {
        let (source_id, tool) =
            (request.name("toolCallId").unwrap_or_default(), tool.unwrap_or_default());
        // Some models number their calls, so their id alone could name another after a rewind.
        let id =
            format!("{source_id}:{}", &key[key.ceil_char_boundary(key.len().saturating_sub(8))..]);
        // The arguments are a string if they are a patch, or if the client could not parse them.
        let input = request
            .get("arguments")
            .map(|it| it.as_string().unwrap_or_else(|| it.json().to_owned()));
        let arguments = RawObject::in_text(input.as_deref().unwrap_or_default());
        let action = action_of(&tool, input.as_deref().unwrap_or_default(), &arguments);
        if tool == "write_agent" {
            self.subagents.sender = Some(at.agent.to_owned());
        }
        self.calls.by_id.entry(source_id).or_default().push(PendingCall {
            id: id.clone(),
            agent: at.agent.to_owned(),
            is_for_background: tool == "task"
                && arguments.name("mode").is_some_and(|it| it == "background"),
            tool: tool.clone(),
            ..PendingCall::default()
        });
        self.conversation.call(*at, Call { id, name: tool, input, action, ..Call::default() });
    }

    /// Adds a call that no message asked for. Older versions keep no messages of subagents.
    pub(super) fn read_call_start(&mut self, event: &SourceEvent<'_>) {
        let id = event.data.name("toolCallId").unwrap_or_default();
        if self.calls.get(event.at.agent, &id).is_none() {
            self.add_call(event, event.data.name("toolName"), &event.data);
            if let Some(call) = self.calls.get(event.at.agent, &id) {
                call.lacks_request = true;
            }
        }
    }

    pub(super) fn read_typed_command(&mut self, SourceEvent { at, key, data }: &SourceEvent<'_>) {
        let command = data.object("arguments").string("command").or_else(|| data.text("arguments"));
        self.conversation.typed_command(*at, key, &command.unwrap_or_default(), None);
        let call = PendingCall { is_typed_by_person: true, ..PendingCall::default() };
        self.calls.by_id.entry(data.name("toolCallId").unwrap_or_default()).or_default().push(call);
    }

    pub(super) fn read_result(&mut self, event: &SourceEvent<'_>) {
        let SourceEvent { at, key, data } = event;
        let source_id = data.name("toolCallId").unwrap_or_default();
        let call = self.calls.take(at.agent, &source_id);
        let call =
            call.unwrap_or_else(|| PendingCall { id: source_id.clone(), ..PendingCall::default() });
        let result = result_of(&call, data);
        if call.is_typed_by_person || data.is_true("isUserRequested") {
            return self.conversation.context(*at, key, "command_output", result.output);
        }
        if let Some(model) = data.name("model") {
            self.state(at.agent).model = Some(model);
        }
        if call.is_for_background && !call.has_subagent && result.end == CallEnd::Succeeded {
            self.start_unannounced_subagent(*at, &source_id, &call.id);
        }
        self.conversation.result(*at, &call.id, result);
        self.subagents.note_return(&call.id);
        // A tool that makes images calls a model of its own.
        if data.get("toolUsage").is_some() {
            let counts = data.object("toolUsage");
            self.totals.add_whole_call(key, counts.name("model"), Tokens::of(&counts));
            self.add_model_call(*at, key, &counts, Some("tool"));
        }
    }
}

/// What the data of a `tool.execution_complete` says of `call`.
fn result_of(call: &PendingCall, data: &RawObject<'_>) -> CallResult {
    let (error, result) = (data.object("error"), data.object("result"));
    let message = error.text("message").or_else(|| data.string("error"));
    let output = result.text("content").or_else(|| data.string("result")).or(message);
    let text = output.as_deref().unwrap_or_default();
    let shell = Shell::after(&call.tool, text);
    let exit_code = match shell {
        Some(Shell::Exited(code)) => Some(code.into()),
        _ => None,
    };
    let is_refused = call.is_refused
        || matches!(error.name("code").as_deref(), Some("denied" | "rejected"))
        || text.starts_with("The user rejected this tool call");
    let end = match data.flag("success") {
        Some(true) if shell != Some(Shell::Running) => CallEnd::Succeeded,
        Some(false) if is_refused => CallEnd::Refused,
        Some(false) => CallEnd::Failed,
        _ => CallEnd::NotRecorded,
    };
    let is_against_rule =
        end == CallEnd::Refused && text.contains("denied due to the following rules");
    let edit = data.items("fileEdits").into_iter().map(RawJson::object).next();
    let edit_kind = edit.and_then(|edit| edit.name("kind"));
    let is_created =
        edit_kind.map_or_else(|| text.starts_with("Created file "), |it| it == "create");
    CallResult {
        end,
        exit_code: data.object("shellExecution").integer("exitCode").or(exit_code),
        is_new_file: (call.tool == "create" && is_created).then_some(true),
        decided_by: call.decided_by.or(is_against_rule.then_some(Decider::Rule)),
        output,
        before: None,
    }
}
