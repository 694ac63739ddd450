//! The subagents that the events so far have named.

use crate::import::formats::conversation::MAIN_AGENT;
use crate::import::input::json::RawObject;
use foldhash::{HashMap, HashSet};

/// What the events so far have said of subagents.
#[derive(Default)]
pub(super) struct Subagents {
    /// The agent that last wrote to another.
    pub(super) sender: Option<String>,
    /// The subagent that each of the source's ids stands for: its own, and that of its call.
    pub(super) ids: HashMap<String, String>,
    pub(super) parents: HashMap<String, String>,
    /// Those that work in the foreground, by the conversation's id for their call.
    pub(super) foreground: HashMap<String, String>,
    pub(super) background: HashSet<String>,
    /// Those of either kind that have work.
    pub(super) working: HashSet<String>,
    /// Those that have had their first message.
    pub(super) prompted: HashSet<String>,
}

impl Subagents {
    /// The agent whose event this is. Older versions name a subagent only by the id of its call.
    pub(super) fn agent_of(&self, event: &RawObject<'_>, data: &RawObject<'_>) -> String {
        let id = event.name("agentId").or_else(|| data.name("parentToolCallId"));
        id.map_or_else(|| MAIN_AGENT.to_owned(), |id| self.ids.get(&id).cloned().unwrap_or(id))
    }

    /// Notes that the call `id` has returned, which ends the work that it gave in the foreground.
    pub(super) fn note_return(&mut self, id: &str) {
        if let Some(agent) = self.foreground.remove(id) {
            self.working.remove(&agent);
        }
    }
}
