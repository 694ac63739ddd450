//! The types of event that are known, and are no steps.

/// Those that are kept as source records.
#[rustfmt::skip]
const KEPT: [&str; 45] = [
    "assistant.fusion_phase_completed", "assistant.fusion_phase_failed",
    "external_tool.completed", "external_tool.requested", "hook.end", "hook.start",
    "human_response.recorded", "instruction.update_delivery", "mcp.oauth_recovery_completed",
    "session.auto_mode_resolved", "session.autopilot_objective_changed", "session.binary_asset",
    "session.compaction_complete", "session.compaction_start", "session.completion_receipt",
    "session.context_changed", "session.context_cleared", "session.handoff", "session.info",
    "session.mode_changed", "session.model_change", "session.model_deselected",
    "session.permission_recovery", "session.permissions_changed", "session.plan_changed",
    "session.remote_steerable_changed", "session.request_body_compression_disabled",
    "session.resume", "session.session_limits_changed", "session.shutdown",
    "session.snapshot_rewind", "session.start", "session.task_complete", "session.title_changed",
    "session.truncation", "session.usage_checkpoint", "session.warning",
    "session.workspace_file_changed", "skill.context_delivered_ref", "skill.invoked",
    "skill.invoked_ref", "subagent.configured", "subagent.deselected", "subagent.selected",
    "tool_search.activated",
];

/// How the types of further such events start. Those in `model.` repeat the call of a compaction.
const KEPT_PREFIXES: [&str; 5] =
    ["model.", "permission.", "session.canvas.", "session.fusion_", "session.schedule_"];

/// Whether events of this type are known, and kept as source records.
pub(super) fn is_kept(kind: &str) -> bool {
    KEPT.contains(&kind) || KEPT_PREFIXES.iter().any(|prefix| kind.starts_with(prefix))
}
