//! One step that did something to the world, as the audit lists it.

use schemars::JsonSchema;
use serde::Serialize;

use super::approval::Approval;
use super::findings::Target;
use crate::analysis::CallOutcome;
use crate::event::{ActionKind, EventHash, SessionId, Timestamp};

/// A step that did something to the world, tried to, or may have.
#[derive(Clone, Serialize, JsonSchema)]
pub(crate) struct Action {
    pub(crate) session_id: SessionId,
    /// The step, or the `agentlog.intent` of an effect that has no step of its own.
    pub(crate) hash: EventHash,
    pub(crate) timestamp: Timestamp,
    /// Whether its source gave no time, so that `timestamp` only keeps it in order.
    pub(crate) untimed: bool,
    /// What it did. With `unknown`, it may have done more.
    pub(crate) kinds: Vec<ActionKind>,
    pub(crate) approval: Approval,
    /// What in the record shows that approval.
    pub(crate) approval_basis: String,
    pub(crate) outcome: CallOutcome,
    /// The tool, or the name of the step.
    pub(crate) tool: String,
    /// The shell command, if it ran one and the content is there.
    pub(crate) command: Option<String>,
    /// What it acted on, as far as the content shows.
    pub(crate) targets: Vec<Target>,
    pub(crate) classed_from: ClassedFrom,
}

/// What the kinds of an action were found in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ClassedFrom {
    /// The step's content, which also gave its targets.
    Content,
    /// Only the log, so its command and most targets are not known.
    Log,
    /// Nothing: it was never classed and its content is not there, so it is `unknown`.
    Nothing,
}
