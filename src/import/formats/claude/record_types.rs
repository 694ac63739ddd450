//! The kinds of record that are known to hold no step, and the text that the client injects.
//!
//! A record of any other kind is kept just the same, and is noted as a gap.

use crate::import::input::json::RawObject;

/// The client's own bookkeeping: titles, modes, snapshots of files and traces of its requests.
#[rustfmt::skip]
const BOOKKEEPING: [&str; 30] = [
    "agent-color", "agent-name", "agent-setting", "ai-title", "api-request", "api-request-blob",
    "api-request-route", "api-request-shape", "atis-latch", "attribution-snapshot", "bridge-session",
    "call-started", "content-replacement", "cost-state", "custom-title", "file-history-delta",
    "file-history-snapshot", "fork-context-ref", "last-prompt", "mode", "permission-mode", "pr-link",
    "queue-operation", "relocated", "session-stats", "summary", "tag", "task-summary", "tools-used", "worktree-state",
];

/// Notices that the client showed its user. An `api_error` here is one that it went on to retry.
#[rustfmt::skip]
const SYSTEM_NOTICES: [&str; 11] = [
    "api_error", "away_summary", "bridge_status", "informational", "init", "local_command",
    "memory_saved", "microcompact_boundary", "model_fallback", "stop_hook_summary", "turn_duration",
];

/// Context that the client attaches for the model: listings, reminders, settings and open files.
#[rustfmt::skip]
const ATTACHMENTS: [&str; 45] = [
    "agent_listing_delta", "auto_mode", "auto_mode_exit", "command_permissions", "compact_file_reference",
    "companion_intro", "date", "date_change", "deferred_tools_delta", "deferred_tools_record",
    "diagnostics", "directory", "dynamic_skill", "edited_text_file", "environment", "file", "goal_status",
    "hook_additional_context", "hook_blocking_error", "hook_cancelled", "hook_non_blocking_error",
    "hook_permission_decision", "hook_success", "hook_system_message", "instructions", "invoked_skills",
    "mcp_instructions_delta", "model", "nested_memory", "opened_file_in_ide", "output_style",
    "plan_file_reference", "plan_mode", "plan_mode_exit", "plan_mode_reentry", "prompt_snapshot",
    "remote_session_change", "selected_lines_in_ide", "session_context", "skill_listing",
    "silent_turn_reminder", "structured_output", "task_reminder", "todo_reminder", "total_tokens_reminder",
];

/// Ticks of a progress display. The call's result repeats what they say, so they are not kept.
const PROGRESS_TICKS: [&str; 7] = [
    "bash_progress",
    "hook_progress",
    "mcp_progress",
    "powershell_progress",
    "query_update",
    "search_results_received",
    "waiting_for_task",
];

/// Tags around text that the client puts in front of what the user typed.
const LEADING_TAGS: [&str; 3] = ["system-reminder", "ide_opened_file", "ide_selection"];

/// Whether a record of the type `kind`, with this subtype or type of attachment, holds no step.
pub(super) fn is_known(kind: &str, detail: Option<&str>) -> bool {
    match (kind, detail) {
        ("system", Some(detail)) => SYSTEM_NOTICES.contains(&detail),
        ("system", None) => true,
        ("attachment", Some(detail)) => ATTACHMENTS.contains(&detail),
        _ => BOOKKEEPING.contains(&kind),
    }
}

pub(super) fn is_progress_tick(kind: &str) -> bool {
    PROGRESS_TICKS.contains(&kind)
}

/// The `context_type` of a message with this text, if nobody typed it as a prompt.
///
/// `record` is the `user` record or the attachment that holds it.
pub(super) fn injected_type(record: &RawObject<'_>, text: &str) -> Option<&'static str> {
    let text = text.trim();
    let starts_with_any =
        |openings: &[&str]| openings.iter().any(|opening| text.starts_with(opening));
    let author = record.object("origin").name("kind");
    if record.is_true("isCompactSummary") {
        Some("compaction_summary")
    } else if starts_with_any(&["<command-", "<local-command-", "<bash-"]) {
        Some("command")
    } else if starts_with_any(&["<task-notification>", "<agent-notification>", "<teammate-message"])
    {
        Some("notification")
    } else if text.starts_with("[Request interrupted") {
        Some("interruption")
    } else if !text.is_empty() && split_leading_context(text).1.is_empty() {
        Some("reminder")
    } else if record.is_true("isMeta") || text.starts_with("<user-prompt-submit-hook>") {
        Some("instructions")
    } else {
        let is_by_client = record.name("promptSource").is_some_and(|source| source == "system");
        (is_by_client || author.is_some_and(|author| author == "task-notification"))
            .then_some("notification")
    }
}

/// Splits a message into what the client put in front, and what the user typed.
pub(super) fn split_leading_context(text: &str) -> (&str, &str) {
    let after_tagged = |text: &'_ str| {
        let name = text.trim_start().strip_prefix('<')?.split_once('>')?.0;
        let end = LEADING_TAGS.contains(&name).then(|| format!("</{name}>"))?;
        Some(text.split_once(&end)?.1.trim_start().len())
    };
    let mut typed = text;
    while let Some(length) = after_tagged(typed) {
        typed = &typed[typed.len() - length..];
    }
    (text[..text.len() - typed.len()].trim_end(), typed)
}
