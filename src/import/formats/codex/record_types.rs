//! The kinds of record that are known to hold no step, and the text that the client injects.
//!
//! A record of any other kind is kept just the same, and is noted as a gap.

/// Settings, snapshots and notices, each as its type and that of its payload.
#[rustfmt::skip]
const BOOKKEEPING: [&str; 26] = [
    "header", "session_meta", "turn_context", "world_state", "inter_agent_communication_metadata",
    "response_item/additional_tools", "response_item/compaction", "response_item/context_compaction",
    "response_item/ghost_snapshot", "event_msg/background_event", "event_msg/deprecation_notice",
    "event_msg/entered_review_mode", "event_msg/exited_review_mode", "event_msg/image_generation_end",
    "event_msg/item_completed", "event_msg/mcp_tool_call_end", "event_msg/plan_update",
    "event_msg/stream_error", "event_msg/sub_agent_activity", "event_msg/thread_goal_updated",
    "event_msg/thread_name_updated", "event_msg/thread_rolled_back", "event_msg/thread_settings_applied",
    "event_msg/view_image_tool_call", "event_msg/warning", "event_msg/web_search_end",
];

/// The `event_msg` types that only repeat a response item, and are not kept.
const REPEATS: [&str; 6] = [
    "user_message",
    "agent_message",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "item_started",
    "context_compacted",
];

/// Injected messages that start so are numbered apart from prompts.
const CONTEXT_OPENINGS: [&str; 6] = [
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions",
    "<turn_aborted>",
    "<subagent_notification>",
    "<user_shell_command>",
];

/// The tags of the other injected messages. These are numbered among the prompts, as their keys were
/// in format 1.
#[rustfmt::skip]
const INJECTED_TAGS: [&str; 25] = [
    "agent_message_board_notification", "apps_instructions", "codex_delegation", "codex_internal_context",
    "collaboration_mode", "context_window", "context_window_guidance", "context_window_reminder",
    "current_time_reminder", "environments_instructions", "goal_context", "hook_prompt", "image_resize_notice",
    "model_switch", "multi_agent_mode", "permissions", "plugins_instructions", "realtime_conversation",
    "realtime_delegation", "recommended_plugins", "rollout_budget", "skill", "skills_instructions",
    "startup_context", "user_action",
];

/// Notices that the client words as a user's message, with no tag.
const INJECTED_NOTICES: [&str; 3] = [
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec processes",
    "Another language model started to solve this problem",
];

pub(super) fn is_known(record_type: &str) -> bool {
    BOOKKEEPING.contains(&record_type)
}

pub(super) fn is_repeat(event_type: &str) -> bool {
    REPEATS.contains(&event_type)
}

/// Who wrote a message whose role is `user`.
pub(super) enum Author {
    User,
    /// The client, and its key is a prompt's.
    ClientAsPrompt,
    Client,
}

impl Author {
    pub(super) fn of(text: &str) -> Self {
        let text = text.trim_start();
        let starts_with_any =
            |openings: &[&str]| openings.iter().any(|opening| text.starts_with(opening));
        let tag = text.strip_prefix('<').and_then(|rest| rest.split([' ', '>']).next());
        // A user can start a prompt with such a tag too, but then goes on after it.
        let is_tagged =
            tag.is_some_and(|tag| INJECTED_TAGS.contains(&tag)) && text.trim_end().ends_with('>');
        if starts_with_any(&CONTEXT_OPENINGS) {
            Self::Client
        } else if is_tagged || starts_with_any(&INJECTED_NOTICES) {
            Self::ClientAsPrompt
        } else {
            Self::User
        }
    }
}
