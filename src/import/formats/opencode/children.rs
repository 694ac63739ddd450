//! The descendants of a session, and how to find the one that a call started.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::agent::Agent;
use super::session::{Session, plain_id, time_in};
use crate::event::{Digest, Timestamp};
use crate::import::input::json::RawObject;

/// The descendants of a session.
#[derive(Default)]
pub(super) struct Children {
    /// Those that are not being read, by their ids.
    pub(super) agents: HashMap<String, Agent>,
    /// For each parent, the messages of its children, the earliest first.
    pub(super) messages: HashMap<String, VecDeque<ChildMessage>>,
    /// The ids of the children that have each parent and first prompt, the earliest first.
    pub(super) by_task: HashMap<(String, Digest), VecDeque<String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChildMessage {
    pub(super) created: Option<Timestamp>,
    pub(super) child: String,
    pub(super) position: usize,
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
    pub(super) fn started_by(&mut self, parent: &str, state: &RawObject<'_>) -> Option<String> {
        let prompt = state.object("input").string("prompt")?;
        let waiting = self.by_task.get_mut(&(parent.to_owned(), Digest::of(prompt.as_bytes())))?;
        while waiting.front().is_some_and(|id| self.agents.get(id).is_none_or(|it| it.next > 0)) {
            waiting.pop_front();
        }
        let created = self.agents.get(waiting.front()?)?.session.created;
        waiting.pop_front_if(|_| created <= time_in(state, "end"))
    }
}
