//! The types of record in a stream, and those that hold no step.

use crate::import::input::json::RawObject;

/// The records that hold no step, apart from the client's notices.
#[rustfmt::skip]
pub(super) const BOOKKEEPING: [&str; 10] = [
    "active_goal", "auth_status", "command_lifecycle", "control_cancel_request", "control_request",
    "control_response", "conversation_reset", "prompt_suggestion", "rate_limit_event", "tool_use_summary",
];

/// The subtypes of the client's notices that hold no step. An `api_retry` is an error that it got over.
#[rustfmt::skip]
pub(super) const NOTICES: [&str; 27] = [
    "api_retry", "background_tasks_changed", "commands_changed", "control_request_progress",
    "elicitation_complete", "files_persisted", "hook_response", "hook_started", "informational", "init",
    "local_command_output", "memory_recall", "mirror_error", "model_fallback", "model_refusal_fallback",
    "model_refusal_no_fallback", "notification", "permission_denied", "plugin_install", "post_turn_summary",
    "session_state_changed", "session_writes_lost", "status", "task_notification", "task_started",
    "task_updated", "worker_shutting_down",
];

/// A record's type, with its subtype if it is a notice of the client.
pub(super) fn record_type(record: &RawObject<'_>) -> String {
    match (record.kind(), record.name("subtype")) {
        (kind, Some(subtype)) if kind == "system" => format!("{kind}/{subtype}"),
        (kind, _) => kind,
    }
}

/// Whether a record only reports progress, or a part of a response that a later record has whole.
pub(super) fn is_progress(record: &RawObject<'_>) -> bool {
    match record_type(record).as_str() {
        "stream_event" => record.object("event").kind().starts_with("content_block_"),
        "system/status" => record.name("status").is_some_and(|status| status == "requesting"),
        "keep_alive" | "tool_progress" => true,
        "system/hook_progress" | "system/task_progress" | "system/thinking_tokens" => true,
        _ => false,
    }
}
