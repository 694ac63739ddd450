//! Reads the items of OpenAI's Responses API that are not messages.

use super::reader::{MessageReader, arguments_of, stated_result};
use super::tools::action_of_item;
use crate::import::formats::conversation::{AgentRecord, Call, CallEnd, CallResult, Response};
use crate::import::input::json::{RawJson, RawObject};

/// The calls that the server runs, each of which holds its own result.
#[rustfmt::skip]
const SERVER_CALLS: [&str; 5] =
    ["code_interpreter_call", "file_search_call", "image_generation_call", "mcp_call", "web_search_call"];
/// The calls of the tools that OpenAI defines and the caller runs.
const DEFINED_CALLS: [&str; 4] =
    ["apply_patch_call", "computer_call", "local_shell_call", "shell_call"];
/// The items that hold no step.
const BOOKKEEPING: [&str; 4] =
    ["item_reference", "mcp_approval_request", "mcp_approval_response", "mcp_list_tools"];

impl MessageReader {
    /// Reads a record that has no role.
    pub(super) fn read_item(&mut self, at: AgentRecord<'_>, item: &RawObject<'_>) {
        let (kind, key) = (item.kind(), self.key());
        let id = item.name("call_id").or_else(|| item.name("id"));
        match kind.as_str() {
            "reasoning" => {
                self.extend_response(at, item.text("content").or_else(|| item.text("summary")));
            }
            "function_call" | "custom_tool_call" => {
                self.extend_response(at, None);
                self.add_function_call(at, id, item);
            }
            kind if DEFINED_CALLS.contains(&kind) || SERVER_CALLS.contains(&kind) => {
                self.extend_response(at, None);
                self.read_defined_call(at, item, id.unwrap_or(key));
            }
            kind if kind.ends_with("_call_output") => {
                self.add_result(at, id, result_of(item));
                self.close_response();
            }
            "compaction" => self.conversation.compaction(at, &key, None, None),
            kind if BOOKKEEPING.contains(&kind) => self.conversation.keep(at, &key, kind),
            "" => self.conversation.keep_unknown(at, &key, "untyped"),
            kind => self.conversation.keep_unknown(at, &key, kind),
        }
    }

    /// Makes the current item a part of a response.
    fn extend_response(&mut self, at: AgentRecord<'_>, thinking: Option<String>) {
        let key = self.open_response(None, true);
        self.add_to_response(at, &key, Response { thinking, ..Response::default() });
    }

    /// Reads a call of one of OpenAI's own tools, with its result if the server ran it.
    fn read_defined_call(&mut self, at: AgentRecord<'_>, item: &RawObject<'_>, id: String) {
        let kind = item.kind();
        let request = ["action", "operation", "queries", "code"].iter().find_map(|it| item.get(it));
        let is_run_by_server = SERVER_CALLS.contains(&kind.as_str());
        let call = Call {
            name: item.name("name").unwrap_or_else(|| kind.trim_end_matches("_call").to_owned()),
            input: request.map(|it| it.json().to_owned()).or_else(|| arguments_of(item)),
            action: action_of_item(&kind, &request.map(RawJson::object).unwrap_or_default()),
            is_run_by_server,
            ..Call::default()
        };
        self.add_call(at, Some(id.clone()), call);
        if is_run_by_server {
            let fields = ["error", "output", "outputs", "results", "result"];
            let output = fields.iter().find_map(|name| item.text(name));
            let end =
                if item.get("error").is_some() { CallEnd::Failed } else { end_by_status(item) };
            self.add_result(at, Some(id), CallResult { end, output, ..CallResult::default() });
        }
    }
}

/// The result in an item that answers a call.
fn result_of(item: &RawObject<'_>) -> CallResult {
    let output = item.text("output");
    match item.kind().as_str() {
        "apply_patch_call_output" => {
            CallResult { end: end_by_status(item), output, ..CallResult::default() }
        }
        "shell_call_output" if item.get("output").is_some_and(RawJson::is_array) => {
            shell_result(item.items("output").into_iter().map(RawJson::object).collect())
        }
        // For any other tool, the status `completed` says only that the item is whole.
        _ => stated_result(item, output),
    }
}

fn end_by_status(item: &RawObject<'_>) -> CallEnd {
    match item.name("status").as_deref() {
        Some("completed") => CallEnd::Succeeded,
        Some("failed") => CallEnd::Failed,
        _ => CallEnd::NotRecorded,
    }
}

/// The result of a shell call, which failed if any of its `commands` did.
fn shell_result(commands: Vec<RawObject<'_>>) -> CallResult {
    let outcomes = || commands.iter().map(|command| command.object("outcome"));
    let codes = outcomes().filter_map(|outcome| outcome.integer("exit_code"));
    let has_timed_out = outcomes().any(|outcome| outcome.kind() == "timeout");
    let printed = commands.iter().flat_map(|it| ["stdout", "stderr"].map(|name| it.string(name)));
    CallResult {
        end: if has_timed_out { CallEnd::Interrupted } else { CallEnd::NotRecorded },
        exit_code: codes.max_by_key(|code| *code != 0).filter(|_| !has_timed_out),
        output: Some(printed.flatten().collect::<Vec<_>>().join("\n")),
        ..CallResult::default()
    }
}
