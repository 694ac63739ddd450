//! Policies, legal holds, contained faults, and verdicts that damage may have hidden.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::ids::{EventHash, SessionId};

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

/// An ancestor is damaged after the part that this history inherits, so a verdict there may be lost.
///
/// No earlier approval counts for an inherited step from here on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct VerdictsLost {
    /// The damaged session.
    pub(crate) ancestor: SessionId,
    /// How many events at the start of this history that session could have judged.
    pub(crate) inherited: u64,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

impl VerdictsLost {
    pub(crate) fn new(ancestor: SessionId, inherited: u64) -> Self {
        Self { ancestor, inherited, changes_trust: true }
    }
}

/// A judge found that a fault spread no further than what used it. The event's `deps` are those steps.
///
/// It counts for as long as its verdict decides the fault, and only if the policy admits its judge.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FaultContained {
    /// The `verdict_recorded` that found the fault.
    pub(crate) verdict: EventHash,
    /// How many steps had used it. `deps` lists at most the first 10,000.
    pub(crate) used: u64,
    /// Who judged. A `signature` proves it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<String>,
    /// Written as true, so that a version which does not know this event refuses to report trust.
    pub(crate) changes_trust: bool,
}

super::data::own_events! {
    FaultContained = "agentlog.contained";
    VerdictsLost = "agentlog.verdicts_lost";
    PolicyChanged = "agentlog.policy";
    HoldChanged = "agentlog.hold";
}
