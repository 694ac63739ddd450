//! What Claude Code's tools do, and what it records of a call, in a transcript or a stream.

use crate::import::formats::common::refusals::is_refusal;
use crate::import::formats::conversation::{CallEnd, Decider};
use crate::import::input::json::RawObject;

/// The file that a call with this `input` is about.
pub(super) fn named_file(input: &RawObject<'_>) -> Option<String> {
    input.string("file_path").or_else(|| input.string("notebook_path"))
}

pub(super) fn reads_file(tool: &str) -> bool {
    matches!(tool, "Read" | "NotebookRead" | "Edit" | "MultiEdit" | "NotebookEdit")
}

pub(super) fn writes_file(tool: &str) -> bool {
    matches!(tool, "Write" | "Edit" | "MultiEdit" | "NotebookEdit")
}

pub(super) fn starts_subagent(tool: &str) -> bool {
    matches!(tool, "Task" | "Agent")
}

/// Whether the `details` of a result say only that a subagent has been started.
pub(super) fn is_launch_in_background(details: &RawObject<'_>) -> bool {
    details.is_true("isAsync") || details.name("status").is_some_and(|it| it == "async_launched")
}

/// All that the file held when the tool opened it, if the `details` of its result say.
pub(super) fn text_before(details: &RawObject<'_>) -> Option<String> {
    let file = details.object("file");
    let is_whole =
        file.count("startLine") == Some(1) && file.count("numLines") == file.count("totalLines");
    details.get("originalFile").or(file.get("content").filter(|_| is_whole))?.as_string()
}

/// The exit code that a failed command's output starts with.
pub(super) fn exit_code(output: &str) -> Option<i32> {
    output.lines().next()?.strip_prefix("Exit code ")?.trim().parse().ok()
}

/// What the record of a result says of the permission for its call.
pub(super) struct Permission {
    /// Why the call did not run to its end.
    denial_kind: Option<String>,
    decision: Option<String>,
    source: Option<String>,
    reason_type: Option<String>,
    /// Under the SDK or `-p`, the client puts its question to a program, which may not pass it on.
    is_embedded: bool,
}

impl Permission {
    pub(super) fn in_transcript(record: &RawObject<'_>) -> Self {
        let decision = record.object("permissionDecision");
        Self {
            denial_kind: record.name("toolDenialKind"),
            decision: decision.name("decision"),
            source: decision.name("source"),
            reason_type: decision.name("reasonType"),
            is_embedded: record.name("entrypoint").is_some_and(|name| name.starts_with("sdk")),
        }
    }

    /// `meta` is the call's entry in `tool_result_meta`.
    pub(super) fn in_stream(meta: &RawObject<'_>) -> Self {
        let decision = meta.object("permission_decision");
        Self {
            denial_kind: meta.name("non_execution_kind"),
            decision: decision.name("decision"),
            source: decision.name("source"),
            reason_type: decision.name("reason_type"),
            is_embedded: true,
        }
    }

    /// How a call ended that returned `output` as an error.
    pub(super) fn end_of_failed_call(&self, output: &str) -> CallEnd {
        match (self.denial_kind.as_deref(), self.decision.as_deref()) {
            // It may have been running by then.
            (Some("interrupted" | "cancelled"), _) => CallEnd::Interrupted,
            (None, None | Some("accept")) if !is_refusal(output) => CallEnd::Failed,
            _ => CallEnd::Refused,
        }
    }

    /// Who or what allowed or refused the call, if the record says.
    pub(super) fn decider(&self) -> Option<Decider> {
        Some(match (self.source.as_deref().unwrap_or_default(), self.reason_type.as_deref()) {
            ("hook", _) => Decider::Hook,
            ("user_temporary" | "user_permanent" | "user_reject" | "user_abort", _) => {
                if self.is_embedded { Decider::HostProgram } else { Decider::Person }
            }
            (_, Some("mode")) => Decider::Mode,
            (_, Some("classifier")) => Decider::Classifier,
            (_, Some("rule")) => Decider::Rule,
            ("config", _) => Decider::Settings,
            _ => return None,
        })
    }
}
