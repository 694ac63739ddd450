//! Reads child sessions as subagents, each piece of their work at the call that gave it.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::files::MAX_DEPTH;
use super::reader::{Agent, Current, Reader};
use super::session::{Session, plain_id, time_in};
use super::tools::metadata_of;
use crate::event::own::GapCause;
use crate::event::{Digest, Timestamp};
use crate::import::formats::conversation::{AgentRecord, Subagent};
use crate::import::input::json::RawObject;

/// The descendants of a session.
#[derive(Default)]
pub(super) struct Children {
    /// Those that are not being read, by their ids.
    agents: HashMap<String, Agent>,
    /// For each parent, the messages of its children, the earliest first.
    messages: HashMap<String, VecDeque<ChildMessage>>,
    /// The ids of the children that have each parent and first prompt, the earliest first.
    by_task: HashMap<(String, Digest), VecDeque<String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChildMessage {
    created: Option<Timestamp>,
    child: String,
    position: usize,
}

impl Children {
    /// Any of `sessions` whose parent is not among them is taken for a child of `root`.
    pub(super) fn new(root: &str, mut sessions: Vec<Session>) -> Self {
        let ids: HashSet<_> = sessions.iter().map(|session| session.id.clone()).collect();
        sessions.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        let mut children = Self::default();
        for session in sessions {
            let id = plain_id(&session.id);
            let parent = session.parent.as_deref().filter(|it| ids.contains(*it)).unwrap_or(root);
            let messages = session.messages.iter().enumerate().map(|(position, message)| {
                ChildMessage { created: message.created, child: id.clone(), position }
            });
            children.messages.entry(parent.to_owned()).or_default().extend(messages);
            if let Some(task) = session.messages.first().and_then(|first| first.typed_text()) {
                let task = (parent.to_owned(), Digest::of(task.as_bytes()));
                children.by_task.entry(task).or_default().push_back(id.clone());
            }
            let keys = session.messages.iter().map(|message| message.id.clone()).collect();
            children.agents.insert(id.clone(), Agent::new(&id, session, keys));
        }
        children.messages.values_mut().for_each(|messages| messages.make_contiguous().sort());
        children
    }

    /// The child of `parent` that a call in this `state` started, going by its prompt and time.
    fn started_by(&mut self, parent: &str, state: &RawObject<'_>) -> Option<String> {
        let prompt = state.object("input").string("prompt")?;
        let waiting = self.by_task.get_mut(&(parent.to_owned(), Digest::of(prompt.as_bytes())))?;
        while waiting.front().is_some_and(|id| self.agents.get(id).is_none_or(|it| it.next > 0)) {
            waiting.pop_front();
        }
        let created = self.agents.get(waiting.front()?)?.session.created;
        waiting.pop_front_if(|_| created <= time_in(state, "end"))
    }
}

impl Reader {
    /// Reads the work that the call `id` gave to a subagent.
    pub(super) fn read_delegation(
        &mut self,
        current: Current<'_>,
        at: AgentRecord<'_>,
        id: &str,
        state: &RawObject<'_>,
    ) {
        let (input, metadata) = (state.object("input"), metadata_of(state));
        let named = metadata.name("sessionId").or_else(|| metadata.name("sessionID"));
        // Older versions drop the child's id from a call that fails.
        let child = named.as_deref().map(plain_id);
        let Some(child) =
            child.or_else(|| self.children.started_by(&current.agent.session.id, state))
        else {
            return;
        };
        let is_in_background = metadata.is_true("background")
            || input.is_true("background")
            || (metadata.name("status").as_deref() == Some("running")
                && state.name("status").as_deref() == Some("completed"));
        let subagent = Subagent {
            id: child.clone(),
            call: Some(id.to_owned()),
            agent_type: input.name("subagent_type").or_else(|| input.name("agent")),
            model: metadata.object("model").name("modelID"),
            is_in_background,
        };
        self.conversation.start_subagent(at, subagent);
        self.last_calls.insert(child.clone(), id.to_owned());
        self.read_turn(current.agent, &child, time_in(state, "end"));
    }

    /// Reads the messages of `child` up to its next prompt that comes after `end`.
    fn read_turn(&mut self, parent: &Agent, child: &str, end: Option<Timestamp>) {
        // It is taken out while it is read, so that sessions which name one another make no loop.
        let Some(mut agent) = self.children.agents.remove(child) else { return };
        agent.depth = parent.depth + 1;
        let is_in_turn = |agent: &Agent| {
            let next = agent.session.messages.get(agent.next);
            next.is_some_and(|next| next.created <= end || next.typed_text().is_none())
        };
        if agent.depth <= MAX_DEPTH {
            while self.read_next(&mut agent) && is_in_turn(&agent) {}
            if agent.next == agent.session.messages.len() {
                self.read_children_until(&agent, None);
            }
        }
        self.children.agents.insert(child.to_owned(), agent);
    }

    /// Reads what the children of `parent` began before `end`, if there is one, at no call's request.
    ///
    /// A person can talk to a subagent, a plugin can start one, and a rewind can delete its call.
    pub(super) fn read_children_until(&mut self, parent: &Agent, end: Option<Timestamp>) {
        let is_due = |message: &mut ChildMessage| end.is_none() || message.created < end;
        while let Some(messages) = self.children.messages.get_mut(&parent.session.id)
            && let Some(ChildMessage { created, child, position }) = messages.pop_front_if(is_due)
        {
            let unread = self.children.agents.get(&child).filter(|agent| agent.next <= position);
            let Some(agent) = unread else { continue };
            let message = &agent.session.messages[position];
            // Its call has gone, and the parent's new steps must not follow work that was abandoned.
            if self.known.has_under_call(&child, &message.id)
                && !self.last_calls.contains_key(&child)
            {
                continue;
            }
            let at = AgentRecord::new(&message.info, created, &parent.id);
            if !self.last_calls.contains_key(&child) {
                self.conversation.gap(at, GapCause::SubagentWithoutCall, &child);
            }
            let agent_type = message.info.fields().name("agent");
            let subagent = Subagent { id: child.clone(), agent_type, ..Subagent::default() };
            self.conversation.start_subagent(at, subagent);
            if let Some(agent) = self.children.agents.get_mut(&child) {
                agent.next = position;
            }
            self.read_turn(parent, &child, None);
        }
    }

    /// Ends the work of a subagent in the background, if `text` is the client's report of that.
    pub(super) fn read_report_of_subagent(&mut self, current: Current<'_>, text: &str) -> bool {
        let tag = text.split('>').next().unwrap_or_default();
        if !tag.starts_with("<task ") && !tag.starts_with("<subagent ") {
            return false;
        }
        let values = || tag.split('"').skip(1).step_by(2);
        let Some((child, call)) = values().find_map(|id| self.last_calls.get_key_value(id)) else {
            return false;
        };
        let success = values().find_map(|state| match state {
            "completed" => Some(true),
            "error" | "failed" | "cancelled" => Some(false),
            _ => None,
        });
        let key = format!("call:{call}:returned");
        if self.conversation.has(&key) {
            return false;
        }
        self.conversation.finish_subagent(current.start(), &key, child, success, Some(text.into()));
        self.conversation.has(&key)
    }
}
