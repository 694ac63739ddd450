//! Finds the chat of the subagent that a call started.
//!
//! A call names its subagent only once it has ended, and only in newer versions. Otherwise the
//! subagent is known by when it started, and by its task.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::chat::Chat;
use super::messages::{Message, Role};
use super::reader::Reader;
use crate::error::Result;
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::file::FileGroup;
use crate::import::formats::conversation::{AgentRecord, MAIN_AGENT, Subagent};
use crate::import::input::json::RawObject;
use crate::import::report::ImportReport;

/// When a subagent started, and its id.
type Start = (Option<Timestamp>, String);

/// The subagents whose steps have not been added.
#[derive(Default)]
pub(super) struct SubagentChats {
    chats: BTreeMap<Start, SubagentChat>,
    times: HashMap<String, Option<Timestamp>>,
    /// How many subagents are being read, one inside another.
    depth: usize,
}

#[derive(Default)]
struct SubagentChat {
    chat: Chat,
    task: String,
}

impl SubagentChats {
    pub(super) fn read(group: &FileGroup, report: &mut ImportReport) -> Result<Self> {
        let mut all = Self::default();
        for file in group.subagents() {
            let Some(id) = file.subagent.as_ref().map(|it| it.id.clone()) else { continue };
            let time = *all.times.entry(id.clone()).or_insert(file.started);
            let SubagentChat { chat, task } = all.chats.entry((time, id)).or_default();
            chat.read(file, report)?;
            *task = chat.messages().find(|it| is_task(it)).map(|it| it.text()).unwrap_or_default();
        }
        Ok(all)
    }

    /// Does [`Chat::keep_back_open_calls`] for each.
    pub(super) fn keep_back_open_calls(&mut self) {
        self.chats.values_mut().for_each(|subagent| subagent.chat.keep_back_open_calls());
    }

    /// The subagent of `call`, which had started by the time `end`.
    fn find(&self, call: &RawObject<'_>, end: Option<Timestamp>) -> Option<Start> {
        // No response starts more than this at once. The bound keeps the search from being quadratic.
        const MAX_CANDIDATES: usize = 64;
        if let Some(id) = call.name("agentId") {
            return Some((*self.times.get(&id)?, id));
        }
        let started = self.chats.iter().take_while(|((time, _), _)| end.is_none() || *time <= end);
        let started: Vec<_> = started.take(MAX_CANDIDATES).collect();
        let arguments = call.object("args");
        let names = ["prompt", "objective", "request", "question", "task", "query"];
        let asked = names.iter().find_map(|name| arguments.string(name))?;
        let has_task = started.iter().find(|(_, it)| it.task == asked);
        let holds_task = || started.iter().find(|(_, it)| it.task.contains(&asked));
        has_task.or_else(holds_task).map(|(start, _)| (*start).clone())
    }
}

fn is_task(message: &Message) -> bool {
    message.role == Role::User && !message.is_session_context()
}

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
