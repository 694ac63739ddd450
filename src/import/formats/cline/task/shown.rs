//! Parses the messages that the user was shown. Each is a `say` or an `ask` of some kind.

use super::history::Reply;
use super::tools::{BLOCKS, ShownCall, ToolUse};
use crate::import::formats::cline::time_of;
use crate::import::input::json::RawObject;
use crate::import::input::transcript::JsonRecord;

/// The kinds whose facts are in a reply, or in the result of one of its calls.
const IN_REPLY: [&str; 19] = [
    "text",
    "reasoning",
    "tool",
    "command",
    "command_output",
    "completion_result",
    "followup",
    "plan_mode_respond",
    "plan_mode_response",
    "act_mode_respond",
    "use_mcp_server",
    "mcp_server_request_started",
    "browser_action_launch",
    "browser_action",
    "load_mcp_documentation",
    "new_task",
    "condense",
    "use_subagents",
    "task_progress",
];
/// The other kinds that make no step.
const KEPT: [&str; 29] = [
    "api_req_finished",
    "api_req_retried",
    "auto_approval_max_req_reached",
    "browser_action_result",
    "checkpoint_created",
    "clineignore_error",
    "command_permission_denied",
    "conditional_rules_applied",
    "diff_error",
    "error",
    "generate_explanation",
    "hook",
    "hook_output",
    "hook_output_stream",
    "hook_status",
    "info",
    "inspect_site_result",
    "mcp_notification",
    "mcp_server_response",
    "mistake_limit_reached",
    "report_bug",
    "request_limit_reached",
    "resume_completed_task",
    "resume_task",
    "shell_integration_warning",
    "shell_integration_warning_with_suggestion",
    "subagent",
    "summarize_task",
    "user_feedback_diff",
];

/// One message that the user was shown.
pub(super) struct Shown<'a> {
    pub(super) record: &'a JsonRecord,
    pub(super) fields: RawObject<'a>,
    pub(super) kind: String,
    pub(super) text: String,
    is_question: bool,
}

impl<'a> Shown<'a> {
    pub(super) fn of(record: &'a JsonRecord) -> Self {
        let fields = record.fields();
        let kind = fields.name(&fields.kind()).unwrap_or_default();
        let text = fields.string("text").or_else(|| fields.string("reasoning")).unwrap_or_default();
        Self { record, kind, text, is_question: fields.kind() == "ask", fields }
    }

    pub(super) fn is_request(&self) -> bool {
        self.kind == "api_req_started"
    }

    pub(super) fn is_in_reply(&self) -> bool {
        IN_REPLY.contains(&&*self.kind)
    }

    pub(super) fn is_known(&self) -> bool {
        KEPT.contains(&&*self.kind)
    }

    /// The JSON object that some kinds have as their text.
    pub(super) fn details(&self) -> RawObject<'_> {
        RawObject::in_text(&self.text)
    }

    /// The call that it shows, once the model has written all of it.
    fn call(&self) -> Option<ToolUse> {
        let details = self.details();
        let with = |name, fields: &[(&'static str, &str)]| {
            ToolUse::new(
                name,
                fields.iter().filter_map(|(to, from)| Some((*to, details.text(from)?))),
            )
        };
        let with_text =
            |name, argument, text: &str| ToolUse::new(name, [(argument, text.to_owned())]);
        let inner_text = |field| details.string(field).unwrap_or_else(|| self.text.clone());
        let mut call = match self.kind.as_str() {
            _ if self.fields.is_true("partial") => return None,
            "tool" => self.file_call()?,
            "command" => {
                with_text("execute_command", "command", self.text.trim_end_matches("REQ_APP"))
            }
            "completion_result" if !self.text.is_empty() => {
                with_text("attempt_completion", "result", self.text.trim_end_matches("HAS_CHANGES"))
            }
            "followup" => with_text("ask_followup_question", "question", &inner_text("question")),
            "plan_mode_respond" | "plan_mode_response" | "act_mode_respond" => {
                with_text(&self.kind, "response", &inner_text("response"))
            }
            "use_mcp_server" if details.has("uri") => {
                with("access_mcp_resource", &[("server_name", "serverName"), ("uri", "uri")])
            }
            "use_mcp_server" => with(
                "use_mcp_tool",
                &[
                    ("server_name", "serverName"),
                    ("tool_name", "toolName"),
                    ("arguments", "arguments"),
                ],
            ),
            "browser_action_launch" => with_text("browser_action", "url", &self.text),
            "browser_action" => with("browser_action", &[("action", "action"), ("text", "text")]),
            "use_subagents" => with("use_subagents", &[("prompts", "prompts")]),
            "load_mcp_documentation" => with("load_mcp_documentation", &[]),
            "new_task" | "condense" => with_text(&self.kind, "context", &self.text),
            _ => return None,
        };
        let needs_permission =
            ["tool", "command", "use_mcp_server", "browser_action_launch"].contains(&&*self.kind);
        call.shown = ShownCall {
            time: time_of(&self.fields),
            was_asked: needs_permission.then_some(self.is_question),
            is_new_file: details.string("tool").and_then(|tool| match tool.as_str() {
                "newFileCreated" => Some(true),
                "editedExistingFile" => Some(false),
                _ => None,
            }),
        };
        Some(call)
    }

    /// The call of a message of the kind `tool`, which has names of its own for the tools.
    fn file_call(&self) -> Option<ToolUse> {
        let details = self.details();
        let content = details.string("content");
        let is_diff = |text: &String| !BLOCKS.blocks(&text.lines().collect::<Vec<_>>()).is_empty();
        let (name, path_name, content_name) = match details.string("tool")?.as_str() {
            "newFileCreated" | "editedExistingFile" | "fileDeleted" => match &content {
                Some(text) if text.contains("*** Begin Patch") => {
                    ("apply_patch", "path", Some("input"))
                }
                Some(text) if is_diff(text) => ("replace_in_file", "path", Some("diff")),
                _ => ("write_to_file", "path", Some("content")),
            },
            "readFile" => ("read_file", "path", None),
            "listFilesTopLevel" | "listFilesRecursive" => ("list_files", "path", None),
            "listCodeDefinitionNames" => ("list_code_definition_names", "path", None),
            "searchFiles" => ("search_files", "path", None),
            "webFetch" => ("web_fetch", "url", None),
            "webSearch" => ("web_search", "query", None),
            "useSkill" => ("use_skill", "skill_name", None),
            "summarizeTask" => ("summarize_task", "path", Some("context")),
            _ => return None,
        };
        let arguments = [
            details.string("path").map(|path| (path_name, path)),
            details.string("regex").map(|regex| ("regex", regex)),
            content_name.zip(content),
        ];
        Some(ToolUse::new(name, arguments.into_iter().flatten()))
    }
}

/// The reply, as far as the `messages` after its request show it.
pub(super) fn reply_in(messages: &[Shown<'_>]) -> Reply {
    let texts = |kind: &str| {
        let of_kind = messages.iter().filter(|it| it.kind == kind && !it.text.trim().is_empty());
        of_kind.map(|message| message.text.trim().to_owned()).collect()
    };
    // With its result, a task can offer a command that shows it off. Few of those are run.
    let is_run = messages.iter().any(|message| message.kind == "command_output");
    let result = messages.iter().position(|message| message.kind == "completion_result");
    let end = result.filter(|_| !is_run).map_or(messages.len(), |position| position + 1);
    let calls = messages[..end].iter().filter_map(Shown::call).collect();
    Reply { texts: texts("text"), thoughts: texts("reasoning"), calls, unclosed_call: None }
}
