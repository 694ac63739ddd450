//! How a call ended, as a search and an audit tell it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::{Kind, Outcome};
use crate::fold::{Graph, Seq};

/// How a step ended as a whole. That says little of any one command in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallOutcome {
    Succeeded,
    /// It may have been done in part.
    Failed,
    /// Permission for it was refused, so it did not run.
    Refused,
    /// The record does not say whether it worked.
    NotRecorded,
}

impl CallOutcome {
    pub(crate) const ALL: [Self; 4] =
        [Self::Succeeded, Self::Failed, Self::Refused, Self::NotRecorded];

    pub(crate) fn new(recorded: Option<Outcome>, is_refused: bool) -> Self {
        match recorded {
            _ if is_refused => Self::Refused,
            Some(Outcome::Succeeded) => Self::Succeeded,
            Some(Outcome::Failed) => Self::Failed,
            Some(Outcome::Other) | None => Self::NotRecorded,
        }
    }

    /// The outcome of `step`. A step that is no call, such as a prompt, need not have one.
    pub(crate) fn of(graph: &Graph, step: Seq) -> Option<Self> {
        let outcome = Self::new(graph.outcome(step), graph.is_refused(step));
        (outcome != Self::NotRecorded || graph.kind(step) == Kind::ToolCalled).then_some(outcome)
    }

    pub(crate) fn name(self) -> &'static str {
        ["succeeded", "failed", "refused", "not_recorded"][self as usize]
    }
}
