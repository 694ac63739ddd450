//! What the scanner records besides steps.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A module that a run loaded: the `data` of `agentlog.source`. Its text is the item `source`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SourceLoaded {
    /// The module's file, named as files are in a step's `reads`.
    pub(crate) path: String,
    /// The run that loaded it.
    pub(crate) run_id: String,
    /// The agent that the run was recorded for, unless that is the main one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent_id: Option<String>,
}

super::data::own_events! {
    SourceLoaded = "agentlog.source";
}
