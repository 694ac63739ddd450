//! What every tool shares: how it is described, and how its arguments reach it.

use rmcp::model::{self, JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bound::page_of;
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::ops::{self, Context, SessionChoice, StoreHandle};
use crate::serve::answer::{ask, call};
use crate::serve::questions::Question;

/// How an MCP server behaves.
pub(crate) struct McpSettings {
    /// The session of a call that names none.
    pub(crate) session: SessionChoice,
    /// The agent in whose name verdicts are recorded.
    pub(crate) agent: String,
    /// Whether to leave out the tools that write.
    pub(crate) read_only: bool,
}

/// Who calls a tool, and about which session.
pub(super) struct Caller<'a> {
    pub(super) session_id: SessionId,
    pub(super) agent: &'a str,
}

impl Caller<'_> {
    /// The call's session, which no REF leads out of.
    pub(super) fn session(&self) -> SessionChoice {
        SessionChoice::Only(self.session_id.clone())
    }
}

/// A tool, as the type of its arguments. The comments on its fields are what the agent reads.
pub(super) trait Tool: DeserializeOwned + JsonSchema + 'static {
    const NAME: &str;
    const ABOUT: &str;
    const WRITES: bool = false;

    /// Calls the operation, and shapes its answer as a JSON object.
    fn answer(self, context: &mut Context<'_>, caller: &Caller<'_>) -> Result<Value>;
}

/// A tool as the server offers it.
pub(super) struct OfferedTool {
    pub(super) description: model::Tool,
    pub(super) writes: bool,
    pub(super) call: fn(&StoreHandle, &McpSettings, JsonObject) -> Result<Value>,
}

impl OfferedTool {
    /// Describes `T`, with the `session` argument that every tool takes.
    pub(super) fn of<T: Tool>() -> Self {
        let mut tool =
            model::Tool::new(T::NAME, T::ABOUT, JsonObject::new()).with_input_schema::<T>();
        let mut schema = JsonObject::clone(&tool.input_schema);
        schema.entry("properties").or_insert(json!({}))["session"] =
            json!({ "type": "string", "description": "The session; by default, the current one." });
        tool.input_schema = schema.into();
        Self {
            description: tool.annotate(hints(T::WRITES)),
            writes: T::WRITES,
            call: call_tool::<T>,
        }
    }

    /// Offers a question about the whole store. Its `session`, if it has one, only narrows it.
    ///
    /// It also takes `start`, since its answer's list comes a page at a time.
    pub(super) fn question<Q: Question>(name: &'static str, about: &'static str) -> Self {
        let mut tool = model::Tool::new(name, about, JsonObject::new()).with_input_schema::<Q>();
        let mut schema = JsonObject::clone(&tool.input_schema);
        schema.entry("properties").or_insert(json!({}))["start"] = json!({ "type": "integer", "minimum": 0, "description": "The `next_start` of the page before." });
        tool.input_schema = schema.into();
        let call = |store: &StoreHandle, _: &McpSettings, mut arguments: JsonObject| {
            let start: Option<usize> =
                serde_json::from_value(arguments.remove("start").into()).map_err(wrong)?;
            let question: Q = serde_json::from_value(arguments.into()).map_err(wrong)?;
            Ok(page_of(to_json(ask(store, question)?)?, Q::LIST, start.unwrap_or(0)))
        };
        Self { description: tool.annotate(hints(false)), writes: false, call }
    }
}

fn hints(writes: bool) -> ToolAnnotations {
    ToolAnnotations::new().read_only(!writes).destructive(false).open_world(false)
}

fn wrong(cause: serde_json::Error) -> Error {
    Error::usage(format!("the arguments are wrong: {cause}")).caused_by(cause)
}

fn call_tool<T: Tool>(
    store: &StoreHandle,
    settings: &McpSettings,
    mut arguments: JsonObject,
) -> Result<Value> {
    let named: Option<SessionId> =
        serde_json::from_value(arguments.remove("session").into()).map_err(wrong)?;
    let tool: T = serde_json::from_value(arguments.into()).map_err(wrong)?;
    let choice = named.map_or_else(|| settings.session.clone(), SessionChoice::Only);
    to_json(call(store, |context| {
        let session_id = ops::sessions::id_of(context, &choice)?;
        tool.answer(context, &Caller { session_id, agent: &settings.agent })
    })?)
}

pub(super) fn to_json(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).map_err(Error::encoding)
}
