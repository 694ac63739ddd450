//! What every format of model call has to say about itself.

use serde_json::{Map, Value};

use super::turn::{ToolCall, Turn, text};

/// One vendor's format. A reply here is the JSON that a request gets if it asks for no stream.
pub(in crate::run) trait Api: Sync {
    /// The member of a request that lists its turns. It also tells the formats apart, with
    /// [`Api::results_member`].
    fn turns_member(&self) -> &'static str;

    /// The member of a user's turn that lists results. `None` if each result is a turn.
    fn results_member(&self) -> Option<&'static str> {
        None
    }

    fn read_turn(&self, turn: &Value) -> Turn;

    /// The reply that a stream's events add up to.
    fn assemble(&self, events: &[Value]) -> Value;

    /// The events of a stream that adds up to `reply`.
    fn events_of(&self, reply: &Value) -> Vec<Value>;

    /// What a program adds to its turns for `reply`.
    fn turns_of(&self, reply: &Value) -> Vec<Value>;

    /// Asks `keep` about each tool call of `reply` in turn, and removes those that it refuses.
    fn retain_calls(&self, reply: &mut Value, keep: &mut dyn FnMut() -> bool);

    /// The turn or block that gives `text` as the result of `call`.
    fn result(&self, call: &ToolCall, text: &str) -> Value;
}

/// Removes from the array at `pointer` the items that are calls, and that `keep` refuses.
pub(super) fn retain_at(
    reply: &mut Value,
    pointer: &str,
    is_call: fn(&Value) -> bool,
    keep: &mut dyn FnMut() -> bool,
) {
    if let Some(Value::Array(items)) = reply.pointer_mut(pointer) {
        items.retain(|item| !is_call(item) || keep());
    }
}

/// Copies the members of `from` that are not null into `into`.
pub(super) fn overwrite(into: &mut Map<String, Value>, from: &Value) {
    let members = from.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    into.extend(members.map(|(name, value)| (name.clone(), value.clone())));
}

/// Adds the text of `more` to the string `into[name]`.
pub(super) fn append_text(into: &mut Map<String, Value>, name: &str, more: &Value) {
    match into.get_mut(name) {
        Some(Value::String(so_far)) => so_far.push_str(text(more)),
        _ => drop(into.insert(name.to_owned(), more.clone())),
    }
}
