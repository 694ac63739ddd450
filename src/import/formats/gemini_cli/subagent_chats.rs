//! The chats of a session's subagents, and how to find the one that a call started.
//!
//! A call names its subagent only once it has ended, and only in newer versions. Otherwise the
//! subagent is known by when it started, and by its task.

use super::chat::Chat;
use super::messages::{Message, Role};
use crate::error::Result;
use crate::event::Timestamp;
use crate::import::file::FileGroup;
use crate::import::input::json::RawObject;
use crate::import::report::ImportReport;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// When a subagent started, and its id.
pub(super) type Start = (Option<Timestamp>, String);

/// The subagents whose steps have not been added.
#[derive(Default)]
pub(super) struct SubagentChats {
    pub(super) chats: BTreeMap<Start, SubagentChat>,
    pub(super) times: HashMap<String, Option<Timestamp>>,
    /// How many subagents are being read, one inside another.
    pub(super) depth: usize,
}

#[derive(Default)]
pub(super) struct SubagentChat {
    pub(super) chat: Chat,
    pub(super) task: String,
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
    pub(super) fn find(&self, call: &RawObject<'_>, end: Option<Timestamp>) -> Option<Start> {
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

pub(super) fn is_task(message: &Message) -> bool {
    message.role == Role::User && !message.is_session_context()
}
