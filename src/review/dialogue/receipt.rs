//! What an agent answers.
//!
//! The doc comments on these types become their schemas, which are sent with every request. So what
//! is only for a reader of the code is in plain comments.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};

use crate::event::Verdict;

/// Reads one JSON object, alone or in a code fence. An error is worded for the agent.
pub(in crate::review) fn parse_receipt<T: DeserializeOwned>(answer: &str) -> Result<T, String> {
    let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let json = fenced.map_or(answer, |code| code.trim_start_matches("json")).trim();
    if !json.starts_with('{') {
        return Err("the answer is not a JSON object".into());
    }
    serde_json::from_str(json)
        .map_err(|error| format!("the answer does not fit the schema: {error}"))
}

// A reviewer's answer.
/// Either `units`, or requests for more evidence.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(in crate::review) struct ReviewReceipt {
    pub(super) units: Vec<UnitVerdict>,
    #[serde(flatten)]
    pub(super) requests: EvidenceRequests,
}

// A reviewer's verdict on one unit, with what it rests on.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct UnitVerdict {
    pub(in crate::review) unit_id: String,
    #[serde(default)]
    pub(in crate::review) criteria: Vec<String>,
    pub(in crate::review) reasoning: String,
    #[serde(default)]
    pub(in crate::review) evidence_refs: Vec<String>,
    // The nodes where the fault began.
    #[serde(default)]
    pub(in crate::review) suspect_node_refs: Vec<String>,
    #[serde(deserialize_with = "verdict_by_name")]
    #[cfg_attr(test, schemars(schema_with = "verdict_schema"))]
    pub(in crate::review) decision: Verdict,
}

/// Reads a verdict from its name alone: serde would also take `{"trusted": null}`.
fn verdict_by_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Verdict, D::Error> {
    Verdict::parse(&String::deserialize(deserializer)?).ok_or_else(|| {
        de::Error::custom(format!(
            "a decision is one of {}",
            Verdict::ALL.map(Verdict::name).join(", ")
        ))
    })
}

#[cfg(test)]
fn verdict_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": "string", "enum": Verdict::ALL })
}

// A repairer's answer.
/// Either the new source, or the node that is really at fault, or requests for more evidence.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(in crate::review) struct RepairReceipt {
    pub(in crate::review) change_summary: String,
    pub(in crate::review) replacement_source: String,
    pub(in crate::review) suspect_node_refs: Vec<String>,
    #[serde(flatten)]
    pub(in crate::review) requests: EvidenceRequests,
}

// An author's answer: a whole script.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(in crate::review) struct AuthorReceipt {
    pub(in crate::review) source: String,
    #[serde(default)]
    pub(in crate::review) summary: String,
    /// The functions that are its stages.
    #[serde(default)]
    pub(in crate::review) boundaries: Vec<String>,
}

// What an agent asks to see, in place of answering.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(in crate::review) struct EvidenceRequests {
    pub(super) expand_helper_prefixes: Vec<String>,
    pub(super) inspect_artifacts: Vec<Inspection>,
    pub(super) fetch_nodes: Vec<String>,
    pub(super) walk_edges: Vec<Walk>,
}

impl EvidenceRequests {
    pub(super) fn len(&self) -> usize {
        self.expand_helper_prefixes.len()
            + self.inspect_artifacts.len()
            + self.fetch_nodes.len()
            + self.walk_edges.len()
    }

    pub(in crate::review) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

// A request for some rows of an artifact.
#[derive(Deserialize, Default)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Inspection {
    pub(super) unit_id: String,
    pub(super) artifact_ref: String,
    /// Keys joined by dots, or empty.
    pub(super) path: String,
    pub(super) start: usize,
    pub(super) count: usize,
    /// Empty for all.
    pub(super) columns: Vec<String>,
    pub(super) search: String,
}

// A request for the steps within some edges of a node.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(super) struct Walk {
    pub(super) node_ref: String,
    pub(super) direction: Direction,
    #[serde(default)]
    pub(super) depth: usize,
}

// Towards what a node used, or towards what used it.
#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(super) enum Direction {
    Up,
    Down,
}
