//! Reads the chat of a subagent at the call that started it.

use super::reader::Reader;
use super::subagent_chats::{Start, SubagentChat};
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT, Subagent};
use crate::import::input::json::RawObject;

impl Reader<'_> {
    /// Adds the subagent of the call `id`, if its chat is there.
    pub(super) fn add_subagent_of(
        &mut self,
        id: &str,
        call: &RawObject<'_>,
        end: Option<Timestamp>,
    ) {
        if let Some(start) = self.subagents.find(call, end) {
            let agent_type = call.object("args").name("agent_name").or_else(|| call.name("name"));
            let call = Some(id.to_owned());
            self.add_subagent(start, Subagent { call, agent_type, ..Subagent::default() });
        }
    }

    /// Adds the subagents that had started by the time `end`, and that no finished call accounts for.
    pub(super) fn add_unnamed_subagents(&mut self, end: Option<Timestamp>) {
        for (id, call) in std::mem::take(&mut self.open_delegations) {
            self.add_subagent_of(&id, &call.fields(), end);
        }
        while self.agent == MAIN_AGENT
            && let Some((start, _)) = self.subagents.chats.first_key_value()
            && (end.is_none() || start.0 <= end)
        {
            self.add_subagent(start.clone(), Subagent::default());
        }
    }

    fn add_subagent(&mut self, start: Start, subagent: Subagent) {
        const MAX_DEPTH: usize = 16;
        if self.subagents.depth >= MAX_DEPTH {
            return;
        }
        let Some(SubagentChat { chat, .. }) = self.subagents.chats.remove(&start) else { return };
        let (time, id) = start;
        let Some(first) = chat.messages().next() else { return };
        let at = AgentRecord::new(&first.record, time, self.agent);
        if subagent.call.is_none() {
            self.conversation.gap(at, GapCause::SubagentWithoutCall, &id);
        }
        self.conversation.start_subagent(at, Subagent { id: id.clone(), ..subagent });
        self.subagents.depth += 1;
        Reader::new(self.conversation, self.subagents, &id).read(&chat);
        self.subagents.depth -= 1;
    }
}
