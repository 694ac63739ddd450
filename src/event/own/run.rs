//! What a run records besides steps.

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

/// A run is about to do something that is not safe to do twice. This is durable before it is done.
///
/// Its result is an `agentlog.effect`, or the step of a request or a tool. Without one, it may have
/// happened. The item `about` says what it is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Intent {
    /// The run.
    pub(crate) run_id: String,
    /// Its number within the run, which its result also has.
    pub(crate) intent: u64,
    /// A few words for it, such as `write shop.db`.
    pub(crate) name: String,
    /// The calls that led to it, from the outermost.
    pub(crate) stack: Vec<String>,
}

/// An effect that is no step of its own has ended. The item `outcome` is what it gave the program.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EffectEnded {
    /// The run.
    pub(crate) run_id: String,
    /// The number of its `agentlog.intent`.
    pub(crate) intent: u64,
    /// A few words for it.
    pub(crate) name: String,
    /// Whether it worked.
    pub(crate) success: bool,
    /// Whether it failed in a way that shows that nothing happened.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) not_done: bool,
}

super::data::own_events! {
    SourceLoaded = "agentlog.source";
    Intent = "agentlog.intent";
    EffectEnded = "agentlog.effect";
}
