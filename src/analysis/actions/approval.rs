//! Who allowed an action, as far as the record says.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shell::is_among;

/// The permission modes in which a client asks nobody.
const MODES_THAT_NEVER_ASK: &str = "allow-all bypassPermissions dontAsk never yolo";

/// Who or what let an action happen.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Approval {
    /// A person approved it when asked, or typed the command.
    Person,
    /// The client's permission mode allowed it.
    Mode,
    /// A rule or a hook in the client's settings allowed it.
    Rule,
    /// Permission was refused, so it was not done.
    Refused,
    /// The record does not say. A person may have approved it, or a rule.
    NotRecorded,
}

impl Approval {
    pub(crate) const ALL: [Self; 5] =
        [Self::Person, Self::Mode, Self::Rule, Self::Refused, Self::NotRecorded];

    pub(crate) fn name(self) -> &'static str {
        ["person", "mode", "rule", "refused", "not_recorded"][self as usize]
    }
}

/// What a step and its amendments say that bears on its approval.
#[derive(Default)]
pub(super) struct ApprovalEvidence {
    /// Whether it is a command that a person typed into the client.
    pub(super) is_typed: bool,
    pub(super) is_refused: bool,
    pub(super) decided_by: Option<String>,
    pub(super) permission_mode: Option<String>,
}

impl ApprovalEvidence {
    /// The approval of the step, and the evidence for it in a few words.
    pub(super) fn approval(&self) -> (Approval, String) {
        let decider = self.decided_by.as_deref().and_then(|name| {
            Some(match name {
                "person" => (Approval::Person, "a person"),
                "mode" => (Approval::Mode, "the permission mode"),
                "classifier" => (Approval::Mode, "the classifier of the permission mode"),
                "rule" => (Approval::Rule, "a rule"),
                "hook" => (Approval::Rule, "a hook"),
                "settings" => (Approval::Rule, "the client's settings"),
                "host_program" => (Approval::NotRecorded, "the program that ran the client"),
                _ => return None,
            })
        });
        match (decider, self.permission_mode.as_deref()) {
            (Some((_, who)), _) if self.is_refused => {
                (Approval::Refused, format!("refused by {who}"))
            }
            _ if self.is_refused => (Approval::Refused, "the client reported a refusal".into()),
            _ if self.is_typed => (Approval::Person, "a person typed the command".into()),
            (Some((approval, who)), _) => (approval, format!("allowed by {who}")),
            (None, Some(mode)) if is_among(MODES_THAT_NEVER_ASK, mode) => {
                (Approval::Mode, format!("the mode was {mode}"))
            }
            (None, Some(mode)) => {
                (Approval::NotRecorded, format!("the mode was {mode}, and no decision is recorded"))
            }
            (None, None) => (Approval::NotRecorded, "no mode or decision is recorded".into()),
        }
    }
}
