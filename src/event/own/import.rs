//! What importers and hooks record besides steps.
//!
//! An imported event also has `source_ids`, by which a later import knows that it is there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::data::Source;
use crate::event::ids::EventHash;

/// An agent has begun a call that may start a run. The call's own step comes once it has ended, so
/// that it can have the run's steps as its parts.
///
/// This has the call's `deps`, `used_steps` and `input`, and each of its commands as an item.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CallStarted {
    /// The call's key in `source_ids`.
    pub(crate) call_id: String,
    /// The tool.
    pub(crate) tool_name: String,
    /// The agent that made it, unless that is the main one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent_id: Option<String>,
}

super::data::own_events! {
    CallStarted = "agentlog.call_started";
    FilesSeen = "agentlog.files_seen";
    Source = "agentlog.imported";
    PlaceNoted = "agentlog.place";
    ActionsClassed = "agentlog.actions_classed";
    SourceRecord = "agentlog.source_record";
    Unlinked = "agentlog.unlinked";
}

/// A project's files, or those that changed while the agent was waiting for a prompt.
///
/// A listing of the whole project starts with an event that has the content `folder`. A long listing
/// is split into several events with the same time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct FilesSeen {
    /// The files as they were when the hook was called.
    pub(crate) files: Vec<SeenFile>,
    /// The files that changed again before they could be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) unsettled: Vec<SeenFile>,
    /// The tool call after which the files were listed. Absent: they were listed at a prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<EventHash>,
}

/// One file of a listing. Its path and its bytes are items of the event's content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SeenFile {
    /// The name of the item that holds its path.
    pub(crate) path_in: String,
    /// The name of the item that holds its bytes, if they were recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) content: Option<String>,
    /// Whether its owner may run it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) executable: bool,
    /// Whether it has been removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) absent: bool,
}

/// Where an agent works from this time on: the content `folder`, and `branch` if the source names one.
///
/// Both are content, since either can hold a person's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct PlaceNoted {
    /// The agent, unless that is the main one. A subagent with no place of its own has the main agent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent_id: Option<String>,
}

/// An import has classed every step that was imported into this session before.
///
/// Those in which it found actions have been amended, so one that still has no `actions` has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ActionsClassed {}

/// A record of the source that is no step, which is kept as the content `record` so that none is lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SourceRecord {
    /// What the source calls such a record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) record_type: Option<String>,
    /// For the description of an agent, the agent's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    /// For a span, the id of its parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent_span: Option<String>,
}

impl SourceRecord {
    /// The working folder that the `text` of such a record states, as Claude Code and Codex do.
    pub(crate) fn folder_in(text: &str) -> Option<String> {
        let record: serde_json::Value = serde_json::from_str(text).ok()?;
        Some(record["cwd"].as_str().or(record["payload"]["cwd"].as_str())?.to_owned())
    }

    /// A record of which only the type is known.
    pub(crate) fn of_type(record_type: &str) -> Self {
        let record_type = Some(record_type.to_owned()).filter(|name| !name.is_empty());
        Self { record_type, ..Self::default() }
    }
}

/// A subagent was imported apart from its parent, so edges between their steps are missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Unlinked {
    /// The subagent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) agent_id: String,
}

impl Unlinked {
    /// What it means that the subagent `agent` is unlinked.
    pub(crate) fn meaning(agent: &str) -> String {
        format!(
            "subagent {agent} was imported apart from its parent, so a fault in one may not taint the other; importing both at once, into a new store, links them"
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::event::own::OwnData;

    /// Reads `stored`, and checks that writing it again gives the same data.
    fn round_trip<T: OwnData>(stored: Value) -> T {
        let data: T = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(data), stored);
        data
    }

    #[test]
    fn each_type_reads_and_writes_the_stored_shape() {
        round_trip::<FilesSeen>(json!({ "files": [] }));
        round_trip::<FilesSeen>(json!({
            "after": "ab".repeat(32),
            "files": [
                { "path_in": "file_1_path", "content": "file_1", "executable": true },
                { "path_in": "file_2_path", "absent": true },
            ],
            "unsettled": [{ "path_in": "file_3_path" }],
        }));
        round_trip::<SourceRecord>(json!({}));
        round_trip::<SourceRecord>(json!({ "record_type": "span", "parent_span": "0a" }));
        round_trip::<Unlinked>(json!({ "agent_id": "kid" }));
    }
}
