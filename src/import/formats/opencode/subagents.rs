//! Reads child sessions as subagents, each piece of their work at the call that gave it.

use super::agent::Agent;
use super::children::ChildMessage;
use super::files::MAX_DEPTH;
use super::reader::{Current, Reader};
use super::session::{plain_id, time_in};
use super::tools::metadata_of;
use crate::event::Timestamp;
use crate::event::own::GapCause;
use crate::import::formats::conversation::{AgentRecord, Subagent};
use crate::import::input::json::RawObject;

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
