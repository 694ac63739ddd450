//! Policies and legal holds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Puts a policy in force from here on: whose verdicts can make a step trusted.
// A field that this version does not know is a rule that it cannot apply, so it must not be ignored.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PolicyChanged {
    /// Who may approve: public keys, and names that need no signature. Absent: anyone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) judges: Option<Vec<String>>,
    /// Whether an agent is barred from approving its own work.
    pub(crate) forbid_self_trust: bool,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

/// Places a legal hold on the session that wrote it, or lifts one. A fork does not inherit a hold.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct HoldChanged {
    /// Whether the session is now under a hold, so that none of its content can be erased.
    pub(crate) held: bool,
    /// Who decided this.
    pub(crate) by: String,
    /// Why.
    pub(crate) reason: String,
}

super::data::own_events! {
    PolicyChanged = "agentlog.policy";
    HoldChanged = "agentlog.hold";
}
