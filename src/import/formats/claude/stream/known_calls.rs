//! What a stream's records have said of its calls, and of the subagents that they started.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::record_types::record_type;
use crate::import::formats::claude::call_details::is_launch_in_background;
use crate::import::formats::common::anthropic::blocks_of;
use crate::import::formats::conversation::Subagent;
use crate::import::input::json::RawJson;
use crate::import::input::transcript::JsonRecord;

/// What is known of a session's calls, each by its id.
#[derive(Default)]
pub(super) struct Calls {
    /// Those that the client lists as refused, which it may do only at the end of the turn.
    pub(super) refused: HashSet<String>,
    /// Those that return as soon as their subagents have started.
    pub(super) in_background: HashSet<String>,
    /// The type and model that each asked its subagent to have.
    pub(super) requests: HashMap<String, Subagent>,
    /// The id of the subagent that each gave work to.
    pub(super) subagents: HashMap<String, String>,
    /// For each subagent that is at work, whether that is in the background.
    pub(super) working: HashMap<String, bool>,
    /// For each subagent in the background that has shown no step, its call.
    pub(super) silent: IndexMap<String, String>,
}

impl Calls {
    /// Finds what `records` say of calls only after it is needed.
    pub(super) fn foreseen_in(records: &[JsonRecord]) -> Self {
        let mut calls = Self::default();
        let call_of = |item: RawJson<'_>| item.object().name("tool_use_id");
        for fields in records.iter().map(JsonRecord::fields) {
            match record_type(&fields).as_str() {
                "result" => {
                    let denials = fields.items("permission_denials");
                    calls.refused.extend(denials.into_iter().filter_map(call_of));
                }
                "system/permission_denied" => calls.refused.extend(fields.name("tool_use_id")),
                "user" if is_launch_in_background(&fields.object("tool_use_result")) => {
                    let blocks = blocks_of(&fields.object("message"));
                    calls.in_background.extend(blocks.into_iter().filter_map(call_of));
                }
                _ => {}
            }
        }
        calls
    }
}
