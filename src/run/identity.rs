//! The item `identity`: how a continue or a replay knows a step or an effect again.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::models::RequestDigests;
use crate::error::Result;
use crate::event::ContentRef;
use crate::store::{Content, StoredItem};

/// A step's number within its run. An intent has one too, which its result shares.
pub(super) type StepId = u64;

/// What sort of thing has an identity.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WorkKind {
    /// It stands for work of an earlier run, which a later continue goes by.
    #[default]
    Repeat,
    /// A call of a user function, or of a tool on an MCP server.
    Call,
    Model,
    /// An HTTP request that is no model call.
    Request,
    /// Any other effect, such as a transaction.
    Effect,
    /// A tool call that is known only from a conversation.
    SeenTool,
}

/// What a later run matches a step or an effect by.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Identity {
    pub(super) kind: WorkKind,
    pub(super) id: StepId,
    /// The calls that it ran inside, from the innermost.
    pub(super) within: Vec<StepId>,
    /// Equal for the same thing in another run. That of a tool call is its `scope`.
    pub(super) key: String,
    /// The tool call that it is, or is inside: the `reply_id` that asked for it, and a number.
    pub(super) scope: String,
    /// The name of that tool.
    pub(super) tool: String,
    /// Equal for effects of one sort on one target, whatever they say.
    pub(super) target: String,
    /// The file that it changed in place, if it is such an effect.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) file: String,
    /// Whether it acted on the outside world, or may have.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_effect: bool,
    /// Whether it is a call of a tool on an MCP server, which no replay can run.
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_remote: bool,
    /// Whether what it gave is all that a program needs in its place.
    pub(super) can_be_served: bool,
    /// A name for a model's reply, which it keeps when it is served.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) reply_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) request: Option<RequestDigests>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) conversation: Option<ConversationId>,
    /// A tool's result as the program sent it, if that is more than its text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) sent: Option<Value>,
    /// The times and ids that the run has drawn since the last identity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) draws: Vec<Draw>,
    /// What only the scanner reads.
    #[serde(flatten)]
    pub(super) details: Map<String, Value>,
}

impl Identity {
    /// The name of the item.
    pub(super) const ITEM: &str = "identity";

    /// Reads the item. `None` if there is none, or if it was erased or not kept.
    pub(super) fn read(item: Option<ContentRef>, content: &mut Content) -> Result<Option<Self>> {
        Ok(match item.map(|item| content.read_original(&item)).transpose()? {
            Some(StoredItem::Present(bytes)) => serde_json::from_slice(&bytes).ok(),
            _ => None,
        })
    }

    /// The identity of the tool call with this `index` in the reply `reply_id`.
    pub(super) fn of_seen_tool(id: StepId, reply_id: &str, index: usize, name: &str) -> Self {
        let scope = tool_scope(reply_id, index);
        let (key, tool) = (scope.clone(), name.to_owned());
        Self { kind: WorkKind::SeenTool, id, key, scope, tool, ..Self::default() }
    }

    pub(super) fn is_tool_call(&self) -> bool {
        !self.scope.is_empty() && self.key == self.scope
    }

    /// The `reply_id` of the reply that asked for its tool call.
    pub(super) fn asked_by(&self) -> &str {
        self.scope.rsplit_once(':').map_or("", |(reply_id, _)| reply_id)
    }
}

/// The `scope` of the tool call with this `index` in the reply `reply_id`.
pub(super) fn tool_scope(reply_id: &str, index: usize) -> String {
    format!("{reply_id}:{index}")
}

/// The model calls that a program made for one prompt, as the proxy splices them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ConversationId {
    /// The `reply_id` of the first of them.
    pub(super) first: String,
    /// A digest of what the user had said by then.
    pub(super) opening: String,
}

/// A time or an id that user code drew.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Draw {
    /// Which function drew what, and in which tool call.
    pub(super) place: String,
    pub(super) within: Vec<StepId>,
    /// The value as the scanner stores one, in hexadecimal.
    pub(super) value: String,
}
