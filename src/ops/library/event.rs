//! An event that is being put together.

use serde_json::{Value, json};

use super::hash::Hash;

/// An event to append. It is checked, and its secrets are masked, as `agentlog append` does.
///
/// ```
/// let call = agentlog::Event::new("tool_called")
///     .data("tool_name", "search")
///     .data("success", true)
///     .content("input", "quarterly refunds");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Event(pub(super) Value);

impl Event {
    /// An event of a type such as `tool_called`, or of a type of your own.
    pub fn new(event_type: &str) -> Self {
        Self(json!({ "event": event_type }))
    }

    /// Sets a field of `data`, which goes into the log itself.
    pub fn data(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0["data"][field] = value.into();
        self
    }

    /// Adds an item of content, which is stored apart from the log.
    pub fn content(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.0["content"][name] = value.into();
        self
    }

    /// States the steps that it used. Without this, it follows its agent's previous step.
    pub fn after(mut self, steps: impl IntoIterator<Item = Hash>) -> Self {
        self.0["deps"] = steps.into_iter().map(|step| step.to_string()).collect();
        self
    }
}
